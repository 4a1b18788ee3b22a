"""The ranking's constants, fitted together on both benchmark sets (docs/benchmarks.md) and rounded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Scores

MIN_RELEVANCE = 0.12  # unrelated texts mostly score less

# A memory's own match is this much meaning, and the rest keywords.
MEANING = 0.46
# The best of many passages is high by chance more often than the one passage of a short text.
LATER_PASSAGE = 0.7
# BM25's k1 and b.
SATURATION = 0.8
LENGTH_NORM = 0.6
# How far the keyword signal asks for all of a long query's words (1), or is content with its rarest (0).
SPREAD = 0.3

# What a word counts for when it is not in a message, but this far before or after it.
ONE_BEFORE = 0.65
TWO_BEFORE = 0.5
ONE_AFTER = 0.45
TWO_AFTER = 0.3
# The shares of a message's score that depend on the next message, and on the best one of its session.
REPLY = 0.08
SESSION = 0.7

# What is left of a score when a memory does not fit what the query names.
OTHER_SPEAKER = 0.84
LATER_NAMED_SPEAKER = 0.88
MENTIONS_SPEAKER = 0.85
NOT_THE_USER = 0.88
OTHER_TIME = 0.6
OTHER_TIME_ALONE = 0.1  # for a query with at most one word besides its date
UNDATED = 0.82  # for a query that asks when
DAYS_TO_HALF = 5.0

# What is left of a message's score for what it is, whatever the query.
EMPTY = 0.9
VERY_LONG = 0.9
IMPERSONAL = 0.92
QUESTION = 0.96
# What a message loses when the query names a speaker.
NO_CHANGE = 0.055
NO_STATEMENT = 0.035
NO_DATE = 0.035

_LONGEST = 2047
_LENGTHS = np.log1p(np.arange(_LONGEST + 1))
_BY_LENGTH = np.interp(_LENGTHS, np.log1p([1, 25, 60, 400]), [EMPTY, 1, 1, VERY_LONG]).astype(np.float32)


def substance(rows: NDArray[Any]) -> Scores:
    """A message that tells something about its speaker at some length is likelier to be wanted than a nod."""
    kept = _BY_LENGTH[np.minimum(rows["length"], _LONGEST)]
    kept *= np.where(rows["personal"], np.float32(1), np.float32(IMPERSONAL))
    kept *= np.where(rows["asks"] & ~rows["replies"], np.float32(QUESTION), np.float32(1))
    return np.where(rows["session"] != 0, kept, np.float32(1))


def news(rows: NDArray[Any]) -> Scores:
    """A question about a speaker is most often about something that they said had happened."""
    lacks = NO_CHANGE * (1 - rows["change"]) + NO_STATEMENT * (1 - rows["tells"])
    return np.asarray(1 - (lacks + NO_DATE * ~rows["dated"]) * (rows["session"] != 0), np.float32)
