"""JSON and JSON Lines. Each value's fields tell its format. OpenAI's conversations are read here too."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from ...model.checks import brief
from ...model.errors import InvalidInput
from ..items import Conversation, Item, ItemReader
from ..lines import at, line_of
from . import deerflow, mcp, mem0
from .json_values import json_values

_SESSION_FIELDS = ("session_id", "conversation_id", "thread_id", "id")
_STEP_ENDINGS = ("_call", "_call_output", "reasoning")


def read(reader: ItemReader) -> Iterator[Item]:
    conversations = count(1)
    for number, value in json_values(reader.path):
        with at(place := line_of(reader.path, number)):
            if isinstance(value, list):
                value = {"messages": value}
            if not isinstance(value, dict):
                raise InvalidInput(f"It holds {brief(value)}, where a JSON object should be.")
            if "value" in value or "role" in value or "text" in value:
                yield reader.read(value, place)
            elif (messages := _messages(value)) is not None:
                yield from _read_conversation(reader, value, messages, next(conversations), place)
            elif _is_step(value):
                yield _read_message(reader, value, place)
            elif mcp.is_graph(value):
                yield from mcp.read(reader, value, place)
            elif deerflow.is_document(value):
                yield from deerflow.read_document(reader, value)
            elif "memory" in value:
                yield mem0.read_listed(reader, value, place)
            elif isinstance(value.get("results"), list):
                for at_result, listed in enumerate(value["results"], 1):
                    with at(f"result {at_result}"):
                        yield mem0.read_listed(reader, listed, f"{place}, result {at_result}")
            else:
                yield reader.read(value, place)


def _is_step(value: dict[str, Any]) -> bool:
    """An item of the Responses API that has no role."""
    return "role" not in value and isinstance(value.get("type"), str) and value["type"].endswith(_STEP_ENDINGS)


def _read_conversation(
    reader: ItemReader, value: dict[str, Any], messages: list[Any], number: int, place: str
) -> Iterator[Item]:
    """`number` counts the file's conversations, and tells apart those that have no id."""
    shared: dict[str, Any] = {name: value[name] for name in ("space", "agent_id") if name in value}
    times: list[Any] = [message.get("created_at") if isinstance(message, dict) else None for message in messages]
    if "data" in value and all(type(time) is int for time in times) and times[:1] > times[-1:]:
        messages = messages[::-1]  # the API lists the newest first
    named = next((value[name] for name in _SESSION_FIELDS if value.get(name)), None)
    session_id = named or reader.session_for(value, number, [each for each in messages if isinstance(each, dict)])
    within = Conversation(value, session_id, named is not None, reader.time_in(value))
    for nth, message in enumerate(messages, 1):
        with at(f"message {nth}"):
            if not isinstance(message, dict):
                raise InvalidInput(f"It holds {brief(message)}, where a role and content should be.")
            yield _read_message(reader, shared | message, f"{place}, message {nth}", within)


def _read_message(reader: ItemReader, message: dict[str, Any], place: str, within: Conversation | None = None) -> Item:
    if _is_step(message):
        is_output = message["type"].endswith("_output")
        message = {**message, "role": "tool" if is_output else "assistant"}
        message.setdefault("content", message.pop("output", None) if is_output else None)
    if "role" not in map(str.lower, message):
        raise InvalidInput("The message has no role. Each needs role and content.")
    return reader.read(message, place, within=within)


def _messages(value: dict[str, Any]) -> list[Any] | None:
    messages = value.get("data") if value.get("object") == "list" else value.get("messages", value.get("Messages"))
    return messages if isinstance(messages, list) else None
