import asyncio
import json
import socket

import PIL.Image
import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import CancellationToken, FunctionCall, Image
from autogen_core.memory import ListMemory, Memory, MemoryContent, MemoryMimeType
from autogen_core.model_context import BufferedChatCompletionContext
from autogen_core.models import (
    AssistantMessage,
    CreateResult,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    RequestUsage,
    SystemMessage,
    UserMessage,
)

from memory_interop import InvalidInput, MemoryStore
from memory_interop.adapters import AutoGenAdapter, OpenAIAgentsAdapter
from tests.adapters.drivers.autogen import call, scripted, sent

FACT = "The dog is called Biscuit"
IMAGE = Image(PIL.Image.new("RGB", (2, 2), "red"))
CALL = AssistantMessage(content=[FunctionCall(id="1", name="f", arguments="{}")], thought="Hm.", source="helper")
RESULT = FunctionExecutionResultMessage(content=[FunctionExecutionResult(content="42", name="f", call_id="1")])


def text(content, **metadata):
    return MemoryContent(content=content, mime_type=MemoryMimeType.TEXT, metadata=metadata)


def user(content):
    return UserMessage(content=content, source="user")


@pytest.fixture
def adapter(store):
    return AutoGenAdapter(store)


@pytest.mark.parametrize("context", ["stock", "buffered", "durable"])
async def test_recall_is_appended_once_and_not_stored(store, adapter, context):
    fact = store.remember(FACT)
    history = {"buffered": BufferedChatCompletionContext(3), "durable": adapter.model_context("s")}.get(context)
    model = scripted()
    agent = AssistantAgent("helper", model, memory=[adapter.memory()], model_context=history)
    for _ in range(3):
        await agent.run(task="What is the dog called?")
        assert [FACT in content for content in sent(model)][-2:] == [False, True]
        assert str(sent(model)).count("<recalled_memories>") == 1
    store.erase(id=fact.id)
    await agent.run(task="What is the dog called?")
    assert FACT not in repr([sent(model), await agent.save_state(), *store.replay()])


async def test_two_memories_keep_a_block_each(store):
    store.space("alice").remember(FACT)
    store.space("team").remember("The dog policy allows a dog")
    model = scripted()
    memories = [AutoGenAdapter(store.space(name)).memory() for name in ("alice", "team")]
    agent = AssistantAgent("helper", model, memory=memories)
    for _ in range(2):
        await agent.run(task="dog")
    assert [str(sent(model)).count(word) for word in ("Biscuit", "policy")] == [1, 1]


async def test_a_stock_memory_is_not_stored_as_history(store, adapter):
    model = scripted()
    stock = ListMemory(memory_contents=[text(FACT)])
    agent = AssistantAgent("helper", model, memory=[stock], model_context=adapter.model_context("s"))
    for _ in range(2):
        await agent.run(task="dog")
    assert str(sent(model)).count(FACT) == 1
    assert FACT not in repr(store.query())


@pytest.mark.usefixtures("off_the_loop")
@pytest.mark.parametrize(
    ("content", "mime_type"),
    [
        ("# Biscuit", MemoryMimeType.MARKDOWN),
        ({"dog": "Biscuit", "age": [3, None]}, MemoryMimeType.JSON),
        (b"\xff\x00", "application/pdf"),
        (IMAGE, MemoryMimeType.IMAGE),
    ],
)
async def test_content_returns_as_added(adapter, content, mime_type):
    memory = adapter.memory()
    for _ in range(2):
        await memory.add(MemoryContent(content=content, mime_type=mime_type, metadata={"about": "Biscuit"}))
    for query in ("Biscuit", ""):
        (found,) = (await memory.query(query)).results
        assert found.content.to_base64() == IMAGE.to_base64() if content is IMAGE else found.content == content
        assert (found.mime_type, found.metadata["about"]) == (mime_type, "Biscuit")
    await memory.clear()
    assert (await memory.query("Biscuit")).results == []


async def test_clear_spares_others_and_keeps_history(store, adapter):
    OpenAIAgentsAdapter(store).remember("dog one")
    await adapter.memory(agent_id="critic").add(text("dog two"))
    await adapter.model_context("s").add_message(user("dog three"))
    await (memory := adapter.memory()).add(text(FACT))
    await memory.clear()
    found = {item.content: item.metadata["source_framework"] for item in (await adapter.memory().query("dog")).results}
    assert found == {"dog one": "openai_agents", "dog two": "autogen", "dog three": "autogen"}
    assert store.count(as_of=4) == 4


async def test_adding_again_does_not_undo_a_correction(store, adapter):
    await adapter.memory().add(text(FACT))
    store.correct(store.query()[0], "The dog is called Rex")
    await adapter.memory().add(text(FACT))
    assert [memory.value for memory in store.query()] == ["The dog is called Rex"]


async def test_a_cancelled_add_stores_nothing(store, adapter):
    (token := CancellationToken()).cancel()
    with pytest.raises(asyncio.CancelledError):
        await adapter.memory().add(text(FACT), token)
    assert store.head() == 0


@pytest.mark.usefixtures("off_the_loop")
async def test_history_is_durable_and_without_loss(store, adapter):
    messages = [SystemMessage(content="Be brief."), user(["Look:", IMAGE]), CALL, RESULT]
    for message in messages:
        await adapter.model_context("s").add_message(message)
    history = adapter.model_context("s")
    assert [m.model_dump() for m in await history.get_messages()] == [m.model_dump() for m in messages]
    state, head = await history.save_state(), store.head()
    await history.load_state(state)
    assert store.head() == head
    await history.clear()
    assert await history.get_messages() == []
    await history.load_state(state)
    assert await history.save_state() == state


async def test_half_a_tool_call_is_never_sent(adapter):
    for message in (CALL, user("after a crash"), CALL, RESULT, user("last")):
        await adapter.model_context("s").add_message(message)
    assert await adapter.model_context("s").get_messages() == [user("after a crash"), CALL, RESULT, user("last")]
    assert await adapter.model_context("s", buffer_size=2).get_messages() == [user("last")]


async def test_it_continues_another_frameworks_session(store, adapter):
    await OpenAIAgentsAdapter(store).session("s").add_items([{"role": "user", "content": FACT}])
    assert await adapter.model_context("s").get_messages() == [UserMessage(content=FACT, source="openai_agents")]


async def test_each_agent_of_a_team_has_its_own_history(adapter):
    agents = [
        AssistantAgent(n, scripted(f"I am {n}"), model_context=adapter.model_context("s", agent_id=n)) for n in "ab"
    ]
    await RoundRobinGroupChat(agents, max_turns=2).run(task="Who?")
    histories = [[m.content for m in await adapter.model_context("s", agent_id=name).get_messages()] for name in "ab"]
    assert histories == [["Who?", "I am a"], ["Who?", "I am a", "I am b"]]


async def test_the_model_remembers_by_a_tool(store, adapter):
    call = FunctionCall(id="1", name="remember", arguments=json.dumps({"text": FACT}))
    reply = CreateResult(finish_reason="function_calls", content=[call], usage=RequestUsage(0, 0), cached=False)
    await AssistantAgent("helper", scripted(reply), tools=adapter.tools(agent_id="helper")).run(task="Note it.")
    assert [(m.value, m.agent_id, m.source_framework) for m in store.query()] == [(FACT, "helper", "autogen")]


async def test_a_dumped_agent_loads_on_the_same_store(store, monkeypatch):
    monkeypatch.setenv("MEMORY_INTEROP_EMBEDDER", "none")
    store.space("team").remember(FACT)
    adapter = AutoGenAdapter(store.space("alice", also_read=["team"]))
    agent = AssistantAgent("a", scripted(), memory=[adapter.memory(top_k=3)], model_context=adapter.model_context("s"))
    loaded = AssistantAgent.load_component(json.loads(agent.dump_component().model_dump_json()))
    assert FACT in repr((await loaded.run(task="What is the dog called?")).messages)
    assert len(await adapter.model_context("s").get_messages()) == 2


def test_a_component_is_dumped_under_a_public_name(adapter):
    providers = [each.dump_component().provider for each in (adapter.memory(), adapter.model_context("s"))]
    assert providers == [f"memory_interop.adapters.autogen.Shared{name}" for name in ("Memory", "Context")]


def test_a_component_never_loads_on_another_store():
    with MemoryStore(":memory:", embedder="none") as store:
        dumped = AutoGenAdapter(store).memory().dump_component()
    with pytest.raises(InvalidInput, match="cannot be opened again"):
        Memory.load_component(dumped)
    dumped.config["store"]["location"] = "postgresql://127.0.0.1/memory"
    with pytest.raises(InvalidInput, match="MEMORY_INTEROP_LOCATION"):
        Memory.load_component(dumped)


def test_a_component_names_its_server_and_holds_no_token(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"  # a remote store connects only when it is used
    with MemoryStore(url, token="secret") as store:
        dumped = AutoGenAdapter(store).memory().dump_component()
    assert dumped.config["store"]["location"] == url
    assert "secret" not in dumped.model_dump_json()
    monkeypatch.setenv("MEMORY_INTEROP_LOCATION", url)
    assert Memory.load_component(dumped).dump_component() == dumped


def test_bad_arguments_are_refused_at_once(open_store, adapter):
    with pytest.raises(InvalidInput, match="Unknown option 'topk'"):
        adapter.memory(topk=3)
    with pytest.raises(InvalidInput, match="Choose a space"):
        AutoGenAdapter(open_store(space=None)).memory()


async def saved_state(adapter, *texts):
    for each in texts:
        await adapter.model_context("s").add_message(user(each))
    return json.loads(json.dumps(await adapter.model_context("s").save_state()))


async def loaded(adapter, state, session_id="s"):
    await adapter.model_context(session_id).load_state(state)
    return [message.content for message in await adapter.model_context(session_id).get_messages()]


@pytest.mark.parametrize("session_id", ["s", "fork"])
@pytest.mark.parametrize("cleared", [False, True])
async def test_an_old_state_undoes_no_erasure_deletion_or_correction(store, adapter, cleared, session_id):
    state = await saved_state(adapter, "a", "secret", "forgotten", "wrong", "last secret")
    _, _, forgotten, wrong, _ = store.query()
    adapter.delete(id=forgotten.id)
    store.correct(wrong, "right")
    if cleared:
        await adapter.model_context("s").clear()
    store.erase_where({"text": {"$contains": "secret"}})
    assert await loaded(adapter, state, session_id) == ["a", "right"]
    assert "secret" not in repr(list(store.replay()))


async def test_a_state_loads_again_and_again_until_it_is_erased(store, adapter):
    state = await saved_state(adapter, "a", "b")
    for _ in range(3):
        await adapter.model_context("s").clear()
        assert store.count() == 0
        assert await loaded(adapter, state) == ["a", "b"]
    store.erase(id=store.query()[1].id)
    assert await loaded(adapter, state) == ["a"]
    store.erase_where(session_id="s")
    assert await loaded(adapter, state) == []


async def test_a_state_rolls_back_can_be_edited_and_loads_anywhere(store, adapter):
    state = await saved_state(adapter, "a", "b")
    later = await saved_state(adapter, "c")
    assert [await loaded(adapter, each) for each in (state, later)] == [["a", "b"], ["a", "b", "c"]]
    assert await loaded(AutoGenAdapter(store.space("other")), state) == ["a", "b"]
    await (stock := BufferedChatCompletionContext(5)).load_state(state)
    assert await stock.get_messages() == [user("a"), user("b")]
    state["messages"][0]["content"] = "edited"
    assert await loaded(adapter, state) == ["edited", "b"]


async def test_memories_with_no_agent_id_clear_apart(store, adapter, caplog):
    await adapter.memory().add(text("Of another memory"))
    await (memory := adapter.memory()).add(text(FACT))
    await memory.clear()
    assert [each.value for each in store.query()] == ["Of another memory"]
    assert "clear memory(agent_id='default')" in caplog.text
    await adapter.memory(agent_id="default").clear()
    assert store.count() == 0


async def test_an_erased_memory_leaves_no_copy_in_a_teams_search_result(store, adapter):
    fact = store.remember(f'{FACT}, or "Bé"')
    call = FunctionCall(id="1", name="search_memory", arguments=json.dumps({"query": "dog"}))
    reply = CreateResult(finish_reason="function_calls", content=[call], usage=RequestUsage(0, 0), cached=False)
    models = {"a": scripted(reply), "b": scripted()}
    agents = [
        AssistantAgent(name, model, tools=adapter.tools(), model_context=adapter.model_context("s", agent_id=name))
        for name, model in models.items()
    ]
    await RoundRobinGroupChat(agents, max_turns=2).run(task="Which one?")
    assert FACT in sent(models["b"])[-1]
    store.erase(id=fact.id)
    assert FACT not in repr(list(store.replay()))


async def test_tools_of_another_space_are_refused_unless_they_are_fixed(store):
    store.space("ann").remember(FACT)
    ann, bob = (AutoGenAdapter(store.space(name)) for name in ("ann", "bob"))

    async def found(tools, context):
        model = scripted(call("search_memory", {"query": "dog"}))
        return (
            (await AssistantAgent("a", model, tools=tools, model_context=context).run(task="Go")).messages[-1].content
        )

    assert "could mix users" in await found(ann.tools(), bob.conversation("s"))
    assert FACT in await found(ann.tools(fixed=True), bob.conversation("s"))
    await ann.model_context("cancelled").add_message(CALL)
    assert await found(AutoGenAdapter(store).tools(), None) == "Nothing was found."
