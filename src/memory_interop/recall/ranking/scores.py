"""Scores every row of a view, from 0 to 1.

A row's match is its meaning and its keywords, with what the messages around it lend. That is lowered as far as the
row is not from the speaker or the time that the query names, and lifted for an exact text or a rare identifier.
Only exact operations touch whole arrays, so a score does not depend on the rows that are not visible.
"""

import math
from datetime import date
from typing import NamedTuple

import numpy as np

from ...model.times import SECOND, to_datetime
from .. import weights
from ..arrays import NEVER, Mask, Rows, Scores, nth_best
from ..index import facets
from ..index.space_index import View
from ..text.dates import Period
from ..text.words import terms
from .query import Query
from .shortlist import Shortlist

LENDERS = 128  # only this many of the best matches boost their neighbours and sessions

_RARE = 3  # a word that at most this many memories have boosts them
_UNSEEN = 16  # added to the count of memories, so that a tiny space does not make every word common
_NEARLY_EXACT = 0.99
_DAY = 86_400 * SECOND
_EPOCH = date(1970, 1, 1).toordinal()
_YEARS_BACK = 10


class Ranking:
    """`matched` marks the rows that share a word with the query. With neither a query nor cosines, all score 0.

    With a `shortlist` the cosines are rough, and it replaces those that can matter.
    """

    def __init__(
        self, view: View, query: Query | None, cosines: Scores | None, shortlist: Shortlist | None = None
    ) -> None:
        self._shortlist = shortlist
        self.query = query
        self.matched: Mask = view.visible
        self.names_speaker = False
        self.in_period: Mask = np.broadcast_to(False, len(view))  # said in, or about, a time that the query names
        self.lifted: dict[int, dict[str, float]] = {}
        self._view = view
        self._shares: dict[str, Scores] = {}
        self._lent: dict[str, tuple[Rows, Scores]] = {}
        self._fits: dict[str, Scores] = {}
        self._keywords: _Keywords | None = None
        self._nothing = np.broadcast_to(np.float32(0), len(view))
        if cosines is not None:
            self._shares["meaning"] = np.clip(cosines, 0, 1, out=cosines)
            if view.count < len(view):
                cosines *= view.visible
            if shortlist and query is None:
                shortlist.sharpen(cosines, 1, None, {})
        self.scores: Scores = self._shares.get("meaning", self._nothing) if query is None else self._score(query)

    def cosines(self) -> Scores | None:
        meaning = self._shares.get("meaning")
        return meaning if meaning is None or self.query is None else meaning / np.float32(weights.MEANING)

    def keywords(self) -> Scores:
        """Each row's match by its own words, from 0 to 1."""
        return self._keywords.signal(self._keywords.sums, 1) if self._keywords else self._nothing

    def keywords_around(self, rows: Rows) -> Scores:
        """The same for these rows, with the words of the two messages on either side."""
        if self._keywords is None:
            return self._nothing[rows]
        factors = np.array([1, weights.ONE_BEFORE, weights.TWO_BEFORE, weights.ONE_AFTER, weights.TWO_AFTER], "f4")
        return self._keywords.signal(self._keywords.best_sums(np.stack([rows, *self._around(rows)]), factors), 1)

    def fit(self, name: str) -> Scores:
        """The factor, up to 1, by which each row's score is multiplied for its `speaker` or its `time`."""
        return self._fits.get(name, np.broadcast_to(np.float32(1), len(self._view)))

    def fits_of(self, rows: Rows) -> Scores:
        """A feature vector for each row. Equal vectors fit the query's words, speaker and time equally well."""
        held = self._keywords.held(rows) if self._keywords else []
        lifts = [[name in self.lifted.get(row, ()) for row in rows.tolist()] for name in ("exact", "correction")]
        return np.stack([self.fit("speaker")[rows], self.fit("time")[rows], *held, *np.array(lifts)], 1)

    def explain(self, row: int) -> dict[str, float]:
        """Shares that add up to the row's score. What lowers it is negative."""
        kept = float(self._view["unshared"][row]) if self._fits else 1
        shares = {name: float(share[row]) * kept for name, share in self._shares.items()}
        shares |= {name: float(lent[rows == row].sum()) for name, (rows, lent) in self._lent.items()}
        for name, fit in self._fits.items():
            shares[name] = sum(shares.values()) * (float(fit[row]) - 1)
        return {name: share for name, share in (shares | self.lifted.get(row, {})).items() if abs(share) > 1e-7}

    def _score(self, query: Query) -> Scores:
        view = self._view
        names = self._fit_speaker(query)
        self.names_speaker = bool(names)
        self._fit_time(query, len(set(query.subject) - names))
        wanted = [term for term in query.terms if term not in names] or query.terms
        keywords = self._keywords = _Keywords(view, wanted)
        self.matched = keywords.sums > 0
        if names:
            self.matched |= self._fits["speaker"] >= min(1, weights.MENTIONS_SPEAKER)
        share = 1 - weights.MEANING if self._shares else 1.0
        own = self._shares["keywords"] = keywords.signal(keywords.sums, share)
        if "meaning" in self._shares:
            self._shares["meaning"] *= np.float32(weights.MEANING)
            own = own + self._shares["meaning"]
        if view.index.sessions:
            self._fits["substance"] = view["substance"]
            if names:
                self._fits["news"] = view["news"]
            if query.asks_when:
                undated = ~view["dated"] & (view["session"] != 0)
                self._fits["undated"] = 1 - undated * np.float32(1 - weights.UNDATED)
        if self._shortlist:
            self._shortlist.sharpen(
                self._shares["meaning"], weights.MEANING, (own, self._shares["keywords"]), self._fits
            )
        # A memory that stands alone is its own context, so that facts do not lose to messages.
        scores: Scores = own * view["unshared"]
        if view.index.sessions:
            self._lend(own, share)
            for rows, lent in self._lent.values():
                scores[rows] += lent
        for fit in self._fits.values():
            scores *= fit
        self._lift(scores, query, None if names else keywords.holding_all())
        return scores

    def _lend(self, own: Scores, keyword_share: float) -> None:
        """The words of a question are often in the turn before or after its answer."""
        view = self._view
        lenders = np.flatnonzero(own >= max(nth_best(own, LENDERS), 1e-9))[: 4 * LENDERS]
        lenders = lenders[view["session"][lenders] != 0]
        if not len(lenders):
            return
        rows = np.sort(np.concatenate([lenders, *self._around(lenders)]))
        rows = rows[np.append(rows[:-1] != rows[1:], True) & (rows != NEVER)]
        rows = rows[view.visible[rows]]
        gained = np.maximum(self.keywords_around(rows) * np.float32(keyword_share) - self._shares["keywords"][rows], 0)
        following = view["next"][rows]
        replies = own.take(following, mode="clip") * (following < len(view))
        sessions, session_of = np.unique(view["session"][rows], return_inverse=True)
        best = np.zeros(len(sessions), np.float32)
        np.maximum.at(best, session_of, own[rows])
        # A geometric mean, so that a good session does not carry a message that has nothing to do with the query.
        in_session = np.sqrt(best[session_of] * (own[rows] + gained)) - own[rows]
        self._lent["neighbours"] = rows, gained * np.float32(1 - weights.REPLY - weights.SESSION)
        self._lent["reply"] = rows, replies * np.float32(weights.REPLY)
        self._lent["session"] = rows, in_session * np.float32(weights.SESSION)

    def _around(self, rows: Rows) -> list[Rows]:
        """The rows one and two before, and one and two after, or NEVER."""
        found, size = [], len(self._view)
        for links in (self._view["previous"], self._view["next"]):
            step = rows
            for _ in range(2):
                linked = links.take(step, mode="clip").astype(np.int64)
                step = np.where(np.maximum(step, linked) < size, linked, NEVER)
                found.append(step)
        return found

    def _fit_speaker(self, query: Query) -> set[int]:
        """Returns the terms of the speakers' names, which are no keywords: people greet each other by name."""
        view = self._view
        if not view.index.sessions:
            return set()
        found = view.find([facets.speaker(word) for word in query.words])
        named = [(word, rows) for word, (rows, _) in zip(query.words, found, strict=True) if len(rows)]
        names = {term for word, _ in named for term in terms(word)}
        if named:
            fit = self._fits["speaker"] = np.full(len(view), weights.OTHER_SPEAKER, np.float32)
            for rows, _ in view.find(sorted(names)):
                fit[rows] = np.where(view["session"][rows] != 0, weights.MENTIONS_SPEAKER, 1)
            for _, rows in named[1:]:
                fit[rows] = weights.LATER_NAMED_SPEAKER
            fit[named[0][1]] = 1
        elif query.is_about_self:
            self._fits["speaker"] = 1 - view["replies"] * np.float32(1 - weights.NOT_THE_USER)
        return names

    def _fit_time(self, query: Query, other_words: int) -> None:
        view = self._view
        if not (query.periods or query.relatives) or not view.visible.any():
            return
        times = view["valid_from"]
        spans = [span for period in query.periods for span in _spans(period, times, view.visible)]
        spans += [((r.days.start - _EPOCH) * _DAY, (r.days.stop - _EPOCH) * _DAY) for r in query.relatives]
        gap = np.full(len(view), NEVER)
        for start, end in spans:
            # What happened is told afterwards more often than before.
            np.minimum(gap, np.maximum(2 * (start - times), times - end), out=gap)
        near = 1 / (1 + gap.clip(0).astype(np.float32) * np.float32(1 / (_DAY * weights.DAYS_TO_HALF)))
        for period in query.periods:
            near[np.logical_and.reduce([view.holding([term]) for term in period.terms])] = 1
        days = [day for start, end in spans if end - start <= 7 * _DAY for day in range(start // _DAY, end // _DAY)]
        near[view.holding([facets.day(_EPOCH + day) for day in days])] = 1
        self.in_period = near == 1
        best = near.max(where=view.visible, initial=0)
        # In "What did we decide yesterday?", the date is most of what is asked.
        kept = weights.OTHER_TIME if other_words > 1 else weights.OTHER_TIME_ALONE
        self._fits["time"] = 1 - (best - near).clip(0) * np.float32(1 - kept)

    def _lift(self, scores: Scores, query: Query, whole_matches: Rows | None) -> None:
        view = self._view
        (verbatim, _), (exact, _), *holders = view.find([*facets.exact(query.text), *query.identifiers])
        candidates = [rows for rows, _ in holders] + ([] if whole_matches is None else [whole_matches])
        if rare := [rows for rows in candidates if 0 < len(rows) <= _RARE]:
            rows, held = np.unique(np.concatenate(rare), return_counts=True)
            own = scores[rows]
            for count in range(1, int(held.max()) + 1):
                top, lifted = scores.max(), held >= count
                self._raise("rare", scores, rows[lifted], top + (1 - top) * (own[lifted] + np.float32(0.01)) / 4)
        for fact, sources in view.revisions():
            if (top := scores[sources].max()) >= scores[fact] and top > 0:
                self._raise("correction", scores, np.array([fact]), np.array([top + (1 - top) / 100]))
        if len(exact):
            self._raise("exact", scores, exact, np.where(np.isin(exact, verbatim), 1, _NEARLY_EXACT).astype(np.float32))

    def _raise(self, name: str, scores: Scores, rows: Rows, raised: Scores) -> None:
        for row, gain in zip(rows.tolist(), (raised - scores[rows]).tolist(), strict=True):
            shares = self.lifted.setdefault(row, {})
            shares[name] = shares.get(name, 0) + gain
        scores[rows] = raised
        self.matched[rows] = True


class _Found(NamedTuple):
    rows: Rows
    weights: Scores


class _Keywords:
    """BM25, on the statistics of the visible rows alone."""

    def __init__(self, view: View, wanted: list[int]) -> None:
        count, lengths = view.count, view["length"]
        total = lengths.sum(dtype=np.int64) if count == len(view) else (lengths * view.visible).sum(dtype=np.int64)
        base = np.float32(weights.SATURATION * (1 - weights.LENGTH_NORM))
        per_word = np.float32(weights.SATURATION * weights.LENGTH_NORM / max(1.0, int(total) / max(count, 1)))
        self.sums = np.zeros(len(view), np.float32)
        self._wanted = len(wanted)
        self._found: list[_Found] = []
        squares = total_rarity = 0.0
        for rows, counts in view.find(wanted):
            rarity = math.log(1 + (count + _UNSEEN - len(rows) + 0.5) / (len(rows) + 0.5))
            squares += rarity**2
            total_rarity += rarity
            if len(rows):
                times = counts.astype(np.float32)
                found = np.float32(rarity) * times / (times + base + per_word * lengths[rows].astype(np.float32))
                self.sums[rows] += found
                self._found.append(_Found(rows, found))
        self._half = np.float32(math.sqrt(squares) ** (1 - weights.SPREAD) * total_rarity**weights.SPREAD or 1)

    def signal(self, sums: Scores, most: float) -> Scores:
        """From 0 towards `most`, by the query's own weight and never by the best hit's."""
        signal: Scores = sums / (sums + self._half)
        signal *= np.float32(most)
        return signal

    def holding_all(self) -> Rows | None:
        """The rows that have every term, if one of the terms is rare."""
        rows = min((found.rows for found in self._found), key=len, default=None)
        if rows is None or len(rows) > _RARE or len(self._found) < self._wanted:
            return None
        return rows[np.logical_and.reduce(self.held(rows))]

    def held(self, rows: Rows) -> list[Mask]:
        """For each term that any row has, which of these rows do."""
        return [found.rows.take(found.rows.searchsorted(rows), mode="clip") == rows for found in self._found]

    def best_sums(self, rows: Rows, factors: Scores) -> Scores:
        """For each column of `rows`, the sum in which each term counts once, where it counts most."""
        sums = np.zeros(rows.shape[1], np.float32)
        by_row = np.zeros(len(self.sums) + 1, np.float32)  # the last stands for every missing neighbour
        rows, factors = np.minimum(rows, len(self.sums)), factors[:, None]
        for found in self._found:
            by_row[found.rows] = found.weights
            sums += (by_row[rows] * factors).max(0)
            by_row[found.rows] = 0
        return sums


def _spans(period: Period, times: Rows, visible: Mask) -> list[tuple[int, int]]:
    years = [period.year]
    if period.year is None:
        first = to_datetime(int(times.min(where=visible, initial=NEVER))).year
        last = to_datetime(int(times.max(where=visible, initial=-NEVER))).year
        years = list(range(max(first, last - _YEARS_BACK), last + 1))
    return [(start * SECOND, end * SECOND) for start, end in (period.seconds(year or 0) for year in years)]
