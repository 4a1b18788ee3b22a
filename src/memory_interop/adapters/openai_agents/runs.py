"""What a run's session, filter, hooks and tools tell each other. The SDK passes none of them to the others."""

import weakref
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agents import RunContextWrapper
from agents.tool_context import ToolContext

from ...model.messages import message_text
from ...store.stores import MemoryStore
from ..common.runs import Run
from ..common.turns import Message, spoken_only

Context = RunContextWrapper[Any]

USER_EXAMPLE = "context={KEY: ...}"


@dataclass
class RunState:
    run: Run = field(default_factory=Run)
    store: MemoryStore | None = None  # that of the run's session, if it is ours
    asked: list[str] = field(default_factory=list)  # the user's messages that the session has given or taken
    captured: list[str] = field(default_factory=list)  # those of the turn that the hooks have stored


_states: dict[int, RunState] = {}
_latest: ContextVar[RunState | None] = ContextVar("memory_interop.openai_agents", default=None)


def state_of(context: Context) -> RunState:
    # The usage is the one object that all of a run's contexts share, its tools' too.
    key = id(context.usage)
    if key not in _states:
        _states[key] = RunState()
        weakref.finalize(context.usage, _states.pop, key, None)
    return _states[key]


def session_holding(said: list[Message], space: str | None) -> str | None:
    """The id of the session that gave this history. For the filter, which has no run to ask.

    The asyncio task's latest session may be an earlier run's, so its space and messages must match.
    """
    state = _latest.get()
    if state and state.run.space == space and asked_in(said)[: len(state.asked)] == state.asked:
        return state.run.session_id
    return None


def said_in(items: list[Any]) -> list[Message]:
    return spoken_only({"role": item.get("role"), "content": message_text(item.get("content"))} for item in items)


def asked_in(said: list[Message]) -> list[str]:
    return [message["content"] for message in said if message["role"] == "user"]


def join(context: Context | None, store: MemoryStore, session_id: str) -> RunState | None:
    """Tells the run where its session is kept. Returns its state, unless the session is not the top-level run's."""
    if context is None:
        return None
    state = state_of(context)
    if state.store is not store:
        if isinstance(context, ToolContext) and state.run.space:
            return None  # the session of an agent that a tool runs
        state.store, state.run = store, Run(store.space_name, False, session_id)
    _latest.set(state)
    return state
