"""From scores to hits: best first, each checked against the log, with repeats of one fact held back."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...model.records import to_memory
from ...model.results import Hit, Memory
from ...requests.reads import Search
from ..arrays import NEVER, Mask, Rows, Scores, nth_best
from ..bare_secrets import with_secret_marked
from ..index.space_index import View
from .comparer import Comparer
from .scores import Ranking

_POOL = 32  # repeats are looked for among this many of the best, whatever top_k is, so that pages agree
_EARLIER = np.tri(_POOL, k=-1, dtype=np.bool_)
_CLOSE = 0.93  # of another's score
_SHARED_WORDS = 0.45
_MOST_KEPT = 4096
_SAME_FACT = 0.85
_REPEAT_FACTORS = (1.0, 1.0, 0.5, 0.35)  # for the first, second, third and any later wording


class _Pick(NamedTuple):
    score: float
    row: int
    newer: float = 0  # what the score gained or lost by the memory's age


class Picker:
    def __init__(self, view: View, ranking: Ranking, request: Search) -> None:
        self._view = view
        self._ranking = ranking
        self._request = request
        self._loaded: dict[int, Memory] = {}

    def best(self, allowed: Mask, count: int, comparer: Comparer | None) -> list[Hit]:
        wanted = max(count, _POOL + 1)
        picks = list(islice(self._passing(self._ranking.scores, allowed, wanted), wanted))
        if self._ranking.query and len(picks) > 1:
            picks = self._newer_first(picks, allowed)
        if comparer and len(picks) > 2:
            picks = self._hold_back_repeats(picks, comparer)
        picks = picks[:count]
        loaded = self._load([pick.row for pick in picks])
        return [self._hit(pick, loaded[pick.row]) for pick in picks if pick.row in loaded]

    def top(self, scores: Scores, allowed: Mask, count: int) -> Rows:
        """The rows with the highest of these scores, none negative, among those that the selection takes."""
        return np.array([pick.row for pick in islice(self._passing(scores, allowed, count), count)], np.int64)

    def hits(self, rows: list[int]) -> dict[int, Hit]:
        """Those of the rows that the selection takes."""
        scores = self._ranking.scores
        return {row: self._hit(_Pick(float(scores[row]), row), memory) for row, memory in self._selected(rows).items()}

    def _passing(self, scores: Scores, allowed: Mask, batch: int) -> Iterator[_Pick]:
        is_open = self._request.filter is None and self._request.agent_ids is None
        for rows in _descending(scores, allowed, batch):
            for start in range(0, len(rows), batch):
                part = rows[start : start + batch].tolist()
                part = part if is_open else list(self._selected(part))
                yield from map(_Pick, scores[part].tolist(), part)

    def _selected(self, rows: list[int]) -> dict[int, Memory]:
        filter, agents = self._request.filter, self._request.agent_ids
        return {
            row: memory
            for row, memory in self._load(rows).items()
            if (agents is None or memory.agent_id in agents) and (not filter or filter.matches(memory))
        }

    def _load(self, rows: list[int]) -> dict[int, Memory]:
        """A row that was erased a moment ago is left out."""
        index, memories = self._view.index, self._loaded
        if len(memories) > _MOST_KEPT:
            memories.clear()
        missing = [row for row in rows if row not in memories]
        row_at = dict(zip(index["position"][missing].tolist(), missing, strict=True))
        for record in index.log.fetch(index.space, list(row_at)) if missing else ():
            if not record.erased:
                row = row_at[record.position]
                expires_at = None if (expiry := int(self._view.expires_at[row])) == NEVER else expiry
                record = record if expires_at == record.expires_at else record._replace(expires_at=expires_at)
                record = with_secret_marked(index.log, index.space, record)
                memories[row] = to_memory(index.space, record, self._request.with_vector)
        return {row: memories[row] for row in rows if row in memories}

    def _newer_first(self, picks: list[_Pick], allowed: Mask) -> list[_Pick]:
        """Statements that say nearly the same and fit the query alike trade scores, so that the newest has the best."""
        view, ranking = self._view, self._ranking
        rows = np.array([pick.row for pick in picks[:_POOL]])
        times, first = view["valid_from"], int(rows[0])
        if len(picks) > _POOL and picks[_POOL].score >= _CLOSE * picks[0].score and view["wording"][first]:
            # The newest wording of the best one may lie beyond the pool.
            close = np.flatnonzero((ranking.scores >= _CLOSE * picks[0].score) & allowed & (times > times[first]))
            close = close[np.argsort(-times[close], kind="stable")[: 8 * _POOL]]
            newest = close[self._alike(rows[:1], close)[0]][:1]
            if len(newest) and newest[0] not in rows and self._selected(newest.tolist()):
                others = [pick for pick in picks if pick.row != newest[0]]
                picks = [*others[:_POOL], _Pick(float(ranking.scores[newest[0]]), int(newest[0])), *others[_POOL:]]
                rows = np.append(rows, newest)
        alike = self._alike(rows, rows) & (times[rows] != times[rows, None])
        waiting = alike.any(1)
        for place in np.flatnonzero(waiting).tolist():
            if waiting[place]:
                group = np.append(place, np.flatnonzero(alike[place] & waiting))
                waiting[group] = False
                scores = [picks[member].score for member in group]
                by_age = group[np.argsort(-times[rows[group]], kind="stable")].tolist()
                for rank, (member, score) in enumerate(zip(by_age, scores, strict=True)):
                    score *= 1 - 1e-6 * rank  # so that equal scores keep this order too
                    picks[member] = _Pick(score, picks[member].row, score - picks[member].score)
        return sorted(picks, key=lambda pick: -pick.score)

    def _alike(self, rows: Rows, others: Rows) -> Mask:
        """For each pair, whether both are short statements that share half their words and score about the same."""
        view, ranking, both = self._view, self._ranking, np.concatenate([rows, others])
        ours, theirs = np.s_[: len(rows), None], np.s_[None, len(rows) :]
        states = view["tells"][both] >= 0.5
        alike: Mask = states[ours] & states[theirs] & (view.shared_wording(rows, others) >= _SHARED_WORDS)
        if alike.any():
            scores, fits = ranking.scores[both], ranking.fits_of(both)
            alike &= np.minimum(scores[ours], scores[theirs]) >= _CLOSE * np.maximum(scores[ours], scores[theirs])
            alike &= (fits[ours] == fits[theirs]).all(2)
        return alike

    def _hold_back_repeats(self, picks: list[_Pick], comparer: Comparer) -> list[_Pick]:
        rows = np.array([pick.row for pick in picks[:_POOL]])
        figures = self._view["figures"][rows]
        # Texts with other numbers in them state other facts, however alike they read.
        same = (comparer.among(rows) >= _SAME_FACT) & (figures == figures[:, None])
        repeats = (same & _EARLIER[: len(rows), : len(rows)]).sum(1).tolist()
        floor = picks[_POOL].score if len(picks) > _POOL else 0.0
        for place, earlier in enumerate(repeats):
            if (factor := _REPEAT_FACTORS[min(earlier, len(_REPEAT_FACTORS) - 1)]) < 1:
                picks[place] = picks[place]._replace(score=max(floor, picks[place].score * factor))
        return sorted(picks, key=lambda pick: -pick.score)

    def _hit(self, pick: _Pick, memory: Memory) -> Hit:
        shares = None
        if self._request.explain:
            held_back = pick.score - pick.newer - float(self._ranking.scores[pick.row])
            own = {"newer": pick.newer, "repeat": held_back}
            shares = self._ranking.explain(pick.row) | {name: part for name, part in own.items() if abs(part) > 1e-7}
        return Hit.of(memory, min(pick.score, 1.0), shares)


def _descending(scores: Scores, allowed: Mask, batch: int) -> Iterator[Rows]:
    """The allowed rows by falling score, ties by position, sorting no more of them than is asked for."""
    remaining = int(np.count_nonzero(allowed))
    # Arithmetic, as np.where is several times slower on a mask with no pattern.
    left = scores.copy() if remaining == len(scores) else scores * allowed - ~allowed
    while remaining:
        cut = 0 if remaining <= batch else nth_best(left, batch)
        rows = np.flatnonzero(left >= cut)
        yield rows[np.argsort(-left[rows], kind="stable")]
        left[rows] = -1
        remaining -= len(rows)
        batch *= 8
