"""After a redaction, a thread goes on with the rest of its history."""

import asyncio
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import START, StateGraph, add_messages

from memory_interop.adapters import LangGraphAdapter, OpenAIAgentsAdapter

ADDRESS = "12 Härbour Row"


class State(TypedDict):
    messages: Annotated[list, add_messages]
    homes: dict
    pin: int


def graph_of(store, seen):
    def answer(state):
        seen.append(state)
        return {"messages": [AIMessage("Noted")]}

    builder = StateGraph(State).add_node(answer).add_edge(START, "answer")
    return builder.compile(checkpointer=LangGraphAdapter(store).checkpointer())


def test_a_langgraph_thread(store):
    seen, config = [], {"configurable": {"thread_id": "t"}}
    graph = graph_of(store, seen)
    call = {"name": "save", "args": {"place": ADDRESS}, "id": "c1"}
    said = [HumanMessage(f"I live at {ADDRESS}"), AIMessage("", tool_calls=[call])]
    said.append(ToolMessage(f"Saved {ADDRESS.upper()}. " + "ok " * 200, tool_call_id="c1"))
    graph.invoke({"messages": said, "homes": {ADDRESS: ({ADDRESS}, ADDRESS.encode())}, "pin": 4821}, config)

    assert store.redact(ADDRESS).complete
    graph.invoke({"messages": [HumanMessage("Where do I live?")]}, config)
    messages = seen[-1]["messages"]
    assert [m.content[:20] for m in messages] == [
        "I live at [redacted]", "", "Saved [redacted]. ok", "Noted", "Where do I live?",
    ]  # fmt: skip
    assert messages[1].tool_calls[0]["args"] == {"place": "[redacted]"}
    assert seen[-1]["homes"] == {"[redacted]": [{"[redacted]"}, b"[redacted]"]}
    assert "rbour" not in repr(list(graph.get_state_history(config))).lower()
    assert store.count({"text": "I live at [redacted]"}, kinds=["episodic"]) == 1

    # What a checkpoint is rebuilt from stays, and the receipt says so.
    for word in ("human", "content", "langchain_core", "4821"):
        assert not store.redact(word).complete
    assert [type(m) for m in graph.get_state(config).values["messages"][:3]] == list(map(type, said))


def test_a_session_keeps_its_native_items(store):
    session = OpenAIAgentsAdapter(store).session("s")
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": f"I live at {ADDRESS}"}]},
        {"type": "function_call", "call_id": "c", "name": "save", "arguments": '{"at": "12 H\\u00e4rbour Row"}'},
        {"type": "function_call_output", "call_id": "c", "output": f"Saved {ADDRESS}"},
    ]
    asyncio.run(session.add_items(items))
    assert store.redact(ADDRESS).complete
    assert asyncio.run(session.get_items()) == [
        {"role": "user", "content": [{"type": "input_text", "text": "I live at [redacted]"}]},
        {"type": "function_call", "call_id": "c", "name": "save", "arguments": '{"at": "[redacted]"}'},
        {"type": "function_call_output", "call_id": "c", "output": "Saved [redacted]"},
    ]
