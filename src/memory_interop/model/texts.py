"""A memory's text: the words that search reads."""

from collections.abc import Mapping
from typing import Any

from .checks import to_canonical_json
from .errors import InvalidInput
from .messages import message_text
from .records import text_in


def text_of(value: Any) -> str:
    """The words of a JSON value, as search reads them."""
    if type(value) in (str, int):  # the commonest parts, of which a write may meet millions under its lock
        return str(value)
    if isinstance(value, dict):
        return "\n".join(f"{name}: {text_of(item)}" for name, item in value.items() if item is not None)
    if isinstance(value, list):
        return ("\n" if value and isinstance(value[0], dict) else ", ").join(map(text_of, value))
    return value if isinstance(value, str) else "" if value is None else to_canonical_json(value)


def is_message(kind: str | None, context: Mapping[str, Any] | None) -> bool:
    return kind == "episodic" and context is not None and "message_id" in context


def default_text(value: Any, kind: str, context: Mapping[str, Any] | None) -> str:
    if isinstance(value, str):
        return value
    return message_text(value) if is_message(kind, context) else "" if kind == "state" else text_of(value)


def corrected_text(content: dict[str, Any], kind: str, value: Any) -> str:
    """The text after a correction that gives none. One that its writer chose follows the value, where it quotes it."""
    old, text, context = content["value"], text_in(content), content.get("context")
    if text == default_text(old, kind, context):
        return default_text(value, kind, context)
    if not text or value == old:
        return text
    if isinstance(value, str) and not isinstance(old, str):
        return value
    if (words := text_of(old)) and text.count(words) == 1:
        return text.replace(words, text_of(value))
    if quoted := _in_place_of(text, old, value):
        return quoted
    raise InvalidInput(
        "This memory was stored with a text of its own, which search reads and which may not fit the new value. "
        "Give the text too: correct(memory, value, text=...)."
    )


def _in_place_of(text: str, old: Any, new: Any) -> str | None:
    """What `new` has in the field in which `old` has this text."""
    if isinstance(old, dict) and isinstance(new, dict):
        return next(filter(None, (_in_place_of(text, item, new.get(name)) for name, item in old.items())), None)
    return new if old == text and isinstance(new, str) else None
