"""What a checkpointer remembers of a thread between calls, so that a turn costs what it adds.

It is true as of its cursor. A read first asks the store for the changes since, and a write is guarded by the cursor, so
each notices what any process has written or erased. Nothing is held back: a call returns once its write is durable.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...model.cursors import make_cursor
from ...model.results import Memory
from ...model.times import to_micros
from ...requests.reads import GetSessionChanges
from ...requests.writes import Delete, Write
from ..common.caches import size_of
from ..common.state import SessionState
from .frozen import Frozen

KINDS = ("state", "working")
_MOST_LISTS = 16
_FIRST_PAGE = 8


class Restored(NamedTuple):
    """A piece of a list as the graph is given it, with the `copies` that went into it."""

    after: str | None
    items: list[Frozen]
    copies: dict[str, str]


class Saved(NamedTuple):
    """A list that the graph saved: each item as bytes, each start's name, and the copies that it refers to."""

    items: list[Frozen]
    names: list[str]
    copies: set[str]


class Cache:
    """With no `cursor` it has not been compared with the store, and is good for one call."""

    def __init__(self, names: dict[str, str] | None = None) -> None:
        self.names = {} if names is None else names
        """The copies that the run has read or made, by a digest of their value. `clear` leaves them.

        A run that saves a text again reuses its copy's name, so that it cannot restore one that was erased meanwhile.
        """
        self.clear()

    def clear(self) -> None:
        self.cursor: str | None = None
        self.is_behind = False  # it has written past its cursor
        self.size = 0
        self.records: dict[str, Memory] = {}
        self.restored: dict[str, Restored] = {}
        self.saved: dict[object, Saved] = {}
        self._keys: list[str] = []
        self._floors: dict[str, str] = {}  # by prefix, the key from which it has every record
        self.is_whole = False  # it has followed the thread from its start, and so has every record
        self._expires = False

    @property
    def is_current(self) -> bool:
        """Whether it has every change that this process knows of."""
        return self.cursor is not None and not (self.is_behind or self._expires)

    def catch_up(self, session: SessionState) -> None:
        after = None if self._expires else self.cursor  # an expiry needs no event
        found = session.store.run(GetSessionChanges.unchecked(session_id=session.session_id, kinds=KINDS, after=after))
        changed = [memory for memory in found.changed or () if memory.agent_id == session.agent_id]
        if found.changed is None or found.gone or any(map(self._outdates_pieces, changed)):
            self.clear()
            self.is_whole = found.is_empty
        else:
            for memory in changed:
                self.keep(memory)
        self.cursor, self.is_behind = found.cursor, False

    def follow(self, writes: Sequence[Write], results: Sequence[Sequence[Memory]]) -> None:
        """Takes in a guarded commit, which ends in a put."""
        for write, memories in zip(writes, results, strict=True):
            for memory in memories:
                if isinstance(write, Delete):
                    self._drop(memory.key)
                elif memory.kind in KINDS:
                    self.keep(memory)
        for last in results[-1]:  # none if this was a retry, and the record has been erased
            self.cursor = make_cursor(last.position, last.id, "put", to_micros(last.updated_at, "updated_at"))

    def keep(self, record: Memory) -> Memory:
        if (old := self.records.get(record.key)) is None:
            insort(self._keys, record.key)
        self.size += size_of(record) - (size_of(old) if old else 0)
        self.records[record.key] = record
        self._expires |= record.expires_at is not None
        return record

    def keep_lists(self, lists: dict[object, Saved]) -> None:
        if lists:
            older = [(key, saved) for key, saved in self.saved.items() if key not in lists]
            self.saved = dict([*older, *lists.items()][-_MOST_LISTS:])

    def under(self, prefix: str) -> Iterator[Memory]:
        """The records that it has under a prefix, highest key first."""
        start, end = (bisect_left(self._keys, key) for key in (prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1)))
        return (self.records[self._keys[place]] for place in reversed(range(start, end)))

    def has_all(self, prefix: str, floor: str) -> bool:
        """Whether it has every record under a prefix from the key `floor` on."""
        return self.is_whole or (prefix in self._floors and self._floors[prefix] <= floor)

    def read_back(self, session: SessionState, prefix: str, floor: str) -> None:
        """Makes `has_all` true."""
        if not self.has_all(prefix, floor):
            for record in session.records(prefix, first=_FIRST_PAGE, kinds=KINDS):
                if record.key < floor:
                    break
                self.keep(record)
            self._floors[prefix] = floor

    def highest(self, session: SessionState, prefix: str) -> Memory | None:
        last = next(self.under(prefix), None)
        if not self.has_all(prefix, last.key if last else prefix):
            last = next(map(self.keep, session.records(prefix, first=1)), None)
            self._floors[prefix] = last.key if last else prefix
        return last

    def _drop(self, key: str) -> None:
        if old := self.records.pop(key, None):
            self.size -= size_of(old)
            del self._keys[bisect_left(self._keys, key)]

    def _outdates_pieces(self, memory: Memory) -> bool:
        old = self.records.get(memory.key)
        return old is not None and memory.key.startswith(("copy/", "value/")) and old.value != memory.value
