"""A SQLite copy of the streams, which answers every read. It is safe to delete while closed."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ...model.checks import MAX_INTEGER, to_json
from ...model.errors import MemoryInteropError, StoreUnavailable
from ...model.records import Record
from ..protocol import Derived, ReadRecord, T
from ..sql import SqlReader, SqlTransaction
from ..sqlite.log import SqliteLog
from . import entries
from .client import NO_STREAM
from .entries import Entry

OWN_PREFIX = "kurrentdb:"
"""Starts the names of the derived data that the replica keeps for itself."""

_PROGRESS = f"{OWN_PREFIX}progress"
_PAGE = 512


class Progress(NamedTuple):
    """The last commit of a space's stream that the replica has applied."""

    revision: int = NO_STREAM
    event_id: str = ""
    rewritten_at: int = 0  # the revision at which the last rewrite starts
    has_residue: bool = False  # since then, something was erased or dropped


class Commit(NamedTuple):
    base: int
    entries: list[Entry]
    revision: int  # of its last event
    event_id: str


class Draft(SqlTransaction):
    """A transaction on the replica that is always rolled back. Its writes are collected as a commit for the stream."""

    def __init__(self, replica: SqlTransaction) -> None:
        super().__init__(replica.space)
        self._replica = replica
        self.entries: list[Entry] = []
        self.progress = _progress(replica, replica.space)

    def rows(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        return self._replica.rows(sql, parameters)

    def append(self, record: Record, secret: bytes) -> None:
        super().append(record, secret)
        self.entries.append(entries.record_entry(record, secret))

    def blank(self, created: int) -> None:
        self._replica.blank(created)
        self.entries.append(Entry(entries.BLANKED, {"created": created}))

    def rewrite(self, records: Sequence[Record]) -> None:
        super().rewrite(records)
        self.entries += [entries.record_entry(record, b"")._replace(type=entries.REDACTED) for record in records]

    def save_reads(self, records: Sequence[ReadRecord], seen: int) -> int | None:
        if super().save_reads([], seen) is None:
            return None
        new = [record for record in records if self._replica.save_reads([record], MAX_INTEGER)]
        self.entries += map(entries.read_entry, new)
        return len(new)

    def drop_reads(self, ids: Sequence[str]) -> None:
        super().drop_reads(ids)
        self.entries += [Entry(entries.READ_DROPPED, {"id": id}) for id in ids]

    def restate(self) -> None:
        """Drafts a snapshot of the whole space, after which the older events can be truncated."""
        head = self.head(self.space)
        self.entries.append(Entry(entries.REWRITTEN, {}))
        self.entries += [entries.record_entry(r, head.secret) for r in self.read(self.space, 0, head.position)]
        self.entries += map(entries.read_entry, _all_reads(self, self.space))


class _Rollback(Exception):
    pass


class Replica:
    def __init__(self, path: str) -> None:
        try:
            self.log = SqliteLog(path)
        except MemoryInteropError as error:
            raise StoreUnavailable(
                f"Cannot open the replica {path}. It holds nothing of its own: delete it, or choose another folder "
                f"with ?replica=. ({error})"
            ) from None

    def progress(self, space: str) -> Progress:
        return _progress(self.log, space)

    def draft(self, space: str, work: Callable[[Draft], T]) -> tuple[Draft, T]:
        made = []

        def run_and_roll_back(transaction: SqlTransaction) -> None:
            draft = Draft(transaction)
            made.append((draft, work(draft)))
            raise _Rollback

        with contextlib.suppress(_Rollback):
            self.log.transact(space, run_and_roll_back)
        return made[0]

    def apply(self, space: str, commits: Sequence[Commit]) -> None:
        """Applies the commits, skipping any that another thread or process has applied meanwhile."""

        def work(transaction: SqlTransaction) -> None:
            progress = _progress(transaction, space)
            for commit in commits:
                if commit.revision > progress.revision:
                    progress = _apply(transaction, commit, progress)
            transaction.save_derived(_PROGRESS, [Derived(0, 0, to_json(progress).encode())], MAX_INTEGER)

        if commits:
            self.log.transact(space, work)
        if any(entry.type not in (entries.RECORD, entries.READ) for commit in commits for entry in commit.entries):
            self.log.scrub(space)


def _progress(log: SqlReader, space: str) -> Progress:
    stored = log.load_derived(space, _PROGRESS, 0, 0)
    return Progress(*json.loads(stored[0][2])) if stored else Progress()


def _apply(log: SqlTransaction, commit: Commit, before: Progress) -> Progress:
    after = before._replace(revision=commit.revision, event_id=commit.event_id)
    if commit.entries[0].type == entries.REWRITTEN:
        log.drop_reads([record.id for record in _all_reads(log, log.space)])
        after = after._replace(rewritten_at=commit.revision - len(commit.entries) + 1, has_residue=False)
    elif commit.base != before.revision:
        raise StoreUnavailable(
            f"The stream of {log.space!r} lacks events after revision {before.revision}. It must have no $maxAge or "
            "$maxCount, and must not be deleted. Restore a backup."
        )
    for entry in commit.entries:
        if entry.type in (entries.RECORD, entries.REDACTED):
            _store(log, entry)
        elif entry.type == entries.READ:
            log.save_reads([entry.read()], MAX_INTEGER)
        elif entry.type == entries.BLANKED:
            log.blank(entry.fields["created"])
        elif entry.type == entries.READ_DROPPED:
            log.drop_reads([entry.fields["id"]])
        if entry.type in (entries.BLANKED, entries.REDACTED, entries.READ_DROPPED):
            after = after._replace(has_residue=True)
    return after


def _store(log: SqlTransaction, entry: Entry) -> None:
    record = entry.record()
    if record.position > log.head(log.space).position:
        log.append(record, entry.secret())
    elif log.fetch(log.space, [record.position]) != [record]:
        log.rewrite([record])  # a redaction, or a rewrite of the stream after its markers were cut


def _all_reads(log: SqlReader, space: str) -> Iterator[ReadRecord]:
    after = ""
    while records := log.reads(space, None, None, after, _PAGE):
        yield from records
        after = records[-1].id
