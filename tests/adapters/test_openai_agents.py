import pytest
from agents import Agent, Runner, SessionSettings
from agents.memory import Session
from agents.testing import ScriptedModel, assistant_message

from memory_interop import InvalidInput
from memory_interop.adapters import OpenAIAgentsAdapter
from tests.adapters.drivers.openai_agents import scripted

FACT = "The dog is called Biscuit"
ITEMS = [
    {"role": "user", "content": [{"type": "input_text", "text": "Look"}, {"type": "input_image", "file_id": "f"}]},
    {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "x"},
    {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "1", "output": "42"},
    {"id": "m", "type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "A dog"}]},
]


@pytest.fixture
def adapter(store):
    return OpenAIAgentsAdapter(store)


@pytest.mark.usefixtures("off_the_loop")
async def test_the_session_contract(adapter):
    session = adapter.session("s")
    assert isinstance(session, Session)
    await session.add_items([])
    await session.add_items(ITEMS)
    assert await adapter.session("s").get_items() == ITEMS
    assert [await session.get_items(limit) for limit in (0, 2)] == [[], ITEMS[-2:]]
    for settings in (SessionSettings(limit=1), {"limit": 1}):
        assert await adapter.session("s", session_settings=settings).get_items() == ITEMS[-1:]
    assert await session.pop_item() == ITEMS[-1]
    await session.add_items([ITEMS[-1], ITEMS[-1]])
    assert await session.get_items() == [*ITEMS, ITEMS[-1]]
    await session.clear_session()
    assert (await session.get_items(), await session.pop_item()) == ([], None)


async def test_others_read_ordinary_messages(store, adapter):
    await adapter.session("s").add_items(ITEMS)
    said = [(memory.context["role"], memory.value) for memory in store.query() if memory.text]
    assert said == [("user", "Look"), ("tool", "42"), ("assistant", "A dog")]
    with pytest.raises(InvalidInput, match="must be a dict"):
        await adapter.session("s").add_items(["text"])


async def test_a_new_run_has_the_history_and_an_erased_memory_leaves_it(store, adapter):
    fact = store.remember(FACT)

    async def run(text, *calls):
        model = scripted(*calls)
        await Runner.run(Agent("helper", model=model, tools=adapter.tools()), text, session=adapter.session("s"))
        return model.last_call.input

    first = await run("Which dog?", ("search_memory", {"query": "Biscuit"}))
    assert FACT in first[-1]["output"]
    assert (await run("Sure?"))[: len(first)] == first
    store.erase(id=fact.id)
    assert FACT not in repr([await run("Again?"), *store.replay()])


async def test_the_model_remembers_corrects_and_forgets(store, adapter):
    async def call(name, **arguments):
        model = scripted((name, arguments))
        await Runner.run(Agent("helper", model=model, tools=adapter.tools(agent_id="helper")), "Go.")
        return model.last_call.input[-1]["output"]

    answer = await call("remember", text=FACT)
    (memory,) = store.query()
    assert memory.id in answer
    assert memory.id in await call("correct_memory", memory_id=memory.id, text="The dog is called Rex")
    assert await call("forget_memory", memory_id=memory.id) == "Forgotten."
    assert [event.value for event in store.history(id=memory.id)] == [FACT, "The dog is called Rex", None]
    assert (await call("forget_memory", memory_id=memory.id)).startswith("Failed")


@pytest.mark.parametrize("turns", [1, 2])
@pytest.mark.parametrize("erased", [False, True])
async def test_a_resent_input_list_adds_nothing(store, adapter, turns, erased):
    async def run(input):
        agent = Agent("helper", model=scripted(("search_memory", {"query": "cat"})), tools=adapter.tools())
        return (await Runner.run(agent, input, session=adapter.session("s"))).to_input_list()

    for text in (FACT, "Sure?")[:turns]:
        items = await run(text)
    if erased:
        store.erase_where({"value": FACT})
    head, before = store.head(), await adapter.session("s").get_items()
    await adapter.session("s").add_items(items)
    assert store.head() == head
    await run([*items, {"role": "user", "content": "And now?"}])
    after = await adapter.session("s").get_items()
    assert (after[:-4], after[-4]["content"]) == (before, "And now?")


async def test_saying_the_same_again_is_no_resend(adapter):
    for _ in range(3):
        model = ScriptedModel([[assistant_message("Noted.")]])  # each has the same id
        await Runner.run(Agent("helper", model=model), "yes", session=adapter.session("s"))
    assert len(await adapter.session("s").get_items()) == 6


async def test_history_can_be_put_back_after_a_clear_or_given_to_another_agent(adapter):
    session, items = adapter.session("s"), [*ITEMS, {"role": "user", "content": "More"}]
    await session.add_items(items)
    await session.clear_session()
    for each in (session, adapter.session("s", agent_id="critic")):
        await each.add_items(items)
        assert await each.get_items() == items
