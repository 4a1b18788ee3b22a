"""Copies a whole store from one log to another, while the first is in use."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..log import Derived
from ..log.protocol import Damaged, Log
from ..model.checks import SYSTEM_SPACE
from ..model.errors import InvalidInput, LimitExceeded, StoreUnavailable
from ..projections.stored import load_if_sound
from ..requests.events import ExportEvents, ImportEvents, ListReads
from ..requests.upkeep import Progress
from ..store.stores import MemoryStore
from ..store.views import in_any_space, log_of


@dataclass(frozen=True)
class CopyReport:
    """`added` and `skipped` count events. The target had the skipped ones already."""

    spaces: int
    added: int
    skipped: int
    read_records: int


def copy_store(source: MemoryStore, target: MemoryStore, *, progress: Progress | None = None) -> CopyReport:
    """Copies every space with its history and positions, the schemas, tokens and grants, and the read records.

    Each space arrives as it stood after one of its commits. Run again, it adds what is missing, erasures included.
    `progress` is called with how many events are done, and their total. Returns the counts. Raises InvalidInput if the
    target has events that the source lacks or if either is a server, and LimitExceeded if an event does not fit it.
    """
    old, new = log_of(source), log_of(target)
    if is_same_log(old, new):
        raise InvalidInput(f"The source and the target are both {old.name}. Name another target.")
    # The schemas come last, so that every one that a copied event names is there.
    spaces = [*source.spaces(), SYSTEM_SPACE]
    starts = {space: _shared_events(old, new, space) for space in spaces}
    skipped = done = sum(starts.values())
    total = sum(old.head(space).position for space in spaces)

    def copied(events: int) -> None:
        nonlocal done
        done += events
        if progress:
            progress(done, max(done, total))

    heads = {
        space: _copy_events(in_any_space(source, space), in_any_space(target, space), start, copied)
        for space, start in starts.items()
    }
    return CopyReport(len(spaces) - 1, done - skipped, skipped, _copy_reads(source, target, heads))


def is_same_log(one: Log, other: Log) -> bool:
    return (one.identity, one.name) == (other.identity, other.name)


def share_event(one: Log, other: Log, space: str, position: int) -> bool:
    """Whether both have the same event at this position, and so the same history up to it."""
    ours, theirs = one.fetch(space, [position]), other.fetch(space, [position])
    return bool(ours and theirs) and ours[0].is_same_event(theirs[0])


def _shared_events(old: Log, new: Log, space: str) -> int:
    if (reached := new.head(space).position) and not share_event(old, new, space, reached):
        raise InvalidInput(
            f"In the space {space!r}, {new.name} has events that {old.name} does not. "
            "Nothing was copied, and nothing is ever overwritten. Choose an empty location."
        )
    return reached


def _copy_events(source: MemoryStore, target: MemoryStore, after: int, copied: Callable[[int], None]) -> int:
    old, new, space = log_of(source), log_of(target), source.require_space()
    head, names = source.head(), []
    with suppress(Damaged):  # the copy then builds its own index
        names = old.derived_names(space)
    while after < head:
        events = source.run(ExportEvents(after=after))[: head - after]
        if not events or events[-1]["position"] != after + len(events):
            raise StoreUnavailable(f"The log of {space!r} lacks events after position {after}. Restore a backup.")
        _restore(target, events)
        end = after + len(events)
        derived = {name: load_if_sound(old, space, name, after + 1, end) for name in names}
        now = old.head(space)
        if now.last_erasure > head:
            # An erasure has blanked events meanwhile, so the copy must include the erasure too.
            head = now.position
        # The index comes along, so nothing is embedded twice. A backend's checkpoint, at 0, stays behind.
        for name, entries in derived.items():
            if whole := [Derived._make(entry) for entry in entries if entry[1] <= end]:
                new.save_derived(space, name, whole, end)
        copied(len(events))
        after = end
    return head


def _restore(target: MemoryStore, events: Sequence[dict[str, Any]]) -> None:
    try:
        target.run(ImportEvents(events=events))
    except LimitExceeded as error:  # the target has a lower limit: find the event, and keep those before it
        if len(events) == 1:
            place = f"Position {events[0]['position']} of {target.space_name!r}"
            raise LimitExceeded(f"{place} cannot be copied. {error}") from None
        _restore(target, events[: len(events) // 2])
        _restore(target, events[len(events) // 2 :])


def _copy_reads(source: MemoryStore, target: MemoryStore, heads: dict[str, int]) -> int:
    spaces, added = dict.fromkeys(heads), 0
    queue = list(spaces)
    for space in queue:  # grows as it is read: a space may have read others, and have no events itself
        after = ""
        while page := in_any_space(source, space).run(ListReads(after=after)):
            covered = [
                reading
                for reading in page
                if reading.position <= heads.get(space, 0)
                and all(shown.position <= heads.get(shown.space, 0) for shown in reading.shown)
            ]
            added += in_any_space(target, space).run(ImportEvents(reads=covered))
            origins = {r.origin_space: None for r in page if r.origin_space and r.origin_space not in spaces}
            spaces |= origins
            queue += origins
            after = page[-1].id
    return added
