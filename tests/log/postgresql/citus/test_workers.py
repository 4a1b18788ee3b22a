"""What happens on the workers: plans, settings and logs, a worker that dies, and shards that move."""

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from memory_interop import MemoryStore, StoreUnavailable
from memory_interop.log import checksums, open_log
from memory_interop.log.postgresql.log import PostgresqlTransaction
from memory_interop.transfer import verify_store
from tests.log.postgresql.citus.cluster import refuse_several_shards, schema_of
from tests.log.postgresql.proxy import Proxy
from tests.log.postgresql.test_failures import until, values
from tests.log.postgresql.test_storage import EVENTS, GROW, calls


@pytest.fixture(scope="session")
def citus(own_citus):
    return own_citus


@pytest.fixture
def spaces(citus, location):
    """A space on each worker, by its port. The first is the worker that does not hold `$system`."""
    ports = sorted(citus.workers, key=citus.place_of(location, "$system")[1].__eq__)
    return {port: citus.space_on(location, port) for port in ports}


def connect(location, seconds):
    return MemoryStore(f"{location}&reconnect_timeout={seconds}", embedder="none")


def test_no_call_reads_more_on_a_worker_as_the_store_grows(citus, location, monkeypatch):
    for checksum in ("of_event", "of_row"):  # which the rows of GROW lack
        monkeypatch.setattr(checksums, checksum, lambda *_: 0)
    worker = citus.workers[citus.place_of(location, "default")[1]]
    pages = (
        "SET citus.override_table_visibility = off; SET citus.show_shards_for_app_name_prefixes = '*'",
        "SELECT sum(heap_blks_hit + heap_blks_read + coalesce(idx_blks_hit + idx_blks_read, 0))::bigint "
        f"FROM pg_statio_user_tables WHERE schemaname = '{schema_of(location)}'",
    )

    def pages_read():
        log.rows("SELECT pg_stat_force_next_flush() FROM spaces WHERE space = ?", ("default",))
        return counter.execute(pages[1]).fetchone()[0]

    with (
        MemoryStore(f"{location}&pool_size=1", embedder="none") as store,
        psycopg.connect(worker.url(), autocommit=True) as counter,
    ):
        log, costly = store.engine.log, {}
        counter.execute(pages[0])
        citus.sql(GROW.format(EVENTS), within=location)
        for number, statement in enumerate(("SELECT 1", "ANALYZE events, marks, derived, reads, shown, spaces"), 1):
            citus.sql(statement, within=location)
            for name, call in calls(store, number * 10_000).items():
                before = pages_read()
                call()
                # A worker plans each time, which reads some pages too. A whole table or index would take over 500.
                if not 0 < (read := pages_read() - before) < 400:
                    costly[statement, name] = read
    assert costly == {}


def test_a_workers_lax_defaults_do_not_weaken_a_commit_and_its_log_gets_no_memory(citus, location):
    worker = citus.workers[citus.place_of(location, "default")[1]]
    worker.sql("ALTER SYSTEM SET synchronous_commit = off")
    worker.sql("ALTER SYSTEM SET log_statement = 'all'")
    worker.sql("SELECT pg_reload_conf()")
    try:
        with connect(location, 10) as store:
            store.put("a", "KEYMARK", 1)
            assert store.query({"key": "KEYMARK"}) == [store.get("a", "KEYMARK")]
            log = store.engine.log
            with pytest.raises(StoreUnavailable, match="division by zero"):
                log.rows("SELECT 1 / (position - 1) FROM events WHERE space = ? AND key = ?", ("default", "KEYMARK"))
            settings = "SELECT inet_server_port(), current_setting('synchronous_commit') FROM spaces WHERE space = ?"
            assert log.transact("default", lambda each: each.rows(settings, ("default",))) == [(worker.port, "on")]
    finally:
        worker.sql("ALTER SYSTEM RESET ALL")
        worker.sql("SELECT pg_reload_conf()")
    logged = (worker.data.parent / "log").read_text()
    assert ("statement: BEGIN" in logged, "KEYMARK" in logged) == (True, False)


def test_with_a_worker_down_only_its_spaces_fail(citus, location, spaces):
    (port, lost), (_, healthy) = spaces.items()
    with connect(location, 0) as store, ThreadPoolExecutor(2) as pool:
        store.space(lost).put("a", "k", "kept")
        feeds = {space: pool.submit(next, store.space(space).subscribe(timeout=60)) for space in (lost, healthy)}
        with citus.without(port):
            assert isinstance(feeds[lost].exception(), StoreUnavailable)
            with pytest.raises(StoreUnavailable, match=rf"{port}.*workers are up"):
                store.space(lost).put("a", "k", "refused")
            with pytest.raises(StoreUnavailable, match=f"worker 127.0.0.1:{port} does not answer"):
                store.engine.log.check()
            with connect(location, 0) as opened_meanwhile:
                opened_meanwhile.space(healthy).put("a", "k", "heard")
            assert feeds[healthy].result().value == store.space(healthy).search("heard")[0].value == "heard"
            assert store.space(healthy).erase("a", "k").count == 1
        assert values(store.space(lost)) == ["kept"]
        assert "shards" in store.engine.log.check()


def test_the_heads_of_many_spaces_are_read_by_shard_and_wait_for_no_worker(citus, monkeypatch):
    with citus.new_store(shards=6) as location, connect(location, 600) as store:
        refuse_several_shards(monkeypatch)
        log, port, names = open_log(f"{location}&reconnect_timeout=600"), min(citus.workers), list("abcdefghijkl")
        for number, space in enumerate(names):
            store.space(space).put_many({"agent_id": "a", "key": str(key), "value": 1} for key in range(number))
        assert log.heads(names) == {space: log.head(space).moment for space in names}
        expected = [-1 if citus.place_of(location, space)[1] == port else n for n, space in enumerate(names)]
        with citus.without(port):
            assert [head.position for head in log.heads(names).values()] == expected
        log.close()


def test_with_a_worker_down_an_erasure_gives_its_receipt_or_changes_nothing(citus, location, spaces, cli):
    (port, _), (_, healthy) = spaces.items()
    assert cli("token", "create", "--grant", f"{healthy}:read")[0] == 0
    with connect(location, 0) as store:
        view, log = store.space(healthy), store.engine.log
        view.put("a", "k", 1)
        before = log.head("$system"), log.head(healthy)
        with citus.without(port):
            with pytest.raises(StoreUnavailable, match="workers are up"):
                view.erase_user()
            assert (log.head("$system"), log.head(healthy)) == before
            receipt = view.erase_space()
        (left,) = [place for place in receipt.pending if place.is_clearable]
        assert (receipt.count, "could not be looked for" in left, view.count()) == (1, True, 0)


def test_calls_wait_only_at_the_start_of_a_workers_outage(citus, location, spaces, monkeypatch):
    (port, lost), (_, healthy) = spaces.items()
    pauses, sleep = [], time.sleep
    with connect(location, 1) as store, citus.without(port), monkeypatch.context() as patch:
        patch.setattr(time, "sleep", lambda seconds: (pauses.append(seconds), sleep(seconds)))
        for is_first in (True, False):
            pauses.clear()
            with pytest.raises(StoreUnavailable, match="workers are up"):
                store.space(lost).get("a", "k")
            assert any(pauses) == is_first
            store.space(healthy).put("a", "k", 1)


def test_a_commit_that_the_worker_never_got_is_made_again(citus, location, spaces, monkeypatch):
    (port, space), _ = spaces.items()
    crashes, commit = [port], PostgresqlTransaction.commit

    def crash_first(transaction):
        transaction.finish()
        transaction.rows("SELECT 1", ())  # so that only the COMMIT is left
        monkeypatch.setattr(transaction, "finish", lambda: None)
        if crashes:
            citus.workers[crashes.pop()].restart(crash=True)
        commit(transaction)

    monkeypatch.setattr(PostgresqlTransaction, "commit", crash_first)
    with connect(location, 60) as store:
        store.space(space).put("a", "k", "once")
        assert (values(store.space(space)), crashes) == (["once"], [])


@pytest.mark.parametrize("meanwhile", ["nothing", "a crash", "a move"])
@pytest.mark.parametrize("delivered", [True, False])
def test_a_commit_whose_answer_is_lost_is_stored_once(citus, location, delivered, meanwhile):
    then = {
        "nothing": lambda: None,
        "a crash": lambda: citus.workers[citus.place_of(location, "default")[1]].restart(crash=True),
        "a move": lambda: citus.move(location, "default"),
    }
    with (
        Proxy(citus.coordinator.port) as proxy,
        connect(location.replace(f":{citus.coordinator.port}/", f":{proxy.port}/"), 60) as store,
    ):
        proxy.cut(b"marker", delivered=delivered, then=then[meanwhile])
        assert store.put("a", "k", "marker") == store.get("a", "k")
        assert values(store) == ["marker"]


def test_a_shard_does_not_move_from_under_a_transaction_that_has_only_read(citus, location, store):
    store.put("a", "k", 1)

    def work(transaction):
        # Replication would also wait for the transaction, but only for one that began before it.
        moving = pool.submit(citus.move, location, "default", "block_writes")
        until(lambda: moving.done() or citus.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
        return moving, moving.done()

    with ThreadPoolExecutor(1) as pool:
        moving, has_moved = store.engine.log.transact("default", work)
        assert (has_moved, moving.exception()) == (False, None)


def test_nothing_is_lost_or_doubled_while_workers_are_killed_and_shards_rebalanced(citus):
    spaces = [f"user{number}" for number in range(6)]
    acknowledged, stop = {space: [] for space in spaces}, threading.Event()

    def write(store, names):
        for space in itertools.takewhile(lambda _: not stop.is_set(), itertools.cycle(names)):
            acknowledged[space].append(store.space(space).put("a", "k", os.urandom(8).hex()).value)

    def follow(space):
        events = stores[0].space(space).subscribe(after=0)
        return [event.value for event in itertools.takewhile(lambda event: event.value != "end", events)]

    def let_each_write():
        enough = {space: len(done) + 5 for space, done in acknowledged.items()}
        until(lambda: all(len(acknowledged[s]) > enough[s] for s in spaces) or any(w.done() for w in writing))

    def places():
        return {citus.place_of(location, space)[1] for space in spaces}

    def rebalance(*, without):
        citus.sql("SELECT citus_set_node_property('127.0.0.1', %s, 'shouldhaveshards', %s)", [first, not without])
        citus.sql("SELECT rebalance_table_shards('spaces', rebalance_strategy => 'by_shard_count')", within=location)

    first, second = citus.workers
    with citus.new_store(shards=4) as location, ThreadPoolExecutor(10) as pool:
        stores = [connect(location, 120) for _ in range(2)]  # two, so that writers meet on the worker's lock
        following = [pool.submit(follow, space) for space in spaces]
        writing = [pool.submit(write, store, spaces[start::2]) for store in stores for start in range(2)]
        try:
            for drained in (True, False):
                for port in (first, second):
                    let_each_write()
                    citus.workers[port].restart(crash=True)
                let_each_write()
                rebalance(without=drained)
                assert places() == ({second} if drained else {first, second})
            let_each_write()
        finally:
            stop.set()
            outcomes = [writer.exception() for writer in writing]
            for space in spaces:
                stores[1].space(space).put("a", "end", "end")
        assert outcomes == [None] * 4
        for space, feed in zip(spaces, following, strict=True):
            assert values(stores[1].space(space))[:-1] == feed.result()
            assert sorted(feed.result()) == sorted(acknowledged[space])
        assert verify_store(stores[0]).ok
        assert "shards: 2 on" in stores[0].engine.log.check()
        for store in stores:
            store.close()
