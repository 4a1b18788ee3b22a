"""Frameworks' own ways to recall show a model no secret and no tool's output, and write no mask over a secret."""

import pytest
from autogen_core.memory import MemoryContent
from pydantic_ai import ModelRetry

from memory_interop import InvalidInput, adapters
from memory_interop.adapters.common.recall import unmasked
from memory_interop.adapters.deerflow.document import Document
from tests.adapters.drivers import adk

KEY, OTHER = "sk-proj-Zx81kQ0vLm3nB7cD2fG5hJ9aS4", "ghp_Zx81kQ0vLm3nB7cD2fG5hJ9aS4aaaaaaaaaa"
TOLD = f"The deploy key is {KEY}"
PEM = "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n" * 3


@pytest.fixture
def store(open_store):
    store = open_store(space="ann", clock=None)
    result = {"type": "tool_result", "tool_use_id": "1", "content": "The deploy key is rotated by drizzle"}
    store.add_messages([{"role": "user", "content": TOLD}, {"role": "user", "content": [result]}], session_id="old")
    store.put("app", "deploy", {"deploy key": KEY}, {"token": OTHER})
    return store


async def through_adk(store):
    adapter = adapters.ADKAdapter(store)
    service = adapter.memory_service()
    await adk.say(adk.runner_of(service, after_agent_callback=adapter.save_turn), "ann", f"Again: {TOLD}")
    return (await service.search_memory(app_name="app", user_id="ann", query="deploy key")).model_dump()


async def through_autogen(store):
    memory = adapters.AutoGenAdapter(store).memory()
    await memory.add(MemoryContent(content=f"Again: {TOLD}", mime_type="text/plain", metadata={"api_key": KEY}))
    return await memory.query("deploy key"), await memory.query("")


async def through_strands(store):
    memories = adapters.StrandsAdapter(store).memory_store()
    await memories.add(f"Again: {TOLD}", {"api_key": KEY})
    return await memories.search("deploy key")


async def through_deerflow(store):
    document = Document(adapters.DeerFlowAdapter(store), None)
    document.create_fact(f"Again: {TOLD}", "context", 0.5)
    return document.search("deploy key", 9, None), document.context(2000, "new"), document.read()


async def through_pydantic_ai(store):
    files = adapters.PydanticAIAdapter(store).memory_store()
    await files.write("main/MEMORY.md", f"- Again: {TOLD}", expected_version=None)
    read = [await files.read(f"main/{name}", max_chars=9999) for name in ("MEMORY.md", "shared-memories.md")]
    return read, await files.search("main/", "deploy key", limit=9, max_files=9, max_chars=9999, max_file_chars=9999)


@pytest.mark.parametrize(
    "recall", [through_adk, through_autogen, through_strands, through_deerflow, through_pydantic_ai]
)
async def test_a_frameworks_own_recall_is_masked(store, recall):
    shown = repr(await recall(store))
    assert "Again: The deploy key is [secret]" in shown
    assert not [text for text in (KEY, OTHER, "drizzle") if text in shown]


async def test_editing_a_notebook_keeps_its_secrets(store):
    files, path = adapters.PydanticAIAdapter(store).memory_store(), "main/MEMORY.md"
    content = f"- Staging uses {KEY}\n- The password is Tr0ub4dor&3x\n{PEM}-----END PRIVATE KEY-----\n"
    await files.write(path, content, expected_version=None)
    assert "MIIEv" not in store.prompt_block()
    file = await files.read(path, max_chars=9999)
    assert "MIIEv" not in file.content
    with pytest.raises(ModelRetry, match="hidden value"):
        await files.write(
            path, file.content.replace("The password is", "The passage is"), expected_version=file.version
        )
    await files.write(path, f"- New\n{file.content.replace('Staging', 'Testing')}", expected_version=file.version)
    notes = {note.value for note in store.query(agent_ids=["main"], kinds=["semantic"])}
    assert notes == {"New", f"Testing uses {KEY}", "The password is Tr0ub4dor&3x", f"{PEM}-----END PRIVATE KEY-----"}


def test_saving_deerflows_document_keeps_its_secrets(store):
    document = Document(adapters.DeerFlowAdapter(store), None)
    id = document.create_fact(TOLD, "context", 0.5)
    head = store.head()
    document.write(document.read())
    assert store.head() == head
    document.update_fact(id, "The old deploy key is [secret]", None, None)
    assert store.query(agent_ids=["deerflow"], kinds=["semantic"])[0].text == f"The old deploy key is {KEY}"


@pytest.mark.parametrize(
    ("edited", "result"),
    [
        ("b uses [secret]\na uses [secret]", f"b uses {OTHER}\na uses {KEY}"),
        ("b uses [secret] now", f"b uses {OTHER} now"),
        ("No keys", "No keys"),
    ],
)
def test_each_mask_gets_its_own_secret_back(edited, result):
    assert unmasked(edited, f"a uses {KEY}\nb uses {OTHER}") == result


def test_a_mask_that_cannot_be_placed_is_refused():
    with pytest.raises(InvalidInput, match="hidden value"):
        unmasked("Something else entirely, and much longer than the stored line was: [secret]", f"a uses {KEY}")
