"""CrewAI's `StorageBackend`: its records as memories, and every other memory as a record that it can only read."""

import hashlib
import logging
import os
import threading
from collections import Counter
from datetime import UTC, datetime
from difflib import SequenceMatcher
from typing import Any, Self

from crewai.memory.types import MemoryRecord, ScopeInfo
from crewai.memory.utils import join_scope_paths, normalize_scope_path

from ...model.checks import MAX_TOP_K, SEARCHED_KINDS, brief
from ...model.errors import PermissionDenied
from ...model.filters import FilterSpec, all_of
from ...model.readable import readable_text, speaker_of
from ...model.results import Memory
from ...model.secrets import mask_secrets, mask_value
from ...store.stores import MemoryStore
from ...store.views import delete_all, framework_of, unrecorded
from ..common.concurrency import threaded
from ..common.recall import SHAREABLE, as_query, distinct_hits, shortened, unmasked
from ..common.turns import Notes, Turns, spoken_only
from .calls import Recalling, Saving, current_call, during, saving_role

_log = logging.getLogger("memory_interop")
_KEY_PREFIX = "crewai/"
_UNNAMED = "default"
_TURN = "crewai_turn"  # in the context of a task's messages: the memory that saved them
_OPEN_TASKS = 256
_IS_RECORD = {"key_prefix": _KEY_PREFIX, "context.crewai.scope": {"$exists": True}}
_PRIVATE_KIND = "document"  # which the other frameworks' recall does not search
_DIGEST_BYTES = 64
_BYTE_SCALE = 2.0**-40
_COMPARED_CHARACTERS = 500
_SHARED_CHARACTERS = 4000  # CrewAI puts whole records in its prompt


def carry_texts(texts: list[str]) -> list[list[float]]:
    """Stands in for CrewAI's embedder, whose output is all that a storage sees of a query.

    Each vector starts with a digest of its text, so that CrewAI drops only exact repeats from a batch. The text's bytes
    follow, scaled down until they do not affect the cosine.
    """
    return [
        [byte - 127.5 for byte in hashlib.shake_128(text.encode(errors="replace")).digest(_DIGEST_BYTES)]
        + [byte * _BYTE_SCALE for byte in as_query(text).encode(errors="replace")]
        for text in texts
    ]


def _carried_text(carrier: list[float]) -> str:
    return bytes(round(number / _BYTE_SCALE) for number in carrier[_DIGEST_BYTES:]).decode()


class Storage:
    """It reads the whole space, and changes only what was last written through CrewAI under its `name`."""

    def __init__(self, store: MemoryStore, name: str | None, turns: Turns, root_scope: str | None) -> None:
        self._turns = turns
        self._store = unrecorded(store)
        self._showing = store
        self._name = name or _UNNAMED
        self._writer = None if name else os.urandom(8).hex()  # tells apart the memories that have no name
        self._shared_scope = join_scope_paths(root_scope, "shared")
        self._own = {**_IS_RECORD, "source_framework": framework_of(store), "context.crewai.name": self._name}
        self._open_tasks: dict[str, str] = {}  # the session of each task that has no result yet, by its text
        self._lock = threading.Lock()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def save(self, records: list[MemoryRecord]) -> None:
        agent_id = self._saving_agent()
        with self._store.batch() as batch:
            for record in records:
                record.embedding = None  # it only carried the text, and the caller gets this record back
                batch.put(agent_id, **self._to_put(record, self._writer))

    def update(self, record: MemoryRecord) -> None:
        record.embedding = None
        memory = self._by_key(record.id, self._changeable())
        if memory is None:
            raise PermissionDenied(
                f"The record {brief(record.id)} was not last written by the CrewAI memory {self._name!r}, so that "
                "cannot change it. Use the store's correct()."
            )
        # Consolidation rebuilds a record without these two, which would make a private one public.
        record.source, record.private = memory.context["crewai"]["source"], memory.context["crewai"]["private"]
        put = self._to_put(record, memory.context["crewai"].get("writer"))
        # The caller was shown the record with its secrets masked.
        metadata, before = put["context"]["crewai"]["metadata"], memory.context["crewai"]["metadata"]
        shown = mask_value(before)
        metadata |= {key: before[key] for key in metadata.keys() & before if (key, metadata[key]) in shown.items()}
        put["value"] = unmasked(record.content, memory.text)
        self._store.put(memory.agent_id, **put, expires_at=memory.expires_at, expected_version=memory.version)

    def search(
        self,
        query_embedding: list[float],
        scope_prefix: str | None = None,
        categories: list[str] | None = None,
        metadata_filter: dict[str, Any] | None = None,
        limit: int = 10,
        min_score: float = 0.0,
    ) -> list[tuple[MemoryRecord, float]]:
        query = _carried_text(query_embedding)
        if limit <= 0 or not query:
            return []
        # A message that only repeats the query, such as an earlier run's task, is left out.
        filter = all_of(self._visible(scope_prefix), _in_any(categories), {"$not": {"kind": "episodic", "text": query}})
        top_k = MAX_TOP_K if metadata_filter else limit
        hits = distinct_hits(self._store, query, top_k, filter, kinds=(*SEARCHED_KINDS, _PRIVATE_KIND))
        records = ((hit, self._to_record(hit)) for hit in hits)
        found = [(hit, record) for hit, record in records if _has_metadata(record, metadata_filter)][:limit]
        if isinstance(current_call(), Saving):
            # CrewAI consolidates above a similarity that a search's score reaches only for the very same text.
            alike = [(record, max(hit.score, _likeness(query, record.content))) for hit, record in found]
            return sorted((pair for pair in alike if pair[1] >= min_score), key=lambda pair: -pair[1])
        found = [(hit, record) for hit, record in found if hit.score >= min_score]
        self._showing.record_read("search", [hit for hit, _ in found], query)
        return [(record, hit.score) for hit, record in found]

    def start_task(self, task: str, scope: str, categories: list[str] | None) -> Notes:
        """The profile and recall for a task. Messages have no scope, so a scoped task neither recalls nor saves any."""
        session_id, visible = os.urandom(16).hex(), all_of(self._visible(scope), _in_any(categories))
        if _under(scope) is None and not categories:
            visible = {"$or": [visible, {f"context.{_TURN}": {"$exists": True}}]}
            with self._lock:
                self._open_tasks[task] = session_id
                if len(self._open_tasks) > _OPEN_TASKS:
                    del self._open_tasks[next(iter(self._open_tasks))]
        new = all_of(visible, {"$not": {"kind": "episodic", "text": as_query(task)}})  # not an earlier run of it
        said = spoken_only([{"role": "user", "content": task}])
        return self._turns.notes(self._showing, session_id, said, filter=new)

    def finish_task(self, report: str) -> None:
        """Stores a task as a message. `report` is "Task: ..." or "Input: ...", then the agent and the result."""
        label, _, rest = report.partition(": ")
        with self._lock:
            reported = (each for each in self._open_tasks if rest.startswith(f"{each}\nAgent: "))
            if (task := max(reported, key=len, default=None)) is None:
                return
            session_id = self._open_tasks.pop(task)
        # A task's description is the application's text, so it gets a speaker other than the user. Its result is kept
        # only as the records that CrewAI extracts: a second copy would outlive their correction.
        said = spoken_only([{"role": "user", "content": task, "name": "task" if label == "Task" else None}])
        if label != "Task":
            said += spoken_only([{"role": "assistant", "content": rest[len(task) :].partition("\nResult: ")[2]}])
        saved_by = {"name": self._name, "writer": self._writer}
        self._turns.save(self._showing, session_id, [{**each, _TURN: saved_by} for each in said])

    def holds(self, content: str, scope: str) -> bool:
        """Whether a recall in that scope could return exactly this text."""
        with during(Recalling(None, False)):
            filter = self._visible(scope)
        query = as_query(content)
        return bool(query) and any(hit.text == content for hit in self._store.search(query, top_k=3, filter=filter))

    def delete(
        self,
        scope_prefix: str | None = None,
        categories: list[str] | None = None,
        record_ids: list[str] | None = None,
        older_than: datetime | None = None,
        metadata_filter: dict[str, Any] | None = None,
    ) -> int:
        wanted = all_of(self._changeable(), _under(scope_prefix), _in_any(categories))
        if record_ids is None:
            memories = list(self._store.query(wanted))
        else:
            memories = [memory for id in dict.fromkeys(record_ids) if (memory := self._by_key(id, wanted))]

        def fits(record: MemoryRecord) -> bool:
            is_old = older_than is None or record.created_at < _naive(older_than)
            return is_old and _has_metadata(record, metadata_filter)

        return delete_all(self._store, (memory for memory in memories if fits(self._to_record(memory))))

    def reset(self, scope_prefix: str | None = None) -> None:
        memories = self._store.query(all_of(self._own, _under(scope_prefix)))
        mine = [memory for memory in memories if self._writer in (None, memory.context["crewai"].get("writer"))]
        delete_all(self._store, mine)
        if _under(scope_prefix) is None:
            writer = {f"context.{_TURN}.writer": self._writer} if self._writer else {}
            delete_all(self._store, self._store.query({f"context.{_TURN}.name": self._name, **writer}))
        if len(mine) < len(memories):
            _log.warning(
                "The reset left the records that other CrewAI memories with no name saved (%d). "
                "To take those too, reset memory(name=%r).",
                len(memories) - len(mine),
                _UNNAMED,
            )

    def get_record(self, record_id: str) -> MemoryRecord | None:
        if not record_id:
            return None
        memory = self._by_key(record_id, _IS_RECORD) or self._store.get(id=record_id)
        return self._to_record(memory) if memory and memory.kind != "state" else None

    def list_records(self, scope_prefix: str | None = None, limit: int = 200, offset: int = 0) -> list[MemoryRecord]:
        page = self._showing.query(self._visible(scope_prefix), order_by="-created", limit=limit, offset=offset)
        return [self._to_record(memory) for memory in page]

    def get_scope_info(self, scope: str) -> ScopeInfo:
        path, records = normalize_scope_path(scope), self._all(scope)
        stem = f"{path.rstrip('/')}/"
        below = {record.scope.removeprefix(stem).partition("/")[0] for record in records if record.scope != path}
        return ScopeInfo(
            path=path,
            record_count=len(records),
            categories=sorted({category for record in records for category in record.categories}),
            oldest_record=min((record.created_at for record in records), default=None),
            newest_record=max((record.created_at for record in records), default=None),
            child_scopes=sorted(stem + child for child in below),
        )

    def list_scopes(self, parent: str = "/") -> list[str]:
        return self.get_scope_info(parent).child_scopes

    def list_categories(self, scope_prefix: str | None = None) -> dict[str, int]:
        return dict(Counter(category for record in self._all(scope_prefix) for category in record.categories))

    def count(self, scope_prefix: str | None = None) -> int:
        return self._store.count(self._visible(scope_prefix))

    asave = threaded(save)
    asearch = threaded(search)
    adelete = threaded(delete)

    def _all(self, scope: str | None) -> list[MemoryRecord]:
        return [self._to_record(memory) for memory in self._store.query(self._visible(scope))]

    def _by_key(self, record_id: str, filter: FilterSpec | None) -> Memory | None:
        return next(iter(self._store.query(all_of({"key": _KEY_PREFIX + record_id}, filter), limit=1)), None)

    def _changeable(self) -> FilterSpec:
        """A save's consolidation also stays among the records of its own source and privacy.

        With no name to tell two crews apart, it goes by the agent, so that a crew's next run still finds its records.
        """
        call = current_call()
        if not isinstance(call, Saving):
            return self._own
        alike = {**self._own, "context.crewai.private": call.private, "context.crewai.source": call.source}
        mine = [{"context.crewai.writer": self._writer}, {"agent_id": self._saving_agent()}]
        return {**alike, "$or": mine} if self._writer else alike

    def _saving_agent(self) -> str:
        return saving_role() or self._turns.agent_id

    def _visible(self, scope: str | None) -> FilterSpec | None:
        call = current_call()
        if isinstance(call, Saving):
            return all_of(self._changeable(), _under(scope))
        privacy: FilterSpec | None = None
        if call is not None and not call.include_private:
            mine = [] if call.source is None else [{"context.crewai.source": call.source}]
            privacy = {"$or": [{"context.crewai.private": False}, *mine]}
        records = all_of(_IS_RECORD, _under(scope), privacy)
        shared = {
            "$and": [{"$not": _IS_RECORD}, {f"context.{_TURN}": {"$exists": False}}, SHAREABLE],
            "kind": {"$in": SEARCHED_KINDS},
        }
        path = normalize_scope_path(scope or "/")
        if f"{self._shared_scope}/".startswith(f"{path.rstrip('/')}/"):
            return {"$or": [records, shared]}
        parent, _, framework = path.rpartition("/")
        if parent == self._shared_scope:
            return {"$or": [records, {**shared, "source_framework": framework}]}
        return records

    def _to_put(self, record: MemoryRecord, writer: str | None) -> dict[str, Any]:
        fields = record.model_dump(mode="json", exclude={"id", "content"}) | {"name": self._name, "writer": writer}
        return {
            "key": _KEY_PREFIX + record.id,
            "value": record.content,
            "context": {"crewai": fields | {"scope": normalize_scope_path(record.scope)}},
            "kind": _PRIVATE_KIND if record.private else "semantic",
        }

    def _to_record(self, memory: Memory) -> MemoryRecord:
        fields = memory.context.get("crewai")
        if memory.key.startswith(_KEY_PREFIX) and isinstance(fields, dict) and "scope" in fields:
            id = memory.key.removeprefix(_KEY_PREFIX)
            return MemoryRecord.model_validate(
                fields | {"id": id, "content": mask_secrets(memory.text), "metadata": mask_value(fields["metadata"])}
            )
        origin = {
            "source_framework": memory.source_framework,
            "agent_id": memory.agent_id,
            "said_by": speaker_of(memory),
        }
        return MemoryRecord(
            id=memory.id,
            content=shortened(readable_text(memory), _SHARED_CHARACTERS),
            scope=join_scope_paths(self._shared_scope, memory.source_framework),
            metadata={name: item for name, item in origin.items() if item},
            created_at=_naive(memory.valid_from),
            last_accessed=_naive(memory.updated_at),
            source=memory.source_framework,
        )


def _under(scope: str | None) -> FilterSpec | None:
    path = normalize_scope_path(scope or "/")
    below = {"$gte": f"{path}/", "$lt": f"{path}0"}  # "0" is the character after "/"
    return None if path == "/" else {"$or": [{"context.crewai.scope": path}, {"context.crewai.scope": below}]}


def _in_any(categories: list[str] | None) -> FilterSpec | None:
    return {"$or": [{"context.crewai.categories": {"$contains": name}} for name in categories]} if categories else None


def _has_metadata(record: MemoryRecord, wanted: dict[str, Any] | None) -> bool:
    return all(record.metadata.get(name) == item for name, item in (wanted or {}).items())


def _likeness(one: str, other: str) -> float:
    texts = (text[:_COMPARED_CHARACTERS].casefold() for text in (one, other))
    return SequenceMatcher(None, next(texts), next(texts), autojunk=False).ratio()


def _naive(time: datetime) -> datetime:
    """CrewAI's times are UTC with no zone, and it fails on any other."""
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
