"""Long reads of a log, a page at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from ..model.errors import StoreUnavailable
from ..model.records import Record
from .protocol import LogReader, Scan, sort_key

PAGE = 512

_FEW = 16
_SMALL_BYTES = 4 * 1024 * 1024
_LONG = 128
_SPARSE = 32  # filter in Python while at least 1 row in 32 matches


def read_between(log: LogReader, space: str, after: int, upto: int) -> Iterator[Record]:
    """Yields the records after the position `after`, up to `upto`. Raises `StoreUnavailable` if one is missing."""
    while after < upto:
        records = log.read(space, after, min(PAGE, upto - after))
        if not records or records[-1].position != after + len(records):
            raise StoreUnavailable(f"The log of {space!r} lacks events after position {after}. Restore a backup.")
        yield from records
        after = records[-1].position


def fetch_all(log: LogReader, space: str, positions: Iterable[int], first: int = _FEW) -> Iterator[Record]:
    """Yields the records at `positions`, in that order. It takes more at a time while they prove small."""
    left, size = iter(positions), min(first, _FEW)
    while wanted := list(islice(left, size)):
        records = {record.position: record for record in log.fetch(space, wanted)}
        yield from (records[position] for position in wanted if position in records)
        is_small = sum(len(record.body or b"") for record in records.values()) < _SMALL_BYTES
        size = min(4 * size, PAGE) if is_small else max(1, size // 2)


def scan_all(
    log: LogReader, space: str, scan: Scan, after: Sequence[Any] | None = None, first: int = PAGE, listed: int = 0
) -> Iterator[Record]:
    """Yields all the matches of `scan`. `first` is the first page's size, and `listed` how many came before `after`.

    A log sorts all that its index finds for each page, unless that index is in the scan's order. So once a listing
    has proved long, this reads in order and filters in Python, for as long as enough rows match.
    """
    limit, wide, is_dense = min(first, PAGE), _in_order(scan), True
    while True:
        widened = wide if is_dense and listed >= _LONG else None
        size = max(limit, _SPARSE) if widened else limit
        if not (records := log.scan(space, widened or scan, after, size)):
            return
        wanted = [record for record in records if _is_within(record, scan)] if widened else records
        yield from wanted
        is_dense = len(wanted) * _SPARSE >= size if widened else len(records) == size
        after, limit, listed = sort_key(records[-1], scan.order), min(4 * limit, PAGE), listed + len(wanted)


def _in_order(scan: Scan) -> Scan | None:
    """The scan without the conditions that have an index in another order, or None if it has none."""
    if scan.key is not None:
        return None
    if scan.key_prefix:
        return None if scan.order == "key" else replace(scan, key_prefix=None, session_id=None)
    return None if scan.session_id is None or scan.order == "created" else replace(scan, session_id=None)


def _is_within(record: Record, scan: Scan) -> bool:
    return (record.key or "").startswith(scan.key_prefix or "") and scan.session_id in (None, record.session_id)
