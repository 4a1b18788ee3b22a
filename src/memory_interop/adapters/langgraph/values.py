"""A thread's values, each stored once however many checkpoints and writes hold it.

What holds a value is a small JSON reference:

    {"inline": [type, base64]}    a short value
    {"blob": digest}              a long one, in a record of its own
    {"list": name}                a list, as the last of a chain of pieces
    {"dict": {key: reference}}    a graph's input or output, whose lists are shared in the same way

Where a record would be too large, `{"type": type, "parts": [name, ...]}` stands for its `[type, base64]`.

A piece holds the items that follow an earlier piece. Its name is `<family>/<length>-<digest of all items so far>`, so a
list that grows, or forks, finds its stored start with no cache and no lock. The family is that digest at the last power
of two: a chain is read in a few listings, which leave out the lists that share less than half of it.
"""

import hashlib
from base64 import b64decode, b64encode
from typing import Any, TypeAlias

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from ...model.copies import APART
from ...model.errors import NotFound
from ..common.state import SessionState
from .cache import Cache, Restored, Saved
from .frozen import freeze, frozen_exactly, thaw
from .references import References

Reference: TypeAlias = dict[str, Any]

CONTEXT = {APART: True}
"""On every record of a thread: its messages are in copies, and not in the record."""

_INLINE_BYTES = 256
_PASSING_BYTES = 1024
_GUESSED_BYTES = 8 * 1024  # of a list that is stored with no look for its start
_PIECE_BYTES = 1024 * 1024
_PART_CHARACTERS = 8 * 1024 * 1024
_MOST_FIELDS = 64


class Values:
    """Lasts for one call. `unsaved` has the new records by key, which the caller commits with what refers to them.

    If it `guesses`, it takes a value that the cache lacks for a new one, and the commit must fail if that is wrong.
    """

    def __init__(
        self, session: SessionState, prefix: str, serde: SerializerProtocol, cache: Cache, guesses: bool
    ) -> None:
        self.references = References(session, cache, isinstance(serde, JsonPlusSerializer))
        self.unsaved: dict[str, Any] = {}
        self.lists: dict[object, Saved] = {}  # for the cache, once they are committed
        self._session = session
        self._prefix = prefix
        self._serde = serde
        self._cache = cache
        self._guesses = guesses

    def pack(self, value: Any) -> list[str]:
        type, data = self._serde.dumps_typed(value)
        return [type, b64encode(data).decode()]

    def unpack(self, packed: list[str]) -> Any:
        return self._serde.loads_typed((packed[0], b64decode(packed[1])))

    def save(self, value: Any, channel: str, *, is_passing: bool = False) -> Reference:
        """A value that `is_passing` is held by one record, and not by every later checkpoint too."""
        if type(value) is list and len(value) > 2:  # a list of two may be one message, and is stowed as a whole
            if name := self._save_list(value, channel):
                return {"list": name}
            return {"inline": self.pack(self.references.stow(value, channel))}
        return self._save(self.references.stow(value, channel), _PASSING_BYTES if is_passing else _INLINE_BYTES)

    def load(self, reference: Reference) -> Any:
        if "list" in reference:
            return self._load_list(reference["list"])
        stored = self._load(reference)
        self.references.prefetch(stored)
        return self.references.restore(stored)[0]

    def kept(self, before: Reference | None, after: Reference) -> int:
        """The length of the list `before` if the list `after`, just saved, was built on it. Otherwise 0."""
        wanted, name = (before or {}).get("list"), after.get("list")
        while wanted and name and _length(name) > _length(wanted):
            name = (self.unsaved.get(self._prefix + name) or self._record(name, name))["after"]
        return _length(name) if name and name == wanted else 0

    def _save(self, value: Any, most_inline: int, nested: bool = False) -> Reference:
        if not nested and _is_state(value):
            return {"dict": {name: self._save(item, most_inline, nested=True) for name, item in value.items()}}
        if type(value) is list and len(value) > 1 and (name := self._save_pieces(value, [])):
            return {"list": name}
        packed = self.pack(value)
        if len(packed[1]) <= most_inline:
            return {"inline": packed}
        name = _digest(*(part.encode() for part in packed))
        key = self._prefix + name
        if (self._cache.records.get(key) if self._guesses else self._session.get(key)) is None:
            self.unsaved[key] = self._split(packed)
        return {"blob": name}

    def _load(self, reference: Reference) -> Any:
        if "inline" in reference:
            return self.unpack(reference["inline"])
        if "dict" in reference:
            return {name: self._load(item) for name, item in reference["dict"].items()}
        if "blob" in reference:
            return self._joined(self._record(reference["blob"], reference["blob"]))
        return [item for name in self._chain(reference["list"]) for item in self._items(name)]

    def _chain(self, last: str) -> list[str]:
        """The names of a list's pieces, first to last."""
        names, restored = [], self._cache.restored
        name: str | None = last
        while name is not None:
            names.append(name)
            name = restored[name].after if name in restored else self._record(name, _family(name))["after"]
        return names[::-1]

    def _items(self, name: str) -> Any:
        return self._joined(self._record(name, name)["items"])

    def _load_list(self, last: str) -> list[Any]:
        names, restored = self._chain(last), self._cache.restored
        stored = {name: self._items(name) for name in names if name not in restored}
        self.references.prefetch(list(stored.values()))
        items, copies = [], dict[str, str]()
        for name in names:
            if name in stored:
                items += self._restore(name, stored[name])
            else:
                items += map(thaw, restored[name].items)
                copies |= restored[name].copies
        self.references.note_read(copies)
        return items

    def _restore(self, name: str, stored: list[Any]) -> Any:
        items, copies = self.references.restore(stored)
        piece = self._record(name, name)
        # It does not serialize as it was stored if it names a class that could not be built, or not yet.
        is_lasting = self._cache.cursor and copies is not None and self.pack(stored) == piece["items"]
        if is_lasting and (frozen := frozen_exactly(items)):
            self._cache.restored[name] = Restored(piece["after"], frozen, copies or {})
        return items

    def _save_list(self, items: list[Any], channel: str) -> str | None:
        """Stows only the items past a start that was saved before. All are compared: a graph may edit one in place."""
        references, held = self.references, self._cache.records
        if not references.is_plain:
            return self._save_pieces(references.stow(items, channel), [])
        dumped = [(isinstance(item, BaseMessage) and freeze(item)) or self._serde.dumps_typed(item) for item in items]
        key = channel, dumped[0]
        before = self._cache.saved.get(key) or Saved([], [], set())
        same = min(len(before.items), len(dumped))
        if before.items[:same] != dumped[:same]:
            same = next(place for place in range(same) if before.items[place] != dumped[place])
        while same and self._prefix + before.names[same - 1] not in held:
            same -= 1
        references.used = before.copies.copy() if same else set()
        names = before.names[:same]
        name = self._save_pieces([references.stow_item(item, channel) for item in items[same:]], names)
        self.lists[key], references.used = Saved(dumped, names, references.used), set()
        return name

    def _save_pieces(self, items: list[Any], names: list[str]) -> str | None:
        """Saves the items that follow a stored start, and adds their `names` to its. None for a list to go inline."""
        first, sizes = len(names), []
        for item in items:
            type, data = self._serde.dumps_typed(item)
            names.append(_next_name(names, type, data))
            sizes.append(len(data))
        if not first and sum(sizes) <= _INLINE_BYTES:
            return None
        start, size = self._stored_start(names, first, sum(sizes)), 0
        for end in range(start + 1, len(names) + 1):
            size += sizes[end - first - 1]
            if size >= _PIECE_BYTES or end == len(names):
                packed = self._split(self.pack(items[start - first : end - first]))
                self.unsaved[self._prefix + names[end - 1]] = {
                    "after": names[start - 1] if start else None,
                    "items": packed,
                }
                start, size = end, 0
        return names[-1]

    def _stored_start(self, names: list[str], first: int, size: int) -> int:
        """The length of the longest start of a list that is stored. It is at least `first`."""
        own = {self._prefix + name: length for length, name in enumerate(names[first:], first + 1)}
        start = max((length for key, length in own.items() if key in self._cache.records), default=first)
        if self._cache.is_whole or start == len(names) or (self._guesses and (start or size <= _GUESSED_BYTES)):
            return start
        families = reversed(dict.fromkeys(map(_family, names[start:])))
        stored = (r for each in families for r in self._session.records(self._prefix + each, first=2))
        return max(start, next((own[self._cache.keep(r).key] for r in stored if r.key in own), 0))

    def _split(self, packed: list[str]) -> Any:
        """Parts are written at once and one by one, since a server limits the size of a commit too."""
        type, data = packed
        if len(data) <= _PART_CHARACTERS:
            return packed
        names = []
        for start in range(0, len(data), _PART_CHARACTERS):
            part = data[start : start + _PART_CHARACTERS]
            names.append(f"part/{_digest(part.encode())}")
            if self._session.get(self._prefix + names[-1]) is None:
                self._session.store.put(**self._session.item(self._prefix + names[-1], ["part", part], CONTEXT))
        return {"type": type, "parts": names}

    def _joined(self, stored: Any) -> Any:
        if isinstance(stored, dict):
            stored = [stored["type"], "".join(self._record(name, name)[1] for name in stored["parts"])]
        return self.unpack(stored)

    def _record(self, name: str, among: str) -> Any:
        """Reads all that starts with `among` at once, since a chain is followed to its start."""
        key, held = self._prefix + name, self._cache.records
        for record in () if key in held else self._session.records(self._prefix + among):
            self._cache.keep(record)
        if key not in held:
            raise NotFound(f"A checkpoint needs the value {key!r}, which was deleted or erased. Delete its thread.")
        return held[key].value


def _is_state(value: Any) -> bool:
    if type(value) is not dict or len(value) > _MOST_FIELDS:
        return False
    return all(type(name) is str and name.isidentifier() for name in value) and list in map(type, value.values())


def _digest(*parts: bytes) -> str:
    return hashlib.blake2b(b"\0".join(parts), digest_size=16).hexdigest()


def _next_name(names: list[str], type: str, data: bytes) -> str:
    """The name of the start that has one more item."""
    length = len(names) + 1
    chain = _digest(names[-1].partition("-")[2].encode() if names else b"", type.encode(), data)
    return f"{f'{chain}/' if length.bit_count() == 1 else _family(names[-1])}{length:010d}-{chain}"


def _family(name: str) -> str:
    return name[: name.index("/") + 1]


def _length(name: str) -> int:
    return int(name[name.index("/") + 1 : name.index("-")])
