"""For `extensions.middlewares`, through which DeerFlow's model is sent what is recalled for each message."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any

from deerflow.agents.memory import get_memory_manager  # type: ignore[import-not-found, unused-ignore]
from deerflow.config.memory_config import get_memory_config  # type: ignore[import-not-found, unused-ignore]
from deerflow.runtime.user_context import resolve_runtime_user_id  # type: ignore[import-not-found, unused-ignore]
from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.runnables import ensure_config

from ...store.stores import MemoryStore
from ..common.spaces import SpaceTemplate
from ..common.turns import PROFILE_TOKENS, Turns
from ..langgraph.middleware import after_prompt, with_notes
from . import DeerFlowAdapter
from .conversation import add_thread, said_in
from .document import Document
from .manager import MemoryManager
from .users import user_view


class MemoryMiddleware(AgentMiddleware[Any, Any]):
    """It uses the configured store, or that of our memory manager, which then gives the profile."""

    name = "memory_interop"  # DeerFlow has a MemoryMiddleware of its own

    def __init__(self) -> None:
        super().__init__()
        self._turns = functools.cache(lambda agent_id, tokens: Turns(agent_id, {"profile_tokens": tokens}))

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        return handler(self._with_notes(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        return await handler(await asyncio.to_thread(self._with_notes, request))

    def after_agent(self, state: Any, runtime: Any) -> None:
        run = _run(runtime)
        # A subagent's prompt is a model's. The manager may store the same messages, but each id is stored once.
        if run.get("thread_id") and not run.get("is_subagent"):
            add_thread(_document(runtime), run["thread_id"], state["messages"], None)

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _with_notes(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        run, document = _run(request.runtime), _document(request.runtime)
        has_profile = _manager() and get_memory_config().injection_enabled and not run.get("is_subagent")
        turns = self._turns(document.agent_id, 0 if has_profile else PROFILE_TOKENS)
        messages = request.state["messages"]  # in the request, other middleware has wrapped the user's text
        said, again = list(said_in(messages, None)), after_prompt(messages) < len(messages)
        notes = turns.notes(document.store, run.get("thread_id"), said, again=again, filter=document.visible)
        return with_notes(request, notes)


def _run(runtime: Any) -> dict[str, Any]:
    return {**ensure_config()["configurable"], **(runtime.context or {})}


def _manager() -> MemoryManager | None:
    manager = get_memory_manager() if get_memory_config().enabled else None
    return manager if isinstance(manager, MemoryManager) else None


def _document(runtime: Any) -> Document:
    user_id, agent_name = resolve_runtime_user_id(runtime), _run(runtime).get("agent_name")
    if manager := _manager():
        return manager._document(user_id, agent_name)
    return Document(user_view(_configured(), SpaceTemplate(), user_id), agent_name)


@functools.cache
def _configured() -> DeerFlowAdapter:
    """DeerFlow makes a middleware for each run, and never closes one."""
    return DeerFlowAdapter(MemoryStore(space=None))
