"""DuckDB, by an exact scan, which needs no extension."""

import json
import re
from collections.abc import Sequence

import duckdb
from duckdb import DuckDBPyConnection

from .vector_store import VECTOR, FileStore, Matches, Row, quoted


class DuckdbBackend(FileStore[DuckDBPyConnection]):
    kind = "duckdb"
    suffix = ".duckdb"
    residue = "vectors stay in the file's blocks until it reuses them"

    def _connect(self) -> DuckDBPyConnection:
        return duckdb.connect(self.path, config={"autoinstall_known_extensions": False})

    def _width(self, client: DuckDBPyConnection) -> int | None:
        sql = "SELECT column_name, data_type FROM duckdb_columns() WHERE lower(table_name) = ? AND NOT internal"
        columns = dict(client.execute(sql, [self.collection.lower()]).fetchall())
        if columns and VECTOR not in columns:
            raise self._not_ours()
        return int(re.sub(r"\D", "", columns[VECTOR])) if columns else None

    def _create(self, client: DuckDBPyConnection, width: int) -> None:
        client.execute(f'CREATE TABLE "{self.collection}" (space TEXT, memory TEXT, ref TEXT, {VECTOR} FLOAT[{width}])')

    def _drop(self, client: DuckDBPyConnection) -> None:
        client.execute(f'DROP TABLE IF EXISTS "{self.collection}"')

    def _upsert(self, client: DuckDBPyConnection, rows: Sequence[Row]) -> None:
        # A vector goes as text, because the driver converts a list one number at a time.
        client.execute(
            f'INSERT INTO "{self.collection}" VALUES {", ".join(["(?, ?, ?, ?)"] * len(rows))}',
            [value for row in rows for value in (row.space, row.memory, row.ref, json.dumps(row.vector))],
        )

    def _delete(self, client: DuckDBPyConnection, space: str, memories: Sequence[str]) -> None:
        client.execute(f'DELETE FROM "{self.collection}" WHERE memory IN ({quoted(memories)})')

    def _nearest(self, client: DuckDBPyConnection, space: str, vector: list[float], limit: int) -> Matches:
        return client.execute(
            f"SELECT ref, array_cosine_similarity({VECTOR}, ?::FLOAT[{len(vector)}]) AS cosine "
            f'FROM "{self.collection}" WHERE space = ? ORDER BY cosine DESC LIMIT ?',
            [json.dumps(vector), space, limit],
        ).fetchall()
