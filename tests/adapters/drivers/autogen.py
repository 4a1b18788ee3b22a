import json
from itertools import starmap
from uuid import uuid4

from autogen_agentchat.agents import AssistantAgent
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient

from memory_interop.adapters import AutoGenAdapter

MODEL_INFO = {
    "vision": True,
    "function_calling": True,
    "json_output": False,
    "family": "unknown",
    "structured_output": False,
}


def scripted(*replies):
    return ReplayChatCompletionClient(replies or ["Noted."] * 9, model_info=MODEL_INFO)


def sent(model):
    """The contents of the messages of the model's last call."""
    return [message.content for message in model.create_calls[-1]["messages"]]


async def converse(store, user_id, *turns):
    model = scripted(*(reply for _, *calls in turns for reply in (*starmap(call, calls), "Noted.")))
    history, tools = AutoGenAdapter(store.space(user_id)).conversation(uuid4().hex), AutoGenAdapter(store).tools()
    agent = AssistantAgent("helper", model, model_context=history, tools=tools, max_tool_iterations=9)
    for text, *_ in turns:
        await agent.run(task=text)
    return ["\n".join(str(message.content) for message in call["messages"]) for call in model.create_calls]


def call(name, arguments):
    calls, usage = [FunctionCall(uuid4().hex, json.dumps(arguments), name)], RequestUsage(0, 0)
    return CreateResult(finish_reason="function_calls", content=calls, usage=usage, cached=False)


async def write(store, user_id, fact):
    history = AutoGenAdapter(store.space(user_id)).model_context(uuid4().hex)
    await AssistantAgent("helper", scripted(), model_context=history).run(task=fact)


def docs_names():
    return {"model": scripted()}
