"""For `memory.backend_config.storage_class`, under which DeerFlow's own backend still extracts the facts."""

from collections.abc import Mapping, Sequence
from typing import Any

from deerflow.agents.memory.backends.deermem.deermem.core import storage as host  # type: ignore[import-not-found, unused-ignore]

from ...model.conflicts import VersionConflict
from .document import Documents, Json


class MemoryStorage(host.MemoryStorage):  # type: ignore[misc, unused-ignore]
    """DeerFlow passes on no settings that it does not know, so the store's come from the environment or its file."""

    def __init__(self, config: Any) -> None:
        self._max_facts: int = config.max_facts
        self._documents = Documents()

    def load(self, agent_name: str | None = None, *, user_id: str | None = None) -> Json:
        # DeerFlow evicts facts above its cap. Shared ones take half of the free room, so as not to push out its own.
        return self._documents.of(user_id, agent_name).read(lambda own: max(self._max_facts - own, 0) // 2)

    reload = load  # nothing is cached

    def save(
        self,
        memory_data: Json,
        agent_name: str | None = None,
        *,
        user_id: str | None = None,
        expected_revision: int | None = None,
    ) -> bool:
        try:
            self._documents.of(user_id, agent_name).write(memory_data, expected_revision=expected_revision)
        except VersionConflict:
            return False  # on which DeerFlow loads the document again, or reports the failure
        return True

    def clear_all(self, *, user_id: str | None = None) -> Json:
        self._documents.of(user_id, None).clear(every_agent=True)
        return self.load(user_id=user_id)

    def search_facts(
        self,
        query: str,
        *,
        scopes: Sequence[Mapping[str, str | None]],
        top_k: int = 10,
        mode: str = "hybrid",
        filters: Mapping[str, Any] | None = None,
    ) -> list[Json]:
        documents = (self._documents.of(scope["userId"], scope["agentName"]) for scope in scopes)
        facts = [fact for each in documents for fact in each.search(query, top_k, (filters or {}).get("category"))]
        return [{"fact": fact, "score": fact["score"]} for fact in sorted(facts, key=lambda f: -f["score"])[:top_k]]

    def close(self) -> None:
        self._documents.store.close()
