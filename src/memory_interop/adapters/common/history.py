"""The messages of the sessions that were read last, which each read brings up to date with the store's changes."""

import marshal
import threading
from collections.abc import Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ...model.copies import COPIES
from ...model.filters import FilterSpec, check_filter
from ...model.records import created_position
from ...model.results import Memory
from ...requests.base import Engine
from ...requests.reads import GetSessionChanges, SessionChanges
from ...store.stores import MemoryStore
from ...store.views import framework_of
from .caches import Room, size_of
from .native import stored_native
from .state import SessionState
from .tools import FOUND

_KINDS = ("episodic",)
_FOUND = FOUND.encode()


class Row:
    """A message, with what is worked out from it once.

    `native` is its native form, marshalled so that each reader gets its own. It is None if that needs other memories.
    """

    __slots__ = ("calls", "memory", "native", "signature")

    def __init__(self, memory: Memory, store: MemoryStore) -> None:
        item = None if COPIES in memory.context else stored_native(memory, store)
        native = None if item is None else marshal.dumps(item)
        self.memory = memory
        self.native = None if native is None or _FOUND in native else native
        self.signature: str | None = None
        self.calls: frozenset[str] | None = None


class _History(NamedTuple):
    """It is never changed, so any thread may read it."""

    cursor: str
    rows: dict[str, Row]  # by id, oldest first
    size: int


class _Shelf:
    """One engine's histories. They are not a transcript's, since a server makes a session object for each request."""

    def __init__(self) -> None:
        self.histories: dict[Hashable, _History] = {}
        self._room = Room()
        self._lock = threading.Lock()

    def put(self, key: Hashable, history: _History) -> None:
        with self._lock:
            self.histories[key] = history
            for old in self._room.take(key, history.size):
                self.histories.pop(old, None)


_shelves: WeakKeyDictionary[Engine, _Shelf] = WeakKeyDictionary()


def whole_history(session: SessionState, wanted: FilterSpec) -> list[Row]:
    """The session's messages that fit `wanted`, oldest first. For one agent and framework, that is always the same."""
    store = session.store
    try:
        shelf = _shelves.get(store.engine) or _shelves.setdefault(store.engine, _Shelf())
    except TypeError:  # a caller's own engine need not be hashable
        shelf = _Shelf()
    key = store.require_space(), session.session_id, session.agent_id, framework_of(store)
    old = shelf.histories.get(key)
    changes = store.run(GetSessionChanges(session_id=session.session_id, kinds=_KINDS, after=old and old.cursor))
    new = old and _updated(old, changes, wanted, store)
    if not new:
        shelf.histories.pop(key, None)
        # What is newer than the cursor comes again as a change.
        memories = () if changes.is_empty else store.query(wanted, kinds=_KINDS)
        rows = {memory.id: Row(memory, store) for memory in memories}
        new = _History(changes.cursor, rows, sum(map(_size, rows.values()), 1000))
        if any(memory.expires_at for memory in memories):  # an expiry needs no event
            return list(rows.values())
    shelf.put(key, new)
    return list(new.rows.values())


def _updated(old: _History, changes: SessionChanges, wanted: FilterSpec, store: MemoryStore) -> _History | None:
    """None if it must be read afresh."""
    if changes.changed is None:
        return None
    if not (changes.changed or changes.gone):
        return old._replace(cursor=changes.cursor)
    rows, size, filter = old.rows.copy(), old.size, check_filter(wanted)
    assert filter is not None
    fitting = [memory for memory in changes.changed if filter.matches(memory)]
    for id in {*changes.gone, *(memory.id for memory in changes.changed)} - {memory.id for memory in fitting}:
        size -= _size(rows.pop(id)) if id in rows else 0
    for memory in fitting:
        is_last = created_position(memory.id) > created_position(next(reversed(rows), ""))
        if memory.expires_at or not (is_last or memory.id in rows):
            return None
        size -= _size(rows[memory.id]) if memory.id in rows else 0
        rows[memory.id] = Row(memory, store)
        size += _size(rows[memory.id])
    return _History(changes.cursor, rows, size)


def _size(row: Row) -> int:
    return 2000 + 3 * len(row.native) if row.native else size_of(row.memory)
