import pydantic_ai.models
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from memory_interop.adapters import PydanticAIAdapter

pydantic_ai.models.ALLOW_MODEL_REQUESTS = False


def scripted_model(sent, *calls):
    """Makes the calls that it is given as (tool, arguments), and then answers "Noted."."""
    waiting = list(calls)

    def respond(messages, _):
        sent.append("\n".join(str(getattr(part, "content", "")) for message in messages for part in message.parts))
        return ModelResponse([ToolCallPart(*waiting.pop(0)) if waiting else TextPart("Noted.")])

    return FunctionModel(respond)


async def converse(store, user_id, *turns):
    sent, history, memory = [], None, PydanticAIAdapter(store).memory(namespace=lambda ctx: ctx.deps)
    for text, *calls in turns:
        agent = Agent(scripted_model(sent, *calls), capabilities=[memory])
        history = (await agent.run(text, deps=user_id, message_history=history)).all_messages()
    return sent


async def write(store, user_id, fact):
    memory = PydanticAIAdapter(store).memory(namespace=user_id, agent_name="writer")
    await Agent(scripted_model([], ("write_memory", {"content": f"- {fact}"})), capabilities=[memory]).run(fact)


def docs_names():
    return {"model": scripted_model([], ("write_memory", {"content": "- Alice prefers trains."}))}
