"""Imports coding agents' transcripts, each into its project, without what a hook has already captured."""

import glob
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..model.errors import InvalidInput, PermissionDenied
from ..model.messages import check_message
from ..projects import has_opted_out, project_at
from ..speech import Speech
from ..store.stores import MemoryStore
from .formats import claude_code, codex, gemini
from .formats.json_values import json_values
from .formats.turns import Lines, Said, Transcript, drifted
from .items import Item, ItemReader
from .lines import at, first_bytes, line_of, open_text, parse_object
from .pages import pages

_PEEK, _HEAD = 1 << 10, 1 << 20
_FIRST_LINES = 20
_NAME = re.compile(r"rollout-|session-|[0-9a-f]{8}-[0-9a-f-]{27}\.jsonl")
_FORMATS: list[tuple[str, Callable[[dict[str, Any]], bool], Callable[[Lines], Iterator[Transcript]]]] = [
    ("claude-code", claude_code.recognises, claude_code.read),
    ("codex", codex.recognises, codex.read),
    ("codex", codex.is_history, codex.read_history),
    ("gemini", gemini.recognises, gemini.read),
]


@dataclass
class TranscriptFile:
    path: Path
    client: str
    read: Callable[[Lines], Iterator[Transcript]]
    start: str  # the time of its first lines
    is_one_object: bool

    def first(self) -> Transcript | None:
        with suppress(InvalidInput):
            return next(iter(self.transcripts([])), None)
        return None

    def transcripts(self, notes: list[str]) -> list[Transcript]:
        with at(self.path.name):
            try:
                return list(self.read(self._lines(notes)))
            except (KeyError, TypeError, AttributeError) as error:
                sign = f"it lacks {error}" if isinstance(error, KeyError) else "a field has another type"
                raise drifted(sign) from None

    def _lines(self, notes: list[str]) -> Iterator[dict[str, Any]]:
        if self.is_one_object:
            yield from (value for _, value in json_values(self.path))
            return
        with open_text(self.path) as file:
            for number, line in enumerate(file, 1):
                # A client that is killed leaves half a line, perhaps in the middle of a character.
                if not (found := list(_objects([line.lstrip("\ufeff")]))) and line.strip():
                    notes.append(f"{line_of(self.path, number)} is not whole, and was passed over.")
                yield from found


def transcript_file(path: Path) -> TranscriptFile | None:
    """None if the file is no transcript."""
    try:
        with open_text(path) as file:
            head = file.read(_PEEK)
            head += file.read(_HEAD) if head.lstrip("\ufeff \t\n").startswith("{") else ""
        lines = (
            [next(json_values(path))[1]]
            if _is_one_object(head)
            else list(_objects(head.split("\n", _FIRST_LINES)[:_FIRST_LINES]))
        )
    except InvalidInput:
        return None
    start = next((str(line[name]) for line in lines for name in ("timestamp", "startTime") if name in line), "")
    for client, recognises, read in _FORMATS:
        # A message of the plain format may carry any further fields.
        if any(recognises(line) and "role" not in line for line in lines):
            return TranscriptFile(path, client, read, start, _is_one_object(head))
    return None


def should_be_transcript(path: Path) -> bool:
    """Whether it is named as one, and has more than a client's bookkeeping."""
    with suppress(InvalidInput):
        return bool(_NAME.match(path.name) and re.search(rb'"(?:message|content|payload)"', first_bytes(path, _HEAD)))
    return bool(_NAME.match(path.name))


class Transcripts:
    """A format that reads several files. One that cannot be read is left in `faults`, and does not stop the others."""

    def __init__(self, paths: Iterable[Path]) -> None:
        # Oldest first, so that a turn stays with the session in which it was said, and not with a fork.
        found = {path: transcript_file(path) for path in paths}
        self.files = sorted(filter(None, found.values()), key=lambda file: (file.start, file.path.stat().st_mtime))
        self.has_turns = False
        unknown = [path for path, file in found.items() if not file and should_be_transcript(path)]
        self.faults = {path: InvalidInput(f"{path.name}: {drifted('no line is of a known kind')}") for path in unknown}
        self.count = len(self.files) + len(unknown)

    def __call__(self, reader: ItemReader) -> Iterator[Item]:
        for file in self.files:
            notes: list[str] = []
            try:
                transcripts = file.transcripts(notes)
                items = [item for each in transcripts for item in _items(reader, file, each, notes)]
            except InvalidInput as error:
                self.faults[file.path] = error
                continue
            self.has_turns |= any(each.said for each in transcripts)
            yield from items
            yield from (Item("", note=note) for note in notes)


def _is_one_object(head: str) -> bool:
    """An older Gemini CLI's file, which is laid out over many lines."""
    return re.match(r'\s*\{\s*\n\s*"sessionId"', head) is not None


def _objects(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    for line in lines:
        with suppress(InvalidInput):
            yield parse_object(line)


def _items(reader: ItemReader, file: TranscriptFile, transcript: Transcript, notes: list[str]) -> Iterator[Item]:
    if not transcript.said:
        return
    session_id, space = transcript.session_id, reader.into or reader.store.require_space()
    if folder := transcript.folder or _gemini_folder(file.path):
        if has_opted_out(Path(folder)):
            notes.append(f"{file.path.name} was left out, as its project has opted out.")
            return
        space = reader.into or project_at(Path(folder), transcript.remote).space(space)
    elif file.read is codex.read_history and any(
        file.path.parent.glob(f"sessions/**/*-{glob.escape(session_id)}.jsonl*")
    ):
        notes.append(f"The session {session_id} was left out. Import the folder sessions, which has all of it.")
        return
    elif reader.into is None and reader.tally.add("no project", file.path) == 1:
        notes.append(f"{file.path.name} names no project, so it went to the space {space!r}.")
    stored = _Stored(reader.view(space), session_id, {said.id for said in transcript.said})
    speech, before = Speech(), ""
    for said in transcript.said:
        text = speech.prompt(said.text, before) if said.role == "user" else speech.reply(said.text)
        before = said.text if said.role == "assistant" else ""
        if not text:
            continue
        # A copy could bring back what was erased in the session that it came from.
        is_copy = said.is_copy or (said.origin and reader.tally.add("said", space, said.origin, text) > 1)
        if is_copy or stored.has(said, text):
            yield Item(space)
            continue
        with at(place := f"{file.path.name}, the message {said.id}"):
            time = None if said.time is None else reader.dates.past(said.time, "Its time")
            message = check_message({"role": said.role, "content": text, "id": said.id, "timestamp": time})
        agent_id = reader.chosen_agent or file.client
        yield Item(space, session_id, agent_id, message, file.client, place=place, is_new=said.id not in stored.ids)


class _Stored:
    """A session's messages in the store. The store itself knows the ids of those that were deleted or erased."""

    def __init__(self, view: MemoryStore, session_id: str, own_ids: set[str]) -> None:
        self.ids: dict[str, bool] = {}  # whether a hook captured it, which stores a message as it is said
        self._others = Counter[tuple[str, str]]()
        with suppress(PermissionDenied):
            for memory in pages(view, {"context.session_id": session_id}, kinds=["episodic"]):
                self.ids[id := str(memory.context.get("message_id"))] = memory.valid_from == memory.created_at
                self._others[str(memory.context.get("role")), " ".join(memory.text.split())] += id not in own_ids

    def has(self, said: Said, text: str) -> bool:
        """A hook may have been given other words for the same turn, or no id for it."""
        if said.id in self.ids:
            return self.ids[said.id]
        self._others[key := (said.role, " ".join(text.split()))] -= 1
        return self._others[key] >= 0


def _gemini_folder(chat: Path) -> str | None:
    marker = chat.absolute().parent.parent / ".project_root"
    return marker.read_text(encoding="utf-8").strip() if marker.is_file() else None
