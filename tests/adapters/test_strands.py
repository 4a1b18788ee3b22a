"""Real Strands agents, with a scripted model."""

import asyncio
from unittest.mock import ANY

import pytest
from strands import tool
from strands.memory import AddMessagesContext, IntervalTrigger, MemoryEntry

from memory_interop import InvalidInput
from memory_interop.adapters import LangGraphAdapter, StrandsAdapter
from memory_interop.audit import knew
from tests.adapters.drivers.strands import ScriptedModel, make_agent

pytestmark = pytest.mark.usefixtures("off_the_loop")

FACT = "The dog is called Biscuit."


@pytest.fixture
def adapter(store):
    return StrandsAdapter(store)


def said(store):
    return [memory.text for memory in store.query(kinds=["episodic"])]


def test_every_turn_is_saved_and_recall_does_not_pile_up(store, adapter):
    LangGraphAdapter(store).remember(FACT)
    model = ScriptedModel()
    agent = make_agent(model, adapter.memory_store("s"))
    agent("What is the dog called?")
    assert said(store) == ["What is the dog called?", "Noted."]
    agent("What is the dog called?")
    assert [prompt.count(f"via langgraph] {FACT}") for prompt in model.sent] == [1, 1]
    assert said(store) == ["What is the dog called?", "Noted."] * 2
    assert store.count({"context.session_id": "s", "source_framework": "strands"}) == 4


def test_an_async_run_is_saved_by_the_flush(store, adapter):
    agent = make_agent(ScriptedModel(), adapter.memory_store())

    async def run():
        await agent.invoke_async(FACT)
        await agent.memory_manager.flush()

    asyncio.run(run())
    assert said(store) == [FACT, "Noted."]


@pytest.mark.parametrize(("session_id", "sessions"), [("s", 1), (None, 2)])
def test_a_second_agent_on_one_store_numbers_its_messages_afresh(store, adapter, session_id, sessions):
    memory_store, model = adapter.memory_store(session_id), ScriptedModel()
    for _ in range(2):
        make_agent(model, memory_store)(FACT)
    assert said(store) == [FACT, "Noted."] * 2
    assert len({memory.context["session_id"] for memory in store.query()}) == sessions
    assert f"via strands] user: {FACT}" in model.sent[1]


def test_a_redelivery_adds_nothing_even_after_an_erasure(store, adapter):
    memory_store, context = adapter.memory_store(), AddMessagesContext([0, 2])
    messages = [{"role": "user", "content": [{"text": text}, {"image": {"source": {"bytes": b"1"}}}]} for text in "ab"]
    first, _ = asyncio.run(memory_store.add_messages(messages, context))
    store.erase(id=first.id)
    assert asyncio.run(memory_store.add_messages(messages, context)) == []
    assert said(store) == ["b"]


def test_an_entry_returns_with_its_metadata(store, adapter):
    memory_store = adapter.memory_store()
    for metadata in ({"n": 1}, {"role": "pet", "tags": [None]}, {"role": "pet", "tags": [None]}, None):
        asyncio.run(memory_store.add(FACT, metadata))
    assert asyncio.run(memory_store.search("dog")) == [
        MemoryEntry(FACT, "shared_memory", {"role": "pet", "tags": [None]})
    ]
    assert (store.count(), store.head()) == (1, 2)


def test_the_conversation_does_not_crowd_out_other_memories(store):
    store.remember(FACT)
    memory_store = StrandsAdapter(store, acting_as="vet").memory_store()
    asyncio.run(memory_store.add_messages([{"role": "user", "content": [{"text": "The dog barks!"}]}] * 6))
    asyncio.run(memory_store.search("The dog?", {"max_search_results": 1}))
    assert [known.text for known in knew(store, "vet")] == [FACT]
    entries = asyncio.run(memory_store.search("The dog?", {"max_search_results": 2}))
    assert [entry.content.rpartition("] ")[2] for entry in entries] == [FACT, "user: The dog barks!"]
    assert asyncio.run(memory_store.search("Thanks!")) == []


def test_the_managers_tools_work_and_their_results_are_not_stored(store, adapter):
    store.remember(FACT)
    model = ScriptedModel(("search_memory", {"query": "dog"}), ("add_memory", {"entries": ["Ada has a cat."]}))
    make_agent(model, adapter.memory_store(), add_tool_config=True, injection=False)("Hello")
    assert FACT in model.sent[1]
    assert [m.text for m in store.query(kinds=["semantic", "episodic"])] == [
        FACT,
        "Ada has a cat.",
        "Hello",
        "",
        "",
        "",
        ANY,
        "Noted.",
    ]
    assert repr(list(store.replay(after=1))).count(FACT) == 0


def test_the_adapters_tools_can_correct(store, adapter):
    fact = store.remember(FACT)
    model = ScriptedModel(("correct_memory", {"memory_id": fact.id, "text": "The dog is Rex."}))
    make_agent(model, adapter.memory_store(), adapter.tools(), search_tool_config=False)("The dog is not called that.")
    assert fact.id in model.sent[0]
    assert store.get(id=fact.id).value == "The dog is Rex."


@pytest.mark.parametrize("options", [{"writable": False}, {"extraction": False}])
def test_saving_can_be_turned_off(store, adapter, options):
    make_agent(ScriptedModel(), adapter.memory_store(**options))(FACT)
    assert store.head() == 0


def test_options(adapter):
    trigger = IntervalTrigger(turns=3)
    assert adapter.memory_store(extraction={"trigger": trigger}).extraction["trigger"] == trigger
    with pytest.raises(InvalidInput, match="max_search_results"):
        adapter.memory_store(max_search_results=0)


def test_tool_calls_and_media_return_as_they_were(store, adapter):
    @tool
    def weather(city: str) -> str:
        """Gives the weather."""
        return f"Rain in {city}"

    agent = make_agent(ScriptedModel(("weather", {"city": "Oslo"})), adapter.memory_store("s"), [weather])
    agent([{"text": "Where is this?"}, {"image": {"format": "png", "source": {"bytes": b"\xff\x00"}}}])
    saved = asyncio.run(adapter.memory_store("s").get_messages())
    assert [(m["role"], m["content"]) for m in saved] == [(m["role"], m["content"]) for m in agent.messages]
    assert [(m.context["role"], m.text) for m in store.query()] == [
        ("user", "Where is this?"),
        ("assistant", ""),
        ("tool", "Rain in Oslo"),
        ("assistant", "Noted."),
    ]


@pytest.mark.parametrize("own_tools", [False, True])
def test_an_erased_memory_leaves_no_copy_in_a_search_result(store, adapter, own_tools):
    fact = store.remember(FACT)
    model = ScriptedModel(("search_memory" if own_tools else "look", {"query": "dog"}))
    options = (
        {"tools": adapter.tools(), "search_tool_config": False}
        if own_tools
        else {"search_tool_config": {"name": "look"}}
    )
    make_agent(model, adapter.memory_store(name="mémoire"), injection=False, **options)("Hello")
    assert FACT in model.sent[1]
    store.erase(id=fact.id)
    assert FACT not in repr(list(store.replay()))
