"""JSON and JSON Lines. Each value's fields tell its format. OpenAI's conversations are read here too."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ...model.checks import brief
from ...model.errors import InvalidInput
from ..items import Conversation, Item, ItemReader
from ..lines import at, line_of
from . import anthropic, chatgpt, claude_ai, deerflow, letta, mcp, mem0, rows, sharegpt
from .chats import Chats
from .json_values import json_values

_SESSION_FIELDS = ("session_id", "conversation_id", "thread_id", "id")
_STEP_ENDINGS = ("_call", "_call_output", "reasoning")


def read(reader: ItemReader) -> Iterator[Item]:
    chats, saved = Chats(reader), mem0.Memories(reader)
    export, loose_turns = chatgpt.Export(chats), []
    for count, (number, value) in enumerate(json_values(reader.path), 1):
        place = line_of(reader.path, number)
        if isinstance(value, list):
            value = {"messages": value}
        if not isinstance(value, dict):
            raise InvalidInput(f"{place}: It holds {brief(value)}, where a JSON object should be.")
        if sharegpt.is_turn(value) and "key" not in value:
            loose_turns.append(value)
        elif read_chat := _chat_format(chats, export, value):
            with at(place := f"{place}, conversation {count}"):  # an export is often all one line
                yield from read_chat(place)
        else:
            with at(place):
                yield from _read_value(chats, saved, value, place)
    if loose_turns:
        with at(reader.path.name):
            yield from sharegpt.read(chats, loose_turns, reader.path.name)
    yield from export.memories.items()
    chats.check()


def _chat_format(chats: Chats, export: chatgpt.Export, value: dict[str, Any]) -> Callable[[str], Iterator[Item]] | None:
    if "value" in value or "role" in value:
        return None
    if chatgpt.is_conversation(value):
        return partial(export.read, value)
    if claude_ai.is_conversation(value):
        return partial(claude_ai.read_conversation, chats, value)
    if _messages(value) is None or any(map(sharegpt.is_turn, _messages(value) or ())):
        turns = sharegpt.turns_in(value)
        return None if turns is None else partial(sharegpt.read, chats, turns)
    return None


def _read_value(chats: Chats, saved: mem0.Memories, value: dict[str, Any], place: str) -> Iterator[Item]:
    reader = chats.reader
    if isinstance(value.get("memory"), str) and not value.keys() & {"value", "text", "content", "messages"}:
        yield saved.listed(value, place)
    elif "role" in map(str.lower, value):
        yield _read_message(chats, value, place)
    elif "value" in value:
        yield rows.read(reader, value, place)
    elif letta.is_agent_file(value):
        yield from letta.read(chats, value, place)
    elif (messages := _messages(value)) is not None:
        yield from _read_conversation(chats, value, messages, place)
    elif "text" in value:
        yield rows.read(reader, value, place)
    elif _is_step(value):
        yield _read_message(chats, value, place)
    elif claude_ai.is_memory(value):
        yield from claude_ai.read_memory(chats, value, place)
    elif mcp.is_graph(value):
        yield from mcp.read(reader, value, place)
    elif deerflow.is_document(value):
        yield from deerflow.read_document(reader, value)
    elif "memory" in value:
        yield saved.listed(value, place)
    elif isinstance(value.get("results"), list):
        for at_result, listed in enumerate(value["results"], 1):
            with at(f"result {at_result}"):
                yield saved.listed(listed, f"{place}, result {at_result}")
    else:
        yield rows.read(reader, value, place)


def _is_step(value: dict[str, Any]) -> bool:
    """An item of the Responses API that has no role."""
    return "role" not in value and isinstance(value.get("type"), str) and value["type"].endswith(_STEP_ENDINGS)


def _read_conversation(chats: Chats, value: dict[str, Any], messages: list[Any], place: str) -> Iterator[Item]:
    reader, is_anthropic = chats.reader, anthropic.is_conversation(value, messages)
    shared: dict[str, Any] = {name: value[name] for name in ("space", "agent_id") if name in value}
    times: list[Any] = [message.get("created_at") if isinstance(message, dict) else None for message in messages]
    if "data" in value and all(type(time) is int for time in times) and times[:1] > times[-1:]:
        messages = messages[::-1]  # the API lists the newest first
    named = next((value[name] for name in _SESSION_FIELDS if value.get(name)), None)
    said = [_said(each) if is_anthropic else each for each in messages if isinstance(each, dict)]
    number = reader.next_conversation()
    session_id = named or reader.session_for(value, number, said)
    within = Conversation(value, session_id, named is not None, reader.time_in(value))
    if isinstance(system := value.get("system"), str | list) and system:
        prompt = shared | {"role": "system", "content": system}
        yield _read_message(chats, prompt, f"{place}, system", within, is_anthropic=True)
    for nth, message in enumerate(messages, 1):
        with at(f"message {nth}"):
            if not isinstance(message, dict):
                raise InvalidInput(f"It holds {brief(message)}, where a role and content should be.")
            yield _read_message(chats, shared | message, f"{place}, message {nth}", within, is_anthropic=is_anthropic)


def _read_message(
    chats: Chats, message: dict[str, Any], place: str, within: Conversation | None = None, *, is_anthropic: bool = False
) -> Item:
    if _is_step(message):
        is_output = message["type"].endswith("_output")
        message = {**message, "role": "tool" if is_output else "assistant"}
        message.setdefault("content", message.pop("output", None) if is_output else None)
    if "role" not in map(str.lower, message):
        raise InvalidInput("The message has no role. Each needs role and content.")
    if not is_anthropic and not anthropic.is_message(message):
        chats.met(anthropic.FRAMEWORK, True)  # in a bare list, a plain message may be Anthropic's too
        return chats.reader.read(message, place, within=within)
    said = _said(message)
    chats.met(anthropic.FRAMEWORK, said.get("content") != [])
    written = None if said == message else message["content"]
    return chats.reader.read(said, place, anthropic.FRAMEWORK, within=within, written=written)


def _said(message: dict[str, Any]) -> dict[str, Any]:
    return message | {"content": anthropic.said_in(message["content"])} if "content" in message else message


def _messages(value: dict[str, Any]) -> list[Any] | None:
    messages = value.get("data") if value.get("object") == "list" else value.get("messages", value.get("Messages"))
    turns = value.get("conversations")
    if messages is None and isinstance(turns, list) and any(isinstance(t, dict) and "role" in t for t in turns):
        return turns
    return messages if isinstance(messages, list) else None
