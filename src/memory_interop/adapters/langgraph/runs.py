"""The user and the thread of the LangGraph run that is in progress."""

from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.runtime import Runtime

from ...model.errors import InvalidInput
from ..common.runs import Run, Users, one_space
from ..common.spaces import id_text
from .saver import Saver
from .store import Store

calling: ContextVar[Run | None] = ContextVar("memory_interop.langgraph", default=None)
"""The middleware's run, for as long as one of its agent's tools is being called."""

_EXAMPLE = "context={KEY: ...}, or the config {'configurable': {KEY: ...}}"


def current_run(users: Users, *, fixed: bool = False) -> Run:
    """As `users`, the middleware and the graph's checkpointer name it. They must agree."""
    config, outer = ensure_config(), calling.get() or Run()
    asked, saver = config["configurable"], saver_of(config)
    runtime: Any = next((item for item in asked.values() if isinstance(item, Runtime)), Runtime())
    thread = outer.session_id if asked.get("thread_id") is None else id_text(asked["thread_id"], "thread_id")
    named = one_space(
        users.space(_EXAMPLE, runtime.context, asked),
        outer.space if outer.per_user else None,
        saver.store_for(config).space_name if saver and saver.users.key else None,
    )
    if named is None and not fixed and isinstance(runtime.store, Store) and runtime.store.router.is_per_user:
        raise InvalidInput(
            "This graph's store keeps each user apart, and nothing tells the memory's tools or middleware who the "
            "user is. Give them space_key='user_id', or the key under which the run has the user's id."
        )
    if named is None:
        return Run(outer.space or (saver.store.space_name if saver else None), False, thread)
    return Run(named, True, thread)


def saver_of(config: RunnableConfig) -> Saver | None:
    saver = config["configurable"].get(CONFIG_KEY_CHECKPOINTER)
    return saver if isinstance(saver, Saver) else None
