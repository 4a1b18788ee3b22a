"""What an imported item is known by."""

import copy
import hashlib
from typing import Any, Self

import apsw


def import_id(*identity: Any) -> str:
    """The store keeps a mark of this through an erasure, so never make one from content."""
    return _digest(identity).hex()


class Tally:
    """A number for each thing that a pass over a file has met. It spills to a temporary file, which no one can open."""

    def __init__(self) -> None:
        self._table = apsw.Connection("")
        self._table.execute("CREATE TABLE tally (digest PRIMARY KEY, number) WITHOUT ROWID; BEGIN")
        self._part: tuple[Any, ...] = ()

    def part(self, *name: Any) -> Self:
        """One that shares the file, and none of the numbers."""
        part = copy.copy(self)
        part._part = *self._part, name
        return part

    def get(self, *thing: Any) -> int | None:
        number: int | None = self._table.execute(
            "SELECT number FROM tally WHERE digest = ?", (self._digest(thing),)
        ).get
        return number

    def set(self, number: int, *thing: Any) -> None:
        self._table.execute("INSERT OR REPLACE INTO tally VALUES (?, ?)", (self._digest(thing), number))

    def add(self, *thing: Any) -> int:
        """Counts it once more, and returns the count."""
        self.set(count := (self.get(*thing) or 0) + 1, *thing)
        return count

    def _digest(self, thing: tuple[Any, ...]) -> bytes:
        return _digest((*self._part, *thing))


def _digest(parts: tuple[Any, ...]) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()
