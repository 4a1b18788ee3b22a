"""Notes that a person or an agent keeps in Markdown: a memory for each list item and each paragraph."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from ...model.checks import check_name
from ...model.errors import PermissionDenied
from ...model.results import Event, Memory
from ...model.texts import text_of
from ...projects import project_at
from ...requests.writes import Put
from ...speech import cleaned
from ...store.views import unrecorded
from ..documents import read_document
from ..edits import both_changed
from ..front_matter import front_matter
from ..identities import import_id
from ..items import Item, ItemReader
from ..lines import at, line_of
from ..list_keys import Numbering
from ..pages import versions_in
from ..suspect_texts import maybe_erased
from .note_blocks import Note, notes_in

PROJECT_FILES = ("agents.md", "claude.md", "gemini.md")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_NTH = r"\d\d?(?:st|nd|rd|th)?"
_DAY = re.compile(
    r"(?i)(?<![a-z\d.])(?:\d{4}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{4}"
    rf"|(?:{_MONTH} {_NTH}|{_NTH} {_MONTH}),? \d{{4}})(?!\d)"
)
_LIMIT = re.compile(r"(?i)\b(?:by|due|until|before|deadline)\b")
_INDEX = re.compile(r"\[[^]]*\]\(([\w.-]{1,200}\.md)\)")
_LIKENESS = 0.7
# Comparing costs the product of the two lengths, for each pair.
_CANDIDATES = 20
_COMPARED_CHARS = 500


class _Identity(NamedTuple):
    """What tells one note from another. `lead_in` is None for a stored note that records none."""

    project: str
    section: str
    lead_in: str | None
    body: str


class _NoteNumbering(Numbering):
    def _load(self) -> None:
        self.said = defaultdict[int, list[_Identity]](list)  # each version of each note
        super()._load()

    def _note(self, number: int, stored: Memory | Event) -> None:
        context = stored.context
        lead_in = str(context.get("lead_in", "")) if "folder" in context else None
        body = text_of(stored.value).removeprefix(lead_in or "")
        self.said[number].append(_Identity(str(context.get("project", "")), str(context.get("section")), lead_in, body))


def read(reader: ItemReader, is_agents: bool = False) -> Iterator[Item]:
    """A coding agent's notes are kept as its turns are, and without the lines of an index."""
    content = cleaned(read_document(reader.path)) if is_agents else read_document(reader.path)
    front = front_matter(content)
    notes = list(notes_in("\n" * content.count("\n", 0, front.length) + content[front.length :]))
    if is_agents and reader.path.name == "MEMORY.md":
        notes = [
            note
            for note in notes
            if not ((link := _INDEX.match(note.body)) and (reader.path.parent / link[1]).is_file())
        ]
    if front.fields and not notes:
        notes = [Note(1, (), text_of(front.fields))]
    with at(reader.path.name):
        written = front.time(reader.dates)
    matching = _Matching(reader, notes, front.fields)
    for note in notes:
        with at(place := line_of(reader.path, note.line)):
            yield matching.item(note, _day_of(reader, note, written), place)
    if matching.elsewhere:
        where = f"the space {reader.store.space_name!r}, which every project reads"
        yield Item("", note=f"{matching.elsewhere} of {reader.source}'s notes are also in {where}. Erase them there.")


class _Matching:
    """Pairs each note of a file with the stored note that it equals or replaces."""

    def __init__(self, reader: ItemReader, notes: list[Note], front: dict[str, Any]) -> None:
        self._reader, self._view = reader, reader.view()
        self._space = self._view.require_space()
        self._numbering = reader.numbering(self._space, reader.agent_id, f"{reader.source}/", _NoteNumbering)
        self._project = _label(project_folder(reader.path), self._space)
        self._context = {"source": reader.source, "folder": str(reader.path.absolute().parent), "front_matter": front}
        self._numbers: dict[_Identity, int | None] = dict.fromkeys(map(self._said, notes))
        self._left = dict(self._numbering.said)  # the stored notes that are not matched yet
        self._bodies = {each.body for versions in self._left.values() for each in versions}
        self._done: set[_Identity] = set()
        self._match()
        # A project's notes may have been imported into the user's own space before, and erased there.
        self._homes, self.elsewhere = [self._view], 0
        if self._space.startswith(f"{reader.store.space_name}/"):
            with suppress(PermissionDenied):
                own = reader.numbering(
                    reader.store.require_space(), reader.agent_id, f"{reader.source}/", _NoteNumbering
                )
                self._homes.append(unrecorded(reader.store))
                new = {said.body for said, number in self._numbers.items() if number is None}
                self.elsewhere = len(new & {said.body for versions in own.said.values() for said in versions})

    def item(self, note: Note, day: datetime | None, place: str) -> Item:
        said = self._said(note)
        for view in self._homes:
            self._reader.doubts.meet(view, note.body)
        if said in self._done:
            return Item(self._space)
        if (number := self._numbers[said]) is None:
            return self._withheld(note, place) or self._put(note, place, self._numbering.new_key(), valid_from=day)
        stored = self._numbering.said[number]
        if said == stored[-1]:
            return Item(self._space)
        versions = self._versions(number)
        live, first, last = self._view.get(id=versions[0].id), versions[0], versions[-1]
        is_edited = all(each.body != said.body or each.lead_in not in (None, said.lead_in) for each in stored)
        is_bare = stored[-1].lead_in is None and last.version == 1
        if live and (last.run_id == self._reader.run_id or is_bare):
            if live.text == self._text(note):
                return Item(self._space)
            # Its headings and its lead-in are in the store already, and so were not erased.
            adds_nothing = is_bare and (said.section, said.body) == (stored[-1].section, stored[-1].body)
            withheld = None if adds_nothing and self._bodies >= set(note.lead_ins) else self._withheld(note, place)
            since = None if is_edited else max(day or live.valid_from, live.valid_from)
            return withheld or self._put(note, place, live.key, version=live.version, valid_from=since)
        if not is_edited:
            return Item(self._space)
        if withheld := self._withheld(note, place):
            return withheld
        # Derived from the store's side, so that erasing that takes both.
        copy = self._put(note, place, key := self._numbering.new_key(), derived_from=[(first.id, 1)])
        return copy._replace(conflict=both_changed(place, str(first.key), "changed" if live else "removed", key))

    def _match(self) -> None:
        self._match_by(lambda said: said, lambda number, said: True)
        # Format 1 recorded neither the lead-in nor the file, so any file may match such a note.
        self._match_by(lambda said: (said.section, said.body), lambda number, said: said.lead_in is None)
        self._match_by(lambda said: said.body, lambda number, said: self._is_ours(number))
        if None in self._numbers.values():
            self._match_edits()

    def _match_by(self, likeness: Callable[[_Identity], Hashable], may_be: Callable[[int, _Identity], bool]) -> None:
        stored = defaultdict[Hashable, list[tuple[int, _Identity]]](list)
        # A note's last version comes before any note's earlier ones.
        for is_last in (True, False):
            for number, versions in self._left.items():
                for said in versions[-1:] if is_last else versions[:-1]:
                    stored[likeness(said)].append((number, said))
        for said in [said for said, number in self._numbers.items() if number is None]:
            found = (number for number, old in stored[likeness(said)] if number in self._left and may_be(number, old))
            if match := next(found, None):
                self._numbers[said] = match
                del self._left[match]

    def _match_edits(self) -> None:
        """Matches unknown notes with similar ones that came from this file, and that it no longer has."""
        dropped = [
            (number, said.body[:_COMPARED_CHARS])
            for number in sorted(filter(self._is_ours, self._left))
            for said in self._left[number]
        ]
        near = 0
        for said, number in self._numbers.items():
            if number is None:
                start = max(0, min(bisect_left(dropped, (near,)) - _CANDIDATES // 2, len(dropped) - _CANDIDATES))
                candidates = {old: its_number for its_number, old in dropped[start : start + _CANDIDATES]}
                if like := get_close_matches(said.body[:_COMPARED_CHARS], candidates, 1, _LIKENESS):
                    self._numbers[said] = number = candidates[like[0]]
                    del dropped[bisect_left(dropped, (number,)) : bisect_left(dropped, (number + 1,))]
            near = number or near + 1

    def _is_ours(self, number: int) -> bool:
        return any(event.run_id == self._reader.run_id for event in self._versions(number))

    def _versions(self, number: int) -> list[Event]:
        return versions_in(self._view.history(self._reader.agent_id, self._numbering.key(number)))

    def _said(self, note: Note) -> _Identity:
        return _Identity(self._project, " > ".join(note.headings), note.lead_in, note.body)

    def _text(self, note: Note) -> str:
        title = " > ".join(filter(None, (self._project, *note.headings)))
        return f"{title}: {note.lead_in}{note.body}" if title else note.lead_in + note.body

    def _withheld(self, note: Note, place: str) -> Item | None:
        if any(self._reader.doubts.withholds(view, place, self._text(note)) for view in self._homes):
            return Item(self._space, withheld=maybe_erased(place))
        return None

    def _put(self, note: Note, place: str, key: str, version: int = 0, **options: Any) -> Item:
        agent_id = self._reader.agent_id
        self._done.add(self._said(note))
        context = self._context | {"project": self._project, "lead_in": note.lead_in}
        context = {name: item for name, item in context.items() if item} | {"section": " > ".join(note.headings)}
        put = Put(
            agent_id=agent_id, key=check_name(key, "Its key"), value=note.lead_in + note.body, context=context,
            text=self._text(note), expected_version=version, import_id=import_id("key", agent_id, key), **options,
        )  # fmt: skip
        return Item(self._space, None, agent_id, put, run_id=self._reader.run_id, place=place)


def project_folder(file: Path) -> Path | None:
    """The folder whose rules the file holds, unless they are the user's for all folders."""
    folder = Path(os.path.abspath(file)).parent
    folder = folder.parent if folder.name.startswith(".") else folder
    return folder.resolve() if file.name.lower() in PROJECT_FILES and folder != Path.home() else None


def _label(folder: Path | None, space: str) -> str:
    """In a project's own space, its clones and worktrees all go by one name."""
    if folder and (project := project_at(folder)).root == folder and space.endswith(f"/{project.name}"):
        return project.name.rpartition("/")[2]
    return folder.name if folder else ""


def _day_of(reader: ItemReader, note: Note, written: datetime | None) -> datetime | None:
    """A journal's date: at the start of the note, or in what is above it. A plan's date is no such thing."""
    start = re.sub(r"\A\W+", "", note.body)
    if found := _DAY.match(start):
        return reader.dates.past(found[0], "Its date")
    for text in (*reversed(note.lead_ins), *reversed(note.headings), *(() if written else (reader.path.stem,))):
        if (found := _DAY.search(text)) and not _LIMIT.search(text):
            return reader.dates.past(found[0], "Its date")
    return written
