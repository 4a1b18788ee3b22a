"""Which rows hold which terms. A posting is one integer (term, row, count), so sorting them builds the index."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..allowance import Allowance
from ..arrays import Rows
from ..text.words import TERM_BITS

_COUNT_BITS = 4
_TERM_SHIFT = 64 - TERM_BITS
_MAX_COUNT = (1 << _COUNT_BITS) - 1  # BM25 has all but levelled off by then
RUN_ROWS = 1 << 16

Keys = NDArray[np.uint64]
Counts = NDArray[np.uint8]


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


class _Run(NamedTuple):
    """Sorted postings that may still be merged with later ones. It numbers its rows from `first_row`."""

    first_row: int
    keys: Keys

    def find(self, terms: Keys) -> list[tuple[NDArray[np.uint16], Counts]]:
        low = terms << np.uint64(_TERM_SHIFT)
        ends = self.keys.searchsorted(low + np.uint64((1 << _TERM_SHIFT) - 1), "right")
        return [
            _parts(self.keys[start:end])
            for start, end in zip(self.keys.searchsorted(low).tolist(), ends.tolist(), strict=True)
        ]


class _FullRun(NamedTuple):
    """A run that can take no more, in 20 bits a posting. `starts` has one more entry than `terms`.

    `counts` has those of the first half of the postings in its low bits, and the others in its high bits.
    """

    first_row: int
    terms: Keys
    starts: NDArray[np.int32]
    rows: NDArray[np.uint16]
    counts: Counts

    @classmethod
    def of(cls, run: _Run, allowance: Allowance) -> "_FullRun":
        terms = run.keys >> np.uint64(_TERM_SHIFT)
        starts = np.flatnonzero(np.concatenate([[True], terms[1:] != terms[:-1], [True]]))
        rows, counts = _parts(run.keys)
        counts, later = np.split(counts, [-(-len(counts) // 2)])
        counts[: len(later)] |= later << np.uint8(_COUNT_BITS)
        return cls(run.first_row, *allowance.copies(terms[starts[:-1]], starts.astype(np.int32), rows, counts))

    def find(self, terms: Keys) -> list[tuple[NDArray[np.uint16], Counts]]:
        starts, ends = (self.starts[self.terms.searchsorted(terms, side)].tolist() for side in ("left", "right"))
        return [(self.rows[start:end], self._counts(start, end)) for start, end in zip(starts, ends, strict=True)]

    def _counts(self, start: int, end: int) -> Counts:
        half = len(self.counts)
        if start >= half:
            return self.counts[start - half : end - half] >> np.uint8(_COUNT_BITS)
        first = self.counts[start:end] & np.uint8(_MAX_COUNT)
        return first if end <= half else np.concatenate([first, self._counts(half, end)])


class Postings:
    """Runs merge as they near the size of the one before, until they have `RUN_ROWS` rows."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._full: list[_FullRun] = []
        self._open: list[_Run] = []

    def add(self, first_row: int, end_row: int, keys: Keys) -> None:
        """Takes over `keys`, the postings of at most `RUN_ROWS` new rows."""
        while self._open and end_row - self._open[0].first_row > RUN_ROWS:
            self._full.append(_FullRun.of(self._open.pop(0), self._allowance))
        while self._open and len(self._open[-1].keys) < 8 * len(keys):
            earlier_row, earlier = self._open.pop()
            first_row, keys = earlier_row, merged([earlier, keys], [0, first_row - earlier_row])
        keys.sort()
        if len(keys):
            [keys] = [keys] if self._allowance.fits(8 * keys.nbytes) else self._allowance.copies(keys)
            self._open.append(_Run(first_row, keys))

    def find(self, terms: Sequence[int], size: int) -> list[tuple[Rows, Counts]]:
        """For each term, the rows below `size` that hold it, in order, and how often each does."""
        wanted = np.array(terms, np.uint64)
        runs = [(run.first_row, run.find(wanted)) for run in self._runs() if run.first_row < size]
        found = []
        for place in range(len(terms)):
            parts = [(first_row, *each[place]) for first_row, each in runs if len(each[place][0])]
            rows, start = np.empty(sum(len(part[1]) for part in parts), np.int64), 0
            for first_row, own, _ in parts:
                np.add(own, first_row, out=rows[start : (start := start + len(own))], dtype=np.int64)
            end = int(rows.searchsorted(size))
            found.append((rows[:end], np.concatenate([_NO_COUNTS, *(part[2] for part in parts)])[:end]))
        return found

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for run in self._runs() for part in run if isinstance(part, np.ndarray))

    def _runs(self) -> list[_FullRun | _Run]:
        return [*self._full, *self._open]


_NO_COUNTS = np.zeros(0, np.uint8)


def _parts(keys: Keys) -> tuple[NDArray[np.uint16], Counts]:
    low = keys.astype(np.uint32)
    return (low >> _COUNT_BITS).astype(np.uint16), low.astype(np.uint8) & np.uint8(_MAX_COUNT)
