"""Finds the memories that a sweep has to log as expired."""

from collections.abc import Iterator

from ..log import Log, Scan
from ..log.pages import fetch_all, read_between, scan_all
from ..model.checks import MAX_INTEGER
from ..model.records import Record
from ..model.times import Moment
from ..projections.catalog.cache import Catalog
from ..projections.catalog.parts import NEVER, PART_EVENTS
from ..projections.stored import load_note, save_note

_NOTE = "next-expiry"


def overdue(log: Log, catalog: Catalog, space: str, at: Moment) -> Iterator[Record]:
    """The current versions whose time is up, in the order in which their memories were created.

    If there are none, it notes a time before which there will be none. Until then, a sweep in any process reads only
    the events since the note.
    """
    if at.position < PART_EVENTS:
        return scan_all(log, space, Scan(Moment(at.position, -MAX_INTEGER), expiring_by=at.time))
    noted, text = load_note(log, space, _NOTE, 1) or (0, "")
    soonest = at.time
    if noted and 0 <= at.position - noted < PART_EVENTS:
        later = (record.current_until for record in read_between(log, space, noted, at.position))
        soonest = min([int(text), *(until for until in later if until is not None)])
    if soonest <= at.time:
        table, noted = catalog.table(space, at.position), 0
        _, expiring, until = table.current
        if len(due := expiring[until <= at.time]):
            return fetch_all(log, space, due[table.created()[due].argsort()].tolist())
        soonest = int(until.min(initial=NEVER))
    if noted != at.position:
        save_note(log, space, _NOTE, 1, at.position, str(soonest))
    return iter(())
