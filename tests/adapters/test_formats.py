"""What an adapter stored with a release is still its framework's own history."""

import asyncio
import json

import pytest

from memory_interop import adapters
from tests.release import history
from tests.release.freeze import TOLD, thaw
from tests.release.frozen import each_format


async def langgraph(space, session):
    saved = await adapters.LangGraphAdapter(space).checkpointer().aget_tuple({"configurable": {"thread_id": session}})
    messages = saved.checkpoint["channel_values"]["messages"]
    assert [message.type for message in messages] == ["human", "ai", "tool", "ai"]
    assert messages[1].tool_calls[0]["args"] == {"content": TOLD}
    [item] = (
        await adapters.LangGraphAdapter(space).base_store(("memories", "{space}")).asearch(("memories", "langgraph"))
    )
    assert item.value == {"content": TOLD}
    return [message.text for message in messages]


async def openai_agents(space, session):
    asked, answer = await adapters.OpenAIAgentsAdapter(space).session(session).get_items()
    assert (answer["type"], answer["status"]) == ("message", "completed")
    return [asked["content"], answer["content"][0]["text"]]


async def autogen(space, session):
    messages = await adapters.AutoGenAdapter(space).model_context(session).get_messages()
    assert [(each.type, each.source) for each in messages] == [("UserMessage", "user"), ("AssistantMessage", "helper")]
    return [message.content for message in messages]


async def llamaindex(space, session):
    return [message.content for message in await adapters.LlamaIndexAdapter(space).chat_store().get_messages(session)]


async def beeai(space, session):
    task, answer, result = adapters.BeeAIAdapter(space).memory(session).messages
    [call] = answer.get_tool_calls()
    assert result.get_tool_results()[0].tool_call_id == call.id
    return [task.text.removeprefix("Your task: "), json.loads(call.args)["response"]]


async def agent_framework(space, session):
    messages = await adapters.AgentFrameworkAdapter(space).history_provider().get_messages(session)
    return [message.text for message in messages]


@pytest.fixture
def store(format, tmp_path):
    (file := tmp_path / "memory.db").write_bytes(thaw(format, "frameworks.db"))
    with history.opened(file, later=1000) as (store, _):
        yield store


@each_format
@pytest.mark.parametrize("read", [langgraph, openai_agents, autogen, llamaindex, beeai, agent_framework])
def test_an_old_conversation_is_read_by_its_framework(store, read):
    space = store.space(read.__name__)
    texts = asyncio.run(read(space, space.query(kinds=["episodic"])[0].context["session_id"]))
    assert (texts[0], texts[-1]) == (TOLD, "Noted.")


@each_format
def test_an_old_notebook_is_read_by_pydantic_ai(store):
    files = adapters.PydanticAIAdapter(store).memory_store()
    [path] = asyncio.run(files.list_paths("pydantic_ai/writer/", limit=10))
    assert asyncio.run(files.read(path, max_chars=1000)).content.strip() == f"- {TOLD}"
