"""For `memory.manager_class`."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, ParamSpec, Self, TypedDict, TypeVar, Unpack

from deerflow.agents.memory import manager as host  # type: ignore[import-not-found, unused-ignore]

from ...model.checks import check_count
from ...model.conflicts import VersionConflict
from ...model.errors import InvalidInput, MemoryInteropError, NotFound
from ..common.concurrency import threaded
from .conversation import KeepHidden, add_thread
from .document import Documents, Json

P = ParamSpec("P")
R = TypeVar("R")

_HOST_SETTINGS = ("storage_path", "failure_policy")


class Owner(TypedDict, total=False):
    """The keywords with which DeerFlow says whose memory it means."""

    user_id: str | None
    agent_name: str | None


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

    _documents: Documents
    _max_tokens: int
    _keep_hidden: KeepHidden | None

    @classmethod
    def from_config(cls, backend_config: Json, *, mode: Any = "middleware", **host_hooks: Any) -> Self:
        manager: Self = cls.model_validate({"backend_config": backend_config, "mode": mode})
        settings = {name: item for name, item in manager.backend_config.items() if name not in _HOST_SETTINGS}
        manager._max_tokens = check_count(settings.pop("max_tokens", 2000), "max_tokens")
        manager._keep_hidden = host_hooks.get("should_keep_hidden_message")
        manager._documents = Documents(**settings)
        return manager

    @_in_hosts_errors
    def add(self, thread_id: str, messages: list[Any], *, trace_id: str | None = None, **owner: Unpack[Owner]) -> None:
        add_thread(self._documents.of(**owner), thread_id, messages, self._keep_hidden)

    @_in_hosts_errors
    def get_context(self, user_id: str | None, *, agent_name: str | None = None, thread_id: str | None = None) -> str:
        return self._documents.of(user_id, agent_name).context(self._max_tokens, thread_id)

    @_in_hosts_errors
    def search(self, query: str, top_k: int = 5, *, category: str | None = None, **owner: Unpack[Owner]) -> list[Json]:
        return self._documents.of(**owner).search(query, top_k, category)

    @_in_hosts_errors
    def get_memory(self, **owner: Unpack[Owner]) -> Json:
        return self._documents.of(**owner).read()

    reload_memory = get_memory  # nothing is cached

    @_in_hosts_errors
    def clear_memory(self, **owner: Unpack[Owner]) -> Json:
        self._documents.of(**owner).clear(every_agent=owner.get("agent_name") is None)
        return self.get_memory(**owner)

    @_in_hosts_errors
    def import_memory(self, memory_data: Json, **owner: Unpack[Owner]) -> Json:
        self._documents.of(**owner).write(memory_data)
        return self.get_memory(**owner)

    @_in_hosts_errors
    def create_fact(
        self, content: str, category: str = "context", confidence: float = 0.5, **owner: Unpack[Owner]
    ) -> tuple[Json, str | None]:
        id = self._documents.of(**owner).create_fact(content, category, confidence)
        return self.get_memory(**owner), id

    @_in_hosts_errors
    def update_fact(
        self,
        fact_id: str,
        content: str | None = None,
        category: str | None = None,
        confidence: float | None = None,
        **owner: Unpack[Owner],
    ) -> Json:
        self._documents.of(**owner).update_fact(fact_id, content, category, confidence)
        return self.get_memory(**owner)

    @_in_hosts_errors
    def delete_fact(self, fact_id: str, **owner: Unpack[Owner]) -> Json:
        self._documents.of(**owner).delete_fact(fact_id)
        return self.get_memory(**owner)

    # The inherited async methods would block the event loop.
    aadd = threaded(add)
    aget_context = threaded(get_context)
    asearch = threaded(search)

    def close(self) -> None:
        self._documents.store.close()

    @property
    def documents(self) -> Documents:
        """For the middleware, which shares this store."""
        return self._documents
