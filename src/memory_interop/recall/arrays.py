"""Arrays that grow."""

import math
import mmap
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Mask: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[np.int64]
Scores: TypeAlias = NDArray[np.float32]

NEVER = np.iinfo(np.int64).max
_MIDDLING = 1 << 18, 1 << 25  # bytes


class Column:
    """An array with spare room, so that adding a row does not copy the others. New rows are zero."""

    def __init__(self, dtype: DTypeLike, *shape: int) -> None:
        self._room: NDArray[Any] = np.zeros((0, *shape), dtype)
        self.values = self._room

    def resize(self, size: int) -> None:
        if size > len(self._room):
            room = lasting_zeros((size + size // 8 + 8, *self._room.shape[1:]), self._room.dtype)
            room[: len(self.values)] = self.values
            self._room = room
        self.values = self._room[: max(size, len(self.values))]

    def extend(self, values: NDArray[Any]) -> None:
        start = len(self.values)
        self.resize(start + len(values))
        self.values[start:] = values

    @property
    def nbytes(self) -> int:
        return self._room.nbytes


def lasting_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array of middling size gets pages of its own. On the heap it would pin the temporary ones around it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not _MIDDLING[0] <= size <= _MIDDLING[1]:
        return np.zeros(shape, dtype)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype).reshape(shape)


def distinct(*parts: Rows) -> Rows:
    """The rows that are in any part, ascending. NumPy's `unique` and its kin import `numpy.ma`, which takes 20 ms."""
    rows = np.sort(np.concatenate(parts))
    return np.delete(rows, np.flatnonzero(rows[1:] == rows[:-1]))


def nth_best(scores: Scores, n: int) -> float:
    """Or the lowest score, if there are no more than `n`."""
    if len(scores) > 256 * n:
        # The nth best of a sample is no higher, and sets aside nearly everything at the cost of one comparison.
        floor = nth_best(scores[::16], n)
        scores = scores[scores > floor]
        if len(scores) < n:
            return floor
    return float(np.partition(scores, -n)[-n] if len(scores) > n else scores.min(initial=1))
