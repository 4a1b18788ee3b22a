"""A graph's state with references in place of all that is also a memory, so that no checkpoint outlasts an erasure.

What a user or an assistant said, and what a tool was asked to save, become copies. A search result keeps only its ids.
A block of recalled text is left out.
"""

import copy
import dataclasses
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from langgraph.types import Send
from pydantic import BaseModel

from ...model.checks import MAX_NESTING, mended, to_json
from ...model.copies import ERASED, FACT, MESSAGE, ORIGINALS, copy_key
from ...model.messages import BLOCK_END, BLOCK_START
from ...model.records import digest_value
from ...model.results import Memory
from ...store.views import get_readable
from ..common.copies import LARGE, OUR_TOOLS, SAVING_TOOLS, Copies, marker, names_in, with_copies, without_saved_text
from ..common.langchain import content_of, spoken
from ..common.state import SessionState
from ..common.tools import FOUND, fold_results, unfold_results
from .cache import Cache
from .items import CHANNEL, is_shared_value, shared_value
from .namespaces import to_key

_BLOCK = re.compile(f"{re.escape(BLOCK_START)}(?:(?!{re.escape(BLOCK_START)}).)*?{re.escape(BLOCK_END)}", re.DOTALL)
_NO_BLOCK = f"{BLOCK_START}\nThe memories that were recalled here are not kept.\n{BLOCK_END}"
_ITEMS = '[{"namespace":'  # how a result of LangMem's search starts
_SCALARS = (int, float, bytes)
MESSAGES = "messages"  # the channel in which LangGraph takes a bare text for the user's message


class References:
    """Lasts for one call. `is_plain` is false for an encrypting serializer: then only what our tools save is copied."""

    def __init__(self, session: SessionState, cache: Cache, is_plain: bool) -> None:
        self.copies = Copies(session)
        self.is_plain = is_plain
        self.made: dict[str, str] = {}  # the copies that are yet to be written, as in `Cache.names`
        self.used: set[str] = set()  # the copies that were stowed in, for the caller to empty
        self.seen: dict[str, str] = {}  # the copies that were read, as in `Cache.names`
        self._session = session
        self._cache = cache
        self._read: dict[str, str] = {}
        self._named: dict[int, tuple[Any, str | None]] = {}  # by id, with the item, so that its id is not reused
        self._is_fixed = True
        self._live: dict[str, str] | None = None

    def stow(self, value: Any, channel: str | None = None) -> Any:
        """The value as it is stored. The copies that it refers to are prepared, and must be written no later."""
        return _mapped({channel: value}, self._stowed)[channel]

    def prefetch(self, values: Any) -> None:
        """Reads together the copies that these stored values refer to."""
        names: list[str] = []

        def note(part: Any) -> Any:
            names.extend(names_in(part) if isinstance(part, str) else ())
            return part

        if not self._cache.is_whole:
            _mapped(values, note)
            session_id, held = self._session.session_id, self._cache.records
            self.copies.prefetch(name for name in names if copy_key(session_id, name) not in held)

    def restore(self, value: Any) -> tuple[Any, dict[str, str] | None]:
        """The value for the graph, and the copies that went into it. None for those if other memories did too."""
        self._read, self._is_fixed = {}, True
        restored = _mapped(value, self._restored)
        self.note_read(self._read)
        return restored, self._read if self._is_fixed else None

    def note_read(self, copies: dict[str, str]) -> None:
        self.seen |= copies
        self._cache.names |= copies

    def start_run(self) -> None:
        """Forgets the copies that this call did not read, so that an erased text can be said again."""
        cache, read = self._cache, set(self.seen.values())
        cache.names = dict(self.seen)
        cache.saved = {key: saved for key, saved in cache.saved.items() if saved.copies <= read}

    def is_kept(self, name: str) -> bool:
        """Whether a copy is stored, or about to be."""
        return name in self.made.values() or self.copies.get(name) is not None

    def name_of(self, message: Any) -> str | None:
        """The copy that holds what a message says. None if the checkpoint itself does."""
        known = self._named.get(id(message))
        return known[1] if known else _name_alone(content_of(self.stow(message)))

    def stow_item(self, item: Any, channel: str) -> Any:
        """`stow`, for one item of a channel's list."""
        stowed = self.stow([item], channel)[0] if isinstance(item, str) else _mapped(item, self._stowed, 2)
        self._named[id(item)] = item, _name_alone(content_of(stowed))
        return stowed

    def _keep(self, kind: str, value: Any, context: Mapping[str, Any] | None = None, **options: Any) -> str:
        key = kind + digest_value(value)
        if not (name := self._cache.names.get(key) or self.made.get(key)):
            name = self.made[key] = self.copies.add(kind, value, context, **options)
        self.used.add(name)
        return name

    def _stowed(self, part: Any) -> Any:
        if isinstance(part, str):
            return self._stowed_text(part)
        if type(part) is dict:
            part = without_saved_text(
                part,
                lambda text, whole: self._keep(FACT, mended(text), {ORIGINALS: [mended(whole)]}),
                SAVING_TOOLS if self.is_plain else OUR_TOOLS,
            )
        if not self.is_plain:
            return part
        if type(part) is dict and type(said := part.get(MESSAGES)) in (str, list):
            part = {**part, MESSAGES: _bare_texts(said, lambda text: self._stowed(("user", text))[1])}
        if (said := spoken(part)) and not _name_alone(content_of(part)):
            with suppress(TypeError, ValueError):  # content with no JSON form stays in the checkpoint
                content = json.loads(mended(to_json(content_of(part))))
                return _with_content(part, marker(self._keep(MESSAGE, content, text=said["content"][:LARGE])))
        return part

    def _stowed_text(self, text: str) -> str:
        if not (BLOCK_START in text or FOUND in text or text.startswith(_ITEMS)):
            return text
        folded = fold_results(_BLOCK.sub(_NO_BLOCK, text))
        if items := _search_items(folded):
            own = [to_key(tuple(item["namespace"]), item["key"]) for item in items if not _is_shared(item)]
            folded = to_json([{**item, "value": None} if _is_shared(item) else item for item in items])
            if own and self.is_plain:
                return marker(self._keep(FACT, mended(folded), {ORIGINALS: own}))
        return text if folded == text else folded

    def _restored(self, part: Any) -> Any:
        if isinstance(part, str):
            return _mapped(with_copies(part, self._copy) if names_in(part) else part, self._unfolded)
        # Messages that say the same share a copy, and only one of them may have been erased.
        content = content_of(part) if not self._is_fixed and isinstance(part, BaseModel | dict) else None
        if isinstance(content, str) and content == ERASED:
            id = part.get("id") if isinstance(part, dict) else getattr(part, "id", None)
            if id and (text := self._live_messages().get(str(id))):
                return _with_content(part, text)
        return part

    def _copy(self, name: str) -> Any:
        if (value := self.copies.get(name)) is None:
            self._is_fixed = False  # it may come back, if it was only deleted
            return None
        self._read[name[0] + digest_value(value)] = name
        value = copy.deepcopy(value)  # the graph may change it
        if name[0] != MESSAGE:
            return value
        # Some providers repeat a tool call among the parts of the message.
        return _mapped(value, lambda part: with_copies(part, self._fact) if isinstance(part, str) else part)

    def _fact(self, name: str) -> Any:
        return self._copy(name) if name[0] == FACT else None

    def _unfolded(self, part: Any) -> Any:
        if not (isinstance(part, str) and (FOUND in part or part.startswith(_ITEMS))):
            return part
        if items := _search_items(part):
            self._is_fixed &= not any(map(_is_shared, items))
            now = (self._shared_now(item) if _is_shared(item) else item for item in items)
            return to_json(list(filter(None, now)))
        self._is_fixed &= FOUND not in part
        unfolded = unfold_results(part, self._session.store)
        return part if unfolded == part else unfolded

    def _shared_now(self, item: dict[str, Any]) -> dict[str, Any] | None:
        memory = get_readable(self._session.store, UUID(item["key"]).hex)
        return {**item, "value": shared_value(memory)} if memory else None

    def _live_messages(self) -> dict[str, str]:
        if self._live is None:
            memories = shown(self._session, kinds=["episodic"])
            self._live = {str(memory.context.get("message_id")): memory.text for memory in memories}
        return self._live


def shown(thread: SessionState, kinds: Sequence[str] = ("episodic", "working")) -> list[Memory]:
    """The ordinary memories that expose a thread's channels."""
    own = {"context.session_id": thread.session_id, f"context.{CHANNEL}": {"$exists": True}}
    return thread.store.query(own, agent_ids=[thread.agent_id], kinds=kinds)


def _name_alone(content: Any) -> str | None:
    names = names_in(content) if isinstance(content, str) else []
    return names[0] if names and content == marker(names[0]) else None


def _search_items(text: str) -> list[dict[str, Any]]:
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        items = json.loads(text) if text.startswith(_ITEMS) else []
        if all(
            type(i["key"]) is str and type(i["namespace"]) is list and i.keys() >= {"value", "score"} for i in items
        ):
            return list(items)
    return []


def _is_shared(item: dict[str, Any]) -> bool:
    """Whether a search's item shows another framework's memory, which may be in another space."""
    try:
        UUID(item["key"])
    except ValueError:
        return False
    return item["value"] is None or is_shared_value(item["value"])


def _bare_texts(messages: Any, change: Callable[[str], str]) -> Any:
    if isinstance(messages, str):
        return change(messages)
    return [change(each) if isinstance(each, str) else each for each in messages]


def _with_content(message: Any, content: Any) -> Any:
    if isinstance(message, BaseModel):
        return message.model_copy(update={"content": content})
    if isinstance(message, Mapping):
        return {**message, "content": content}
    return type(message)([message[0], content]) if type(message) in (tuple, list) else message


def _mapped(value: Any, change: Callable[[Any], Any], depth: int = 0) -> Any:
    """Applies `change` to every part that the serializer would store, innermost first. It never alters `value`."""
    if value is None or depth > MAX_NESTING or (type(value) in (dict, list) and not value):
        return value
    if isinstance(value, str):
        return change(value)
    if isinstance(value, _SCALARS):
        return value
    changed = {key: new for key, old in _parts(value) if (new := _mapped(old, change, depth + 1)) is not old}
    return change(_with_parts(value, changed) if changed else value)


def _parts(value: Any) -> Any:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, (list, tuple)):
        return enumerate(value)
    if isinstance(value, BaseModel):
        return list(vars(value).items())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return [("arg", value.arg)] if isinstance(value, Send) else ()


def _with_parts(value: Any, changed: dict[Any, Any]) -> Any:
    if isinstance(value, dict):
        return {**value, **changed}
    if isinstance(value, list | tuple):
        items = [changed.get(place, item) for place, item in enumerate(value)]
        return getattr(value, "_make", tuple if isinstance(value, tuple) else list)(items)
    if isinstance(value, BaseModel):
        return value.model_copy(update=changed)
    twin = copy.copy(value)
    for name, item in changed.items():
        object.__setattr__(twin, name, item)  # it may be frozen
    return twin
