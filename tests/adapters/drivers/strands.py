import json
from uuid import uuid4

from strands import Agent
from strands.memory import MemoryManager
from strands.models.model import Model

from memory_interop.adapters import StrandsAdapter


class ScriptedModel(Model):
    """Makes the calls that it is given as (tool, arguments), and then answers "Noted."."""

    def __init__(self, *calls):
        self.calls = list(calls)
        self.sent = []

    def update_config(self, **config):
        raise NotImplementedError

    def get_config(self):
        return {}

    def structured_output(self, *args, **kwargs):
        raise NotImplementedError

    async def stream(self, messages, *args, **kwargs):
        self.sent.append(json.dumps(messages, default=str))
        yield {"messageStart": {"role": "assistant"}}
        if call := self.calls and self.calls.pop(0):
            yield {"contentBlockStart": {"start": {"toolUse": {"name": call[0], "toolUseId": uuid4().hex}}}}
        yield {
            "contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(call[1])}} if call else {"text": "Noted."}}
        }
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if call else "end_turn"}}


def make_agent(model, memory_store, tools=None, **manager_options):
    manager = MemoryManager([memory_store], **manager_options)
    return Agent(model=model, memory_manager=manager, tools=tools, callback_handler=None)


def converse(store, user_id, *turns):
    model, plugin = ScriptedModel(), StrandsAdapter(store.space(user_id)).plugin()
    agent = Agent(model=model, plugins=[plugin], tools=StrandsAdapter(store).tools(), callback_handler=None)
    for text, *model.calls in turns:
        agent(text)
    return model.sent


def write(store, user_id, fact):
    make_agent(ScriptedModel(), StrandsAdapter(store.space(user_id)).memory_store())(fact)


def docs_names():
    return {"model": ScriptedModel()}
