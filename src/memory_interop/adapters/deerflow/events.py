"""DeerFlow's run events, a stream a thread. It needs no import of DeerFlow.

An entry is written under its number only if the log has none there, so writers in any number of processes agree on one
gapless sequence. A deletion is one more entry, which hides those before it. Reads go from the newest back, and so reach
that entry before those that it hides.
"""

import asyncio
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Any, TypeVar

from ...model.checks import check_count, check_name
from ...model.conflicts import VersionConflict
from ...model.errors import InvalidInput
from ...store.stores import MemoryStore
from ..common.spaces import SpaceTemplate
from ..common.state import SessionState, key_part, stores_holding
from .document import OWN, Json, user_view

R = TypeVar("R")

_AI_EVENTS = ("llm.ai.response", "ai_message")
_MARKER = "deleted_run"  # its value is a run's id, or None for the whole thread


class RunEvents:
    """The methods of DeerFlow's `RunEventStore`. A `user_id` that is not text stands for the request's user."""

    def __init__(self, store: MemoryStore, space: str, current_user: Callable[[], str | None]) -> None:
        self._store = store
        self._template = SpaceTemplate(space)
        self._current_user = current_user

    async def put(self, **event: Any) -> Json:
        return (await self.put_batch([event]))[0]

    async def put_batch(self, events: list[Json]) -> list[Json]:
        owners = {(event.get("thread_id"), event.get("user_id")) for event in events}
        if len(owners) > 1:
            raise InvalidInput("A batch of run events commits together, so it must be of one thread and one user.")
        for thread_id, user_id in owners:
            return await self._on(thread_id, user_id, lambda stream: stream.append(lambda: list(map(_entry, events))))
        return []

    async def put_if_absent(self, **event: Any) -> tuple[Json, bool]:
        return await self._on(event.get("thread_id"), event.get("user_id"), lambda s: s.append_once(_entry(event)))

    async def list_messages(
        self,
        thread_id: str,
        *,
        run_id: str | None = None,
        limit: int = 50,
        before_seq: int | None = None,
        after_seq: int | None = None,
        user_id: object = None,
    ) -> list[Json]:
        return await self._on(thread_id, user_id, lambda s: _page(s.messages(run_id), limit, before_seq, after_seq))

    async def list_messages_by_run(self, thread_id: str, run_id: str, **options: Any) -> list[Json]:
        return await self.list_messages(thread_id, run_id=run_id, **options)

    async def list_events(
        self,
        thread_id: str,
        run_id: str,
        *,
        event_types: list[str] | None = None,
        task_id: str | None = None,
        limit: int = 500,
        after_seq: int | None = None,
        user_id: object = None,
    ) -> list[Json]:
        def fits(event: Json) -> bool:
            typed = event_types is None or event["event_type"] in event_types
            return typed and task_id in (None, event["metadata"].get("task_id"))

        return await self._on(
            thread_id, user_id, lambda s: _page(filter(fits, s.newest(run_id)), limit, None, after_seq or 0)
        )

    async def get_last_visible_ai_seq_by_run(
        self, thread_id: str, run_ids: set[str], *, user_id: object = None
    ) -> dict[str, int]:
        def last(stream: _Stream) -> dict[str, int]:
            found: dict[str, int] = {}
            for event in takewhile(lambda _: len(found) < len(run_ids), stream.messages()):
                inner = str(event["metadata"].get("caller", "")).startswith("middleware:")
                if event["run_id"] in run_ids and event["event_type"] in _AI_EVENTS and not inner:
                    found.setdefault(event["run_id"], event["seq"])
            return found

        return await self._on(thread_id, user_id, last)

    async def count_messages(self, thread_id: str, *, user_id: object = None) -> int:
        return await self._on(thread_id, user_id, lambda stream: sum(1 for _ in stream.messages()))

    async def delete_by_thread(self, thread_id: str, *, user_id: object = None) -> int:
        return await self._on(thread_id, user_id, lambda stream: stream.delete(None))

    async def delete_by_run(self, thread_id: str, run_id: str, *, user_id: object = None) -> int:
        return await self._on(thread_id, user_id, lambda stream: stream.delete(check_name(run_id, "run_id")))

    async def _on(self, thread_id: object, user_id: object, work: Callable[["_Stream"], R]) -> R:
        thread = check_name(thread_id, "thread_id")
        user = user_id if isinstance(user_id, str) else self._current_user()
        return await asyncio.to_thread(lambda: work(self._stream(thread, user)))

    def _stream(self, thread_id: str, user_id: str | None) -> "_Stream":
        stream = _Stream(user_view(self._store, self._template, user_id), thread_id)
        if user_id is not None or stream.last():
            return stream
        # Recovery after a crash runs outside any request, and names only the thread.
        stores = stores_holding(self._store, self._template, OWN, stream.prefix)
        if len(stores) > 1:
            raise InvalidInput(f"{len(stores)} users have run events of this thread. Pass user_id.")
        return _Stream(stores[0], thread_id) if stores else stream


class _Stream(SessionState):
    def __init__(self, store: MemoryStore, thread_id: str) -> None:
        super().__init__(store, OWN, thread_id)
        self.prefix = f"run-event/{key_part(thread_id)}/"

    def last(self) -> int:
        return next((int(record.value["seq"]) for record in self.records(self.prefix, first=1)), 0)

    def append(self, decide: Callable[[], Sequence[Json]]) -> list[Json]:
        """Appends what `decide` returns. It is asked again if another writer came first."""
        while True:
            first = self.last() + 1
            entries = [{**entry, "seq": seq} for seq, entry in enumerate(decide(), first)]
            try:
                with self.store.batch() as batch:
                    for entry in entries:
                        batch.put(**self.item(f"{self.prefix}{entry['seq']:012d}", entry, expected_version=0))
            except VersionConflict:
                continue
            return entries

    def append_once(self, event: Json) -> tuple[Json, bool]:
        """Unless its run has an event of that type, which is then returned."""
        found: list[Json] = []

        def unless_present() -> list[Json]:
            found[:] = (each for each in self.newest(event["run_id"]) if each["event_type"] == event["event_type"])
            return [] if found else [event]

        written = self.append(unless_present)
        return (written[0], True) if written else (found[-1], False)

    def newest(self, run_id: str | None = None) -> Iterator[Json]:
        deleted = set()
        for record in self.records(self.prefix, first=64):
            entry = record.value
            if _MARKER in entry:
                if entry[_MARKER] in (None, run_id):
                    return
                deleted.add(entry[_MARKER])
            elif entry["run_id"] not in deleted and run_id in (None, entry["run_id"]):
                yield entry

    def messages(self, run_id: str | None = None) -> Iterator[Json]:
        return (event for event in self.newest(run_id) if event["category"] == "message")

    def delete(self, run_id: str | None) -> int:
        count = 0

        def marker() -> list[Json]:
            nonlocal count
            count = sum(1 for _ in self.newest(run_id))
            return [{_MARKER: run_id}] if count else []

        self.append(marker)
        return count


def _entry(event: Mapping[str, Any]) -> Json:
    names = {name: check_name(event.get(name), name) for name in ("thread_id", "run_id", "event_type")}
    # As in DeerFlow's own stores, what has no JSON form is kept as its text.
    content, metadata = json.loads(
        json.dumps([event.get("content", ""), event.get("metadata") or {}], default=str), parse_constant=str
    )
    category, created_at = event.get("category", "trace"), event.get("created_at") or datetime.now(UTC).isoformat()
    return {**names, "category": category, "content": content, "metadata": metadata, "created_at": created_at}


def _page(newest: Iterable[Json], limit: int, before: int | None, after: int | None) -> list[Json]:
    """Oldest first: the first `limit` past `after`, or else the last `limit`."""
    limit = check_count(limit, "limit")
    events = (event for event in newest if before is None or event["seq"] < before)
    if after is None:
        return list(islice(events, limit))[::-1]
    return list(takewhile(lambda event: event["seq"] > after, events))[::-1][:limit]
