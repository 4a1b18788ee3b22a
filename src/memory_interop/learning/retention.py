"""Retention: what is too old, or too many, expires or is erased."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any, Literal

from ..model.checks import KINDS, brief, check_count, check_name
from ..model.conflicts import VersionConflict
from ..model.errors import InvalidInput, MemoryInteropError
from ..model.json_form import JsonForm
from ..model.names import OWN_SCHEMA_AGENT, PROGRESS_AGENT
from ..model.records import Record
from ..model.results import ErasureReceipt, Event, Residue
from ..model.times import Duration, to_datetime, to_micros
from ..requests.events import DropReads, GetMoment
from ..requests.writes import Reinstate
from ..store.pages import all_reads, events_between, state_after
from ..store.stores import AnyStore, MemoryStore, sync_store
from ..store.views import stamped, unrecorded
from .background import OnError, Worker, micros, spaces_of
from .settings import setting

ACTOR = "retention"

_READS = "reads"
_PER_COMMIT = 256

_Unit = tuple[Literal["session", "memory"], str]


@dataclass(frozen=True)
class Retention:
    """A rule that limits the age or the number of one kind of memory. Raises InvalidInput if it sets no limit.

    A session's `state` counts as one memory, as old as its newest part.

    Args:
        kind: A kind of memory, or "reads" for read records.
        max_age: Seconds since the last write or `touch`.
        max_count: How many of the newest to keep in each space.
        space: The spaces that it applies to. `*` matches any text.
        renew_on_use: A recorded read counts as a write.
        action: "expire" leaves the history. "erase" is for good.
        with_derived: With "erase": also what was derived, such as a message's facts.
    """

    kind: str
    max_age: Duration | None = None
    max_count: int | None = None
    space: str = "*"
    renew_on_use: bool = False
    action: Literal["expire", "erase"] = "expire"
    with_derived: bool = False

    def __post_init__(self) -> None:
        if self.kind not in (*KINDS, _READS):
            raise InvalidInput(f"Unknown kind {brief(self.kind)}. Use one of: {', '.join(KINDS)}, {_READS}.")
        if self.action not in ("expire", "erase"):
            raise InvalidInput(f"action must be 'expire' or 'erase', not {brief(self.action)}.")
        for name in ("renew_on_use", "with_derived"):
            if not isinstance(getattr(self, name), bool):
                raise InvalidInput(f"{name} must be true or false, not {brief(getattr(self, name))}.")
        if self.with_derived and self.action != "erase":
            raise InvalidInput("Only an erasure takes what was derived. Set action='erase', or remove with_derived.")
        if self.max_age is None and self.max_count is None:
            raise InvalidInput("A retention rule needs a limit. Give max_age, max_count or both.")
        if self.kind == _READS and self.renew_on_use:
            raise InvalidInput("A read record is never used again, so it cannot be renewed. Remove renew_on_use.")
        check_name(self.space, "space")
        if self.max_age is not None:
            micros(self.max_age, "max_age")
        if self.max_count is not None:
            check_count(self.max_count, "max_count")


Rules = Iterable[Retention | Mapping[str, Any]] | Retention


@dataclass(frozen=True, slots=True)
class Forgotten(JsonForm):
    """The ids of one space's `expired` and `erased` memories, and how many `reads` were dropped.

    With `dry_run`, nothing was changed. `pending` is as in an erasure's receipt.
    """

    space: str
    expired: tuple[str, ...]
    erased: tuple[str, ...]
    reads: int
    pending: tuple[Residue, ...]
    dry_run: bool


def apply_retention(
    store: AnyStore, rules: Rules | None = None, *, all_spaces: bool = False, dry_run: bool = False
) -> list[Forgotten]:
    """Applies retention rules and then sweeps. Returns a report for each space.

    Args:
        rules: `Retention` objects, or dicts of their fields. By default the config file's.
        all_spaces: Covers every space, not only the store's.
        dry_run: Only reports what would go.

    Raises:
        InvalidInput: A rule is malformed.
    """
    store = sync_store(store)
    checked = _check_rules(rules)
    return [_apply(store.space(space), checked, bool(dry_run)) for space in spaces_of(store, all_spaces)]


class Sweeper(Worker):
    """`with Sweeper(store, rules):` applies the rules now, and then every `interval` seconds.

    `rules` and `all_spaces` are as for `apply_retention`. Each failure, and each place where an erased copy may remain,
    goes to `on_error`, or else to the logger `memory_interop.learning`.
    """

    def __init__(
        self,
        store: AnyStore,
        rules: Rules | None = None,
        *,
        all_spaces: bool = False,
        interval: Duration = 3600,
        on_error: OnError | None = None,
    ) -> None:
        super().__init__(store, all_spaces, interval, on_error)
        self._rules = _check_rules(rules)
        self._pending: tuple[str, ...] = ()

    def run_once(self) -> list[Forgotten]:
        """Applies the rules now, on the caller's thread. Returns a report for each space that did not fail."""
        reports = []
        for space in spaces_of(self._store, self._all_spaces):
            if self._stopping.is_set():
                break
            try:
                reports.append(_apply(self._store.space(space), self._rules, dry_run=False))
                self._report_copies(reports[-1])
            except MemoryInteropError as error:
                self._report(error)
        return reports

    def _report_copies(self, report: Forgotten) -> None:
        """Reports only new places, since every erasure on PostgreSQL names that server's files again."""
        if report.erased:
            new, self._pending = [place for place in report.pending if place not in self._pending], report.pending
            if new:
                self._report(MemoryInteropError(f"A copy of what was erased may remain. {' '.join(new)}"))


def _check_rules(rules: object) -> list[Retention]:
    given = setting("retention", rules)
    is_one = isinstance(given, Mapping) or not isinstance(given, Iterable)
    return [_check_rule(rule) for rule in ([given] if is_one else given)]


def _check_rule(rule: object) -> Retention:
    names = {field.name for field in fields(Retention)}
    if isinstance(rule, Mapping) and "kind" in rule and rule.keys() <= names:
        return Retention(**rule)
    if not isinstance(rule, Retention):
        raise InvalidInput(f"A retention rule needs a kind, and can have only: {', '.join(sorted(names))}.")
    return rule


def _apply(view: MemoryStore, every_rule: list[Retention], dry_run: bool) -> Forgotten:
    store = stamped(unrecorded(view), actor=ACTOR, run_id=None)
    space = store.require_space()
    # Only * is special: a space's own name may have ? or [ in it.
    rules = [rule for rule in every_rule if fnmatchcase(space, rule.space.replace("[", "[[]").replace("?", "[?]"))]
    head, now = store.run(GetMoment())
    memories = _Memories(store, head, now, [rule for rule in rules if rule.kind != _READS])
    receipts = []
    for with_derived in (True, False):
        if doomed := memories.past_limits("erase", with_derived):
            receipts.append(store.erase_where(ids=sorted(doomed), dry_run=dry_run, keep_derived=not with_derived))
    receipt = ErasureReceipt.of(receipts)
    erased, pending = tuple(dict.fromkeys(receipt.ids)), receipt.pending
    overdue_ids = memories.past_limits("expire") - set(erased)
    overdue = sorted((memories.states[id] for id in overdue_ids), key=lambda state: state.position)
    expired = [state.id for state in overdue] if dry_run else _expire(store, overdue, now)
    reads = _drop_reads(store, [rule for rule in rules if rule.kind == _READS], now, dry_run)
    if not dry_run:
        store.sweep()
    return Forgotten(space, tuple(expired), erased, reads, pending, dry_run)


class _Memories:
    """Every memory of a space that has not been erased, with when it was last written and last shown."""

    def __init__(self, store: MemoryStore, head: int, now: int, rules: list[Retention]) -> None:
        self._store = store
        self._head = head
        self._rules = rules
        self._now = now
        self.states: dict[str, Record] = {}
        self._units: dict[str, _Unit] = {}
        self._written: dict[str, tuple[int, int]] = {}
        self._shown: dict[str, tuple[int, int]] = {}
        for event in events_between(store, 0, head if rules else 0):
            # Without its progress, a session would be distilled again, and without its schema a write refused.
            if event.erased or event.agent_id in (PROGRESS_AGENT, OWN_SCHEMA_AGENT):
                self.states.pop(event.id, None)
                continue
            state = self.states[event.id] = state_after(self.states.get(event.id), event)
            if event.operation == "put":
                self._units[event.id] = _unit_of(event)
            if event.operation == "put" or (event.operation == "touch" and state.is_live(state.recorded_at)):
                self._written[event.id] = state.recorded_at, state.position
        if any(rule.renew_on_use for rule in rules):
            for reading in all_reads(store):
                used = to_micros(reading.recorded_at, "recorded_at"), reading.position + 1
                self._shown |= {shown.id: max(used, self._shown.get(shown.id, used)) for shown in reading.shown}

    def past_limits(self, action: str, with_derived: bool = False) -> set[str]:
        rules = (rule for rule in self._rules if (rule.action, rule.with_derived) == (action, with_derived))
        past = {id for rule in rules for id in self._past(rule)}
        if not past:
            return past
        # Whatever was written while the log was being read is no longer old.
        since = list(events_between(self._store, self._head, self._store.head()))
        past -= {event.id for event in since}
        resumed = set(map(_unit_of, since))
        return {id for id in past if self._units[id] not in resumed}

    def _past(self, rule: Retention) -> Iterable[str]:
        def freshness(ids: list[str]) -> tuple[int, int]:
            shown = self._shown if rule.renew_on_use else {}
            return max(max(self._written[id], shown.get(id, (0, 0))) for id in ids)

        units: dict[_Unit, list[str]] = {}
        absent = []
        for id, state in self.states.items():
            if state.kind == rule.kind and state.is_live(self._now):
                units.setdefault(self._units[id], []).append(id)
            elif state.kind == rule.kind:
                absent.append([id])
        newest_first = sorted(units.values(), key=freshness, reverse=True)
        if rule.max_count is not None:
            yield from chain.from_iterable(newest_first[rule.max_count :])
        if rule.max_age is not None:
            # A deleted or expired memory still has its history, which only an erasure removes.
            oldest = self._now - micros(rule.max_age, "max_age")
            for ids in newest_first + (absent if rule.action == "erase" else []):
                if freshness(ids)[0] <= oldest:
                    yield from ids


def _unit_of(event: Event) -> _Unit:
    """The unit that is kept or removed as a whole. A thread's newest checkpoint needs values from its oldest."""
    session = event.context.get("session_id")
    return ("session", session) if event.kind == "state" and isinstance(session, str) else ("memory", event.id)


def _expire(store: MemoryStore, states: list[Record], now: int) -> list[str]:
    expired = []
    for start in range(0, len(states), _PER_COMMIT):
        part = states[start : start + _PER_COMMIT]
        writes = [Reinstate(id=s.id, source=s.current, seen=s.position, expires_at=to_datetime(now)) for s in part]
        while writes:
            try:
                store.commit(writes)
                break
            except VersionConflict as conflict:
                del writes[conflict.index]  # it was written meanwhile, so it is no longer old
        expired += [write.id for write in writes]
    return expired


def _drop_reads(store: MemoryStore, rules: list[Retention], now: int, dry_run: bool) -> int:
    if not rules:
        return 0
    times = sorted(to_micros(r.recorded_at, "recorded_at") for r in all_reads(store))
    limits = [now - micros(rule.max_age, "max_age") + 1 for rule in rules if rule.max_age is not None]
    for kept in (rule.max_count for rule in rules if rule.max_count is not None and rule.max_count < len(times)):
        limits.append(times[-kept] if kept else times[-1] + 1)
    count = bisect_left(times, max(limits)) if limits else 0
    return store.run(DropReads(before=to_datetime(max(limits)))) if count and not dry_run else count
