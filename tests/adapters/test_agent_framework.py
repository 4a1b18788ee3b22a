import pytest
from agent_framework import Agent, AgentSession, Content, Message

from memory_interop.adapters import AgentFrameworkAdapter
from tests.adapters.drivers.agent_framework import Scripted

FACT = "The dog is called Biscuit"


@pytest.fixture
def adapter(store):
    return AgentFrameworkAdapter(store)


def conversation(*texts):
    return [Message("assistant" if place % 2 else "user", [text]) for place, text in enumerate(texts)]


@pytest.mark.parametrize("durable", [False, True])
async def test_recall_does_not_pile_up_and_each_turn_is_stored_once(store, adapter, durable):
    store.remember(FACT)
    history = [adapter.history_provider(store_context_messages=True)] if durable else []
    model, session = Scripted(), AgentSession(session_id="s")
    agent = Agent(model, context_providers=[*history, adapter.context_provider()])
    for question in ("What is the dog called?", "Is the dog called that?"):
        await agent.run(question, session=session)
    profile, *before, block, question = (message.text for message in model.sent)
    assert (before, question) == (["What is the dog called?", "Noted."], "Is the dog called that?")
    assert FACT in profile
    assert FACT in block
    assert "What is" not in block
    assert [memory.value for memory in store.query()] == [FACT, *before, question, "Noted."]


async def test_a_session_that_lost_its_history_recalls_it(adapter):
    model = Scripted()
    for text in (FACT, "What is the dog called?"):
        await Agent(model, context_providers=[adapter.context_provider()]).run(
            text, session=AgentSession(session_id="s")
        )
    assert FACT in model.sent[0].text


@pytest.mark.usefixtures("off_the_loop")
async def test_history_is_durable_and_without_loss(adapter):
    messages = [
        Message("user", ["Look", Content.from_data(b"\xff", "image/png")], additional_properties={"a": [1]}),
        Message("assistant", [Content.from_function_call(call_id="1", name="f", arguments={"x": 1})], author_name="h"),
        Message("tool", [Content.from_function_result(call_id="1", result="42")], message_id="m"),
    ]
    await adapter.history_provider().save_messages("s", messages)
    history = adapter.history_provider()
    assert [m.to_dict() for m in await history.get_messages("s")] == [m.to_dict() for m in messages]
    assert await history.get_messages("other") == []
    await Agent(Scripted(), context_providers=[adapter.context_provider()]).run("Look")
    await history.clear("s")
    assert await history.get_messages("s") == []


async def test_a_resent_transcript_adds_nothing_and_brings_nothing_back(store, adapter):
    history = adapter.history_provider()
    for texts in (["a", "b"], ["a", "b"], ["a", "b", "secret", "d"]):
        await history.save_messages("s", conversation(*texts))
    store.erase_where({"value": "secret"})
    for texts in (["a", "b", "secret", "d", "e", "f"], ["yes"], ["yes"]):
        await history.save_messages("s", conversation(*texts))
    assert [message.text for message in await history.get_messages("s")] == [*"abdef", "yes", "yes"]


async def test_a_tools_result_is_in_the_history_but_is_no_copy(store, adapter):
    fact = store.remember(FACT)
    model = Scripted(("search_memory", {"query": "dog"}))
    agent = Agent(model, tools=adapter.tools(), context_providers=[adapter.history_provider()])
    for text in ("Which one?", "Sure?"):
        await agent.run(text, session=AgentSession(session_id="s"))
    assert [message.role for message in model.sent] == ["user", "assistant", "tool", "assistant", "user"]
    assert FACT in model.sent[2].contents[0].result
    store.erase(id=fact.id)
    assert FACT not in repr(list(store.replay()))


async def test_a_resent_turn_is_known_by_its_ids(store, adapter):
    turn = [Message("user", ["secret"]), Message("assistant", ["Noted."], message_id="m")]
    await adapter.history_provider().save_messages("s", turn)
    store.erase_where({"value": "secret"})
    await adapter.history_provider().save_messages("s", turn)
    assert [memory.value for memory in store.query()] == ["Noted."]


async def test_two_agents_and_a_cleared_session_each_take_a_whole_transcript(adapter):
    histories = [adapter.history_provider(agent_id=name) for name in "ab"]
    await histories[0].save_messages("s", conversation(*"abc"))
    await histories[0].clear("s")
    for history in histories:
        await history.save_messages("s", conversation(*"abc"))
        assert [message.text for message in await history.get_messages("s")] == [*"abc"]
