"""Reads a client's hook event, and writes the answer in that client's shape."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..model.errors import InvalidInput
from .clients import CLIENTS, Client, Kind

_TYPED = (None, "user", "sdk")  # the other sources of a prompt are timers and notifications
_SUMMARY = re.compile(r"<summary>(.*)</summary>", re.DOTALL)
_LONGEST_ANSWER = 9000  # bytes. Past 10,000, most clients send the model a file's name instead.
_LONGEST_PROMPT = 32_000  # characters, for Codewhale
_TAIL = 1 << 18
_GEMINI_MESSAGE = re.compile(rb'^\{"id":.*', re.MULTILINE)


class Event(NamedTuple):
    """`source` says why a session starts. `turn` is an id that the client's transcript has too, if there is one."""

    client: Client
    name: str
    kind: Kind
    session_id: str
    folders: list[Path]  # the first is the project's
    text: str
    turn: str | None
    source: str | None
    room: int

    @property
    def folder(self) -> Path | None:
        return self.folders[0] if self.folders else None

    def answer(self, context: str, warning: str | None = None) -> dict[str, Any]:
        if self.client.name == "codewhale":
            return {"text": f"{self.text}\n\n{context}"} if context else {}
        if self.client.name == "cursor":
            goes_on = {"continue": True} if self.kind == "prompt" else {}
            return goes_on | ({"additional_context": context} if context else {})
        given = {"hookSpecificOutput": {"hookEventName": self.name, "additionalContext": context}} if context else {}
        return given | ({"systemMessage": f"memory-interop: {warning}"} if warning else {})


def read_event(client: Client, data: bytes) -> Event | None:
    """None for an event that is not ours: another kind, a subagent's, or a machine's prompt."""
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not (name := fields.get("hook_event_name") or fields.get("event")):
        raise InvalidInput(f"Standard input has no event of {client.title}. The client runs this: see `setup`.")
    if client.name == "claude-code" and ("cursor_version" in fields or name in CLIENTS["cursor"].events):
        client = CLIENTS["cursor"]  # it runs Claude Code's hooks as well as its own
    if name not in client.events or fields.get("agent_id"):
        return None
    kind, field = client.events[name]
    text, session_id = fields.get(field) or "", fields.get("conversation_id") or fields.get("session_id")
    if not (isinstance(text, str) and isinstance(session_id, str)) or (kind == "prompt" and field not in fields):
        raise InvalidInput(f"The event {name} lacks its session or its text. A newer memory-interop may read it.")
    if kind == "prompt" and fields.get("source") not in _TYPED:
        return None
    if kind == "summary" and (found := _SUMMARY.search(text)):
        text = found[1]
    turn = fields.get("prompt_id") or fields.get("turn_id") or fields.get("generation_id")
    room = _LONGEST_ANSWER
    if client.name == "gemini":
        # Its events have no id for a turn, and its reply starts with all that was said between tool calls.
        last = _last_message(fields.get("transcript_path"))
        turn, room, final = last.get("id"), 2 * room, last.get("content")
        if kind == "reply" and isinstance(final, str) and final.strip() and text.strip().endswith(final.strip()):
            text = final
    elif client.name == "codewhale":  # the answer takes the prompt's place
        room = 0 if fields.get("text_truncated") else _LONGEST_PROMPT - len(text) - 2
    return Event(client, name, kind, session_id, _folders(client, fields), text, turn, fields.get("source"), room)


def _folders(client: Client, fields: dict[str, Any]) -> list[Path]:
    if client.name == "cursor":  # its hooks run in a folder of its own
        return list(map(Path, fields.get("workspace_roots") or ()))
    # Claude Code's `cwd` follows the agent's shell, even out of the project.
    start = os.environ.get("CLAUDE_PROJECT_DIR") if client.name == "claude-code" else None
    return list(map(Path, filter(None, (start, fields.get("cwd") or fields.get("workspace") or "."))))


def _last_message(transcript: str | None) -> dict[str, Any]:
    with suppress(OSError, IndexError, ValueError), open(transcript or "", "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL))
        return dict(json.loads(_GEMINI_MESSAGE.findall(file.read())[-1]))
    return {}
