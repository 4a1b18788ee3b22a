"""Kurrent's canonical agent events (schema version 2) as plain JSON: made from memories, and read back.

The schema's own package pins a protobuf that some frameworks cannot share, so only the tests use it.
"""

import hashlib
import json
import re
from typing import Any, NamedTuple

from ..model.checks import check_name, check_object, to_json
from ..model.errors import InvalidInput
from ..model.phrases import REDACTED
from ..model.results import Memory
from ..model.times import to_iso
from .lines import list_in

SLUG = "memory_interop"
MEMORY, SESSION = "AgentMemory-", "AgentSession-"
FACT, SESSION_STARTED = "FactRetained", "SessionStarted"
FACT_KINDS = ("semantic", "procedural")

_TOOL_CALLS, _TOOL_RESULT = "AssistantToolCallsGenerated", "ToolResultReceived"
_ROLES = {
    "UserMessageReceived": "user",
    _TOOL_CALLS: "assistant",
    "AssistantTextGenerated": "assistant",
    _TOOL_RESULT: "tool",
}
_TYPES = {role: type for type, role in _ROLES.items()}
_UUID = re.compile(r"[0-9a-fA-F]{8}(-?)[0-9a-fA-F]{4}(?:\1[0-9a-fA-F]{4}){2}\1[0-9a-fA-F]{12}")
_MAX_COMPONENT = 128


class AgentEvent(NamedTuple):
    """`id` stays the same when a stream is rewritten."""

    id: str
    type: str
    data: Any
    metadata: Any

    @property
    def ours(self) -> dict[str, Any]:
        """Our extension, which is empty in another writer's event."""
        extensions = self.data.get("extensions") if isinstance(self.data, dict) else None
        found = extensions.get(SLUG) if isinstance(extensions, dict) else None
        return found if isinstance(found, dict) else {}


def component(name: str) -> str:
    """A part of a stream's name, by the schema's rules."""
    if _UUID.fullmatch(name):
        return name.replace("-", "").lower()
    encoded = re.sub(r"[^A-Za-z0-9._-]|\A-|-\Z", lambda found: "".join(f"%{b:02X}" for b in found[0].encode()), name)
    return encoded if len(encoded) <= _MAX_COMPONENT else f"sha256.{hashlib.sha256(name.encode()).hexdigest()}"


def memory_stream(app_name: str, space: str) -> str:
    return f"{MEMORY}{component(app_name)}-{component(space)}"


def session_stream(app_name: str, space: str, session_id: str) -> str:
    """Session streams have one namespace, so an id that is not a UUID is qualified: many users have a `chat-1`."""
    if _UUID.fullmatch(session_id):
        return SESSION + component(session_id)
    return SESSION + component(".".join([app_name.replace(".", "%2E"), space.replace(".", "%2E"), session_id]))


def new_event(type: str, identity: str, data: dict[str, Any], ours: dict[str, Any]) -> AgentEvent:
    """The same `identity` in the same app and space always gives the same id."""
    id = hashlib.blake2b(to_json([type, ours["app"], ours["space"], identity]).encode(), digest_size=16).hexdigest()
    given = {name: item for name, item in data.items() if item is not None}
    return AgentEvent(id, type, {**given, "extensions": {SLUG: ours}}, {"$schema_version": 2})


def fact_event(app_name: str, memory: Memory) -> AgentEvent:
    return _of_memory(FACT, app_name, memory, {"fact": memory.text, "retained_at": to_iso(memory.valid_from)})


def session_of(memory: Memory) -> str | None:
    """None unless it is a message in a role that the schema has an event for."""
    session, role = memory.context.get("session_id"), memory.context.get("role")
    is_message = memory.kind == "episodic" and isinstance(role, str) and role in _TYPES
    return session if is_message and isinstance(session, str) and session else None


def started_event(app_name: str, first: Memory, session_id: str) -> AgentEvent:
    data = {"app_name": app_name, "user_id": first.space, "agent_name": first.agent_id}
    ours = {"app": app_name, "space": first.space, "session_id": session_id}
    return new_event(SESSION_STARTED, session_id, data | {"timestamp": to_iso(first.valid_from)}, ours)


def message_event(app_name: str, memory: Memory, index: int) -> AgentEvent:
    context = memory.context
    type, data = _TYPES[context["role"]], dict[str, Any](content=memory.text)
    calls = context.get("tool_calls")
    if type == _TOOL_RESULT:
        call_id = _text(context.get("tool_call_id")) or ""
        data = {"call_id": call_id, "tool_name": _text(context.get("name")), "result": memory.text}
    elif context["role"] == "assistant" and calls and isinstance(calls, list):
        type, data["tool_calls"] = _TOOL_CALLS, [_tool_call(call) for call in calls if isinstance(call, dict)]
    data |= {"message_id": _text(context.get("message_id")), "author_name": _text(context.get("name"))}
    return _of_memory(type, app_name, memory, data | {"message_index": index, "timestamp": to_iso(memory.valid_from)})


def fact_fields(event: AgentEvent) -> dict[str, Any] | None:
    """A line for the importer, or None if the event is not a fact."""
    if event.type != FACT:
        return None
    data, ours = check_object(event.data, "The event's data"), event.ours
    fields = {"text": data.get("fact", ""), "valid_from": data.get("retained_at")}
    if not ours:
        return {**fields, "key": f"fact/{event.id}"} if fields["text"] else None
    return fields | {name: ours.get(name) for name in ("agent_id", "key", "kind")} | _exact(ours, fields["text"])


def message_fields(event: AgentEvent) -> dict[str, Any] | None:
    """A line for the importer, or None if the event is not a message."""
    if event.type not in _ROLES:
        return None
    data = check_object(event.data, "The event's data")
    fields = {
        "role": _ROLES[event.type],
        "content": data.get("result" if event.type == _TOOL_RESULT else "content", ""),
        "name": data.get("author_name") or data.get("tool_name"),
        "id": data.get("message_id"),
        "timestamp": data.get("created_at") or data.get("timestamp"),
    }
    if ours := event.ours:
        exact = _exact(ours, fields["content"])
        fields |= {"content": exact["value"], "context": exact["context"], "agent_id": ours.get("agent_id")}
    elif event.type == _TOOL_RESULT:
        fields["tool_call_id"] = data.get("call_id")
    elif event.type == _TOOL_CALLS:
        calls = [check_object(call, "A tool call") for call in list_in(data, "tool_calls")]
        fields["tool_calls"] = [
            {"id": call.get("call_id"), "name": call.get("tool_name"), "args": call.get("arguments")} for call in calls
        ]
    return fields


def _of_memory(type: str, app_name: str, memory: Memory, data: dict[str, Any]) -> AgentEvent:
    # As text, because an extension is a protobuf Struct, in which every number is a float.
    exact = {"context": memory.context} | ({} if memory.value == memory.text else {"value": memory.value})
    ours = {name: getattr(memory, name) for name in ("space", "id", "version", "agent_id", "key", "kind")}
    # A redaction changes a version in place, and the event must then be replaced.
    blanks = to_json([memory.key, memory.text, exact]).count(REDACTED)
    identity = f"{memory.id}@{memory.version}" + (f"-{blanks}" if blanks else "")
    return new_event(type, identity, data, {"app": app_name, **ours, "json": to_json(exact)})


def _exact(ours: dict[str, Any], text: Any) -> dict[str, Any]:
    try:
        exact = json.loads(ours["json"])
        check_name(ours["id"], "id")
        return {"value": exact.get("value", text), "context": exact["context"]}
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise InvalidInput(f"Its {SLUG} extension is malformed. Publish it again.") from None


def _tool_call(call: dict[str, Any]) -> dict[str, Any]:
    """From OpenAI's form or LangChain's."""
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = function.get("arguments", function.get("args"))
    if isinstance(arguments, str):
        try:
            arguments = check_object(json.loads(arguments), "arguments")
        except (RecursionError, ValueError):
            arguments = None
    named = {"call_id": _text(call.get("id")) or "", "tool_name": _text(function.get("name")) or ""}
    return named | ({"arguments": arguments} if isinstance(arguments, dict) else {})


def _text(item: Any) -> str | None:
    return item if isinstance(item, str) else None
