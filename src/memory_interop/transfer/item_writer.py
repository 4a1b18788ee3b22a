"""Stores checked items, so that a repeat adds nothing."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import cast

from ..model.checks import brief, to_canonical_json, to_json
from ..model.conflicts import VersionConflict
from ..model.errors import PermissionDenied
from ..model.messages import Message
from ..model.results import Memory
from ..requests.upkeep import Progress
from ..requests.writes import AddMessages, Delete, Put, Write
from ..store.stores import MemoryStore
from ..store.views import last_erasure, stamped, unrecorded
from .items import Item
from .pages import pages

_ITEMS_PER_COMMIT = 256
_MOST_WAITING = 4096
_MOST_WAITING_CHARS = 2 * 1024 * 1024


@dataclass
class ImportReport:
    """What an import did.

    Attributes:
        skipped: Items that the store had already, or had and erased.
        removed: Chunks that a document no longer has.
        by_space: `added` and `skipped` for each of the `spaces`.
        conflicts: A line for each note that changed on both sides.
        withheld: A line for each skipped item that was erased, or may have been.
        withheld_new: Some of those may be new, since the file differs from the one that the erased items came from.
        notes: A line for all else that was not stored as the file has it.
        documents: Files that were stored as documents, which a search covers only on request.
        chunks: How many of the added are parts of those.
        messages: How many of the added are messages. They are in this many `sessions`.
    """

    added: int = 0
    skipped: int = 0
    spaces: tuple[str, ...] = ()
    removed: int = 0
    by_space: dict[str, dict[str, int]] = field(default_factory=dict)
    conflicts: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    withheld_new: bool = False
    notes: tuple[str, ...] = ()
    documents: int = 0
    chunks: int = 0
    messages: int = 0
    sessions: int = 0

    def count(self, totals: Mapping[str, int], added: Mapping[str, int]) -> None:
        """Adds how many items a source has in each space, and how many of those were new."""
        for space, total in totals.items():
            counts, new = self.by_space.setdefault(space, {"added": 0, "skipped": 0}), added.get(space, 0)
            total = max(total, new)  # a transcript may grow while it is read
            counts.update(added=counts["added"] + new, skipped=counts["skipped"] + total - new)
            self.added, self.skipped = self.added + new, self.skipped + total - new
        self.spaces = tuple(self.by_space)


class Plan:
    """What a first pass over the items learns."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.totals = Counter[str]()
        # A session with a message that has no id can only be recognised whole, so it is stored at its last item.
        self.whole_sessions: dict[tuple[str, str | None], int] = {}
        for number, item in enumerate(items, 1):
            if item.space:  # else it is only a note
                self.totals[item.space] += 1
            session = item.space, item.session_id
            if isinstance(message := item.content, Message) and (
                (message.id is None and not item.is_new) or session in self.whole_sessions
            ):
                self.whole_sessions[session] = number


class ItemWriter:
    """Commits the items of one source, in batches."""

    def __init__(self, store: MemoryStore) -> None:
        self._store = store
        self._runs: dict[str, list[Item]] = {}  # a space each, so that interleaved users do not cost a commit an item
        self._waiting = self._waiting_chars = 0
        self._added = Counter[str]()
        self._messages = Counter[tuple[str, str]]()
        self._withheld: list[str] = []
        self._outdated: dict[object, str] = {}  # for each key whose last value in the file is not the store's

    def write(self, items: Iterable[Item], plan: Plan, report: ImportReport, progress: Progress | None) -> None:
        """Stores the items, and adds the outcome to `report`."""
        total, conflicts, notes = plan.totals.total(), list[str](), list[str]()
        held = defaultdict[tuple[str, str | None], list[Item]](list)
        for done, item in enumerate(items, 1):
            session = item.space, item.session_id
            for lines, line in ((conflicts, item.conflict), (self._withheld, item.withheld), (notes, item.note)):
                if line:
                    lines.append(line)
            if item.content is not None and session in plan.whole_sessions:
                held[session].append(item)
            elif item.content is not None:
                self._queue(item)
            if plan.whole_sessions.get(session) == done:
                self._store_transcript(held.pop(session))
            if progress:
                progress(min(done, total), total)
        self._flush()
        report.count(plan.totals, self._added)
        report.messages += self._messages.total()
        report.sessions += len(self._messages)
        report.conflicts += tuple(conflicts)
        report.withheld += tuple(self._withheld)
        report.notes += (*notes, *self._outdated.values())

    def _queue(self, item: Item) -> None:
        run = self._runs.get(item.space)
        if run and (
            len(run) == _ITEMS_PER_COMMIT or (item.framework, item.run_id) != (run[0].framework, run[0].run_id)
        ):
            self._store_run(item.space)
        self._runs.setdefault(item.space, []).append(item)
        self._waiting += 1
        self._waiting_chars += _size(item)
        if self._waiting == _MOST_WAITING or self._waiting_chars > _MOST_WAITING_CHARS:
            self._flush()

    def _flush(self) -> None:
        for space in list(self._runs):
            self._store_run(space)
        self._waiting = self._waiting_chars = 0

    def _store_transcript(self, items: list[Item]) -> None:
        """A write has one agent, so the transcript is sent again for each agent's turn that may hold something new."""
        self._store_run(items[0].space)
        turns = [list(turn) for _, turn in groupby(items, lambda item: item.agent_id)]
        # A shorter part could be too little for the store to tell an erased message by its neighbours.
        known = _known_part(items, self._said_in(items[0])) if len(turns) > 1 else 0
        end, is_past_the_stored, stored = 0, False, list[Memory]()
        for turn in turns:
            end += len(turn)
            if is_past_the_stored:
                stored += self._commit(turn[0], [_add(turn, "append")])
            elif end > known or end == len(items):
                stored += (added := self._commit(turn[0], [_add(items[:end], "history")]))
                is_past_the_stored = len(added) >= len(turn)
        self._report_skipped(items, stored)
        if self._has_erasures(items[0].space):
            had = {content for _, content in self._said_in(items[0])}
            self._withheld += (
                f"{item.place} was taken for a message that was erased or removed. If it is new, give it an id."
                for item in items
                if cast(Message, item.content).id is None and _said(item)[1] not in had
            )

    def _store_run(self, space: str) -> None:
        if not (run := self._runs.pop(space, None)):
            return
        writes: list[Write] = []
        for (session_id, _), group in groupby(run, lambda item: (item.session_id, item.agent_id)):
            items = list(group)
            writes += [_add(items, "append")] if session_id else [cast(Put, item.content) for item in items]
        twins = [Delete(agent_id=item.agent_id, key=cast(Put, item.content).key) for item in run if item.is_twin]
        self._report_skipped(run, self._commit(run[0], writes, twins))

    def _report_skipped(self, items: list[Item], stored: list[Memory]) -> None:
        """The store skips erased items as silently as repeats. This tells them apart, for the report."""
        contexts = (memory.context for memory in stored)
        ids = {(str(context.get("session_id")), str(context.get("message_id"))) for context in contexts}
        keys = {(memory.agent_id, memory.key) for memory in stored}
        last: dict[object, Item] = {}
        for item in items:
            if isinstance(put := item.content, Put):
                self._outdated.pop((item.space, put.address), None)
                last[put.address] = item
            elif item.is_new and len(stored) < len(items) and (item.session_id, str(cast(Message, put).id)) not in ids:
                advice = "" if item.framework else " If it is new, give it another id."
                self._withheld.append(f"{item.place} has the id of a message that was erased or deleted.{advice}")
        with suppress(PermissionDenied):
            view, had = self._store.space(items[0].space), dict[object, set[str]]()
            for item in items:
                if isinstance(put := item.content, Put) and put.address not in keys:
                    self._compare(unrecorded(view), item, put, had, is_last=last[put.address] is item)

    def _compare(self, view: MemoryStore, item: Item, put: Put, had: dict[object, set[str]], *, is_last: bool) -> None:
        agent_id, key = cast(tuple[str, str], put.address)
        live, value = view.get(agent_id, key), to_canonical_json(put.value)
        if live and to_canonical_json(live.value) == value:
            return
        if put.address not in had:
            had[put.address] = {
                to_canonical_json(event.value) for event in view.history(agent_id, key) if event.operation == "put"
            }
        if value not in had[put.address]:
            self._withheld.append(
                f"{item.place} has the key of an erased or redacted memory. If it is new, give it another key."
            )
        elif live and is_last and (put.valid_from or live.valid_from) >= live.valid_from:
            self._outdated[item.space, put.address] = (
                f"{item.place} has an earlier value of {brief(key)}, and the store's stands. To go back, use `correct`."
            )

    def _commit(self, first: Item, writes: list[Write], twins: Sequence[Delete] = ()) -> list[Memory]:
        """Returns what it stored. Those that `twins` deletes again do not count as added."""
        names = {"source_framework": first.framework, "run_id": first.run_id}
        view = stamped(self._store.space(first.space), **{name: each for name, each in names.items() if each})
        try:
            results = view.commit([*writes, *twins])
        except VersionConflict:
            raise VersionConflict(
                f"Another writer changed the same memories, so the import stopped at {first.place}. Run it again."
            ) from None
        stored = [memory for memories in results[: len(writes)] for memory in memories]
        self._added[first.space] += len(stored) - len(twins)
        self._messages.update(
            (first.space, str(m.context.get("session_id"))) for m in stored if "message_id" in m.context
        )
        return stored

    def _has_erasures(self, space: str) -> bool:
        with suppress(PermissionDenied):  # a token may be allowed only to write
            return bool(last_erasure(self._store.space(space)))
        return False

    def _said_in(self, item: Item) -> Iterator[tuple[str, str]]:
        with suppress(PermissionDenied):
            stored = pages(self._store.space(item.space), {"context.session_id": item.session_id}, kinds=["episodic"])
            yield from ((memory.agent_id, to_canonical_json(memory.value)) for memory in stored)


def _add(items: list[Item], mode: str) -> AddMessages:
    messages = [cast(Message, item.content) for item in items]
    return AddMessages(messages=messages, session_id=str(items[-1].session_id), agent_id=items[-1].agent_id, mode=mode)


def _said(item: Item) -> tuple[str, str]:
    return item.agent_id, to_canonical_json(cast(Message, item.content).content)


def _known_part(items: list[Item], stored: Iterable[tuple[str, str]]) -> int:
    """How many items it takes to include the last that repeats a stored message, in their order."""
    places = defaultdict[tuple[str, str], list[int]](list)
    for place, said in enumerate(stored):
        places[said].append(place)
    length, passed = 0, -1
    for count, item in enumerate(items, 1):
        same = places[_said(item)]
        if (later := bisect_right(same, passed)) < len(same):
            length, passed = count, same[later]
    return length


def _size(item: Item) -> int:
    if isinstance(put := item.content, Put):
        return len(to_json([put.value, put.context, put.text, put.vector]))
    message = cast(Message, item.content)
    is_plain = isinstance(message.content, str) and not message.extra
    return len(message.content if is_plain else to_json([message.content, message.extra]))
