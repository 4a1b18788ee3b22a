"""A space's vectors in memory: whole in a small space, and two bits to a number in a large one.

Integer products are exact, so a row's score does not depend on how many other rows there are.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

import numpy as np
import simsimd
from numpy.typing import NDArray

from .. import weights
from ..allowance import Allowance
from ..arrays import Column, Mask, Rows, Scores
from ..embedders.model_files import usable_cores
from ..embedders.vectors import unit
from . import facets
from .space_index import Index, View
from .vectors import Passages, StoredVectors, products, quantise

MOST_WHOLE = 200_000  # visible rows

_SPLIT_BYTES = 16 << 20  # a longer scan is shared with a second thread
_ROWS_PER_FETCH = 128
# What a small and a large number stand for, and how well that correlates with normally distributed ones.
_SMALL, _LARGE, _FIDELITY = 3, 10, 0.94


class _Whole:
    def __init__(self, allowance: Allowance, width: int) -> None:
        self.columns = self.values, self.scale = Column(allowance, np.int8, width), Column(allowance, np.float32)

    def set(self, rows: Rows, passages: Passages) -> None:
        self.values.values[rows] = passages["values"]
        self.scale.values[rows] = _inverse_norms(passages)

    def cosines(self, query: Passages, size: int) -> Scores:
        cosines = _scan(lambda part: products(query["values"], part)[0], self.values.values[:size])
        cosines *= self.scale.values[:size]
        cosines *= _inverse_norms(query)[0]
        return cosines


class _Bits:
    """Each number's sign, and whether it is larger than the vector's typical one."""

    def __init__(self, allowance: Allowance, width: int) -> None:
        self._width = width
        self.columns = self.signs, self.sizes = tuple(Column(allowance, np.uint8, -(-width // 8)) for _ in range(2))

    def set(self, rows: Rows, passages: Passages) -> None:
        values = np.ascontiguousarray(passages["values"])
        typical = np.sqrt(passages["square"] / self._width).astype(np.int8)
        self.signs.values[rows] = np.packbits(values > 0, 1)
        self.sizes.values[rows] = np.packbits(np.abs(values) > typical[:, None], 1)

    def cosines(self, query: Passages, size: int) -> Scores:
        """From the signs alone. It errs low, so that a row which is not looked at again does not pass one that is."""
        signs = np.packbits(query["values"] > 0, 1)
        if not size:
            return np.zeros(0, np.float32)
        differing = simsimd.cdist(signs, self.signs.values[:size], metric="hamming", dtype="bin8", out_dtype="float32")
        cosines: Scores = np.asarray(differing).ravel()
        cosines *= np.float32(-2 / self._width)
        cosines += 1
        return cosines

    def closer(self, query: Passages, rows: Rows) -> Scores:
        if not len(rows):
            return np.zeros(0, np.float32)
        signs, sizes = (np.unpackbits(each.values.take(rows, 0), 1, self._width).view(np.int8) for each in self.columns)
        values = (sizes * np.int8(_LARGE - _SMALL) + np.int8(_SMALL)) * (signs + signs - np.int8(1))
        norms = np.sqrt(np.asarray(simsimd.dot(values, values), np.float32).reshape(-1))
        return np.asarray(products(query["values"], values)[0] / norms * (_inverse_norms(query)[0] / _FIDELITY), "f4")


M = TypeVar("M", _Whole, _Bits)


class _Vectors(Generic[M]):
    """Each row's first passage, and apart from them the further passages of long texts."""

    def __init__(self, stored: StoredVectors, allowance: Allowance, kind: type[M]) -> None:
        self.stored = stored
        self._first: M = kind(allowance, stored.width)
        self._further: M = kind(allowance, stored.width)
        self._further_rows = Column(allowance, np.int64)
        self._present = Column(allowance, np.bool_)

    @property
    def nbytes(self) -> int:
        return sum(
            each.nbytes for each in (*self._first.columns, *self._further.columns, self._further_rows, self._present)
        )

    def cover(self, view: View) -> Mask | None:
        """Loads or makes the vectors of the visible rows. Returns the rows that have one, if `stored` left any out."""
        for column in (*self._first.columns, self._present):
            column.resize(len(view))
        missing = view.visible > self._present.values[: len(view)]
        if not missing.any():
            return None
        for owners, passages in self.stored.obtain_soon(view["position"][missing]):
            if len(owners):
                self._add(view["position"].searchsorted(owners), passages)
        return self._present.values[: len(view)] if self.stored.failure or len(self.stored.backlog) else None

    def cosines(self, query: Scores, size: int) -> Scores:
        """Each row's best passage."""
        quantised = quantise(query[None])
        cosines = self._first.cosines(quantised, size)
        if len(rows := self._further_rows.values):
            further, inside = self._further.cosines(quantised, len(rows)), rows < size
            np.maximum.at(cosines, rows[inside], further[inside] * np.float32(weights.LATER_PASSAGE))
        return cosines

    def _add(self, rows: Rows, passages: Passages) -> None:
        first = np.append(True, rows[1:] != rows[:-1])
        if first.all():
            self._first.set(rows, passages)
        else:
            self._first.set(rows[first], passages[first])
            start = len(self._further_rows.values)
            self._further_rows.extend(rows[~first])
            for column in self._further.columns:
                column.resize(len(self._further_rows.values))
            self._further.set(np.arange(start, len(self._further_rows.values)), passages[~first])
        self._present.values[rows] = True


class NativeVectors(_Vectors[_Whole]):
    def __init__(self, stored: StoredVectors, allowance: Allowance) -> None:
        super().__init__(stored, allowance, _Whole)

    def first_passages(self, rows: Rows) -> NDArray[np.int8]:
        return self._first.values.values[rows]


class CoarseVectors(_Vectors[_Bits]):
    """Its `cosines` are rough. The best rows get `closer` ones, and the best of those `exact` ones from the log."""

    def __init__(self, stored: StoredVectors, allowance: Allowance) -> None:
        super().__init__(stored, allowance, _Bits)

    def closer(self, query: Scores, rows: Rows) -> Scores:
        """For ascending rows."""
        quantised, owners = quantise(query[None]), self._further_rows.values
        cosines = self._first.closer(quantised, rows)
        if len(owners) and len(wanted := np.flatnonzero(np.isin(owners, rows, kind="table"))):
            further = self._further.closer(quantised, wanted) * np.float32(weights.LATER_PASSAGE)
            np.maximum.at(cosines, rows.searchsorted(owners[wanted]), further)
        return cosines

    def exact(self, query: Scores, rows: Rows, positions: Rows) -> Scores:
        """As `NativeVectors` has them. A row whose vector could not be stored keeps its closer cosine."""
        quantised, cosines = quantise(query[None]), np.full(len(rows), -np.inf, np.float32)
        owners, passages = self.stored.load(positions)
        if len(owners):
            found = products(quantised["values"], np.ascontiguousarray(passages["values"]))[0]
            found *= _inverse_norms(passages)
            found *= _inverse_norms(quantised)[0]
            found[1:][owners[1:] == owners[:-1]] *= np.float32(weights.LATER_PASSAGE)
            np.maximum.at(cosines, positions.searchsorted(owners), found)
        if (lacking := np.isinf(cosines)).any():
            cosines[lacking] = self.closer(query, rows[lacking])
        return cosines


class OwnVectors:
    """The vectors that callers supplied under one model and width, in full precision."""

    def __init__(self, index: Index, model: str | None, width: int) -> None:
        self._index = index
        self._facet = facets.own_vector(model, width)
        self._rows = Column(index.allowance, np.int64)
        self._values = Column(index.allowance, np.float32, width)

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes + self._values.nbytes

    def compare(self, query: Sequence[float], cosines: Scores, compared: Mask) -> None:
        """Writes the cosine of each row that has such a vector, and marks it as compared."""
        self._catch_up()
        size = int(self._rows.values.searchsorted(len(cosines)))
        if size:
            rows = self._rows.values[:size]
            cosines[rows] = products(unit(query)[None], self._values.values[:size])[0]
            compared[rows] = True

    def _catch_up(self) -> None:
        index = self._index
        rows = index.postings.find([self._facet], len(index))[0][0][len(self._rows.values) :]
        width = self._values.values.shape[1]
        for start in range(0, len(rows), _ROWS_PER_FETCH):
            part = rows[start : start + _ROWS_PER_FETCH]
            records = index.log.fetch(index.space, index["position"][part].tolist())
            self._values.extend(unit([record.content().get("vector", [0] * width) for record in records]))
            self._rows.extend(part)


def _scan(score: Callable[[NDArray[Any]], Scores], matrix: NDArray[Any]) -> Scores:
    """SimSIMD's own threads are OpenMP's, which hang in a forked process."""
    if matrix.nbytes < _SPLIT_BYTES or usable_cores() < 2:
        return score(matrix) if len(matrix) else np.zeros(0, np.float32)
    scores, middle, done = np.empty(len(matrix), np.float32), len(matrix) // 2, list[None]()

    def second_half() -> None:
        scores[middle:] = score(matrix[middle:])
        done.append(None)

    helper = threading.Thread(target=second_half, name="memory-interop-scan")
    with suppress(RuntimeError):  # no thread can start, as when the interpreter is ending
        helper.start()
    scores[:middle] = score(matrix[:middle])
    if helper.is_alive():
        helper.join()
    if not done:
        second_half()
    return scores


def _inverse_norms(passages: Passages) -> Scores:
    return np.asarray(1 / np.sqrt(np.maximum(passages["square"], 1)), np.float32)
