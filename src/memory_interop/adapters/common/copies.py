"""Texts that are stored outside a history, which holds a marker for each. Erasing one leaves the history readable."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from ...model.checks import to_json
from ...model.copies import COPIES, ERASED, FACT, MESSAGE, PART, copies_named, copy_key, copy_prefix, new_name
from ...model.results import Memory
from ...model.texts import text_of
from .state import SessionState

LARGE = 2_000_000
"""A copy of more characters is stored in parts. This many fit in one memory, however they are escaped."""

OUR_TOOLS = {"remember": "text", "correct_memory": "text"}
SAVING_TOOLS = {**OUR_TOOLS, "manage_memory": "content", "add_memory": "entries"}  # LangMem's and Strands'
"""The tools that save a memory, each with the argument that holds it."""

_MARKER = re.compile("\ue000([0-9a-f]{32})(?: (json|ascii))?\ue001")
_NAME_FIELDS = ("name", "tool_name")
_ARGUMENT_FIELDS = ("args", "arguments", "input", "tool_kwargs")
_DISTINCT = 12  # characters from which a text is recognised inside a longer one


class Copies:
    """One session's copies. `add` only prepares one, and `commit` writes those that are prepared."""

    def __init__(self, session: SessionState) -> None:
        self._session = session
        self._read: dict[str, Memory | None] = {}
        self._unsaved: list[dict[str, Any]] = []

    def add(self, kind: str, value: Any, context: Mapping[str, Any] | None = None, **options: Any) -> str:
        name, context = new_name(kind), dict(context or {})
        if kind != PART and len(whole := to_json(value)) > LARGE:
            context[COPIES] = [self.add(PART, whole[at : at + LARGE]) for at in range(0, len(whole), LARGE)]
            value = None
        self._unsaved.append(self._session.item(copy_key(self._session.session_id, name), value, context, **options))
        return name

    def commit(self) -> None:
        if unsaved := self.take():
            self._session.store.put_many(unsaved)

    def take(self) -> list[dict[str, Any]]:
        """The puts that are prepared, for a caller that commits them itself."""
        unsaved, self._unsaved = self._unsaved, []
        return unsaved

    def stored(self, kind: str, first: int = 500) -> Iterator[tuple[str, Memory]]:
        """With their names, newest first."""
        prefix = copy_prefix(kind, self._session.session_id)
        return ((record.key.removeprefix(prefix), record) for record in self._session.records(prefix, first=first))

    def prefetch(self, names: Iterable[str]) -> None:
        """A history's copies are mostly the newest, so that one listing saves a read for each."""
        unread = set(names) - self._read.keys()
        for kind in (MESSAGE, FACT):
            if len(wanted := {name for name in unread if name.startswith(kind)}) > 2:
                most = 2 * len(wanted)
                self._read.update(islice(self.stored(kind, most), most))

    def get(self, name: str) -> Any:
        """None if it is gone."""
        if name not in self._read:
            self._read[name] = self._session.get(copy_key(self._session.session_id, name))
        record = self._read[name]
        if record is None or record.value is not None:
            return record and record.value
        parts = list(map(self.get, copies_named(record.context)))
        return json.loads("".join(parts)) if parts and all(parts) else None


def marker(name: str, escape: str | None = None) -> str:
    return f"\ue000{name} {escape}\ue001" if escape else f"\ue000{name}\ue001"


def names_in(text: str) -> list[str]:
    return [found[1] for found in _MARKER.finditer(text)]


def with_copies(text: str, get: Callable[[str], Any]) -> Any:
    """The text with each marker replaced. A marker alone may stand for any JSON value."""
    if (alone := _MARKER.fullmatch(text)) and not alone[2]:
        return get(alone[1]) or ERASED
    return _MARKER.sub(lambda found: _escaped(str(get(found[1]) or ERASED), found[2]), text)


def without_saved_text(
    call: dict[str, Any], keep: Callable[[str, str], str], tools: Mapping[str, str] = SAVING_TOOLS
) -> dict[str, Any]:
    """If this is a call of a saving tool, in any provider's shape, the call with a marker for what it saves.

    `keep` is given each text and the text of the memory that it is part of, and returns a name.
    """
    tool = next((call[field] for field in _NAME_FIELDS if isinstance(call.get(field), str)), "")
    field = next((field for field in _ARGUMENT_FIELDS if call.get(field)), None)
    if tool not in tools or field is None:
        return call
    arguments = _parsed(call[field])
    saved = arguments.get(tools[tool]) if isinstance(arguments, dict) else None
    texts = {text: text_of(each) for each in (saved if type(saved) is list else [saved]) for text in texts_in(each)}
    for text in sorted(texts, key=len, reverse=True):
        if not text.strip() or _MARKER.search(text):
            continue
        if isinstance(call[field], str) and not any(f'"{_escaped(text, e)}"' in call[field] for e in ("json", "ascii")):
            call = {**call, field: to_json(_parsed(call[field]))}  # it is escaped in some rare way
        name = keep(text, texts[text])
        call = {key: item if key in _NAME_FIELDS else _marked(item, text, name) for key, item in call.items()}
    return call


def map_json(data: Any, change: Callable[[Any], Any]) -> Any:
    """Applies `change` to every part, innermost first."""
    if isinstance(data, dict):
        data = {name: map_json(item, change) for name, item in data.items()}
    elif isinstance(data, list):
        data = [map_json(item, change) for item in data]
    return change(data)


def map_texts(data: Any, change: Callable[[str], Any]) -> Any:
    return map_json(data, lambda part: change(part) if isinstance(part, str) else part)


def texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from texts_in(item)


def _marked(data: Any, text: str, name: str) -> Any:
    def change(whole: str) -> str:
        if whole == text:
            return marker(name)
        for escape in ("json", "ascii"):
            whole = whole.replace(f'"{_escaped(text, escape)}"', f'"{marker(name, escape)}"')
        return whole.replace(text, marker(name)) if len(text) >= _DISTINCT else whole

    return map_texts(data, change)


def _escaped(text: str, escape: str | None) -> str:
    return json.dumps(text, ensure_ascii=escape == "ascii")[1:-1] if escape else text


def _parsed(arguments: Any) -> Any:
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return None
