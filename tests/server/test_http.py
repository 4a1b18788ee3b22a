"""The routes as a client in another language meets them."""

import json
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import TypeAdapter

from memory_interop import Event, Hit, LimitExceeded, Memory, MemoryStore
from memory_interop.server.access import Access, Grant
from memory_interop.server.openapi import Problem
from memory_interop.server.shapes import shape_of
from memory_interop.testing import FakeBackend
from tests.server.live import serving, wait_until

ADDRESS = {"agent_id": "a", "key": "k"}


@pytest.fixture
def http(server):
    client = server.http()
    client.params = {"space": "default"}
    return client


@pytest.fixture(scope="module")
def shared_server():
    with MemoryStore(":memory:", embedder="none") as store, serving(store) as server:
        for space in ("a b+é=", "a b"):
            store.space(space).put("a", "k", "found")
        server.http()
        yield server


@contextmanager
def feed(http, headers=None, **parameters):
    """The messages of a feed, each as a dict of its fields."""

    def messages(lines):
        message = {}
        for line in lines:
            if line:
                message.update([line.split(": ", 1)])
            else:
                yield message
                message = {}

    with http.stream("GET", "/v1/feed", params={"space": "default", **parameters}, headers=headers) as answer:
        assert answer.headers["content-type"].startswith("text/event-stream")
        yield messages(answer.iter_lines())


def test_every_verb(http, store):
    def post(path, **body):
        return http.post(f"/v1/{path}", json=body).raise_for_status().json()

    put = post("memories", **ADDRESS, value="green tea", source_framework="ts", run_id="r", context={"n": 1})
    assert put == store.get("a", "k").to_dict() == post("get", **ADDRESS)["memory"]
    assert (put["source_framework"], store.history("a", "k")[0].run_id) == ("ts", "r")
    path = f"/v1/memories/{put['id']}"
    assert http.patch(path, json={"value": "black tea", "expected_version": 1}).json()["context"] == {"n": 1}
    assert http.get(path, params={"space": "default", "as_of": 1}).json() == put
    assert post("remember", text="black tea", agent_id="a")["id"] == put["id"]
    assert post("touch", **ADDRESS, ttl=5)["expires_at"] == "2025-01-01T00:00:05Z"
    said = post("messages", session_id="s", messages=[{"role": "assistant", "tool_calls": [1]}])["memories"]
    assert said[0]["context"]["tool_calls"] == [1]
    store.space("team").remember("team tea")
    hits = post("search", query="tea", also_read=["team"], kinds=["semantic"])
    assert {hit["space"] for hit in hits["hits"]} == set(hits["positions"]) == {"default", "team"}
    assert post("prompt-block", query="black tea", acting_as="bot")["text"] == store.prompt_block("black tea") != ""
    assert [read["agent_id"] for read in http.get("/v1/reads").json()["reads"]] == ["bot"]
    assert post("count", filter={"context.n": 1}) == {"count": 1}
    assert [http.delete(path).json(), post("delete", **ADDRESS)] == [{"deleted": True}, {"deleted": False}]
    assert (http.get(path).status_code, post("get", **ADDRESS)) == (404, {"memory": None})
    assert post("erasures", **ADDRESS)["ids"] == [put["id"]]
    assert post("erasures", everything=True)["count"] == 1


@pytest.mark.parametrize("space", ["a+b%2B%C3%A9=", "%FF", "%00", "", "%24system", "x&space=a+b"])
@pytest.mark.parametrize("body", [ADDRESS, ADDRESS | {"as_of": 1.0}, ADDRESS | {"as_of": True}, {"key": 1}, {}, None])
def test_get_finds_only_the_space_and_the_address_that_are_meant(shared_server, space, body):
    answer = shared_server.opened[0].post(f"/v1/get?space={space}", json=body)
    assert answer.status_code in (200, 400)
    assert ("found" in answer.text) == (body == ADDRESS and "a+b" in space)


@pytest.mark.parametrize("shape", [Memory, Hit, Event])
def test_the_described_shapes_have_every_field(shape):
    assert set(TypeAdapter(shape_of(shape)).json_schema()["required"]) == set(shape.__match_args__)


def test_lists_come_in_pages(http, store):
    for number in range(5):
        store.put("a", "k", number)
        store.put("b", str(number), number)
        store.space(f"s/{number}").remember("x")

    def sizes(ask, name):
        pages = [ask({"limit": 2}).json()]
        while pages[-1]["cursor"]:
            pages.append(ask({"limit": 2, "cursor": pages[-1]["cursor"]}).json())
        assert len({json.dumps(item) for page in pages for item in page[name]}) == 5
        return [len(page[name]) for page in pages]

    own = {"space": "default", "agent_id": "b"}
    assert sizes(lambda page: http.get("/v1/memories", params=own | page), "memories") == [2, 2, 1]
    assert sizes(lambda page: http.post("/v1/history", json=ADDRESS | page), "events") == [2, 2, 1]
    assert sizes(lambda page: http.get("/v1/spaces", params={"prefix": "s/"} | page), "spaces") == [2, 2, 1]


def test_an_idempotency_key_in_the_header(http, store):
    def put(value):
        return http.post("/v1/memories", json=ADDRESS | {"value": value}, headers={"Idempotency-Key": "once"})

    assert put(1).json() == put(1).json() == store.put("a", "k", 1, idempotency_key="once").to_dict()
    assert put(2).json()["code"] == "invalid_input"
    assert store.head() == 1


@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        ("memories", '{"agent_id": "a", "key": "k", "value": 1, "expected_version": 3}', 409, "version_conflict"),
        ("memories", '{"agent_id": "a", "key": "k", "value": 1, "schema": "none"}', 404, "not_found"),
        ("memories", '{"agent_id": "a", "key": "k", "value": NaN}', 400, "invalid_input"),
        ("memories", '{"agent_id": "a", "key": "\\ud800", "value": 1}', 400, "invalid_input"),
        ("memories", '{"agent_id": "a", "key": "k", "value": 1, "\\ud800": 1}', 400, "invalid_input"),
        ("memories", '{"agent_id": "a", "key": "k", "value": 1, "tll": 5}', 400, "invalid_input"),
        ("memories", '{"agent_id": "a", "key": "k"}', 400, "invalid_input"),
        ("memories", "[" * 100_000, 400, "invalid_input"),
        ("memories", b"\xff", 400, "invalid_input"),
        ("search", '{"query": "tea", "top_k": 1001}', 413, "limit_exceeded"),
        ("erasures", "{}", 400, "invalid_input"),
        ("erasures", '{"filter": {}}', 400, "invalid_input"),
        ("erasures", '{"ids": ["x"], "everything": true}', 400, "invalid_input"),
        ("import", '{"events": [{}]}', 400, "invalid_input"),
        ("head", "{}", 405, "no_such_route"),
    ],
    ids=lambda item: str(item)[:70],
)
def test_errors_are_problems(http, store, path, body, status, code):
    answer = http.post(f"/v1/{path}", content=body, headers={"Content-Type": "application/json"})
    problem = Problem(**answer.json())
    assert (answer.status_code, problem.status, problem.code) == (status, status, code)
    assert answer.headers["content-type"] == "application/problem+json"
    assert store.head() == 0


def test_a_feed_catches_up_follows_and_resumes(http, store):
    store.put("a", "k", "one\u2028line\n")
    with feed(http, after=0) as messages:
        assert next(messages) == {"id": "0"}
        assert json.loads(next(messages)["data"]) == store.history("a", "k")[0].to_dict()
        store.put("a", "k", 2)
        assert next(messages)["id"] == "2"
    store.put("b", "k", 3)
    store.put("a", "k", 4)
    with feed(http, {"Last-Event-ID": "2"}, after=0, timeout=0) as messages:
        assert [message["id"] for message in messages if "data" in message] == ["3", "4"]
    with feed(http, after=0, agent_id="b", timeout=0) as messages:
        assert [message["id"] for message in messages if "data" in message] == ["3"]
    with feed(http, timeout=0) as messages:
        assert list(messages) == [{"id": "4"}]
    assert http.get("/v1/feed", headers={"Last-Event-ID": "5"}).status_code == 400
    wait_until(lambda: "memory_interop_open_feeds 0.0" in http.get("/metrics").text)


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_an_open_feed_ends_with_its_token(server, store, clock, end):
    token = Access(store).create_token(Grant("default", ["read"], agent_ids=["a"]), ttl=60)
    with feed(server.http(token.secret)) as messages:
        next(messages)
        store.put("hidden", "k", 1)
        assert next(messages) == {"id": "1"}
        Access(store).revoke_token(token.id) if end == "revoked" else clock.advance(60)
        store.put("a", "k", 2)
        (last,) = messages
    assert (last["event"], json.loads(last["data"])["code"]) == ("problem", "permission_denied")


def test_a_large_body_is_refused_before_it_is_sent(store):
    with serving(store, max_body_bytes=1000) as server:
        with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=60) as connection:
            head = f"Host: x\r\nAuthorization: Bearer {server.admin}\r\nContent-Length: 1001"
            connection.sendall(f"POST /v1/memories?space=a HTTP/1.1\r\n{head}\r\n\r\n".encode())
            assert connection.recv(12) == b"HTTP/1.1 413"
        for url in ("/v1/memories?space=a", "/v1/get?space=a"):
            chunked = server.http().post(url, content=iter([b" " * 1001]), headers={"Content-Type": "application/json"})
            assert chunked.json()["code"] == "limit_exceeded"
        with pytest.raises(LimitExceeded, match="1,000 bytes"):
            server.connect().put("a", "k", "x" * 8_000_000)


def test_each_subject_has_its_own_rate(store):
    with serving(store, rate_limit=0.001) as server:
        greedy, other = server.token("*:read"), server.token("*:read")
        answers = [server.http(token).get("/v1/me") for token in (greedy, greedy, other)]
        assert [answer.status_code for answer in answers] == [200, 429, 200]
        assert 900 < int(answers[1].headers["retry-after"]) <= 1000
        with pytest.raises(LimitExceeded, match="Slow down"):
            server.connect(greedy).head()


def test_wrong_tokens_are_limited_without_shutting_out_a_right_one_from_the_same_address(store):
    with serving(store, rate_limit=0.001) as server:
        answers = [server.http(f"wrong-{number}").get("/v1/me") for number in range(3)]
        assert [answer.status_code for answer in answers] == [401, 429, 429]
        assert "MEMORY_INTEROP_TOKEN" in answers[0].json()["detail"]
        assert "unknown, expired or revoked" in answers[1].json()["detail"]
        assert server.http(server.token("*:read")).get("/v1/me").status_code == 200


def test_a_flood_of_wrong_tokens_gets_one_look_at_the_log_at_a_time(monkeypatch):
    with MemoryStore(":memory:", embedder="none") as store, serving(store, rate_limit=0.001) as server:
        known, verify, looking, release = server.http(), server.service.tokens.verify, [], threading.Event()
        assert [http.get("/v1/me").status_code for http in (known, server.http("wrong"))] == [200, 401]

        def slow_for_wrong(secret):
            if secret == "wrong":
                looking.append(secret)
                release.wait(60)
            return verify(secret)

        monkeypatch.setattr(server.service.tokens, "verify", slow_for_wrong)
        with ThreadPoolExecutor(8) as pool:
            flood = [pool.submit(server.http("wrong").get, "/v1/me") for _ in range(8)]
            wait_until(lambda: looking)
            detail = known.get("/v1/me").json()["detail"]
            at_once = len(looking)
            release.set()
        assert "past its quota" in detail  # so it was recognised, while the flood waited
        assert (at_once, {answer.result().status_code for answer in flood}) == (1, {429})


def test_the_servers_own_address_leads_to_the_console(server):
    assert server.http("").get("/", follow_redirects=True).url.path == "/console/"


def test_only_the_named_origins_may_call_from_a_browser(store):
    def allowed(server, origin):
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        return server.http("").options("/v1/get", headers={"Origin": origin, **asking}).is_success

    with serving(store, allow_origins=["https://app.example/"]) as server, serving(store) as plain:
        assert allowed(server, "https://app.example")
        assert not allowed(server, "https://other.example")
        assert not allowed(plain, "https://app.example")
        assert server.http("").get("/v1/me", headers={"Origin": "https://app.example"}).status_code == 401


def test_no_content_is_in_logs_metrics_or_spans(server, http, caplog, monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    spans, secret, trace = InMemorySpanExporter(), "xylophone", "ab" * 16
    server.service.telemetry.tracer_provider = TracerProvider()
    server.service.telemetry.tracer_provider.add_span_processor(SimpleSpanProcessor(spans))
    for logger in (None, "memory_interop.server.access"):  # a test of `serve` leaves the second at another level
        caplog.set_level(logging.DEBUG, logger)
    remote = server.connect()
    remote.put("a", secret, secret, {secret: secret})
    remote.get("a", secret), remote.search(secret), remote.query({"key": secret}), remote.history("a", secret)
    http.post("/v1/touch", json={"id": secret, "ttl": 1}, headers={"traceparent": f"00-{trace}-{'cd' * 8}-01"})
    monkeypatch.setattr(server.store.engine, "count", lambda *_: int(secret))
    failure = http.post("/v1/count", json={})
    assert (failure.status_code, failure.json()["code"]) == (500, "internal_error")
    finished = wait_until(lambda: len(found := spans.get_finished_spans()) == 7 and found)
    metrics = http.get("/metrics").text
    assert secret not in caplog.text + metrics + failure.text + "".join(span.to_json() for span in finished)
    assert server.admin not in caplog.text
    assert "POST /v1/search 200" in caplog.text
    assert "Unexpected ValueError" in caplog.text
    assert 'memory_interop_requests_total{method="POST",route="/v1/touch",status="404"} 1.0' in metrics
    assert [span.name for span in finished if f"{span.context.trace_id:x}" == trace] == ["POST /v1/touch"]


def test_a_server_indexes_and_sweeps_by_itself(open_store, clock):
    backend = FakeBackend()
    store = open_store(backend=backend)
    store.space("before").remember("written while no server ran", ttl=5)
    with serving(store, sweep_every=0.05) as server:
        server.connect().remember("written through it")
        wait_until(lambda: {space for space, _ in list(backend.entries)} == {"before", "default"})
        clock.advance(5)
        wait_until(lambda: [event.operation for event in store.space("before").replay()] == ["put", "expire"])
