"""Exclusive access to one space, by a lock on its row in `spaces`."""

from collections.abc import Sequence
from typing import Any

from ...model.records import Record
from .. import checksums
from ..protocol import Derived, Head
from ..sql import HEAD_COLUMNS, SqlTransaction
from .connection import BEGIN, Connection, Statement
from .reader import PostgresqlReader

_LOCK = f"SELECT {HEAD_COLUMNS}, pg_current_xact_id()::text FROM spaces WHERE space = ? FOR UPDATE"
_CREATE = f"INSERT INTO spaces (space, {HEAD_COLUMNS}) VALUES (?, 0, 0, 0, '', ?) ON CONFLICT DO NOTHING"


class PostgresqlTransaction(PostgresqlReader, SqlTransaction):
    """A statement whose result is not needed is queued, and sent with the next query or the commit."""

    def __init__(self, space: str, connection: Connection, settings: Sequence[str] = ()) -> None:
        super().__init__(space)
        self._connection = connection
        self._unsent: list[Statement] = []
        self.last_appended: Record | None = None
        lock = (_LOCK, (space,))
        rows = connection.run([BEGIN, *((f"SET LOCAL {setting}", ()) for setting in settings), lock])
        *head, self.id = (rows or connection.run([(_CREATE, (space, checksums.of_row(space, *Head()))), lock]))[0]
        self._head = checksums.checked_head(space, head)
        self._has_written = False

    def execute(self, sql: str, parameters: Sequence[Any]) -> None:
        self._unsent.append((sql, parameters))
        self._has_written |= not sql.startswith("SELECT")

    def rows(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        self.execute(sql, parameters)
        statements, self._unsent = self._unsent, []
        return self._connection.run(statements)

    def append(self, record: Record, secret: bytes) -> None:
        super().append(record, secret)
        self.last_appended = record

    def save_derived(self, name: str, entries: Sequence[Derived], seen: int) -> bool:
        # After a failover, they may have been made from events that are lost.
        is_lost = self.head(self.space).position < max((entry.last for entry in entries), default=0) <= seen
        return not is_lost and super().save_derived(name, entries, seen)

    def commit(self) -> None:
        self.finish()
        # With no writes, roll back: committing the row lock would cost an fsync.
        self.rows("COMMIT" if self._has_written else "ROLLBACK", ())

    def was_committed(self, connection: Connection) -> bool:
        """Finds out, on another connection, whether a commit whose reply was lost took effect."""
        assert self.last_appended is not None
        # Once the lock is ours again, the old session has ended one way or the other.
        later = PostgresqlTransaction(self.space, connection)
        # Check both: a crash can reuse a transaction id, and another writer can store an equal record.
        stored = later.fetch(self.space, [self.last_appended.position])
        if not (stored and stored[0].is_same_event(self.last_appended)):
            return False
        status = "SELECT pg_xact_status(x) FROM CAST(? AS xid8) x WHERE x < pg_current_xact_id()"
        return connection.rows(status, (self.id,)) == [("committed",)]
