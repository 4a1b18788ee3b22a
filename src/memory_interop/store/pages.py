"""Long reads of a space's events and read records, a page to a request."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..model.read_records import Reading
from ..model.records import Record, advance
from ..model.results import Event
from ..model.times import optional_micros, to_micros
from ..requests.events import MOST_FOUND, ExportEvents, FindEvents, GetEvents, ListEvents, ListReads
from .stores import MemoryStore

_PAGE = 256


def events_between(store: MemoryStore, after: int, upto: int) -> Iterator[Event]:
    while after < upto:
        events, reached = store.run(ListEvents(after=after))
        yield from (event for event in events if event.position <= upto)
        if reached == after:
            return
        after = reached


def positions_of(store: MemoryStore, asked: FindEvents) -> Iterator[int]:
    while True:
        yield from (found := store.run(asked))
        if len(found) < MOST_FOUND:
            return
        asked = asked.but(after=found[-1])


def events_at(store: MemoryStore, positions: Sequence[int]) -> Iterator[Event]:
    """`positions` are in order."""
    done = 0
    while done < len(positions) and (events := store.run(GetEvents(positions=positions[done : done + _PAGE]))):
        yield from events
        done += len(events)


def exported_pages(store: MemoryStore, after: int, upto: int) -> Iterator[list[dict[str, Any]]]:
    while after < upto and (page := store.run(ExportEvents(after=after))[: upto - after]):
        yield page
        after = page[-1]["position"]


def all_reads(
    store: MemoryStore, *, agent_id: str | None = None, run_id: str | None = None, memory_id: str | None = None
) -> Iterator[Reading]:
    """An empty `run_id` stands for no run."""
    after = ""
    while page := store.run(ListReads(agent_id=agent_id, run_id=run_id, memory_id=memory_id, after=after)):
        yield from page
        after = page[-1].id


def state_after(before: Record | None, event: Event) -> Record:
    """The state of the event's memory just after it, with no content. `before` is that after its previous event."""
    record = Record(
        event.position,
        event.operation,
        to_micros(event.recorded_at, "recorded_at"),
        event.id,
        event.agent_id,
        event.actor,
        event.version,
        event.key,
        event.kind or (before.kind if before else None),
        valid_from=optional_micros(event.valid_from, "valid_from"),
        expires_at=optional_micros(event.expires_at, "expires_at"),
    )
    return advance(before, record)
