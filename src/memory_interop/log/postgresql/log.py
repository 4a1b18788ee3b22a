"""The log in PostgreSQL: transactions that survive a lost connection, and polling for new events."""

import os
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...model.errors import MemoryInteropError, StoreUnavailable
from ...model.results import Residue
from ...model.times import Moment
from .. import checksums
from ..protocol import Derived, Head, Shrinkage, T
from ..sql import HEAD_COLUMNS, SqlLog, SqlTransaction
from . import cluster, compaction
from .address import parse_address
from .connection import BEGIN, Connection, Disconnected, Statement, WorkerLost
from .pool import Pool
from .reader import PostgresqlReader

_POLL_SECONDS = 0.025
# Derived data can be rebuilt, so skip the fsync, and do not keep a search waiting for the lock.
_DERIVED_SETTINGS = ("synchronous_commit = off", "lock_timeout = '2s'")
_COMMIT_ATTEMPTS = 3
_LOCK = f"SELECT {HEAD_COLUMNS}, tableoid, pg_current_xact_id()::text FROM spaces WHERE space = ? FOR UPDATE"
# Changes nothing. Citus holds a shard in place for a transaction that writes, but not for one that only locks a row.
_HOLD_SHARD = "UPDATE spaces SET position = position WHERE space = ? AND position < 0"
# It names the space so as to run on the worker that gave out the id.
_STATUS = "SELECT pg_xact_status(x) FROM spaces, CAST(? AS xid8) x WHERE space = ? AND x < pg_current_xact_id()"
_HEADS = "SELECT space, position, recorded_at FROM spaces WHERE space = ANY(?)"
_CREATE = f"INSERT INTO spaces (space, {HEAD_COLUMNS}) VALUES (?, 0, 0, 0, '', ?) ON CONFLICT DO NOTHING"


class PostgresqlTransaction(PostgresqlReader, SqlTransaction):
    """Exclusive access to one space, by a lock on its row in `spaces`.

    A statement whose result is not needed is queued, and sent with the next query or the commit.
    """

    def __init__(self, space: str, connection: Connection, settings: Sequence[str] = ()) -> None:
        super().__init__(space)
        self._connection = connection
        self._unsent: list[Statement] = []
        lock = (_LOCK, (space,))
        start = [BEGIN, *((f"SET LOCAL {setting}", ()) for setting in settings)]
        rows = connection.run([*start, (_HOLD_SHARD, (space,)), lock] if connection.has_citus else [*start, lock])
        rows = rows or connection.run([(_CREATE, (space, checksums.of_row(space, *Head()))), lock])
        *head, self._table, self._id = rows[0]
        self._head = checksums.checked_head(space, head)
        self._has_written = False

    def execute(self, sql: str, parameters: Sequence[Any]) -> None:
        self._unsent.append((sql, parameters))
        self._has_written |= not sql.startswith("SELECT")

    def rows(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        self.execute(sql, parameters)
        statements, self._unsent = self._unsent, []
        return self._connection.run(statements)

    def save_derived(self, name: str, entries: Sequence[Derived], seen: int) -> bool:
        # After a failover, they may have been made from events that are lost.
        is_lost = self.head(self.space).position < max((entry.last for entry in entries), default=0) <= seen
        return not is_lost and super().save_derived(name, entries, seen)

    def commit(self) -> None:
        self.finish()
        # With no writes, roll back: committing the row lock would cost an fsync.
        self.rows("COMMIT" if self._has_written else "ROLLBACK", ())

    def was_committed(self, connection: Connection) -> bool:
        """Finds out, on another connection, whether a commit whose reply was lost took effect."""
        assert self.last_appended is not None
        # Once the lock is ours again, the old session has ended one way or the other.
        later = PostgresqlTransaction(self.space, connection)
        # Check both: a crash can reuse a transaction id, and another writer can store an equal record.
        stored = later.fetch(self.space, [self.last_appended.position])
        if not (stored and stored[0].is_same_event(self.last_appended)):
            return False
        if later._table != self._table:  # the shard has moved, to a worker that knows nothing of the id
            return True
        return connection.rows(_STATUS, (self._id, self.space)) == [("committed",)]


class _ProcessState:
    """State shared by the threads of one process. A forked child makes its own."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.lock = threading.Lock()
        self.space_locks: weakref.WeakValueDictionary[str, threading.Lock] = weakref.WeakValueDictionary()
        self.awaited = Counter[str]()
        self.positions: dict[str, int] = {}
        self.next_poll = 0.0


class PostgresqlLog(PostgresqlReader, SqlLog):
    """Safe for many threads, processes and machines. Writers to different spaces share no lock."""

    is_local = False

    def __init__(self, location: str) -> None:
        self._address = parse_address(location)
        self._pool = Pool(self._address)
        self._process = _ProcessState()
        self.name = self._address.name
        self.identity = self._pool.identity

    def rows(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        return self._pool.using(lambda connection: connection.rows(sql, parameters))

    def transact(self, space: str, work: Callable[[SqlTransaction], T]) -> T:
        # Threads queue here, without a connection, so one busy space cannot take the whole pool from the others.
        shared = self._shared()
        with shared.lock:
            lock = shared.space_locks.setdefault(space, threading.Lock())
        with lock:
            return self._commit(space, work)

    def wait(self, space: str, after: int, timeout: float) -> None:
        # NOTIFY would make every commit in the database queue for one lock. One look polls for all who wait here.
        deadline, shared = time.monotonic() + timeout, self._shared()
        # Refresh the shared position too: the last poll may be from before a failover.
        shared.positions[space] = position = self.head(space).position
        if position > after:
            return
        with shared.lock:
            shared.awaited[space] += 1
        try:
            while 0 <= shared.positions.get(space, 0) <= after and (left := deadline - time.monotonic()) > 0:
                time.sleep(min(left, _POLL_SECONDS))
                self._poll(shared)
        finally:
            with shared.lock:
                shared.awaited -= Counter([space])

    def heads(self, spaces: Sequence[str]) -> dict[str, Moment]:
        """Where each space ends, as a hint for those who wait. It takes a round trip for each worker.

        A space whose worker is down gets the position -1 at once. So only its own readers go on to meet the outage.
        """

        def look(shards: list[list[str]], connection: Connection) -> list[Any]:
            try:
                return connection.run([(_HEADS, (names,)) for names in shards], wanted=len(shards))
            except WorkerLost:
                return [(space, -1, 0) for names in shards for space in names]

        heads, workers = dict.fromkeys(spaces, Moment(0, 0)), [[list(spaces)]]
        if self._pool.has_citus:
            workers = self._pool.using(lambda connection: cluster.by_worker_and_shard(connection, spaces))
        for shards in workers:
            heads.update((space, Moment(*head)) for space, *head in self._pool.using(partial(look, shards)))
        return heads

    def check(self) -> str | None:
        """Describes the cluster, if there is one. Raises `StoreUnavailable` with all that is amiss in it."""
        if not (self._pool.has_citus and self._pool.using(cluster.is_installed)):
            return None
        layout = self._on_cluster(lambda connection: cluster.checked_layout(connection, self._address))
        return str(layout or "not distributed, so it is all on the coordinator: see `memory-interop distribute`")

    def server_time(self) -> int:
        """The server's clock in microseconds. The store uses it, so that a writer's wrong clock does no harm."""
        return int(self.rows("SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint)", ())[0][0])

    def scrub(self, space: str) -> list[str]:
        reason = (
            "PostgreSQL keeps the old rows in its table and index files until a vacuum reuses their room "
            "(VACUUM FULL rewrites them now), and in its write-ahead log, standbys and backups until those go."
        )
        residues: list[str] = [Residue(f"{self.name}: {reason}", "unavoidable", self.name, reason)]
        try:
            if not self._on_cluster(lambda connection: cluster.has_old_rows(connection, self._address)):
                return residues
            reason = "The coordinator still has the rows from before distribution. Run `memory-interop distribute`."
        except MemoryInteropError:  # the erasure is committed, and needs its receipt
            reason = (
                "The coordinator could not be asked for rows from before distribution. Run `memory-interop doctor`."
            )
        return [*residues, Residue(f"{self.name}: {reason}", "log", self.name, reason)]

    def shrink(self) -> Shrinkage:
        return compaction.shrink(self._address)

    def save_derived(self, space: str, name: str, entries: Sequence[Derived], seen: int) -> bool:
        return self._commit(space, lambda transaction: transaction.save_derived(name, entries, seen), _DERIVED_SETTINGS)

    def close(self) -> None:
        self._pool.close()

    def _shared(self) -> _ProcessState:
        if self._process.pid != os.getpid():
            self._process = _ProcessState()
        return self._process

    def _on_cluster(self, work: Callable[[Connection], T]) -> T | None:
        """Runs `work` only if the store is distributed."""
        if not self._pool.has_citus:
            return None
        return self._pool.using(lambda each: work(each) if cluster.is_distributed(each, self._address) else None)

    def _poll(self, shared: _ProcessState) -> None:
        with shared.lock:
            if time.monotonic() < shared.next_poll:
                return
            shared.next_poll, spaces = time.monotonic() + _POLL_SECONDS, list(shared.awaited)
        shared.positions = {space: head.position for space, head in self.heads(spaces).items()}

    def _commit(self, space: str, work: Callable[[SqlTransaction], T], settings: Sequence[str] = ()) -> T:
        def attempt(connection: Connection) -> tuple[T, PostgresqlTransaction | None]:
            """Also returns the transaction, if the connection was lost before the answer to its commit."""
            transaction = PostgresqlTransaction(space, connection, settings)
            result = work(transaction)
            try:
                transaction.commit()
            except Disconnected:
                if transaction.last_appended:  # any other write can safely be made twice
                    return result, transaction
                raise
            return result, None

        for _ in range(_COMMIT_ATTEMPTS):
            result, in_doubt = self._pool.using(attempt)
            if in_doubt is None or self._was_committed(in_doubt):
                return result
        raise StoreUnavailable(
            f"The connection to {self.name} was lost at each attempt to commit. Nothing was stored. "
            "See the server's log."
        )

    def _was_committed(self, transaction: PostgresqlTransaction) -> bool:
        try:
            return self._pool.using(transaction.was_committed, retry_for=self._address.reconnect_timeout)
        except MemoryInteropError as error:
            raise StoreUnavailable(
                f"The write may or may not be stored: the connection was lost during its commit. {error} "
                "Then read it back, or repeat it if it has an idempotency_key."
            ) from None
