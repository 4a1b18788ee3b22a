"""Long walks through a space's events and read records, a page to a call, on any engine."""

from collections.abc import Iterator

from ..engine.protocol import Engine
from ..model.read_records import Reading
from ..model.records import Record, advance
from ..model.results import Event
from ..model.times import optional_micros, to_micros


def events_between(engine: Engine, space: str, after: int, upto: int) -> Iterator[Event]:
    while after < upto:
        events, reached = engine.events(space, after, 0)
        yield from (event for event in events if event.position <= upto)
        if reached == after:
            return
        after = reached


def all_reads(
    engine: Engine, space: str, *, agent_id: str | None = None, memory_id: str | None = None
) -> Iterator[Reading]:
    after = ""
    while page := engine.reads(space, agent_id, memory_id, after):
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
