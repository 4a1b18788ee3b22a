"""The indexes of recently searched spaces, within a bound in bytes."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from ...log import Head, Log, Record
from ...log.protocol import redactions
from ...model.errors import MemoryInteropError
from .space_index import Index
from .vectors import NativeVectors, OwnVectors


class Cached:
    def __init__(self, log: Log, space: str) -> None:
        self._log = log
        self._space = space
        self.lock = threading.Lock()
        self.counted = 0
        self.sound = True
        self.reset()

    def reset(self) -> None:
        self.index = Index(self._log, self._space)
        self.vectors: NativeVectors | None = None
        self.own_vectors: dict[tuple[str | None, int], OwnVectors] = {}
        self._head = Head()  # the index holds nothing past it
        self._last_event: Record | None = None  # the one at that head, without its content

    def follow(self, head: Head) -> None:
        """Starts afresh if the log went back, as after a failover, even if it has since grown past the index."""
        if head == self._head:
            return
        records = {r.position: r for r in self._log.fetch(self._space, list({self._head.position, head.position}))}
        if self._last_event and not _is_same(self._last_event, records.get(self._head.position)):
            self.reset()
        # An index follows an erasure by its event. A redaction changes rows that it has already.
        seen = self._head.last_erasure
        is_due = self.index.position and head.last_erasure > seen
        if is_due and any(event.position > seen for event in redactions(self._log, self._space)):
            self.reset()
        if head.position >= self._head.position and (last := records.get(head.position)):
            self._head, self._last_event = head, Record(*last[:7], text_digest=last.text_digest)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.index, self.vectors, *self.own_vectors.values()) if part is not None)


def _is_same(known: Record, found: Record | None) -> bool:
    return found is not None and found[:7] == known[:7] and (found.erased or found.text_digest == known.text_digest)


class IndexCache:
    """The space last used stays even if it alone is over the bound: it could not be searched otherwise."""

    def __init__(self, log: Log, max_bytes: int) -> None:
        self._log = log
        self._max_bytes = max_bytes
        self.clear()

    def clear(self) -> None:
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._spaces: OrderedDict[str, Cached] = OrderedDict()
        self.nbytes = 0

    @contextmanager
    def use(self, space: str, head: Head | None = None) -> Iterator[Cached]:
        """Sole use of a space's index. A caller that has just read the `head` saves a second look at it."""
        if self._process != os.getpid():  # a thread that the fork left behind may hold a lock
            self.clear()
        with self._lock:
            cached = self._spaces.get(space) or self._spaces.setdefault(space, Cached(self._log, space))
            self._spaces.move_to_end(space)
        with cached.lock:
            if not cached.sound:
                cached.reset()
            cached.follow(head or self._log.head(space))
            # An interruption can leave the arrays half updated.
            cached.sound = False
            try:
                yield cached
                cached.sound = True
            except MemoryInteropError:
                cached.sound = True
                raise
            finally:
                self._account(space, cached)

    def _account(self, space: str, cached: Cached) -> None:
        size = cached.nbytes
        with self._lock:
            if self._spaces.get(space) is cached:
                self.nbytes += size - cached.counted
                cached.counted = size
            while self.nbytes > self._max_bytes and len(self._spaces) > 1:
                self.nbytes -= self._spaces.popitem(last=False)[1].counted
