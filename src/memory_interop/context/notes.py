"""A memory that may go into a block, with what must go in beside it for it to be read rightly."""

from dataclasses import dataclass, field

from ..model.readable import readable_text, subject_of
from ..model.results import Hit
from ..model.secrets import MASK
from ..recall.arrays import Mask
from ..recall.scene import Scene
from ..recall.text.lasting_statements import STANDING
from .filler import is_offer, is_small_talk, is_yes_or_no
from .updates import updates_of

_SHORT_ANSWER = 4  # terms
_YES_OR_NO = 8


@dataclass(eq=False)
class Note:
    """`score` orders the notes that stand by themselves. Those with None are shown only beside another."""

    memory: Hit
    text: str
    place: tuple[int, int]  # of the message in its session, and of the one before it
    score: float | None = None
    weak: bool = False
    outdated: bool = False
    partner: "Note | None" = None  # the question of a short answer, or the answer to a question
    updates: list["Note"] = field(default_factory=list)

    @property
    def is_only_secret(self) -> bool:
        """That a key was once pasted helps only with a prompt that asks about it."""
        return MASK in self.text and len(self.text.split()) <= 8 * self.text.count(MASK)


class Notes:
    """Makes each row's note once. A row that is filler, or that the selection does not take, has none."""

    def __init__(self, scene: Scene, eligible: Mask, unrelated: float) -> None:
        self._scene = scene
        self._view = scene.view
        self._eligible = eligible
        self._unrelated = unrelated
        self._made: dict[int, Note | None] = {}

    def of(self, rows: list[int]) -> dict[int, Note]:
        """With their partners, but no updates yet."""
        self._scene.picker.hits(rows)  # one read of the log for them all
        return {row: note for row in rows if (note := self._note(row))}

    def add_updates(self, only_sure: bool = False) -> None:
        """For every note so far. Those of an update are not looked for: it brings its own if it is relevant itself."""
        notes = {row: note for row, note in self._made.items() if note}
        texts = {row: notes[row].text for row in sorted(notes)}
        updates = updates_of(self._scene, texts, self._eligible, self._unrelated, only_sure)
        for correction, messages in self._view.revisions():
            for row in set(messages.tolist()) & notes.keys():
                notes[row].outdated = True
                updates[row] = [correction, *updates.get(row, ())]
        later = self.of(sorted({row for rows in updates.values() for row in rows}))
        later = {row: note for row, note in later.items() if not note.is_only_secret}
        for row, rows in updates.items():
            notes[row].updates = [later[update] for update in rows if update in later]

    def _note(self, row: int) -> Note | None:
        if row in self._made:
            return self._made[row]
        note = self._made[row] = self._bare(row)
        view = self._view
        if note is None or not view["session"][row]:
            return note
        if self._is_short_answer(row, note.text) and (before := view.beside(row, "previous")) is not None:
            question = self._made.get(before) or self._bare(before)
            if question and view["asks"][before] and view["speaker"][before] != view["speaker"][row]:
                is_filler = is_small_talk(note.text) and (is_offer(question.text) or not is_yes_or_no(note.text))
                if not is_filler and not is_small_talk(question.text):
                    note.partner = self._note(before)
        if note.partner is None and view["length"][row] <= _YES_OR_NO and is_small_talk(note.text):
            self._made[row] = None
        elif note.partner is None and view["asks"][row] and (after := view.beside(row, "next")) is not None:
            answer = self._note(after) if view["length"][after] <= _YES_OR_NO else None
            note.partner = answer if answer and answer.partner is note else None
        return self._made[row]

    def _is_short_answer(self, row: int, text: str) -> bool:
        length = self._view["length"][row]
        stands_alone = length > _SHORT_ANSWER or (length > 2 and self._view["lasting"][row] >= STANDING)
        return bool(not stands_alone or (length <= _YES_OR_NO and is_yes_or_no(text)))

    def _bare(self, row: int) -> Note | None:
        view = self._view
        memory = self._scene.picker.hits([row]).get(row) if self._eligible[row] else None
        if memory is None:
            return None
        before = view.beside(row, "previous") if view["session"][row] else None
        text = readable_text(memory)
        return Note(
            memory,
            subject_of(memory.key, text, memory.context) + text,
            (int(view["born"][row]), int(view["born"][before] if before is not None else 0)),
        )
