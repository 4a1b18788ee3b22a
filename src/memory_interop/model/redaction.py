"""Takes a phrase out of a memory's records. Identifiers and the structure that frameworks rely on are left intact."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any

from . import msgpack_texts
from .checks import to_json
from .phrases import REDACTED, Phrase
from .records import Record, digest_value, text_digest, text_in

_FIELD = re.compile(r"[a-z_][a-z0-9_]*")
_TAG = re.compile(r"[A-Za-z_.-]{1,40}")
_TAGGING_FIELDS = ("type", "role", "kind", "part_kind", "framework", "status")
_IDENTIFIER = re.compile(r"(?=.*[a-f])[0-9a-f/-]{24,}")
_BY_CHANCE = 12  # a shorter phrase can be part of a random identifier
_BASE64 = r"[A-Za-z0-9+/]*={0,2}"
_ATTACHMENT = re.compile(rf"(data:[\w/.+;=-]*;base64,|(?=.{{1024}})(?=.*[A-Z])(?=.*[0-9]))({_BASE64})")
_OPAQUE = re.compile(r"pickle|part|\w+\+\w+")  # a checkpoint's value that is pickled, in parts or encrypted


def could_be(redacted: Any, original: Any) -> bool:
    """Whether some redaction could have made the first JSON value of the second."""
    if isinstance(redacted, str) and REDACTED in redacted:
        rest = original if isinstance(original, str) else to_json(original)
        first, *middle, last = redacted.split(REDACTED)
        at = len(first) if rest.startswith(first) else -1
        for piece in middle:
            at = found + len(piece) if at >= 0 and (found := rest.find(piece, at)) >= 0 else -1
        return 0 <= at <= len(rest) - len(last) and rest.endswith(last)
    if isinstance(redacted, dict) and isinstance(original, dict):
        if redacted.keys() == original.keys():
            return all(could_be(item, original[name]) for name, item in redacted.items())
        redacted, original = list(redacted.items()), list(original.items())
    if isinstance(redacted, list | tuple) and isinstance(original, list | tuple):
        return len(redacted) == len(original) and all(map(could_be, redacted, original))
    return bool(redacted == original)


class Redactor:
    """For one memory. It sets `is_left` if the phrase stays in a name, and `is_unread` if a value was unreadable."""

    def __init__(self, phrase: Phrase) -> None:
        self._phrase = phrase
        self._is_framed = False  # whether a framework parses the value, so that field names must stay
        self._digests: dict[str, str] = {}
        self.is_left = self.is_unread = False

    def key(self, trail: Sequence[Record]) -> str:
        """A session's messages and checkpoints are found by their keys, which are made from its id."""
        key = trail[-1].key or ""
        if any(r.session_id and (r.kind == "state" or self._phrase.is_in(r.session_id)) for r in trail):
            self.keep(key)
            return key
        return self._phrase.blank(key)

    def record(self, record: Record, key: str) -> Record:
        """The same record if there is nothing to take out. Call it in the order of the log."""
        old = record.content()
        for name in (record.agent_id, record.actor, old.get("schema"), old.get("source_framework")):
            self.keep(name)
        new = old | (self._content(record.kind or "", old) if record.operation == "put" else {})
        new |= {name: self._phrase.blank(old[name]) for name in ("run_id", "vector_model") if name in old}
        if new == old and key == record.key:
            return record
        digest = record.text_digest
        if record.operation == "put" and (new["value"], text_in(new)) != (old["value"], text_in(old)):
            digest = text_digest(record.kind or "", text_in(new))
            new = {name: item for name, item in new.items() if name not in ("vector", "vector_model")}
            if new.get("text") == new["value"]:
                new.pop("text", None)
        # These are hashes of what was first written.
        if "request" in new:
            new["request"] = [None, new["request"][1]]
        if "imported" in new:
            new["imported"] = None
        return record._replace(key=key, text_digest=digest, body=to_json(new | {"redacted": True}).encode())

    def text(self, text: str, field: str | None = None) -> str:
        if text in self._digests:
            return self._digests[text]
        if self._is_framed and len(self._phrase.text) < _BY_CHANCE and _IDENTIFIER.fullmatch(text):
            return text
        if self._is_framed and field in _TAGGING_FIELDS and _TAG.fullmatch(text):
            self.keep(text)
            return text
        if (attachment := _ATTACHMENT.fullmatch(text)) and (data := _decoded(attachment[2])) is not None:
            if not attachment[1]:  # it may only look like base64
                self.keep(text)
            return self._phrase.blank(attachment[1]) + _encoded(self.binary(data), data, attachment[2])
        return self._phrase.blank(text)

    def name(self, name: str, taken: set[str]) -> str:
        if self._is_framed and _FIELD.fullmatch(name):
            self.keep(name)
        else:
            name = self._phrase.blank(name)
        while name in taken:
            name += "'"
        taken.add(name)
        return name

    def binary(self, data: bytes) -> bytes:
        try:
            return self._phrase.blank(data.decode()).encode()
        except UnicodeDecodeError:
            return data

    def keep(self, item: object) -> None:
        self.is_left |= item is not None and self._phrase.is_in(str(item))

    def _content(self, kind: str, old: dict[str, Any]) -> dict[str, Any]:
        context = dict(old.get("context", {}))
        self._is_framed = kind == "state" or (kind == "episodic" and "message_id" in context)
        new = {"value": self._json(old["value"], is_state=kind == "state")}
        if "text" in old:
            new["text"] = self._phrase.blank(old["text"])
        if new["value"] != old["value"]:  # a native form names the value that it stands for by a digest
            self._digests[digest_value(old["value"])] = digest_value(new["value"])
        if context:
            self._is_framed |= "source_framework" in old
            session = {"session_id": context.pop("session_id")} if isinstance(context.get("session_id"), str) else {}
            self.keep(session.get("session_id"))
            new["context"] = self._json(context) | session
        return new

    def _json(self, item: Any, field: str | None = None, is_state: bool = False) -> Any:
        if isinstance(item, str):
            return self.text(item, field)
        if isinstance(item, dict):
            taken = set[str]()
            return {self.name(name, taken): self._json(each, name, is_state) for name, each in item.items()}
        if isinstance(item, list):
            packed = self._packed(*item) if is_state and len(item) == 2 else None
            return packed or [self._json(each, None, is_state) for each in item]
        if type(item) in (int, float):
            if not self._is_framed:
                return REDACTED if self._phrase.is_in(str(item)) else item
            self.keep(item)
        return item

    def _packed(self, type: Any, text: Any) -> list[str] | None:
        """A checkpoint's value is a serializer's name and base64. None for any other pair."""
        if not (isinstance(type, str) and isinstance(text, str)) or (data := _decoded(text)) is None:
            return None
        try:
            if type == "msgpack":
                new = msgpack_texts.edited(data, self)
            elif type == "json":
                new = data if (each := self._json(old := json.loads(data))) == old else json.dumps(each).encode()
            elif type in ("bytes", "bytearray"):
                new = self.binary(data)
            elif _OPAQUE.fullmatch(type):
                raise ValueError(type)
            else:
                return None
        except ValueError:
            self.is_unread, new = True, data
        return [type, _encoded(new, data, text)]


def _decoded(text: str) -> bytes | None:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        return None


def _encoded(new: bytes, old: bytes, as_it_was: str) -> str:
    return as_it_was if new == old else b64encode(new).decode()
