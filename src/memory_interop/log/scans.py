"""The SQL that lists and counts current versions."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ..model.records import Record
from .checksums import checked_event
from .protocol import Scan

INDEXES = ""
"""What format 2 adds for scans."""

EVENT_COLUMNS = (*Record._fields, "checksum")
SELECTED = ", ".join(f"e.{name}" for name in EVENT_COLUMNS)
_SORT_COLUMNS = {"created": ("e.created",), "updated": ("e.position",), "key": ("e.key", "e.agent_id")}


class SqlScans(ABC):
    @abstractmethod
    def rows(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        """Runs one statement and returns all its rows."""

    def page(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        """Like `rows`, but a dialect may return only the first records, to bound their total size."""
        return self.rows(sql, parameters)

    def scan(self, space: str, scan: Scan, after: Sequence[Any] | None, limit: int) -> list[Record]:
        source, parameters = self._current_versions(space, scan, after)
        order = order_by(_SORT_COLUMNS[scan.order], scan)
        sql = f"SELECT {SELECTED}, s.current_until {source} ORDER BY {order} LIMIT ?"
        return to_versions(space, self.page(sql, (*parameters, limit)))

    def count(self, space: str, scan: Scan) -> int:
        source, parameters = self._current_versions(space, scan)
        return int(self.rows(f"SELECT count(*) {source}", parameters)[0][0])

    def _current_versions(self, space: str, scan: Scan, after: Sequence[Any] | None = None) -> tuple[str, list[Any]]:
        """The FROM and WHERE clauses of a scan. `e` is a version, and `s` its memory's last record at `scan.at`."""
        conditions = [
            "e.space = ? AND e.current = e.position AND e.key IS NOT NULL AND e.position <= ?",
            "s.space = e.space AND s.position = (SELECT max(l.position) FROM events l "
            "WHERE l.space = e.space AND l.created = e.created AND l.position <= ?)",
            "s.current = e.position AND (s.current_until IS NULL OR s.current_until > ?)",
        ]
        parameters: list[Any] = [space, scan.at.position, scan.at.position, scan.at.time]
        for condition, value in (
            ("e.key = ?", scan.key),
            ("e.session_id = ?", scan.session_id),
            ("e.text_digest = ?", scan.text_digest),
            ("s.current_until <= ?", scan.expiring_by),
        ):
            if value is not None:
                conditions.append(condition)
                parameters.append(value)
        for column, values in (("e.agent_id", scan.agent_ids), ("e.kind", scan.kinds)):
            if values is not None:
                conditions.append(f"{column} IN ({placeholders(values)})" if values else "1 = 0")
                parameters += values
        if scan.key_prefix:
            condition, bounds = starts_with("e.key", scan.key_prefix)
            conditions.append(condition)
            parameters += bounds
        if after is not None:
            columns = _SORT_COLUMNS[scan.order]
            conditions.append(f"({', '.join(columns)}) {'<' if scan.descending else '>'} ({placeholders(columns)})")
            parameters += after
        hint = f"INDEXED BY {index}" if (index := best_index(scan)) else ""  # the planner has no statistics
        return f"FROM events e {hint} CROSS JOIN events s WHERE {' AND '.join(conditions)}", parameters


def to_versions(space: str, rows: Sequence[Any]) -> list[Record]:
    """Makes records from rows with one more column than an event's: the version's expiry at the scan's moment."""
    versions = []
    for row in rows:
        record = checked_event(space, row[:-1])
        versions.append(record if record.expires_at == row[-1] else record._replace(expires_at=row[-1]))
    return versions


def best_index(scan: Scan) -> str | None:
    if scan.text_digest is not None:
        return "events_by_text"
    if scan.key is not None or scan.key_prefix:
        return "events_by_key"
    if scan.session_id is not None:
        return "events_by_session"
    return {"created": "events_by_memory", "key": "events_by_key"}.get(scan.order)


def order_by(columns: Sequence[str], scan: Scan) -> str:
    return ", ".join(f"{column} DESC" if scan.descending else column for column in columns)


def placeholders(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))


def starts_with(column: str, prefix: str) -> tuple[str, list[str]]:
    """A prefix test as a range and its bounds. Unlike LIKE, it can use an index and needs no escaping."""
    stem = prefix.rstrip(chr(sys.maxunicode))
    if not stem:
        return f"{column} >= ?", [prefix]
    following = 0xE000 if stem[-1] == "\ud7ff" else ord(stem[-1]) + 1  # surrogates are not characters
    return f"{column} >= ? AND {column} < ?", [prefix, stem[:-1] + chr(following)]
