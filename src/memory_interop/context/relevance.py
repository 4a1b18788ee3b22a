"""Which rows are worth sending for a prompt, and how much.

A search ranks what shares words and meaning with a query. A request seldom shares words with what it needs ("book a
table", "I'm allergic to shellfish"), so here meaning counts for more, and so does being a statement, or news.
"""

from typing import NamedTuple

import numpy as np

from ..recall.arrays import Mask, Rows, Scores, distinct
from ..recall.ranking.comparer import rescaled
from ..recall.scene import Scene
from ..recall.text.lasting_statements import VITAL
from .prompts import addresses_assistant, asks_for_a_choice, is_how_to, is_personal


class Weights(NamedTuple):
    """A score is the log of the odds that a row is needed, up to a constant. Fitted as docs/benchmarks.md says."""

    keywords: float
    session: float  # the best statement of the row's session
    tells: float
    change: float
    reply: float  # an assistant's words
    meaning: float = 6
    best_sentence: float = 5
    question: float = 3  # the match of the question that the row answers
    time: float = 9.5
    other_speaker: float = -1.4
    vital: float = 1  # health, diet or home, when something is to be chosen
    lifted: float = 6  # an exact text, a rare identifier or a correction


REQUEST = Weights(keywords=5, session=3, tells=2, change=2.2, reply=-2)
LOOK_UP = Weights(keywords=11, session=8, tells=1.3, change=0.8, reply=-1)


class Demand(NamedTuple):
    """The least match for a statement and for other text, and the tokens that matches short of `_STRONG` may take."""

    statement: float
    other: float
    weak_tokens: int | None
    news_discount: float = 0.1  # news of a change seldom repeats the words of what it changes


_RECOLLECTION = Demand(0.1, 0.3, None)
_PERSONAL = Demand(0.1, 0.5, None, 0.2)
_HOW_TO = Demand(0.12, 0.6, 260)
_GENERAL = Demand(0.18, 0.6, 180)

_STATES = 0.79  # `tells` is 0.8 or more for a clear statement, which 16 bits store as a little less
_STRONG = 0.42
_NEAR_BEST = 0.6  # the news must be later than a statement with this much of the best match
_REACTION = 6  # terms
_OF_THE_BEST = 0.3  # a statement needs this much of the best one's match
_LEAST_KEYWORDS = 0.12  # where there is no cosine
_TOKENS_PER_ROW = 10


class Judged(NamedTuple):
    rows: Rows
    scores: Scores
    weak: Mask
    weak_tokens: int | None
    looks_back: bool


def judge(scene: Scene, eligible: Mask, max_tokens: int, unrelated: float, min_score: float | None) -> Judged:
    """`unrelated` is the cosine that stands for no likeness. A caller's `min_score` replaces the limits here."""
    view, ranking, query = scene.view, scene.ranking, scene.ranking.query
    text, looks_back = (query.text, query.looks_back or ranking.names_speaker) if query else ("", False)
    weights, demand = LOOK_UP if looks_back else REQUEST, _PERSONAL if is_personal(text) else _GENERAL
    if ranking.names_speaker or (looks_back and (demand is _PERSONAL or addresses_assistant(text))):
        demand = _RECOLLECTION
    elif demand is _GENERAL and is_how_to(text):
        demand = _HOW_TO

    keywords, cosines, tells = ranking.keywords(), ranking.cosines(), view["tells"].astype(np.float32)
    legible = np.full(len(view), cosines is not None) if scene.legible is None else scene.legible
    meaning = keywords if cosines is None else np.where(legible, rescaled(cosines, unrelated), keywords)
    news, lifted = view["change"] * tells, np.zeros(len(view), np.bool_)
    lifted[list(ranking.lifted)] = True
    prior = weights.tells * tells + weights.change * news + weights.lifted * lifted
    vital = (view["lasting"] >= VITAL) & (asks_for_a_choice(text) and not looks_back and cosines is not None)
    prior += vital * np.float32(weights.vital)
    prior += view["replies"] * np.float32(0 if looks_back and addresses_assistant(text) else weights.reply)
    prior += (ranking.fit("speaker") < 0.86) * np.float32(weights.other_speaker * ranking.names_speaker)

    # The signals that cost something are taken only for rows that do well without them.
    count = min(max(max_tokens // _TOKENS_PER_ROW, 40), 2000)
    rough = prior + (weights.meaning + weights.best_sentence) * meaning + weights.keywords * keywords
    rough += weights.time * ranking.fit("time")
    found = eligible & (scene.found | ranking.in_period | vital)
    pool = distinct(scene.picker.top(rough.clip(0), found, count), scene.picker.top(ranking.scores, found, count))
    around = ranking.keywords_around(pool)
    fixed = prior[pool] + weights.meaning * meaning[pool] + weights.keywords * around
    fixed += weights.time * np.log(ranking.fit("time")[pool])
    best = meaning.copy()
    first_scores = fixed + _with_context(scene, pool, best, keywords, weights)[0]
    if scene.comparer:
        close = pool[np.argsort(-first_scores, kind="stable")[:count]]
        close = close[view["compound"][close] & legible[close]]
        best[close] = np.maximum(best[close], rescaled(scene.comparer.best_sentences(close), unrelated))
    gained, asked = _with_context(scene, pool, best, keywords, weights)

    match = np.maximum(best[pool] + keywords[pool] / 2, asked * ~view["replies"][pool])
    states = np.interp(tells[pool], [0.25, _STATES], [0, 1])
    stated = match * states
    least = np.float32(max(demand.statement, _OF_THE_BEST * stated.max(initial=0)))
    if len(pool) and not looks_back:
        is_later = view["valid_from"][pool] >= view["valid_from"][pool][stated >= _NEAR_BEST * stated.max()].min()
        is_answered = bool((news[pool][stated >= max(_STRONG, _NEAR_BEST * stated.max())] >= _STATES).any())
        least -= (_GENERAL if is_answered else demand).news_discount * news[pool] * is_later
    passes = np.where(legible[pool], match >= demand.other + states * (least - demand.other), around >= _LEAST_KEYWORDS)
    sure = lifted[pool] | (ranking.in_period[pool] & looks_back)
    passes = (passes | sure | vital[pool]) & (looks_back | ~_reactions(scene, pool, keywords))
    scores, weak = fixed + gained, ~sure & ((match < _STRONG) | (states < 1))
    kept = np.flatnonzero(passes if min_score is None else ranking.scores[pool] >= min_score)
    # Each row that is kept is read from the log, so keep only about twice what fits.
    tokens = np.minimum(8 + 2 * view["length"][pool[kept]], max_tokens / 4)
    order = np.argsort(np.log(tokens + 4) - scores[kept], kind="stable")
    kept = kept[order[np.cumsum(tokens[order]) <= 2 * max_tokens + 400]]
    allowance = demand.weak_tokens if min_score is None and cosines is not None and query else None
    return Judged(pool[kept], scores[kept], weak[kept], allowance, looks_back)


def _reactions(scene: Scene, rows: Rows, keywords: Scores) -> Mask:
    """An assistant's few words after a statement, such as "Congratulations on the move!", only echo it."""
    view = scene.view
    before, follows = view.before(rows)
    is_short = view["replies"][rows] & ~view["tool"][rows] & ~view["asks"][rows] & (view["length"][rows] <= _REACTION)
    is_short &= (keywords[rows] == 0) | (keywords[before] > 0)  # else it adds something that the prompt asks about
    return is_short & follows & (view["tells"][before] >= 0.8) & ~view["asks"][before]  # type: ignore[no-any-return]


def _with_context(scene: Scene, pool: Rows, best: Scores, keywords: Scores, weights: Weights) -> tuple[Scores, Scores]:
    """The shares of the best sentence, the session and the question before; and that question's match."""
    view = scene.view
    before, follows = view.before(pool)
    asked = (best[before] + keywords[before]) / 2 * (follows & view["asks"][before])
    told = (best[pool] + keywords[pool]) / 2 * view["tells"][pool]
    sessions, session_of = np.unique(view["session"][pool], return_inverse=True)
    top = np.zeros(len(sessions), np.float32)
    np.maximum.at(top, session_of, told)
    in_session = np.where(view["session"][pool] != 0, top[session_of], told)  # a fact is its own context
    return weights.best_sentence * best[pool] + weights.session * in_session + weights.question * asked, asked
