"""Who is saving or recalling. CrewAI does not tell its storage, but it does carry context variables to it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from itertools import islice
from typing import NamedTuple

from crewai.events.base_events import BaseEvent
from crewai.events.event_bus import crewai_event_bus
from crewai.events.event_context import get_current_parent_id

from ..common.concurrency import bound


class Saving(NamedTuple):
    role: str | None
    source: str | None
    private: bool


class Recalling(NamedTuple):
    source: str | None
    include_private: bool


_call: ContextVar[Saving | Recalling | None] = ContextVar("memory_interop.crewai", default=None)


def during(call: Saving | Recalling) -> AbstractContextManager[None]:
    return bound(_call, call)


def current_call() -> Saving | Recalling | None:
    """A copied agent wraps our storage in a stock `Memory`, and then only CrewAI's events show that it is saving."""
    call = _call.get()
    if call is None and any(event.type == "memory_save_started" for event in _enclosing_events()):
        return Saving(None, None, False)
    return call


def is_preparing_task() -> bool:
    """Whether CrewAI itself is recalling, for the prompt of a task. A tool or the application wants records."""
    return any(event.type == "memory_retrieval_started" for event in islice(_enclosing_events(), 1))


def saving_role() -> str:
    """The role that the caller gave, or else that of the agent at work: the save tool gives none."""
    call = _call.get()
    roles = [call.role if isinstance(call, Saving) else None, *map(_role_in, _enclosing_events())]
    return " ".join(next(filter(None, roles), "").split())  # a role written in YAML ends in a newline


def _role_in(event: BaseEvent) -> str | None:
    return event.agent_role or getattr(getattr(event, "agent", None), "role", None)


def _enclosing_events() -> Iterator[BaseEvent]:
    state, id = crewai_event_bus.runtime_state, get_current_parent_id()
    while state is not None and id and (node := state.event_record.get(id)):
        yield node.event
        id = node.event.parent_event_id
