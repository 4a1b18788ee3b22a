"""Behind PgBouncer in transaction mode, where a client's transactions run in sessions that it shares with others."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import psycopg
import pytest

from memory_interop import MemoryStore
from memory_interop.log import open_log
from memory_interop.testing import FakeEmbedder, LogContract
from memory_interop.transfer import verify_store
from tests.log.postgresql.pooler import pooler


@pytest.fixture
def store_kind():
    return "pgbouncer"


class TestPooledLog(LogContract):
    pass


def test_stores_that_share_sessions_never_meet(server, pooled):
    locations = [server.new_location() for _ in range(4)]

    def use(number):
        with MemoryStore(pooled(locations[number % 4]), embedder=FakeEmbedder()) as store:
            feed = store.subscribe(after=0, timeout=60)
            for turn in range(10):
                store.put(str(number), str(turn), f"store{number % 4}")
                assert {hit.value for hit in store.search("store0 store1 store2 store3")} == {f"store{number % 4}"}
            return [(event.position, event.value) for event in islice(feed, 20)]

    with ThreadPoolExecutor(8) as threads:
        for number, seen in enumerate(threads.map(use, range(8))):
            assert seen == [(position, f"store{number % 4}") for position in range(1, 21)]
    for number, location in enumerate(locations):
        with MemoryStore(location, embedder="none") as store:
            assert [memory.value for memory in store.query()] == [f"store{number}"] * 20
            assert verify_store(store).ok


def test_it_leaves_nothing_in_a_session_and_takes_nothing_from_one(server):
    ours, theirs = server.new_location(), server.new_location()
    open_log(theirs).close()
    settings = "SELECT current_setting('search_path'), current_setting('enable_seqscan')"
    with pooler(server, sessions=1) as through, psycopg.connect(through(server.url()), autocommit=True) as other:
        other.execute(f"SET search_path = {theirs.partition('=')[2]}; SET synchronous_commit = off")
        other.execute("SET default_transaction_isolation = serializable; CREATE TEMPORARY TABLE events (x int)")
        before = other.execute(settings).fetchall()
        with MemoryStore(through(ours), embedder="none") as store:
            assert store.put("a", "k", 1) == store.get("a", "k")
            commit = "SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation')"
            assert store.engine.log.transact("a", lambda log: log.rows(commit, ())) == [("on", "read committed")]
        assert other.execute(settings).fetchall() == before
        assert other.execute("SELECT count(*) FROM pg_prepared_statements").fetchall() == [(0,)]
        assert other.execute("SELECT count(*) FROM spaces").fetchall() == [(0,)]


def test_it_rides_out_a_restart_of_the_server_behind_the_pooler(server, location):
    with MemoryStore(f"{location}&reconnect_timeout=60", embedder="none") as store:
        store.put("a", "k", 1)
        server.restart()
        assert store.put("a", "k", 2).version == 2
