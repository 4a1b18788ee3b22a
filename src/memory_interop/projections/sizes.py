"""How many bytes each space's events hold. Once a space is measured, only its new events are added."""

import zlib
from typing import NamedTuple

from ..log import Derived, Head, Log, LogReader
from ..log.weights import weigh
from .stored import load_if_sound, save_if_possible

PART_EVENTS = 4096

_NAME = "size"
_MOST_SPACES = 200_000


class Size(NamedTuple):
    head: Head
    bytes: int

    def at(self, log: LogReader, space: str, head: Head) -> "Size | None":
        """With the events up to `head` added, or None if the log went back. It does not see what was erased since."""
        if head.moment == self.head.moment:
            return self
        if head.position <= self.head.position:
            return None
        added = weigh(log, space, self.head.position, head.position)
        return Size(head, self.bytes + added.bytes) if added.after_time == self.head.recorded_at else None


class Sizes:
    """The sum of each full part is kept in the log, so a new process or an erasure weighs only what is missing."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._known: dict[str, Size] = {}

    def of(self, space: str) -> Size:
        head, size = self._log.head(space), self._known.get(space)
        if not head.position:
            return Size(head, 0)
        is_near = size and size.head.position // PART_EVENTS == head.position // PART_EVENTS
        size = size.at(self._log, space, head) if size and is_near and _has_same_past(size.head, head) else None
        if len(self._known) > _MOST_SPACES:
            self._known = {}
        size = self._known[space] = size or self._from_parts(space, head)
        return size

    def last_seen(self) -> list[int]:
        """The bytes of each space that this process has measured. It reads nothing."""
        return [size.bytes for size in list(self._known.values())]

    def _from_parts(self, space: str, head: Head) -> Size:
        full = head.position - head.position % PART_EVENTS
        entries = load_if_sound(self._log, space, _NAME, 1, full) if full else []
        parts = {last: data for _, last, data in entries if data == _packed(last, int.from_bytes(data[4:]))}
        total, new = 0, []
        for last in range(PART_EVENTS, full + 1, PART_EVENTS):
            if last not in parts:
                parts[last] = _packed(last, weigh(self._log, space, last - PART_EVENTS, last).bytes)
                new.append(Derived(last - PART_EVENTS + 1, last, parts[last]))
            total += int.from_bytes(parts[last][4:])
        save_if_possible(self._log, space, _NAME, new, head.position)
        return Size(head, total + weigh(self._log, space, full, head.position).bytes)


def _has_same_past(earlier: Head, later: Head) -> bool:
    return (earlier.last_erasure, earlier.secret) == (later.last_erasure, later.secret)


def _packed(last: int, size: int) -> bytes:
    return zlib.crc32(b"%d %d" % (last, size)).to_bytes(4) + size.to_bytes(8)
