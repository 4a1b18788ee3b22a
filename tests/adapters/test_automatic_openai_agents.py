"""The OpenAI Agents SDK's input filter and hooks, and whose space its tools use."""

import asyncio
from uuid import uuid4

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    RunHooks,
    Runner,
    RunState,
    SQLiteSession,
    function_tool,
    output_guardrail,
)

from memory_interop import InvalidInput
from memory_interop.adapters import OpenAIAgentsAdapter
from tests.adapters.drivers.openai_agents import scripted

FACT, QUESTION = "Ann takes sertraline daily", "What does Ann take?"
SEARCH = ("search_memory", {"query": "sertraline"})


@pytest.fixture
def adapter(store):
    store.space("ann").remember(FACT)
    return OpenAIAgentsAdapter(store)


@pytest.fixture
def ann(adapter):
    return adapter.space("ann")


def texts(store):
    return [memory.text for memory in store.query(kinds=["episodic"]) if memory.text]


async def run(text, *calls, tools=(), streamed=False, **options):
    """Returns the model's last input."""
    agent = Agent("helper", model=scripted(*calls), tools=list(tools))
    if streamed:
        async for _ in Runner.run_streamed(agent, text, **options).stream_events():
            pass
    else:
        await Runner.run(agent, text, **options)
    return agent.model.last_call.input


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", ["ours", "ours apart", "theirs", "theirs apart", "filter"])
async def test_with_a_session_each_message_is_stored_and_sent_once(ann, kind, streamed):
    session = SQLiteSession("s") if kind.startswith("theirs") else ann.session("s")
    if kind == "filter":
        options = {"session": session, "run_config": RunConfig(call_model_input_filter=ann.input_filter())}
    else:
        options = {"session": session, **ann.memory()} if kind.endswith("apart") else ann.memory(session)
    first = await run("I live in Oslo, says Ann", streamed=streamed, **options)
    profile, *history, recalled = await run(QUESTION, streamed=streamed, **options)
    assert profile == first[0]
    assert (repr(first).count("Oslo"), repr([profile, *history, recalled]).count("Oslo")) == (1, 1)
    assert FACT in recalled["content"]
    assert texts(ann) == ["I live in Oslo, says Ann", "Noted.", QUESTION, "Noted."]
    assert FACT not in repr(await session.get_items())


async def test_one_agent_serves_users_at_once_and_refuses_a_run_with_none(adapter):
    memory, tools = adapter.memory(space_key="user_id"), adapter.tools()
    runs = (run(QUESTION, SEARCH, tools=tools, context={"user_id": user}, **memory) for user in ("ann", "bob") * 3)
    assert [FACT in repr(sent) for sent in await asyncio.gather(*runs)] == [True, False] * 3
    with pytest.raises(InvalidInput, match="names no user"):
        await run(QUESTION, **memory)
    with pytest.raises(InvalidInput, match="two spaces"):
        await run(QUESTION, context={"user_id": "bob"}, session=adapter.space("ann").session("s"), **memory)


async def test_tools_follow_the_session_of_this_run_only(adapter, ann):
    tools = adapter.tools()
    assert FACT in repr(await run("Look", SEARCH, tools=tools, session=ann.session("s")))
    assert FACT not in repr(await run("Look", SEARCH, tools=tools))
    assert FACT not in repr(await run("Look", SEARCH, tools=tools, **adapter.memory()))
    bobs = adapter.space("bob").session
    assert FACT not in repr(await run("Look", SEARCH, tools=ann.tools(), session=bobs("1")))
    assert FACT in repr(await run("Look", SEARCH, tools=ann.tools(fixed=True), session=bobs("2")))


async def test_the_callers_own_filter_and_hooks_still_run(ann):
    seen = []

    class Hooks(RunHooks):
        async def on_llm_end(self, *_):
            seen.append("reply")

        async def on_agent_end(self, *_):
            seen.append("end")

    def redact(data):
        data.model_data.input = [{"role": "user", "content": "Redacted"}]
        return data.model_data

    sent = await run("Private", **ann.memory(run_config=RunConfig(call_model_input_filter=redact), hooks=Hooks()))
    assert (seen, texts(ann)) == (["reply", "end"], ["Redacted", "Noted."])
    assert FACT in repr(sent)


async def test_a_handoff_and_an_agent_as_a_tool_recall_and_store_no_second_prompt(ann):
    tool, expert = Agent("tool", model=scripted()), Agent("expert", model=scripted(("ask", {"input": "I am a model"})))
    expert.tools = [tool.as_tool("ask", "Asks.")]
    await Runner.run(
        Agent("a", model=scripted(("transfer_to_expert", {})), handoffs=[expert]), QUESTION, **ann.memory()
    )
    assert FACT in repr(expert.model.last_call.input)
    assert FACT in repr(tool.model.last_call.input)
    assert texts(ann) == [QUESTION, "Noted."]


async def test_a_run_that_is_resumed_elsewhere_goes_on_in_its_conversation(ann):
    @function_tool(needs_approval=True)
    def book() -> str:
        return "Booked"

    agent = Agent("helper", model=scripted(("book", {})), tools=[book])
    saved = (await Runner.run(agent, QUESTION, **ann.memory())).to_state().to_string()
    assert FACT not in saved
    state = await RunState.from_string(agent, saved)
    state.approve(state.get_interruptions()[0])
    await Runner.run(agent, state, **ann.memory())
    assert FACT in repr(agent.model.last_call.input)
    assert texts(ann) == [QUESTION, "Noted."]
    assert len({memory.context["session_id"] for memory in ann.query(kinds=["episodic"])}) == 1


async def test_a_history_that_the_provider_keeps_gets_the_notes_once_a_turn(ann):
    agent = Agent("helper", model=scripted(("search_memory", {"query": "zebra"})), tools=ann.tools())
    await Runner.run(agent, QUESTION, conversation_id=uuid4().hex, **ann.memory("s"))
    assert [FACT in repr(each.input) for each in agent.model.calls] == [True, False]
    assert texts(ann) == [QUESTION, "Noted."]


async def test_a_rejected_reply_is_not_stored(ann):
    reject = output_guardrail(lambda *_: GuardrailFunctionOutput(None, True))
    with pytest.raises(OutputGuardrailTripwireTriggered):
        await Runner.run(Agent("helper", model=scripted(), output_guardrails=[reject]), QUESTION, **ann.memory())
    assert texts(ann) == [QUESTION]
