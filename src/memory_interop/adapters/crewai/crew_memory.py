"""CrewAI's `Memory`, extended to tell its storage who is saving or recalling."""

import inspect
import logging
import re
from concurrent.futures import Future
from typing import Any, Literal

from crewai.memory.types import MemoryMatch, MemoryRecord
from crewai.memory.unified_memory import Memory
from crewai.memory.utils import join_scope_paths

from ..common.concurrency import threaded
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
            self._storage.finish_task(content)
        extracted = _Extracted(super().extract_memories(content))
        # `Agent.kickoff` names its role only here, and passes this list on. A second match would be the user's text.
        if extracted and content.startswith("Input: ") and len(roles := _KICKOFF_ROLE.findall(content)) == 1:
            extracted.role = roles[0]
        return extracted

    def remember(self, *args: Any, **kwargs: Any) -> MemoryRecord | None:
        given = inspect.signature(super().remember).bind(*args, **kwargs).arguments
        with during(_saving(given)):
            return super().remember(**given)

    def remember_many(self, *args: Any, **kwargs: Any) -> list[MemoryRecord]:
        given = inspect.signature(super().remember_many).bind(*args, **kwargs).arguments
        given["agent_role"] = given.get("agent_role") or getattr(given["contents"], "role", None)
        has_details = any(map(given.get, ("categories", "metadata", "source", "private")))
        if not (self.read_only or has_details) and given.get("importance") is None:
            # This is how a task's result is saved, and a result often repeats what was recalled for the task.
            where = f"{self.root_scope or ''}/{given.get('scope') or ''}"
            given["contents"] = [content for content in given["contents"] if not self._storage.holds(content, where)]
        with during(_saving(given)):
            return super().remember_many(**given)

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
                notes = self._storage.start_task(query, join_scope_paths(self.root_scope, scope), categories)
                return [MemoryMatch(record=MemoryRecord(content=str(text)), score=1.0) for text in notes if text]
            return super().recall(query, scope, categories, limit, "shallow", source, include_private)

    aextract_memories = threaded(extract_memories)
    aremember = threaded(remember)
    aremember_many = threaded(remember_many)
    arecall = threaded(recall)

    def _on_save_done(self, future: Future[Any]) -> None:
        # CrewAI only emits an event, which is not printed unless the crew is verbose.
        if not future.cancelled() and (error := future.exception()):
            _log.error("CrewAI could not save a memory: %s", error)
        super()._on_save_done(future)


def _saving(arguments: dict[str, Any]) -> Saving:
    return Saving(arguments.get("agent_role"), arguments.get("source"), arguments.get("private", False))
