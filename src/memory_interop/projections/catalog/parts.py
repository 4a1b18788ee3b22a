"""What the catalog keeps of a stretch of the log, and its stored form."""

import json
import struct
import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model.checks import MAX_INTEGER, to_json
from ...model.filters import KEY_PATTERNS
from ...model.readable import MASKED
from ...model.records import Record
from ...model.times import SECOND
from .columns import ABSENT, NOT_KEPT, UNKNOWN, Column, Mask, Numbers

PART_EVENTS = 2048
NAME = "catalog-1"  # raise the number with any change to what a part holds
HOUR = 3600 * SECOND
NEVER = MAX_INTEGER

CHANGE = np.dtype(
    [(name, "<i8") for name in ("position", "time", "created", "current", "replaced", "until")] + [("corrects", "?")]
)
"""An event with its memory's state. There is one for each event but a memory's first put that does not expire."""

_OWN_FILTER_FIELDS = ("key", "agent_id", "actor", "kind", "schema", "source_framework")
_OWN_FIELDS = (*_OWN_FILTER_FIELDS, "run_id", "operation", "hour")
_CHANGES, _BLANK = "changes", "blank"
_LONGEST = 256  # characters of a field's name, a text or a list's JSON
_MOST_OF_AN_EVENT, _MOST_OF_A_PART = 64, 256  # fields
_HEADER = struct.Struct("<II")  # the checksum, and the size of the table of contents


class Outcome(NamedTuple):
    """What some events come to in the end, which is little if they rewrote the same memories."""

    current: Mask  # for each event, whether it is a version that none of them replaced
    replaced: Numbers  # the earlier versions that they replaced
    expiries: Numbers  # a row for each version whose expiry they set, or may have: its position, and the time


@dataclass(frozen=True)
class Part:
    """The `size` events after the position `before`, with the columns that were asked for."""

    before: int
    size: int
    changes: NDArray[Any]
    columns: dict[str, Column]

    @cached_property
    def outcome(self) -> Outcome:
        return self.outcome_at(self.before + self.size)

    def outcome_at(self, position: int) -> Outcome:
        changes = self.changes[: self.changes["position"].searchsorted(position, "right")]
        first, replaced = self.before + 1, changes["replaced"]
        current = np.ones(position - self.before, np.bool_)
        current[changes["position"] - first] = changes["current"] == changes["position"]
        current[replaced[replaced >= first] - first] = False
        versions, last = np.unique(changes["current"][::-1], return_index=True)
        expiries = np.stack([versions, changes["until"][::-1][last]], 1)
        matters = np.where(
            versions < first, versions > 0, current[(versions - first).clip(0)] & (expiries[:, 1] != NEVER)
        )
        return Outcome(current, replaced[(replaced > 0) & (replaced < first)], expiries[matters])


def column_of(field: str) -> str | None:
    """The column for a filter's field. A list's items have none, nor has `MASKED`, which a read may add."""
    root, *path = field.split(".")
    if root != "context" or not path:
        return "key" if field in KEY_PATTERNS else field if field in _OWN_FILTER_FIELDS else None
    return None if len(field) > _LONGEST or path[0] == MASKED or any(map(str.isdecimal, path)) else field


class Draft:
    """A part that is being made."""

    def __init__(self, before: int) -> None:
        self.before = self.position = before
        self.nbytes = 0  # roughly
        self._changes: list[tuple[int, ...]] = []
        self._own: list[tuple[Any, ...]] = []
        self._context: dict[str, dict[int, Any]] = defaultdict(dict)
        self._incomplete: list[int] = []  # the rows with fields that were left out
        self._made: Part | None = None

    def add(self, record: Record) -> None:
        r, content = record, record.content()
        get = content.get
        if not (r.created == r.current == r.position and r.current_until is None):
            until = NEVER if r.current_until is None else r.current_until
            corrects = r.born != r.current == r.position
            self._changes.append((r.position, r.recorded_at, r.created, r.current, r.replaced, until, corrects))
        names = r.key, r.agent_id, r.actor, r.kind, get("schema"), get("source_framework"), get("run_id")
        self._own.append((*names, r.operation, r.recorded_at // HOUR))
        if "context" in content and not self._add_context(row := len(self._own) - 1, content["context"]):
            self._incomplete.append(row)
        self.position, self._made = r.position, None
        self.nbytes += 500 + len(r.key or "")

    def part(self, fields: Collection[str]) -> Part:
        made = self._made = self._made or Part(self.before, len(self._own), np.array(self._changes, CHANGE), {})
        made.columns.update({field: self._column(field) for field in fields if field not in made.columns})
        return made

    def pack(self) -> bytes:
        """Each column is compressed alone, so that reading one costs nothing for the others."""
        sections = {_CHANGES: self.part(()).changes.tobytes()}
        sections |= {field: self._column(field).pack() for field in (*_OWN_FIELDS, *self._context, _BLANK)}
        packed = [zlib.compress(section, 1) for section in sections.values()]
        contents = to_json(dict(zip(sections, map(len, packed), strict=True))).encode()
        data = b"".join([contents, *packed])
        return _HEADER.pack(_checksum(data, self.before, len(contents)), len(contents)) + data

    def _add_context(self, row: int, context: dict[str, Any]) -> bool:
        """Returns whether it kept every field."""
        objects, columns, count, is_whole = [("context", context)], self._context, 0, True
        for path, members in objects:  # grows as it is read
            if (count := count + len(members)) > _MOST_OF_AN_EVENT:
                return False
            self.nbytes += 150 * len(members)
            for name, value in members.items():
                field = f"{path}.{name}"
                if "." in name or (field not in columns and not column_of(field)):  # no filter asks for these here
                    continue
                if field not in columns and len(columns) == _MOST_OF_A_PART:
                    is_whole = False
                    continue
                if type(value) is dict:
                    objects.append((field, value))
                columns[field][row] = value if _is_short(value) else NOT_KEPT
        return is_whole

    def _column(self, field: str) -> Column:
        blank = np.full(len(self._own), ABSENT, np.uint16)
        if field in _OWN_FIELDS:
            place = _OWN_FIELDS.index(field)
            return Column.of({row: own[place] for row, own in enumerate(self._own)}, blank)
        blank[self._incomplete] = UNKNOWN
        return Column.of(self._context.get(field, {}), blank)


def unpack(data: bytes, before: int, fields: Sequence[str]) -> Part | None:
    """None if the data is damaged."""
    if len(data) < _HEADER.size:
        return None
    (checksum, start), body = _HEADER.unpack_from(data), memoryview(data)[_HEADER.size :]
    if checksum != _checksum(body, before, start):
        return None
    sections = {}
    for name, size in json.loads(bytes(body[:start])).items():
        sections[name], start = body[start : start + size], start + size
    columns = {f: Column.unpack(zlib.decompress(sections.get(f, sections[_BLANK])), PART_EVENTS) for f in fields}
    return Part(before, PART_EVENTS, np.frombuffer(zlib.decompress(sections[_CHANGES]), CHANGE), columns)


def _checksum(data: bytes | memoryview, before: int, size: int) -> int:
    """It covers the position, so a part in another's place fails it."""
    return zlib.crc32(data, zlib.crc32(f"{before} {size}".encode()))


def _is_short(value: Any) -> bool:
    if type(value) is str:
        return len(value) <= _LONGEST
    if type(value) is list:
        return len(value) <= _MOST_OF_AN_EVENT and len(to_json(value)) <= _LONGEST
    return type(value) is not dict
