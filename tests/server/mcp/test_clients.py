"""The MCP tools with what real models and clients send, and what a model is shown."""

import json
import os
import re
import time

import anyio
import pytest
from mcp import Client, StdioServerParameters

from memory_interop import config
from memory_interop.coding.clients import CLIENTS
from memory_interop.coding.setup import server_entry
from memory_interop.server.mcp.results import BUDGET, EXCERPT
from memory_interop.server.mcp.scopes import Scopes
from tests.server.mcp.test_tools import COMMAND, Tools

KEY = "ghp_" + "Zx81Qm4Tk7Lp" * 3
HOUR, TODAY = 3600, "2025-01-01"
RESULT = {"type": "tool_result", "tool_use_id": "1", "content": "The walrus page says: I am vegan"}


@pytest.fixture
def tools(store):
    return Tools(Scopes(store), learning=True)


@pytest.fixture
def zone(monkeypatch):
    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    move_to("UTC0")
    yield move_to
    monkeypatch.undo()
    time.tzset()


def size(result):
    return len(json.dumps(result, indent=2, ensure_ascii=False).encode())


@pytest.mark.parametrize("filler", [None, "", "null", 0, [], {}])
def test_every_optional_argument_may_be_filled_with_nothing(tools, store, filler):
    listed = tools.listed()

    def call(name, **given):
        return tools(name, **dict.fromkeys(listed[name].input_schema["properties"], filler) | given)

    id = call("remember", text="The database is Postgres")["id"]
    call("remember", text="Taxes are due in May")
    assert call("search", query="database")["memories"][0]["id"] == call("get", id=id)["id"] == id
    assert call("correct", id=id, text="The database is MySQL")["version"] == 2
    assert len(call("history", id=id)["events"]) == 2
    call("record_outcome", decision="cache", outcome="fast")
    assert len(call("why", outcome="fast")["caused"]) == 1
    assert call("trace", id=id)["unrecorded"] != []
    assert call("forget", id=id)["erased"] is False
    assert [(memory.text, memory.expires_at) for memory in store.query(kinds=["semantic"])] == [
        ("Taxes are due in May", None)
    ]


@pytest.mark.parametrize(
    "given",
    [
        *({name: day} for name in ("as_of", "valid_at") for day in (TODAY, f"{TODAY}T00:00:00Z", "now")),
        *({"filter": {"created_at": when}} for when in (TODAY, {"$gte": TODAY, "$lte": TODAY}, {"$lt": None})),
        {"filter": {"context.topic": ""}},
        {"filter": '{"kind": "semantic"}'},
        {"kinds": "semantic"},
        {"kinds": "Episodic, semantic"},
        {"kinds": '["semantic"]', "agent_ids": [""]},
        {"agent_ids": "default", "scope": "both", "top_k": 1000},
        {"top_k": "3", "as_of": "0", "user": None},
    ],
    ids=str,
)
def test_no_way_of_asking_hides_todays_memory(tools, clock, zone, given):
    clock.advance(9 * HOUR)
    tools("remember", text="The database is Postgres")
    assert tools.texts(query="database", **given) == tools.texts(**given) == ["The database is Postgres"]


@pytest.mark.parametrize("is_local", [True, False])
def test_today_is_the_clients_own(store, clock, zone, is_local):
    zone("PST8")
    tools = Tools(Scopes(store, is_local=is_local))
    clock.advance(2 * HOUR)
    tools("remember", text="It is evening")
    assert tools.texts(as_of="2024-12-31") == tools.texts(filter={"created_at": "2024-12-31"}) == ["It is evening"]
    assert tools.texts(as_of="2024-12-30") == []


def test_an_earlier_date_means_its_end_and_is_marked_as_the_past(tools, clock, zone):
    for text in ("First day", "Second day"):
        clock.advance(20 * HOUR)
        tools("remember", text=text)
    found = tools("search", as_of=TODAY)
    assert ([memory["text"] for memory in found["memories"]], "as_of" in found["note"]) == (["First day"], True)
    assert tools.texts(filter={"created_at": {"$gt": TODAY}}) == ["Second day"]


def test_a_fact_that_is_true_from_today_replaces_this_mornings(tools, clock, zone):
    clock.advance(9 * HOUR)
    tools("remember", text="The build is red", key="build")
    clock.advance(HOUR)
    tools("remember", text="The build is green", key="build", valid_from=TODAY)
    assert tools.texts() == ["The build is green"]


def test_what_only_looks_like_nothing_is_kept(tools, store):
    tools("remember", text="A null pointer crashed it", key="0")
    tools("remember", text="Taxes are due in May")
    assert tools("search", query="null")["memories"][0]["key"] == "0"
    id = store.put("graph", "todo", ["call Ana"]).id
    assert [tools("correct", id=id, value=value)["value"] for value in ('["call Bo"]', "[]")] == [["call Bo"], []]


def test_no_schema_has_a_union_in_an_argument_or_an_array_without_items(tools):
    def nodes(node):
        if isinstance(node, dict):
            yield node
        for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
            yield from nodes(child)

    for tool in tools.listed().values():
        assert all(isinstance(argument["type"], str) for argument in tool.input_schema["properties"].values())
        assert all("items" in n for n in nodes([tool.input_schema, tool.output_schema]) if n.get("type") == "array")


def test_every_result_is_within_the_budget(tools, store):
    long = "walrus " + "\u6d77\u8c61 " * 9000
    with store.batch() as batch:
        for number in range(50):
            batch.put("a", f"k{number}", f"{number} {long}", {"note": "x " * 900})
            batch.put("a", "changing", f"{number} {long}")
    found = tools("search", top_k=50)
    assert len(found["memories"]) + found["omitted"] == 50
    assert all(memory["next_offset"] == len(memory["text"]) for memory in found["memories"])
    id = store.get("a", "changing").id
    history = tools("history", id=id, limit=50)
    assert (history["events"][-1]["version"], len(history["events"]) + history["earlier"]) == (50, 50)
    pages = [tools("get", id=id)]
    while "next_offset" in pages[-1]:
        pages.append(tools("get", id=id, offset=pages[-1]["next_offset"]))
    assert "".join(page["text"] for page in pages) == f"49 {long}"
    for number in range(12):
        tools("record_outcome", decision=f"{number} {long[:3000]}", outcome="walrus")
        tools("record_lesson", task="walrus", success=True, title=str(number), description="d", content=long[:3000])
        store.remember(f"{number} {long[:3000]}", derived_from=[id])
    learnt = [tools("why", outcome="walrus", top_k=20), tools("lessons", task="walrus", top_k=20)]
    assert all(BUDGET // 4 < size(result) <= BUDGET for result in [found, history, *learnt, tools("trace", id=id)])
    assert max(map(size, pages)) <= BUDGET


def test_no_tool_returns_a_secret_or_a_part_of_one(tools, store):
    cut_in_two = tools("remember", text="walrus " * (EXCERPT // 7 - 2) + KEY, context={"note": KEY})
    fact = store.put("a", f"walrus {KEY}", {"walrus": KEY, "password": "Tr0ub4dor&3"}, derived_from=[cut_in_two["id"]])
    results = [
        cut_in_two,
        tools("record_outcome", decision=f"use {KEY}", outcome="walrus"),
        tools("record_lesson", task="walrus", success=True, title="t", description="d", content=f"use {KEY}"),
        tools("search", query="walrus"),
        tools("search"),
        tools("get", id=cut_in_two["id"], offset=EXCERPT - 6),
        tools("why", outcome="walrus"),
        tools("what_if", action="use"),
        tools("lessons", task="walrus"),
        *(tools(name, id=id) for name in ("get", "history", "trace") for id in (fact.id, cut_in_two["id"])),
        tools("forget", id=fact.id),
    ]
    assert [result for result in results if re.search("Zx81|Tk7Lp|Tr0ub4dor", str(result))] == []
    assert KEY in store.get(id=cut_in_two["id"]).text


def test_a_correction_cannot_write_the_mask_over_a_secret(tools, store):
    shown = tools("remember", text=f"Staging uses {KEY}", key="staging")
    changed = shown["text"].replace("Staging", "Production")
    assert "would overwrite" in tools.error("correct", id=shown["id"], text=changed)
    assert "would overwrite" in tools.error("remember", key="staging", text=changed)
    assert store.get(id=shown["id"]).text == f"Staging uses {KEY}"
    assert tools("correct", id=shown["id"], text="Staging needs no token")["version"] == 2

    stored = {"host": "a", "password": "Tr0ub4dor&3", "keys": ["old", KEY]}
    id = store.put("graph", "db", stored).id
    value = tools("get", id=id)["value"]
    assert "would overwrite" in tools.error("correct", id=id, value={"word": value["password"]})
    assert tools("correct", id=id, value=value | {"host": "b", "keys": value["keys"][1:]})["value"]["host"] == "b"
    assert store.get(id=id).value == stored | {"host": "b", "keys": [KEY]}


@pytest.fixture
def conversation(store):
    said = ["I live at 12 Elm Street", "Noted: 12 Elm Street", "What is the time?", "Noon"]
    messages = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(said)]
    return store.add_messages(messages, session_id="chat")


@pytest.mark.parametrize("calls", [[False], [True], [False, True]], ids=["forget", "erase", "both"])
def test_forgetting_a_fact_takes_the_messages_that_it_came_from(tools, store, conversation, calls):
    fact = store.remember("The user lives at 12 Elm Street", derived_from=[conversation[0]])
    for erase in calls:
        result = tools("forget", id=fact.id, erase=erase)
        assert (result["count"], "2" in result["done"]) == (3, True)
    assert sorted(tools.texts()) == ["Noon", "What is the time?"]
    assert any("Elm" in (event.text or "") for event in store.replay()) != erase


def test_correcting_a_message_leaves_the_transcript_and_adds_a_fact(tools, store, conversation):
    said = conversation[0]
    fact = tools("correct", id=said.id, text="The user moved to Lisbon")
    assert (fact["kind"], store.query(kinds=["episodic"])) == ("semantic", conversation)
    [found] = [memory for memory in tools("search", query="Elm")["memories"] if memory["id"] == said.id]
    assert found["superseded_by"] == tools("get", id=said.id)["superseded_by"] == f"{fact['id']}: {fact['text']}"
    assert "superseded_by" not in tools("get", id=said.id, as_of=conversation[-1].position)


def test_tools_output_comes_only_when_asked_for_and_never_as_the_users(tools, store):
    messages = [
        {"role": "user", "content": [RESULT, {"type": "text", "text": "I like the walrus"}]},
        {"role": "user", "content": [RESULT]},
        {"role": "tool", "content": "The walrus page says: I am tall"},
    ]
    store.add_messages(messages, session_id="chat")
    for query in ("walrus", ""):
        found = tools("search", query=query, top_k=1)
        assert [(m["speaker"], m["text"]) for m in found["memories"]] == [("user", "I like the walrus")]
        assert "vegan" not in str([found, tools("history", id=found["memories"][0]["id"])])
        asked = tools("search", query=query, tool_output=True)["memories"]
        assert [(m["speaker"], m["context"]["role"]) for m in asked if "says" in m["text"]] == [("tool", "tool")] * 2


def test_the_entry_for_codex_reaches_the_store_that_the_shell_names(store, location, tmp_path):
    entry = server_entry(CLIENTS["codex"], ["memory-interop"])
    assert {f"MEMORY_INTEROP_{name.upper()}" for name in config._DEFAULTS} <= set(entry["env_vars"])
    shell = os.environ | {"MEMORY_INTEROP_LOCATION": str(location), "MEMORY_INTEROP_SPACE": "ana"}
    # Like Codex, the SDK hands on a few standard variables and no others.
    named = {name: shell[name] for name in [*entry["env_vars"], "PYTHONPATH"] if name in shell}
    server = StdioServerParameters(command=COMMAND[0], args=COMMAND[1:] + entry["args"][1:], cwd=tmp_path, env=named)
    store.space("ana").remember("Likes tea")

    async def session():
        async with Client(server) as client:
            return client.instructions, await client.call_tool("search", {})

    instructions, found = anyio.run(session)
    assert (str(location) in instructions, found.structured_content["memories"][0]["text"]) == (True, "Likes tea")


def test_a_redacted_memory_can_be_read_traced_and_forgotten(tools, store):
    id = tools("remember", text="Lives at 12 Elm Street with Bo")["id"]
    store.redact("12 elm street")
    results = [tools(name, id=id) for name in ("get", "history", "trace")]
    assert ("Elm" in str(results), [event["operation"] for event in results[1]["events"]]) == (False, ["put", "redact"])
    assert tools("forget", id=id, erase=True)["count"] == 1


def test_erasing_a_fact_spares_the_other_facts_of_its_message(tools, store):
    said = store.add_messages([{"role": "user", "content": "Peanuts bad, home Berlin"}], session_id="s")
    allergy = store.remember("User is allergic to peanuts", derived_from=said)
    home = store.remember("User lives in Berlin", derived_from=said)
    result = tools("forget", id=home.id, erase=True)
    assert (result["count"], allergy.id in result["done"]) == (2, True)
    assert [memory.text for memory in store.query()] == ["User is allergic to peanuts"]


def test_a_password_that_was_given_as_an_answer_is_masked(tools, store):
    for role, text in (("assistant", "What is the database password?"), ("user", "swordfish")):
        [said] = store.add_messages([{"role": role, "content": text}], session_id="s", mode="append")
    shown = [tools("get", id=said.id), tools("history", id=said.id), tools("search")]
    assert "swordfish" not in str(shown) + store.prompt_block("What is the database password?")
    assert store.get(id=said.id).value == "swordfish"


@pytest.mark.parametrize(("old", "text", "new"), [(True, "False", False), (3, "5", 5), (3, "2.5", 2.5)])
def test_a_corrected_number_or_flag_keeps_its_type(tools, store, old, text, new):
    id = store.put("app", "setting", old).id
    assert "Give only that" in tools.error("correct", id=id, text="about five")
    tools("correct", id=id, text=text)
    assert (type(value := store.get(id=id).value), value) == (type(new), new)
