"""As much of a version as a row of the console shows. A value may have megabytes, and a page has many rows."""

from typing import Any

from ...model.checks import to_json
from ...model.json_form import plain
from ...model.readable import ASSISTANT_ROLES, INSTRUCTION_ROLES, USER_ROLES, is_tool_output, speaker_of
from ...model.records import session_in
from ...model.results import Memory

_FIELDS = ("id", "space", "agent_id", "key", "kind", "version", "position", "actor", "source_framework", "valid_from")
_SIDES = {"user": USER_ROLES, "agent": ASSISTANT_ROLES, "instruction": INSTRUCTION_ROLES}
_LONGEST_SPEAKER = 200


def preview(memory: Memory, length: int) -> dict[str, Any]:
    """`session` is set for a message. `is_cut` says that its text goes on after `length` characters."""
    text = memory.text or to_json(memory.context.get("tool_calls") or memory.value)
    return {name: plain(getattr(memory, name)) for name in _FIELDS} | {
        "text": text[:length],
        "is_cut": len(text) > length,
        "speaker": speaker_of(memory)[:_LONGEST_SPEAKER],
        "side": side_of(memory),
        "session": session_of(memory),
    }


def session_of(memory: Memory) -> str | None:
    return session_in(memory.context) if memory.kind == "episodic" else None


def side_of(memory: Memory) -> str | None:
    """`user`, `agent`, `instruction` or `tool`, whatever its provider calls the role."""
    if is_tool_output(memory.value, memory.context):
        return "tool"
    return next((side for side, roles in _SIDES.items() if memory.context.get("role") in roles), None)
