"""Finds a few of a space's events without reading the others."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from ..log import LogReader
from ..log.pages import PAGE, fetch_all
from ..log.sql import PAGE_BYTES
from ..model.records import Record, make_mark, to_event
from ..model.results import Event
from ..projections.catalog.cache import Catalog
from ..requests.events import MOST_FOUND, FindEvents
from .appender import find_latest


def find(log: LogReader, catalog: Catalog, space: str, asked: FindEvents) -> list[int]:
    head = log.head(space)
    found: Iterable[int]
    if asked.derived_from is not None:
        found = sorted(_derived(log, space, head.secret, asked.derived_from, asked.after))
    elif asked.memory_id is not None:
        found = (
            r.position for r in _version(log, space, asked.memory_id, asked.version or 0) if r.position > asked.after
        )
    else:
        wanted: dict[str, Collection[str | None]] = {} if asked.run_id is None else {"run_id": [asked.run_id or None]}
        wanted |= {} if asked.actors is None else {"actor": asked.actors}
        found = catalog.table(space, head.position, list(wanted)).having(wanted, asked.after)
    return list(islice(found, MOST_FOUND))


def events_at(log: LogReader, space: str, positions: Sequence[int]) -> list[Event]:
    events, size = [], 0
    for record in fetch_all(log, space, sorted(set(positions))):
        events.append(to_event(space, record))
        if (size := size + len(record.body or b"")) > PAGE_BYTES:
            break
    return events


def _derived(log: LogReader, space: str, secret: bytes, id: str, after: int) -> Iterator[int]:
    """A version that inherits its sources has no mark, but an earlier one of its memory has."""
    for created in {record.created for record in log.marked(space, make_mark(secret, "source", id))}:
        start = after
        while trail := log.trail(space, created, start, PAGE):
            yield from (r.position for r in trail if any(id == of for of, _ in r.content().get("derived_from", ())))
            if len(trail) < PAGE:
                break
            start = trail[-1].position


def _version(log: LogReader, space: str, id: str, version: int) -> list[Record]:
    """It bisects the log, along which a memory's `last_version` never falls."""
    if (latest := find_latest(log, space, id)) is None:
        return []

    def at(position: int) -> Record:
        return log.latest(space, latest.created, position) or latest

    record = at(bisect_left(range(latest.position), version, latest.created, key=lambda p: at(p).last_version))
    return [record] if record.version == version and record.operation == "put" else []
