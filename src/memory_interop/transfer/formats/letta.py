"""Letta's agent file. Its ids restart in each file, so none is used: agents go by name, and messages by time."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...model.checks import check_text
from ...model.secrets import MASK
from ..items import Item, ItemReader
from ..lines import at, list_in, parse_json
from .chats import Chats, Said, drifted, role_of, text_in, with_fields
from .saved_facts import facts_in

_FRAMEWORK = "letta"
_ROLES = {"user": "user", "assistant": "assistant"} | dict.fromkeys(
    ("system", "tool", "function", "approval", "summary")
)
_NOT_SAID = ("heartbeat", "login", "system_alert", "system_message")
_SHORTEST_SECRET = 8  # a shorter value is a setting, such as "true"
_REMINDER = re.compile(r"(?s)<(system-reminder|system-alert)>.*?(?:</\1>|\Z)")
_ABOUT_THE_USER = re.compile(r"(?i)human|user|customer|preference|profile")
_UNFILLED = re.compile(r"(?im)^[^:\n]{1,60}: (?:\?|\[(?:unknown|none yet|not yet[\w ]{0,20})\])[ \t]*$")
_NEW_LINE = re.compile(r"\n(?=[^\W\da-z])")


def is_agent_file(value: dict[str, Any]) -> bool:
    return {"agents", "blocks"} <= value.keys() or {"core_memory", "agent_type"} <= value.keys()


def read(chats: Chats, file: dict[str, Any], place: str) -> Iterator[Item]:
    """The older form is one agent, with its blocks in `core_memory`."""
    agents = [with_fields(each, "An agent") for each in (list_in(file, "agents") if "agents" in file else [file])]
    secrets = sorted({secret for agent in agents for secret in _secrets(agent)}, key=len, reverse=True)
    chats.met(_FRAMEWORK, False)
    for number, block in enumerate(list_in(file, "blocks" if "agents" in file else "core_memory"), 1):
        with at(nth := f"block {number}"):
            text = _masked(check_text(with_fields(block, "It", "label", "value")["value"] or "", "Its value"), secrets)
            owners = [agent for agent in agents if block.get("id") in list_in(agent, "block_ids")] or [*agents, {}]
            name, label = _name(owners[0]), check_text(block["label"], "Its label")
            time = block.get("updated_at") or file.get("created_at")
            for item in _facts(chats.reader, name, label, text, time, f"{place}, {nth}"):
                chats.met(_FRAMEWORK, True)
                yield item
    sessions = Counter[str]()
    for number, agent in enumerate(agents, 1):
        if "sleeptime" in str(agent.get("agent_type")):  # it tends the blocks, and no person talks to it
            continue
        with at(nth := f"agent {number}"):
            messages = list_in(with_fields(agent, "It", "messages"), "messages")
            turns = [turn._replace(text=_masked(turn.text, secrets)) for turn in _turns(agent, f"{place}, {nth}")]
            if all(turn.time for turn in turns):
                turns.sort(key=lambda turn: str(turn.time))
            # The time of its first message tells apart two agents of one name.
            start = chats.reader.dates.read(messages[0].get("created_at"), "Its time") if messages else None
            session = f"{_name(agent)}-{f'{start:%Y%m%dT%H%M%S}' if start else chats.reader.session_id}"
            sessions[session] += 1
            session += f"-{sessions[session]}" if sessions[session] > 1 else ""
            yield from chats.read(_FRAMEWORK, session, turns, start or file.get("created_at"))


def _facts(reader: ItemReader, name: str, label: str, text: str, time: Any, place: str) -> Iterator[Item]:
    """An agent adds to a block line by line. Only the blocks about the user are of the kind that a profile shows."""
    names = {"system": "", "human": "The user", "persona": f"The agent {name}"}
    title = " > ".join(filter(None, (names.get(part, part.replace("_", " ")) for part in label.split("/"))))
    kind = "semantic" if _ABOUT_THE_USER.search(label) and not re.search(r"persona\b", label) else "procedural"
    lines, prefix = _NEW_LINE.sub("\n\n", _UNFILLED.sub("", text)), f"{_FRAMEWORK}/{name}/{label}/"
    fields = {"kind": kind, "valid_from": time, "context": {"agent": name, "label": label}}
    return facts_in(reader, lines, place, _FRAMEWORK, prefix, title, fields)


def _masked(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def _name(agent: dict[str, Any]) -> str:
    return str(agent.get("name") or "agent")


def _secrets(agent: dict[str, Any]) -> Iterator[str]:
    for name in ("secrets", "tool_exec_environment_variables"):
        given = agent.get(name)
        for each in given.values() if isinstance(given, dict) else list_in(agent, name):
            secret = each.get("value") if isinstance(each, dict) else each
            if isinstance(secret, str) and len(secret) >= _SHORTEST_SECRET:
                yield secret


def _turns(agent: dict[str, Any], place: str) -> Iterator[Said]:
    ids, thinks_in_text = Counter[str](), agent.get("agent_type") != "letta_v1_agent"
    for number, message in enumerate(list_in(agent, "messages"), 1):
        with at(nth := f"message {number}"):
            if role := role_of(with_fields(message, "It", "role")["role"], _ROLES):
                if not message.get("tool_calls"):
                    with_fields(message, "It", "content")
                text = text_in(message.get("content"))
                text = _reply(message, text, thinks_in_text) if role == "assistant" else _unpacked(text)
                time = message.get("created_at")
                ids[id := f"{role}-{time}"] += 1
                yield Said(role, text, f"{place}, {nth}", f"{id}-{ids[id]}" if time else None, time)


def _reply(message: dict[str, Any], text: str, thinks_in_text: bool) -> str:
    """For the older kinds of agent, the text beside a tool call is their thinking."""
    if not (calls := list_in(message, "tool_calls")):
        return text
    functions = (with_fields(with_fields(call, "A tool call", "function")["function"], "A call") for call in calls)
    sent = [_object_in(each.get("arguments")) for each in functions if each.get("name") == "send_message"]
    # Arguments that are not JSON were a failed call, which the user did not see.
    if any(each and "message" not in each for each in sent):
        raise drifted("Its send_message call has no 'message'")
    return text_in([str(each["message"]) for each in sent if each.get("message")]) or ("" if thinks_in_text else text)


def _unpacked(text: str) -> str:
    """Letta wraps a user's words in JSON, and sends its own events in the user's name."""
    packed = _object_in(text)
    if packed.get("type") == "user_message":
        text = text_in(packed.get("message"))
    return "" if packed.get("type") in _NOT_SAID else _REMINDER.sub("", text)


def _object_in(written: Any) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        written = parse_json(written) if isinstance(written, str) else written
    return written if isinstance(written, dict) else {}
