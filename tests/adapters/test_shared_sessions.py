"""Each framework's history, in a session that another writer began."""

import pytest

from memory_interop import adapters


async def autogen(store):
    messages = await adapters.AutoGenAdapter(store).model_context("s").get_messages()
    return [(message.type.removesuffix("Message").lower(), message.content) for message in messages]


async def agent_framework(store):
    messages = await adapters.AgentFrameworkAdapter(store).history_provider().get_messages("s")
    return [(message.role, message.text) for message in messages]


async def beeai(store):
    return [(str(message.role), message.text) for message in adapters.BeeAIAdapter(store).memory("s").messages]


async def llamaindex(store):
    messages = await adapters.LlamaIndexAdapter(store).chat_store().get_messages("s")
    return [(message.role.value, message.content) for message in messages]


async def openai_agents(store):
    items = await adapters.OpenAIAgentsAdapter(store).session("s").get_items()
    return [(item["role"], item["content"]) for item in items]


async def strands(store):
    messages = await adapters.StrandsAdapter(store).memory_store("s").get_messages()
    return [(message["role"], message["content"][0]["text"]) for message in messages]


@pytest.mark.parametrize("history", [autogen, agent_framework, beeai, llamaindex, openai_agents, strands])
async def test_only_what_was_said_is_continued_and_as_it_is_now(store, history):
    turns = [("system", "Be brief"), ("user", "Hi"), ("assistant", ""), ("tool", "42"), ("assistant", "Wrong")]
    *_, last = store.add_messages([{"role": role, "content": text} for role, text in turns], session_id="s")
    store.correct(last, "Hello")
    assert await history(store) == [("user", "Hi"), ("assistant", "Hello")]
