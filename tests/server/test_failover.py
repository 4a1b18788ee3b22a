"""Two servers on one PostgreSQL, and 32 clients, while a server is killed and the database crashes."""

import itertools
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from memory_interop import MemoryStore, PermissionDenied, StoreUnavailable
from memory_interop.server.access import Access
from tests.log.postgresql.server import PostgresServer
from tests.server.live import wait_until
from tests.server.process import ServerProcess

CLIENTS = 32
SPACES = ("busy", "other")
WRITES_A_STAGE = 150
ADMIN = "a" * 32


@pytest.fixture
def cluster():
    with ExitStack() as running:
        database = running.enter_context(PostgresServer())
        location, env = database.new_location(), {"MEMORY_INTEROP_ADMIN_TOKEN": ADMIN}
        servers = [running.enter_context(ServerProcess(location, "--rate-limit", "0", env=env)) for _ in range(2)]
        yield database, servers, location


def write_until(stop, number, urls, acknowledged):
    """Half of the clients stay with one server and rely on the store's retries. The rest fail over by themselves."""
    space, fails_over = SPACES[number % 8 == 0], number % 4 < 2
    stores = [MemoryStore(url, token=ADMIN, space=space, retry_for=0 if fails_over else 200) for url in urls]
    turn = number % 2
    for step in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
        name = f"{number}-{step}"
        while True:
            try:
                key = name if fails_over else None
                memory = stores[turn].put("client", str(number), [name], on_conflict="append", idempotency_key=key)
                break
            except StoreUnavailable:
                if not fails_over:
                    raise
                turn = 1 - turn
                time.sleep(0.05)
        acknowledged.append((name, memory))
    for store in stores:
        store.close()


def follow_until(stop, urls, seen):
    """As a browser would: it starts on the server that will die, and resumes anywhere by the last id."""
    headers = {"Authorization": f"Bearer {ADMIN}", "Last-Event-ID": "0"}
    connections = 0
    while not stop.is_set():
        url, connections = urls[connections % 2], connections + 1
        try:
            with httpx.stream("GET", f"{url}/v1/feed?space=busy&timeout=2", headers=headers, timeout=200) as feed:
                message = {}
                for line in feed.raise_for_status().iter_lines():
                    if line:
                        message.update([line.split(": ", 1)])
                    elif "id" in message:
                        headers["Last-Event-ID"] = message.pop("id")
                        seen += [json.loads(message.pop("data"))] if "data" in message else []
        except httpx.HTTPError:
            time.sleep(0.05)
    return connections


@pytest.mark.timeout(900)
def test_no_acknowledged_write_is_lost_or_doubled_and_the_feed_has_no_gap(cluster):
    database, servers, location = cluster
    urls, acknowledged, seen = [server.url for server in servers], [], []
    stop_writing, stop_following = threading.Event(), threading.Event()

    def let_writes_through():
        goal = len(acknowledged) + WRITES_A_STAGE
        wait_until(lambda: len(acknowledged) >= goal or [writer.result() for writer in writers if writer.done()], 120)

    with ThreadPoolExecutor(CLIENTS + 1) as pool, ExitStack() as opened:
        try:
            follower = pool.submit(follow_until, stop_following, urls, seen)
            writers = [pool.submit(write_until, stop_writing, n, urls, acknowledged) for n in range(CLIENTS)]
            let_writes_through()
            servers[0].kill()
            let_writes_through()
            database.restart(crash=True)
            let_writes_through()
            servers[0].start()
            let_writes_through()
            database.restart(crash=True)
            let_writes_through()
            stop_writing.set()
            for writer in writers:
                writer.result()
            checker = opened.enter_context(MemoryStore(location, embedder="none"))
            head = checker.space("busy").head()
            wait_until(lambda: len(seen) >= head or follower.done())
        finally:
            stop_writing.set()
            stop_following.set()
        assert follower.result() > 1
        logged = {space: list(checker.space(space).replay()) for space in SPACES}
        stored = [name for space in SPACES for memory in checker.space(space).query() for name in memory.value]

    assert Counter(stored) == Counter(name for name, _ in acknowledged)
    assert len({memory.key for _, memory in acknowledged}) == CLIENTS
    assert sum(map(len, logged.values())) == len(acknowledged)
    for _, memory in acknowledged:
        assert logged[memory.space][memory.position - 1].value == memory.value
    assert [event["position"] for event in seen] == list(range(1, head + 1))
    assert seen == [event.to_dict() for event in logged["busy"]]


def test_servers_share_tokens_and_revocations_at_once(cluster):
    first, second = (server.url for server in cluster[1])
    with MemoryStore(first, token=ADMIN) as admin:
        token = Access(admin).create_token("default:read")
        with MemoryStore(second, token=token.secret) as reader:
            events = reader.subscribe()
            admin.remember("tea")
            assert next(events).value == reader.search("tea")[0].value == "tea"
            Access(admin).revoke_token(token.id)
            with pytest.raises(PermissionDenied):
                next(events)
