"""The events in a space's stream.

A commit is a sequence of events. Each carries the revision that the commit builds on, its own number in the commit, and
the commit's length. So a commit can span several appends, and takes effect only once it is complete.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from kurrentdbclient import NewEvent, RecordedEvent

from ...model.checks import to_json
from ...model.errors import IncompatibleStore
from ...model.records import Record
from ..protocol import ReadRecord

RECORD = "MemoryEventRecorded"
BLANKED = "MemoryErased"
REDACTED = "MemoryEventRedacted"
READ = "ReadRecorded"
READ_DROPPED = "ReadDropped"
REWRITTEN = "StreamRewritten"
"""Starts a commit that holds the whole space, so that the stream can be truncated before it."""

_TYPES = (RECORD, BLANKED, REDACTED, READ, READ_DROPPED, REWRITTEN)


class Entry(NamedTuple):
    """`fields` go in the event's metadata, and `body` is its data, byte for byte."""

    type: str
    fields: dict[str, Any]
    body: bytes = b"{}"

    def record(self) -> Record:
        fields = {name: self.fields[name] for name in Record._fields if name in self.fields}
        fields["marks"] = bytes.fromhex(self.fields["marks"])
        return Record(**fields, body=self.body if "key" in fields else None)

    def secret(self) -> bytes:
        return bytes.fromhex(self.fields.get("secret", ""))

    def read(self) -> ReadRecord:
        fields = self.fields
        return ReadRecord(fields["id"], fields["recorded_at"], fields["agent_id"], tuple(fields["memories"]), self.body)


class Place(NamedTuple):
    base: int
    number: int
    length: int

    @property
    def ends_commit(self) -> bool:
        return self.number == self.length


def record_entry(record: Record, secret: bytes) -> Entry:
    fields = {name: item for name, item in record._asdict().items() if item is not None and name != "body"}
    fields["marks"] = record.marks.hex()
    if record.position == 1:
        fields["secret"] = secret.hex()
    return Entry(RECORD, fields, record.body or b"{}")


def read_entry(record: ReadRecord) -> Entry:
    return Entry(READ, {name: item for name, item in record._asdict().items() if name != "body"}, record.body)


def to_events(entries: Sequence[Entry], base: int) -> list[NewEvent]:
    return [
        NewEvent(entry.type, entry.body, to_json({**entry.fields, "commit": [base, number, len(entries)]}).encode())
        for number, entry in enumerate(entries, 1)
    ]


def from_event(event: RecordedEvent) -> tuple[Entry, Place]:
    try:
        if event.type in _TYPES:
            fields = json.loads(event.metadata)
            return Entry(event.type, fields, event.data), Place(*fields["commit"])
    except (KeyError, TypeError, ValueError):
        pass
    raise IncompatibleStore(
        f"The event {event.stream_position}@{event.stream_name} was not written by this release of memory-interop. "
        "Upgrade it, and let nothing else write to that stream."
    )
