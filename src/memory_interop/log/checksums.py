"""Row checksums. A database detects a broken page, but not a changed value.

These encodings are part of the stored format. They detect accidents, not tampering.
"""

import struct
from collections.abc import Sequence
from typing import Any
from zlib import crc32

from ..model.records import Record
from .protocol import Damaged, Head, ReadRecord

_NULL = -(2**63)
_pack_numbers = struct.Struct("<14q").pack
_make_record = tuple.__new__  # half the cost of `Record._make`


def of_event(space: str, record: Sequence[Any]) -> int:
    # fmt: off
    (
        position, operation, recorded_at, id, agent_id, actor, version, key, kind, session_id, text_digest,
        valid_from, expires_at, body, marks, created, created_at, last_version, born, current, replaced, since, until,
    ) = record
    numbers = _pack_numbers(
        position, recorded_at, version, created, created_at, last_version, born, current, replaced,
        _NULL if text_digest is None else text_digest,
        _NULL if valid_from is None else valid_from,
        _NULL if expires_at is None else expires_at,
        _NULL if since is None else since,
        _NULL if until is None else until,
    )
    # fmt: on
    names = f"{space}\0{operation}\0{id}\0{agent_id}\0{actor}\0{key}\0{kind}\0{session_id}\0".encode()
    start = crc32(numbers + names + marks)
    return start if body is None else crc32(body, start)


def of_row(space: str, *columns: Any) -> int:
    """The checksum of a head or a read record. Its last column must be bytes."""
    return crc32(columns[-1], crc32("\0".join(map(str, (space, *columns[:-1]))).encode()))


def checked_event(space: str, row: Sequence[Any]) -> Record:
    """Makes a record from its columns followed by their checksum. Raises `Damaged` if they do not match."""
    record = _make_record(Record, row[:-1])
    try:
        if of_event(space, record) == row[-1]:
            return record
    except (TypeError, struct.error):
        pass
    position = record.position if isinstance(record.position, int) else 0
    raise Damaged(_damaged(f"The event at position {position}", space), position)


def checked_head(space: str, row: Sequence[Any]) -> Head:
    return Head._make(_checked(space, row, "The head"))


def checked_read(space: str, row: Sequence[Any]) -> ReadRecord:
    id, recorded_at, agent_id, memories, body = _checked(space, row, "A read record")
    return ReadRecord(id, recorded_at, agent_id, tuple(map(int, memories.split())), body)


def _checked(space: str, row: Sequence[Any], what: str) -> Sequence[Any]:
    columns = row[:-1]
    if not isinstance(columns[-1], bytes) or of_row(space, *columns) != row[-1]:
        raise Damaged(_damaged(what, space))
    return columns


def _damaged(what: str, space: str) -> str:
    return f"{what} of the space {space!r} is damaged. Run `memory-interop verify`, and restore a backup."
