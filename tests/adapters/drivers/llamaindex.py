from uuid import uuid4

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM

from memory_interop.adapters import LlamaIndexAdapter


def scripted_llm(sent, *calls):
    """Makes the calls that it is given as (tool, arguments), and then answers "Noted."."""
    waiting = list(calls)

    def respond(messages, **_):
        sent.append("\n".join(map(str, messages)))
        if not waiting:
            return ChatMessage(role="assistant", content="Noted.")
        name, arguments = waiting.pop(0)
        call = ToolCallBlock(tool_call_id=uuid4().hex, tool_name=name, tool_kwargs=arguments)
        return ChatMessage(role="assistant", blocks=[call])

    return MockFunctionCallingLLM(is_chat_model=True, response_generator=respond)


async def converse(store, user_id, *turns):
    sent, memory = [], LlamaIndexAdapter(store.space(user_id)).memory(uuid4().hex)
    for text, *calls in turns:
        await FunctionAgent(llm=scripted_llm(sent, *calls), tools=LlamaIndexAdapter(store).tools()).run(
            text, memory=memory
        )
    return sent


async def write(store, user_id, fact):
    await converse(store, user_id, (fact,))


def docs_names():
    return {"llm": scripted_llm([])}
