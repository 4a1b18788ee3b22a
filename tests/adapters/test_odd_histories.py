"""What a framework's own store takes, ours takes, and it answers as that store would."""

import asyncio
import enum
import threading
from base64 import b64encode
from dataclasses import dataclass
from math import inf
from random import Random
from typing import Annotated, NamedTuple, TypedDict

import ormsgpack
import pytest
from agents import Agent, OpenAIResponsesCompactionSession, Runner, SQLiteSession
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import MessagesState
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel

from memory_interop.adapters import LangGraphAdapter, OpenAIAgentsAdapter
from memory_interop.model.copies import ERASED
from memory_interop.testing import FakeEmbedder
from tests.adapters.drivers.openai_agents import scripted
from tests.adapters.langgraph.test_checkpointer import Deltas, Work, config, echo, graph_of, said, say, texts

HALF = "Build passed \ud83c"
CALL = {"type": "function_call", "call_id": "c", "name": "build", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "built"}


@pytest.fixture
def saver(store):
    return LangGraphAdapter(store).checkpointer()


@pytest.fixture(scope="module")
def attachment():
    return b64encode(Random(1).randbytes(13_000_000)).decode()


def live_bytes(store):
    return sum(len(str(memory.value)) for memory in store.query())


async def test_a_session_takes_half_an_emoji(store):
    session = OpenAIAgentsAdapter(store).session("s")
    await session.add_items([CALL, {**OUTPUT, "output": HALF}])
    assert (await session.get_items())[1]["output"] == "Build passed \ufffd"


async def test_a_session_takes_a_large_attachment_which_goes_with_its_message(store, attachment):
    parts = [{"type": "input_text", "text": "My scan"}, {"type": "input_file", "file_data": attachment}]
    await OpenAIAgentsAdapter(store).session("s").add_items([{"role": "user", "content": parts}])
    assert await OpenAIAgentsAdapter(store).session("s").get_items() == [{"role": "user", "content": parts}]
    assert store.erase(id=store.search("scan")[0].id).complete
    assert live_bytes(store) == 0


def test_a_thread_takes_a_large_attachment_which_goes_with_its_message(store, saver, attachment):
    parts = [{"type": "text", "text": "My scan"}, {"type": "file", "base64": attachment}]
    graph = graph_of(MessagesState, saver, lambda _: {})
    say(graph, parts)
    assert graph.get_state(config()).values["messages"][0].content == parts
    assert live_bytes(store) < 1.01 * len(attachment)
    assert store.erase(id=store.search("scan")[0].id).complete
    assert (texts(graph), live_bytes(store) < 10_000) == ([ERASED], True)


def test_a_channel_takes_a_large_value_and_its_base64_is_not_text(store, saver, attachment):
    graph = graph_of(Work, saver, lambda _: {})
    state = {"raw": attachment, "plan": {"a.png": attachment[:9000]}}
    graph.invoke(state, config())
    assert graph.get_state(config()).values == state | {"findings": []}
    assert max(len(memory.text) for memory in store.query(kinds=["working"])) < 100


@pytest.mark.parametrize("state", [MessagesState, Deltas])
@pytest.mark.parametrize("given", [HumanMessage("yes"), ("user", "yes"), {"role": "user", "content": "yes"}, "yes"])
def test_erasing_a_message_leaves_its_twin_and_the_thread(store, saver, state, given):
    graph = graph_of(state, saver, lambda _: {"messages": [AIMessage("ok")]})
    for _ in range(2):
        graph.invoke({"messages": [HumanMessage("yes") if isinstance(given, HumanMessage) else given]}, config())
    first, *rest = store.query({"text": "yes"}, kinds=["episodic"])
    assert store.erase(id=first.id).complete
    graph.invoke({"messages": [HumanMessage("more")]}, config())
    has_ids = state is MessagesState or not isinstance(given, str | tuple)  # or else nothing tells the two apart
    assert texts(graph) == [ERASED, "ok", "yes" if has_ids else ERASED, "ok", "more", "ok"]
    assert store.erase_where(ids=[memory.id for memory in rest]).complete
    assert "yes" not in repr(list(graph.get_state_history(config())))
    say(graph, "yes")
    assert texts(graph)[::2] == [ERASED, ERASED, "more", "yes"]


def test_a_window_of_messages_with_no_ids_loses_and_repeats_none(store, saver):
    class State(TypedDict):
        chat: Annotated[list, lambda old, new: (old + new)[-3:]]

    graph = graph_of(State, saver, lambda _: {"chat": [("assistant", "Done.")]})
    for text in ("yes", "yes", "no", "yes"):
        graph.invoke({"chat": [("user", text)]}, config())
    assert said(store) == ["yes", "Done.", "yes", "Done.", "no", "Done.", "yes", "Done."]


def test_a_run_in_flight_does_not_store_an_erased_text_again(store, saver):
    def erase(state):
        if len(state["messages"]) > 1:
            store.erase_where({"text": "private"}, session_id="t")
        return {"messages": [AIMessage("ok")]}

    graph = graph_of(MessagesState, saver, erase)
    say(graph, "private")
    say(graph, "next")
    assert texts(graph) == [ERASED, "ok", "next", "ok"]
    assert "private" not in repr(list(store.replay()))


def test_a_deleted_or_copied_thread_loses_an_erased_message(store, saver):
    graph = graph_of(MessagesState, saver, lambda _: {})
    say(graph, "private")
    saver.copy_thread("t", "copy")
    ids = [memory.id for memory in store.query(kinds=["episodic"])]
    saver.delete_thread("t")
    assert store.erase_where(ids=ids).complete
    assert texts(graph, config("copy")) == [ERASED]
    assert "private" not in repr(list(store.replay()))


def test_another_conversations_records_are_not_a_threads(store, saver):
    graph = graph_of(MessagesState, saver, echo)
    say(graph, "mine", config("two"))
    say(graph, "planted " * 50, config("one"))
    for record in store.query({"context.session_id": "one"}, kinds=["state"]):
        if store.get(record.agent_id, key := record.key.replace("/one/", "/two/")) is None:
            store.put(record.agent_id, key, record.value, record.context, kind="state")  # as a token for "one" can
    say(graph, "again", config("two"))
    assert texts(graph, config("two"))[::2] == ["mine", "again"]
    assert [len(list(saver.list(asked))) for asked in (config("two"), None)] == [6, 9]


class Colour(enum.Enum):
    RED = "red"


class Point(NamedTuple):
    x: int


class Order(BaseModel):
    colour: Colour


@dataclass(frozen=True)
class Basket:
    orders: list

    def __post_init__(self):
        assert self.orders


def test_the_serializer_builds_data_and_calls_nothing(saver, tmp_path):
    value = Basket([Order(colour=Colour.RED), Point(1)])
    assert saver.serde.loads_typed(saver.serde.dumps_typed(value)) == value
    for module, name in (("os", "mkdir"), ("logging", "FileHandler"), ("this", "s")):
        call = ormsgpack.packb(ormsgpack.Ext(0, ormsgpack.packb([module, name, str(tmp_path / "made")])))
        assert saver.serde.loads_typed(("msgpack", call)) == str(tmp_path / "made")
    assert not (tmp_path / "made").exists()


async def test_a_window_inside_a_compaction_session_is_the_sdks(store):
    async def sent(session):
        await session.add_items([{"role": "user", "content": "Build"}, CALL, OUTPUT, {"role": "user", "content": "ok"}])
        wrapped = OpenAIResponsesCompactionSession(
            "s", session, client=object(), should_trigger_compaction=lambda _: False
        )
        await Runner.run(Agent("helper", model=(model := scripted())), "Next", session=wrapped)
        return model.last_call.input, len(await session.get_items(-1))

    theirs = SQLiteSession("s", session_settings={"limit": 2})
    assert await sent(OpenAIAgentsAdapter(store).session("s", session_settings={"limit": 2})) == await sent(theirs)
    theirs.close()


async def test_a_cancelled_write_has_landed_when_it_raises(store, monkeypatch):
    started, go, write = threading.Event(), threading.Event(), store.engine.batch
    monkeypatch.setattr(store.engine, "batch", lambda *args: (started.set(), go.wait(), write(*args))[2])
    adding = asyncio.create_task(OpenAIAgentsAdapter(store).session("s").add_items([CALL]))
    await asyncio.to_thread(started.wait)
    adding.cancel()
    for _ in range(5):
        await asyncio.sleep(0)
    was_waiting = not adding.done()
    go.set()
    with pytest.raises(asyncio.CancelledError):
        await adding
    assert (was_waiting, store.count()) == (True, 1)


async def test_reasoning_is_not_sent_without_the_answer_that_it_led_to(store):
    session = OpenAIAgentsAdapter(store).session("s")
    thought = {"type": "reasoning", "id": "rs_1", "summary": []}
    await session.add_items([{"role": "user", "content": "Hi"}, thought, {"role": "assistant", "content": "Hello"}])
    store.erase_where({"text": "Hello"})
    await Runner.run(Agent("helper", model=(model := scripted())), "Next", session=session)
    assert [item["content"] for item in model.last_call.input] == ["Hi", "Next"]


def test_the_stores_scores_and_filters_are_langgraphs(store):
    def answers(items):
        items.put(("a",), "1", {"title": "red kite", "body": "a long story about fishing boats", "n": 1})
        items.put(("a",), "2", {"title": "tax forms", "body": "the red folder", "n": -2.5}, index=["body"])
        found = items.search(("a",), query="red kite")
        filters = [{"n": {op: bound}} for op in ("$lt", "$gte", "$ne", "$eq") for bound in (inf, -inf)]
        return {item.key: item.score for item in found}, [len(items.search(("a",), filter=each)) for each in filters]

    embed = lambda texts: [list(map(float, vector)) for vector in FakeEmbedder().embed(texts)]  # noqa: E731
    scores, counts = answers(InMemoryStore(index={"embed": embed, "dims": 64, "fields": ["title", "body"]}))
    ours = answers(LangGraphAdapter(store).base_store(index=["title", "body"]))
    assert ours == (pytest.approx(scores, abs=0.02), counts)


def test_the_stores_search_masks_and_its_get_does_not(store):
    key, items = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xY1zA2", LangGraphAdapter(store).base_store()
    items.put(("memories",), "own", {"content": f"My token is {key}", "log": HALF})
    store.put("crew", "theirs", {"note": f"The token is {key}"})
    result = [{"type": "tool_result", "tool_use_id": "c", "content": "token: sudo"}]
    store.add_messages([{"role": "user", "content": result}, {"role": "tool", "content": "token sudo"}], session_id="s")
    found = items.search(("memories",), query="token")
    assert (len(found), key in repr(found)) == (2, False)
    assert repr(items.search(("memories",))).count(key) == 1
    assert "sudo" not in repr(items.search(("memories",)))
    assert items.get(("memories",), "own").value == {"content": f"My token is {key}", "log": "Build passed \ufffd"}
