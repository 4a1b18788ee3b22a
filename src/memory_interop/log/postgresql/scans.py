"""Scans, written as reader.py explains.

Each table of a statement has its own `space = ?`, even where a join implies it, so that Citus asks only one shard.
Each join is lateral and has a limit, so it can only be a nested loop, which keeps the walk's order.
"""

from collections.abc import Sequence

from ..protocol import Scan
from ..scans import EVENT_COLUMNS, LEADING_COLUMNS, SqlScans, Values, beyond, order_by
from .schema import AGENT_PREFIX

NAMES = ", ".join(EVENT_COLUMNS)
AGENT, GIVEN_AGENT = AGENT_PREFIX.format("agent_id"), AGENT_PREFIX.format("?")
OF_MEMORY = "created > 0 AND created BETWEEN {0} AND {0}"


class PostgresqlScans(SqlScans):
    def _next_memory(self, index: str, scan: Scan, condition: str) -> str:
        within, columns = "created > 0", ["created"]
        if column := LEADING_COLUMNS.get(index):
            within, columns = f"{column} BETWEEN :{column} AND :{column}", [column, "created"]
        return (
            f"SELECT created FROM events WHERE space = :space AND {within} "
            f"AND {condition} ORDER BY {order_by(columns, scan)} LIMIT 1"
        )

    def _keys(self, scan: Scan, within: str, has_start: bool) -> str:
        def first(condition: str) -> str:
            return (
                f"SELECT key, {AGENT} AS prefix FROM events WHERE space = :space AND {within} {condition} "
                f"ORDER BY {order_by(['key', AGENT], scan)} LIMIT 1"
            )

        start = f"AND (key, {AGENT}) {beyond(scan)}= (:start_key, {AGENT_PREFIX.format(':start_agent')})"
        following = first(f"AND (key, {AGENT}) {beyond(scan)} (w.key, w.prefix)")
        return (
            f"({first(start if has_start else '')}) UNION ALL SELECT n.* FROM walk w CROSS JOIN LATERAL ({following}) n"
        )

    def _walked(self, index: str, scan: Scan) -> str:
        memories, created = "walk w", "w.created"
        if index == "events_by_key":
            # The index has only the start of a long name, which several agents may share.
            is_whole = AGENT_PREFIX.format("w.prefix || '.'") + " <> w.prefix"
            entries = (
                f"SELECT agent_id, created FROM events WHERE space = :space AND key = w.key "
                f"AND {AGENT} BETWEEN w.prefix AND w.prefix ORDER BY {AGENT} LIMIT CASE WHEN {is_whole} THEN 1 END"
            )
            agents = (
                f"SELECT DISTINCT agent_id, created FROM ({entries}) entries ORDER BY {order_by(['agent_id'], scan)}"
            )
            memories, created = f"walk w CROSS JOIN LATERAL ({agents}) m", "m.created"
        earlier = "SELECT * FROM events WHERE space = :space AND position = s.current AND s.current <> s.position"
        version = f"SELECT s.* WHERE s.current = s.position UNION ALL {earlier} LIMIT 1"
        return f"FROM {memories} {_state(created)} CROSS JOIN LATERAL ({version}) e WHERE s.current > 0"

    def _stretch(self, scan: Scan) -> str:
        versions = (
            "SELECT * FROM events WHERE space = :space AND position BETWEEN :low AND :high AND current = position "
            f"ORDER BY {order_by(['position'], scan)} OFFSET 0"
        )
        return f"FROM ({versions}) e {_state('e.created')} WHERE s.current = e.position"

    def _among(self, column: str, names: Sequence[str], values: Values) -> str:
        values[column] = list(names)
        return f"{column} = ANY(:{column})"


def _state(created: str) -> str:
    return (
        f"CROSS JOIN LATERAL (SELECT * FROM events WHERE space = :space "
        f"AND {OF_MEMORY.format(created)} AND position <= :upto ORDER BY created DESC, position DESC LIMIT 1) s"
    )
