"""Codex's rollouts, and its history of prompts."""

from collections.abc import Iterator
from typing import Any

from .turns import Lines, Said, Transcript, drifted, text_in

# The model's own items repeat these events, but add the harness's text as the user's.
_EVENTS = {"user_message": "user", "UserMessage": "user", "agent_message": "assistant", "AgentMessage": "assistant"}


def recognises(line: dict[str, Any]) -> bool:
    return line.get("type") in ("session_meta", "response_item", "event_msg") and "payload" in line


def is_history(line: dict[str, Any]) -> bool:
    return line.keys() == {"session_id", "ts", "text"}


def read(lines: Lines) -> Iterator[Transcript]:
    transcript, turn, starts = Transcript(""), None, list[int]()
    roles, was_answered = set[str](), False
    for line in lines:
        payload = line.get("payload") or {}
        if line.get("type") == "session_meta" and not transcript.session_id:
            if isinstance(payload.get("source"), dict) and "subagent" in payload["source"]:
                return
            remote = (payload.get("git") or {}).get("repository_url")
            transcript = Transcript(payload["id"], payload.get("cwd"), remote)
        turn = payload.get("turn_id") or turn
        was_answered |= line.get("type") == "response_item" and payload.get("role") == "assistant"
        if line.get("type") != "event_msg":
            continue
        item = payload["item"] if payload.get("type") == "item_completed" else payload
        if payload.get("type") == "thread_rolled_back" and (dropped := starts[len(starts) - payload["num_turns"] :]):
            del transcript.said[dropped[0] :], starts[-len(dropped) :]
        elif role := _EVENTS.get(item.get("type", "")):
            roles.add(role)
            starts += [len(transcript.said)] * (role == "user")
            if item.get("phase") != "commentary":
                id = f"{turn or line['timestamp']}/{role}"
                text = text_in(item.get("content", item.get("message")))
                transcript.add(Said(role, text, id, line["timestamp"], id if turn else None))
    if not transcript.session_id:
        raise drifted("it has no session_meta line")
    if (was_answered or "assistant" in roles) and len(roles) < 2:
        raise drifted("it has turns, but not the events that hold their prompts and replies")
    yield transcript


def read_history(lines: Lines) -> Iterator[Transcript]:
    sessions: dict[str, Transcript] = {}
    for line in lines:
        session = sessions.setdefault(line["session_id"], Transcript(line["session_id"]))
        session.add(Said("user", line["text"], f"{line['ts']}/user", line["ts"]))
    yield from sessions.values()
