"""A failover to a standby that lagged, and a restore to an earlier time, under processes that keep running."""

import asyncio
import json
import warnings
from contextlib import ExitStack

import pytest

from memory_interop import InvalidInput, MemoryStore, RewindWarning
from memory_interop.server.access import Access
from memory_interop.testing import FakeClock, FakeEmbedder
from tests.log.postgresql.server import PostgresServer
from tests.server.live import serving

LOST = ("The launch is in March", "Lunch is at noon", "The sky is blue")
QUERIES = ("What is Dana allergic to", "launch March", "sky blue", "invoice 0", "invoice 4")


def opened(location, **settings):
    return MemoryStore(location, embedder=FakeEmbedder(), **settings)


def grow(store, count):
    store.put("a", "allergy", "Dana is allergic to walnuts")
    for number in range(count - 1):
        store.put("a", f"invoice{number}", f"invoice {number} is overdue")


def answers(store):
    return [[(hit.value, hit.score) for hit in store.search(query)] for query in QUERIES]


async def collect(feed):
    return [event async for event in feed]


def messages(response):
    fields = {}
    for line in response.iter_lines():
        if line:
            fields.update([line.split(": ", 1)])
        else:
            yield fields
            fields = {}


def test_after_a_failover_every_reader_notices():
    with PostgresServer(fsync="off") as primary, ExitStack() as stack:
        with opened(primary.url()) as store:
            store.put("a", "allergy", "Dana is allergic to peanuts")
            token = Access(store).create_token("default:read").secret
        standby = stack.enter_context(PostgresServer(copy_of=primary))
        # The standby comes first, and is passed over until it is promoted.
        location = primary.url().replace("@", f"@127.0.0.1:{standby.port},") + "?reconnect_timeout=60"
        store = stack.enter_context(opened(location))
        server = stack.enter_context(serving(stack.enter_context(opened(location))))
        remote, http, early = server.connect(token), server.http(token), next(store.replay())
        for text in LOST:
            store.remember(text)
        assert answers(store) == answers(remote)
        last = list(store.replay())[-1]
        feeds = [store.subscribe(timeout=0), remote.subscribe(timeout=0), store.subscribe(after=4, timeout=0)]
        waiting, strict = store.aio.subscribe(timeout=0), store.subscribe(timeout=0)
        sse = messages(stack.enter_context(http.stream("GET", "/v1/feed?space=default")))
        assert next(sse) == {"id": "4"}

        primary.stop(crash=True)
        standby.promote()
        grow(store, 6)

        with opened(location) as fresh:
            assert answers(store) == answers(remote) == answers(fresh)
        new = list(store.replay(after=1))
        for feed in feeds:
            with pytest.warns(RewindWarning, match="position 4, and goes on after 1"):
                assert list(feed) == new
        with pytest.warns(RewindWarning):
            assert asyncio.run(collect(waiting)) == new
        with warnings.catch_warnings(action="error", category=RewindWarning), pytest.raises(RewindWarning):
            next(strict)
        for reader in (store, remote):
            with pytest.raises(InvalidInput, match="went back"):
                reader.subscribe(after=last.cursor)
        problem = next(message for message in sse if "data" in message)
        assert (problem["event"], problem["id"]) == ("problem", last.cursor)
        assert "went back" in json.loads(problem["data"])["detail"]
        assert http.get("/v1/feed?space=default", headers={"Last-Event-ID": problem["id"]}).status_code == 400
        assert http.get(f"/v1/events?space=default&after={last.cursor}").status_code == 400
        # A reader that had seen nothing of what was lost goes on.
        with http.stream("GET", f"/v1/feed?space=default&timeout=0&after={early.cursor}") as response:
            assert [message["id"] for message in messages(response)] == [event.cursor for event in store.replay()]


@pytest.mark.parametrize(("new", "clock"), [(1, None), (3, None), (6, None), (6, FakeClock())])
def test_after_a_restore_it_is_noticed_however_far_the_log_has_grown_since(server, location, new, clock):
    schema = location.partition("schema=")[2]
    tables = ("events", "spaces", "marks", "derived")
    with opened(location, clock=clock) as store:
        store.put("a", "allergy", "Dana is allergic to peanuts")
        server.sql(";".join(f"CREATE TABLE {schema}_{table} AS TABLE {schema}.{table}" for table in tables))
        for text in LOST:
            store.remember(text)
        answers(store)
        feed, past = store.subscribe(timeout=0), store.replay(after=3)
        # No connection is lost here, as behind a pooler.
        server.sql(";".join(f"TRUNCATE {schema}.{t}; INSERT INTO {schema}.{t} TABLE {schema}_{t}" for t in tables))
        grow(store, new)
        warm = answers(store)
        with opened(location, clock=clock) as fresh:
            assert warm == answers(fresh)
        with pytest.warns(RewindWarning):
            # Under a clock that stands still, it cannot tell where the logs part, and repeats rather than skips.
            assert list(feed) == list(store.replay(after=0 if clock else 1))
        with pytest.raises(InvalidInput, match="went back"):
            next(past)
