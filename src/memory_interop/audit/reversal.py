"""Takes writes back by compensating events, in one commit."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..model.checks import brief, check_names, optional_name
from ..model.conflicts import VersionConflict
from ..model.errors import InvalidInput, PermissionDenied
from ..model.json_form import JsonForm
from ..model.names import PROGRESS_AGENT
from ..model.readable import is_tool_output
from ..model.records import REDACT, Record
from ..model.results import Change, Event, Memory
from ..model.texts import is_message
from ..model.times import AsOf, check_as_of, optional_datetime
from ..requests.events import FindEvents, GetMoment
from ..requests.reads import GetVersions
from ..store.pages import events_at, events_between, positions_of
from ..store.stores import AnyStore, MemoryStore, sync_store
from ..store.views import actor_of, stamped
from .compensation import RUN_PREFIX, Compensation
from .provenance import Trace

_ATTEMPTS = 20


@dataclass(frozen=True, slots=True)
class Conflict(JsonForm):
    """Writes to one memory that were not undone, because another's later change to it, `kept`, rests on them."""

    writes: tuple[Event, ...]
    kept: Event


@dataclass(frozen=True, slots=True)
class Reversal(JsonForm):
    """What a revert did, or would do. `revert(store, run_id=reversal.run_id)` takes it back.

    `run_id` is None if nothing was written. `erased` has the ids of memories that the chosen actors erased, which
    nothing brings back.
    """

    undone: tuple[Event, ...]
    changes: tuple[Change, ...]
    conflicts: tuple[Conflict, ...]
    erased: tuple[str, ...]
    run_id: str | None
    dry_run: bool


def revert(
    store: AnyStore,
    *,
    actor: str | Iterable[str] | None = None,
    after: AsOf = 0,
    run_id: str | None = None,
    trace: Trace | None = None,
    dry_run: bool = False,
) -> Reversal:
    """Undoes the writes that fit all that is given, in one commit, and returns what it did.

    It keeps others' later changes, and leaves checkpoints alone. Its events have the actor `revert`, or that of an
    `acting_as` view.

    Args:
        actor: One name or several, as the log has them.
        after: Only writes after this position or time.
        run_id: Only writes of this run.
        trace: Only the traced versions and all that they affected.
        dry_run: Only reports what would change.

    Raises:
        InvalidInput: None of `actor`, `run_id` and `trace` is given.
        VersionConflict: The memories kept changing. Nothing was reverted.
    """
    store = sync_store(store)
    start = store.run(GetMoment(as_of=check_as_of(after, "after") or 0)).position
    choice = _Choice(store.require_space(), actor, run_id, trace)
    reverting = stamped(store, actor=actor_of(store, "revert"), run_id=RUN_PREFIX + os.urandom(8).hex())
    for _ in range(_ATTEMPTS):
        plans, erased = _plan(store, start, choice)
        writes = [write for plan in plans for write in plan.writes]
        changes = [Change(_version(store, plan.present), _version(store, plan.target)) for plan in plans if plan.writes]
        if writes and not dry_run:
            try:
                reverting.commit(writes)
            except VersionConflict:
                continue  # another wrote meanwhile, and that change must be kept too
        return Reversal(
            tuple(sorted((event for plan in plans for event in plan.undone), key=lambda event: event.position)),
            tuple(changes),
            tuple(Conflict(tuple(plan.blocked), plan.kept) for plan in plans if plan.kept),
            tuple(erased),
            reverting.scope.stamp.run_id if writes and not dry_run else None,
            bool(dry_run),
        )
    raise VersionConflict("These memories keep changing, so nothing was reverted. Stop their writers, and try again.")


class _Choice:
    """Which writes to undo."""

    def __init__(self, space: str, actor: object, run_id: object, trace: Trace | None) -> None:
        self._actors, self._run = check_names(actor, "actor"), optional_name(run_id, "run_id")
        if self._actors is None and self._run is None and trace is None:
            raise InvalidInput("revert needs to know whose writes to undo. Give an actor, a run_id or a trace.")
        if not isinstance(trace, Trace | None):
            raise InvalidInput(f"trace must be what trace() returned, not {brief(trace)}.")
        self._traced = {event.position for event in _writes_to_undo(trace) if event.space == space} if trace else None

    def has(self, event: Event) -> bool:
        # To undo the distiller's progress with the rest of a run would have the same facts distilled again.
        return (
            (event.agent_id != PROGRESS_AGENT if self._actors is None else event.actor in self._actors)
            and self._run in (None, event.run_id)
            and (self._traced is None or event.position in self._traced)
        )

    def candidates(self, store: MemoryStore, after: int, upto: int) -> Iterator[Event]:
        """Events between two positions, among which are all that it has."""
        found: Iterable[int] | None = self._traced
        if found is None:
            found = positions_of(store, FindEvents(after=after, actors=self._actors, run_id=self._run))
        try:
            yield from events_at(store, sorted(position for position in found if after < position <= upto))
        except PermissionDenied:  # a narrowed token is shown its own events, but may not ask where the others' are
            yield from events_between(store, after, upto)


def _writes_to_undo(trace: Trace) -> Iterator[Event]:
    """A rewrite inherits `derived_from`. If another made it, that is a correction to keep, not a further effect."""
    yield from trace.origin
    writers: dict[object, str] = {}
    tool_traffic = _tool_traffic(step.event for step in trace.affected)
    for step in trace.affected:
        event = step.event
        if step.link == "exposed" and event.position in tool_traffic:
            continue
        if step.link == "exposed" or writers.setdefault((event.id, event.derived_from), event.actor) == event.actor:
            yield event


def _tool_traffic(events: Iterable[Event]) -> set[int]:
    """The positions of tools' calls and results. A provider refuses a history that has only one of the two."""
    found, before = set(), dict[tuple[str, str], int]()
    for event in events:
        if is_message(event.kind, event.context):
            session = event.agent_id, str(event.context.get("session_id"))
            if is_tool_output(event.value, event.context):
                found |= {event.position, before.get(session, event.position)}
            elif not event.text or event.context.get("tool_calls"):
                found.add(event.position)
            before[session] = event.position
    return found


def _plan(store: MemoryStore, start: int, choice: _Choice) -> tuple[list[Compensation], list[str]]:
    head, now = store.run(GetMoment())
    unwanted: dict[str, set[int]] = defaultdict(set)
    erased = []
    for event in filter(choice.has, choice.candidates(store, start, head)):
        if event.operation == "erase":
            erased.append(event.id)
        elif not event.erased and event.operation != REDACT:
            unwanted[event.id].add(event.position)
    plans = []
    for id, positions in unwanted.items():
        history = store.history(id=id)
        # What the chosen writer added while the log was being read is unwanted too.
        positions.update(event.position for event in history if event.position > head and choice.has(event))
        # Checkpoints make sense only together, so a thread with some taken back would be broken.
        if not any(map(_is_checkpoint, history)) and any(
            event.position in positions and not event.erased for event in history
        ):
            plans.append(Compensation(history, positions, now))
    return plans, erased


def _is_checkpoint(event: Event) -> bool:
    """Or any other `state` that a framework keeps for a session."""
    return event.kind == "state" and "session_id" in event.context and event.agent_id != PROGRESS_AGENT


def _version(store: MemoryStore, state: Record | None) -> Memory | None:
    found = store.run(GetVersions(positions=[state.current])) if state else []
    return replace(found[0], expires_at=optional_datetime(state.current_until)) if state and found else None
