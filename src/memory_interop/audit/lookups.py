"""What a trace looks up as it goes. Each class asks for single things while that is cheaper than to read them all."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

from ..model.errors import PermissionDenied
from ..model.read_records import Reading
from ..model.results import Event, Ref
from ..requests.events import FindEvents
from ..requests.reads import History
from ..store.pages import all_reads, events_at, events_between, positions_of
from ..store.stores import MemoryStore

_FEW = 64  # look-ups that are always worth making
_EVENTS_A_LOOK_UP = 32  # about as many as could be read in its time, through a server
_SHOWN_A_LOOK_UP = 32
_FEW_RUNS = 16
_AT_ONCE = 256


class Versions:
    """The puts that have not been erased."""

    def __init__(self, store: MemoryStore) -> None:
        self._store = store
        self._first_page = cache(lambda space, id: store.space(space).run(History(id=id)))
        self.all = cache(self._all)

    def get(self, space: str, ref: Ref) -> Event | None:
        events, cursor = self._first_page(space, ref.id)
        if cursor and ref.version > max(event.version for event in events):
            view = self._store.space(space)
            try:
                events = list(events_at(view, view.run(FindEvents(memory_id=events[0].id, version=ref.version))))
            except PermissionDenied:  # a narrowed token has only the history
                events = self.all(space, ref.id)
        return next((event for event in _puts(events) if event.version == ref.version), None)

    def _all(self, space: str, id: str) -> list[Event]:
        events, cursor = self._first_page(space, id)
        return _puts(self._store.space(space).history(id=id) if cursor else events)


class RunReads:
    def __init__(self, store: MemoryStore) -> None:
        self._store = store
        self._by_agent: dict[str, dict[str | None, list[Reading]]] = defaultdict(dict)
        self._whole: set[str] = set()

    def of(self, agent_id: str, run_id: str | None) -> list[Reading]:
        runs = self._by_agent[agent_id]
        if run_id not in runs and agent_id not in self._whole:
            if len(runs) < _FEW_RUNS:
                runs[run_id] = list(all_reads(self._store, agent_id=agent_id, run_id=run_id or ""))
            else:  # each look-up reads all of the agent's records from format 1
                self._whole.add(agent_id)
                runs.clear()
                for reading in all_reads(self._store, agent_id=agent_id):
                    runs.setdefault(reading.run_id, []).append(reading)
        return runs.get(run_id, [])


class VersionReads:
    """The reads that showed a version.

    One read may have shown many memories, and would be fetched once for each. So once the look-ups are many, the same
    effort again goes into listing all reads, and they stop if that listing ends.
    """

    def __init__(self, store: MemoryStore) -> None:
        self._store = store
        self._reads: dict[Ref, dict[str, Reading]] = defaultdict(dict)
        self._looked_up: set[str] = set()
        self._listing: Iterator[Reading] | None = all_reads(store)
        self._effort = -_FEW * _SHOWN_A_LOOK_UP

    def of(self, ref: Ref) -> list[Reading]:
        if self._listing and ref.id not in self._looked_up:
            self._looked_up.add(ref.id)
            self._effort += _SHOWN_A_LOOK_UP + self._note(all_reads(self._store, memory_id=ref.id), ref.id)
            while self._listing and self._effort > 0:
                readings = list(islice(self._listing, 1))
                self._effort -= self._note(readings)
                self._listing = self._listing if readings else None
        return sorted(self._reads.get(ref, {}).values(), key=lambda reading: reading.id)

    def load_all(self) -> None:
        self._note(self._listing or ())
        self._listing = None

    def _note(self, readings: Iterable[Reading], memory_id: str | None = None) -> int:
        """Returns the effort that they took."""
        effort = 0
        for reading in readings:
            effort += 4 + len(reading.shown)
            for shown in reading.shown:
                if memory_id in (None, shown.id):
                    self._reads[Ref(shown.id, shown.version)][reading.id] = reading
        return effort


class Leads:
    """Yields, in order, the events past a position that may be effects. More can be added while it is read."""

    def __init__(self, store: MemoryStore, after: int) -> None:
        self._store = store
        self._position, self._head = after, store.head()
        self._asked: dict[object, int] = {}  # each look-up, with the position after which it looked
        self._look_ups = 0
        self._known: set[int] = set()
        self._unread: list[int] = []  # both are heaps
        self._read: list[tuple[int, Event]] = []
        self._reads_all = False

    def add_derived(self, id: str) -> None:
        self._add(id, FindEvents(after=self._position, derived_from=id))

    def add_run(self, actor: str, run_id: str | None, after: int) -> None:
        self._add((actor, run_id), FindEvents(after=max(after, self._position), actors=[actor], run_id=run_id or ""))

    def __iter__(self) -> Iterator[Event]:
        unread, read = self._unread, self._read
        while (unread or read) and not self._reads_all:
            if unread and not (read and read[0][0] < unread[0]):
                for event in events_at(self._store, [heapq.heappop(unread) for _ in unread[:_AT_ONCE]]):
                    heapq.heappush(read, (event.position, event))
            else:
                self._position, event = heapq.heappop(read)
                yield event
        if self._reads_all:
            yield from events_between(self._store, self._position, self._head)

    def _add(self, name: object, asked: FindEvents) -> None:
        if self._reads_all or asked.after >= self._asked.get(name, self._head):
            return
        self._asked[name] = asked.after
        self._look_ups += 1
        self._reads_all = (self._look_ups - _FEW) * _EVENTS_A_LOOK_UP > self._head - self._position
        for position in () if self._reads_all else positions_of(self._store, asked):
            if position <= self._head and position not in self._known:
                self._known.add(position)
                heapq.heappush(self._unread, position)


def _puts(events: Iterable[Event]) -> list[Event]:
    return [event for event in events if event.operation == "put" and not event.erased]
