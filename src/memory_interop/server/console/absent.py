"""The memories that were deleted or have expired, found by the catalog and not by reading the log."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...access.grants import Reach
from ...log import LogReader
from ...log.pages import fetch_all
from ...model.filters import Filter, both, check_filter
from ...model.records import Record, text_in
from ...model.times import Moment, to_datetime, to_iso
from ...projections.catalog.cache import Catalog
from ...projections.catalog.columns import MAYBE, NO, Numbers
from ...projections.catalog.table import Table, columns_for

LOOKED_AT_A_REQUEST = 5000

_NO_RECEIPTS = check_filter({"agent_id": {"$ne": "$requests"}})  # idempotency receipts, deleted as they are written


class Absent(NamedTuple):
    """The last versions' positions, the latest to go first. An `ending` is an event's position, or 0 for none yet."""

    versions: Numbers
    endings: Numbers
    times: Numbers


def find_absent(
    log: LogReader, catalog: Catalog, space: str, at: Moment, filter: Filter | None, readable: Reach
) -> Absent:
    """`filter` may name only fields of which the catalog is sure."""
    narrowed = readable.narrow(both(_NO_RECEIPTS, filter))
    assert narrowed is not None
    table = catalog.table(space, at.position, columns_for(narrowed.spec))
    found = _ended(table, at.time)
    verdicts = table.verdicts(narrowed.spec)
    for record in fetch_all(log, space, found.versions[verdicts[found.versions] == MAYBE].tolist()):
        if not readable.covers(record):
            verdicts[record.position] = NO
    order = np.lexsort((found.endings, found.times))[::-1]
    order = order[verdicts[found.versions[order]] != NO]
    return Absent(*(column[order] for column in found))


def _ended(table: Table, now: int) -> Absent:
    changes = table.changes
    changes = changes[(changes["current"] > 0) | (changes["replaced"] > 0)][::-1]  # a redaction may be neither
    last = changes[np.unique(changes["created"], return_index=True)[1]]
    ended = last[last["current"] == 0]
    _, expiring, until = table.current
    due = until <= now  # absent, though no sweep has said so
    return Absent(
        np.concatenate([ended["replaced"], expiring[due]]),
        np.concatenate([ended["position"], np.zeros(np.count_nonzero(due), np.int64)]),
        np.concatenate([ended["time"], until[due]]),
    )


def page_of(
    log: LogReader, space: str, absent: Absent, query: str, offset: int, limit: int
) -> tuple[dict[int, dict[str, Any]], int]:
    """How each version that has all the query's words ended, by its position. Then the offset to go on from."""
    words, found = query.casefold().split(), dict[int, dict[str, Any]]()
    end = min(len(absent.versions), offset + (LOOKED_AT_A_REQUEST if words else limit))
    place_of = {version: place for place, version in enumerate(absent.versions[offset:end].tolist(), offset)}
    fitting = (place_of[record.position] for record in fetch_all(log, space, place_of) if _fits(record, words))
    places = list(islice(fitting, limit))
    end = next(fitting, end)
    endings = {each.position: each for each in fetch_all(log, space, filter(None, absent.endings[places].tolist()))}
    for place in places:
        ending = endings.get(int(absent.endings[place]))
        deleter = ending.actor if ending and ending.operation == "delete" else None
        time = ending.expires_at if ending and ending.expires_at else int(absent.times[place])
        found[int(absent.versions[place])] = {"deleted_by": deleter, "ended_at": to_iso(to_datetime(time))}
    return found, end


def _fits(version: Record, words: list[str]) -> bool:
    if version.erased or version.is_dropped:  # nothing of it is left to restore
        return False
    content = version.content()
    text = f"{version.key} {content.get('context', {}).get('name') or ''} {text_in(content)}".casefold()
    return all(word in text for word in words)
