import json
from uuid import uuid4

from beeai_framework.agents.requirement import RequirementAgent
from beeai_framework.backend import AssistantMessage, ChatModel, ChatModelOutput, MessageToolCallContent

from memory_interop.adapters import BeeAIAdapter


class ScriptedModel(ChatModel):
    """Makes the calls that it is given as (tool, arguments), and then answers "Noted."."""

    model_id = "scripted"
    provider_id = "ollama"

    def __init__(self, *calls):
        super().__init__()
        self.calls = list(calls)
        self.sent = []

    async def _create(self, input, run):
        self.sent.append("\n".join(map(str, input.messages)))
        if not input.tools:
            return ChatModelOutput(output=[AssistantMessage("Noted.")])
        name, arguments = self.calls.pop(0) if self.calls else ("final_answer", {"response": "Noted."})
        call = MessageToolCallContent(id=uuid4().hex, tool_name=name, args=json.dumps(arguments))
        return ChatModelOutput(output=[AssistantMessage(call)])

    async def _create_stream(self, input, run):
        yield await self._create(input, run)

    async def clone(self):
        return self


async def converse(store, user_id, *turns):
    model, middleware = ScriptedModel(), BeeAIAdapter(store.space(user_id)).middleware()
    agent = RequirementAgent(llm=model, middlewares=[middleware], tools=BeeAIAdapter(store).tools())
    for text, *model.calls in turns:
        await agent.run(text)
    return model.sent


async def write(store, user_id, fact):
    await RequirementAgent(llm=ScriptedModel(), memory=BeeAIAdapter(store.space(user_id)).memory(uuid4().hex)).run(fact)


def docs_names():
    return {"llm": ScriptedModel()}
