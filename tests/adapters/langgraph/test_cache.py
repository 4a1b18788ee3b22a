"""A checkpointer that remembers a thread gives what a new one would, in a request for each call."""

import enum
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import MessagesState

from memory_interop.adapters import LangGraphAdapter
from memory_interop.adapters.common import caches
from memory_interop.requests.writes import Commit
from memory_interop.server.access import Grant
from tests.adapters.drivers.langgraph import scripted
from tests.adapters.langgraph.test_checkpointer import Deltas, Work, config, echo, graph_of, said, say, texts
from tests.adapters.test_forgetting import stored
from tests.server.live import wait_until


def graph_on(store, *nodes, state=MessagesState):
    return graph_of(state, LangGraphAdapter(store).checkpointer(), *nodes or [echo])


def spy(monkeypatch, target, name):
    calls, real = [], getattr(target, name)
    monkeypatch.setattr(target, name, lambda *args, **options: calls.append(args) or real(*args, **options))
    return calls


@pytest.mark.parametrize("is_narrowed", [False, True])
def test_a_remote_turn_is_at_most_six_requests(server, monkeypatch, is_narrowed):
    token = server.token(Grant("default", ["read", "write"], session_ids=["t"])) if is_narrowed else None
    remote = server.connect(token)
    asked = spy(monkeypatch, remote.engine.connection, "ask")
    # Two workers take turns, while others write to the space.
    workers = [
        create_agent(scripted(*(f"Reply {n} " * 40 for n in range(6))), checkpointer=saver)
        for saver in (LangGraphAdapter(remote).checkpointer(), LangGraphAdapter(remote).checkpointer())
    ]
    workers[1].get_state(config())
    for turn in range(6):
        asked.clear()
        assert len(say(workers[turn % 3 == 2], f"Question {turn}")["messages"]) == 2 * turn + 2
        assert len(asked) <= 6
        server.store.put("other", "key", turn)
    assert said(server.store) == texts(graph_on(server.store))


def test_a_turn_serializes_only_what_it_adds(store, monkeypatch):
    graph, counts = graph_on(store), []
    packed, unpacked = (spy(monkeypatch, graph.checkpointer.serde, name) for name in ("dumps_typed", "loads_typed"))
    for turn in range(12):
        say(graph, f"Turn {turn}", durability="sync")
        counts.append(len(packed) + len(unpacked))
        packed.clear(), unpacked.clear()
    assert counts[-1] == counts[4]


@pytest.mark.parametrize("state", [MessagesState, Deltas])
@pytest.mark.parametrize("seed", range(2))
def test_whatever_another_process_does_is_seen(store, open_store, state, seed):
    chance, other, graphs = random.Random(seed), open_store(), []
    graphs += (graph_on(each, state=state) for each in (store, other))

    def erase():
        other.erase_where(ids=[m.id for m in other.query(kinds=["episodic"])[-2:-1]])

    def fork():
        if len(history := list(graphs[1].get_state_history(config()))) > 3:
            say(graphs[1], "forked", history[3].config)

    def remove():
        if messages := graphs[1].get_state(config()).values.get("messages"):
            graphs[1].update_state(config(), {"messages": [RemoveMessage(messages[0].id)]}, "n0")

    changes = [
        erase,
        fork,
        remove,
        lambda: say(graphs[1], "from the other"),
        lambda: other.redact("word"),
        lambda: other.erase_where(session_id="t"),
        lambda: [other.delete(id=m.id) for m in other.query({"key_prefix": "copy/"})[-1:]],
        lambda: graphs[1].checkpointer.prune(["t"]),
        lambda: graphs[1].checkpointer.delete_thread("t"),
    ]
    for turn, change in enumerate(chance.sample(changes, len(changes))):
        say(graphs[0], f"word {turn}")
        say(graphs[0], f"more {turn}")
        graphs[0].get_state(config())
        change()
        assert graphs[0].get_state(config()) == graph_on(other, state=state).get_state(config())


@pytest.mark.parametrize("how", ["message", "session", "thread"])
def test_a_run_that_is_under_way_neither_restores_nor_needs_what_went(store, open_store, how):
    other = open_store()

    def meanwhile(state):
        if state["messages"][-1].text == "now":
            if how == "thread":
                LangGraphAdapter(other).checkpointer().delete_thread("t")
            else:
                other.erase_where({"text": "4417x"} if how == "message" else {"context.session_id": "t"})
        return {"messages": [AIMessage("Noted")]}

    graph = graph_on(store, meanwhile)
    for text in ("4417x", "hello", "now"):
        say(graph, text, durability="sync")
    assert texts(graph) == texts(graph_on(other))
    assert (texts(graph)[0], len(texts(graph))) == ("[erased]", 6)
    assert how == "thread" or "4417x" not in stored(store)
    say(graph, "4417x")
    assert texts(graph)[-2] == texts(graph_on(other))[-2] == "4417x"


def test_a_value_shown_by_another_writer_meanwhile_is_replaced(store, open_store):
    def meanwhile(_):
        graph_on(open_store(), lambda _: {}, state=Work).invoke({"plan": "theirs"}, config())
        return {"topic": "ours"}

    graph_on(store, meanwhile, state=Work).invoke({"topic": "first"}, config(), durability="sync")
    assert {memory.key: memory.value for memory in store.query(kinds=["working"])} == {"t/topic": "ours"}


def test_a_message_changed_in_place_is_saved_and_one_changed_outside_a_run_is_not(store, open_store):
    def edit(state):
        first = state["messages"][0]
        first.additional_kwargs["n"] = {1: 1, 3: 1, 5: True}[len(state["messages"])]
        return echo(state)

    graph = graph_on(store, edit)
    for _ in range(3):
        say(graph, [{"type": "text", "text": "parts"}])
    for _ in range(2):
        first = graph.get_state(config()).values["messages"][0]
        assert first == graph_on(open_store()).get_state(config()).values["messages"][0]
        assert first.additional_kwargs["n"] is True
        first.content[0]["text"], first.additional_kwargs["n"] = "changed", 7


def test_items_that_are_not_plain_return_the_same_each_time(store):
    class Name(enum.StrEnum):
        FINDINGS = "findings"

    np = pytest.importorskip("numpy")
    graph = graph_on(store, lambda _: {Name.FINDINGS: ["x" * 300]}, state=Work)
    for item in (ToolMessage("", tool_call_id="c", artifact=np.arange(3)), np.arange(2), HumanMessage("Hi")):
        graph.invoke({"findings": [item]}, config())
    for _ in range(2):
        found = graph.get_state(config()).values["findings"]
        assert (found[0].artifact.tolist(), found[2].tolist(), found[4].text) == ([0, 1, 2], [0, 1], "Hi")


def test_a_copy_that_expires_is_gone(store, clock):
    graph = graph_on(store)
    for text in ("one", "two"):
        say(graph, text)
    store.touch(id=store.query({"key_prefix": "copy/"})[0].id, ttl=60)
    store.delete(id=store.query(kinds=["episodic"])[0].id)
    assert texts(graph)[0] == "one"
    clock.advance(61)
    assert texts(graph)[0] == "[erased]"


def test_writes_that_wait_share_a_commit_and_a_bad_one_fails_alone(store, monkeypatch):
    saver = LangGraphAdapter(store).checkpointer()
    saver.get_tuple(config())
    where, run, commits = saver.put(config(), empty_checkpoint(), {}, {}), store.engine.run, []
    waiting, started = saver._calls(where)._waiting, threading.Event()

    def slow(scope, request):
        if isinstance(request, Commit):
            commits.append(request)
            if not started.is_set():
                started.set()
                wait_until(lambda: len(waiting) == 3)
        return run(scope, request)

    monkeypatch.setattr(store.engine, "run", slow)
    failed = []
    for tasks in ("abcd", ["e", "f", "\0\ud800", "g"]):
        started.clear()
        with ThreadPoolExecutor(4) as pool:
            first = pool.submit(saver.put_writes, where, [("c", 1)], tasks[0])
            started.wait()
            rest = [pool.submit(saver.put_writes, where, [("c", 1)], task) for task in tasks[1:]]
        failed += [bool(each.exception()) for each in (first, *rest)]
        assert tasks != "abcd" or len(commits) == 2
    assert failed == [False] * 6 + [True, False]
    assert [task for task, _, _ in LangGraphAdapter(store).checkpointer().get_tuple(where).pending_writes] == [
        *"abcdefg"
    ]


def test_threads_that_were_used_longest_ago_are_forgotten(store, monkeypatch):
    monkeypatch.setattr(caches, "MOST_BYTES", 60_000)
    graph = graph_on(store)
    for thread in "abcdefab":
        say(graph, thread * 200, config(thread))
    sizes = [graph.checkpointer._calls(config(thread))._cache.size for thread in "abcdef"]
    assert 0 < sum(sizes) <= 60_000
    assert [len(texts(graph, config(thread))) for thread in "abc"] == [4, 4, 2]
