"""The log in PostgreSQL: transactions that survive a lost connection, and polling for new events."""

import os
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ...model.errors import MemoryInteropError, StoreUnavailable
from ...model.results import Residue
from ..protocol import Derived, T
from ..sql import SqlLog, SqlTransaction
from .address import parse_address
from .connection import Connection, Disconnected
from .pool import Pool
from .reader import PostgresqlReader
from .transaction import PostgresqlTransaction

_POLL_SECONDS = 0.025
# Derived data can be rebuilt, so skip the fsync, and do not keep a search waiting for the lock.
_DERIVED_SETTINGS = ("synchronous_commit = off", "lock_timeout = '2s'")
_COMMIT_ATTEMPTS = 3


class _CommitInDoubt(Exception):
    """A commit was sent, and the connection was lost before its answer."""

    def __init__(self, transaction: PostgresqlTransaction, result: Any) -> None:
        self.transaction = transaction
        self.result = result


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
        # NOTIFY would make every commit in the database queue for one lock. One query polls for all who wait here.
        deadline, shared = time.monotonic() + timeout, self._shared()
        # Refresh the shared position too: the last poll may be from before a failover.
        shared.positions[space] = position = self.head(space).position
        if position > after:
            return
        with shared.lock:
            shared.awaited[space] += 1
        try:
            while shared.positions.get(space, 0) <= after and (left := deadline - time.monotonic()) > 0:
                time.sleep(min(left, _POLL_SECONDS))
                self._poll(shared)
        finally:
            with shared.lock:
                shared.awaited -= Counter([space])

    def server_time(self) -> int:
        """The server's clock in microseconds. The store uses it, so that a writer's wrong clock does no harm."""
        return int(self.rows("SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint)", ())[0][0])

    def scrub(self, space: str) -> list[str]:
        reason = (
            "PostgreSQL keeps the old rows in its table and index files until a vacuum reuses their room "
            "(VACUUM FULL rewrites them now), and in its write-ahead log, standbys and backups until those go."
        )
        return [Residue(f"{self.name}: {reason}", "unavoidable", self.name, reason)]

    def save_derived(self, space: str, name: str, entries: Sequence[Derived], seen: int) -> bool:
        return self._commit(space, lambda transaction: transaction.save_derived(name, entries, seen), _DERIVED_SETTINGS)

    def close(self) -> None:
        self._pool.close()

    def _shared(self) -> _ProcessState:
        if self._process.pid != os.getpid():
            self._process = _ProcessState()
        return self._process

    def _poll(self, shared: _ProcessState) -> None:
        with shared.lock:
            if time.monotonic() < shared.next_poll:
                return
            shared.next_poll, spaces = time.monotonic() + _POLL_SECONDS, list(shared.awaited)
        shared.positions = dict(self.rows("SELECT space, position FROM spaces WHERE space = ANY(?)", (spaces,)))

    def _commit(self, space: str, work: Callable[[SqlTransaction], T], settings: Sequence[str] = ()) -> T:
        def attempt(connection: Connection) -> T:
            transaction = PostgresqlTransaction(space, connection, settings)
            result = work(transaction)
            try:
                transaction.commit()
            except Disconnected:
                if transaction.last_appended:  # any other write can safely be made twice
                    raise _CommitInDoubt(transaction, result) from None
                raise
            return result

        for _ in range(_COMMIT_ATTEMPTS):
            try:
                return self._pool.using(attempt)
            except _CommitInDoubt as doubt:
                if self._was_committed(doubt.transaction):
                    return doubt.result  # type: ignore[no-any-return]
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
