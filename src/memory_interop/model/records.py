"""An event as a log stores it, and the one function that holds the rules of versions, time and expiry."""

import hashlib
import os
import re
from dataclasses import make_dataclass
from typing import Any, NamedTuple, TypeAlias

from .checks import to_canonical_json
from .errors import InvalidInput, StoreUnavailable
from .json_form import JsonForm
from .json_pieces import raw_decode
from .results import Event, Memory, Ref
from .times import optional_datetime, to_datetime

Address: TypeAlias = tuple[str, str] | str
"""`(agent_id, key)`, or an id."""

REDACT = "redact"
"""The operation, and the mark, of an event that says that earlier records of its memory were changed in place."""

DROPPED = "dropped_by"
"""In what a compaction leaves of a version's body: the position of that compaction's event."""

_ID = re.compile(r"[0-9a-f]{32}")


class Record(NamedTuple):
    """An event, followed by the state of its memory just after it. Times are in microseconds.

    Because the state is kept with each event, the past is read by looking up, never by replaying.
    """

    position: int
    operation: str
    recorded_at: int
    id: str
    agent_id: str
    actor: str
    version: int
    key: str | None = None  # None once erased
    kind: str | None = None
    session_id: str | None = None
    text_digest: int | None = None
    valid_from: int | None = None
    expires_at: int | None = None
    body: bytes | None = None  # JSON: the value, text, context and the rest
    marks: bytes = b""  # keyed digests of identities, which outlive an erasure

    created: int = 0  # the position of the memory's first event
    created_at: int = 0
    last_version: int = 0
    born: int = 0  # the position of the first put since the memory was last absent
    current: int = 0  # the position of the current version; 0 if there is none
    replaced: int = 0  # the position of the version that stopped being current here, or 0
    current_from: int | None = None
    current_until: int | None = None

    @property
    def erased(self) -> bool:
        return self.key is None

    @property
    def is_redacted(self) -> bool:
        return "redacted" in self.content() or self.operation == REDACT

    @property
    def is_dropped(self) -> bool:
        return DROPPED in self.content()

    @property
    def changes_the_past(self) -> bool:
        return self.operation in ("erase", REDACT)

    def is_same_event(self, other: "Record") -> bool:
        """Also when one of the two has been erased, redacted or dropped."""
        if self[:4] != other[:4]:
            return False
        return self.content() == other.content() or any(
            r.erased or r.is_redacted or r.is_dropped for r in (self, other)
        )

    def is_live(self, time: int) -> bool:
        return self.current > 0 and (self.current_until is None or self.current_until > time)

    def content(self) -> dict[str, Any]:
        try:
            text = self.body.decode() if self.body else "{}"
            content, end = raw_decode(text)
            if end == len(text):
                return content  # type: ignore[no-any-return]
        except ValueError:
            pass
        raise StoreUnavailable(f"The event at position {self.position} is damaged. Restore a backup.")


_EVENT_FIELDS = Record._fields.index("created")

BLANK: dict[str, Any] = {
    **dict.fromkeys(("key", "kind", "session_id", "text_digest", "valid_from", "expires_at", "body")),
    **dict.fromkeys(("born", "current", "replaced"), 0),
    **dict.fromkeys(("current_from", "current_until")),
}
"""What an erasure sets in every record of a memory."""


def advance(before: Record | None, event: Record) -> Record:
    """`event` with its state filled in, from the memory's previous record."""
    if before is None:
        before = Record(*event[:7], created=event.position, created_at=event.recorded_at)
    born, current, since, until = before.born, before.current, before.current_from, before.current_until
    if event.erased or event.operation in ("delete", "expire"):
        born, current, since, until = 0, 0, None, None
    elif event.operation == "touch":
        until = event.expires_at
    elif event.operation == "put":
        live = before.is_live(event.recorded_at)
        if not (live and is_backfill(before, event.valid_from)):
            born = born if live else event.position
            current, since, until = event.position, event.valid_from, event.expires_at
    replaced = 0 if event.erased or current == before.current else before.current
    last_version = max(before.last_version, event.version)
    state = (before.created, before.created_at, last_version, born, current, replaced, since, until)
    return Record._make(event[:_EVENT_FIELDS] + state)


def is_backfill(live: Record, valid_from: int | None) -> bool:
    return valid_from is not None and live.current_from is not None and valid_from < live.current_from


def valid_version(trail: list[Record], valid_at: int) -> Record | None:
    """Of a live memory's records, the version that was true at `valid_at`."""
    born = trail[-1].born
    versions = [
        (record.valid_from, record.position, record)
        for record in trail
        if record.position >= born and record.valid_from is not None and record.valid_from <= valid_at
    ]
    return max(versions)[2] if versions else None


MEM0 = "mem0"
"""The framework of memories that are imported from mem0. Their key is mem0's id, and serves as an id here too."""


def new_id(position: int) -> str:
    """An id ends in the position of the memory's first event, so finding one needs no index of its own."""
    return f"{os.urandom(11).hex()}{position:010x}"


def created_position(id: str) -> int:
    return int(id[22:], 16) if _ID.fullmatch(id) else 0


def digest_text(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def digest_value(value: Any) -> str:
    return hashlib.blake2b(to_canonical_json(value).encode(), digest_size=12).hexdigest()


MARK_SIZE = 16


def make_mark(secret: bytes, *identity: str) -> bytes:
    """A keyed digest of an identity. Never pass content: a mark is not erased."""
    return hashlib.blake2b("\0".join(identity).encode(), key=secret, digest_size=MARK_SIZE).digest()


def split_marks(marks: bytes) -> list[bytes]:
    return [marks[start : start + MARK_SIZE] for start in range(0, len(marks), MARK_SIZE)]


def text_digest(kind: str, text: str) -> int | None:
    """What a log finds a text by. A framework's own state is never looked up that way."""
    return None if kind == "state" else digest_text(text)


def put_content(
    value: Any,
    text: str,
    context: dict[str, Any] | None,
    schema: str | None,
    derived_from: list[list[Any]] | None,
    vector: list[float] | None,
    vector_model: str | None,
) -> dict[str, Any]:
    """What the body of a `put` holds. Whatever is empty is left out, and so is a text that is the value itself."""
    content = {"value": value} if text == value else {"value": value, "text": text}
    names = ("context", "schema", "derived_from", "vector", "vector_model")
    for name, item in zip(names, (context, schema, derived_from, vector, vector_model), strict=True):
        if item:
            content[name] = item
    return content


def text_in(content: dict[str, Any]) -> str:
    return content["text"] if "text" in content else content["value"]  # type: ignore[no-any-return]


# A frozen dataclass takes four times as long to fill, and every read makes some. This one has the same slots.
_Draft = make_dataclass("Memory", Memory.__match_args__, bases=(JsonForm,), slots=True, eq=False, repr=False)


def to_memory(space: str, record: Record, with_vector: bool = False, content: dict[str, Any] | None = None) -> Memory:
    """The memory that a `put` record holds."""
    content = content or record.content()
    if DROPPED in content:
        raise was_dropped(space, record)
    assert record.key is not None
    assert record.kind is not None
    assert record.valid_from is not None
    updated_at = to_datetime(record.recorded_at)
    memory = _Draft(
        record.id,
        space,
        record.agent_id,
        record.key,
        content["value"],
        text_in(content),
        record.kind,
        content.get("context") or {},
        content.get("schema"),
        record.version,
        record.position,
        content.get("source_framework"),
        record.actor,
        updated_at if record.created_at == record.recorded_at else to_datetime(record.created_at),
        updated_at,
        updated_at if record.valid_from == record.recorded_at else to_datetime(record.valid_from),
        optional_datetime(record.expires_at),
        _refs_in(content),
        content.get("vector") if with_vector else None,
    )
    memory.__class__ = Memory
    return memory  # type: ignore[no-any-return]


def was_dropped(space: str, version: Record) -> InvalidInput:
    return InvalidInput(
        f"This needs the version at position {version.position} of the space {space!r}, whose body a compaction "
        "dropped. Ask about a later moment, or open a backup from before the compaction."
    )


def to_event(space: str, record: Record) -> Event:
    content = record.content()
    recorded_at = to_datetime(record.recorded_at)
    return Event(
        space=space,
        position=record.position,
        operation=record.operation,
        recorded_at=recorded_at,
        actor=record.actor,
        run_id=content.get("run_id"),
        erased=record.erased,
        id=record.id,
        agent_id=record.agent_id,
        key=record.key,
        version=record.version,
        value=content.get("value"),
        text=text_in(content) if "value" in content and DROPPED not in content else None,
        kind=record.kind,
        context=content.get("context") or {},
        schema=content.get("schema"),
        source_framework=content.get("source_framework"),
        created_at=to_datetime(record.created_at),
        updated_at=recorded_at,
        valid_from=optional_datetime(record.valid_from),
        expires_at=optional_datetime(record.expires_at),
        derived_from=_refs_in(content),
        vector=content.get("vector"),
        vector_model=content.get("vector_model"),
        dropped=DROPPED in content,
    )


def session_in(context: dict[str, Any] | None) -> str | None:
    """The session that a log indexes a record under."""
    session = context.get("session_id") if context else None
    return session if isinstance(session, str) and len(session) <= 1024 and "\0" not in session else None


def _refs_in(content: dict[str, Any]) -> tuple[Ref, ...]:
    return tuple(map(Ref._make, content["derived_from"])) if "derived_from" in content else ()
