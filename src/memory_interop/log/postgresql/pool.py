"""A connection pool that reconnects after a server restart.

Unlike psycopg's pool it has no background thread, so it survives a fork and can report why a connection failed.
"""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable

from ...model.errors import IncompatibleStore, StoreUnavailable
from ..protocol import T
from . import schema
from .address import Address
from .connection import Connection, Disconnected, WorkerLost

_RETRY_SECONDS = 0.1
_OUTAGE_GAP_SECONDS = 15  # longer than an attempt to reach a silent worker


class Pool:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._closed = False
        self._down_since: float | None = None
        self._outages: dict[str, tuple[float, float]] = {}  # when each worker was first and last found down
        self._all: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._idle: list[Connection] = []
        self._free = threading.Semaphore(address.pool_size)
        self.identity = ""
        self.has_citus = False
        _pools.add(self)
        self._attempt(lambda _: None)

    def using(self, work: Callable[[Connection], T], retry_for: float | None = None) -> T:
        """Runs `work` with a connection, and again with a new one if that is lost.

        It retries until `reconnect_timeout` after the outage began, or for `retry_for` seconds if that is later. After
        that each call retries only once, so that calls do not pile up. Each worker of a cluster has its own outages.
        """
        started, retried, worker = time.monotonic(), False, None
        while True:
            try:
                result = self._attempt(work)
                self._down_since = None
                if worker is not None:
                    self._outages.pop(worker, None)
                return result
            except Disconnected as error:
                now = time.monotonic()
                if isinstance(error, WorkerLost):
                    since = self._note_outage(worker := error.worker, now)
                else:
                    self._drain()  # the idle connections are probably dead too
                    since = self._down_since = self._down_since or now
                deadline = max(since + self._address.reconnect_timeout, started + (retry_for or 0))
                if retried and now >= deadline:
                    raise
                time.sleep(_RETRY_SECONDS if retried else 0)
                retried = True

    def close(self) -> None:
        self._closed = True
        self._drain()

    def after_fork(self) -> None:
        for connection in list(self._all):
            connection.disown()
        self._idle, self._free = [], threading.Semaphore(self._address.pool_size)

    def _note_outage(self, worker: str, now: float) -> float:
        """Returns when it began. Other workers' answers say nothing of this one, so it is over when failures stop."""
        since, last = self._outages.get(worker, (now, now))
        if now - last > max(self._address.reconnect_timeout, _OUTAGE_GAP_SECONDS):
            since = now
        self._outages[worker] = since, now
        return since

    def _attempt(self, work: Callable[[Connection], T]) -> T:
        if self._closed:
            raise StoreUnavailable(f"The store at {self._address.name} is closed. Open a new MemoryStore.")
        if not self._free.acquire(timeout=schema.LOCK_WAIT_SECONDS):
            raise StoreUnavailable(
                f"All {self._address.pool_size} connections to {self._address.name} are busy. "
                "Try again, or raise ?pool_size= in the location."
            )
        try:
            connection = self._take_idle() or self._connect()
            try:
                return work(connection)
            finally:
                self._give(connection)
        finally:
            self._free.release()

    def _give(self, connection: Connection) -> None:
        if connection.is_usable and connection.in_transaction:
            with contextlib.suppress(StoreUnavailable):
                connection.rows("ROLLBACK")
        if connection.is_usable and not connection.in_transaction:
            self._idle.append(connection)
        else:
            connection.close()
        if self._closed:
            self._drain()

    def _connect(self) -> Connection:
        connection = Connection(self._address)
        self._all.add(connection)
        try:
            for_workers = schema.configure(connection, self._address)
            if not self.identity:
                schema.migrate(connection, self._address)
            identity = schema.read_identity(connection, self._address)
            if identity is None or self.identity not in ("", identity):
                raise IncompatibleStore(
                    f"{self._address.name} no longer holds the store that was opened. Open a new MemoryStore."
                )
            if for_workers:  # not for a migration, in which one worker may idle for long while another works
                connection.pass_to_workers(for_workers)
        except BaseException:
            connection.close()
            raise
        self.identity, self.has_citus = identity, connection.has_citus
        return connection

    def _drain(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def _after_fork() -> None:
    for pool in _pools:
        pool.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
