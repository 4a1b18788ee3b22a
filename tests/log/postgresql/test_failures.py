"""Restarts, lost connections, forks and locks."""

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_interop import IncompatibleStore, MemoryStore, StoreUnavailable
from memory_interop.transfer import verify_store
from tests.log.postgresql.proxy import Proxy


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def values(store):
    return [event.value for event in store.replay()]


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
def proxied(server, proxy, location, clock):
    through = f"{location.replace(f':{server.port}/', f':{proxy.port}/')}&reconnect_timeout=1"
    with MemoryStore(through, embedder="none", clock=clock) as store:
        yield store


@pytest.fixture
def patient(location):
    with MemoryStore(f"{location}&reconnect_timeout=120", embedder="none") as store:
        yield store


def test_a_put_takes_three_round_trips_and_a_get_one(proxied, proxy):
    proxied.put("a", "first", 1)
    before = proxy.round_trips
    proxied.put("a", "k", 1)
    proxied.get("a", "k")
    assert proxy.round_trips - before == 4


@pytest.mark.parametrize("delivered", [True, False])
def test_a_commit_whose_answer_is_lost_is_stored_once(proxied, proxy, delivered):
    proxy.cut(b"marker", delivered=delivered)
    memory = proxied.put("a", "k", "marker")
    assert values(proxied) == ["marker"]
    assert proxied.get("a", "k") == memory


def test_a_rivals_identical_write_is_not_taken_for_a_lost_one(proxied, proxy, store):
    store.put("a", "k", [])
    proxy.cut(b"marker", delivered=False, then=lambda: store.put("a", "k", ["marker"], on_conflict="append"))
    proxied.put("a", "k", ["marker"], on_conflict="append")
    assert store.get("a", "k").value == ["marker", "marker"]


def test_a_write_erased_before_its_lost_answer_is_not_made_again(proxied, proxy, store):
    proxy.cut(b"marker", delivered=True, then=store.erase_space)
    proxied.put("a", "k", "marker")
    assert [event.operation for event in store.replay()] == ["put", "erase"]


def test_a_commit_that_is_always_lost_is_reported_as_not_stored(proxied, proxy):
    for _ in range(3):
        proxy.cut(b"marker", delivered=False)
    with pytest.raises(StoreUnavailable, match="Nothing was stored"):
        proxied.put("a", "k", "marker")
    assert values(proxied) == []


def test_a_commit_that_cannot_be_looked_up_is_reported_as_unknown(proxied, proxy, server, patient):
    proxy.cut(b"marker", delivered=True, then=server.stop)
    try:
        with pytest.raises(StoreUnavailable, match="may or may not be stored"):
            proxied.put("a", "k", "marker", idempotency_key="once")
    finally:
        server.start()
    patient.put("a", "k", "marker", idempotency_key="once")
    assert values(patient) == ["marker"]


def test_while_the_server_is_down_every_call_raises_and_afterwards_works(server, location):
    with MemoryStore(f"{location}&reconnect_timeout=0", embedder="none") as store:
        store.put("a", "k", "kept")
        server.stop()
        try:
            for call in (lambda: store.get("a", "k"), lambda: store.search("kept"), lambda: store.put("a", "k", 2)):
                with pytest.raises(StoreUnavailable, match="server is up"):
                    call()
            assert store.health()["ok"] is False
        finally:
            server.start()
        assert values(store) == ["kept"]


def test_writers_and_a_subscriber_ride_out_restarts_and_crashes(server, patient):
    acknowledged, stop = [], threading.Event()

    def write(writer):
        while not stop.is_set():
            acknowledged.append(patient.put(writer, "k", os.urandom(8).hex()).value)

    def follow():
        seen = []
        for event in patient.subscribe(after=0):
            seen.append(event)
            if event.value == "end":
                return seen
        return None

    with ThreadPoolExecutor(5) as pool:
        following, writing = pool.submit(follow), [pool.submit(write, f"w{n}") for n in range(4)]
        try:
            for crash in (False, True, True, None):
                enough = len(acknowledged) + 30
                until(lambda: len(acknowledged) > enough or any(w.done() for w in writing))  # noqa: B023
                if crash is not None:
                    server.restart(crash=crash)
        finally:
            stop.set()
            outcomes = [writer.exception() for writer in writing]
            patient.put("a", "end", "end")
        seen = following.result()
    assert outcomes == [None] * 4
    assert sorted(values(patient)[:-1]) == sorted(acknowledged)
    assert [event.position for event in seen] == list(range(1, len(acknowledged) + 2))
    assert verify_store(patient).ok


def test_a_held_space_stops_no_other_and_its_late_commit_is_not_skipped(server, location, clock):
    holding, release, readings = threading.Event(), threading.Event(), itertools.count()

    def slow_clock():  # a write reads the clock before it takes its space, and again while it holds it
        if next(readings) == 1:
            holding.set()
            assert release.wait(120)
        return clock()

    with (
        MemoryStore(location, embedder="none", clock=slow_clock) as slow,
        MemoryStore(f"{location}&pool_size=2", embedder="none", clock=clock) as store,
        ThreadPoolExecutor(6) as pool,
    ):
        feed = store.subscribe(after=0, timeout=120)
        writes = [pool.submit(slow.put, "a", "k", "late")]
        try:
            assert holding.wait(120)
            writes += [pool.submit(store.put, "a", "k", "behind") for _ in range(5)]
            until(lambda: server.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            assert store.space("other").put("a", "k", 1).position == 1
            assert (store.head(), any(write.done() for write in writes)) == (0, False)
        finally:
            release.set()
        assert [next(feed).value for _ in writes] == ["late"] + ["behind"] * 5


def test_many_threads_share_a_few_connections(server, location):
    with MemoryStore(f"{location}&pool_size=3&application_name=few", embedder="none") as store:
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(lambda n: store.space(f"s{n % 12}").put("a", "k", n), range(120)))
        count = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'few'"
        assert 1 <= server.sql(count)[0][0] <= 3
    until(lambda: server.sql(count) == [(0,)])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_its_own_connections(server, location):
    sessions = "SELECT pid FROM pg_stat_activity WHERE application_name = 'forking'"
    with MemoryStore(f"{location}&application_name=forking", embedder="none") as store:
        (parent,) = server.sql(sessions)
        child = os.fork()
        try:
            for number in range(30):
                store.put("child" if child == 0 else "parent", "k", number)
            if child == 0:
                store.close()
                os._exit(0)
        finally:
            if child == 0:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert (store.get("child", "k").version, store.get("parent", "k").version) == (30, 30)
        assert parent in server.sql(sessions)


def test_a_store_that_was_replaced_is_not_mistaken_for_the_old_one(server, location, open_store):
    store = open_store()
    store.put("a", "k", 1)
    server.sql(f"DROP SCHEMA {location.partition('schema=')[2]} CASCADE")
    with pytest.raises(StoreUnavailable, match="tables are gone"):
        store.get("a", "k")
    open_store().put("a", "k", 2)
    with pytest.raises(IncompatibleStore, match="no longer holds"):
        store.get("a", "k")
