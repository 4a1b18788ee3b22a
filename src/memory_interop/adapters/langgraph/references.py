"""A graph's state with references in place of all that is also a memory, so that no checkpoint outlasts an erasure.

What a user or an assistant said, and what a tool was asked to save, become copies. A search result keeps only its ids.
A block of recalled text is left out.
"""

import copy
import dataclasses
import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from langgraph.types import Send
from pydantic import BaseModel

from ...model.checks import MAX_NESTING, mended, to_json
from ...model.copies import ERASED, FACT, MESSAGE, ORIGINALS
from ...model.messages import BLOCK_END, BLOCK_START
from ...model.records import digest_value
from ...model.results import Memory
from ...store.views import get_readable
from ..common.copies import LARGE, OUR_TOOLS, SAVING_TOOLS, Copies, marker, names_in, with_copies, without_saved_text
from ..common.langchain import content_of, spoken
from ..common.state import SessionState
from ..common.tools import fold_results, unfold_results
from .items import CHANNEL, is_shared_value, shared_value
from .namespaces import to_key

_BLOCK = re.compile(f"{re.escape(BLOCK_START)}(?:(?!{re.escape(BLOCK_START)}).)*?{re.escape(BLOCK_END)}", re.DOTALL)
_NO_BLOCK = f"{BLOCK_START}\nThe memories that were recalled here are not kept.\n{BLOCK_END}"
_ITEMS = '[{"namespace":'  # how a result of LangMem's search starts
MESSAGES = "messages"  # the channel in which LangGraph takes a bare text for the user's message


class Names:
    """The copies that a thread's run has read or made, by a digest of their value. It outlives a call.

    A run that saves a text again reuses its copy's name, so that it cannot restore a copy that was erased meanwhile.
    """

    def __init__(self) -> None:
        self.known: dict[str, str] = {}
        self.lock = threading.Lock()  # LangGraph saves a step's writes and its checkpoint at once


class References:
    """Lasts for one call. `is_plain` is false for an encrypting serializer: then only what our tools save is copied."""

    def __init__(self, session: SessionState, names: Names, is_plain: bool) -> None:
        self.copies = Copies(session)
        self._session = session
        self._names = names
        self._is_plain = is_plain
        self._seen: dict[str, str] = {}
        self._live: dict[str, str] | None = None

    def stow(self, value: Any, channel: str | None = None) -> Any:
        """The value as it is stored. The copies that it refers to are written first."""
        made: dict[str, str] = {}

        def keep(kind: str, value: Any, context: Mapping[str, Any] | None = None, **options: Any) -> str:
            key = kind + digest_value(value)
            if key not in self._names.known and key not in made:
                made[key] = self.copies.add(kind, value, context, **options)
            return self._names.known.get(key) or made[key]

        with self._names.lock:
            stowed = _mapped({channel: value}, lambda part: self._stowed(part, keep))[channel]
            self.copies.commit()
            self._names.known |= made
        return stowed

    def restore(self, value: Any) -> Any:
        names: list[str] = []

        def note(part: Any) -> Any:
            names.extend(names_in(part) if isinstance(part, str) else ())
            return part

        _mapped(value, note)
        self.copies.prefetch(names)
        restored = _mapped(value, self._restored)
        with self._names.lock:
            self._names.known |= self._seen
        return restored

    def start_run(self) -> None:
        """Forgets the copies that this call did not read, so that an erased text can be said again."""
        with self._names.lock:
            self._names.known = dict(self._seen)

    def name_of(self, message: Any) -> str | None:
        """The copy that holds what a message says. None if the checkpoint itself does."""
        return _name_alone(content_of(self.stow(message)))

    def _stowed(self, part: Any, keep: Callable[..., str]) -> Any:
        if isinstance(part, str):
            return self._stowed_text(part, keep)
        if type(part) is dict:
            part = without_saved_text(
                part,
                lambda text, whole: keep(FACT, mended(text), {ORIGINALS: [mended(whole)]}),
                SAVING_TOOLS if self._is_plain else OUR_TOOLS,
            )
        if not self._is_plain:
            return part
        if type(part) is dict and type(said := part.get(MESSAGES)) in (str, list):
            part = {**part, MESSAGES: _bare_texts(said, lambda text: self._stowed(("user", text), keep)[1])}
        if (said := spoken(part)) and not _name_alone(content_of(part)):
            with suppress(TypeError, ValueError):  # content with no JSON form stays in the checkpoint
                content = json.loads(mended(to_json(content_of(part))))
                return _with_content(part, marker(keep(MESSAGE, content, text=said["content"][:LARGE])))
        return part

    def _stowed_text(self, text: str, keep: Callable[..., str]) -> str:
        folded = fold_results(_BLOCK.sub(_NO_BLOCK, text))
        if items := _search_items(folded):
            own = [to_key(tuple(item["namespace"]), item["key"]) for item in items if not _is_shared(item)]
            folded = to_json([{**item, "value": None} if _is_shared(item) else item for item in items])
            if own and self._is_plain:
                return marker(keep(FACT, mended(folded), {ORIGINALS: own}))
        return text if folded == text else folded

    def _restored(self, part: Any) -> Any:
        if isinstance(part, str):
            return _mapped(with_copies(part, self._copy) if names_in(part) else part, self._unfolded)
        # Messages that say the same share a copy, and only one of them may have been erased.
        if isinstance(part, BaseModel | dict) and isinstance(content := content_of(part), str) and content == ERASED:
            id = part.get("id") if isinstance(part, dict) else getattr(part, "id", None)
            if id and (text := self._live_messages().get(str(id))):
                return _with_content(part, text)
        return part

    def _copy(self, name: str) -> Any:
        if (value := self.copies.get(name)) is None:
            return None
        self._seen[name[0] + digest_value(value)] = name
        if name[0] != MESSAGE:
            return value
        # Some providers repeat a tool call among the parts of the message.
        return _mapped(value, lambda part: with_copies(part, self._fact) if isinstance(part, str) else part)

    def _fact(self, name: str) -> Any:
        return self._copy(name) if name[0] == FACT else None

    def _unfolded(self, part: Any) -> Any:
        if not isinstance(part, str):
            return part
        if items := _search_items(part):
            now = (self._shared_now(item) if _is_shared(item) else item for item in items)
            return to_json(list(filter(None, now)))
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
    if value is None or isinstance(value, int | float | bytes) or depth > MAX_NESTING:
        return value
    if isinstance(value, str):
        return change(value)
    changed = {key: new for key, old in _parts(value) if (new := _mapped(old, change, depth + 1)) is not old}
    return change(_with_parts(value, changed) if changed else value)


def _parts(value: Any) -> Any:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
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
