"""Which rows hold which terms. A posting is one integer (term, row, count), so sorting them builds the index."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..arrays import Rows
from ..text.words import TERM_BITS

_COUNT_BITS = 4
_TERM_SHIFT = 64 - TERM_BITS
_MAX_COUNT = (1 << _COUNT_BITS) - 1  # BM25 has all but levelled off by then
RUN_ROWS = 1 << (_TERM_SHIFT - _COUNT_BITS)

Keys = NDArray[np.uint64]


def pack(rows: Sequence[Mapping[int, int]]) -> Keys:
    """The postings of rows, each given as its terms with their counts."""
    terms = np.fromiter(chain.from_iterable(rows), np.uint64)
    counts = np.fromiter(chain.from_iterable(row.values() for row in rows), np.uint64).clip(0, _MAX_COUNT)
    numbers = np.arange(len(rows), dtype=np.uint64).repeat([len(row) for row in rows])
    return np.asarray(terms << np.uint64(_TERM_SHIFT) | numbers << np.uint64(_COUNT_BITS) | counts, np.uint64)


def merged(parts: Sequence[Keys], first_rows: Sequence[int]) -> Keys:
    """One unsorted array, in which each part's rows start at its first row."""
    keys, start = np.empty(sum(map(len, parts)), np.uint64), 0
    for part, row in zip(parts, first_rows, strict=True):
        np.add(part, np.uint64(row << _COUNT_BITS), out=keys[start : (start := start + len(part))])
    return keys


class Postings:
    """Sorted runs, each numbering its rows from its own first. Runs merge as they near the size of the one before."""

    def __init__(self) -> None:
        self._runs: list[tuple[int, Keys]] = []

    def add(self, first_row: int, end_row: int, keys: Keys) -> None:
        """Takes over `keys`, the postings of at most `RUN_ROWS` new rows."""
        while self._runs and len(self._runs[-1][1]) < 8 * len(keys) and end_row - self._runs[-1][0] <= RUN_ROWS:
            earlier_row, earlier = self._runs.pop()
            first_row, keys = earlier_row, merged([earlier, keys], [0, first_row - earlier_row])
        keys.sort()
        if len(keys):
            self._runs.append((first_row, keys))

    def find(self, terms: Sequence[int], size: int) -> list[tuple[Rows, Rows]]:
        """For each term, the rows below `size` that hold it, in order, and how often each does."""
        low = np.array(terms, np.uint64) << np.uint64(_TERM_SHIFT)
        parts: list[list[Rows]] = [[] for _ in terms]
        for first_row, keys in self._runs:
            if first_row >= size:
                break
            last = np.uint64((min(size - first_row, RUN_ROWS) << _COUNT_BITS) - 1)
            starts, ends = keys.searchsorted(low).tolist(), keys.searchsorted(low + last, "right").tolist()
            for part, start, end, base in zip(parts, starts, ends, low, strict=True):
                if end > start:
                    part.append((keys[start:end] - base).view(np.int64) + (first_row << _COUNT_BITS))
        return [_unpacked(part) for part in parts]

    @property
    def nbytes(self) -> int:
        return sum(keys.nbytes for _, keys in self._runs)


_NONE = np.zeros(0, np.int64)


def _unpacked(parts: list[Rows]) -> tuple[Rows, Rows]:
    if not parts:
        return _NONE, _NONE
    found = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return found >> _COUNT_BITS, found & _MAX_COUNT
