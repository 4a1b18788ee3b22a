"""ChatGPT's conversations.json. Each conversation is a tree, of which the branch that the user last saw is read."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...model.checks import brief
from ..items import Item
from ..lines import at
from .chatgpt_memories import FRAMEWORK, SavedMemories
from .chats import Chats, Said, drifted, role_of, text_in, with_fields

_ROLES = {"user": "user", "assistant": "assistant", "system": None, "developer": None, "tool": None, "critic": None}
_NOT_SAID = ("code", "thoughts", "reasoning_recap", "execution_output", "system_error", "app_pairing_content")
_HIDDEN = ("is_visually_hidden_from_conversation", "is_thinking_preamble_message", "is_user_system_message")
# Citations and widgets stand between private-use characters, and older citations in thick brackets.
_MARKER = re.compile("( ?)(?:\ue200([^\ue200\ue201]*)\ue201?|\u3010[^\u3010\u3011\u2020]*\u2020[^\u3010\u3011]*\u3011)")
_STRAY = re.compile("[\ue200-\ue206]")


def is_conversation(value: dict[str, Any]) -> bool:
    return "mapping" in value and ("current_node" in value or {"title", "create_time"} <= value.keys())


class Export:
    """One pass over a file. Its saved memories come last, since many conversations repeat them."""

    def __init__(self, chats: Chats) -> None:
        self._chats, self._reader = chats, chats.reader
        self.memories = SavedMemories(chats.reader)
        self._unknown_types: set[str] = set()

    def read(self, conversation: dict[str, Any], place: str) -> Iterator[Item]:
        if conversation.get("is_do_not_remember"):
            self._chats.met(FRAMEWORK, True)
            yield self._reader.note(f"{place} is marked as not to be remembered, and is left out.")
            return
        id, turns = conversation.get("conversation_id") or conversation.get("id"), []
        time = start = conversation.get("create_time")
        for number, (node_id, message) in enumerate(_live_branch(conversation), 1):
            with at(nth := f"message {number}"):
                message = with_fields(message, "It", "author", "content")
                role = role_of(with_fields(message["author"], "Its author", "role")["role"], _ROLES)
                content = with_fields(message["content"], "Its content", "content_type")
                metadata = with_fields(message.get("metadata") or {}, "Its metadata")
                time, type = message.get("create_time") or time, str(content["content_type"])
                said = Said(role or "", "", f"{place}, {nth}", message.get("id") or node_id, time)
                recipient = message.get("recipient") or "all"
                if self.memories.meet_context(said, content, metadata):
                    continue
                if role == "assistant" and recipient == "bio":
                    self.memories.meet_call(said._replace(text=_text(content)), id)
                    self._chats.met(FRAMEWORK, True)
                is_hidden = any(map(metadata.get, _HIDDEN)) or message.get("channel") == "analysis"
                if not role or recipient != "all" or is_hidden or type in _NOT_SAID:
                    continue
                if type in ("text", "multimodal_text"):
                    turns.append(said._replace(text=_text(content)))
                elif type not in self._unknown_types:
                    self._unknown_types.add(type)
                    yield self._reader.note(f"{said.place} has the unknown type {brief(type)}. All such are left out.")
        yield from self._chats.read(FRAMEWORK, id, turns, start, conversation.get("title"))


def _live_branch(conversation: dict[str, Any]) -> list[tuple[str, Any]]:
    """The ids of its nodes and their messages, from the first."""
    mapping = with_fields(conversation["mapping"], "Its mapping")
    nodes = {id: with_fields(node, "A node of its mapping") for id, node in mapping.items()}
    if len(nodes) > 1 and not any(node.get("parent") for node in nodes.values()):
        raise drifted("No node of its mapping has a 'parent'")
    if len(nodes) > 1 and not any("message" in node for node in nodes.values()):
        raise drifted("No node of its mapping has a 'message'")
    id = str(conversation.get("current_node"))
    if id not in nodes:  # then the branch of the newest message
        id = max(reversed(nodes), key=lambda each: _time_of(nodes[each]), default="")
        last_child = {str(node.get("parent")): each for each, node in nodes.items()}
        while id in last_child:
            id = last_child.pop(id)
    branch: dict[str, Any] = {}
    while id in nodes and id not in branch:
        branch[id], id = nodes[id].get("message"), str(nodes[id].get("parent"))
    return [(id, message) for id, message in reversed(branch.items()) if message is not None]


def _time_of(node: dict[str, Any]) -> float:
    with suppress(KeyError, TypeError, ValueError):
        return float(node["message"]["create_time"])
    return 0


def _text(content: dict[str, Any]) -> str:
    """What was typed or spoken. The parts for images and sound have no text."""
    parts = content["text"] if "text" in content else with_fields(content, "Its content", "parts")["parts"]
    if isinstance(parts, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in parts]
        parts = [part for part in parts if isinstance(part, str)]
    return _STRAY.sub("", _MARKER.sub(_shown_for, text_in(parts)))


def _shown_for(marker: re.Match[str]) -> str:
    """A name or a link's title is part of the sentence."""
    type, shown, *_ = f"{marker[2] or ''}\ue202".split("\ue202")
    if type.endswith("entity") or type == "product":
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            shown = str(json.loads(shown)[1])
    elif type not in ("url", "link_title", "video"):
        return ""
    return marker[1] + shown
