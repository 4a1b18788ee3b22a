"""The log in one SQLite file."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import apsw

from ...model.errors import StoreUnavailable
from ...model.records import Record
from ...model.results import Residue
from ..protocol import Damaged, Derived, Shrinkage, T
from ..sql import BODY_COLUMN, PAGE_BYTES, SqlLog, SqlTransaction
from .ack import count_other_commit
from .connection import IN_MEMORY, LOCK_WAIT_SECONDS, busy_handler, damaged, translate
from .file import Connections

_POLL_SECONDS = 0.02
_SCRUB_WAIT_SECONDS = 5.0
_SCRUB_LOCK_SECONDS = 0.005
_SCRUB_PAUSE_SECONDS = 0.01
_DERIVED_WAIT_SECONDS = 2.0
# The reads that are refused when a table is damaged. Reads by position detect gaps themselves, so `copy` still works.
_READS_OF_TABLE = {
    "events": ("latest", "trail", "in_session", "marked", "scan", "count"),
    "marks": ("marked",),
    "spaces": ("head", "spaces"),
    "reads": ("reads",),
    "shown": ("reads",),
}


class _SqliteTransaction(SqlTransaction):
    def __init__(self, space: str, connection: apsw.Connection) -> None:
        super().__init__(space)
        self._connection = connection
        self.last_row = 0  # the rowid of the last event appended

    def append(self, record: Record, secret: bytes) -> None:
        super().append(record, secret)
        self.last_row = self._connection.last_insert_rowid()

    def rows(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        return self._connection.execute(sql, parameters).fetchall()


class SqliteLog(SqlLog):
    """Safe for many threads and many processes on one machine. No cursor outlives a call, so none delays an erasure."""

    is_local = True

    def __init__(self, path: str) -> None:
        self._connections = Connections(path)
        self.name = self._connections.path
        self.identity = self._connections.identity
        self._writing = threading.Lock()
        for table in self._connections.damaged_tables:
            for read in _READS_OF_TABLE.get(table, ()):
                setattr(self, read, self._refuse)

    def rows(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        return self._using(lambda connection: connection.execute(sql, parameters).fetchall())

    def page(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        def first_rows(connection: apsw.Connection) -> list[Any]:
            rows, size, cursor = [], 0, connection.execute(sql, parameters)
            for row in cursor:
                rows.append(row)
                size += len(body) if isinstance(body := row[BODY_COLUMN], bytes) else 0
                if size > PAGE_BYTES:
                    cursor.close(True)
                    break
            return rows

        return self._using(first_rows)

    def transact(self, space: str, work: Callable[[SqlTransaction], T]) -> T:
        def write(connection: apsw.Connection) -> T:
            self._prepare_write(connection)
            # Threads queue here rather than poll SQLite's lock. A fork waits for all connections, so it is free then.
            with self._writing:
                return self._commit(connection, space, work)

        return self._using(write)

    def wait(self, space: str, after: int, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self.head(space).position <= after and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS))

    def scrub(self, space: str) -> list[str]:
        try:
            if self.name == IN_MEMORY or self._using(_truncate_wal):
                return []
        except StoreUnavailable as error:  # the erasure is committed, and must still reach the backend
            text = f"{self.name} and its -wal file still hold the old bytes. {error} Then erase again."
            return [Residue(text, "log", self.name, "its files still hold the old bytes. Erase again.")]
        text = f"{self.name} and its -wal file: another program is reading them. Close it and erase again."
        return [Residue(text, "log", self.name, "another program is reading its files. Erase again later.")]

    def shrink(self) -> Shrinkage:
        def rewrite(connection: apsw.Connection) -> None:
            self._prepare_write(connection)
            with self._writing:
                self._connections.check_in_place()
                try:  # VACUUM first builds a whole copy, which need not fit in memory
                    connection.execute("PRAGMA temp_store = FILE; VACUUM").fetchall()
                finally:
                    connection.execute("PRAGMA temp_store = MEMORY")

        before = self._connections.size()
        try:
            self._using(rewrite)
        finally:  # a rewrite that failed has filled the -wal file too
            is_held = bool(self.scrub(""))
        text = f"{self.name} keeps its size while another program is reading it. Close that, and compact again."
        return Shrinkage(before, self._connections.size(), [Residue(text, "log", self.name)] if is_held else [])

    def save_derived(self, space: str, name: str, entries: Sequence[Derived], seen: int) -> bool:
        def save(connection: apsw.Connection) -> bool:
            # Derived data can be rebuilt, so skip the fsync, and do not keep a search waiting for the lock.
            connection.set_busy_handler(busy_handler(_DERIVED_WAIT_SECONDS))
            try:
                self._prepare_write(connection, _DERIVED_WAIT_SECONDS)
                connection.execute("PRAGMA synchronous = NORMAL")
                return self._commit(connection, space, lambda t: t.save_derived(name, entries, seen), primary=False)
            finally:
                connection.set_busy_handler(busy_handler(LOCK_WAIT_SECONDS))
                connection.execute("PRAGMA synchronous = FULL")

        return self._using(save)

    def close(self) -> None:
        self._connections.close()

    def _prepare_write(self, connection: apsw.Connection, timeout: float = -1) -> None:
        if self._connections.damaged_tables:  # a write would spread the damage
            self._refuse()
        if (acks := self._connections.acks) and not acks.mark:
            if connection.readonly("main"):
                raise apsw.ReadOnlyError("attempt to write a readonly database")
            if not self._writing.acquire(timeout=timeout):
                raise apsw.BusyError("database is locked")
            try:
                self._connections.check_in_place()
                acks.join(connection)
            except OSError as error:
                raise translate(error, self.name) from error
            finally:
                self._writing.release()

    def _commit(
        self, connection: apsw.Connection, space: str, work: Callable[[SqlTransaction], T], primary: bool = True
    ) -> T:
        acks, changes, other_commits = self._connections.acks if primary else None, connection.total_changes(), 0
        try:
            connection.execute("BEGIN IMMEDIATE")
            transaction = _SqliteTransaction(space, connection)
            result = work(transaction)
            transaction.finish()
            if acks and not transaction.last_row and connection.total_changes() != changes:
                other_commits = count_other_commit(connection)
            self._connections.check_before_commit()
            connection.execute("COMMIT")
        finally:
            if connection.in_transaction:
                connection.execute("ROLLBACK")
        if acks:
            acks.note(transaction.last_row, other_commits)
        return result

    def _using(self, work: Callable[[apsw.Connection], T]) -> T:
        try:
            connection = self._connections.take()
            try:
                return work(connection)
            finally:
                self._connections.give_back(connection)
        except (apsw.Error, UnicodeDecodeError) as error:
            raise translate(error, self.name) from error

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise Damaged(f"{damaged(self.name)} Or try `memory-interop copy`, which makes a sound store of whole events.")


def _truncate_wal(connection: apsw.Connection) -> bool:
    """Truncating holds the write lock while it waits for readers, so it waits briefly, and often."""
    start = time.monotonic()
    try:
        while (waited := time.monotonic() - start) < _SCRUB_WAIT_SECONDS:
            # This copies the pages without the lock.
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            # Readers that overlap end only if writers wait for them, so it grows more patient.
            patience = _SCRUB_LOCK_SECONDS * 2**waited
            connection.set_busy_handler(busy_handler(patience))
            if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]:
                return True
            time.sleep(_SCRUB_PAUSE_SECONDS)
        return False
    finally:
        connection.set_busy_handler(busy_handler(LOCK_WAIT_SECONDS))
