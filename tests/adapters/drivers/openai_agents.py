from uuid import uuid4

from agents import Agent, Runner
from agents.testing import ScriptedModel, assistant_message, function_call

from memory_interop.adapters import OpenAIAgentsAdapter


def scripted(*calls):
    """Makes each call, a tool's name and its arguments, and then answers."""
    steps = [[function_call(name, arguments, call_id=uuid4().hex)] for name, arguments in calls]
    return ScriptedModel([*steps, [assistant_message("Noted.", item_id=uuid4().hex)]])


async def converse(store, user_id, *turns):
    sent, history, memory = [], [], OpenAIAgentsAdapter(store).memory(space_key="user_id")
    for text, *calls in turns:
        agent = Agent("helper", model=scripted(*calls), tools=OpenAIAgentsAdapter(store).tools())
        result = await Runner.run(
            agent, [*history, {"role": "user", "content": text}], context={"user_id": user_id}, **memory
        )
        history = result.to_input_list()
        sent += ["\n".join(str(item.get("content") or item) for item in call.input) for call in agent.model.calls]
    return sent


async def write(store, user_id, fact):
    session = OpenAIAgentsAdapter(store.space(user_id)).session(uuid4().hex)
    await Runner.run(Agent("helper", model=scripted()), fact, session=session)


def docs_names():
    return {"model": ScriptedModel([[assistant_message("Noted.", item_id=uuid4().hex)] for _ in range(9)])}
