"""Finds, for something that was said, the later statements that may have changed it."""

from collections.abc import Mapping

import numpy as np

from ..recall.arrays import Mask, Rows, Scores, distinct
from ..recall.ranking.comparer import rescaled
from ..recall.scene import Scene
from ..recall.text.words import content_terms

_MOST_COMPARED = 4096  # later statements
_MOST_UPDATES = 2
# How far a later statement must stand out from the others in its likeness, if it reads as news and if it does not.
_NEWS, _RESTATEMENT = 0.2, 0.55
_SURE = 0.15  # more for a question about the past, where what came later matters less
_SAME_WORD = 0.12  # less for one that has a word in common with it that at most `_RARE` statements have
_RARE = 3
_UNSEEN = 6  # counted into the mean likeness, which a few statements do not tell


def updates_of(
    scene: Scene, texts: Mapping[int, str], eligible: Mask, unrelated: float, only_sure: bool
) -> dict[int, list[int]]:
    """For each of these rows that has any: the likeliest updates, and the newest if there are many."""
    view, rows = scene.view, np.array(list(texts), np.int64)
    stating = eligible & (view["tells"] >= 0.5)
    # Short statements and news, first those that the prompt finds and then the newest.
    others = np.flatnonzero(stating & ((view["change"] > 0) | (view["wording"] != 0)))
    others = distinct(others[-_MOST_COMPARED:], rows[stating[rows]])
    if not len(rows) or not len(others):
        return {}
    likeness = _likeness(scene, rows, others, unrelated)
    itself = rows[:, None] == others
    likeness[itself] = 0
    standing_out = likeness - likeness.sum(1, keepdims=True) / (len(others) + _UNSEEN)
    margin = standing_out - np.interp(view["change"][others], [0, 0.5, 1], [_RESTATEMENT, _NEWS + 0.1, _NEWS])
    margin += -_SURE if only_sure else _SAME_WORD * _share_a_rare_word(scene, texts, others)
    times, born = view["valid_from"], view["born"]
    later = (times[others] > times[rows, None]) | (
        (times[others] == times[rows, None]) & (born[others] > born[rows, None])
    )
    # People change their own facts, not each other's. A fact, or an assistant's words, may be about anyone.
    ours, theirs = view["speaker"][rows, None] * ~view["replies"][rows, None], view["speaker"][others]
    margin[~later | ((ours != theirs) & (ours != 0) & (theirs != 0))] = -1
    found = {}
    for place in np.flatnonzero((margin >= 0).any(1)).tolist():
        best = np.argsort(-margin[place], kind="stable")[:_MOST_UPDATES]
        updates = others[best[margin[place, best] >= 0]].tolist()
        if len(restated := others[(margin[place] >= 0) & (standing_out[place] >= _RESTATEMENT)]):
            newest = int(restated[::-1][times[restated[::-1]].argmax()])
            updates = [newest, *sorted(set(updates).difference(restated.tolist()))]
        found[int(rows[place])] = updates
    return found


def _share_a_rare_word(scene: Scene, texts: Mapping[int, str], others: Rows) -> Mask:
    view = scene.view
    shares = np.zeros((len(texts), len(others)), np.bool_)
    for place, (row, text) in enumerate(texts.items()):
        if view["lasting"][row] and view["wording"][row]:  # a short statement that lasts
            for holders, _ in view.find(content_terms(text)):
                if 1 < len(stating := holders[view["tells"][holders] >= 0.5]) <= _RARE:
                    shares[place] |= np.isin(others, stating)
    return shares


def _likeness(scene: Scene, rows: Rows, others: Rows, unrelated: float) -> Scores:
    """By meaning, or where the embedder cannot read both, by the words that two short texts share."""
    view = scene.view
    by_words = view.shared_wording(rows, others)
    if scene.comparer is None:
        return by_words
    cosines = rescaled(scene.comparer.between(rows, others, view["compound"][rows]), unrelated)
    if scene.legible is None:
        return cosines
    return np.where((view["language"][rows, None] == 0) & (view["language"][others] == 0), cosines, by_words)
