"""The command, and what migrations and erasure find afterwards."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_interop import MemoryStore, StoreUnavailable
from memory_interop.log import open_log, sql
from memory_interop.log.postgresql import schema
from memory_interop.log.postgresql.address import parse_address
from memory_interop.transfer import verify_store
from tests.log.postgresql.citus.cluster import new_node, schema_of
from tests.log.postgresql.test_failures import until, values
from tests.release.freeze import thaw
from tests.release.frozen import FrozenStore

# What the first release's docs had users run.
BY_HAND = """
    SELECT create_reference_table('store'), create_reference_table('memory_interop_format');
    SELECT create_distributed_table('spaces', 'space', shard_count => 2);
    SELECT create_distributed_table(name, 'space', colocate_with => 'spaces')
        FROM unnest(ARRAY['events', 'marks', 'derived', 'reads', 'shown']) name
"""


@pytest.fixture
def location(citus):
    with citus.new_store(shards=None) as location:
        yield location


def rows_on_coordinator(citus, location):
    tables = "pg_class WHERE relnamespace = %s::regnamespace AND relkind = 'r'"
    sql = f"SELECT relname FROM {tables} AND pg_relation_size(oid) > 0"
    return {name for (name,) in citus.sql(sql, [schema_of(location)])} - {"store", "memory_interop_format"}


def test_a_store_in_use_is_distributed_whole_and_leaves_no_copy(citus, location, cli):
    acknowledged, stop = {f"user{n}": [] for n in range(3)}, threading.Event()

    def write(space):
        while not stop.is_set():
            view = store.space(space)
            acknowledged[space].append(view.put("a", "k", len(acknowledged[space])).value)
            assert view.query()[0].value == acknowledged[space][-1]

    def let_each_write():
        enough = max(map(len, acknowledged.values())) + 8  # more than it takes for a plan to be kept
        until(lambda: min(map(len, acknowledged.values())) > enough or any(each.done() for each in writing))

    with MemoryStore(location, embedder="none") as store, ThreadPoolExecutor(3) as pool:
        writing = [pool.submit(write, space) for space in acknowledged]
        try:
            let_each_write()
            code, output, _ = cli("distribute", "--shards", 4, "--json")
            let_each_write()
        finally:
            stop.set()
        assert [each.exception() for each in writing] == [None] * 3
        assert (code, sum(json.loads(output)["nodes"].values())) == (0, 4)
        assert {space: values(store.space(space)) for space in acknowledged} == acknowledged
        assert verify_store(store).ok
    assert rows_on_coordinator(citus, location) == set()


def test_it_can_be_repeated_but_not_with_another_number_of_shards(cli):
    assert cli("distribute", "--shards", 2) == cli("distribute") == cli("distribute", "--shards", 2)
    code, _, notes = cli("distribute", "--shards", 3)
    assert (code, "has 2 shards already" in notes) == (2, True)


def test_a_failure_leaves_the_store_as_it_was(citus, location, store, cli):
    store.put("a", "k", 1)
    citus.sql("CREATE TABLE theirs (space text, id int PRIMARY KEY)", within=location)
    code, _, notes = cli("distribute", "--shards", 2)
    assert (code, "theirs" in notes) == (4, True)
    assert "not distributed" in store.engine.log.check()
    assert store.put("a", "k", 2).version == 2


def test_what_was_distributed_by_hand_is_reported_then_mended(citus, location, store, cli):
    store.put("a", "k", "tangerine")
    store.put("a", "kept", 1)
    citus.sql(BY_HAND.replace(", 'shown'", ""), within=location)
    citus.sql("SELECT create_distributed_table('shown', 'space', shard_count => 3)", within=location)
    found = r"not where they belong: memory_interop_format, shown, store\..*old rows.*events.*memory-interop distribute"
    with pytest.raises(StoreUnavailable, match=found):
        store.engine.log.check()
    (left,) = [place for place in store.erase("a", "k").pending if place.is_clearable]
    assert "rows from before distribution" in left
    assert cli("distribute")[0] == 0
    assert "shards: 1 on" in store.engine.log.check()
    assert rows_on_coordinator(citus, location) == set()
    assert [place.kind for place in store.erase("a", "kept").pending] == ["unavoidable"]
    citus.move(location, "default")


def test_a_migration_keeps_it_distributed_and_unsampled(citus, location, store, cli, monkeypatch):
    store.put("a", "k", "tangerine")
    assert cli("distribute", "--shards", 2)[0] == 0
    step = """
        ALTER TABLE events ADD COLUMN note {text};
        UPDATE events SET note = key;
        CREATE INDEX events_by_note ON events (space, note);
        CREATE TABLE later (space {text} NOT NULL, key {text} NOT NULL, PRIMARY KEY (space, key));
        INSERT INTO later SELECT space, key FROM events;
        CREATE TABLE later_settings (name {text})
    """
    released = sql.MIGRATIONS
    monkeypatch.setattr(sql, "MIGRATIONS", (*released, f"{step}; SELECT 1 / 0"))
    with pytest.raises(StoreUnavailable, match="division by zero"):
        open_log(location)
    monkeypatch.setattr(sql, "MIGRATIONS", (*released, step))
    with MemoryStore(location, embedder="none") as migrated:
        assert "shards" in migrated.engine.log.check()
        citus.move(location, "default")
        assert migrated.engine.log.rows("SELECT key FROM later WHERE space = ?", ("default",)) == [("k",)]
    assert rows_on_coordinator(citus, location) == set()
    citus.sql("ANALYZE events, later", within=location)
    sampled = (
        "SELECT count(*) FROM pg_stats s JOIN pg_tables USING (schemaname, tablename) "
        f"WHERE schemaname = '{schema_of(location)}'"
    )
    assert citus.sql("SELECT DISTINCT result FROM run_command_on_all_nodes(%s)", [sampled]) == [("0",)]


def test_sampled_shards_are_reported_then_mended(citus, location, store, cli):
    assert cli("distribute", "--shards", 2)[0] == 0
    citus.sql("ALTER TABLE events ADD COLUMN note text", within=location)
    with pytest.raises(StoreUnavailable, match="ANALYZE may copy"):
        store.engine.log.check()
    assert cli("distribute")[0] == 0
    assert "shards" in store.engine.log.check()


def test_a_role_needs_only_its_schema(own_citus):
    with own_citus.new_store(shards=None) as location:
        role = schema_of(location)
        own_citus.sql(f"CREATE USER {role} PASSWORD 'only-for-tests'")
        own_citus.sql(f"CREATE SCHEMA {role} AUTHORIZATION {role}")
        for node in (own_citus.coordinator, *own_citus.workers.values()):
            node.sql("INSERT INTO pg_dist_authinfo VALUES (0, %s, 'password=only-for-tests')", [role])
        as_role = location.replace("//postgres:", f"//{role}:")
        with MemoryStore(as_role, embedder="none") as store:
            store.put("a", "k", 1)
            schema.distribute(parse_address(as_role), 2)
            assert store.put("a", "k", 2).version == 2
            assert [place.kind for place in store.erase("a", "k").pending] == ["unavoidable"]
            assert "shards" in store.engine.log.check()


def test_a_store_that_was_open_before_citus_was_installed_goes_on_with_a_single_node():
    with new_node() as node, MemoryStore(node.url(), embedder="none") as store:
        for number in range(8):
            store.put("a", "k", number)
        assert store.engine.log.check() is None
        node.sql("CREATE EXTENSION citus")
        node.sql("INSERT INTO pg_dist_authinfo VALUES (0, 'postgres', 'password=only-for-tests')")
        assert list(schema.distribute(parse_address(node.url()), 2).nodes.values()) == [2]
        assert store.put("a", "k", 8) == store.query()[0]
        assert "shards: 2 on" in store.engine.log.check()


class TestFrozenStoreDistributedByHand(FrozenStore):
    log = "postgresql"

    @pytest.fixture
    def location(self, format, own_citus):
        own_citus.coordinator.load(own_citus.url, thaw(format, "postgresql.sql").decode())
        own_citus.sql(BY_HAND, within=own_citus.url)
        yield own_citus.url
        own_citus.sql("DROP SCHEMA memory_interop CASCADE")
