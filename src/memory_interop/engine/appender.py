"""Appending events to one space, inside a transaction."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..log import LogReader, Scan, Transaction
from ..model.checks import MAX_INTEGER, signed_name, to_json
from ..model.records import MEM0, Address, Record, advance, created_position, make_mark
from ..model.times import Moment
from ..requests.base import Stamp
from .clock import present

_MOST_NAMESAKES = 100


def find_latest(log: LogReader, space: str, address: Address, upto: int = MAX_INTEGER) -> Record | None:
    if not isinstance(address, str):
        return log.latest(space, address, upto)
    record = log.latest(space, created_position(address), upto)
    return record if record and record.id == address else None


def find_named(log: LogReader, space: str, address: Address, upto: int = MAX_INTEGER) -> Record | None:
    """As `find_latest`, for an address that a caller gave, which may also be the id that the memory had in mem0."""
    if not isinstance(address, str) or created_position(address):
        return find_latest(log, space, address, upto)
    head = log.head(space)
    if not head.position:
        return None
    if marked := log.marked(space, make_mark(head.secret, MEM0, address)):
        return log.latest(space, marked[0].created, upto)
    # What an earlier release imported has no such mark, so it is found by its key. A scan passes over deleted memories.
    live = log.scan(space, Scan(Moment(head.position, 0), key=address, order="key"), None, _MOST_NAMESAKES)
    found = sorted(record.created for record in (*live, log.latest(space, ("default", address))) if record)
    for first in log.fetch(space, found):
        if first.content().get("source_framework") == MEM0 and "imported" in first.content():
            return log.latest(space, first.created, upto)
    return None


def current_version(log: LogReader, space: str, latest: Record | None, time: int) -> Record | None:
    """The version that is current after `latest`, with the expiry that it has by then."""
    if latest is None or not latest.is_live(time):
        return None
    if latest.current == latest.position:
        return latest
    record = log.fetch(space, [latest.current])[0]
    return None if record.erased else record._replace(expires_at=latest.current_until)


class KeyedWrite(NamedTuple):
    """A write that came with an idempotency key: the key's mark, the call's fingerprint, and its place in the call."""

    mark: bytes
    asked: str
    place: int
    is_lasting: bool = True  # whether the key is used up even if the call stores nothing


class Appender:
    def __init__(self, transaction: Transaction, space: str, clock_time: int, stamp: Stamp) -> None:
        self.log = transaction
        self.space = space
        self.stamp = stamp
        head = transaction.head(space)
        self.position = head.position
        self.secret = head.secret or os.urandom(16)
        self.now = present(clock_time, head.recorded_at)
        self._recorded_at = max(self.now, head.recorded_at)
        self.request: KeyedWrite | None = None  # while it is set, each event carries it

    def mark(self, *identity: str) -> bytes:
        return make_mark(self.secret, *identity)

    def marked(self, mark: bytes) -> list[Record]:
        return self.log.marked(self.space, mark) if self.position else []

    def append(self, before: Record | None, event: Record) -> Record:
        if event.recorded_at < self._recorded_at:  # it never falls along the log
            event = event._replace(recorded_at=self._recorded_at)
        if self.stamp.subject:
            event = event._replace(actor=signed_name(self.stamp.subject, event.actor))
        if self.request:
            event = event._replace(marks=event.marks + self.request.mark)
        if event.operation == "put" and self.stamp.import_ids:
            imports = b"".join(self.mark("import", id) for id in self.stamp.import_ids)
            event = event._replace(marks=event.marks + imports)
        record = advance(before, event)
        self.log.append(record, self.secret)
        self.position = record.position
        return record

    def append_to(
        self,
        before: Record,
        operation: str,
        version: int,
        *,
        actor: str | None = None,
        expires_at: int | None = None,
        marks: bytes = b"",
        **content: Any,
    ) -> Record:
        """An event that is not a put. One that erases says nothing of its memory but the id and the agent."""
        actor = actor or self.stamp.actor or before.agent_id
        event = Record(self.position + 1, operation, self.now, before.id, before.agent_id, actor, version, marks=marks)
        if operation != "erase":
            event = event._replace(key=before.key, expires_at=expires_at, body=self.body(content))
        return self.append(before, event)

    def append_copy(self, latest: Record, version: Record, omit: Sequence[str] = (), **changes: Any) -> Record:
        """Writes an earlier `version` again, with `changes`, and without the content fields in `omit`.

        It needs no source marks: an erasure finds the memory by those of the version that it copies.
        """
        content = {name: item for name, item in version.content().items() if name not in ("request", "imported", *omit)}
        copy = version._replace(position=self.position + 1, recorded_at=self.now, version=latest.last_version + 1)
        return self.append(latest, copy._replace(body=self.body(content, is_copy=True), marks=b"", **changes))

    def body(self, content: dict[str, Any], *, is_copy: bool = False) -> bytes:
        """Adds the stamp and the request to `content`, and encodes it. A copied version keeps its framework."""
        if self.request:
            content["request"] = self.request.asked, self.request.place
        if self.stamp.source_framework and not is_copy:
            content["source_framework"] = self.stamp.source_framework
        if self.stamp.run_id:
            content["run_id"] = self.stamp.run_id
        return to_json(content).encode()
