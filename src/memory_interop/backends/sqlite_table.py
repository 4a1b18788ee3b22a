"""The base class of the vector stores that keep their rows in a SQLite file."""

import re

import apsw

from .vector_store import VECTOR, FileStore


class SqliteTable(FileStore[apsw.Connection]):
    """Removed rows are overwritten, and with a rollback journal no copy of them outlives the commit."""

    def _connect(self) -> apsw.Connection:
        connection = apsw.Connection(self.path)
        connection.set_busy_timeout(int(self.timeout * 1000))
        connection.execute("PRAGMA secure_delete = ON").fetchall()
        connection.transaction_mode = "IMMEDIATE"
        return connection

    def _width(self, client: apsw.Connection) -> int | None:
        sql = "SELECT sql FROM sqlite_schema WHERE name = ? COLLATE NOCASE"
        for (definition,) in client.execute(sql, (self.collection,)).fetchall():
            if column := re.search(rf"{VECTOR} \w+[\[(](\d+)", str(definition)):
                return int(column[1])
            raise self._not_ours()
        return None

    def _drop(self, client: apsw.Connection) -> None:
        client.execute(f'DROP TABLE IF EXISTS "{self.collection}"')
