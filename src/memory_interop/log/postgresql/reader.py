"""The queries on tables with several indexes, written so that PostgreSQL has only one possible plan for each.

PostgreSQL takes no index hints. When it expects few rows (a new table, or a space missing from its statistics), every
index that starts with the space looks equally good. So sorting is disabled, and each query asks for an order that only
the right index gives. `BETWEEN x AND x` replaces `= x`, which would let the planner drop that column from the order. An
index that other queries must not use is partial, on an always-true condition that only its own queries state.

Each table has its own `space = ?`, even in a join on the space. Without that, Citus asks every shard.
"""

from collections.abc import Sequence
from typing import Any

from ...model.checks import MAX_INTEGER
from ...model.records import Record
from ..checksums import checked_event, checked_read
from ..protocol import ReadRecord
from ..sql import PAGE_BYTES, READ_COLUMNS, SqlReader
from .scans import AGENT, GIVEN_AGENT, NAMES, OF_MEMORY, PostgresqlScans

_SELECT = f"SELECT {NAMES} FROM events WHERE space = ?"
# Before version 17, `position = ANY(...)` may be applied as a filter on the whole space.
_EACH = f"CROSS JOIN LATERAL ({_SELECT} AND position = p.position LIMIT 1) e"
_LATEST_BY_CREATED = (
    f"{_SELECT} AND {OF_MEMORY.format('?')} AND position <= ? ORDER BY created DESC, position DESC LIMIT 1"
)
_LATEST_BY_KEY = (
    f"{_SELECT} AND {AGENT} BETWEEN {GIVEN_AGENT} AND {GIVEN_AGENT} AND agent_id = ? AND key = ? AND position <= ? "
    f"ORDER BY {AGENT} DESC, position DESC LIMIT 1"
)


class PostgresqlReader(PostgresqlScans, SqlReader):
    def page(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        size = "sum(octet_length(body)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
        sized = f"SELECT *, {size} AS size FROM ({sql}) records"
        rows = self.rows(f"SELECT * FROM ({sized}) sized WHERE coalesce(size, 0) <= {PAGE_BYTES}", parameters)
        return [row[:-1] for row in rows]

    def records_at(self, space: str, positions: Sequence[int]) -> list[Record]:
        if not positions:
            return []
        sql = f"SELECT e.* FROM unnest(CAST(? AS bigint[])) p (position) {_EACH}"
        return sorted(checked_event(space, row) for row in self.rows(sql, (list(set(map(int, positions))), space)))

    def latest(self, space: str, memory: tuple[str, str] | int, upto: int = MAX_INTEGER) -> Record | None:
        if isinstance(memory, int):
            records = self.records(_LATEST_BY_CREATED, space, memory, memory, upto)
        else:
            records = self.records(_LATEST_BY_KEY, space, memory[0], memory[0], *memory, upto)
        return records[0] if records else None

    def trail(self, space: str, created: int, after: int = 0, limit: int = MAX_INTEGER) -> list[Record]:
        sql = f"{_SELECT} AND {OF_MEMORY.format('?')} AND position > ? ORDER BY created, position LIMIT ?"
        return self.records(sql, space, created, created, after, limit)

    def marked(self, space: str, mark: bytes) -> list[Record]:
        sql = f"SELECT e.* FROM marks p {_EACH} WHERE p.space = ? AND p.mark = ? ORDER BY p.position"
        return self.records(sql, space, space, mark)

    def load_derived_at(self, space: str, name: str, firsts: Sequence[int]) -> list[tuple[int, int, bytes]]:
        each = "SELECT first, last, data FROM derived WHERE space = ? AND name = ? AND first = p.position LIMIT 1"
        sql = f"SELECT d.* FROM unnest(CAST(? AS bigint[])) p (position) CROSS JOIN LATERAL ({each}) d"
        return sorted(self.rows(sql, (list(firsts), space, name)))

    def reads(self, space: str, agent_id: str | None, memory: int | None, after: str, limit: int) -> list[ReadRecord]:
        source, order, parameters = "reads WHERE space = ?", "id", list[Any]([space])
        if memory is not None:
            shown = "SELECT recorded_at, agent_id, memories, body, checksum FROM reads WHERE space = ? AND id = s.id"
            source = f"shown s CROSS JOIN LATERAL ({shown} LIMIT 1) r WHERE space = ? AND memory = ?"
            parameters += (space, memory)
        if agent_id is not None:
            source += " AND agent_id > '' AND agent_id BETWEEN ? AND ?"
            order = "agent_id, id" if memory is None else order
            parameters += (agent_id, agent_id)
        sql = f"SELECT {', '.join(READ_COLUMNS)} FROM {source} AND id > ? ORDER BY {order} LIMIT ?"
        return [checked_read(space, row) for row in self.rows(sql, (*parameters, after, limit))]
