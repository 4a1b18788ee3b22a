"""LangChain's messages as a conversation that any framework can read. It needs no import of LangChain."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...model.checks import mended
from ...model.copies import ERASED
from .recall import without_recall

_ROLES = {"human": "user", "user": "user", "ai": "assistant", "assistant": "assistant", "AIMessageChunk": "assistant"}
_OTHER_ROLES = ("system", "developer", "tool", "function")
_BODIES = ("content", "tool_calls")


def is_message(item: Any) -> bool:
    """One of LangChain's objects, or the dict or the pair that stands for one."""
    if hasattr(item, "additional_kwargs"):
        return True
    return _role(item) in (*_ROLES, *_OTHER_ROLES) and any(_field(item, name) is not None for name in _BODIES)


def spoken(item: Any) -> dict[str, Any] | None:
    """What a user or an assistant said, for `add_messages`. None for instructions, tool traffic and recalled text."""
    role = _ROLES.get(_role(item))
    text = without_recall(mended(_text(content_of(item)))) if role else ""
    if not text.strip() or text == ERASED:
        return None
    return {"role": role, "content": text, "name": _field(item, "name"), "id": _field(item, "id")}


def all_spoken(items: Iterable[Any]) -> list[dict[str, Any]]:
    return list(filter(None, map(spoken, items)))


def content_of(item: Any) -> Any:
    return _field(item, "content")


def _role(item: Any) -> str:
    role = _field(item, "role") or _field(item, "type")
    return role if isinstance(role, str) else ""


def _field(item: Any, name: str) -> Any:
    if type(item) is dict:
        return item.get(name)
    if type(item) in (tuple, list):  # a checkpoint turns a tuple into a list
        return {"role": item[0], "content": item[1]}.get(name) if len(item) == 2 else None
    if (extra := getattr(item, "__pydantic_extra__", None)) is not None and "additional_kwargs" in vars(item):
        return vars(item).get(name, extra.get(name))  # one of LangChain's, which is slow to say that it lacks a field
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def _text(content: Any) -> str:
    """Only text parts: a provider puts reasoning and tool results in the same list."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if isinstance(content, Mapping):
        return _text(content.get("text")) if content.get("type", "text") == "text" else ""
    return content if isinstance(content, str) else ""
