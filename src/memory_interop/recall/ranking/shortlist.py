"""In a large space, the rows whose rough cosines are replaced: thousands by closer ones, the best by exact ones."""

from collections.abc import Mapping

import numpy as np

from ...requests.reads import Search
from ..arrays import Mask, Rows, Scores, distinct, nth_best
from ..index import facets
from ..index.matrices import CoarseVectors
from ..index.space_index import View

CLOSER = 4096
EXACT = 224


class Shortlist:
    """Rows that are not `legible` have no cosine, and those with the caller's own vector have an exact one already."""

    def __init__(
        self, view: View, allowed: Mask, vectors: CoarseVectors, query: Scores, legible: Mask | None, request: Search
    ) -> None:
        self._view, self._allowed, self._vectors, self._query = view, allowed, vectors, query
        self._exact = max(EXACT, 2 * request.top_k)
        self._rough = view.visible if legible is None else view.visible & legible
        if request.vector is not None:
            self._rough = self._rough & ~view.holding([facets.own_vector(request.vector_model, len(request.vector))])

    def sharpen(
        self, meaning: Scores, share: float, mixed: tuple[Scores, Scores] | None, fits: Mapping[str, Scores]
    ) -> None:
        """Changes `meaning`, which is `share` of the cosines. `mixed` is its sum with the keywords, and those."""
        view, own = self._view, mixed[0] if mixed else meaning

        def replace(rows: Rows, is_exact: bool) -> None:
            rows = rows[self._rough[rows]]
            if is_exact:
                cosines = self._vectors.exact(self._query, rows, view["position"][rows])
            else:
                cosines = self._vectors.closer(self._query, rows)
            meaning[rows] = cosines.clip(0, 1) * np.float32(share)
            if mixed:
                own[rows] = mixed[1][rows] + meaning[rows]

        def best(rows: Rows, count: int) -> Rows:
            scores = own[rows] * self._allowed[rows]
            for fit in fits.values():
                scores *= fit[rows]
            return rows[_top(scores, count)]

        # The best rows lend to others whatever the filter, and a filter or a date can favour rows far below them.
        rows = _top(own * fits["speaker"] if "speaker" in fits else own, CLOSER)
        if "time" in fits or np.count_nonzero(self._allowed) < 0.9 * view.count:
            rows = distinct(rows, _top(own * self._allowed * fits.get("time", np.float32(1)), CLOSER))
        replace(rows, is_exact=False)
        finalists = distinct(best(rows, self._exact), rows[_top(own[rows], EXACT // 4)])
        replace(finalists, is_exact=True)
        # A message's score has a share of the next one's.
        replies = distinct(view["next"][best(finalists, self._exact // 2)].astype(np.int64))
        replace(replies[(replies < len(view)) & ~np.isin(replies, finalists)], is_exact=True)


def _top(scores: Scores, count: int) -> Rows:
    """Ascending. Of many equal ones, the newest."""
    least = max(nth_best(scores, count), 1e-9)
    rows = np.flatnonzero(scores >= least)
    if len(rows) > 2 * count:
        rows = np.sort(rows[np.argsort(scores[rows], kind="stable")[-2 * count :]])
    return rows
