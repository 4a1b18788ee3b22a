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
from collections.abc import Iterator
from typing import Any, TypeAlias

from langgraph.checkpoint.serde.base import SerializerProtocol

from ...model.copies import APART
from ...model.errors import NotFound
from ..common.state import SessionState
from .references import References

Reference: TypeAlias = dict[str, Any]

CONTEXT = {APART: True}
"""On every record of a thread: its messages are in copies, and not in the record."""

_INLINE_BYTES = 256
_PIECE_BYTES = 1024 * 1024
_PART_CHARACTERS = 8 * 1024 * 1024
_MOST_FIELDS = 64


class Values:
    """Lasts for one call. `unsaved` has the new records by key, which the caller commits with what refers to them."""

    def __init__(self, session: SessionState, prefix: str, serde: SerializerProtocol, references: References) -> None:
        self.references = references
        self.unsaved: dict[str, Any] = {}
        self._session = session
        self._prefix = prefix
        self._serde = serde
        self._read: dict[str, Any] = {}

    def pack(self, value: Any) -> list[str]:
        type, data = self._serde.dumps_typed(value)
        return [type, b64encode(data).decode()]

    def unpack(self, packed: list[str]) -> Any:
        return self._serde.loads_typed((packed[0], b64decode(packed[1])))

    def save(self, value: Any, channel: str) -> Reference:
        return self._save(self.references.stow(value, channel))

    def load(self, reference: Reference) -> Any:
        return self.references.restore(self._load(reference))

    def kept(self, before: Reference | None, after: Reference) -> int:
        """The length of the list `before` if the list `after`, just saved, was built on it. Otherwise 0."""
        wanted, name = (before or {}).get("list"), after.get("list")
        while wanted and name and _length(name) > _length(wanted):
            name = (self.unsaved.get(self._prefix + name) or self._record(name, name))["after"]
        return _length(name) if name and name == wanted else 0

    def _save(self, value: Any, nested: bool = False) -> Reference:
        if not nested and _is_state(value):
            return {"dict": {name: self._save(item, nested=True) for name, item in value.items()}}
        if type(value) is list and len(value) > 1 and (name := self._save_list(value)):
            return {"list": name}
        packed = self.pack(value)
        if len(packed[1]) <= _INLINE_BYTES:
            return {"inline": packed}
        name = _digest(*(part.encode() for part in packed))
        if self._session.get(self._prefix + name) is None:
            self.unsaved[self._prefix + name] = self._split(packed)
        return {"blob": name}

    def _load(self, reference: Reference) -> Any:
        if "inline" in reference:
            return self.unpack(reference["inline"])
        if "dict" in reference:
            return {name: self._load(item) for name, item in reference["dict"].items()}
        if "blob" in reference:
            return self._joined(self._record(reference["blob"], reference["blob"]))
        pieces, name = [], reference["list"]
        while name is not None:
            piece = self._record(name, _family(name))
            pieces.append(piece["items"])
            name = piece["after"]
        return [item for packed in reversed(pieces) for item in self._joined(packed)]

    def _save_list(self, items: list[Any]) -> str | None:
        """None for a list that is short enough to go inline."""
        names, sizes = zip(*self._starts(items), strict=True)
        if sum(sizes) <= _INLINE_BYTES:
            return None
        own = {self._prefix + name: length for length, name in enumerate(names, 1)}
        families = reversed(dict.fromkeys(map(_family, names)))
        stored = (r for each in families for r in self._session.records(self._prefix + each, first=2))
        start = next((own[record.key] for record in stored if record.key in own), 0)
        size = 0
        for end in range(start + 1, len(items) + 1):
            size += sizes[end - 1]
            if size >= _PIECE_BYTES or end == len(items):
                after, packed = names[start - 1] if start else None, self._split(self.pack(items[start:end]))
                self.unsaved[self._prefix + names[end - 1]] = {"after": after, "items": packed}
                start, size = end, 0
        return str(names[-1])

    def _starts(self, items: list[Any]) -> Iterator[tuple[str, int]]:
        """For each prefix of a list: its name, and the size of its last item."""
        family = chain = ""
        for length, item in enumerate(items, 1):
            type, data = self._serde.dumps_typed(item)
            chain = _digest(chain.encode(), type.encode(), data)
            family = chain if length.bit_count() == 1 else family
            yield f"{family}/{length:010d}-{chain}", len(data)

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
        key = self._prefix + name
        if key not in self._read:
            self._read.update((r.key, r.value) for r in self._session.records(self._prefix + among))
        if key not in self._read:
            raise NotFound(f"A checkpoint needs the value {key!r}, which was deleted or erased. Delete its thread.")
        return self._read[key]


def _is_state(value: Any) -> bool:
    if type(value) is not dict or len(value) > _MOST_FIELDS:
        return False
    return all(type(name) is str and name.isidentifier() for name in value) and list in map(type, value.values())


def _digest(*parts: bytes) -> str:
    return hashlib.blake2b(b"\0".join(parts), digest_size=16).hexdigest()


def _family(name: str) -> str:
    return name[: name.index("/") + 1]


def _length(name: str) -> int:
    return int(name[name.index("/") + 1 : name.index("-")])
