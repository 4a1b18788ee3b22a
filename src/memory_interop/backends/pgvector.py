"""PostgreSQL with the pgvector extension, 0.8 or later."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import psycopg
from pgvector import Vector

from .vector_store import VECTOR, DatabaseStore, Fields, Matches, Row, Slot

Connection = psycopg.Connection[tuple[Any, ...]]

_MAX_INDEXED_WIDTH = 2000


class PgvectorBackend(DatabaseStore[Connection]):
    kind = "pgvector"
    residue = "vectors stay in dead rows until a VACUUM, and in the write-ahead log"
    is_serial = True  # a transaction has the one connection to itself

    @classmethod
    def beside(cls, location: Any) -> dict[str, Any]:
        if not (isinstance(location, str) and location.startswith(("postgresql://", "postgres://"))):
            return {}
        server, _, query = location.partition("?")
        # A log's location has options of its own too. "ssl" is one that libpq knows only in URLs.
        known = {"ssl", *(option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults())}
        kept = "&".join(option for option in query.split("&") if option.partition("=")[0] in known)
        return {"url": f"{server}?{kept}" if kept else server}

    def _connect(self) -> Connection:
        return psycopg.connect(
            self.url,
            autocommit=True,
            prepare_threshold=None,  # the best plan depends on the size of the space
            connect_timeout=math.ceil(self.timeout),
            tcp_user_timeout=int(self.timeout * 1000),
        )

    def _width(self, client: Connection) -> int | None:
        exists, width = client.execute(
            "SELECT t IS NOT NULL, (SELECT atttypmod FROM pg_attribute WHERE attrelid = t AND attname = %s) "
            "FROM to_regclass(%s) t",
            (VECTOR, f'"{self.collection}"'),
        ).fetchall()[0]
        if exists and width is None:
            raise self._not_ours()
        return int(width) if exists else None

    def _create(self, client: Connection, width: int) -> None:
        with client.transaction():
            client.execute("CREATE EXTENSION IF NOT EXISTS vector")
            client.execute(
                f'CREATE TABLE "{self.collection}" (space text, memory text, passage integer, ref text NOT NULL, '
                f"{VECTOR} vector({width}) NOT NULL, PRIMARY KEY (space, memory, passage))"
            )
            if width <= _MAX_INDEXED_WIDTH:
                client.execute(f'CREATE INDEX ON "{self.collection}" USING hnsw ({VECTOR} vector_cosine_ops)')

    def _drop(self, client: Connection) -> None:
        client.execute(f'DROP TABLE IF EXISTS "{self.collection}"')

    def _upsert(self, client: Connection, rows: Sequence[Row]) -> None:
        with client.transaction():
            client.cursor().executemany(
                f'INSERT INTO "{self.collection}" VALUES (%s, %s, %s, %s, %s::vector) '
                f"ON CONFLICT (space, memory, passage) DO UPDATE SET ref = excluded.ref, {VECTOR} = excluded.{VECTOR}",
                # In one order, or two feeders could deadlock.
                [(*row[:4], Vector(row.vector).to_text()) for row in sorted(rows)],
            )

    def _delete(self, client: Connection, space: str, memories: Sequence[str]) -> None:
        client.execute(f'DELETE FROM "{self.collection}" WHERE space = %s AND memory = ANY(%s)', (space, memories))

    def _fetch(self, client: Connection, space: str, slots: Sequence[Slot]) -> Iterable[Fields]:
        rows = client.execute(
            f'SELECT memory, ref FROM "{self.collection}" '
            "WHERE space = %s AND (memory, passage) IN (SELECT * FROM unnest(%s::text[], %s::integer[]))",
            (space, [slot.memory for slot in slots], [slot.passage for slot in slots]),
        )
        return [{"memory": memory, "ref": ref} for memory, ref in rows]

    def _listed(self, client: Connection, space: str, width: int, limit: int) -> Iterable[str]:
        sql = f'SELECT ref FROM "{self.collection}" WHERE space = %s LIMIT %s'
        return [ref for (ref,) in client.execute(sql, (space, limit))]

    def _nearest(self, client: Connection, space: str, vector: list[float], limit: int) -> Matches:
        with client.transaction():
            # Without it, the index stops at 40 rows, of whichever spaces they are.
            client.execute("SET LOCAL hnsw.iterative_scan = relaxed_order")
            rows = client.execute(
                f'SELECT ref, {VECTOR} <=> %s::vector AS distance FROM "{self.collection}" '
                "WHERE space = %s ORDER BY distance LIMIT %s",
                (Vector(vector).to_text(), space, limit),
            ).fetchall()
        return [(ref, 1 - distance) for ref, distance in sorted(rows, key=lambda row: row[1])]
