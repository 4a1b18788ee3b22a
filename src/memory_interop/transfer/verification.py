"""Checks a log against a replay of its own events. It changes nothing, and writers carry on."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from ..log import Head, Log, Scan
from ..log.pages import read_between
from ..log.protocol import Damaged
from ..log.sqlite.log import SqliteLog
from ..model.checks import MAX_INTEGER, SYSTEM_SPACE, check_space
from ..model.dumps import from_dump, to_dump
from ..model.errors import MemoryInteropError, StoreUnavailable
from ..model.read_records import Reading
from ..model.records import BLANK, DROPPED, Record, advance, created_position, split_marks
from ..model.times import Moment
from ..recall.index import segments
from ..requests.upkeep import Progress
from ..store.stores import MemoryStore
from ..store.views import log_of

_PROBLEMS_PER_SPACE = 20
_ATTEMPTS = 5
_PAGE = 256
_UNFINISHED = "It is blank, but no erasure follows it. If a copy or restore to here was stopped, run it again."
_MALFORMED = (MemoryInteropError, AttributeError, KeyError, OverflowError, TypeError, ValueError)


@dataclass(frozen=True)
class Problem:
    """`reindex(rebuild=True)` mends one that is `rebuildable`. The others call for a backup."""

    space: str | None
    position: int | None
    text: str
    rebuildable: bool = False

    def __str__(self) -> str:
        place = f"Space {self.space!r}" if self.space else "Storage"
        return f"{place}{f', position {self.position}' if self.position else ''}: {self.text}"


@dataclass(frozen=True)
class VerifyReport:
    """How many spaces and events were checked, and what is wrong with them."""

    spaces: int
    events: int
    problems: tuple[Problem, ...]

    @property
    def ok(self) -> bool:
        return not self.problems


def verify_store(
    store: MemoryStore, *, spaces: Iterable[str] | None = None, progress: Progress | None = None
) -> VerifyReport:
    """Checks the storage, the events of `spaces` (by default, of all), and that what is derived equals a replay.

    `progress` is called with how many events are done, and their total. Damage is returned in `problems`, up to 20 for
    a space. Raises InvalidInput for a server, and StoreUnavailable if erasures keep interrupting the check.
    """
    log = log_of(store)
    names = None if spaces is None else list(map(check_space, spaces))
    problems, heads, done = list[Problem](), dict[str, int](), 0
    with _noting_damage(problems, None):
        problems += _storage_problems(log)
    with _noting_damage(problems, None):
        names = [*store.spaces(), SYSTEM_SPACE] if names is None else names
    for space in names or ():
        with _noting_damage(problems, space):
            heads[space] = log.head(space).position
    total = sum(heads.values())

    def reached(position: int) -> None:
        if progress:
            progress(done + position, max(total, done + position))

    for space in heads:
        for _ in range(_ATTEMPTS):
            head = log.head(space)
            found = list(islice(_Replay(log, space, head, reached).problems(), _PROBLEMS_PER_SPACE))
            # An erasure rewrites the past under the replay, which then sees faults that are not there.
            if not found or log.head(space).last_erasure == head.last_erasure:
                break
        else:
            raise StoreUnavailable(f"The space {space!r} was erased from during every check. Verify it when quieter.")
        problems += found
        done += head.position
    return VerifyReport(len(set(names or ()) - {SYSTEM_SPACE}), done, tuple(problems))


@contextmanager
def _noting_damage(problems: list[Problem], space: str | None) -> Iterator[None]:
    try:
        yield
    except StoreUnavailable as error:
        problems.append(Problem(space, None, str(error)))


def _storage_problems(log: Log) -> list[Problem]:
    if not isinstance(log, SqliteLog):
        return []
    orphans = "SELECT DISTINCT space FROM events WHERE space NOT IN (SELECT space FROM spaces)"
    faults = [Problem(None, None, f"{text}.") for (text,) in log.rows("PRAGMA integrity_check", ()) if text != "ok"]
    return faults + [Problem(space, None, "It has events but no head.") for (space,) in log.rows(orphans, ())]


class _Replay:
    def __init__(self, log: Log, space: str, head: Head, reached: Callable[[int], None]) -> None:
        self._log = log
        self._space = space
        self._head = head
        self._reached = reached
        self._latest: dict[int, Record] = {}  # by `created`, without bodies
        self._marks: defaultdict[bytes, list[int]] = defaultdict(list)
        self._erased: set[int] = set()
        self._dropped: set[int] = set()
        self._time = -MAX_INTEGER
        self._last_erasure = 0

    def problems(self) -> Iterator[Problem]:
        try:
            names = self._log.derived_names(self._space)
            for after in range(0, self._head.position, segments.SEGMENT_EVENTS):
                end = min(self._head.position, after + segments.SEGMENT_EVENTS)
                records = list(read_between(self._log, self._space, after, end))
                faults = [self._problem(r.position, fault) for r in records if (fault := self._apply(r))]
                yield from faults or self._derived_problems(names, records)
                self._reached(end)
            yield from self._head_problems()
            yield from self._lookup_problems()
            yield from self._read_problems()
        except Damaged as error:
            if error.position is None:
                yield self._problem(None, str(error))
            else:
                yield from (self._problem(p, "It does not match its checksum.") for p in self._damaged(error.position))
        except _MALFORMED as error:
            said = str(error) if isinstance(error, MemoryInteropError) else "Its stored data is malformed."
            yield self._problem(None, said)

    def _damaged(self, first: int) -> Iterator[int]:
        """The positions of this damaged event and of the later ones, though no replay can pass it."""
        yield (after := first)
        while after < self._head.position:
            try:
                records = self._log.read(self._space, after, _PAGE)
            except Damaged as error:
                if error.position is None:
                    return
                yield (after := max(error.position, after + 1))
            else:
                after = records[-1].position if records else self._head.position

    def _apply(self, record: Record) -> str | None:
        """What is wrong with the next record, if anything."""
        created = created_position(record.id)
        before, time_before = self._latest.get(created), self._time
        replayed = advance(before, record)
        self._latest[created], self._time = replayed._replace(body=None), record.recorded_at
        for mark in set(split_marks(record.marks)):
            self._marks[mark].append(record.position)
        if record.erased:
            self._erased.add(record.position)
        if record.changes_the_past:
            self._last_erasure = record.position
        if record.recorded_at < time_before:
            return "It was recorded before the event that it follows."
        if fault := _order_fault(before, record) or self._content_fault(record):
            return fault
        return None if replayed == record else "The state kept with it differs from a replay."

    def _content_fault(self, record: Record) -> str | None:
        if record.erased:
            return None if record._replace(**BLANK) == record else "It is erased, but not blank."
        try:
            event, _ = from_dump(to_dump(self._space, record, self._head.secret))
        except _MALFORMED:
            return "Its content cannot be read."
        if by := record.content().get(DROPPED, 0):
            self._dropped.add(record.position)
        if by > self._head.position:
            return "Its body is dropped, but no compaction follows it. If a copy to here was stopped, run it again."
        same = (event.text_digest, event.session_id) == (record.text_digest, record.session_id)
        return None if same else "Its content is not what was written."

    def _derived_problems(self, names: list[str], records: list[Record]) -> Iterator[Problem]:
        start, end = records[0].position, records[-1].position
        for name in names:
            for first, last, data in self._log.load_derived(self._space, name, start, end):
                if name == segments.SEGMENT_NAME:
                    # One that ends past the head was stored after the replay began.
                    if last <= self._head.position and data != segments.build(records).pack(first):
                        yield Problem(self._space, first, "The keyword index from here differs from a replay.", True)
                elif first == last and first in self._erased:
                    yield Problem(self._space, first, "It is erased, but its vector is still stored.", True)

    def _head_problems(self) -> Iterator[Problem]:
        head = self._head
        if head.position and (head.recorded_at, head.last_erasure) != (self._time, self._last_erasure):
            yield self._problem(None, "Its head differs from a replay.")
        beyond = self._log.read(self._space, head.position, 1)
        if beyond and beyond[0].position > self._log.head(self._space).position:
            yield self._problem(beyond[0].position, "It is past the space's head.")

    def _lookup_problems(self) -> Iterator[Problem]:
        log, space, upto = self._log, self._space, self._head.position
        for created, latest in self._latest.items():
            if latest.current in self._dropped:
                yield self._problem(latest.current, "It is its memory's current version, but its body is dropped.")
            if latest.erased and latest.operation != "erase":
                yield self._problem(latest.position, _UNFINISHED)
            found = log.latest(space, created if latest.key is None else (latest.agent_id, latest.key), upto)
            if not (found and found.position == latest.position):
                yield self._problem(latest.position, "A look-up of its memory does not find it.")
        for mark, positions in self._marks.items():
            if [record.position for record in log.marked(space, mark) if record.position <= upto] != positions:
                yield self._problem(positions[0], "A retry of it would not be recognised.")
        live = sum(latest.is_live(self._time) for latest in self._latest.values())
        if (listed := log.count(space, Scan(Moment(upto, self._head.recorded_at)))) != live:
            yield self._problem(None, f"It lists {listed:,} memories, and a replay gives {live:,}.")

    def _read_problems(self) -> Iterator[Problem]:
        after = ""
        while records := self._log.reads(self._space, None, None, after, _PAGE):
            for record in records:
                Reading.from_dict(json.loads(record.body))
                for created in self._erased.intersection(record.memories):
                    if self._latest[created].erased:  # else a later version was spared
                        yield self._problem(created, "It is erased, but a read record still names it.")
            after = records[-1].id

    def _problem(self, position: int | None, text: str) -> Problem:
        return Problem(self._space, position, text)


def _order_fault(before: Record | None, record: Record) -> str | None:
    if before is None:
        is_first = created_position(record.id) == record.position and record.operation == "put"
        return None if is_first else "The first event of its memory is missing."
    is_spared = before.erased and before.operation != "erase" and record.operation == "put"
    if before.erased != record.erased and not is_spared:
        return "Only a part of its memory is erased."
    if (before.id, before.agent_id) != (record.id, record.agent_id) or (before.key != record.key and not is_spared):
        return "Its id, agent or key is not its memory's."
    if record.operation in ("put", "delete") and record.version != before.last_version + 1:
        return "Its version does not follow the one before."
    return None
