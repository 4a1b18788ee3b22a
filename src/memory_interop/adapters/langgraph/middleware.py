"""Middleware for LangChain's `create_agent`: capture, the profile and recall."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.runnables import ensure_config
from langgraph.prebuilt.tool_node import ToolCallRequest

from ...model.errors import InvalidInput
from ...store.stores import MemoryStore
from ..common.concurrency import bound
from ..common.langchain import all_spoken
from ..common.runs import Run, Users, is_same_store, view_for
from ..common.turns import Message, Notes, Turns, after_prompt, this_turn
from .runs import calling, current_run, saver_of


class NotesMiddleware(AgentMiddleware[Any, Any]):
    """Adds `notes` to each request to the model. They never enter the state or a checkpoint."""

    def notes(self, request: ModelRequest[Any]) -> Notes:
        raise NotImplementedError

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        return handler(self._with_notes(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        return await handler(await asyncio.to_thread(self._with_notes, request))

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _with_notes(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        messages = list(request.messages)
        for place, text in self.notes(request).insertions(roles_of(messages)):
            messages.insert(place, HumanMessage(text))
        return request.override(messages=messages)


class MemoryMiddleware(NotesMiddleware):
    def __init__(self, store: MemoryStore, users: Users, turns: Turns) -> None:
        super().__init__()
        self._store = store
        self._users = users
        self._turns = turns

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        with bound(calling, self._run(request.state)[1]):
            return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        with bound(calling, (await asyncio.to_thread(self._run, request.state))[1]):
            return await handler(request)

    def after_agent(self, state: Any, runtime: Any) -> None:
        # Not after the model: other middleware may still redact or replace the reply.
        self._capture(state)

    def notes(self, request: ModelRequest[Any]) -> Notes:
        view, run = self._capture(request.state)
        end = after_prompt(roles_of(request.messages))
        # A summary can take the place of the prompt in the middle of a long turn.
        said = _said(request.messages[:end]) or all_spoken(request.messages[:end][-1:])
        return self._turns.notes(view, run.session_id, said, again=end < len(request.messages))

    def _run(self, state: Mapping[str, Any]) -> tuple[MemoryStore, Run]:
        run = current_run(self._users)
        view = view_for(self._store, run)
        session_id = run.session_id or self._turns.find_session(view, _said(state["messages"]))
        return view, Run(view.space_name, run.per_user, session_id)

    def _capture(self, state: Mapping[str, Any]) -> tuple[MemoryStore, Run]:
        view, run = self._run(state)
        # When a tool runs an agent, a model wrote the prompt, so it is not stored as the user's.
        if not self._is_checkpointed(view) and calling.get() is None and not _is_in_tool():
            self._turns.save(view, str(run.session_id), this_turn(_said(state["messages"])))
        return view, run

    def _is_checkpointed(self, view: MemoryStore) -> bool:
        """Whether the graph's checkpointer makes these messages readable in this space."""
        config = ensure_config()
        saver = saver_of(config)
        if saver is None or not (saver.exposed is None or "messages" in saver.exposed):
            return False
        store = saver.store_for(config)
        if store.space_name != view.space_name:
            raise InvalidInput(
                "The middleware keeps each user apart, and the checkpointer would show all their messages in one "
                "space. Give the checkpointer the same space_key, or expose=False."
            )
        return is_same_store(store, view)


def roles_of(messages: Sequence[AnyMessage]) -> list[str]:
    return ["user" if isinstance(each, HumanMessage) else getattr(each, "type", "") for each in messages]


def _said(messages: Sequence[AnyMessage]) -> list[Message]:
    real = (each for each in messages if getattr(each, "additional_kwargs", {}).get("lc_source") != "summarization")
    return all_spoken(real)


def _is_in_tool() -> bool:
    namespace = ensure_config()["configurable"].get("checkpoint_ns", "")
    return any(part.startswith("tools:") for part in namespace.split("|")[:-1])
