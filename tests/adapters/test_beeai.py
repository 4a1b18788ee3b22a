"""Real BeeAI agents, with a scripted model."""

import asyncio
from datetime import UTC, datetime
from unittest.mock import Mock

import pytest
from beeai_framework.agents.lite import LiteAgent
from beeai_framework.agents.requirement import RequirementAgent
from beeai_framework.backend import (
    AssistantMessage,
    CustomMessage,
    MessageToolCallContent,
    MessageToolResultContent,
    SystemMessage,
    ToolMessage,
    UserMessage,
)

from memory_interop import StoreUnavailable
from memory_interop.adapters import BeeAIAdapter, LangGraphAdapter
from tests.adapters.drivers.beeai import ScriptedModel

pytestmark = pytest.mark.usefixtures("off_the_loop")


@pytest.fixture
def adapter(store):
    return BeeAIAdapter(store)


def run(agent, *prompts):
    async def converse():
        for prompt in prompts:
            await agent.run(prompt)

    asyncio.run(converse())


def texts(memory):
    return [message.text for message in memory.messages]


@pytest.mark.parametrize(
    ("agent", "options", "each_turn"),
    [(RequirementAgent, {}, 3), (RequirementAgent, {"save_intermediate_steps": False}, 3), (LiteAgent, {}, 2)],
)
def test_each_message_is_logged_once_and_a_new_agent_continues(store, adapter, agent, options, each_turn):
    memory = adapter.memory("s")
    run(agent(llm=ScriptedModel(), memory=memory, **options), "I am Ada.", "again", "again")
    assert store.head() == 3 * each_turn
    said = [m.text.removeprefix("Your task: ") for m in store.query() if m.text]
    assert said == ["I am Ada.", "Noted.", "again", "Noted.", "again", "Noted."]
    model = ScriptedModel()
    run(agent(llm=model, memory=adapter.memory("s"), **options), "Who am I?")
    assert "I am Ada." in model.sent[0]
    assert store.head() == 4 * each_turn


def test_messages_return_without_loss(adapter):
    messages = [
        SystemMessage("Be brief.", {"at": datetime(2020, 1, 1, tzinfo=UTC), "n": [1]}, id="m1"),
        UserMessage.from_image({"url": "data:image/png;base64,AAAA", "detail": "low"}),
        UserMessage.from_file(file_data="AAAA", filename="a.pdf", format="application/pdf"),
        AssistantMessage(
            [{"type": "reasoning", "text": "Hm."}, "So:", MessageToolCallContent(id="c", tool_name="f", args="{")]
        ),
        ToolMessage(MessageToolResultContent(result={"rows": [1, None]}, tool_name="f", tool_call_id="c")),
        CustomMessage("critic", [{"verdict": "no"}]),
    ]
    asyncio.run(adapter.memory("s").add_many(messages))
    assert [(type(m), vars(m)) for m in adapter.memory("s").messages] == [(type(m), vars(m)) for m in messages]


def test_it_edits_like_a_list(adapter):
    memory = adapter.memory("s")
    a, b, c, d = map(UserMessage, "abcd")

    async def edit():
        await memory.add_many([a, c])
        await memory.add(b, 1)
        assert memory.messages == [a, b, c]
        assert await memory.splice(0, 1, d) == [a]
        assert [await memory.delete(c), await memory.delete(c), await memory.delete(UserMessage("b"))] == [1, 0, 0]
        (await memory.clone()).reset()

    asyncio.run(edit())
    assert texts(memory) == texts(adapter.memory("s")) == ["d", "b"]


@pytest.mark.parametrize("on_loop", [False, True])
def test_a_reset_alone_clears_only_this_session_and_keeps_history(store, adapter, on_loop):
    memory = adapter.memory("s")
    asyncio.run(memory.add(UserMessage("mine")))
    asyncio.run(adapter.memory("other").add(UserMessage("other session")))
    LangGraphAdapter(store).add_messages([{"role": "user", "content": "theirs"}], session_id="s")

    async def reset():
        memory.reset()
        assert memory.is_empty()

    asyncio.run(reset()) if on_loop else memory.reset()
    assert texts(memory) == texts(adapter.memory("s")) == []
    assert [m.text for m in store.query(kinds=["episodic"])] == ["other session", "theirs"]
    assert store.count(as_of=3) == 3


def test_a_run_keeps_what_others_added_corrected_and_erased(store, adapter):
    memory = adapter.memory("s")
    agent = LiteAgent(llm=ScriptedModel(), memory=memory)
    run(agent, "secret", "wrong")
    secret, _, wrong, _ = store.query()
    store.erase(id=secret.id)
    store.correct(wrong, "right")
    LangGraphAdapter(store).add_messages([{"role": "user", "content": "theirs"}], session_id="s", mode="append")
    run(agent, "next")
    assert texts(memory) == ["Noted.", "right", "Noted.", "theirs", "next", "Noted."]
    assert memory.messages[3].meta["source_framework"] == "langgraph"
    assert "secret" not in repr(list(store.replay()))
    store.erase_where(session_id="s")
    asyncio.run(memory.refresh())
    assert memory.is_empty()


def test_a_failed_rewrite_loses_nothing(store, adapter, monkeypatch):
    memory = adapter.memory("s")
    asyncio.run(memory.add(UserMessage("kept")))

    async def rewrite():
        memory.reset()
        await memory.add_many([UserMessage("other")])

    monkeypatch.setattr(store.engine, "batch", Mock(side_effect=StoreUnavailable("The disk is full.")))
    with pytest.raises(StoreUnavailable):
        asyncio.run(rewrite())
    monkeypatch.undo()
    assert texts(memory) == texts(adapter.memory("s")) == ["kept"]


def test_the_tools_recall_and_their_results_are_not_stored_again(store, adapter):
    fact = LangGraphAdapter(store).remember("The dog is called Biscuit.")
    model = ScriptedModel(("search_memory", {"query": "dog"}), ("remember", {"text": "Ada has a cat."}))
    run(RequirementAgent(llm=model, memory=adapter.memory("s"), tools=adapter.tools()), "Name?", "Thanks")
    assert "via langgraph] The dog is called Biscuit." in model.sent[-1]
    store.erase(id=fact.id)
    assert [m.value for m in store.query(kinds=["semantic"])] == ["Ada has a cat."]
    assert "Biscuit" not in repr(list(store.replay()))


@pytest.mark.parametrize("automatic", [False, True])
@pytest.mark.parametrize("kind", [RequirementAgent, LiteAgent])
def test_the_next_run_is_not_sent_what_was_erased_or_corrected(store, adapter, kind, automatic):
    model = ScriptedModel()
    agent = kind(llm=model, memory=adapter.memory("s"), middlewares=[adapter.middleware()] * automatic)
    run(agent, "locker 4417", "in Berlin", "kept")
    erased, corrected, _ = store.query({"context.role": "user"})
    assert store.erase(id=erased.id).complete
    store.correct(corrected, "in Lisbon")
    run(agent, "next")
    assert [word for word in ("locker 4417", "Berlin", "Lisbon", "kept") if word in model.sent[-1]] == [
        "Lisbon",
        "kept",
    ]
    assert "locker 4417" not in repr(list(store.replay()))
