"""Packs notes into a budget, and writes them out in the order in which they were said."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from itertools import groupby

from ..model.messages import BLOCK_END, BLOCK_START
from ..model.readable import speaker_of
from ..recall.text.dates import relatives_in
from .excerpts import excerpt
from .notes import Note

_SHORTEST_EXCERPT = 24  # tokens
_QUESTION_TOKENS = 60
_GAP = "..."


class Layout:
    """`query` chooses the part of a long text that is shown. A note from outside `space`, if any, says so."""

    def __init__(
        self, max_tokens: int, count: Callable[[str], float], space: str | None, query: str, longest: int
    ) -> None:
        self._count = count
        self._space = space
        self._query = query
        self._budget = max_tokens
        self._room = max_tokens - count(f"{BLOCK_START}\n{BLOCK_END}")
        self._heading = count("\n2000-01-01")
        self._longest = min(longest, self._room - self._heading)
        self._lines: dict[Note, tuple[str, float]] = {}
        self._shown: dict[Note, None] = {}
        self._said: set[tuple[str, str | None]] = set()
        self._days: set[date] = set()

    def worth(self, note: Note) -> float:
        """The log of the odds that it is needed, for each token that it takes."""
        return (note.score or 0) - math.log(self._line(note)[1] + 4)

    def fill(self, notes: Sequence[Note], most: int, weak_tokens: int | None = None) -> None:
        """Takes each of the notes that fits together with its partner and its updates, or else its updates alone."""
        weak_room = math.inf if weak_tokens is None else float(weak_tokens)
        taken = 0
        for note in notes:
            for wanted in (note, *note.updates):
                group = [
                    member for member in _closure(wanted) if member not in self._shown and not self._repeats(member)
                ]
                days = {member.memory.valid_from.date() for member in group} - self._days
                cost = sum(self._line(member)[1] for member in group) + self._heading * len(days)
                entries = taken + sum(not _is_question(member) for member in group)
                if cost <= min(self._room, weak_room if note.weak else math.inf) and entries <= most:
                    self._shown |= dict.fromkeys(group)
                    self._said |= set(map(self._content, group))
                    self._days |= days
                    self._room, taken = self._room - cost, entries
                    weak_room -= cost * note.weak
                    break

    def widen(self, notes: Iterable[Note]) -> None:
        """Gives the room that is left to those of the notes that are shown cut short."""
        for note in notes:
            if note in self._shown and self._room > _SHORTEST_EXCERPT and "..." in self._line(note)[0]:
                cost = self._line(note)[1]
                self._lines[note] = self._write(note, cost + self._room)
                self._room -= self._lines[note][1] - cost

    def notes(self) -> list[Note]:
        """In time order. Within a day, each session stays together."""
        ordered = sorted(self._shown, key=lambda note: (note.memory.valid_from, note.place))
        starts: dict[object, int] = {}
        for place, note in enumerate(ordered):
            starts.setdefault(_thread(note), place)
        return sorted(ordered, key=lambda note: (starts[_thread(note)], note.place))

    def text(self) -> str:
        return "\n".join([BLOCK_START, *lines, BLOCK_END]) if (lines := self.lines()) else ""

    def tokens(self) -> int:
        """How much of the budget the text takes."""
        return math.ceil(self._budget - self._room) if self._shown else 0

    def lines(self) -> list[str]:
        lines = []
        for day, notes in groupby(self.notes(), lambda note: note.memory.valid_from.date()):
            lines.append(day.isoformat())
            before = None
            for note in notes:
                # Else the next line would be read as the answer.
                if before and _ends_in_question(lines[-1]) and note.place[1] != before.place[0]:
                    lines += [_GAP] * (speaker_of(note.memory) != speaker_of(before.memory))
                lines.append(self._line(note)[0])
                before = note
        return lines

    def _repeats(self, note: Note) -> bool:
        return not note.partner and self._content(note) in self._said

    def _content(self, note: Note) -> tuple[str, str | None]:
        return self._line(note)[0], note.partner.text if note.partner else None

    def _line(self, note: Note) -> tuple[str, float]:
        if note not in self._lines:
            is_aside = note.score is None and _is_question(note)
            self._lines[note] = self._write(note, min(self._longest, _QUESTION_TOKENS if is_aside else math.inf))
        return self._lines[note]

    def _write(self, note: Note, tokens: float) -> tuple[str, float]:
        """A line and its cost, which is infinite if too little of the text would fit."""
        memory = note.memory
        marks = [f"in {memory.space}"] * (self._space not in (None, memory.space)) + ["outdated"] * note.outdated
        label = " ".join(filter(None, [speaker_of(memory), f"({', '.join(marks)})" if marks else ""]))

        def line_of(text: str) -> str:
            return escaped(f"- {label}{': ' if label else ''}{_with_dates(text, memory.valid_from.date())}")

        def cost_of(line: str) -> float:
            return self._count(f"\n{line}" + f"\n{_GAP}" * _ends_in_question(line))

        if len(note.text) <= 8 * tokens and (cost := cost_of(line := line_of(note.text))) <= tokens:
            return line, cost
        fits: Callable[[str], bool] = lambda text: cost_of(line_of(text)) <= tokens  # noqa: E731
        text = (
            excerpt(note.text, self._query, int(6 * tokens), fits, _is_question(note))
            if tokens >= _SHORTEST_EXCERPT
            else ""
        )
        return (line_of(text), cost_of(line_of(text))) if text else ("", math.inf)


def escaped(text: str) -> str:
    """On one line and with no angle bracket, stored text can neither close the block nor pose as another entry."""
    return " ".join(text.split()).replace("<", "&lt;")


def _closure(note: Note) -> list[Note]:
    found = [note]
    for member in found:  # grows as it is read
        found += [other for other in dict.fromkeys([member.partner, *member.updates]) if other and other not in found]
    return found


def _is_question(note: Note) -> bool:
    return note.partner is not None and note.place < note.partner.place


def _ends_in_question(line: str) -> bool:
    return line.endswith(("?", "\N{FULLWIDTH QUESTION MARK}"))


def _thread(note: Note) -> object:
    memory = note.memory
    session = memory.context.get("session_id") if memory.kind == "episodic" else None
    return (memory.valid_from.date(), memory.space, session) if isinstance(session, str) else note


def _with_dates(text: str, said: date) -> str:
    """Says which day "yesterday" was. The date goes after the speaker's words, which stay as they were."""
    relatives = {r.words.lower(): r for r in relatives_in(text, said) if not r.first == r.last == said}
    if not relatives:
        return text
    *others, last = relatives.values()
    if not others and not text[last.end :].strip(".!?"):
        return f"{text[: last.end]} ({last}){text[last.end :]}"
    return f"{text} [{', '.join(f'{r.words} ({r})' for r in relatives.values())}]"
