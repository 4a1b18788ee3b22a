"""For `memory.manager_class`."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any, ClassVar, ParamSpec, Self, TypeVar

from deerflow.agents.memory import manager as host  # type: ignore[import-not-found, unused-ignore]

from ...model.checks import check_count
from ...model.conflicts import VersionConflict
from ...model.errors import InvalidInput, MemoryInteropError, NotFound
from ...store.stores import MemoryStore
from ..common.spaces import USER_SPACE, SpaceTemplate
from . import DeerFlowAdapter
from .conversation import KeepHidden, add_thread
from .document import Document, Json
from .users import user_view

P = ParamSpec("P")
R = TypeVar("R")

_HOST_SETTINGS = ("storage_path", "failure_policy")


def _in_hosts_errors(method: Callable[P, R]) -> Callable[P, R]:
    """DeerFlow's failure policy and status codes go by its own error classes."""

    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except (InvalidInput, NotFound):
            raise  # already the ValueError and the KeyError that it expects
        except VersionConflict as error:
            raise host.MemoryConflictError(str(error)) from error
        except MemoryInteropError as error:
            raise host.MemoryManagerError(str(error)) from error

    return call


class MemoryManager(host.MemoryManager):  # type: ignore[misc, unused-ignore]
    """`backend_config` takes `space` (a template), `max_tokens`, and `MemoryStore`'s settings."""

    supports_search: ClassVar[bool] = True

    _opened: MemoryStore
    _template: SpaceTemplate
    _max_tokens: int
    _keep_hidden: KeepHidden | None

    @classmethod
    def from_config(cls, backend_config: Json, *, mode: Any = "middleware", **host_hooks: Any) -> Self:
        manager: Self = cls.model_validate({"backend_config": backend_config, "mode": mode})
        settings = {name: item for name, item in manager.backend_config.items() if name not in _HOST_SETTINGS}
        manager._template = SpaceTemplate(settings.pop("space", USER_SPACE))
        manager._max_tokens = check_count(settings.pop("max_tokens", 2000), "max_tokens")
        manager._keep_hidden = host_hooks.get("should_keep_hidden_message")
        manager._opened = MemoryStore(space=None, **settings)
        return manager

    @_in_hosts_errors
    def add(
        self,
        thread_id: str,
        messages: list[Any],
        *,
        agent_name: str | None = None,
        user_id: str | None = None,
        trace_id: str | None = None,
    ) -> None:
        add_thread(self._document(user_id, agent_name), thread_id, messages, self._keep_hidden)

    @_in_hosts_errors
    def get_context(self, user_id: str | None, *, agent_name: str | None = None, thread_id: str | None = None) -> str:
        return self._document(user_id, agent_name).context(self._max_tokens, thread_id)

    @_in_hosts_errors
    def search(
        self,
        query: str,
        top_k: int = 5,
        *,
        user_id: str | None = None,
        agent_name: str | None = None,
        category: str | None = None,
    ) -> list[Json]:
        return self._document(user_id, agent_name).search(query, top_k, category)

    @_in_hosts_errors
    def get_memory(self, *, user_id: str | None = None, agent_name: str | None = None) -> Json:
        return self._document(user_id, agent_name).read()

    reload_memory = get_memory  # nothing is cached

    @_in_hosts_errors
    def clear_memory(self, *, user_id: str | None = None, agent_name: str | None = None) -> Json:
        document = self._document(user_id, agent_name)
        document.clear(every_agent=agent_name is None)
        return document.read()

    @_in_hosts_errors
    def import_memory(self, memory_data: Json, *, user_id: str | None = None, agent_name: str | None = None) -> Json:
        document = self._document(user_id, agent_name)
        document.write(memory_data)
        return document.read()

    @_in_hosts_errors
    def create_fact(
        self,
        content: str,
        category: str = "context",
        confidence: float = 0.5,
        *,
        agent_name: str | None = None,
        user_id: str | None = None,
    ) -> tuple[Json, str | None]:
        document = self._document(user_id, agent_name)
        id = document.create_fact(content, category, confidence)
        return document.read(), id

    @_in_hosts_errors
    def update_fact(
        self,
        fact_id: str,
        content: str | None = None,
        category: str | None = None,
        confidence: float | None = None,
        *,
        agent_name: str | None = None,
        user_id: str | None = None,
    ) -> Json:
        document = self._document(user_id, agent_name)
        document.update_fact(fact_id, content, category, confidence)
        return document.read()

    @_in_hosts_errors
    def delete_fact(self, fact_id: str, *, agent_name: str | None = None, user_id: str | None = None) -> Json:
        document = self._document(user_id, agent_name)
        document.delete_fact(fact_id)
        return document.read()

    # The inherited async methods would block the event loop.
    async def aadd(self, *args: Any, **options: Any) -> None:
        await asyncio.to_thread(self.add, *args, **options)

    async def aget_context(self, *args: Any, **options: Any) -> str:
        return await asyncio.to_thread(self.get_context, *args, **options)

    async def asearch(self, *args: Any, **options: Any) -> list[Json]:
        return await asyncio.to_thread(self.search, *args, **options)

    def close(self) -> None:
        self._opened.close()

    def _document(self, user_id: str | None, agent_name: str | None) -> Document:
        return Document(user_view(DeerFlowAdapter(self._opened).store, self._template, user_id), agent_name)
