import psycopg
import pytest

from memory_interop import MemoryStore, StoreUnavailable
from memory_interop.log.postgresql import compaction
from memory_interop.log.postgresql.address import parse_address
from memory_interop.transfer import compact_store, verify_store


def test_the_tables_shrink_under_an_open_store(postgres):
    location = postgres.new_location()
    with MemoryStore(location, embedder="none") as store, MemoryStore(location, embedder="none") as other:
        store.put_many({"agent_id": "a", "key": str(n), "value": "x" * 1500} for n in range(500))
        store.erase_space()
        other.put("a", "kept", 1)
        report = compact_store(store)
        assert (report.bytes_after < report.bytes_before / 2, report.pending) == (True, ())
        assert other.put("a", "kept", 2).version == 2
        assert verify_store(other).ok


def test_it_does_not_queue_everyone_behind_a_long_transaction(postgres, monkeypatch):
    monkeypatch.setattr(compaction, "_LOCK_WAIT", "50ms")
    address = parse_address(location := postgres.new_location())
    with MemoryStore(location, embedder="none") as store, psycopg.connect(**address.libpq) as dump:
        dump.execute(f'SELECT count(*) FROM "{address.schema}".events')
        with pytest.raises(StoreUnavailable, match="lock timeout"):
            compact_store(store)


def test_a_role_that_may_not_rewrite_the_tables_is_told(postgres):
    address = parse_address(location := postgres.new_location())
    MemoryStore(location, embedder="none").close()
    with psycopg.connect(**address.libpq, autocommit=True) as owner:
        owner.execute("CREATE ROLE guest LOGIN PASSWORD 'guest' IN ROLE pg_read_all_data, pg_write_all_data")
    address.libpq.update(user="guest", password="guest")
    with pytest.raises(StoreUnavailable, match=r"permission denied.*owner"):
        compaction.shrink(address)
