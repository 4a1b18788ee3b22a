"""What is worth sending to an agent that works on a project.

There the knowledge is mostly in the agent's replies, and a user's words are seldom about themselves. So a prompt and
its reply are judged and sent together, and a weak match is not sent at all.
"""

import numpy as np

from ..recall.arrays import Mask, Rows
from ..recall.index import facets
from ..recall.ranking.comparer import rescaled
from ..recall.scene import Scene
from ..recall.text.lasting_statements import STANDING, VITAL, lasting_sentences
from ..recall.text.rules import LIKELY, SURE, is_passing, rules_in
from .notes import Note, Notes

# Fitted as docs/benchmarks.md says.
_KEYWORDS = 0.5
_OTHER_HALF = 0.25  # the share of the weaker of a prompt and its reply
_LEAST = 0.35
_LEAST_KEYWORDS = 0.12  # where there is no cosine
_OF_THE_BEST = 0.65
_POOL = 40
_MOST = 5
_STEEPNESS = 30  # turns a match into the log of odds, which the layout weighs against length
_FACT = (SURE + LIKELY) / 2
_SEMANTIC = 0  # the place of that kind in KINDS


def work_notes(scene: Scene, eligible: Mask, unrelated: float) -> list[Note]:
    ranking = scene.ranking
    cosines, keywords = ranking.cosines(), ranking.keywords()
    own = keywords if cosines is None else rescaled(cosines, unrelated) + np.float32(_KEYWORDS) * keywords
    pool = scene.picker.top(own, eligible & scene.found, _POOL)
    others = np.array([_other_half(scene, row, eligible) for row in pool.tolist()], np.int64)
    match = own[pool] + _OTHER_HALF * np.minimum(own[pool], own[others])
    match[np.isin(pool, list(ranking.lifted))] += _LEAST / 2
    has_meaning = cosines is not None and (scene.legible is None or scene.legible[pool])
    chosen = np.flatnonzero(
        match >= np.where(has_meaning, _LEAST, _LEAST_KEYWORDS).clip(_OF_THE_BEST * match.max(initial=0))
    )

    maker, notes = Notes(scene, eligible, unrelated), dict[int, Note]()
    for place in chosen[np.argsort(-match[chosen], kind="stable")].tolist():
        row, other = int(pool[place]), int(others[place])
        pair = maker.of([row, other])
        if len(notes) == _MOST or other in notes or row not in pair or pair[row].is_only_secret:
            continue
        note = notes[row] = pair[row]
        note.score = _STEEPNESS * float(match[place])
        if other != row and other in pair and not note.partner:
            note.partner, pair[other].partner = pair[other], note
    maker.add_updates(only_sure=True)
    return list(notes.values())


def rule_notes(scene: Scene, eligible: Mask, max_tokens: int) -> list[Note]:
    """A project's saved facts, and the sentences in which its user has stated a rule, a decision or a lasting fact."""
    view = scene.view
    is_message = view["session"] != 0
    weights = np.where(~is_message & (view["kind"] == _SEMANTIC), np.float32(_FACT), np.float32(0))
    weights[is_message & (view["lasting"] >= STANDING)] = LIKELY / 2
    weights[view.holding([facets.rule(LIKELY)])] = LIKELY
    weights[view.holding([facets.rule(SURE)]) | (view["lasting"] >= VITAL)] = SURE
    for _, outdated in view.revisions():
        weights[outdated] = 0
    newer = np.linspace(0, 0.1, len(view), dtype=np.float32)
    rows: Rows = scene.picker.top(weights + newer, eligible & (weights > 0), max_tokens // 8)
    notes = Notes(scene, eligible, 0).of(rows.tolist())
    for row, note in notes.items():
        note.score, note.partner = float(weights[row]), None
        if is_message[row]:
            lasting = [
                each for weight, each in lasting_sentences(note.text) if weight >= STANDING and not is_passing(each)
            ]
            told = {*lasting, *(sentence for _, sentence in rules_in(note.text))}
            note.text = " ".join(sorted(told, key=note.text.find))
    return [note for note in notes.values() if note.text and not note.is_only_secret]


def _other_half(scene: Scene, row: int, eligible: Mask) -> int:
    """A reply's prompt, or a prompt's reply. The row itself if it has none."""
    view = scene.view
    if not view["session"][row]:
        return row
    other = view.beside(row, "previous" if view["replies"][row] else "next")
    return other if other is not None and eligible[other] and view["replies"][other] != view["replies"][row] else row
