"""A transaction as a narrowed token sees it. Rights are checked under the lock, so they cannot race with a write."""

from collections.abc import Sequence
from typing import Any

from ..engine.idempotency import RECEIPTS
from ..log import LogReader, Scan, Transaction
from ..log.protocol import sort_key
from ..model.checks import MAX_INTEGER
from ..model.errors import PermissionDenied
from ..model.names import OWN_SCHEMA_AGENT
from ..model.records import REDACT, Record
from .grants import Reach

_OUTSIDE = (
    "The token is narrowed to certain agents, kinds or sessions, and this write is outside them. "
    "Check agent_id, kind and context['session_id'] against its grants, or use another key."
)


def version_behind(log: LogReader, space: str, record: Record) -> Record:
    """The version that an event is about. It is what tells the event's kind and session."""
    if record.operation == "put" or record.erased:
        return record
    return last_version(log, space, record)


def last_version(log: LogReader, space: str, latest: Record) -> Record:
    """The version that is current after `latest`, or else the one that was last."""
    while latest.operation == REDACT and not (latest.current or latest.erased):  # it replaced nothing
        latest = log.latest(space, latest.created, latest.position - 1) or latest._replace(key=None)
    position = latest.current or latest.replaced
    return latest if position in (0, latest.position) else log.fetch(space, [position])[0]


class NarrowedTransaction:
    """Memories that the token can neither read nor write look absent, and a write outside its reach aborts.

    It has only the methods that a commit uses, so that a new one fails here until it is given its check.
    """

    def __init__(self, real: Transaction, space: str, readable: Reach, writable: Reach) -> None:
        self._real = real
        self._space = space
        self._readable = readable
        self._writable = writable
        # These take positions, which only the checked methods give out.
        self.head, self.fetch, self.trail = real.head, real.fetch, real.trail
        self.read = real.read  # for a guard, which checks what it finds with `latest`

    def latest(self, space: str, memory: tuple[str, str] | int, upto: int = MAX_INTEGER) -> Record | None:
        record = self._real.latest(space, memory, upto)
        if record is None or space != self._space:  # the whole store's schemas are in another space
            return record
        if isinstance(memory, tuple) and memory[0] == OWN_SCHEMA_AGENT:  # a schema binds every writer of its space
            return record
        return record if self._is_known(last_version(self._real, space, record)) else None

    def marked(self, space: str, mark: bytes) -> list[Record]:
        # Erased ones stay, so that a resend does not bring them back.
        records = self._real.marked(space, mark)
        return [r for r in records if r.erased or self._is_known(version_behind(self._real, space, r))]

    def scan(self, space: str, scan: Scan, after: Sequence[Any] | None, limit: int) -> list[Record]:
        """`remember` finds duplicates with this. Unfiltered, it would reveal whether a guessed text is stored."""
        while records := self._real.scan(space, scan, after, limit):
            if own := [record for record in records if self._readable.covers(record) and self._writable.covers(record)]:
                return own
            after = sort_key(records[-1], scan.order)
        return []

    def append(self, record: Record, secret: bytes) -> None:
        assert record.key is not None
        before = self._real.latest(self._space, (record.agent_id, record.key))
        old = last_version(self._real, self._space, before) if before else record
        new = record if record.operation == "put" else old
        # A new version keeps parts of the old one, so moving a memory into sight would show them.
        uncovers = self._readable.covers(new) and not self._readable.covers(old)
        is_allowed = not uncovers and self._writable.covers(old) and self._writable.covers(new)
        if not is_allowed and (record.agent_id, record.key) != RECEIPTS:  # no caller chooses what a receipt holds
            raise PermissionDenied(_OUTSIDE)
        self._real.append(record, secret)

    def _is_known(self, version: Record) -> bool:
        return self._readable.covers(version) or self._writable.covers(version) or version.agent_id == RECEIPTS[0]
