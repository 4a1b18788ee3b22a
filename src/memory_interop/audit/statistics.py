"""What happened to a space over time, from its log alone."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

from ..model.checks import KINDS, brief, check_kinds
from ..model.errors import InvalidInput, PermissionDenied
from ..model.json_form import JsonForm
from ..model.records import Record
from ..model.results import Event
from ..model.times import AsOf, check_as_of, to_datetime, to_micros
from ..requests.events import GetMoment, GetTallies
from ..store.pages import events_between, state_after
from ..store.stores import AnyStore, sync_store

Interval = Literal["hour", "day", "week", "month"]
Writer = tuple[str, str]  # the actor and the framework
Tally = Counter[tuple[Writer, str]]

_NO_FRAMEWORK = "none"


@dataclass(frozen=True, slots=True)
class Counts(JsonForm):
    """`corrections` are the `writes` that replaced a live version. `retained` is how many were live at the end."""

    writes: int = 0
    corrections: int = 0
    deletions: int = 0
    expiries: int = 0
    erasures: int = 0
    retained: int = 0


@dataclass(frozen=True, slots=True)
class Breakdown(JsonForm):
    """One period's counts. An expiry or a retained memory counts for whoever wrote its current version."""

    start: datetime
    total: Counts
    by_agent: dict[str, Counts]
    by_framework: dict[str, Counts]


@dataclass(frozen=True, slots=True)
class Stats(JsonForm):
    """The counts up to `position`. `periods` has only those in which something happened."""

    position: int
    total: Counts
    by_agent: dict[str, Counts]
    by_framework: dict[str, Counts]
    periods: tuple[Breakdown, ...]


def stats(
    store: AnyStore, *, interval: Interval = "day", kinds: Iterable[str] | None = None, as_of: AsOf | None = None
) -> Stats:
    """Counts writes, corrections, expiries and retained memories: over time, by agent and by framework.

    An erased memory counts only as an erasure. Raises InvalidInput for an unknown interval or kind.

    Args:
        interval: The length of each period, in UTC.
        kinds: By default all but `state`.
        as_of: Only events up to this position or time.
    """
    store = sync_store(store)
    if interval not in get_args(Interval):
        raise InvalidInput(f"interval must be hour, day, week or month, not {brief(interval)}.")
    tallies: dict[datetime, Tally] = defaultdict(Counter)

    def count(time: int, writer: Writer, name: str, change: int) -> None:
        tallies[_period_start(to_datetime(time), interval)][writer, name] += change

    asked = GetTallies(kinds=_counted(check_kinds(kinds)), by_hour=interval == "hour", as_of=check_as_of(as_of))
    try:
        position, changes = store.run(asked)
        for time, actor, framework, name, change in changes:
            tallies[_period_start(time, interval)][(actor, framework or _NO_FRAMEWORK), name] += change
    except PermissionDenied:  # a narrowed token is shown its own events, but not the whole space's sums
        ledger, (position, now) = Ledger(count, asked.kinds), store.run(GetMoment(as_of=asked.as_of))
        for event in events_between(store, 0, position):
            ledger.add(event)
        ledger.expire(now)
    overall, retained, periods = Tally(), Tally(), []
    for start, tally in sorted(tallies.items()):
        overall.update(tally)
        retained.update({entry: count for entry, count in tally.items() if entry[1] == "retained"})
        periods.append(Breakdown(start, *split({**tally, **retained})))
    return Stats(position, *split(overall), tuple(periods))


class Ledger:
    """Tells `count` of each change to one of the `Counts`: its time, its writer, its name and its size.

    It takes events one by one. `engine/tallies.py` gives the same counts for a whole space at once.
    """

    def __init__(self, count: Callable[[int, Writer, str, int], None], kinds: Sequence[str] | None = None) -> None:
        self._count = count
        self._kinds = _counted(kinds)
        self._states: dict[str, Record] = {}
        self._retained: dict[str, Writer] = {}
        self._due: list[tuple[int, str]] = []

    def add(self, event: Event) -> None:
        time = to_micros(event.recorded_at, "recorded_at")
        self.expire(time)
        writer = event.actor, event.source_framework or _NO_FRAMEWORK
        if event.erased:
            if event.operation == "erase":
                self._count(time, writer, "erasures", 1)
            return
        before = self._states.get(event.id)
        state = self._states[event.id] = state_after(before, event)
        is_counted, is_current = event.kind in self._kinds, state.current == event.position
        if is_counted:
            self._count(time, writer, "writes", 1)
            if is_current and before and before.is_live(time):
                self._count(time, writer, "corrections", 1)
        if (is_current or not state.current) and (holder := self._retained.pop(event.id, None)):
            self._count(time, holder, "retained", -1)
            if event.operation == "delete":
                self._count(time, writer, "deletions", 1)
        if is_counted and is_current:
            self._retained[event.id] = writer
            self._count(time, writer, "retained", 1)
        if state.current_until is not None:
            heapq.heappush(self._due, (max(state.current_until, time), event.id))

    def expire(self, now: int) -> None:
        """A memory expires at its time, whether or not a sweep has logged it."""
        while self._due and self._due[0][0] <= now:
            time, id = heapq.heappop(self._due)
            if not self._states[id].is_live(time) and (holder := self._retained.pop(id, None)):
                self._count(time, holder, "expiries", 1)
                self._count(time, holder, "retained", -1)


def _counted(kinds: Sequence[str] | None) -> Any:
    return [kind for kind in KINDS if kind != "state"] if kinds is None else kinds


def _period_start(time: datetime, interval: Interval) -> datetime:
    day = datetime(time.year, time.month, 1 if interval == "month" else time.day, tzinfo=UTC)
    return day + timedelta(days=-time.weekday() * (interval == "week"), hours=time.hour * (interval == "hour"))


def split(tally: dict[tuple[Writer, str], int]) -> tuple[Counts, dict[str, Counts], dict[str, Counts]]:
    total = Counter[str]()
    agents, frameworks = defaultdict[str, Counter[str]](Counter), defaultdict[str, Counter[str]](Counter)
    for ((agent, framework), name), count in sorted(tally.items()):
        if count:
            for counter in (total, agents[agent], frameworks[framework]):
                counter[name] += count
    by_agent, by_framework = ({name: Counts(**group[name]) for name in sorted(group)} for group in (agents, frameworks))
    return Counts(**total), by_agent, by_framework
