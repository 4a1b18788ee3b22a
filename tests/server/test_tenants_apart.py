"""One tenant's slow requests, large values and idle feeds hold up no other."""

import asyncio
import json
import signal
import socket
import sys
import threading
from contextlib import ExitStack, contextmanager

import pytest

from memory_interop.model import json_pieces
from memory_interop.server import feeds
from memory_interop.server.access import Access
from memory_interop.server.routes import timeline
from tests.server.live import serving, wait_until
from tests.server.process import ServerProcess

MCP = {"Accept": "application/json, text/event-stream"}


def tool_call(name, **arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


def sent(url, token, path, body=None, missing=0):
    """A connection on which a request has been sent, but for its last `missing` bytes."""
    content = b"" if body is None else json.dumps(body).encode()
    head = (
        f"{'POST' if content else 'GET'} {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
        f"Accept: {MCP['Accept']}\r\nContent-Type: application/json\r\nContent-Length: {len(content) + missing}\r\n\r\n"
    )
    connection = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=60)
    connection.sendall(head.encode() + content)
    return connection


def read_until(connection, mark):
    data = b""
    while mark not in data:
        more = connection.recv(65536)
        assert more, data
        data += more


@contextmanager
def stuck_searches(store, monkeypatch, requests_per_space=2):
    """A server whose searches outside the space b wait for `release`. `begun` has their spaces."""
    begun, release, search = [], threading.Event(), store.engine.search

    def stuck(scope, *arguments):
        if scope.space != "b":
            begun.append(scope.space)
            assert release.wait(60)
        return search(scope, *arguments)

    monkeypatch.setattr(store.engine, "search", stuck)
    with serving(store, requests_per_space=requests_per_space) as server:
        try:
            yield server, begun, release
        finally:
            release.set()


def assert_others_are_served(server):
    other = server.connect(server.token("b:read,write"), space="b")
    other.remember("tea")
    assert other.search("tea")[0].value == "tea"
    assert server.http("").get("/readyz").status_code == 200


@pytest.mark.parametrize(
    ("path", "body"), [("/v1/search?space=a", {"query": "x"}), ("/mcp", tool_call("search", query="x"))]
)
def test_a_space_runs_only_so_many_requests_and_drops_the_abandoned(store, monkeypatch, path, body):
    with stuck_searches(store, monkeypatch) as (server, begun, release):
        tokens = [server.token("a:read") for _ in range(5)]
        callers = [sent(server.url, token, path, body) for token in tokens * 10]
        wait_until(lambda: len(begun) == 2)
        with sent(server.url, tokens[0], path, body) as patient:
            for caller in callers:
                caller.close()
            assert_others_are_served(server)
            assert len(begun) == 2
            release.set()
            assert patient.recv(12) == b"HTTP/1.1 200"
        assert len(begun) == 3


def test_more_spaces_and_more_tokens_give_a_tenant_no_more_than_its_share(store, monkeypatch):
    with stuck_searches(store, monkeypatch) as (server, begun, _), ExitStack() as callers:
        tenant = Access(server.connect(server.token("a/*:admin")))
        for number in range(12):
            token = tenant.create_token("a/*:read").secret
            callers.enter_context(sent(server.url, token, f"/v1/search?space=a/{number}", {"query": "x"}))
        wait_until(lambda: len(begun) == 8)
        assert_others_are_served(server)
        assert len(begun) == 8


def test_the_probe_answers_when_every_thread_is_busy(store, monkeypatch):
    with stuck_searches(store, monkeypatch, 1) as (server, begun, _), ExitStack() as callers:
        for number in range(41):
            callers.enter_context(
                sent(server.url, server.token("*:read"), f"/v1/search?space={number}", {"query": "x"})
            )
        wait_until(lambda: len(begun) == 40)
        assert server.http("").get("/readyz").status_code == 200


def test_stalled_uploads_and_waiting_readers_hold_no_turn(store):
    with serving(store, requests_per_space=1) as server, ExitStack() as callers:
        token = server.token("b:read,write")
        callers.enter_context(sent(server.url, token, "/v1/remember?space=b", {"text": "x"}, missing=1))
        reader = callers.enter_context(sent(server.url, token, "/v1/events?space=b&wait=60"))
        assert_others_are_served(server)
        read_until(reader, b'"tea"')


def test_a_large_value_is_read_and_written_in_pieces_off_the_event_loop(server, monkeypatch):
    value, calls, loops = [{"id": number, "t": "row"} for number in range(4000)], [], []

    def noting(function, size_of):
        def noted(*arguments, **options):
            result = function(*arguments, **options)
            calls.append((size_of(arguments, result), threading.current_thread()))
            return result

        return noted

    def verify(secret, verify=server.service.tokens.verify):
        loops.append(asyncio._get_running_loop() and threading.current_thread())
        return verify(secret)

    monkeypatch.setattr(server.service.tokens, "verify", verify)
    monkeypatch.setattr(json_pieces, "_READ_WHOLE", json_pieces.PIECE)
    monkeypatch.setattr(
        json_pieces,
        "_scan",
        noting(json_pieces._scan, lambda _, found: 0 if isinstance(found[0], str) else len(repr(found))),
    )
    monkeypatch.setattr(json, "loads", noting(json.loads, lambda arguments, _: len(arguments[0])))
    monkeypatch.setattr(
        json.JSONEncoder, "iterencode", noting(json.JSONEncoder.iterencode, lambda _, r: sum(map(len, r)))
    )
    http, address = server.http(), {"agent_id": "a", "key": "k"}
    http.params = {"space": "default"}
    id = http.post("/v1/memories", json=address | {"value": value, "text": "rows"}).text.split('"')[3]
    correction = tool_call("correct", id=id, text="rows", value=json.dumps([*value, "last"]))
    assert '"version":2' in http.post("/mcp", json=correction, headers=MCP).text
    answers = [
        *(http.post(f"/v1/{path}", json=address) for path in ("get", "history")),
        http.post("/v1/query", json={}),
        http.post("/v1/search", json={"query": "rows"}),
        *(http.get(f"/v1/{path}", params={"space": "default", "after": 0}) for path in ("events", "export")),
        http.get("/v1/feed", params={"space": "default", "after": 0, "timeout": 0}),
    ]
    served = [(size, thread) for size, thread in calls if thread is not threading.current_thread()]
    whole = json.dumps([*value, "last"], separators=(",", ":"))
    assert all(whole in answer.text for answer in answers)
    assert max(size for size, _ in served) <= json_pieces.PIECE + 2 < len(whole)
    assert max(size for size, thread in served if thread is loops[0]) < 5000


def test_a_large_body_is_checked_like_a_small_one(server):
    http, pad = server.http(), "x" * json_pieces.PIECE
    http.params, http.headers["Content-Type"] = {"space": "default"}, "application/json"
    for body in (f'{{"text": "{pad}",}}', f'{{"text": "{pad}", "tll": 5}}', f'{{"text": "{pad}", "ttl": NaN}}'):
        assert http.post("/v1/remember", content=body).json()["code"] == "invalid_input"
    assert http.post("/mcp", content=f'["{pad}"', headers=MCP).json()["code"] == "invalid_input"
    assert http.post("/mcp", json={"method": "ping", "params": [pad] * 17}, headers=MCP).status_code == 413
    assert "no argument 'tll'" in http.post("/mcp", json=tool_call("remember", text=pad, tll=5), headers=MCP).text
    assert server.store.head() == 0


def test_idle_feeds_share_one_poller_and_read_nothing(server, store, monkeypatch):
    polls, reads, comments = [], [], b": idle\n\n"
    read_heads, read = feeds.read_heads, timeline._Watch._read
    monkeypatch.setattr(feeds, "read_heads", lambda log, spaces: polls.append(len(spaces)) or read_heads(log, spaces))
    monkeypatch.setattr(timeline._Watch, "_read", lambda *arguments: reads.append(1) or read(*arguments))
    monkeypatch.setattr(timeline, "_KEEP_ALIVE_SECONDS", 0.05)
    token = Access(store).create_token("*:read")
    with ExitStack() as stack:
        callers = [stack.enter_context(sent(server.url, token.secret, f"/v1/feed?space={n}")) for n in range(50)]
        wait_until(lambda: polls[-3:] == [51] * 3)  # with the space of the tokens
        before, polled = len(reads), len(polls)
        server.token("other:read")
        wait_until(lambda: len(polls) > polled + 3)
        read_until(callers[0], comments)
        assert len(reads) == before
        store.space("7").put("a", "k", "news")
        read_until(callers[7], b"news")
        assert len(reads) <= before + 2
        Access(store).revoke_token(token.id)
        for caller in callers:
            read_until(caller, b"permission_denied")


def test_an_idle_feed_ends_when_its_token_expires(server, store, clock):
    with sent(server.url, server.token("a:read", ttl=0.05), "/v1/feed?space=a") as caller:
        wait_until(lambda: server.service.feeds._poller._waiting)
        clock.advance(1)
        read_until(caller, b"permission_denied")


STUCK = """
import sys, threading
from memory_interop import __main__
from memory_interop.engine.local import LocalEngine
from memory_interop.server import process
process._SECONDS_FOR_ABANDONED, process._SECONDS_TO_FINISH = 0.1, 600
LocalEngine.search = lambda *_: (print("stuck", flush=True), threading.Event().wait())
__main__.main()
"""


@pytest.mark.posix
def test_sigterm_does_not_wait_for_work_that_nobody_waits_for(location):
    token = "t" * 40
    program, env = (sys.executable, "-c", STUCK), {"MEMORY_INTEROP_ADMIN_TOKEN": token}
    with ServerProcess(location, program=program, env=env) as server:
        with (
            sent(server.url, token, "/mcp?space=a", tool_call("search", query="x")),
            sent(server.url, token, "/v1/search?space=a", {"query": "x"}),
        ):
            wait_until(lambda: server.stdout.count("stuck") == 2)
        with sent(server.url, token, "/v1/feed?space=a") as feed:
            read_until(feed, b"id: 0")
            server.process.send_signal(signal.SIGTERM)
            assert server.process.wait(60) == 0
        assert "2 unfinished request" in server.stderr
