"""Scans, written as reader.py explains.

Each table of a statement has its own `space = ?`, even where a join implies it, so that Citus asks only one shard.
"""

from collections.abc import Sequence
from typing import Any

from ...model.records import Record
from ..protocol import Scan
from ..scans import EVENT_COLUMNS, SqlScans, best_index, order_by, starts_with, to_versions
from .schema import AGENT_PREFIX

NAMES = ", ".join(EVENT_COLUMNS)
AGENT, GIVEN_AGENT = AGENT_PREFIX.format("agent_id"), AGENT_PREFIX.format("?")
OF_MEMORY = "created > 0 AND created BETWEEN {0} AND {0}"
_STATE = (
    "SELECT l.current AS state_current, l.current_until AS state_until FROM events l "
    f"WHERE l.space = ? AND {OF_MEMORY.format('e.created')} AND l.position <= ? "
    "ORDER BY l.created DESC, l.position DESC LIMIT 1"
)
_SORT_COLUMNS = {"created": ("created",), "updated": ("position",), "key": ("key", AGENT, "agent_id")}
_INDEX_COLUMNS = {
    None: ("position",),
    "events_by_memory": ("created", "position"),
    "events_by_key": ("key", AGENT),
    "events_by_session": ("session_id", "created"),
    "events_by_text": ("text_digest", "created"),
}


class PostgresqlScans(SqlScans):
    def scan(self, space: str, scan: Scan, after: Sequence[Any] | None, limit: int) -> list[Record]:
        source, parameters = self._current_versions(space, scan, after)
        columns = tuple(column.replace(AGENT, "agent_prefix") for column in _SORT_COLUMNS[scan.order])
        if (index := best_index(scan)) in ("events_by_session", "events_by_text"):
            columns = (_INDEX_COLUMNS[index][0], *columns)  # it has one value, but the planner cannot know that
        sql = f"SELECT {NAMES}, state_until {source} ORDER BY {order_by(columns, scan)} LIMIT ?"
        return to_versions(space, self.page(sql, (*parameters, limit)))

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
            slots, values = (f"?, {GIVEN_AGENT}, ?", (*after, after[1])) if scan.order == "key" else ("?", after)
            require(f"({', '.join(_SORT_COLUMNS[scan.order])}) {'<' if scan.descending else '>'} ({slots})", *values)
        versions = (
            f"SELECT *, {AGENT} AS agent_prefix FROM events WHERE {' AND '.join(conditions)} "
            f"ORDER BY {order_by(_INDEX_COLUMNS[index], scan)}"
        )
        source = (
            f"FROM ({versions}) e CROSS JOIN LATERAL ({_STATE}) s "
            "WHERE state_current = position AND (state_until IS NULL OR state_until > ?)"
        )
        parameters += (space, scan.at.position, scan.at.time)
        if scan.expiring_by is not None:
            source += " AND state_until <= ?"
            parameters.append(scan.expiring_by)
        return source, parameters
