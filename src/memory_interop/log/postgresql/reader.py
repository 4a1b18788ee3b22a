"""The queries on tables with several indexes, written so that PostgreSQL has only one possible plan for each.

PostgreSQL takes no index hints. When it expects few rows (a new table, or a space missing from its statistics), every
index that starts with the space looks equally good. So sorting is disabled, and each query asks for an order that only
the right index gives. `BETWEEN x AND x` replaces `= x`, which would let the planner drop that column from the order. An
index that other queries must not use is partial, on an always-true condition that only its own queries state.
"""

from collections.abc import Sequence
from typing import Any

from ...model.checks import MAX_INTEGER
from ...model.records import Record
from ..checksums import checked_event, checked_read
from ..protocol import ReadRecord, Scan
from ..sql import EVENT_COLUMNS, PAGE_BYTES, READ_COLUMNS, SqlReader, best_index, order_by, starts_with, to_versions
from .schema import AGENT_PREFIX

_NAMES = ", ".join(EVENT_COLUMNS)
_SELECT = f"SELECT {_NAMES} FROM events WHERE space = ?"
# Before version 17, `position = ANY(...)` may be applied as a filter on the whole space.
_EACH = f"CROSS JOIN LATERAL ({_SELECT} AND position = p.position LIMIT 1) e"
_AGENT, _GIVEN_AGENT = AGENT_PREFIX.format("agent_id"), AGENT_PREFIX.format("?")
_OF_MEMORY = "created > 0 AND created BETWEEN {0} AND {0}"
_LATEST_BY_CREATED = (
    f"{_SELECT} AND {_OF_MEMORY.format('?')} AND position <= ? ORDER BY created DESC, position DESC LIMIT 1"
)
_LATEST_BY_KEY = (
    f"{_SELECT} AND {_AGENT} BETWEEN {_GIVEN_AGENT} AND {_GIVEN_AGENT} AND agent_id = ? AND key = ? AND position <= ? "
    f"ORDER BY {_AGENT} DESC, position DESC LIMIT 1"
)
_STATE = (
    "SELECT l.current AS state_current, l.current_until AS state_until FROM events l "
    f"WHERE l.space = e.space AND {_OF_MEMORY.format('e.created')} AND l.position <= ? "
    "ORDER BY l.created DESC, l.position DESC LIMIT 1"
)
_SORT_COLUMNS = {"created": ("created",), "updated": ("position",), "key": ("key", _AGENT, "agent_id")}
_INDEX_COLUMNS = {
    None: ("position",),
    "events_by_memory": ("created", "position"),
    "events_by_key": ("key", _AGENT),
    "events_by_session": ("session_id", "created"),
    "events_by_text": ("text_digest", "created"),
}


class PostgresqlReader(SqlReader):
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
        sql = f"{_SELECT} AND {_OF_MEMORY.format('?')} AND position > ? ORDER BY created, position LIMIT ?"
        return self.records(sql, space, created, created, after, limit)

    def marked(self, space: str, mark: bytes) -> list[Record]:
        sql = f"SELECT e.* FROM marks p {_EACH} WHERE p.space = ? AND p.mark = ? ORDER BY p.position"
        return self.records(sql, space, space, mark)

    def scan(self, space: str, scan: Scan, after: Sequence[Any] | None, limit: int) -> list[Record]:
        source, parameters = self._current_versions(space, scan, after)
        columns = tuple(column.replace(_AGENT, "agent_prefix") for column in _SORT_COLUMNS[scan.order])
        if (index := best_index(scan)) in ("events_by_session", "events_by_text"):
            columns = (_INDEX_COLUMNS[index][0], *columns)  # it has one value, but the planner cannot know that
        sql = f"SELECT {_NAMES}, state_until {source} ORDER BY {order_by(columns, scan)} LIMIT ?"
        return to_versions(space, self.page(sql, (*parameters, limit)))

    def reads(self, space: str, agent_id: str | None, memory: int | None, after: str, limit: int) -> list[ReadRecord]:
        source, order, parameters = "reads WHERE space = ?", "id", list[Any]([space])
        if memory is not None:
            shown = (
                "SELECT recorded_at, agent_id, memories, body, checksum FROM reads WHERE space = s.space AND id = s.id"
            )
            source = f"shown s CROSS JOIN LATERAL ({shown} LIMIT 1) r WHERE space = ? AND memory = ?"
            parameters.append(memory)
        if agent_id is not None:
            source += " AND agent_id > '' AND agent_id BETWEEN ? AND ?"
            order = "agent_id, id" if memory is None else order
            parameters += (agent_id, agent_id)
        sql = f"SELECT {', '.join(READ_COLUMNS)} FROM {source} AND id > ? ORDER BY {order} LIMIT ?"
        return [checked_read(space, row) for row in self.rows(sql, (*parameters, after, limit))]

    def _current_versions(self, space: str, scan: Scan, after: Sequence[Any] | None = None) -> tuple[str, list[Any]]:
        """The FROM and WHERE clauses of a scan: the matching versions, each with its memory's state at `scan.at`."""
        index = best_index(scan)
        conditions = ["space = ? AND current = position AND key IS NOT NULL AND position <= ?"]
        parameters: list[Any] = [space, scan.at.position]

        def require(condition: str, *values: Any) -> None:
            if None not in values:
                conditions.append(condition)
                parameters.extend(values)

        require("key = ?", scan.key)
        require("session_id BETWEEN ? AND ?", scan.session_id, scan.session_id)
        require("text_digest BETWEEN ? AND ?", scan.text_digest, scan.text_digest)
        for column, names in (("agent_id", scan.agent_ids), ("kind", scan.kinds)):
            require(f"{column} = ANY(?)", None if names is None else list(names))
        if scan.key_prefix:
            condition, bounds = starts_with("key", scan.key_prefix)
            require(condition, *bounds)
        if index == "events_by_memory":
            require("created > 0")
        if after is not None:
            slots, values = (f"?, {_GIVEN_AGENT}, ?", (*after, after[1])) if scan.order == "key" else ("?", after)
            require(f"({', '.join(_SORT_COLUMNS[scan.order])}) {'<' if scan.descending else '>'} ({slots})", *values)
        versions = (
            f"SELECT *, {_AGENT} AS agent_prefix FROM events WHERE {' AND '.join(conditions)} "
            f"ORDER BY {order_by(_INDEX_COLUMNS[index], scan)}"
        )
        source = (
            f"FROM ({versions}) e CROSS JOIN LATERAL ({_STATE}) s "
            "WHERE state_current = position AND (state_until IS NULL OR state_until > ?)"
        )
        parameters += (scan.at.position, scan.at.time)
        if scan.expiring_by is not None:
            source += " AND state_until <= ?"
            parameters.append(scan.expiring_by)
        return source, parameters
