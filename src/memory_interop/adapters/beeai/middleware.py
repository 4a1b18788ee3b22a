"""Middleware for a BeeAI agent: capture, the profile and recall."""

import asyncio
import os
from typing import Any
from weakref import WeakKeyDictionary

from beeai_framework.backend import AnyMessage, ChatModelStartEvent, UserMessage
from beeai_framework.context import RunContext, RunContextSuccessEvent, storage
from beeai_framework.emitter import EventMeta

from ...model.checks import optional_name
from ...store.stores import MemoryStore
from ..common.runs import Run, is_same_store, view_for
from ..common.turns import Message, Turns, spoken_only, this_turn
from .codec import CODEC
from .session_memory import AWAITED, SessionMemory, before_model, splice

_RUN = "memory_interop"  # in a run's context, which its tools inherit
_TEMPORARY = "tempMessage"  # in the meta of an agent's own reminders


class MemoryMiddleware:
    def __init__(self, store: MemoryStore, session_id: str | None, turns: Turns) -> None:
        self._store = store
        self._session_id = optional_name(session_id, "session_id")
        self._turns = turns
        self._sessions: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # by the agent's memory

    def bind(self, ctx: RunContext) -> None:
        memory: Any = getattr(ctx.instance, "memory", None)
        kept = memory.transcript.store if isinstance(memory, SessionMemory) else None
        view, session_id = view_for(self._store, Run(kept.space_name if kept else None)), self._session(memory)
        # When a handoff runs an agent, a model wrote the prompt, so it is not stored as the user's.
        saves = _RUN not in ctx.context and not (kept and is_same_store(kept, view))
        ctx.context[_RUN] = Run(view.space_name, False, session_id)
        said: list[Message] = []

        async def add_notes(data: ChatModelStartEvent, _: EventMeta) -> None:
            if not (again := bool(said)):
                given = ctx.run_params["input"]
                new = _said([UserMessage(given)] if isinstance(given, str) else given)
                said.extend([*_said(memory.messages if memory is not None else []), *new])
                if saves:
                    await asyncio.to_thread(self._turns.save, view, session_id, this_turn(new))
            notes = await asyncio.to_thread(self._turns.notes, view, session_id, said, again=again)
            roles = [None if each.meta.get(_TEMPORARY) else each.role for each in data.input.messages]
            for place, text in notes.insertions(roles):
                splice(data, place, place, [UserMessage(text)])

        async def after_run(data: RunContextSuccessEvent, _: EventMeta) -> None:
            if saves:
                await asyncio.to_thread(self._turns.save, view, session_id, _said(data.output.output[-1:]))

        before_model(ctx, add_notes)
        ctx.emitter.on(lambda event: event.name == "success" and event.creator is ctx, after_run, AWAITED)

    def _session(self, memory: Any) -> str:
        if isinstance(memory, SessionMemory):
            return memory.transcript.session_id
        if self._session_id or memory is None:
            return self._session_id or os.urandom(16).hex()
        if memory not in self._sessions or not memory.messages:
            self._sessions[memory] = os.urandom(16).hex()
        return self._sessions[memory]


def current_run() -> Run:
    context = storage.get(None)
    run = context and context.context.get(_RUN)
    return run if isinstance(run, Run) else Run()


def _said(messages: list[AnyMessage]) -> list[Message]:
    return spoken_only(map(CODEC.to_message, messages))
