"""Claude.ai's conversations.json and memories.json."""

from collections.abc import Iterator
from typing import Any

from ...model.checks import check_text
from ..items import Item
from ..lines import at, list_in
from . import anthropic
from .chats import Chats, Said, drifted, role_of, text_in, with_fields
from .saved_facts import facts_in

_FRAMEWORK = "claude.ai"
_ROLES = {"human": "user", "user": "user", "assistant": "assistant", "system": None}
_ROOT = "00000000-0000-4000-8000-000000000000"


def is_conversation(value: dict[str, Any]) -> bool:
    return "chat_messages" in value


def is_memory(value: dict[str, Any]) -> bool:
    return any(name in value for name in ("conversations_memory", "project_memories", "memory_files"))


def read_conversation(chats: Chats, conversation: dict[str, Any], place: str) -> Iterator[Item]:
    messages, turns = list_in(conversation, "chat_messages"), []
    for number, message in enumerate(messages, 1):
        with at(nth := f"message {number}"):
            role = role_of(with_fields(message, "It", "sender")["sender"], _ROLES)
            id, time = message.get("uuid"), message.get("created_at")
            turns.append(Said(role or "", _text(message), f"{place}, {nth}", id, time))
    live = (turns[index] for index in _live_branch(messages, conversation.get("current_leaf_message_uuid")))
    id, start, title = (conversation.get(name) for name in ("uuid", "created_at", "name"))
    yield from chats.read(_FRAMEWORK, id, (turn for turn in live if turn.role), start, title)


def read_memory(chats: Chats, memory: dict[str, Any], place: str) -> Iterator[Item]:
    chats.met(_FRAMEWORK, False)
    for name, title, text, fields in _documents(memory):
        with at(name):
            markdown, prefix = check_text(text or "", "Its text"), f"{_FRAMEWORK}/{name}/"
            for item in facts_in(chats.reader, markdown, f"{place}, {name}", _FRAMEWORK, prefix, title, fields):
                chats.met(_FRAMEWORK, True)
                yield item


def _documents(memory: dict[str, Any]) -> Iterator[tuple[str, str, Any, dict[str, Any]]]:
    """Each one's name, title and Markdown, and the other fields of its facts."""
    yield "memory", "", memory.get("conversations_memory"), {}
    for id, text in with_fields(memory.get("project_memories") or {}, "Its project_memories").items():
        yield f"project/{id}", f"Project {id[:8]}", text, {"context": {"project_id": id}}
    for file in list_in(memory, "memory_files"):
        path = str(with_fields(file, "A memory file", "path", "content")["path"]).strip("/")
        title = path.removesuffix(".md").replace("/", " > ")
        yield f"file/{path}", title, file["content"], {"valid_from": file.get("updated_at")}


def _text(message: dict[str, Any]) -> str:
    """`text` repeats the blocks, so it serves only a message that has neither text blocks nor thoughts and tools."""
    if "content" not in message and "text" not in message:
        raise drifted("It has neither 'content' nor 'text'")
    return text_in(message.get("content")) or ("" if anthropic.is_message(message) else text_in(message.get("text")))


def _live_branch(messages: list[dict[str, Any]], leaf: Any) -> list[int]:
    """The indexes of the newest message and those that led to it. One that names no parent follows the one before."""
    indexes = {str(message["uuid"]): index for index, message in enumerate(messages) if message.get("uuid")}
    parents = [indexes.get(str(each.get("parent_message_uuid")), index - 1) for index, each in enumerate(messages)]
    for index, message in enumerate(messages):
        if message.get("parent_message_uuid") == _ROOT and message["sender"] != "assistant":
            parents[index] = -1
    leaves = set(range(len(messages))) - set(parents) or range(len(messages))
    newest = max(leaves, key=lambda index: (str(messages[index].get("created_at") or ""), index), default=-1)
    branch, index = dict[int, None](), indexes.get(str(leaf), newest)
    while index >= 0 and index not in branch:
        branch[index], index = None, parents[index]
    return list(reversed(branch))
