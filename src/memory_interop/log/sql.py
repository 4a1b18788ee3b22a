"""The tables and statements that every SQL log shares. Parameters are written as `?`."""

import json
from abc import abstractmethod
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from ..model.checks import MAX_INTEGER
from ..model.records import BLANK, Record, split_marks
from . import checksums
from .checksums import checked_event, checked_head, checked_read
from .protocol import Damaged, Derived, Head, ReadRecord, T
from .scans import EVENT_COLUMNS, INDEXES, SELECTED, SqlScans, placeholders, starts_with

# A released step is never edited. A dialect fills in {text}, which must sort by code point, {int} and {bytes}.
MIGRATIONS = (
    """
    CREATE TABLE store (identity {text} NOT NULL);
    CREATE TABLE spaces (
        space {text} PRIMARY KEY, position {int} NOT NULL, recorded_at {int} NOT NULL,
        last_erasure {int} NOT NULL, secret {bytes} NOT NULL, checksum {int} NOT NULL
    );
    CREATE TABLE events (
        space {text} NOT NULL, position {int} NOT NULL, operation {text} NOT NULL, recorded_at {int} NOT NULL,
        id {text} NOT NULL, agent_id {text} NOT NULL, actor {text} NOT NULL, version {int} NOT NULL,
        key {text}, kind {text}, session_id {text}, text_digest {int}, valid_from {int}, expires_at {int},
        created {int} NOT NULL, created_at {int} NOT NULL, last_version {int} NOT NULL, born {int} NOT NULL,
        current {int} NOT NULL, replaced {int} NOT NULL, current_from {int}, current_until {int},
        checksum {int} NOT NULL, marks {bytes} NOT NULL, body {bytes},
        PRIMARY KEY (space, position)
    );
    CREATE INDEX events_by_memory ON events (space, created, position);
    CREATE INDEX events_by_key ON events (space, key, agent_id, position) WHERE key IS NOT NULL;
    CREATE INDEX events_by_session ON events (space, session_id, created) WHERE session_id IS NOT NULL;
    CREATE INDEX events_by_text ON events (space, text_digest, created) WHERE text_digest IS NOT NULL;
    CREATE TABLE marks (
        space {text} NOT NULL, mark {bytes} NOT NULL, position {int} NOT NULL, PRIMARY KEY (space, mark, position)
    ) {compact};
    CREATE TABLE derived (
        space {text} NOT NULL, name {text} NOT NULL, first {int} NOT NULL, last {int} NOT NULL, data {bytes} NOT NULL,
        PRIMARY KEY (space, name, first)
    );
    CREATE TABLE reads (
        space {text} NOT NULL, id {text} NOT NULL, recorded_at {int} NOT NULL, agent_id {text} NOT NULL,
        memories {text} NOT NULL, checksum {int} NOT NULL, body {bytes} NOT NULL, PRIMARY KEY (space, id)
    );
    CREATE INDEX reads_by_agent ON reads (space, agent_id, id);
    CREATE TABLE shown (
        space {text} NOT NULL, memory {int} NOT NULL, id {text} NOT NULL, PRIMARY KEY (space, memory, id)
    ) {compact}
    """,
    # Format 2 adds redaction events, which a reader of format 1 would ignore.
    INDEXES,
)

PAGE_BYTES = 32 * 1024 * 1024
BODY_COLUMN = Record._fields.index("body")
READ_COLUMNS = (*ReadRecord._fields, "checksum")
HEAD_COLUMNS = ", ".join((*Head._fields, "checksum"))

_SELECT = f"SELECT {SELECTED} FROM events e WHERE e.space = ?"
_LAST = "AND e.position <= ? ORDER BY e.position DESC LIMIT 1"
_LATEST_BY_KEY = f"{_SELECT} AND e.agent_id = ? AND e.key = ? {_LAST}"
_LATEST_BY_CREATED = f"{_SELECT} AND e.created = ? {_LAST}"
_INSERT = f"INSERT INTO events (space, {', '.join(EVENT_COLUMNS)}) VALUES (?{', ?' * len(EVENT_COLUMNS)})"
_OVERWRITE = (
    f"UPDATE events SET {', '.join(f'{name} = ?' for name in BLANK)}, checksum = ? WHERE space = ? AND position = ?"
)
_HEAD = f"SELECT {HEAD_COLUMNS} FROM spaces WHERE space = ?"
_POSITIONS_PER_STATEMENT = 500


class SqlReader(SqlScans):
    """The reads of `LogReader` and `Log`, tuned for SQLite. Another dialect overrides those that it plans badly."""

    def records(self, sql: str, space: str, *parameters: Any) -> list[Record]:
        """Runs a query for events, whose first parameter is the space."""
        return [checked_event(space, row) for row in self.rows(sql, (space, *parameters))]

    def head(self, space: str) -> Head:
        rows = self.rows(_HEAD, (space,))
        return checked_head(space, rows[0]) if rows else Head()

    def read(self, space: str, after: int, limit: int) -> list[Record]:
        sql = f"{_SELECT} AND e.position > ? ORDER BY e.position LIMIT ?"
        records = [checked_event(space, row) for row in self.page(sql, (space, after, limit))]
        if not records:  # the end of the space, unless the next event is missing or was just committed
            return self.fetch(space, [after + 1]) if limit and after < self.head(space).position else []
        for position, record in enumerate(records, after + 1):
            if record.position != position:
                raise _missing(space, position)
        return records

    def fetch(self, space: str, positions: Sequence[int]) -> list[Record]:
        records = self.records_at(space, positions)
        if len(records) < len(positions):
            head = self.head(space).position
            records = self.records_at(space, positions)  # again: some may have been committed since the first read
            if lost := {p for p in positions if 0 < p <= head} - {record.position for record in records}:
                raise _missing(space, min(lost))
        return records

    def records_at(self, space: str, positions: Sequence[int]) -> list[Record]:
        ordered, records = sorted(positions), list[Record]()
        for start in range(0, len(ordered), _POSITIONS_PER_STATEMENT):
            part = ordered[start : start + _POSITIONS_PER_STATEMENT]
            sql = f"{_SELECT} AND e.position IN ({placeholders(part)}) ORDER BY e.position"
            records += self.records(sql, space, *part)
        return records

    def latest(self, space: str, memory: tuple[str, str] | int, upto: int = MAX_INTEGER) -> Record | None:
        if isinstance(memory, int):
            rows = self.rows(_LATEST_BY_CREATED, (space, memory, upto))
        else:
            rows = self.rows(_LATEST_BY_KEY, (space, *memory, upto))
        return checked_event(space, rows[0]) if rows else None

    def trail(self, space: str, created: int, after: int = 0, limit: int = MAX_INTEGER) -> list[Record]:
        sql = (
            f"SELECT {SELECTED} FROM events e INDEXED BY events_by_memory "
            "WHERE e.space = ? AND e.created = ? AND e.position > ? ORDER BY e.position LIMIT ?"
        )
        return self.records(sql, space, created, after, limit)

    def in_session(self, space: str, session_id: str) -> list[int]:
        # As a range and in this order, it leaves every planner one index to choose.
        sql = (
            "SELECT created FROM events WHERE space = ? AND session_id IS NOT NULL AND session_id BETWEEN ? AND ? "
            "ORDER BY session_id, created"
        )
        return list(dict.fromkeys(created for (created,) in self.rows(sql, (space, session_id, session_id))))

    def marked(self, space: str, mark: bytes) -> list[Record]:
        sql = (
            f"SELECT {SELECTED} FROM marks m CROSS JOIN events e "
            "WHERE m.space = ? AND m.mark = ? AND e.space = m.space AND e.position = m.position ORDER BY m.position"
        )
        return self.records(sql, space, mark)

    def reads(self, space: str, agent_id: str | None, memory: int | None, after: str, limit: int) -> list[ReadRecord]:
        source, order, parameters = "reads r WHERE r.space = ?", "r.id", list[Any]([space])
        if memory is not None:
            source = "shown s CROSS JOIN reads r WHERE s.space = ? AND s.memory = ? AND r.space = s.space"
            source, order, parameters = f"{source} AND r.id = s.id", "s.id", [space, memory]
        if agent_id is not None:
            source += " AND r.agent_id = ?"
            parameters.append(agent_id)
        columns = ", ".join(f"r.{name}" for name in READ_COLUMNS)
        sql = f"SELECT {columns} FROM {source} AND {order} > ? ORDER BY {order} LIMIT ?"
        return [checked_read(space, row) for row in self.rows(sql, (*parameters, after, limit))]

    def spaces(self, prefix: str) -> list[str]:
        condition, parameters = starts_with("space", prefix)
        sql = f"SELECT space FROM spaces WHERE position > 0 AND {condition} ORDER BY space"
        return [row[0] for row in self.rows(sql, parameters)]

    def load_derived(self, space: str, name: str, first: int, last: int) -> list[tuple[int, int, bytes]]:
        sql = (
            "SELECT first, last, data FROM derived "
            "WHERE space = ? AND name = ? AND first BETWEEN ? AND ? ORDER BY first"
        )
        return self.rows(sql, (space, name, first, last))

    def load_derived_at(self, space: str, name: str, firsts: Sequence[int]) -> list[tuple[int, int, bytes]]:
        """`load_derived` for scattered, ascending positions, in one statement."""
        sql = (
            "SELECT first, last, data FROM json_each(?) p CROSS JOIN derived "
            "WHERE space = ? AND name = ? AND first = p.value"
        )
        return sorted(self.rows(sql, (json.dumps(firsts), space, name)), key=itemgetter(0))

    def derived_names(self, space: str) -> list[str]:
        names = [""]
        # One index seek per name, where DISTINCT would read every entry.
        sql = "SELECT name FROM derived WHERE space = ? AND name > ? ORDER BY name LIMIT 1"
        while rows := self.rows(sql, (space, names[-1])):
            if not isinstance(name := rows[0][0], str) or name <= names[-1]:
                raise Damaged(f"The index of {space!r} is damaged. Copy the store to a new one, or restore a backup.")
            names.append(name)
        return names[1:]


class SqlTransaction(SqlReader):
    """The writes. A dialect opens it with exclusive access to `space`, and commits after `finish`."""

    def __init__(self, space: str) -> None:
        self.space = space
        self._head: Head | None = None
        self._derived_names: list[str] | None = None
        self.last_appended: Record | None = None

    def execute(self, sql: str, parameters: Sequence[Any]) -> None:
        """Runs a statement whose result is not needed, so a dialect may send it with the next one."""
        self.rows(sql, parameters)

    def head(self, space: str) -> Head:
        if space != self.space:
            return super().head(space)
        if self._head is None:
            self._head = super().head(space)
        return self._head

    def append(self, record: Record, secret: bytes) -> None:
        self.execute(_INSERT, (self.space, *record, checksums.of_event(self.space, record)))
        for mark in set(split_marks(record.marks)) if record.marks else ():
            self.execute(
                "INSERT INTO marks (space, mark, position) VALUES (?, ?, ?)", (self.space, mark, record.position)
            )
        head = self.head(self.space)
        last_erasure = record.position if record.changes_the_past else head.last_erasure
        self._head = Head(record.position, record.recorded_at, last_erasure, head.secret or secret)
        self.last_appended = record

    def blank(self, created: int) -> None:
        self.rewrite([record._replace(**BLANK) for record in self.trail(self.space, created)])

    def rewrite(self, records: Sequence[Record]) -> None:
        if self._derived_names is None:
            self._derived_names = self.derived_names(self.space)
        for name in self._derived_names:
            for record in records:
                self.execute(
                    "DELETE FROM derived WHERE space = ? AND name = ? AND last >= ? AND first = "
                    "(SELECT max(first) FROM derived WHERE space = ? AND name = ? AND first <= ?)",
                    (self.space, name, record.position) * 2,
                )
        for created in {record.created for record in records if record.erased}:
            shown = self.rows("SELECT id FROM shown WHERE space = ? AND memory = ?", (self.space, created))
            self.drop_reads([id for (id,) in shown])
        for record in records:
            # Recompute the checksum, since the old one is a hash of the content.
            columns = (*(getattr(record, name) for name in BLANK), checksums.of_event(self.space, record))
            self.execute(_OVERWRITE, (*columns, self.space, record.position))

    def save_derived(self, name: str, entries: Sequence[Derived], seen: int) -> bool:
        if self.head(self.space).last_erasure > seen:
            return False
        self._derived_names = None
        for entry in entries:
            self.execute(
                "INSERT INTO derived (space, name, first, last, data) VALUES (?, ?, ?, ?, ?) "
                "ON CONFLICT (space, name, first) DO UPDATE SET last = excluded.last, data = excluded.data",
                (self.space, name, *entry),
            )
        return True

    def drop_derived(self, name: str) -> None:
        self.execute("DELETE FROM derived WHERE space = ? AND name = ?", (self.space, name))

    def save_reads(self, records: Sequence[ReadRecord], seen: int) -> int | None:
        if self.head(self.space).last_erasure > seen:
            return None
        added = 0
        for record in records:
            columns = (self.space, *record[:3], " ".join(map(str, record.memories)), record.body)
            if self.rows(
                f"INSERT INTO reads (space, {', '.join(READ_COLUMNS)}) VALUES (?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT DO NOTHING RETURNING id",
                (*columns, checksums.of_row(*columns)),
            ):
                added += 1
                for memory in record.memories:
                    row = self.space, memory, record.id
                    self.execute("INSERT INTO shown (space, memory, id) VALUES (?, ?, ?)", row)
        return added

    def drop_reads(self, ids: Sequence[str]) -> None:
        for id in ids:
            for (memories,) in self.rows(
                "DELETE FROM reads WHERE space = ? AND id = ? RETURNING memories", (self.space, id)
            ):
                for memory in map(int, memories.split()):
                    row = self.space, memory, id
                    self.execute("DELETE FROM shown WHERE space = ? AND memory = ? AND id = ?", row)

    def finish(self) -> None:
        """Saves the head, if an append moved it."""
        if self.last_appended:
            columns = (self.space, *self.head(self.space))
            self.execute(
                f"INSERT INTO spaces (space, {HEAD_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (space) DO UPDATE SET position = excluded.position, recorded_at = excluded.recorded_at, "
                "last_erasure = excluded.last_erasure, secret = excluded.secret, checksum = excluded.checksum",
                (*columns, checksums.of_row(*columns)),
            )


class SqlLog(SqlReader):
    """A log whose smaller writes are ordinary transactions."""

    @abstractmethod
    def transact(self, space: str, work: Callable[[SqlTransaction], T]) -> T: ...

    def drop_derived(self, space: str, name: str) -> None:
        self.transact(space, lambda transaction: transaction.drop_derived(name))

    def save_reads(self, space: str, records: Sequence[ReadRecord], seen: int) -> int | None:
        return self.transact(space, lambda transaction: transaction.save_reads(records, seen))

    def drop_reads(self, space: str, ids: Sequence[str]) -> None:
        self.transact(space, lambda transaction: transaction.drop_reads(ids))


def _missing(space: str, position: int) -> Damaged:
    return Damaged(f"The log of {space!r} lacks events from position {position}. Restore a backup.")
