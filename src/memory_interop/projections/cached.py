"""A base for projections that are kept in this process's memory."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from ..log import Head, Log, Record
from ..model.errors import MemoryInteropError
from .base import Projection

S = TypeVar("S")


class _Entry(Generic[S]):
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.state: S | None = None
        self.size = 0
        self.head = Head()  # the state holds nothing past it
        self.event: Record | None = None  # the one at that head, without its content


class CachedProjection(Projection, Generic[S]):
    """Keeps a state `S` for the spaces that were used last, up to a total size of `limit`.

    The saved position names its event as well as its number. So a state is dropped if the log went back, as after a
    failover, even if it has since grown past that position. The state used last stays even if it alone is too large.
    """

    def __init__(self, log: Log, limit: int) -> None:
        super().__init__(log)
        self._limit = limit
        self.close()

    def size_of(self, state: S) -> int:
        """Returns the state's share of `limit`."""
        return 1

    def is_outdated(self, space: str, seen: int) -> bool:
        """Whether the erasures and redactions after the position `seen` require a new state."""
        return True

    @contextmanager
    def use(self, space: str, head: Head, make: Callable[[], S], variant: Hashable = None) -> Iterator[S]:
        """Locks a space's state, which the caller may bring up to `head`. `make` returns an empty one.

        A space has a separate state for each `variant`.
        """
        key = space, variant
        with self._own_lock():
            entry = self._entries.get(key) or self._entries.setdefault(key, _Entry())
            self._entries.move_to_end(key)
        with entry.lock:
            self._follow(space, entry, head)
            state = make() if entry.state is None else entry.state
            entry.state = None  # an interruption can leave it half updated
            try:
                yield state
                entry.state = state
            except MemoryInteropError:
                entry.state = state
                raise
            finally:
                self._resize(key, entry, self.size_of(state))

    def states(self, space: str) -> list[S]:
        """Returns the space's states that are not in use, without locking them."""
        with self._own_lock():
            return [state for key, entry in self._entries.items() if key[0] == space and (state := entry.state)]

    def reset(self, space: str) -> None:
        with self._own_lock():
            for key in [key for key in self._entries if key[0] == space]:
                self.size -= self._entries.pop(key).size

    def close(self) -> None:
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._entries: OrderedDict[tuple[str, Hashable], _Entry[S]] = OrderedDict()
        self.size = 0

    def _own_lock(self) -> threading.Lock:
        if self._process != os.getpid():  # after a fork, a lock may be held by a thread that no longer exists
            self.close()
        return self._lock

    def _follow(self, space: str, entry: _Entry[S], head: Head) -> None:
        saved = entry.head
        if head == saved:
            return
        events = {event.position: event for event in self._log.fetch(space, list({saved.position, head.position}))}
        went_back = entry.event and not _is_same(entry.event, events.get(saved.position))
        has_erasures = entry.state is not None and head.last_erasure > saved.last_erasure
        if went_back or (has_erasures and self.is_outdated(space, saved.last_erasure)):
            entry.state, entry.head, entry.event = None, Head(), None
        if head.position >= entry.head.position and (last := events.get(head.position)):
            entry.head, entry.event = head, Record(*last[:7], text_digest=last.text_digest)

    def _resize(self, key: tuple[str, Hashable], entry: _Entry[S], size: int) -> None:
        with self._lock:
            if self._entries.get(key) is entry:
                self.size += size - entry.size
                entry.size = size
            while self.size > self._limit and len(self._entries) > 1:
                self.size -= self._entries.popitem(last=False)[1].size


def _is_same(known: Record, found: Record | None) -> bool:
    return found is not None and found[:7] == known[:7] and (found.erased or found.text_digest == known.text_digest)
