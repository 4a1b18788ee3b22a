"""Compares a few rows in more detail: their sentences with the query, and the rows with each other."""

import numpy as np
from numpy.typing import NDArray

from ...model.errors import BackendUnavailable
from ..arrays import Mask, Rows, Scores, distinct
from ..embedders.interface import Embedder, embed_passages, embed_query
from ..index.matrices import NativeVectors
from ..index.space_index import View
from ..index.vectors import StoredVectors, products, quantise

_QUESTIONS = ["Where did I park the car?", "Suggest a dessert for tonight", "How do I renew my passport?", "Who won?"]
_STATEMENTS = [
    "The invoice is due on Friday.",
    "I started learning the violin.",
    "Our servers run Debian.",
    "My aunt keeps bees.",
    "I prefer short answers.",
    "The roof leaks when it rains.",
]


def unrelated_cosine(embedder: Embedder) -> float:
    """The mean cosine of questions and statements that have nothing in common."""
    statements = np.concatenate(embed_passages(embedder, _STATEMENTS))
    mean = np.mean([statements @ embed_query(embedder, question) for question in _QUESTIONS])
    return round(float(np.clip(mean - 0.03, 0, 0.9)), 2)  # less the default embedder's, on which limits are set


def rescaled(cosines: Scores, unrelated: float) -> Scores:
    """Maps the cosines from `unrelated` to 1 onto 0 to 1."""
    return ((cosines - np.float32(unrelated)) / np.float32(1 - unrelated)).clip(0)


class Comparer:
    """Sentences are embedded when a row is first looked at, and kept: most rows never are."""

    def __init__(
        self, view: View, query: Scores, whole: NativeVectors | StoredVectors, by_sentence: StoredVectors
    ) -> None:
        self._positions = view["position"]
        self._query = query
        self._whole = whole
        self._by_sentence = by_sentence
        self._sentences: dict[int, NDArray[np.int8]] = {}
        self.failure: BackendUnavailable | None = None

    def best_sentences(self, rows: Rows) -> Scores:
        """The query's cosine with each row's best sentence. It is 0 for a text of one sentence."""
        if not len(rows):
            return np.zeros(len(rows), np.float32)
        return self._best(self._sentences_of(rows), quantise(self._query[None])["values"])[:, 0]

    def between(self, rows: Rows, others: Rows, by_sentence: Mask) -> Scores:
        """Each row's cosine with each of the others. Where `by_sentence`, its best sentence counts too."""
        theirs = self._first_passages(others)
        cosines = _cosines(self._first_passages(rows), theirs)
        if by_sentence.any():
            best = self._best(self._sentences_of(rows[by_sentence]), theirs)
            cosines[by_sentence] = np.maximum(cosines[by_sentence], best)
        return cosines

    def among(self, rows: Rows) -> Scores:
        """The cosines between these rows' first passages."""
        vectors = self._first_passages(rows)
        return _cosines(vectors, vectors)

    def _best(self, groups: list[NDArray[np.int8]], others: NDArray[np.int8]) -> Scores:
        starts = np.cumsum([0, *map(len, groups[:-1])])
        return np.maximum.reduceat(_cosines(np.concatenate(groups), others), starts)

    def _sentences_of(self, rows: Rows) -> list[NDArray[np.int8]]:
        missing = sorted(set(rows.tolist()) - self._sentences.keys())
        self._sentences |= self._obtain(self._by_sentence, np.array(missing, np.int64))
        return [self._sentences[row] for row in rows.tolist()]

    def _first_passages(self, rows: Rows) -> NDArray[np.int8]:
        if isinstance(self._whole, NativeVectors):
            return self._whole.first_passages(rows)
        found = self._obtain(self._whole, distinct(rows))
        return np.stack([found[row][0] for row in rows.tolist()])

    def _obtain(self, stored: StoredVectors, rows: Rows) -> dict[int, NDArray[np.int8]]:
        """A row whose vectors cannot be made gets one of zeros."""
        found = dict.fromkeys(rows.tolist(), np.zeros((1, stored.width), np.int8))
        for owners, passages in stored.obtain(self._positions[rows]):
            positions, starts = np.unique(owners, return_index=True)
            groups = np.split(passages["values"], starts[1:])
            found.update(zip(self._positions.searchsorted(positions).tolist(), groups, strict=False))
        self.failure = self.failure or stored.failure
        return found


def _cosines(left: NDArray[np.int8], right: NDArray[np.int8]) -> Scores:
    ours, theirs = (np.sqrt(np.square(side, dtype=np.int32).sum(1).clip(1), dtype=np.float32) for side in (left, right))
    cosines: Scores = products(left, np.ascontiguousarray(right)) / ours[:, None] / theirs
    return cosines
