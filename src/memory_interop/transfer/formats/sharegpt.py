"""ShareGPT's conversations, whose turns have `from` and `value`."""

import re
from collections.abc import Iterator
from typing import Any

from ..items import Item
from ..lines import at
from .chats import Chats, Said, role_of, text_in, with_fields

_FRAMEWORK = "sharegpt"
_ROLES = (
    dict.fromkeys(("human", "user"), "user")
    | dict.fromkeys(("gpt", "assistant", "chatgpt", "bing", "bard", "model"), "assistant")
    | dict.fromkeys(("system", "function_call", "function", "function_response", "observation", "tool"))
)
_TOOL_CALL = re.compile(r"(?s)<tool_call>.*?(?:</tool_call>|\Z)")


def is_turn(value: Any) -> bool:
    return isinstance(value, dict) and "value" in value and str(value.get("from")).lower() in _ROLES


def turns_in(value: dict[str, Any]) -> list[Any] | None:
    for name in ("conversations", "conversation", "messages", "items"):
        if isinstance(turns := value.get(name), list) and any(map(is_turn, turns)):
            return turns
    return turns if isinstance(turns := value.get("conversations"), list) else None


def read(chats: Chats, turns: list[Any], place: str) -> Iterator[Item]:
    """A conversation's own id is not used, since most are a number that restarts in each file."""
    said = []
    for number, turn in enumerate(turns, 1):
        with at(nth := f"message {number}"):
            if role := role_of(with_fields(turn, "It", "from", "value")["from"], _ROLES):
                text = text_in(turn["value"])
                said.append(Said(role, _TOOL_CALL.sub("", text) if role == "assistant" else text, f"{place}, {nth}"))
    yield from chats.read(_FRAMEWORK, None, said)
