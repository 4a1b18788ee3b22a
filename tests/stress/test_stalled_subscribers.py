"""A subscriber that stops reading holds up nobody, costs a bounded amount, and resumes without a gap."""

import asyncio
import json
import os
import socket
from contextlib import contextmanager
from itertools import islice

import httpx
import pytest

from tests.server.live import serving
from tests.stress.children import run, say
from tests.stress.effort import effort
from tests.stress.stores import all_bytes, opened, resources

VALUE = "x" * 20_000
MIB = 2**20


@contextmanager
def sync(store):
    events = store.subscribe(after=0, timeout=60)
    yield lambda count: ((event.position, event.erased) for event in islice(events, count))


@contextmanager
def awaited(store):
    async def take(count):
        return [((event := await anext(events)).position, event.erased) for _ in range(count)]

    events = store.aio.subscribe(after=0, timeout=60)
    with asyncio.Runner() as runner:
        yield lambda count: runner.run(take(count))


@contextmanager
def server_sent(store):
    small_buffer = httpx.HTTPTransport(socket_options=[(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)])
    with (
        serving(store) as server,
        httpx.Client(transport=small_buffer, headers={"Authorization": f"Bearer {server.admin}"}, timeout=60) as client,
        client.stream("GET", f"{server.url}/v1/feed?space=default&after=0") as reply,
    ):
        reply.raise_for_status()
        events = (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))
        yield lambda count: ((event["position"], event["erased"]) for event in islice(events, count))


def write_past_a_subscriber(location, kind, rounds):
    def write(rounds):
        for _ in range(rounds):
            store.put_many({"agent_id": "a", "key": str(n), "value": VALUE} for n in range(50))
            yield os.path.getsize(f"{location}-wal")

    with opened(location, embedder="none") as store:
        store.put("a", "first", 1)
        store.put("a", "early", "EARLYSECRET")
        with globals()[kind](store) as take:
            seen = list(take(1))
            wal_sizes = list(write(25))  # which fills every buffer between the two
            before = resources()
            wal_sizes += write(rounds)
            after = resources()
            late = store.put("a", "late", "LATESECRET")
            assert store.erase("a", "early").complete
            assert store.erase("a", "late").complete
            assert b"SECRET" not in all_bytes(location)
            seen += take(store.head() - 1)
        assert [position for position, _ in seen] == list(range(1, store.head() + 1))
        # A server cannot take back what it has sent.
        assert (seen[1][1] or kind == "server_sent", seen[late.position - 1][1]) == (True, True)
        say(store.head(), max(wal_sizes), after.memory - before.memory)


@pytest.mark.parametrize("kind", [sync, awaited, server_sent])
def test_a_subscriber_that_stops_reading_holds_up_nothing(location, kind, record_property):
    ((events, wal_size, growth),) = run(write_past_a_subscriber, location, kind.__name__, rounds := effort(40, 200))
    record_property("events behind", events - 1)
    record_property("largest WAL in MiB", round(wal_size / MIB, 1))
    record_property(f"memory growth in MiB over {rounds} MB written", round(growth / MIB, 1))
    assert wal_size < 8 * MIB
    assert growth < 24 * MIB
