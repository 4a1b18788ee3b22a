"""Decides which new texts of a file may be erased ones, and asks before any of those is stored.

No hash of an erased text is kept, so all that can be known is that this file, or one like it, lost something.
"""

import hashlib
from collections.abc import Callable
from typing import Any, Literal, TextIO, TypeAlias

from ..model.messages import message_text
from ..model.texts import text_of
from ..store.stores import MemoryStore
from ..store.views import stamped
from .erased_sources import may_have_erasures, phrases, source_id, traces_of, was_erased
from .identities import import_id

Consent: TypeAlias = bool | Callable[[str, str], bool]
"""Whether to store a text that may be an erased one. A function is given its place and the text."""

KnownBy: TypeAlias = Literal["place", "name"]
"""What the store would know an erased item by: only its place in the file, or an id under the file's name."""

_BLOCK = 1 << 16
_TELLING_CHARS = 20


def outline_of(text: TextIO) -> str:
    """The lengths of the lines, without blanks. A mark of it outlives an erasure, so it must not depend on words."""
    digest = hashlib.blake2b(digest_size=16)
    for line in iter(lambda: text.readline(_BLOCK), ""):
        if length := sum(map(len, line.replace("\ufeff", "").split())):
            digest.update(b"%d," % length)
    return import_id("outline", digest.hexdigest())


class _Space:
    """What was erased in one space, and whether the file resembles its source."""

    def __init__(self, view: MemoryStore, name: str, outline: str | None) -> None:
        self.traces = traces_of(view)
        has_erasures = may_have_erasures(view)
        self.lost_by_name = has_erasures and was_erased(view, source_id(name))
        self.lost_by_outline = has_erasures and outline is not None and was_erased(view, outline)
        self.lost = self.lost_by_name or name in self.traces.survivors
        self.is_copy = self.lost_by_outline
        mark = self.traces.mark("import", source_id(name))
        self.own = {name, *(each for each in self.traces.survivors if isinstance(each, frozenset) and mark in each)}
        self.withheld: set[int] = set()
        self._wanted = {phrase for left in self.traces.survivors.values() for phrase in left}
        self._shared: set[int] = set()
        self._length = 0

    def meet(self, value: Any) -> None:
        if self._wanted:
            found = phrases(value)
            self._shared |= self._wanted & found.keys()
            self._length += sum(found.values())

    def settle(self) -> None:
        """It counts as a copy if half of the file is in what is left of a source, or half of that is in the file."""
        for name, left in self.traces.survivors.items():
            shared = 0 if name in self.own else sum(size for phrase, size in left.items() if phrase in self._shared)
            holds_half = shared >= _TELLING_CHARS and 2 * shared >= sum(left.values())
            self.is_copy |= holds_half or 0 < self._length <= 2 * shared


class Doubts:
    """Which texts of the file `name` may be erased ones. The first pass shows it them all, and then calls `settle`."""

    def __init__(self, name: str, outline: str | None = None, consent: Consent = False) -> None:
        self._marks = (source_id(name), outline) if outline else (source_id(name),)
        self.name, self._outline, self.consent = name, outline, consent
        self._spaces: dict[str, _Space] = {}
        self._answers: dict[tuple[str, int], bool] = {}
        self._is_settled = False

    def marking(self, store: MemoryStore) -> MemoryStore:
        """A view whose writes carry the file's marks."""
        return stamped(store, import_ids=self._marks)

    def meet(self, view: MemoryStore, value: Any) -> None:
        if not self._is_settled:
            self._space(view).meet(value)

    def meet_part(self, view: MemoryStore, name: str, *, lost: bool = False) -> None:
        """Notes a session or a list that the file is stored as."""
        space = self._space(view)
        if name in space.traces.survivors:
            space.own.add(name)
        space.lost |= lost or name in space.traces.survivors or bool(space.traces.count("session", name))

    def meet_chunks(self, view: MemoryStore, count: int) -> None:
        """Notes the number of chunks of a document that the space does not have."""
        space = self._space(view)
        space.is_copy |= count in space.traces.unmarked

    def settle(self) -> bool:
        """Returns whether there is any doubt, for which the file must be read again."""
        self._is_settled = True
        for space in self._spaces.values():
            space.settle()
        return any(space.lost or space.is_copy for space in self._spaces.values())

    def doubts(self, view: MemoryStore, known_by: KnownBy = "place") -> bool:
        space = self._space(view)
        return self._is_settled and (space.is_copy or (space.lost and known_by == "place"))

    def allows(self, view: MemoryStore, place: str, value: Any) -> bool:
        """Whether the user wants a doubted text. They are asked once."""
        text = message_text(value) or text_of(value)
        if (asked := (place, hash(text))) not in self._answers:
            self._answers[asked] = self.consent(place, text) if callable(self.consent) else self.consent
            self._space(view).withheld.update(() if self._answers[asked] else [hash(text)])
        return self._answers[asked]

    def withholds(self, view: MemoryStore, place: str, value: Any, known_by: KnownBy = "place") -> bool:
        return self.doubts(view, known_by) and not self.allows(view, place, value)

    def withholds_new(self) -> bool:
        """Whether some of what was left out may be new: it is not, if the file is as it was when the erased came."""
        return not callable(self.consent) and any(
            not (space.lost_by_name and space.lost_by_outline)
            or 0 < space.traces.count("import", self._marks[0]) < len(space.withheld)
            for space in self._spaces.values()
            if space.withheld
        )

    def _space(self, view: MemoryStore) -> _Space:
        if (space := view.require_space()) not in self._spaces:
            self._spaces[space] = _Space(view, self.name, self._outline)
        return self._spaces[space]


def maybe_erased(place: str) -> str:
    return f"{place} may be a memory that was erased."
