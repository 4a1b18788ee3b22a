"""Loading and saving derived data, neither of which may fail the read that needs it."""

import contextlib
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..log import Derived, Log
from ..log.protocol import Damaged
from ..log.sql import SqlReader
from ..model.checks import MAX_INTEGER
from ..model.errors import StoreUnavailable

_NEAR = 16  # positions, up to which one range is cheaper to read than two


def load_if_sound(log: Log, space: str, name: str, first: int, last: int) -> list[tuple[int, int, bytes]]:
    return _if_sound(lambda: log.load_derived(space, name, first, last), first, last)


def load_near(log: Log, space: str, name: str, positions: NDArray[np.int64]) -> list[tuple[int, int, bytes]]:
    """The entries that start at these ascending positions, and perhaps some between them."""
    if not len(positions):
        return []
    gaps = np.flatnonzero(np.diff(positions) > _NEAR)
    if len(gaps) * _NEAR > len(positions) and isinstance(log, SqlReader):
        return _if_sound(
            lambda: log.load_derived_at(space, name, positions.tolist()), int(positions[0]), int(positions[-1])
        )
    runs = zip(positions[np.append(0, gaps + 1)].tolist(), positions[np.append(gaps, -1)].tolist(), strict=True)
    return [entry for first, last in runs for entry in load_if_sound(log, space, name, first, last)]


def _if_sound(load: Callable[[], list[Any]], first: int, last: int) -> list[tuple[int, int, bytes]]:
    """What cannot be read is as good as missing, since it can be made again."""
    try:
        entries = load()
    except Damaged:
        return []
    return [e for e in entries if type(e[2]) is bytes and type(e[0]) is type(e[1]) is int and first <= e[0] <= last]


def save_if_possible(log: Log, space: str, name: str, entries: Sequence[Derived], seen: int) -> None:
    # A read-only file, a full disk or a busy writer must not fail a read. The next process builds it again.
    if entries:
        with contextlib.suppress(StoreUnavailable):
            log.save_derived(space, name, entries, seen)


def load_note(log: Log, space: str, name: str, first: int) -> tuple[int, str] | None:
    """The last position of the note that starts at `first`, and its text."""
    for _, last, data in load_if_sound(log, space, name, first, first):
        if data == _checked(last, data[4:]):
            return last, data[4:].decode()
    return None


def save_note(log: Log, space: str, name: str, first: int, last: int, text: str) -> None:
    """Keeps a fact that was worked out from the events at `first` to `last`."""
    save_if_possible(log, space, name, [Derived(first, last, _checked(last, text.encode()))], last or MAX_INTEGER)


def _checked(last: int, data: bytes) -> bytes:
    return zlib.crc32(b"%d %b" % (last, data)).to_bytes(4) + data
