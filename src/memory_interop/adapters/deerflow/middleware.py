"""For `extensions.middlewares`, through which DeerFlow's model is sent what is recalled for each message."""

import functools
from typing import Any

from deerflow.agents.memory import get_memory_manager  # type: ignore[import-not-found, unused-ignore]
from deerflow.config.memory_config import get_memory_config  # type: ignore[import-not-found, unused-ignore]
from deerflow.runtime.user_context import resolve_runtime_user_id  # type: ignore[import-not-found, unused-ignore]
from langchain.agents.middleware import ModelRequest
from langchain_core.runnables import ensure_config

from ..common.turns import PROFILE_TOKENS, Notes, Turns, after_prompt
from ..langgraph.middleware import NotesMiddleware, roles_of
from .conversation import add_thread, said_in
from .document import Document, Documents
from .manager import MemoryManager

_configured = functools.cache(Documents)  # DeerFlow makes a middleware for each run, and never closes one


class MemoryMiddleware(NotesMiddleware):
    """It uses the configured store, or that of our memory manager, which then gives the profile."""

    name = "memory_interop"  # DeerFlow has a MemoryMiddleware of its own

    def __init__(self) -> None:
        super().__init__()
        self._turns = functools.cache(lambda agent_id, tokens: Turns(agent_id, {"profile_tokens": tokens}))

    def after_agent(self, state: Any, runtime: Any) -> None:
        run = _run(runtime)
        # A model wrote a subagent's prompt. The manager may store the same messages, but each id is stored once.
        if run.get("thread_id") and not run.get("is_subagent"):
            add_thread(_document(runtime), run["thread_id"], state["messages"], None)

    def notes(self, request: ModelRequest[Any]) -> Notes:
        run, document = _run(request.runtime), _document(request.runtime)
        has_profile = _manager() and get_memory_config().injection_enabled and not run.get("is_subagent")
        turns = self._turns(document.agent_id, 0 if has_profile else PROFILE_TOKENS)
        messages = request.state["messages"]  # in the request, other middleware has wrapped the user's text
        said, again = list(said_in(messages, None)), after_prompt(roles_of(messages)) < len(messages)
        return turns.notes(document.store, run.get("thread_id"), said, again=again, filter=document.visible)


def _run(runtime: Any) -> dict[str, Any]:
    return {**ensure_config()["configurable"], **(runtime.context or {})}


def _manager() -> MemoryManager | None:
    manager = get_memory_manager() if get_memory_config().enabled else None
    return manager if isinstance(manager, MemoryManager) else None


def _document(runtime: Any) -> Document:
    documents = manager.documents if (manager := _manager()) else _configured()
    return documents.of(resolve_runtime_user_id(runtime), _run(runtime).get("agent_name"))
