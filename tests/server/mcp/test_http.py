"""MCP at /mcp, through the SDK's own client."""

import logging

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from memory_interop import StoreUnavailable
from memory_interop.requests.events import ListReads
from memory_interop.server.access import Access, Grant
from tests.server.live import serving
from tests.server.mcp.test_tools import Tools

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
ACCEPT = {"Accept": "application/json, text/event-stream"}


class RemoteTools(Tools):
    def __init__(self, server, token, query="", mode="auto"):
        self.url, self.token, self.mode = f"{server.url}/mcp{query}", token, mode

    def _use(self, work):
        async def session():
            headers = {"Authorization": f"Bearer {self.token}"}
            async with (
                httpx2.AsyncClient(headers=headers, timeout=60, verify=False, trust_env=False) as http,
                Client(streamable_http_client(self.url, http_client=http), mode=self.mode) as client,
            ):
                return await work(client)

        return anyio.run(session)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_token_of_one_space_needs_no_more_set_up(server, mode):
    tools = RemoteTools(server, server.token("alice:read,write", "team/*:read"), mode=mode)
    id = tools("remember", text="Alice reviews on Fridays")["id"]
    assert tools.texts(query="reviews") == ["Alice reviews on Fridays"]
    assert server.store.space("alice").get(id=id).source_framework == "mcp"
    assert 'route="/mcp"' in server.http().get("/metrics").text


def test_the_address_chooses_scopes_agent_and_run(server):
    tools = RemoteTools(server, server.admin, "?space=alice&workspace=team/shop&agent=coder&run=r1")
    tools("remember", text="Tests run with pytest")
    tools("remember", text="Likes tests", scope="global")
    assert len(tools.texts(query="tests")) == 2
    assert [(e.text, e.agent_id, e.run_id) for e in server.store.space("team/shop").replay()] == [
        ("Tests run with pytest", "coder", "r1")
    ]
    assert [
        reading.query for reading in server.store.space("team/shop").run(ListReads(agent_id="coder", memory_id=None))
    ] == ["tests"]
    RemoteTools(server, server.admin)("remember", text="In the server's own space")
    assert server.store.count() == 1


def test_the_learning_tools_are_offered_on_request(server):
    usual, more = (RemoteTools(server, server.admin, query).listed() for query in ("", "?tools=learning"))
    assert (len(usual), "trace" in more, usual.keys() < more.keys()) == (6, True, True)


def test_the_tools_are_held_to_the_token(server):
    alice = server.store.space("alice")
    fact, secret = alice.remember("Likes tea"), alice.remember("Likes secrets", kind="working")
    other = server.store.space("bob").remember("Likes coffee")
    reader = RemoteTools(server, server.token(Grant("alice", ["read"], kinds=["semantic"])))
    assert reader.texts(query="likes") == reader.texts() == ["Likes tea"]
    for name in ("get", "history", "forget"):
        for id in (secret.id, other.id):
            assert "No memory has the id" in reader.error(name, id=id)
    assert "no write right" in reader.error("remember", text="x")
    assert "no write right" in reader.error("correct", id=fact.id, text="x")
    assert "no write right" in reader.error("forget", id=fact.id)
    assert "no erase right" in RemoteTools(server, server.token("alice:read,write")).error(
        "forget", id=fact.id, erase=True
    )
    assert alice.head() == 2


@pytest.mark.parametrize(
    ("grants", "query", "status", "says"),
    [
        ([], "", 401, "no bearer token"),
        (["alice:read"], "?space=bob", 403, "no right in the space 'bob'"),
        (["alice:read"], "?workspace=bob", 403, "no right in the space 'bob'"),
        (["team/*:read"], "", 400, "/mcp?space=NAME"),
        (["alice:read", "bob:read"], "", 400, "/mcp?space=NAME"),
        (["*:admin"], "?space=$system", 400, "reserved"),
        (["*:admin"], "?workspace=$system", 400, "reserved"),
        (["*:admin"], "?tools=all", 400, "tools=learning"),
        (["*:admin"], "?user=alice", 400, "no parameter 'user'"),
    ],
)
def test_a_wrong_set_up_fails_on_connecting(server, grants, query, status, says):
    answer = server.http(server.token(*grants) if grants else "").post(f"/mcp{query}", json=LIST, headers=ACCEPT)
    assert answer.status_code == status
    assert says in answer.json()["detail"]


def test_a_page_from_a_foreign_origin_is_refused(store):
    with serving(store, allow_origins=["https://app.example/"]) as server:
        origins = ("https://app.example", "https://other.example", "null", server.url)
        answers = [server.http().post("/mcp", json=LIST, headers=ACCEPT | {"Origin": origin}) for origin in origins]
    assert [answer.status_code for answer in answers] == [200, 403, 403, 403]
    assert "--allow-origin" in answers[1].json()["detail"]


def test_revoking_ends_access_at_once(server):
    token = Access(server.store).create_token("alice:read")
    http = server.http(token.secret)
    assert http.post("/mcp", json=LIST, headers=ACCEPT).status_code == 200
    assert http.get("/mcp", headers=ACCEPT).status_code == 405  # there is no stream to stay open
    Access(server.store).revoke_token(token.id)
    assert http.post("/mcp", json=LIST, headers=ACCEPT).status_code == 401


def test_the_size_and_rate_limits_hold(store):
    with serving(store, max_body_bytes=1000) as server:
        headers = ACCEPT | {"Content-Type": "application/json"}
        for body in (b" " * 2000, iter([b" " * 2000])):
            assert server.http().post("/mcp", content=body, headers=headers).status_code == 413
    with serving(store, rate_limit=0.001) as server:
        assert [server.http().post("/mcp", json=LIST, headers=ACCEPT).status_code for _ in range(2)] == [200, 429]


@pytest.mark.parametrize(("error", "says"), [(StoreUnavailable, "ask its operator"), (KeyError, "failed unexpectedly")])
def test_a_failure_tells_neither_the_caller_nor_the_log_its_details(server, monkeypatch, caplog, error, says):
    detail = "db.internal"

    def fail(*_):
        raise error(detail)

    caplog.set_level(logging.INFO)
    monkeypatch.setattr(server.store.engine, "search", fail)
    message = RemoteTools(server, server.token("alice:read")).error("search", query="x")
    assert says in message
    assert detail not in message + caplog.text
