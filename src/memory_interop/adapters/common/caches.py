"""Room in this process's memory for what has been read of sessions."""

import marshal
import threading
from collections import OrderedDict
from collections.abc import Hashable

from ...model.results import Memory

MOST_BYTES = 64 * 1024 * 1024


def size_of(memory: Memory) -> int:
    """About what it takes in memory, with what is made of it."""
    return 1200 + 3 * len(marshal.dumps((memory.value, memory.context)))


class Room:
    """The sizes of the things that were used last."""

    def __init__(self) -> None:
        self._sizes: OrderedDict[Hashable, int] = OrderedDict()
        self._total = 0
        self._lock = threading.Lock()

    def take(self, thing: Hashable, size: int) -> list[Hashable]:
        """Returns the things that must go to make room. This one stays, even if it alone is too large."""
        going = []
        with self._lock:
            self._total += size - self._sizes.pop(thing, 0)
            self._sizes[thing] = size
            while self._total > MOST_BYTES and len(self._sizes) > 1:
                oldest, freed = self._sizes.popitem(last=False)
                self._total -= freed
                going.append(oldest)
        return going
