from uuid import uuid4

from agent_framework import Agent, AgentSession, BaseChatClient, ChatResponse, Content, FunctionInvocationLayer, Message

from memory_interop.adapters import AgentFrameworkAdapter


class Scripted(FunctionInvocationLayer, BaseChatClient):
    """Makes each call, a tool's name and its arguments, and then answers. `sent` has its last call's messages."""

    def __init__(self, *calls):
        super().__init__()
        self.calls, self.sent, self.all_sent = list(calls), [], []

    async def _inner_get_response(self, *, messages, stream, options, **kwargs):
        self.sent = list(messages)
        parts = (part for message in messages for part in message.contents)
        self.all_sent.append("\n".join(str(part.text or part.result or part.arguments) for part in parts))
        if not self.calls:
            return ChatResponse(messages=[Message("assistant", ["Noted."])])
        name, arguments = self.calls.pop(0)
        call = Content.from_function_call(call_id=uuid4().hex, name=name, arguments=arguments)
        return ChatResponse(messages=[Message("assistant", [call])])


async def converse(store, user_id, *turns):
    model, session = Scripted(), AgentSession()
    session.state["user_id"] = user_id
    provider = AgentFrameworkAdapter(store).context_provider(space_key="user_id")
    agent = Agent(model, context_providers=[provider], tools=AgentFrameworkAdapter(store).tools())
    for text, *model.calls in turns:
        await agent.run(text, session=session)
    return model.all_sent


async def write(store, user_id, fact):
    await Agent(Scripted(), context_providers=[AgentFrameworkAdapter(store.space(user_id)).context_provider()]).run(
        fact
    )


def docs_names():
    return {"model": Scripted()}
