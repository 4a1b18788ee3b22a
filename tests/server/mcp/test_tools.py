"""The MCP tools, through the SDK's own client."""

import json
import logging
import os
import subprocess
import sys
from unittest.mock import Mock

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.types import Implementation

from memory_interop import DegradedWarning, MemoryStore
from memory_interop.server.mcp.results import EXCERPT, PAGE
from memory_interop.server.mcp.scopes import Scopes
from memory_interop.server.mcp.tools import build_server
from memory_interop.testing import FakeBackend, FakeEmbedder

COMMAND = [sys.executable, "-m", "memory_interop", "mcp", "--embedder", "none"]


class Tools:
    """Each call is a session of its own, and the client checks each result against the tool's schema."""

    def __init__(self, scopes, **options):
        self.server = build_server(lambda _: scopes, **options)

    def _use(self, work):
        async def session():
            async with Client(self.server, client_info=Implementation(name="editor", version="1")) as client:
                return await work(client)

        return anyio.run(session)

    def listed(self):
        return {tool.name: tool for tool in self._use(lambda client: client.list_tools()).tools}

    def __call__(self, name, **arguments):
        result = self._use(lambda client: client.call_tool(name, arguments))
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def error(self, name, **arguments):
        result = self._use(lambda client: client.call_tool(name, arguments))
        assert result.is_error
        return result.content[0].text

    def texts(self, **arguments):
        return [memory["text"] for memory in self("search", **arguments)["memories"]]


@pytest.fixture
def tools(store):
    return Tools(Scopes(store))


@pytest.fixture
def shop(store):
    return Tools(Scopes(store, "shop"))


def test_tools_are_described_and_annotated(tools):
    listed = tools.listed()
    assert list(listed) == ["remember", "search", "get", "correct", "forget", "history"]
    assert {name for name, tool in listed.items() if tool.annotations.read_only_hint} == {"search", "get", "history"}
    assert {name for name, tool in listed.items() if tool.annotations.destructive_hint} == {"correct", "forget"}
    for tool in listed.values():
        assert tool.title
        assert tool.description
        assert tool.output_schema["type"] == "object"
        assert all(argument["description"] for argument in tool.input_schema["properties"].values())


def test_read_only_offers_no_way_to_write(store):
    tools = Tools(Scopes(store), read_only=True)
    assert list(tools.listed()) == ["search", "get", "history"]
    assert "Unknown tool" in tools.error("remember", text="x")
    assert store.head() == 0


def test_memory_is_shared_with_other_agents(tools, store):
    saved = tools("remember", text="Releases go out on Tuesdays", context={"topic": "release"})
    memory = store.get(id=saved["id"])
    assert (memory.text, memory.source_framework, memory.actor) == ("Releases go out on Tuesdays", "mcp", "editor")
    assert tools("remember", text="Releases go out on Tuesdays")["id"] == saved["id"]
    assert store.remember("Releases go out on Tuesdays").id == saved["id"]
    store.put("researcher", "db", {"engine": "PostgreSQL"})
    best = tools("search", query="PostgreSQL engine")["memories"][0]
    assert (best["value"], best["agent_id"], best["key"]) == ({"engine": "PostgreSQL"}, "researcher", "db")
    assert 0 < best["score"] <= 1
    assert tools.texts(query="engine", filter={"context.topic": "release"}) == ["Releases go out on Tuesdays"]
    assert tools.texts(agent_ids=["researcher"]) == ["engine: PostgreSQL"]
    assert len(tools.texts(agent_ids=[], kinds=[])) == 2


def test_a_correction_leaves_the_past_readable(tools, clock):
    first = tools("remember", text="The launch is on 3 March")
    then = clock.advance(60).isoformat()
    clock.advance(60)
    assert tools("correct", id=first["id"], text="The launch is on 9 April", expected_version=1)["version"] == 2
    assert tools.texts(query="launch") == ["The launch is on 9 April"]
    for as_of in (first["position"], str(first["position"]), then):
        assert tools.texts(query="launch", as_of=as_of) == tools.texts(as_of=as_of) == ["The launch is on 3 March"]
        assert tools("get", id=first["id"], as_of=as_of)["text"] == "The launch is on 3 March"
    assert "absent at that moment" in tools.error("get", id=first["id"], as_of="2024-01-01")
    assert "it is at version 2" in tools.error("correct", id=first["id"], text="In May", expected_version=1)


def test_an_older_fact_displaces_no_newer_one(tools):
    saved = tools("remember", text="Lives in Lisbon", key="home", valid_from="2024-06-01")
    tools("remember", text="Lives in Oslo", key="home", valid_from="2023-01-01")
    assert tools.texts(query="lives") == ["Lives in Lisbon"]
    assert tools.texts(query="lives", valid_at="2023-06-01") == ["Lives in Oslo"]
    assert tools("get", id=saved["id"], valid_at="2023-06-01")["text"] == "Lives in Oslo"


def test_json_keeps_its_shape(tools, store):
    id = store.put("graph", "prefs", {"theme": "dark"}).id
    assert "holds JSON" in tools.error("correct", id=id, text="light")
    tools("correct", id=id, value={"theme": "light"})
    assert store.get(id=id).value == {"theme": "light"}
    both = tools("correct", id=id, value={"theme": "blue"}, text="Likes a blue theme")
    assert (both["value"], both["text"]) == ({"theme": "blue"}, "Likes a blue theme")
    assert "holds text" in tools.error("correct", id=store.remember("Likes tea").id, value={"a": 1}, text="x")


def test_text_that_looks_like_json_stays_text(tools, store):
    id = tools("remember", text='{"a": 1}')["id"]
    tools("correct", id=id, text="[1, 2]")
    assert [event.value for event in store.history(id=id)] == ['{"a": 1}', "[1, 2]"]


def test_forgetting_keeps_history_and_erasing_does_not(tools, store):
    id = tools("remember", text="The door code is 4711")["id"]
    store.remember("The door code starts with 47", derived_from=[id])
    assert tools("forget", id=id) == {"count": 1, "erased": False, "pending": [], "done": "Forgotten."}
    assert tools("forget", id=id)["count"] == 0
    assert "forgotten" in tools.error("get", id=id)
    events = tools("history", id=id)["events"]
    assert [(e["operation"], e.get("text"), e["actor"]) for e in events] == [
        ("put", "The door code is 4711", "editor"),
        ("delete", None, "editor"),
    ]
    assert tools("forget", id=id, erase=True).items() > {"count": 2, "erased": True, "pending": []}.items()
    assert "4711" not in str([event.get("text") for event in tools("history", id=id)["events"]])
    assert tools.texts(query="door", as_of=2) == []


def test_other_agents_instructions_and_checkpoints_are_left_alone(tools, store):
    messages = [{"role": "system", "content": "Answer in French"}, {"role": "user", "content": "I am French"}]
    store.add_messages(messages, session_id="chat")
    assert tools.texts(query="French") == tools.texts() == ["I am French"]
    checkpoint = store.put("graph", "checkpoint", {"step": 1}, kind="state")
    assert "No memory has the id" in tools.error("forget", id=checkpoint.id)


def test_expiry(tools, clock):
    assert tools("remember", text="The build is red", ttl=60)["expires_at"] == "2025-01-01T00:01:00Z"
    clock.advance(61)
    assert tools.texts() == []


def test_long_texts_and_histories_come_in_pages(tools, store):
    text = "".join(f"word{number} " for number in range(3000))
    id = store.remember(text).id
    hit = tools("search", query="word7")["memories"][0]
    assert (hit["text"], hit["next_offset"]) == (text[:EXCERPT], EXCERPT)
    first = tools("get", id=id)
    rest = tools("get", id=id, offset=first["next_offset"])
    assert (len(first["text"]), first["text"] + rest["text"], "next_offset" in rest) == (PAGE, text, False)
    for version in range(2, 6):
        store.correct(id, f"version {version}")
    latest = tools("history", id=id, limit=2)
    assert ([event["version"] for event in latest["events"]], latest["earlier"]) == ([4, 5], 3)
    assert [event["version"] for event in tools("history", id=id, before=4)["events"]] == [1, 2, 3]


def test_a_workspace_sees_its_own_and_the_global_memories(shop, store, clock):
    own = shop("remember", text="Tests run with pytest")
    clock.advance(1)
    shared = shop("remember", text="Prefers short tests", scope="global")
    assert (own["scope"], shared["scope"]) == ("workspace", "global")
    assert shop.texts() == ["Prefers short tests", "Tests run with pytest"]
    assert len(shop.texts(query="tests")) == 2
    assert shop.texts(query="tests", scope="workspace") == ["Tests run with pytest"]
    assert shop("correct", id=shared["id"], text="Prefers tiny tests")["scope"] == "global"
    assert shop("history", id=own["id"])["scope"] == "workspace"
    assert "Give the scope" in shop.error("search", query="tests", as_of=1)
    assert shop.texts(query="tests", as_of=1, scope="global") == ["Prefers short tests"]

    blog = Tools(Scopes(store, "blog"))
    assert blog.texts(query="tests") == ["Prefers tiny tests"]
    for name in ("get", "forget", "history"):
        assert "No memory has the id" in blog.error(name, id=own["id"])


@pytest.mark.parametrize(
    ("name", "arguments", "says"),
    [
        ("remember", {"text": " "}, "empty"),
        ("remember", {"text": "", "key": "k"}, "empty"),
        ("remember", {"text": "x", "scope": "workspace"}, "no workspace"),
        ("remember", {"text": "x", "space": "bob"}, "no argument 'space'"),
        ("remember", {"text": "x", "ttl": -1}, "above zero"),
        ("remember", {}, "text"),
        ("search", {"query": "x", "asof": 1}, "no argument 'asof'"),
        ("search", {"query": "x", "as_of": "last week"}, "ISO 8601"),
        ("search", {"query": "x", "as_of": True}, "as_of"),
        ("search", {"query": "x", "top_k": -1}, "top_k"),
        ("search", {"filter": {"kind": {"$like": "x"}}}, "$like"),
        ("search", {"valid_at": "2024-01-01"}, "needs a query"),
        ("correct", {"id": "nope"}, "Give the new text"),
        ("correct", {"id": "nope", "text": "x"}, "No memory has the id 'nope'"),
    ],
)
def test_mistakes_are_explained_and_store_nothing(tools, store, name, arguments, says):
    assert says in tools.error(name, **arguments)
    assert store.head() == 0


def test_errors_put_no_content_in_the_log(tools, caplog):
    caplog.set_level(logging.INFO)
    assert "my secret" in tools.error("remember", text="x", valid_from="my secret")
    assert "my secret" not in caplog.text


def test_a_failed_embedder_is_reported(open_store):
    class Broken:
        name = "broken"

        def embed(self, texts):
            raise RuntimeError("no model")

    tools = Tools(Scopes(open_store(embedder=Broken())))
    tools("remember", text="Keywords still work")
    with pytest.warns(DegradedWarning):
        found = tools("search", query="keywords")
    assert (len(found["memories"]), found["degraded"]) == (1, True)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_command_serves_stdio(tmp_path, location, mode):
    arguments = [*COMMAND[1:], "--location", location, "--space", "alice", "--workspace", ".", "--agent", "coder"]
    arguments += ["--record-reads"]
    server = StdioServerParameters(command=COMMAND[0], args=arguments, cwd=tmp_path, env=dict(os.environ))

    async def session():
        async with Client(server, mode=mode) as client:
            assert "Search it" in client.instructions
            await client.call_tool("remember", {"text": "Grüße 你好 are greetings"})
            return await client.call_tool("search", {"query": "greetings"})

    assert anyio.run(session).structured_content["memories"][0]["text"] == "Grüße 你好 are greetings"
    with MemoryStore(location, space=f"alice{tmp_path.resolve().as_posix()}", embedder="none") as store:
        [event] = store.replay()
        assert (event.agent_id, event.actor, event.run_id[:4]) == ("coder", "coder", "mcp-")


def test_the_command_ends_with_its_input_and_prints_only_protocol():
    done = subprocess.run(COMMAND, input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    assert "'default'" in done.stderr


def test_a_message_comes_without_its_frameworks_own_form(tools, store):
    store.put("a", "k", "I row", {"role": "user", "native": {"content": "I row"}}, kind="episodic")
    assert tools("search")["memories"][0]["context"] == {"role": "user"}


def test_a_bare_tool_call_is_not_found(tools, store):
    store.put("a", "call", "", {"role": "assistant"}, kind="episodic", text="")
    store.remember("I row")
    assert tools.texts() == tools.texts(query="row") == ["I row"]


@pytest.mark.parametrize("stored_by", ["add_messages", "put"])
def test_no_model_reads_a_password_that_was_a_whole_answer(open_store, stored_by):
    embedder, backend = FakeEmbedder(), FakeBackend()
    embedder.embed = Mock(wraps=embedder.embed)
    store = open_store(embedder=embedder, backend=backend)
    turns = [
        ("assistant", "What is the wifi password?"),
        ("user", "tulip"),
        ("assistant", "Which flower?"),
        ("user", "rose"),
    ]
    for number, (role, text) in enumerate(turns):
        if stored_by == "put":  # unmarked, like a message of format 1
            store.put("a", str(number), text, {"role": role, "session_id": "s"}, kind="episodic")
        else:
            store.add_messages([{"role": role, "content": text}], session_id="s", mode="append")
    tools, answer = Tools(Scopes(store)), store.query()[1]
    shown = [
        tools("search"),
        tools("search", query="wifi password"),
        tools("get", id=answer.id),
        tools("history", id=answer.id),
    ]
    read = repr(
        [shown, store.prompt_block("What is the wifi password?"), embedder.embed.call_args_list, backend.held()]
    )
    assert ("tulip" in read, "rose" in read, "[secret]" in read) == (False, True, True)
    assert answer.value == "tulip"
