"""What events count towards the size of their space. An erased event counts nothing."""

from typing import NamedTuple

from ..model.records import Record
from .protocol import LogReader
from .sql import SqlReader

EVENT_BYTES = 256
"""For an event's numbers and index entries, so that small events are not free."""

_NAMES = ("key", "agent_id", "actor")
_PAGE = 256
_LENGTHS = " + ".join(f"octet_length({column})" for column in (*_NAMES, "marks", "body"))
# An erased event has no key, so its term is null. Times never fall along the log, so the least is that of `after`.
_WEIGH = (
    f"SELECT sum(CASE WHEN position > ? THEN {EVENT_BYTES} + {_LENGTHS} END), min(recorded_at) "
    "FROM events WHERE space = ? AND position BETWEEN ? AND ?"
)


class Weight(NamedTuple):
    bytes: int
    after_time: int  # of the event before those that were weighed, or 0


def weight_of(record: Record) -> int:
    if record.erased or record.body is None:
        return 0
    names = sum(len(getattr(record, name).encode()) for name in _NAMES)
    return EVENT_BYTES + names + len(record.marks) + len(record.body)


def weigh(log: LogReader, space: str, after: int, upto: int) -> Weight:
    """The events after the position `after`, up to `upto`. A SQL log adds them up without reading their bodies."""
    if isinstance(log, SqlReader):
        ((size, time),) = log.rows(_WEIGH, (after, space, after, upto))
        return Weight(int(size or 0), (time or 0) if after else 0)
    size, time = 0, sum(record.recorded_at for record in log.fetch(space, [after])) if after else 0
    while after < upto and (records := log.read(space, after, min(_PAGE, upto - after))):
        size, after = size + sum(map(weight_of, records)), records[-1].position
    return Weight(size, time)
