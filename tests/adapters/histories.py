"""One turn of a real agent of each framework that keeps its history in the store, and has the memory tools.

Each function takes a store, a session, the user's text and the calls that the model makes, as (tool, arguments). It
returns all that the model was sent on its last call.
"""

import agent_framework as af
from agents import Agent, Runner
from autogen_agentchat.agents import AssistantAgent
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage
from beeai_framework.agents.requirement import RequirementAgent
from langchain.agents import create_agent
from llama_index.core.agent.workflow import FunctionAgent
from strands import Agent as StrandsAgent
from strands.memory import MemoryManager

from memory_interop import adapters
from memory_interop.model.checks import to_json
from memory_interop.model.copies import new_name
from tests.adapters.drivers import agent_framework as af_driver
from tests.adapters.drivers import autogen as autogen_driver
from tests.adapters.drivers import beeai as beeai_driver
from tests.adapters.drivers import langgraph as langgraph_driver
from tests.adapters.drivers import llamaindex as llamaindex_driver
from tests.adapters.drivers import openai_agents as openai_driver
from tests.adapters.drivers import strands as strands_driver


async def langgraph(store, session, text, *calls, tools=None):
    adapter = adapters.LangGraphAdapter(store)
    model = langgraph_driver.scripted(*(langgraph_driver.call(name, **given) for name, given in calls), "Noted.")
    agent = create_agent(
        model, tools or adapter.tools(), store=adapter.base_store(), checkpointer=adapter.checkpointer()
    )
    await agent.ainvoke({"messages": [("user", text)]}, {"configurable": {"thread_id": session}})
    return repr(model.sent[-1])


async def openai_agents(store, session, text, *calls):
    adapter, model = adapters.OpenAIAgentsAdapter(store), openai_driver.scripted(*calls)
    await Runner.run(Agent("helper", model=model, tools=adapter.tools()), text, session=adapter.session(session))
    return repr(model.last_call.input)


async def autogen(store, session, text, *calls):
    def result(name, arguments):
        content, usage = [FunctionCall(new_name("c"), to_json(arguments), name)], RequestUsage(0, 0)
        return CreateResult(finish_reason="function_calls", content=content, usage=usage, cached=False)

    adapter, model = adapters.AutoGenAdapter(store), autogen_driver.scripted(*(result(*c) for c in calls), "Noted.")
    options = {"tools": adapter.tools(), "model_context": adapter.model_context(session), "max_tool_iterations": 9}
    await AssistantAgent("helper", model, **options).run(task=text)
    return repr(autogen_driver.sent(model))


async def beeai(store, session, text, *calls):
    adapter, model = adapters.BeeAIAdapter(store), beeai_driver.ScriptedModel(*calls)
    await RequirementAgent(llm=model, memory=adapter.memory(session), tools=adapter.tools()).run(text)
    return model.sent[-1]


async def llamaindex(store, session, text, *calls):
    adapter, sent = adapters.LlamaIndexAdapter(store), []
    agent = FunctionAgent(llm=llamaindex_driver.scripted_llm(sent, *calls), tools=adapter.tools())
    await agent.run(text, memory=adapter.memory(session, profile_tokens=0))
    return sent[-1] + repr(
        await adapter.chat_store().get_messages(session)
    )  # a message's text leaves out its tool calls


async def agent_framework(store, session, text, *calls):
    adapter, model = adapters.AgentFrameworkAdapter(store), af_driver.Scripted(*calls)
    agent = af.Agent(model, tools=adapter.tools(), context_providers=[adapter.history_provider()])
    await agent.run(text, session=af.AgentSession(session_id=session))
    return repr([message.to_dict() for message in model.sent])


async def strands(store, session, text, *calls):
    adapter, model = adapters.StrandsAdapter(store), strands_driver.ScriptedModel(*calls)
    memory = adapter.memory_store(session_id=session)
    manager = MemoryManager([memory], search_tool_config=False)
    options = {"messages": await memory.get_messages(), "tools": adapter.tools(), "callback_handler": None}
    await StrandsAgent(model=model, memory_manager=manager, **options).invoke_async(text)
    await manager.flush()
    return model.sent[-1]


TURNS = {
    turn.__name__: turn for turn in (langgraph, openai_agents, autogen, beeai, llamaindex, agent_framework, strands)
}
