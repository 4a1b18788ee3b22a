"""Arrays that grow."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .allowance import Allowance

Mask: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[np.int64]
Scores: TypeAlias = NDArray[np.float32]

NEVER = np.iinfo(np.int64).max


class Column:
    """An array with spare room, so that adding a row does not copy the others. New rows are zero."""

    def __init__(self, allowance: Allowance, dtype: DTypeLike, *shape: int) -> None:
        self._allowance = allowance
        self._room: NDArray[Any] = np.zeros((0, *shape), dtype)
        self.values = self._room

    def reserve(self, size: int) -> None:
        if size > len(self._room):
            room = self._allowance.zeros((size + size // 8 + 8, *self._room.shape[1:]), self._room.dtype)
            room[: len(self.values)] = self.values
            self._room, self.values = room, room[: len(self.values)]

    def resize(self, size: int) -> None:
        self.reserve(size)
        self.values = self._room[: max(size, len(self.values))]

    def extend(self, values: NDArray[Any]) -> None:
        start = len(self.values)
        self.resize(start + len(values))
        self.values[start:] = values

    @property
    def nbytes(self) -> int:
        return self._room.nbytes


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
