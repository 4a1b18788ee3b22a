"""A record as a line of an export: the event's JSON form, and what else a log needs to carry on from it."""

from collections.abc import Mapping
from typing import Any

from .checks import (
    MAX_INTEGER,
    check_count,
    check_json,
    check_kind,
    check_list,
    check_name,
    check_object,
    check_text,
    check_vector,
    optional_name,
    to_json,
)
from .errors import InvalidInput
from .horizons import THINNED
from .records import DROPPED, MARK_SIZE, Record, created_position, put_content, session_in, text_digest, to_event
from .times import optional_micros, to_micros

# The fingerprints by which a retry is recognised, and what a redaction or a compaction leaves.
_PRIVATE = ("request", "imported", "redacted", "rewrote", DROPPED, THINNED)


def to_dump(space: str, record: Record, secret: bytes) -> dict[str, Any]:
    line = to_event(space, record).to_dict()
    content = record.content()
    line |= {name: content[name] for name in _PRIVATE if name in content}
    if DROPPED in content and record.text_digest is not None:
        line["text_digest"] = str(record.text_digest)
    if record.marks:
        line["marks"] = record.marks.hex()
    if record.position == 1:
        line["secret"] = secret.hex()
    return line


def check_line(line: Any, what: str) -> Any:
    """Checks only its outline, which is cheap. `from_dump` checks the fields."""
    rewritten = check_list(line.get("rewritten", ()), "rewritten") if isinstance(line, Mapping) else [None]
    if not all(isinstance(each, Mapping) and "rewritten" not in each for each in rewritten):
        raise InvalidInput(f"{what} is malformed: it and its rewritten events must be dicts. Export the store again.")
    return line


def from_dump(line: Mapping[str, Any]) -> tuple[Record, bytes]:
    """The event, without its state, and the space's secret if this is its first."""
    try:
        return _from_dump(check_line(line, "An exported event"))
    except InvalidInput:
        raise
    except (KeyError, TypeError, ValueError) as error:
        problem = f"has no {error}" if isinstance(error, KeyError) else f"is malformed ({error})"
        raise InvalidInput(f"The exported event {problem}. Export the store again.") from None


def _from_dump(line: Mapping[str, Any]) -> tuple[Record, bytes]:
    event = Record(
        check_count(line["position"], "position", 1),
        check_name(line["operation"], "operation"),
        to_micros(line["recorded_at"], "recorded_at"),
        check_name(line["id"], "id"),
        check_name(line["agent_id"], "agent_id"),
        check_name(line["actor"], "actor"),
        check_count(line["version"], "version", 1, 2**31 - 1),
        marks=bytes.fromhex(line.get("marks", "")),
    )
    secret = bytes.fromhex(line["secret"]) if event.position == 1 else b""
    if not created_position(event.id) or len(event.marks) % MARK_SIZE or (event.position == 1 and len(secret) != 16):
        raise ValueError("its id, marks or secret")
    if line["erased"] or event.operation == "erase":
        return event, secret
    content = {name: optional_name(line.get(name), name) for name in ("source_framework", "run_id")}
    event = event._replace(
        key=check_name(line["key"], "key"), expires_at=optional_micros(line["expires_at"], "expires_at")
    )
    body: dict[str, Any] = {name: item for name, item in content.items() if item}
    body |= {name: check_json(line[name], name) for name in _PRIVATE if name in line}
    for position in check_list(body.get(THINNED, ()), THINNED):
        check_count(position, "A position", 1, event.position)
    if event.operation == "put":
        kind, context = check_kind(line["kind"]), check_object(line["context"], "context")
        text = "" if DROPPED in body else line["text"]
        body |= put_content(
            check_json(line["value"], "value"),
            check_text(text, "text", 2**31),
            context,
            optional_name(line["schema"], "schema"),
            [[check_name(ref["id"], "id"), check_count(ref["version"], "version", 1)] for ref in line["derived_from"]],
            None if line["vector"] is None else check_vector(line["vector"]),
            optional_name(line["vector_model"], "vector_model"),
        )
        event = event._replace(
            kind=kind,
            session_id=session_in(context),
            text_digest=text_digest(kind, text),
            valid_from=to_micros(line["valid_from"], "valid_from"),
        )
        if DROPPED in body:
            check_count(body[DROPPED], DROPPED, event.position)
            digest = int(line["text_digest"]) if "text_digest" in line else None
            event = event._replace(text_digest=digest and check_count(digest, "text_digest", -MAX_INTEGER - 1))
    return event._replace(body=to_json(body).encode()), secret


def other_history(space: str, position: int) -> InvalidInput:
    return InvalidInput(
        f"The event at position {position} does not continue the history of the space {space!r}. "
        "Import an export into an empty space, or into the one that it was taken from."
    )
