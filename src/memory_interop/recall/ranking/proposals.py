"""Turns a backend's candidates into cosines for the native ranking, and scores natively what it could not propose."""

import math

import numpy as np

from ...backends import Candidate
from ...model.records import digest_text, to_memory
from ...requests.reads import Search
from .. import weights
from ..arrays import Mask, Scores
from ..embedders.vectors import unit
from ..feed.feeder import Proposal
from ..index.space_index import View
from ..index.vectors import StoredVectors

CANDIDATES = 200

_MAX_CANDIDATES = 3200
_GROWTH = 4
_LEAST_PASSING = 40  # beyond `top_k`, the ranking needs some to choose from
_ROWS_PER_CHECK = 64


def score(
    proposal: Proposal, view: View, allowed: Mask, request: Search, native: tuple[StoredVectors, Scores] | None
) -> tuple[Scores, Mask]:
    """Returns the rows' cosines, and which rows have one. `native` is the space's vectors and the query's, if any.

    If too few candidates fit the request, it asks for more, or scores the allowed rows itself when that is less work.
    """
    coverage, question, candidates, ask = proposal
    in_doubt = [digest_text(id) for shipment in coverage.shipments for id in shipment.ids]
    fed = view.visible & (view["position"] <= coverage.position)
    if in_doubt:
        fed &= ~np.isin(view["memory"], in_doubt)
    wanted = max(request.top_k, _LEAST_PASSING)
    while True:
        cosines, compared = _cosines(candidates, view, fed)
        unscored = allowed & ~compared
        is_enough = not (unscored & fed).any() or _has_passing(view, allowed & compared, request, wanted)
        limit = _GROWTH * question.limit
        is_cheaper_here = native is not None and np.count_nonzero(unscored) <= limit
        if is_enough or is_cheaper_here or len(candidates) < question.limit or limit > _MAX_CANDIDATES:
            break
        question = question._replace(limit=limit)
        candidates = ask(question)
    if native is None:
        return cosines, compared
    (stored, query), rest = native, view.visible & ~fed
    # These vectors are read for this search only: with a backend, the process keeps none.
    for owners, passages in stored.obtain_soon(view["position"][rest if is_enough else rest | unscored]):
        found = unit(passages["values"]) @ query
        found[1:][owners[1:] == owners[:-1]] *= weights.LATER_PASSAGE
        np.maximum.at(cosines, view["position"].searchsorted(owners), found)
    return cosines, view.visible


def _cosines(candidates: list[Candidate], view: View, fed: Mask) -> tuple[Scores, Mask]:
    """A candidate counts only if it is the very version that is visible."""
    best: dict[tuple[int, int], float] = {}
    for id, version, cosine, passage in candidates:
        if math.isfinite(cosine):
            key = digest_text(id), version
            best[key] = max(cosine * (weights.LATER_PASSAGE if passage else 1), best.get(key, -1))
    cosines, compared = np.zeros(len(view), np.float32), np.zeros(len(view), np.bool_)
    rows = np.flatnonzero(np.isin(view["memory"], [memory for memory, _ in best]) & fed)
    for row, memory, version in zip(rows, view["memory"][rows].tolist(), view["version"][rows].tolist(), strict=True):
        if (memory, version) in best:
            cosines[row], compared[row] = best[memory, version], True
    return cosines, compared


def _has_passing(view: View, rows: Mask, request: Search, wanted: int) -> bool:
    """Whether so many of the rows fit the whole filter, of which the index knows only a part."""
    filter, positions, index = request.filter, view["position"][rows].tolist(), view.index
    if filter is None or len(positions) < wanted:
        return len(positions) >= wanted
    for start in range(0, len(positions), _ROWS_PER_CHECK):
        records = index.log.fetch(index.space, positions[start : start + _ROWS_PER_CHECK])
        wanted -= sum(not record.erased and filter.matches(to_memory(index.space, record)) for record in records)
        if wanted <= 0:
            return True
    return False
