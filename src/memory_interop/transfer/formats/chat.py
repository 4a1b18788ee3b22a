"""Messages as OpenAI's APIs and training files hold them."""

from collections.abc import Iterator
from typing import Any

from ...model.checks import brief
from ...model.errors import InvalidInput
from ..items import Conversation, Item, ItemReader
from ..lines import at

_SESSION_FIELDS = ("session_id", "conversation_id", "thread_id", "id")
_STEP_ENDINGS = ("_call", "_call_output", "reasoning")


def is_conversation(value: dict[str, Any]) -> bool:
    return _messages(value) is not None


def is_step(value: dict[str, Any]) -> bool:
    """An item of the Responses API that has no role."""
    return "role" not in value and isinstance(value.get("type"), str) and value["type"].endswith(_STEP_ENDINGS)


def read_conversation(reader: ItemReader, value: dict[str, Any], number: int, place: str) -> Iterator[Item]:
    """`number` counts the file's conversations, and tells apart those that have no id."""
    shared: dict[str, Any] = {name: value[name] for name in ("space", "agent_id") if name in value}
    messages = _messages(value) or []
    times: list[Any] = [message.get("created_at") if isinstance(message, dict) else None for message in messages]
    if "data" in value and all(type(time) is int for time in times) and times[:1] > times[-1:]:
        messages = messages[::-1]  # the API lists the newest first
    named = next((value[name] for name in _SESSION_FIELDS if value.get(name)), None)
    session_id = named or reader.session_for(value, number, [each for each in messages if isinstance(each, dict)])
    within = Conversation(value, session_id, named is not None, reader.time_in(value))
    for count, message in enumerate(messages, 1):
        with at(f"message {count}"):
            if not isinstance(message, dict):
                raise InvalidInput(f"It holds {brief(message)}, where a role and content should be.")
            yield read_message(reader, shared | message, f"{place}, message {count}", within)


def read_message(reader: ItemReader, message: dict[str, Any], place: str, within: Conversation | None = None) -> Item:
    if is_step(message):
        is_output = message["type"].endswith("_output")
        message = {**message, "role": "tool" if is_output else "assistant"}
        message.setdefault("content", message.pop("output", None) if is_output else None)
    if "role" not in map(str.lower, message):
        raise InvalidInput("The message has no role. Each needs role and content.")
    return reader.read(message, place, within=within)


def _messages(value: dict[str, Any]) -> list[Any] | None:
    messages = value.get("data") if value.get("object") == "list" else value.get("messages", value.get("Messages"))
    return messages if isinstance(messages, list) else None
