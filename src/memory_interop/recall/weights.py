"""The ranking's constants, fitted together on both benchmark sets (docs/benchmarks.md) and rounded."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Scores

MIN_RELEVANCE = 0.12  # unrelated texts mostly score less

_LONGEST = 2047


@dataclass(frozen=True)
class Weights:
    # A memory's own match is this much meaning, and the rest keywords.
    meaning: float = 0.46
    # The best of many passages is high by chance more often than the one passage of a short text.
    later_passage: float = 0.7
    # BM25's k1 and b.
    saturation: float = 0.8
    length_norm: float = 0.6
    # How far the keyword signal asks for all of a long query's words (1), or is content with its rarest (0).
    spread: float = 0.3

    # What a word counts for when it is not in a message, but this far before or after it.
    one_before: float = 0.65
    two_before: float = 0.5
    one_after: float = 0.45
    two_after: float = 0.3
    # The shares of a message's score that depend on the next message, and on the best one of its session.
    reply: float = 0.08
    session: float = 0.7

    # What is left of a score when a memory does not fit what the query names.
    other_speaker: float = 0.84
    later_named_speaker: float = 0.88
    mentions_speaker: float = 0.85
    not_the_user: float = 0.88
    other_time: float = 0.6
    other_time_alone: float = 0.1  # for a query with at most one word besides its date
    undated: float = 0.82  # for a query that asks when
    days_to_half: float = 5.0

    # What is left of a message's score for what it is, whatever the query.
    empty: float = 0.9
    very_long: float = 0.9
    impersonal: float = 0.92
    question: float = 0.96
    # What a message loses when the query names a speaker.
    no_change: float = 0.055
    no_statement: float = 0.035
    no_date: float = 0.035

    def substance(self, rows: NDArray[Any]) -> Scores:
        """A message that tells something about its speaker at some length is likelier to be wanted than a nod."""
        kept = self._by_length[np.minimum(rows["length"], _LONGEST)]
        kept *= np.where(rows["personal"], np.float32(1), np.float32(self.impersonal))
        kept *= np.where(rows["asks"] & ~rows["replies"], np.float32(self.question), np.float32(1))
        return np.where(rows["session"] != 0, kept, np.float32(1))

    def news(self, rows: NDArray[Any]) -> Scores:
        """A question about a speaker is most often about something that they said had happened."""
        lacks = self.no_change * (1 - rows["change"]) + self.no_statement * (1 - rows["tells"])
        return np.asarray(1 - (lacks + self.no_date * ~rows["dated"]) * (rows["session"] != 0), np.float32)

    @cached_property
    def _by_length(self) -> Scores:
        lengths = np.log1p(np.arange(_LONGEST + 1))
        return np.interp(lengths, np.log1p([1, 25, 60, 400]), [self.empty, 1, 1, self.very_long]).astype(np.float32)


WEIGHTS = Weights()
