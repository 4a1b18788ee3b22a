"""Strands' `Plugin`: capture, the profile and recall."""

import asyncio
from typing import Any
from weakref import WeakKeyDictionary

from strands import Agent, ToolContext
from strands.hooks import AfterInvocationEvent, MessageAddedEvent
from strands.middleware import InvokeModelStage
from strands.middleware.stages import InvokeModelContext
from strands.plugins import Plugin
from strands.types.content import Message

from ...model.checks import optional_name
from ...store.stores import MemoryStore
from ..common.runs import Run, is_same_store
from ..common.turns import Turns, spoken_only
from .codec import CODEC
from .memory_store import Store, save_messages

_runs: WeakKeyDictionary[Any, Run] = WeakKeyDictionary()  # by agent


class MemoryPlugin(Plugin):
    name = "memory_interop"

    def __init__(self, store: MemoryStore, session_id: str | None, turns: Turns) -> None:
        super().__init__()
        store.require_space()
        self._store = store
        self._session_id = optional_name(session_id, "session_id")
        self._turns = turns

    def init_agent(self, agent: Agent) -> None:
        waiting: list[Message] = []

        async def capture(event: MessageAddedEvent | AfterInvocationEvent) -> None:
            if isinstance(event, MessageAddedEvent):
                waiting.append(event.message)
                if event.message["role"] == "user":
                    return  # until the model has answered, a guardrail may still redact it
            messages, waiting[:] = list(waiting), []
            await asyncio.to_thread(self._capture, event.agent, messages)

        _runs[agent] = Run(self._store.space_name, False, self._session_id or agent.session_id)
        agent.add_middleware(InvokeModelStage.Input, self._with_notes)
        agent.add_hook(capture, MessageAddedEvent)
        agent.add_hook(capture, AfterInvocationEvent)

    def _capture(self, agent: Any, messages: list[Message]) -> None:
        if messages and self._turns.saves and self._saving_store(agent) is None:
            ids: list[str | None] = [each.get("tracking_id") for each in messages]
            save_messages(self._store, self._turns.agent_id, self._session(agent), messages, ids)

    async def _with_notes(self, context: InvokeModelContext) -> InvokeModelContext:
        messages, plain = list(context.messages), list(map(CODEC.to_message, context.messages))
        prompts = [place for place, each in enumerate(plain) if each["role"] == "user"]
        if not prompts:
            return context
        again, session_id = prompts[-1] < len(messages) - 1, self._session(context.agent)
        notes = await asyncio.to_thread(self._turns.notes, self._store, session_id, spoken_only(plain), again=again)
        # Inside the user's own messages, because Bedrock refuses two in a row.
        if notes.recalled:
            last = messages[prompts[-1]]
            messages[prompts[-1]] = {**last, "content": [*last["content"], {"text": str(notes.recalled)}]}
        if notes.profile:
            first = messages[prompts[0]]
            messages[prompts[0]] = {**first, "content": [{"text": str(notes.profile)}, *first["content"]]}
        trailing = context.dynamic_trailing_blocks + bool(notes.recalled and not again)  # a cache point goes before
        return context.replace(messages=messages, dynamic_trailing_blocks=trailing)

    def _session(self, agent: Any) -> str:
        store = self._saving_store(agent)
        return store.session_id if store else str(_runs[agent].session_id)

    def _saving_store(self, agent: Any) -> Store | None:
        """The store of the agent's memory manager, if that already saves its messages here."""
        saving = (each for each in _stores(agent) if each.extraction)
        return next((each for each in saving if is_same_store(each.store, self._store)), None)


def run_of(context: ToolContext | None) -> Run:
    """For a tool: as the agent's plugin or its memory manager's one store names it."""
    if context is None:
        return Run()
    if len(stores := _stores(context.agent)) == 1 and (stores[0].extraction or context.agent not in _runs):
        return Run(stores[0].store.space_name, False, stores[0].session_id)
    return _runs.get(context.agent, Run())


def _stores(agent: Any) -> list[Store]:
    return [each for each in getattr(getattr(agent, "memory_manager", None), "_stores", ()) if isinstance(each, Store)]
