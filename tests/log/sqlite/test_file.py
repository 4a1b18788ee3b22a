"""What is in the file, byte by byte, and which files are refused."""

import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import apsw
import pytest

from memory_interop import IncompatibleStore, InvalidInput, MemoryStore, StoreUnavailable
from memory_interop.log import sql
from memory_interop.log.sqlite import log
from memory_interop.testing import FakeEmbedder


def all_bytes(location):
    return b"".join(path.read_bytes() for path in sorted(Path(location).parent.iterdir()))


def run_sql(location, statement):
    connection = apsw.Connection(location)
    try:
        return connection.execute(statement).fetchall()
    finally:
        connection.close()


def test_no_byte_of_an_erased_memory_stays_in_the_files(store, location):
    store.put_many({"agent_id": "a", "key": f"k{n}", "value": f"filler {n}"} for n in range(100))
    memory = store.put("a", "KEYMARK", "VALUEMARK " * 2000, {"session_id": "CONTEXTMARK"}, idempotency_key="ONCEMARK")
    store.search("valuemark")
    store.put("a", "KEYMARK", {"x": "LATERMARK"}, text="TEXTMARK", vector=[0.123456789, 1])
    store.remember("DERIVEDMARK", derived_from=[memory])
    store.put_many({"agent_id": "a", "key": f"k{n}", "value": f"filler {n}"} for n in range(200))
    store.search("textmark")
    log = store.engine.log
    derived = [data[:64] for (data,) in log.rows("SELECT data FROM derived WHERE first <= 103 AND last >= 101", ())]
    digests = [record.text_digest.to_bytes(8, signed=True) for record in log.fetch("default", [101, 102, 103])]
    checksums = log.rows("SELECT checksum FROM events WHERE position BETWEEN 101 AND 103", ())
    digests += [checksum.to_bytes(4) for (checksum,) in checksums if checksum >= 2**24]
    traces = [
        b"KEYMARK",
        b"VALUEMARK",
        b"CONTEXTMARK",
        b"LATERMARK",
        b"TEXTMARK",
        b"DERIVEDMARK",
        b"0.123456789",
        *derived,
        *digests,
    ]
    assert len(derived) == 4
    assert all(trace in all_bytes(location) for trace in traces)
    unfinished = store.replay()
    next(unfinished)
    assert store.erase("a", "KEYMARK").complete
    assert [trace for trace in [*traces, b"ONCEMARK"] if trace in all_bytes(location)] == []
    assert len(store.search("filler")) == 10


def test_rebalanced_index_pages_keep_no_copy_of_an_erased_key(store, location):
    chance = random.Random(0)
    keys = [f"KEY{chance.getrandbits(64):016x}" + "x" * chance.choice([0, 3, 20, 400]) for _ in range(6000)]
    store.put_many({"agent_id": "a", "key": key, "value": n % 2} for n, key in enumerate(keys))
    assert store.erase_where({"value": 1}).count == 3000
    assert set(re.findall(rb"KEY[0-9a-f]{16}", all_bytes(location))) == {key[:19].encode() for key in keys[::2]}


def test_a_reader_that_blocks_the_clean_up_is_reported_and_a_repeat_finishes(store, location, monkeypatch):
    monkeypatch.setattr(log, "_SCRUB_WAIT_SECONDS", 0.05)
    store.put("a", "k", "SECRET")
    reader = apsw.Connection(location)
    reader.execute("BEGIN; SELECT count(*) FROM events").fetchall()
    receipt = store.erase("a", "k")
    assert (receipt.count, receipt.complete) == (1, False)
    assert "another program is reading" in receipt.pending[0]
    reader.execute("COMMIT")
    assert store.erase("a", "k").complete
    assert b"SECRET" not in all_bytes(location)
    reader.close()


def test_a_vector_made_during_an_erasure_is_not_saved(open_store, location):
    eraser = open_store()

    class Slow(FakeEmbedder):
        def embed(self, texts):
            if "SECRET" in texts:
                eraser.erase("a", "k")
            return super().embed(texts)

    eraser.put("a", "k", "SECRET")
    assert open_store(embedder=Slow()).search("anything") == []
    assert run_sql(location, "SELECT count(*) FROM derived") == [(0,)]


@pytest.mark.parametrize("kind", ["text", "one byte", "other database", "other database in WAL mode", "newer"])
def test_a_file_that_is_not_ours_or_is_newer_is_refused_untouched(location, kind):
    if kind == "newer":
        MemoryStore(location).close()
        run_sql(location, "PRAGMA user_version = 999")
    elif "database" in kind:
        run_sql(location, ("PRAGMA journal_mode = WAL;" if "WAL" in kind else "") + "CREATE TABLE events (x)")
    else:
        Path(location).write_text("my notes\n" * 100 if kind == "text" else "x")
    before = all_bytes(location)
    with pytest.raises(IncompatibleStore, match="Upgrade" if kind == "newer" else "not a memory-interop store"):
        MemoryStore(location)
    assert all_bytes(location) == before


def test_a_migration_is_atomic_and_runs_once(store, open_store, location, monkeypatch):
    store.put("a", "k", 1)
    store.close()
    released, step = sql.MIGRATIONS, "CREATE TABLE added (x {int}); INSERT INTO added VALUES (1)"
    monkeypatch.setattr(sql, "MIGRATIONS", (*released, step, "this is not SQL"))
    with pytest.raises(StoreUnavailable):
        open_store()
    assert run_sql(location, "PRAGMA user_version; SELECT * FROM sqlite_schema WHERE name = 'added'") == [
        (len(released),)
    ]
    monkeypatch.setattr(sql, "MIGRATIONS", (*released, step))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: open_store().get("a", "k").value, range(4))) == [1] * 4
    assert run_sql(location, "SELECT * FROM added") == [(1,)]


def test_locations(tmp_path):
    with MemoryStore(tmp_path / "new" / "folders" / "m.db") as store:
        assert store.head() == 0
    with MemoryStore(":memory:", embedder="none") as store, ThreadPoolExecutor(4) as pool:
        list(pool.map(store.remember, map(str, range(40))))
        assert (store.count(), store.erase_space().complete, MemoryStore(":memory:").count()) == (40, True, 0)
    with pytest.raises(StoreUnavailable, match="Check the path"):
        MemoryStore(tmp_path)
    for wrong in ("", 5, "nosuch://x"):
        with pytest.raises(InvalidInput):
            MemoryStore(wrong)


def test_ten_thousand_memories_page_through_once_each(store):
    store.put_many({"agent_id": "a", "key": str(n), "value": n} for n in range(10_000))
    seen, cursor = [], None
    while cursor or not seen:
        page = store.query(limit=777, cursor=cursor)
        seen, cursor = seen + [memory.value for memory in page], page.cursor
    assert seen == [memory.value for memory in store.query()] == list(range(10_000))


def test_others_write_while_an_erasure_waits_for_a_reader(tmp_path):
    path = str(tmp_path / "memory.db")
    with MemoryStore(path, embedder="none") as store, ThreadPoolExecutor() as pool:
        store.put("a", "k", "SECRET")
        reader = apsw.Connection(path)
        reader.execute("BEGIN; SELECT count(*) FROM events").fetchall()
        erasing = pool.submit(store.erase, "a", "k")
        while store.head() < 2:
            time.sleep(0.001)
        for number in range(5):
            time.sleep(0.01)
            store.space("other").put("a", "k", number)
        reader.close()
        assert erasing.result().complete  # it had not given up on the reader
