"""The SQL that lists and counts current versions.

A scan walks an index from one memory to the next, with a seek for each. So it costs the same however many versions a
memory has had. The statements here name their parameters, as in `:space`.
"""

import functools
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ..model.checks import MAX_INTEGER
from ..model.records import Record
from .checksums import checked_event
from .protocol import Scan

INDEXES = ""
"""What format 2 adds for scans."""

EVENT_COLUMNS = (*Record._fields, "checksum")
SELECTED = ", ".join(f"e.{name}" for name in EVENT_COLUMNS)
LEADING_COLUMNS = {"events_by_session": "session_id", "events_by_text": "text_digest"}

Values = dict[str, Any]

_SORT_COLUMNS = {"created": ("e.created",), "updated": ("e.position",), "key": ("e.key", "e.agent_id")}
_PARAMETER = re.compile(r":(\w+)")
_FIRST_STRETCH = 256
_LARGE_BYTES = 8 * 1024 * 1024
_STATE = (
    "s.rowid = (SELECT rowid FROM events INDEXED BY events_by_memory "
    "WHERE space = :space AND created = {} AND position <= :upto ORDER BY position DESC LIMIT 1)"
)


class SqlScans(ABC):
    """Written for SQLite, whose planner has no statistics. `e` is a version, and `s` its memory's last record."""

    @abstractmethod
    def rows(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        """Runs one statement and returns all its rows."""

    def page(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        """Like `rows`, but a dialect may return only the first records, to bound their total size."""
        return self.rows(sql, parameters)

    def scan(self, space: str, scan: Scan, after: Sequence[Any] | None, limit: int) -> list[Record]:
        index, values = _best_index(scan), _values(space, scan) | {"limit": limit}
        conditions = self._conditions(scan, after, values)
        if scan.order == "updated" and index == "events_by_memory":
            found = self._by_position(scan, after, conditions, values)
            if found is not None:
                return found
        is_in_order = scan.order == ("key" if index == "events_by_key" else "created")
        walk = self._walk(index, scan, after if is_in_order else None, values)
        # To ask for the order that the walk has anyway would make it run to its end.
        order = "" if is_in_order else f"ORDER BY {order_by(_SORT_COLUMNS[scan.order], scan)}"
        source = self._walked(index, scan)
        return self._versions(f"{walk} SELECT {SELECTED}, s.current_until {source} {conditions} {order}", values)

    def count(self, space: str, scan: Scan) -> int:
        index, values = _best_index(scan), _values(space, scan)
        walk, conditions = self._walk(index, scan, None, values), self._conditions(scan, None, values)
        return self._number(f"{walk} SELECT count(*) {self._walked(index, scan)} {conditions}", values)

    def _by_position(
        self, scan: Scan, after: Sequence[Any] | None, conditions: str, values: Values
    ) -> list[Record] | None:
        """Reads ever longer stretches of the log. None once the space proves to have fewer memories than one has."""
        upto, length = scan.at.position, max(_FIRST_STRETCH, 2 * min(values["limit"], scan.at.position))
        start = min(after[0], upto + 1) if after else upto + 1 if scan.descending else 0
        source, order = self._stretch(scan), order_by(["e.position"], scan)
        while True:
            low, high = (start - length, start - 1) if scan.descending else (start + 1, min(upto, start + length))
            sql = f"SELECT {SELECTED}, s.current_until {source} {conditions} ORDER BY {order}"
            found = self._versions(sql, values | {"low": low, "high": high})
            # A page that is half full is worth returning, but a run of nearly empty ones would read the whole log.
            is_worth_it = 2 * len(found) >= values["limit"] or sum(len(r.body or b"") for r in found) > _LARGE_BYTES
            if is_worth_it or (low <= 1 if scan.descending else high == upto):
                return found
            walk = self._walk("events_by_memory", Scan(scan.at), None, values)
            sql = f"{walk} SELECT count(*) FROM (SELECT 1 FROM walk LIMIT :most) seen"
            if self._number(sql, values | {"most": length}) < length:
                return None
            length *= 4

    def _walk(self, index: str, scan: Scan, after: Sequence[Any] | None, values: Values) -> str:
        """Defines `walk`, which has a row for each memory that the index has in the scan's range, in its order."""
        # A memory's only record is judged on the way, which costs less than to stop at it.
        wanted = " AND ".join(self._among(column, names, values) for column, names in _named(scan))
        stops = f"AND (created <> position OR {wanted})" if wanted else ""
        if index == "events_by_key":
            low, high = _key_range(scan)
            near, far = (high, low) if scan.descending else (low, high)
            starts = [tuple(after)] if after else []
            starts += [] if near is None else [(near, "")]
            if starts:  # one bound on each side, or a planner may seek to the wrong one
                values["start_key"], values["start_agent"] = min(starts) if scan.descending else max(starts)
            values["end_key"] = far
            within = "key IS NOT NULL" if far is None else f"key {'>=' if scan.descending else '<'} :end_key"
            keys = self._keys(scan, f"{within} {stops}", bool(starts))
            return f"WITH RECURSIVE walk AS ({keys})"
        end = min(scan.at.position + 1, after[0] if after else MAX_INTEGER)
        values["start"] = end if scan.descending else after[0] if after else 0
        first, following = (
            self._next_memory(index, scan, f"created {beyond(scan)} {previous} {stops}")
            for previous in (":start", "w.created")
        )
        return (
            f"WITH RECURSIVE walk (created) AS (SELECT ({first}) "
            f"UNION ALL SELECT ({following}) FROM walk w WHERE w.created <= :upto)"
        )

    def _next_memory(self, index: str, scan: Scan, condition: str) -> str:
        within = f"AND {column} = :{column}" if (column := LEADING_COLUMNS.get(index)) else ""
        return (
            f"SELECT created FROM events INDEXED BY {index} WHERE space = :space {within} "
            f"AND {condition} ORDER BY {order_by(['created'], scan)} LIMIT 1"
        )

    def _keys(self, scan: Scan, within: str, has_start: bool) -> str:
        """The walk by key and agent."""

        def first(condition: str) -> str:
            return (
                f"SELECT rowid FROM events INDEXED BY events_by_key WHERE space = :space AND {within} {condition} "
                f"ORDER BY {order_by(['key', 'agent_id'], scan)} LIMIT 1"
            )

        start = f"AND (key, agent_id) {beyond(scan)}= (:start_key, :start_agent)" if has_start else ""
        # Without the position, SQLite would step over each of the memory's entries.
        last = 0 if scan.descending else MAX_INTEGER
        following = f"AND (key, agent_id, position) {beyond(scan)} (+w.key, +w.agent_id, {last})"
        return (
            f"SELECT key, agent_id, created FROM events WHERE rowid = ({first(start)}) UNION ALL "
            f"SELECT n.key, n.agent_id, n.created FROM walk w CROSS JOIN events n WHERE n.rowid = ({first(following)})"
        )

    def _walked(self, index: str, scan: Scan) -> str:
        """The FROM and WHERE clauses that give the walk's current versions, in its order."""
        return (
            f"FROM walk w CROSS JOIN events s CROSS JOIN events e WHERE {_STATE.format('w.created')} "
            "AND e.rowid = CASE s.current WHEN s.position THEN s.rowid "
            "ELSE (SELECT rowid FROM events WHERE space = :space AND position = s.current) END"
        )

    def _stretch(self, scan: Scan) -> str:
        """The same for the current versions at the positions `:low` to `:high`."""
        return (
            "FROM events e CROSS JOIN events s WHERE e.space = :space AND e.position BETWEEN :low AND :high "
            f"AND e.current = e.position AND {_STATE.format('e.created')} AND s.current = e.position"
        )

    def _among(self, column: str, names: Sequence[str], values: Values) -> str:
        slots = {f"{column}_{place}": name for place, name in enumerate(names)}
        values.update(slots)
        return f"{column} IN ({', '.join(f':{slot}' for slot in slots)})"

    def _conditions(self, scan: Scan, after: Sequence[Any] | None, values: Values) -> str:
        """An index has a memory if any version of it fits, so the current one is judged again."""
        conditions = ["AND e.key IS NOT NULL AND (s.current_until IS NULL OR s.current_until > :now)"]
        conditions += [
            f"e.{name} = :{name}" for name in ("key", "session_id", "text_digest") if values[name] is not None
        ]
        if scan.expiring_by is not None:
            conditions.append("s.current_until <= :expiring_by")
        conditions += [f"e.{self._among(column, names, values)}" for column, names in _named(scan)]
        if scan.key_prefix:
            values["prefix"], values["past_prefix"] = scan.key_prefix, (past := _past(scan.key_prefix))
            conditions.append("e.key >= :prefix" if past is None else "e.key >= :prefix AND e.key < :past_prefix")
        if after is not None:
            slots = {f"after_{place}": value for place, value in enumerate(after)}
            values.update(slots)
            conditions.append(f"({', '.join(_SORT_COLUMNS[scan.order])}) {beyond(scan)} (:{', :'.join(slots)})")
        return " AND ".join(conditions)

    def _versions(self, sql: str, values: Values) -> list[Record]:
        """Runs a query with one more column than an event's: the version's expiry at the scan's moment."""
        versions = []
        for row in self.page(*_bound(f"{sql} LIMIT :limit", values)):
            record = checked_event(values["space"], row[:-1])
            versions.append(record if record.expires_at == row[-1] else record._replace(expires_at=row[-1]))
        return versions

    def _number(self, sql: str, values: Values) -> int:
        return int(self.rows(*_bound(sql, values))[0][0])


def beyond(scan: Scan) -> str:
    return "<" if scan.descending else ">"


def order_by(columns: Sequence[str], scan: Scan) -> str:
    return ", ".join(f"{column} DESC" if scan.descending else column for column in columns)


def placeholders(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))


def starts_with(column: str, prefix: str) -> tuple[str, list[str]]:
    """A prefix test as a range and its bounds. Unlike LIKE, it can use an index and needs no escaping."""
    past = _past(prefix)
    return (f"{column} >= ?", [prefix]) if past is None else (f"{column} >= ? AND {column} < ?", [prefix, past])


def _past(prefix: str) -> str | None:
    """The first text after all that start with `prefix`, if there is one."""
    stem = prefix.rstrip(chr(sys.maxunicode))
    if not stem:
        return None
    return stem[:-1] + chr(0xE000 if stem[-1] == "\ud7ff" else ord(stem[-1]) + 1)  # surrogates are not characters


def _key_range(scan: Scan) -> tuple[str | None, str | None]:
    """The scan's keys are from the first up to, but without, the second."""
    if scan.key is not None:
        return scan.key, f"{scan.key}\x01"
    return (scan.key_prefix, _past(scan.key_prefix)) if scan.key_prefix else (None, None)


def _named(scan: Scan) -> list[tuple[str, Sequence[str]]]:
    named = ("agent_id", scan.agent_ids), ("kind", scan.kinds)
    return [(column, names) for column, names in named if names is not None]


def _best_index(scan: Scan) -> str:
    if scan.text_digest is not None:
        return "events_by_text"
    if scan.key is not None or scan.key_prefix:
        return "events_by_key"
    if scan.session_id is not None:
        return "events_by_session"
    return "events_by_key" if scan.order == "key" else "events_by_memory"


def _values(space: str, scan: Scan) -> Values:
    return {
        "space": space,
        "upto": scan.at.position,
        "now": scan.at.time,
        "key": scan.key,
        "session_id": scan.session_id,
        "text_digest": scan.text_digest,
        "expiring_by": scan.expiring_by,
    }


def _bound(sql: str, values: Values) -> tuple[str, list[Any]]:
    statement, names = _positional(sql)
    return statement, [values[name] for name in names]


@functools.lru_cache(maxsize=256)
def _positional(sql: str) -> tuple[str, list[str]]:
    return _PARAMETER.sub("?", sql), _PARAMETER.findall(sql)
