"""Import ids, and the on-disk counters with which a pass over a large file remembers what it has seen."""

import hashlib
from typing import Any

import apsw


def import_id(*identity: Any) -> str:
    """A keyed digest of this id outlives an erasure, so never make one from content."""
    return _digest(identity).hex()


class Tally:
    """Maps keys to numbers. It keeps only digests of the keys, in an anonymous temporary database."""

    def __init__(self, table: apsw.Connection | None = None, prefix: tuple[Any, ...] = ()) -> None:
        self._table, self._prefix = table or apsw.Connection(""), prefix
        if table is None:
            self._table.execute("CREATE TABLE tally (digest PRIMARY KEY, number) WITHOUT ROWID; BEGIN")

    def part(self, *name: Any) -> "Tally":
        """A tally with keys of its own in the same database."""
        return Tally(self._table, (*self._prefix, name))

    def get(self, *key: Any) -> int | None:
        found = self._table.execute("SELECT number FROM tally WHERE digest = ?", [_digest(self._prefix + key)])
        number: int | None = found.get
        return number

    def set(self, number: int, *key: Any) -> None:
        self._table.execute("INSERT OR REPLACE INTO tally VALUES (?, ?)", (_digest(self._prefix + key), number))

    def add(self, *key: Any) -> int:
        """Adds one, and returns the new number."""
        self.set(count := (self.get(*key) or 0) + 1, *key)
        return count


def _digest(parts: tuple[Any, ...]) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()
