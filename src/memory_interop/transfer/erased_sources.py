"""Finds which files and sessions of a space have had an erasure or a redaction. No erased text is needed for that."""

import re
import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from ..model.checks import MAX_INTEGER
from ..model.conflicts import VersionConflict
from ..model.errors import PermissionDenied
from ..model.messages import message_text
from ..model.records import make_mark, split_marks
from ..model.texts import text_of
from ..requests.events import ExportEvents
from ..requests.writes import Put
from ..store.pages import exported_pages
from ..store.stores import MemoryStore
from ..store.views import last_erasure
from .identities import import_id

Line = dict[str, Any]

_NUMBERED = re.compile(r"(.+)(?:/\d+|#.+)", re.DOTALL)
_PHRASE_END = re.compile(r"\n|:\W")
_WORD = re.compile(r"\w+")
_ENUMERATION = re.compile(r"\s*\d+[.)]\s")
_KEPT_SPACES = 8

_kept = OrderedDict[tuple[Any, ...], "Traces"]()
_keeping = threading.Lock()


def source_id(name: str) -> str:
    return import_id("source", name)


def phrases(value: Any) -> dict[int, int]:
    """The lines of a text, whatever their markup, each with its length."""
    found = {}
    for phrase in _PHRASE_END.split(message_text(value) or text_of(value)):
        start = numbered.end() if (numbered := _ENUMERATION.match(phrase)) else 0
        if words := " ".join(_WORD.findall(phrase[start:].casefold())):
            found[hash(words)] = len(words)
    return found


def may_have_erasures(view: MemoryStore) -> bool:
    with suppress(PermissionDenied):  # a token may be allowed only to write
        return bool(last_erasure(view))
    return True


def was_erased(view: MemoryStore, id: str) -> bool:
    """Whether anything with this import id was erased or redacted.

    It asks with a write that cannot succeed: the store passes over an erased item before it compares versions.
    """
    try:
        view.commit([Put(agent_id="import", key=id, value=None, expected_version=MAX_INTEGER, import_id=id)])
    except VersionConflict:
        return False
    except PermissionDenied:
        return bool(traces_of(view).count("import", id))
    return True


class Traces:
    """`survivors` has the phrases that are left of each file or session that lost something.

    A file of several sessions is there under the marks that its messages share with the erased ones.

    Format 1 did not mark memories with their file, so those are grouped by commit. `unmarked` has the size of each
    such commit that was erased whole and may have been a document.
    """

    def __init__(self) -> None:
        self.survivors = defaultdict[str | frozenset[bytes], dict[int, int]](dict)
        self.unmarked: set[int] = set()
        self._marks = Counter[bytes]()
        self._secret = b""

    def count(self, *identity: str) -> int:
        """How many erased or redacted versions have this mark."""
        return self._marks[self.mark(*identity)]

    def mark(self, *identity: str) -> bytes:
        return make_mark(self._secret, *identity)

    def read(self, view: MemoryStore, upto: int) -> None:
        damaged = self._read_erased(_puts(view, upto))
        for line in _puts(view, upto) if damaged or self._marks else ():
            for name in _sources(line):
                if name in damaged or self.count("import", source_id(name)) or self.count("session", name):
                    self.survivors[name] |= phrases(line["value"])
                elif "message_id" in line["context"] and (shared := frozenset(filter(self._marks.get, _marks(line)))):
                    self.survivors[shared] |= phrases(line["value"])

    def _read_erased(self, puts: Iterator[Line]) -> set[str]:
        damaged: set[str] = set()
        before: Line | None = None
        gap: list[Line] = []
        for is_erased, run in groupby(puts, lambda line: line["erased"]):
            for line in run:
                self._secret = self._secret or bytes.fromhex(line["secret"])
                if is_erased or "redacted" in line:
                    self._marks.update(_marks(line))
                    damaged.update(_sources(line))
                if is_erased:
                    gap.append({name: line.get(name) for name in ("recorded_at", "agent_id", "marks")})
                else:
                    damaged.update(self._beside(before, gap, line))
                    before, gap = line, []
        return damaged | self._beside(before, gap, None)

    def _beside(self, before: Line | None, gap: list[Line], after: Line | None) -> set[str]:
        """The files of format 1 that these erased versions were stored with."""
        if not gap:
            return set()
        damaged, old = set[str](), [line for line in (before, after) if line and self._lacks_mark(line)]
        for commit, run in groupby(gap, _commit):
            erased = list(run)
            if names := [name for line in old if _commit(line) == commit for name in _sources(line)]:
                damaged.update(names)
            elif not any(line["marks"] for line in erased) and (
                len(erased) > 1 or any(line["kind"] == "document" for line in old)
            ):
                self.unmarked.add(len(erased))
        return damaged

    def _lacks_mark(self, line: Line) -> bool:
        if "message_id" in line["context"] or not (names := _sources(line)):
            return False
        return self.mark("import", source_id(names[0])) not in _marks(line)


def traces_of(view: MemoryStore) -> Traces:
    """It reads the log once for each erasure. A token that reaches only part of the space is told nothing."""
    try:
        if not (last := last_erasure(view)):
            return Traces()
        [event, *_] = view.run(ExportEvents(after=last - 1))
    except PermissionDenied:
        return Traces()
    name = last, event["id"], event["recorded_at"]
    if (traces := _kept.get(name)) is None:
        traces = Traces()
        traces.read(view, last)
        with _keeping:
            _kept[name] = traces
            if len(_kept) > _KEPT_SPACES:
                _kept.popitem(last=False)
    return traces


def _puts(view: MemoryStore, upto: int) -> Iterator[Line]:
    return (line for page in exported_pages(view, 0, upto) for line in page if line["operation"] == "put")


def _marks(line: Line) -> list[bytes]:
    return split_marks(bytes.fromhex(line.get("marks", "")))


def _commit(line: Line) -> tuple[str, str]:
    return line["recorded_at"], line["agent_id"]


def _sources(line: Line) -> list[str]:
    """The document, list or session that a version belongs to, if any."""
    context = line["context"]
    if "message_id" in context:
        name = context.get("session_id")
    elif line["kind"] == "document":
        name = context.get("source")
    else:
        found = ("imported" in line or "redacted" in line) and _NUMBERED.fullmatch(line["key"])
        name = found[1] if found else None
    return [name] if isinstance(name, str) else []
