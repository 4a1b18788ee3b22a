"""Long reads of a log, a page at a time."""

from collections.abc import Iterator

from ..model.records import Record
from .protocol import LogReader

_PAGE = 512


def read_between(log: LogReader, space: str, after: int, upto: int) -> Iterator[Record]:
    while after < upto and (records := log.read(space, after, min(_PAGE, upto - after))):
        yield from records
        after = records[-1].position
