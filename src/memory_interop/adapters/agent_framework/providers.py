"""The context provider and the history provider."""

import asyncio
import functools
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from agent_framework import (
    AgentSession,
    ContextProvider,
    FunctionInvocationContext,
    HistoryProvider,
    Message,
    SessionContext,
    SupportsAgentRun,
)

from ...model.checks import check_name
from ...model.results import Memory
from ...store.stores import MemoryStore
from ...store.views import in_space
from ..common.concurrency import bound
from ..common.runs import UNCHOSEN, Run, Users, is_same_store, one_space, view_for
from ..common.transcript import OPEN_SESSIONS, Codec, Transcript
from ..common.turns import Turns, spoken_only


def _to_message(message: Message) -> dict[str, Any]:
    results = [part.result for part in message.contents if part.type == "function_result"]
    texts = [text for text in (message.text, *results) if text and isinstance(text, str)]
    return {"role": message.role, "content": "\n".join(texts), "name": message.author_name}


def _from_memory(memory: Memory) -> Message:
    role = memory.context["role"]
    origin = {"source_framework": memory.source_framework}
    return Message("user" if role == "tool" else role, [memory.text], additional_properties=origin)


def _has_id(dumped: dict[str, Any]) -> bool:
    return bool(dumped.get("message_id"))


_CODEC = Codec[Message](lambda message: message.to_dict(), Message.from_dict, _to_message, _from_memory, _has_id)

_EXAMPLE = "a session whose state has it: session.state[KEY] = ..."

_space: ContextVar[str | None] = ContextVar("memory_interop.agent_framework", default=None)
"""For the history provider's methods, which are not given the session."""

_runs: WeakKeyDictionary[AgentSession, Run] = WeakKeyDictionary()
"""Each session's latest run, for its tools. Not in the session's state, which a client may supply."""


class SharedHistoryProvider(HistoryProvider):
    """Keeps each session's messages in a memory-interop store."""

    def __init__(self, store: MemoryStore, users: Users, agent_id: str, source_id: str, **options: Any) -> None:
        super().__init__(source_id, **options)
        self.store = store
        self.users = users
        check_name(agent_id, "agent_id")
        self._open = functools.lru_cache(OPEN_SESSIONS)(
            lambda space, id: Transcript(in_space(store, space), id, _CODEC, agent_id)
        )

    async def before_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        with bound(_space, _view(self, agent, session).space_name):
            await super().before_run(agent=agent, session=session, context=context, state=state)

    async def after_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        with bound(_space, _view(self, agent, session).space_name):
            await super().after_run(agent=agent, session=session, context=context, state=state)

    async def get_messages(
        self, session_id: str | None, *, state: dict[str, Any] | None = None, **kwargs: Any
    ) -> list[Message]:
        return await asyncio.to_thread(self._transcript(session_id).items)

    async def save_messages(
        self, session_id: str | None, messages: Sequence[Message], *, state: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        is_in_run = _space.get() is not None
        await asyncio.to_thread(self._transcript(session_id).merge, messages, may_be_retry=not is_in_run)

    async def clear(self, session_id: str | None) -> None:
        """Empties a session. Its own messages are deleted and keep their history; other frameworks' are hidden."""
        await asyncio.to_thread(self._transcript(session_id).clear)

    def _transcript(self, session_id: str | None) -> Transcript[Message]:
        space = _space.get() or self.users.space("none here: use adapter.space(user_id).history_provider()")
        return self._open(space or self.store.require_space(), "default" if session_id is None else session_id)


class SharedContextProvider(ContextProvider):
    """Stores each turn in a memory-interop store, and gives the model the profile and what it recalls."""

    def __init__(self, store: MemoryStore, users: Users, turns: Turns, source_id: str) -> None:
        super().__init__(source_id)
        self.store = store
        self.users = users
        self._turns = turns
        self._history = SharedHistoryProvider(store, users, turns.agent_id, source_id)

    async def before_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        view = _view(self, agent, session)
        if not (new := spoken_only(map(_to_message, context.input_messages))):
            return  # an approval, for example
        said = [*spoken_only(map(_to_message, context.get_messages())), *new]
        at_service = bool(context.service_session_id)  # which keeps the history, and the profile in it
        comes_later = any(
            isinstance(each, HistoryProvider) and each.load_messages and each.source_id not in context.context_messages
            for each in _providers(agent)
        )
        has_history = at_service or (comes_later and bool(state.get("has_run") or self._histories(agent, session)))
        notes = await asyncio.to_thread(self._turns.notes, view, context.session_id, said, has_history=has_history)
        if notes.profile and not (at_service and state.get("has_run")):
            source, others = f"{self.source_id}_profile", dict(context.context_messages)
            context.context_messages.clear()  # they are sent in the order of their sources
            context.extend_messages(source, [Message("user", [str(notes.profile)])])
            context.context_messages.update(others)
        if notes.recalled:
            context.extend_messages(self, [Message("user", [str(notes.recalled)])])

    async def after_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        state["has_run"] = True
        if self._turns.saves and not self._histories(agent, session):
            turn = context.get_messages(sources=set(), include_input=True, include_response=True)
            with bound(_space, _view(self, agent, session).space_name):
                await self._history.save_messages(context.session_id, turn)

    def _histories(self, agent: SupportsAgentRun, session: AgentSession) -> list[SharedHistoryProvider]:
        """The agent's providers that already store its turns here."""
        view = _view(self, agent, session)
        histories = (each for each in _providers(agent) if isinstance(each, SharedHistoryProvider))
        return [each for each in histories if is_same_store(_view(each, agent, session), view)]


def run_of(context: FunctionInvocationContext | None, users: Users) -> Run:
    """For a tool: as `users` and the agent's providers name it."""
    session = context.session if context else None
    run = _runs.get(session, Run(session_id=session.session_id)) if session else Run()
    return run.of_user(users.space(_EXAMPLE, session and session.state))


def _view(
    provider: SharedHistoryProvider | SharedContextProvider, agent: SupportsAgentRun, session: AgentSession
) -> MemoryStore:
    """The provider's store for this run. The agent's history follows the user too, if any provider names one."""
    ours = [each for each in _providers(agent) if isinstance(each, SharedHistoryProvider | SharedContextProvider)]
    user = one_space(*(each.users.space(_EXAMPLE, session.state) for each in (provider, *ours)))
    spaces = {each.store.space_name for each in (provider, *ours)}
    _runs[session] = Run(user or (spaces.pop() if len(spaces) == 1 else None), user is not None, session.session_id)
    is_own = provider.users.key or isinstance(provider, SharedHistoryProvider)
    return view_for(provider.store, Run(user, True) if is_own or provider.store.space_name in UNCHOSEN else Run())


def _providers(agent: SupportsAgentRun) -> Sequence[ContextProvider]:
    return getattr(agent, "context_providers", ())
