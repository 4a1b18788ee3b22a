"""CrewAI's `Memory`, telling its storage what the stock one keeps to itself."""

import asyncio
import logging
import re
from concurrent.futures import Future
from typing import Any, Literal

from crewai.memory.types import MemoryMatch, MemoryRecord
from crewai.memory.unified_memory import Memory
from crewai.memory.utils import join_scope_paths

from .calls import Recalling, Saving, during, is_preparing_task
from .storage import Storage

_log = logging.getLogger("memory_interop")
_KICKOFF_ROLE = re.compile(r"\nAgent: (.{1,200})\n+Result: ")


class _Extracted(list[str]):
    role: str | None = None


class CrewMemory(Memory):
    _storage: Storage

    def extract_memories(self, content: str) -> list[str]:
        if not self.read_only:
            self._storage.tasks.finish(content)
        extracted = _Extracted(super().extract_memories(content))
        # `Agent.kickoff` names its role only here, and passes this list on. A second match would be the user's text.
        if extracted and content.startswith("Input: ") and len(roles := _KICKOFF_ROLE.findall(content)) == 1:
            extracted.role = roles[0]
        return extracted

    def remember(
        self,
        content: str,
        scope: str | None = None,
        categories: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        importance: float | None = None,
        source: str | None = None,
        private: bool = False,
        agent_role: str | None = None,
        root_scope: str | None = None,
    ) -> MemoryRecord | None:
        with during(Saving(agent_role, source, private)):
            return super().remember(
                content, scope, categories, metadata, importance, source, private, agent_role, root_scope
            )

    def remember_many(
        self,
        contents: list[str],
        scope: str | None = None,
        categories: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        importance: float | None = None,
        source: str | None = None,
        private: bool = False,
        agent_role: str | None = None,
        root_scope: str | None = None,
    ) -> list[MemoryRecord]:
        agent_role = agent_role or getattr(contents, "role", None)
        if not (self.read_only or categories or metadata or source or private) and importance is None:
            # This is how a task's result is saved, and a result often repeats what was recalled for the task.
            where = f"{self.root_scope or ''}/{scope or ''}"
            contents = [content for content in contents if not self._storage.holds(content, where)]
        with during(Saving(agent_role, source, private)):
            return super().remember_many(
                contents, scope, categories, metadata, importance, source, private, agent_role, root_scope
            )

    def recall(
        self,
        query: str,
        scope: str | None = None,
        categories: list[str] | None = None,
        limit: int = 10,
        depth: Literal["shallow", "deep"] = "deep",
        source: str | None = None,
        include_private: bool = False,
    ) -> list[MemoryMatch]:
        """One search of the whole scope at either depth. CrewAI's deep flow skips scopes and hides a failed read."""
        with during(Recalling(source, include_private)):
            if is_preparing_task():
                self.drain_writes()
                notes = self._storage.notes(query, join_scope_paths(self.root_scope, scope), categories)
                return [MemoryMatch(record=MemoryRecord(content=str(text)), score=1.0) for text in notes if text]
            return super().recall(query, scope, categories, limit, "shallow", source, include_private)

    async def aextract_memories(self, content: str) -> list[str]:
        return await asyncio.to_thread(self.extract_memories, content)

    async def aremember(self, *args: Any, **kwargs: Any) -> MemoryRecord | None:
        return await asyncio.to_thread(self.remember, *args, **kwargs)

    async def aremember_many(self, *args: Any, **kwargs: Any) -> list[MemoryRecord]:
        return await asyncio.to_thread(self.remember_many, *args, **kwargs)

    async def arecall(self, *args: Any, **kwargs: Any) -> list[MemoryMatch]:
        return await asyncio.to_thread(self.recall, *args, **kwargs)

    def _on_save_done(self, future: Future[Any]) -> None:
        # CrewAI only emits an event, which a quiet crew shows to nobody.
        if not future.cancelled() and (error := future.exception()):
            _log.error("CrewAI could not save a memory: %s", error)
        super()._on_save_done(future)
