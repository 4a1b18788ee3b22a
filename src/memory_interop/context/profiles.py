"""The notes of a profile: saved facts, and the lasting things that the user has said."""

import numpy as np

from ..recall.arrays import Mask, distinct
from ..recall.scene import Scene
from ..recall.text.lasting_statements import PLAIN, STANDING, VITAL, lasting_sentences
from .filler import is_offer
from .notes import Note, Notes

_FACT = (STANDING + VITAL) / 2
_ANSWER = PLAIN / 2
_WHOLE = 200  # characters. Of a longer message, only the lasting sentences are shown.
_SEMANTIC = 0  # the place of that kind in KINDS


def profile_notes(scene: Scene, eligible: Mask, max_tokens: int, unrelated: float) -> list[Note]:
    view = scene.view
    is_message = view["session"] != 0
    eligible = eligible & (is_message | (view["kind"] == _SEMANTIC))
    for _, outdated in view.revisions():
        eligible[outdated] = False
    lasting = view["lasting"].astype(np.float32)
    weights = np.where(is_message, lasting, np.maximum(lasting, np.where(view["wording"] != 0, _FACT, PLAIN)))
    weights[_answers(scene) & (weights == 0)] = _ANSWER
    distilled = distinct(view.distilled())
    weights[distilled[is_message[distilled]]] /= 4  # its fact says it better
    newer = np.linspace(0, 0.1, len(view), dtype=np.float32)
    rows = scene.picker.top(weights + newer, eligible & (weights > 0), max_tokens // 4 + 8)

    maker = Notes(scene, eligible, unrelated)
    notes = maker.of(rows.tolist())
    maker.add_updates()
    chosen = []
    for row, note in notes.items():
        note.score = float(weights[row])
        if note.is_only_secret:
            continue
        if note.score != _ANSWER or (note.partner and _is_about_the_user(note.partner.text)):
            chosen.append(note)
    updates = [update for note in chosen for update in note.updates]
    for note in {*chosen, *updates}:
        if "role" in note.memory.context and not note.partner:
            note.text = _own_words(note)
    for note in chosen:
        note.updates = [update for update in note.updates if update.text]
    return [note for note in chosen if note.text]


def by_weight(notes: list[Note]) -> list[Note]:
    return sorted(notes, key=lambda note: (note.score, note.memory.valid_from, note.place), reverse=True)


def _answers(scene: Scene) -> Mask:
    """The user's short replies to an assistant's questions."""
    view = scene.view
    before, follows = view.before(np.arange(len(view)))
    asked = follows & view["asks"][before] & view["replies"][before]
    return asked & ~view["replies"] & ~view["asks"] & (view["length"] <= 3)  # type: ignore[no-any-return]


def _is_about_the_user(question: str) -> bool:
    last = question.rpartition(". ")[2].casefold()
    return (
        "you" in last
        and not is_offer(question)
        and not any(word in last for word in ("want", "would you like", "can you"))
    )


def _own_words(note: Note) -> str:
    """Empty if the words may be someone else's."""
    told = lasting_sentences(note.text)
    if sum(len(sentence) for _, sentence in told) > _WHOLE and any(weight for weight, _ in told):
        told = [(weight, sentence) for weight, sentence in told if weight]
    return " ".join(sentence for _, sentence in told)
