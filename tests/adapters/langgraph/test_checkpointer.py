"""The checkpointer: LangGraph's conformance suite, then real graphs."""

import asyncio
import json
import operator
import pickle
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated, Any, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, RemoveMessage, SystemMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, interrupt

from memory_interop import InvalidInput, NotFound
from memory_interop.adapters import LangGraphAdapter
from memory_interop.adapters.langgraph import values
from tests.adapters.drivers.langgraph import call, scripted

SUITE = {
    "put": 17,
    "put_writes": 10,
    "get_tuple": 10,
    "list": 16,
    "delete_thread": 5,
    "delete_for_runs": 7,
    "copy_thread": 8,
    "prune": 8,
}


@pytest.fixture
def saver(store):
    return LangGraphAdapter(store).checkpointer()


def config(thread="t", **more):
    return {"configurable": {"thread_id": thread, **more}}


def graph_of(state, checkpointer, *nodes):
    builder = StateGraph(state).add_sequence([(f"n{number}", node) for number, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(checkpointer=checkpointer)


def echo(state):
    return {"messages": [AIMessage(f"You said {state['messages'][-1].text}")]}


def say(graph, text, where=None, **options):
    return graph.invoke({"messages": [HumanMessage(text)]}, where or config(), **options)


def texts(graph, where=None):
    return [message.text for message in graph.get_state(where or config()).values.get("messages", [])]


def said(store):
    return [memory.text for memory in store.query(kinds=["episodic"])]


class SyncOnly(BaseCheckpointSaver):
    """The suite calls only async methods. This hands each to its sync twin."""

    def __init__(self, saver):
        self.saver = saver

    async def alist(self, *args, **options):
        for found in self.saver.list(*args, **options):
            yield found


def _calling(name):
    async def method(self, *args, **options):
        return getattr(self.saver, name)(*args, **options)

    return method


for _name in SUITE.keys() - {"list"}:
    setattr(SyncOnly, f"a{_name}", _calling(_name))


@pytest.mark.parametrize("wrap", [lambda saver: saver, SyncOnly], ids=["async", "sync"])
def test_conformance(store, wrap):
    spaces = iter(range(100))

    @checkpointer_test(name="memory-interop")
    async def fresh():
        yield wrap(LangGraphAdapter(store).space(f"s{next(spaces)}").checkpointer())

    report = asyncio.run(validate(fresh))
    assert [failure for result in report.results.values() for failure in result.failures] == []
    assert {name: result.tests_passed for name, result in report.results.items()} == SUITE
    assert report.passed_all_base()


def test_an_agent_gets_its_own_objects_back_from_another_handle(store, open_store, saver):
    def lookup(city: str) -> str:
        """Looks up the weather."""
        return "sunny"

    parts = [{"type": "text", "text": "Weather here?"}, {"type": "image", "url": "data:image/png;base64,AAAA"}]
    agent = create_agent(scripted(call("lookup", city="Oslo"), "It is sunny."), [lookup], checkpointer=saver)
    opening = [SystemMessage("Be brief."), HumanMessage(parts, name="ann", additional_kwargs={"n": 1})]
    result = agent.invoke({"messages": opening}, config())
    again = create_agent(scripted(), [lookup], checkpointer=LangGraphAdapter(open_store()).checkpointer())
    assert again.get_state(config()).values == result
    assert [type(message) for message in result["messages"][2:]] == [AIMessage, ToolMessage, AIMessage]
    shown = [
        (m.text, m.context["role"], m.context["session_id"], m.source_framework)
        for m in store.query(kinds=["episodic"])
    ]
    assert shown == [("Weather here?", "user", "t", "langgraph"), ("It is sunny.", "assistant", "t", "langgraph")]
    assert store.count(kinds=["working"]) == 0


def test_async_runs_keep_the_store_off_the_loop(saver, off_the_loop):
    graph = graph_of(MessagesState, saver, echo)

    async def run():
        await asyncio.gather(*(graph.ainvoke({"messages": [("user", name)]}, config(name)) for name in "abc"))
        await saver.acopy_thread("a", "d")
        await saver.aprune(["a"])
        return [len([state async for state in graph.aget_state_history(config(name))]) for name in "abcd"]

    assert asyncio.run(run()) == [1, 3, 3, 3]


@pytest.mark.parametrize("nested", [False, True], ids=["flat", "subgraph"])
def test_a_growing_conversation_costs_the_same_each_turn(store, open_store, nested):
    sizes = []
    for turn in range(16):
        # A new handle each turn: the saving must not rest on a cache.
        node = graph_of(MessagesState, None, echo) if nested else echo
        graph = graph_of(MessagesState, LangGraphAdapter(open_store()).checkpointer(), node)
        say(graph, f"{turn:03} " + "words " * 100)
        sizes.append(sum(map(len, {event.key + json.dumps(event.value) for event in store.replay()})))
    # LangGraph saves a step's writes and its checkpoint on two threads, which now and then both store a new value.
    costs = [after - before for before, after in pairwise(sizes)]
    assert min(costs[9:]) < 1.05 * min(costs[:6])
    assert len(texts(graph)) == len(said(store)) == 32


def test_a_window_behind_a_fixed_start_is_read_without_its_past(store, saver, monkeypatch):
    graph, query, listed = graph_of(Work, saver, lambda _: {}), store.engine.query, []
    monkeypatch.setattr(store.engine, "query", lambda *args: listed.append(query(*args)) or listed[-1])
    counts = []
    for turn in range(12):
        window = ["rules", "task", *(f"{number:099}" for number in range(turn, turn + 6))]
        assert graph.invoke({"plan": window}, config())["plan"] == graph.get_state(config()).values["plan"]
        counts.append(sum(memory.key.startswith("value/") for page in listed for memory in page))
        listed.clear()
    assert max(counts) <= 8


def test_odd_messages_are_saved_and_only_speech_is_shown(store, saver):
    odd = [ChatMessage("Too vague", role="critic"), AIMessage("Cut short \ud83d")]
    say(graph_of(MessagesState, saver, lambda _: {"messages": odd}), "Hello")
    assert [memory.text for memory in store.query(kinds=["episodic", "working"])] == ["Hello", "Cut short \ufffd"]


def test_history_forks_and_edits_match_the_stock_saver(saver):
    def story(checkpointer):
        graph = graph_of(MessagesState, checkpointer, echo)
        for text in ("one " * 80, "two", "three"):
            say(graph, text)
        earlier = list(graph.get_state_history(config()))[3]
        say(graph, "another way", earlier.config)
        first, second, *_ = graph.get_state(config()).values["messages"]
        graph.update_state(config(), {"messages": [RemoveMessage(first.id), AIMessage("edited", id=second.id)]})
        say(graph, "last", durability="exit")
        states = graph.get_state_history(config())
        return [([m.text for m in s.values["messages"]], s.next, s.metadata["step"]) for s in states]

    assert story(saver) == story(InMemorySaver())


def test_an_interrupt_resumes_without_redoing_finished_work(saver):
    class State(TypedDict):
        notes: Annotated[list, operator.add]

    ran = []
    builder = StateGraph(State).add_node("work", lambda _: ran.append(1) or {"notes": ["done"]})
    builder.add_node("ask", lambda _: {"notes": [interrupt("first?"), interrupt("second?")]})
    graph = builder.add_edge(START, "work").add_edge(START, "ask").compile(checkpointer=saver)
    assert graph.invoke({"notes": []}, config())["__interrupt__"][0].value == "first?"
    assert graph.invoke(Command(resume="a"), config())["__interrupt__"][0].value == "second?"
    assert graph.invoke(Command(resume="b"), config()) == {"notes": ["a", "b", "done"]}
    assert ran == [1]


def test_writes_return_in_the_order_of_their_paths(saver):
    stored = saver.put(config(), empty_checkpoint(), {}, {})
    saver.put_writes(stored, [("c", 1), ("c", 2)], "a", "~2")
    saver.put_writes(stored, [("c", 3)], "b", "~1")
    saver.put_writes(stored, [("c", 9), ("__error__", "old")], "b", "~1")
    saver.put_writes(stored, [("__error__", "new")], "b", "~1")
    assert saver.get_tuple(stored).pending_writes == [
        ("b", "__error__", "new"),
        ("b", "c", 3),
        ("a", "c", 1),
        ("a", "c", 2),
    ]


@dataclass
class Plan:
    goal: str
    due: datetime


class Work(TypedDict, total=False):
    topic: str
    plan: Any
    findings: Annotated[list, operator.add]
    raw: bytes
    recalled: str


def test_each_channel_is_a_readable_memory(store, saver):
    block = (store.remember("The dog is called Biscuit"), store.prompt_block("dog"))[1]
    step = {"plan": Plan("compare engines", datetime(2025, 3, 1, tzinfo=UTC)), "raw": b"\xff", "recalled": block}
    graph = graph_of(Work, saver, lambda _: step, lambda _: {"findings": ["a", "b"]})
    graph.invoke({"topic": "vector databases"}, config())
    assert {memory.key: memory.value for memory in store.query(kinds=["working"])} == {
        "t/topic": "vector databases",
        "t/plan": {"goal": "compare engines", "due": "2025-03-01T00:00:00Z"},
        "t/findings": ["a", "b"],
    }
    assert store.search("compare engines")[0].key == "t/plan"
    graph.invoke({"topic": None}, config())
    assert store.get("langgraph", "t/topic") is None
    assert store.get("langgraph", "t/plan").version == 1
    assert graph.get_state(config()).values["raw"] == b"\xff"


def test_a_fork_shows_its_own_values(store, saver):
    graph = graph_of(Work, saver, lambda _: {})
    graph.invoke({"topic": "first"}, config())
    first = graph.get_state(config()).config
    graph.invoke({"topic": "second", "plan": "only here"}, config())
    graph.invoke({"findings": ["x"]}, first)
    assert {m.key: m.value for m in store.query(kinds=["working"])} == {"t/topic": "first", "t/findings": ["x"]}


def test_a_long_list_is_shown_in_pages_of_which_only_the_last_changes(store, saver):
    graph, wanted = graph_of(Work, saver, lambda _: {}), [f"{number} " + "x" * 600 for number in range(20)]
    for finding in wanted:
        graph.invoke({"findings": [finding]}, config())
    pages = store.query(kinds=["working"])
    assert [item for page in pages for item in page.value] == wanted
    assert max(page.version for page in pages) == 3


def test_messages_with_no_ids_are_stored_once(store, saver):
    class State(TypedDict):
        chat: Annotated[list, operator.add]

    graph = graph_of(State, saver, lambda _: {"chat": [{"role": "assistant", "content": "ok " * 90}]})
    for _ in range(3):
        graph.invoke({"chat": [("user", "again")]}, config())
    assert said(store) == ["again", "ok " * 90] * 3


def test_a_redacted_message_is_corrected_and_recalled_text_is_left_out(store, saver):
    block = (store.remember("The dog is called Biscuit"), store.prompt_block("dog"))[1]

    def redact(state):
        return {"messages": [HumanMessage("My card is ****", id=state["messages"][0].id), HumanMessage(block)]}

    say(graph_of(MessagesState, saver, redact), "My card is 4242")
    assert said(store) == ["My card is ****"]


@pytest.mark.parametrize(("expose", "keys"), [(False, []), (["topic"], ["t/topic"])])
def test_expose_chooses_the_channels(store, expose, keys):
    graph_of(Work, LangGraphAdapter(store).checkpointer(expose=expose), lambda _: {"plan": "p"}).invoke(
        {"topic": "a"}, config()
    )
    assert [memory.key for memory in store.query(kinds=["working", "episodic"])] == keys


def test_an_encrypting_serializer_exposes_nothing(store):
    class Cipher:
        def encrypt(self, data):
            return "flip", bytes(255 - byte for byte in data)

        def decrypt(self, name, data):
            return self.encrypt(data)[1]

    graph = graph_of(MessagesState, LangGraphAdapter(store).checkpointer(serde=EncryptedSerializer(Cipher())), echo)
    say(graph, "secret")
    assert texts(graph) == ["secret", "You said secret"]
    assert {memory.kind for memory in store.query()} == {"state"}


def test_erasing_the_session_takes_the_thread(store, saver):
    graph = graph_of(MessagesState, saver, echo)
    say(graph, "private " * 90)
    assert store.erase_where(session_id="t").complete
    assert all(event.erased or event.operation == "erase" for event in store.replay())
    assert texts(graph) == []
    say(graph, "private " * 90)
    assert len(texts(graph)) == 2


def test_deleting_a_thread_keeps_history_and_what_others_wrote(store, saver):
    graph = graph_of(MessagesState, saver, echo)
    for thread in ("t", "t/1", "t" * 1000):
        say(graph, "hello", config(thread))
    theirs = store.add_messages([{"role": "user", "content": "from elsewhere"}], session_id="t")
    before = store.head()
    saver.delete_thread("t")
    assert store.query({"context.session_id": "t"}) == theirs
    assert store.count({"context.session_id": "t"}, as_of=before) > 5
    assert [len(texts(graph, config(thread))) for thread in ("t", "t/1", "t" * 1000)] == [0, 2, 2]


def test_deleting_a_run_takes_back_what_it_showed(store, saver):
    class State(MessagesState):
        topic: str

    graph = graph_of(State, saver, echo)
    for run in ("one", "two"):
        graph.invoke({"messages": [("user", run)], "topic": run}, config(run_id=run))
    saver.delete_for_runs(["two"])
    assert texts(graph) == said(store) == ["one", "You said one"]
    assert store.get("langgraph", "t/topic").value == "one"


def test_a_copy_outlives_its_source(store, saver):
    graph = graph_of(MessagesState, saver, echo)
    say(graph, "long " * 99)
    saver.copy_thread("t", "copy")
    store.erase_where(session_id="t")
    say(graph, "more", config("copy"))
    assert texts(graph, config("copy"))[::2] == ["long " * 99, "more"]


def test_a_list_larger_than_a_piece_is_split_and_a_missing_piece_raises(store, saver, monkeypatch):
    monkeypatch.setattr(values, "_PIECE_BYTES", 1000)
    graph, wanted = graph_of(Work, saver, lambda _: {}), [f"{number:0400}" for number in range(9)]
    graph.invoke({"findings": wanted}, config())
    assert graph.get_state(config()).values["findings"] == wanted
    pieces = store.query({"key_prefix": "value/"})
    assert len(pieces) == 3
    store.erase(id=pieces[0].id)
    with pytest.raises(NotFound, match="deleted or erased"):
        graph.get_state(config())


def _merge(messages, updates):
    for update in updates:
        messages = add_messages(messages, update)
    return messages


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(_merge, snapshot_frequency=5)]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_delta_channel_survives_pruning_and_is_readable(store, saver, durability):
    graph, wanted = graph_of(Deltas, saver, echo), []
    for turn in range(8):
        say(graph, f"m{turn}", durability=durability)
        saver.prune(["t"])
        wanted += [f"m{turn}", f"You said m{turn}"]
        assert texts(graph) == said(store) == wanted
    assert len(list(saver.list(config()))) < 8


def test_a_run_that_a_delta_channel_needs_is_not_deleted(saver):
    graph = graph_of(Deltas, saver, echo)
    for run in ("one", "two"):
        say(graph, run, config(run_id=run))
    with pytest.raises(InvalidInput, match="Delete the later runs"):
        saver.delete_for_runs(["one"])
    assert len(texts(graph)) == 4
    saver.delete_for_runs(["two"])
    assert texts(graph) == ["one", "You said one"]


def test_a_transcript_channel_is_refused(saver):
    class State(TypedDict):
        messages: Annotated[list, TranscriptChannel(list)]

    with pytest.raises(TypeError, match="does not store transcripts"):
        say(graph_of(State, saver, echo), "hello")


def test_a_thread_copied_from_another_saver_goes_on(saver):
    stock = InMemorySaver()
    say(graph_of(MessagesState, stock, echo), "before")
    old = stock.get_tuple(config())
    saver.put(config(), old.checkpoint, old.metadata, old.checkpoint["channel_versions"])
    graph = graph_of(MessagesState, saver, echo)
    say(graph, "after")
    assert texts(graph)[::2] == ["before", "after"]


class TestUsers:
    @pytest.fixture
    def store(self, open_store):
        return open_store(space=None)

    @pytest.fixture
    def saver(self, store):
        return LangGraphAdapter(store).checkpointer(space_key="user_id")

    def test_the_same_thread_id_never_mixes_users(self, store, saver):
        graph = graph_of(MessagesState, saver, echo)
        for user in ("ann", "bob@x.org", 7):
            say(graph, f"I am {user}", config(user_id=user))
        assert said(store.space("7")) == ["I am 7", "You said I am 7"]
        assert texts(graph, graph.get_state(config(user_id="ann")).parent_config) == ["I am ann"]
        assert len(list(saver.list({"configurable": {"user_id": "ann"}}))) == 3
        for unnamed in (lambda: say(graph, "who?"), lambda: list(saver.list(None))):
            with pytest.raises(InvalidInput, match="user_id"):
                unnamed()
        with pytest.raises(InvalidInput, match="3 users have a thread"):
            saver.delete_thread("t")
        LangGraphAdapter(store).space("ann").checkpointer().delete_thread("t")
        assert [len(texts(graph, config(user_id=user))) for user in ("ann", "bob@x.org")] == [0, 2]

    def test_calls_with_no_config_find_the_one_owner_within_the_template(self, store, saver):
        ours = LangGraphAdapter(store).checkpointer("user_id", space="app/{user_id}")
        graphs = [graph_of(MessagesState, each, echo) for each in (ours, saver)]
        for graph in graphs:
            say(graph, "hello", config(user_id="ann", run_id="r"))
        ours.copy_thread("t", "u")
        ours.delete_thread("t")
        assert [len(texts(graphs[0], config(thread, user_id="ann"))) for thread in "tu"] == [0, 2]
        ours.delete_for_runs(["r"])
        assert texts(graphs[0], config("u", user_id="ann")) == []
        assert len(texts(graphs[1], config(user_id="ann"))) == 2

    def test_a_subgraph_is_inspected_and_edited_in_its_users_space(self, saver):
        inner = graph_of(Work, None, lambda state: {"plan": f"{state['topic']} {interrupt('go?')}"})
        graph = graph_of(Work, saver, inner)
        for user in ("ann", "bob"):
            graph.invoke({"topic": user}, config(user_id=user))
        state = graph.get_state(config(user_id="bob"), subgraphs=True).tasks[0].state
        assert state.values["topic"] == "bob"
        pointer = graph.get_state(config(user_id="ann")).tasks[0].state
        assert next(graph.get_state_history(pointer)).values["topic"] == "ann"
        assert graph.invoke(Command(resume="yes"), config(user_id="bob"))["plan"] == "bob yes"

    def test_a_returned_config_can_be_copied_and_kept_in_state(self, saver):
        graph = graph_of(Work, saver, lambda _, config: {"topic": config["configurable"]["thread_id"]})
        graph.invoke({"plan": "p"}, config(user_id="ann"))
        returned = graph.get_state(config(user_id="ann")).config
        for copied in (returned, pickle.loads(pickle.dumps(returned)), json.loads(json.dumps(returned))):
            graph.invoke({"plan": "q"}, copied)
            assert graph.get_state(config(user_id="ann")).values["topic"] == "t"

    def test_bad_settings_are_refused_at_once(self, store):
        with pytest.raises(InvalidInput, match="space=None"):
            LangGraphAdapter(store).checkpointer()
        with pytest.raises(InvalidInput, match="needs space_key"):
            LangGraphAdapter(store).checkpointer(space="app/{user_id}")


@pytest.mark.parametrize("deleted", [False, True])
def test_the_receipt_names_a_thread_that_keeps_a_channels_value(store, saver, deleted):
    graph = graph_of(Work, saver, lambda _: {})
    for thread in ("t", "other"):
        graph.invoke({"topic": f"private {thread}"}, config(thread))
    if deleted:
        saver.delete_thread("t")
    receipt = store.erase_where({"text": "topic: private t"})
    assert (receipt.count, len(receipt.pending), receipt.complete) == (1, 1, False)
    assert "erase_where(session_id='t')" in receipt.pending[0]
    assert store.erase_where(session_id="t").complete
    assert store.erase_where(ids=[store.remember("a fact", context={"session_id": "other"}).id]).complete
