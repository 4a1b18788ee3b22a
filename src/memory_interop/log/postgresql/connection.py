"""One connection, on which any number of statements take one round trip.

It drives libpq's pipeline through `psycopg.pq`: psycopg's cursors cost more than the server's work on a small write.
"""

import contextlib
import functools
import itertools
import math
import os
import re
import selectors
import time
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import psycopg
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer

from ...model.errors import StoreUnavailable
from .address import Address

Statement: TypeAlias = tuple[str, Sequence[Any]]

BEGIN: Statement = ("BEGIN ISOLATION LEVEL READ COMMITTED", ())
COMMIT: Statement = ("COMMIT", ())

_MAX_PREPARED = 256
_SILENCE_SECONDS = 300
_LOOK_SECONDS = 0.05
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # these hold no descriptor across a fork
# By SQLSTATE, or by its class.
_FIXES = {
    "25006": "Point the location at the primary server.",
    "42501": "Grant the role that right.",
    "42P01": "The store's tables are gone. Restore a backup.",
    "53100": "Free some disk space on the server and try again.",
    "55P03": "Another process has held this space's lock too long. Try again, or stop that process.",
    "XX": "The database may be damaged. Restore a backup.",
}
# What Citus reports when a worker is lost or stopping, or a shard has just moved. A failed commit is its XX000.
_PASSING_ON_CITUS = ("08", "57P", "25P03", "40P01", "42P01", "XX000")


class Disconnected(StoreUnavailable):
    """The server is unreachable or the connection was lost. Any statement that was sent may or may not have run."""


class WorkerLost(Disconnected):
    """The same, between a Citus coordinator and a worker. `worker` is its host and port, if the error names them."""

    worker = ""


class Connection:
    def __init__(self, address: Address) -> None:
        self._name = address.name
        try:
            self._driver = psycopg.connect(**address.libpq, autocommit=True)
        except psycopg.Error as error:
            problem = _one_line(error)
        else:
            self._libpq = self._driver.pgconn
            self._libpq.enter_pipeline_mode()
            self._socket = self._libpq.socket
            self._selector = _Selector()
            self._selector.register(self._socket, selectors.EVENT_READ)
            self._values = Transformer(self._driver)
            self._prepared: dict[str, bytes] = {}
            self._numbers = itertools.count()
            self._room = 0  # for prepared statements, once the session is known to be ours
            self._each_transaction: list[Statement] = []
            self._needs_block = False
            self._patience: float = _SILENCE_SECONDS
            self.has_citus = False  # whether the server has loaded it
            self._in_step = True  # every answer has been read
            return
        # Raised out here, with no context: the driver's error holds the password.
        raise Disconnected(f"Cannot connect to {self._name}: {problem}. Check the location, and that the server is up.")

    @property
    def is_usable(self) -> bool:
        return self._in_step and not self._driver.closed

    @property
    def in_transaction(self) -> bool:
        return self._libpq.transaction_status != pq.TransactionStatus.IDLE

    def apply(self, settings: str) -> None:
        """Applies `settings`, a SELECT of `set_config` calls with {local} as their last argument.

        Behind a pooler, each transaction may run in a different session, shared with other stores. The settings are
        then sent at the start of every transaction, and no statement is kept prepared.
        """
        # A pooler reports a made-up process id when a client connects.
        if self.rows("SELECT pg_backend_pid()") == [(self._libpq.backend_pid,)]:
            self.rows(settings.format(local="false"))
            self._room = _MAX_PREPARED
        else:
            self._each_transaction = [(settings.format(local="true"), ())]

    def pass_to_workers(self, settings: dict[str, str]) -> None:
        """Citus passes on only a SET LOCAL in a transaction block. So from now on, each round trip is in one."""
        self._each_transaction += [(f"SET LOCAL {name} = '{value}'", ()) for name, value in settings.items()]
        self._needs_block = True

    @contextlib.contextmanager
    def patiently(self) -> Iterator[None]:
        """For statements whose time grows with the store. Keepalives still notice a server that vanishes."""
        self._patience = math.inf
        try:
            yield
        finally:
            self._patience = _SILENCE_SECONDS

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self.run([(sql, parameters)])

    def run(self, statements: Sequence[Statement], wanted: int = 1) -> list[Any]:
        """Runs the statements in one round trip, and returns the rows of the last `wanted` of them."""
        is_wrapped = False
        if self._each_transaction and not self.in_transaction:
            if statements[0] == BEGIN:
                statements = [BEGIN, *self._each_transaction, *statements[1:]]
            elif is_wrapped := self._needs_block:
                statements = [BEGIN, *self._each_transaction, *statements, COMMIT]
            else:  # without a BEGIN, the statements of one round trip are one transaction
                statements = [*self._each_transaction, *statements]
        self._in_step, self._heard_at = False, time.monotonic()
        try:
            preparing = self._send(statements)
            results = self._receive()
        except psycopg.OperationalError as error:
            raise self._lost(_one_line(error)) from None
        self._in_step = True
        for sql, result in zip(preparing, results, strict=True):
            if result.status in (pq.ExecStatus.FATAL_ERROR, pq.ExecStatus.PIPELINE_ABORTED):
                self._prepared.pop(sql, None)
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise self._failure(result)
        if is_wrapped or wanted > 1:
            results = [result for sql, result in zip(preparing, results, strict=True) if not sql]
            del results[len(results) - is_wrapped :]
        rows: list[Any] = []
        for result in results[-wanted:]:
            if result.ntuples:
                self._values.set_pgresult(result)
                rows += self._values.load_rows(0, result.ntuples, tuple)
                self._values.set_pgresult(None)
        return rows

    def close(self) -> None:
        self._driver.close()

    def disown(self) -> None:
        """In a forked child, closes the socket without telling the server, so that the parent's session continues."""
        if not self._driver.closed:
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), self._socket, inheritable=False)
            self._driver.close()

    def _send(self, statements: Sequence[Statement]) -> list[str]:
        """For each answer to come, the statement that it prepares, or ''."""
        preparing = []
        for sql, parameters in statements:
            name = self._prepared.get(sql)
            if name is None:
                name = b""  # the unnamed statement, which lasts until the next
                if len(self._prepared) < self._room:
                    name = self._prepared[sql] = b"s%d" % next(self._numbers)
                self._libpq.send_prepare(name, _numbered(sql))
                preparing.append(sql)
            formats = [PyFormat.BINARY if type(value) is bytes else PyFormat.TEXT for value in parameters]
            values = self._values.dump_sequence(parameters, formats)
            self._libpq.send_query_prepared(name, values, self._values.formats, pq.Format.BINARY)
            preparing.append("")
        self._libpq.pipeline_sync()
        while self._libpq.flush():
            self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            self._wait()
            self._selector.modify(self._socket, selectors.EVENT_READ)
        return preparing

    def _receive(self) -> list[pq.abc.PGresult]:
        results: list[pq.abc.PGresult] = []
        while True:
            while self._libpq.is_busy():
                self._wait()
            result = self._libpq.get_result()
            if result is None:
                if self._libpq.status != pq.ConnStatus.OK:
                    raise self._lost("the connection was closed")
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                return results
            else:
                results.append(result)

    def _wait(self) -> None:
        # Not one long wait: TLS may hold the end of an answer, of which the socket gives no sign.
        if self._selector.select(_LOOK_SECONDS):
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > self._patience:
            raise self._lost(f"no answer for {_SILENCE_SECONDS} seconds")
        self._libpq.consume_input()

    def _lost(self, problem: str) -> Disconnected:
        self._in_step = False
        return Disconnected(f"Lost the connection to {self._name}: {problem}. Check that the server is up.")

    def _failure(self, result: pq.abc.PGresult) -> StoreUnavailable:
        # Only the first line of the server's error: its detail may quote a memory.
        state, problem, severity = (
            (result.error_field(field) or b"").decode(errors="replace")
            for field in (
                pq.DiagnosticField.SQLSTATE,
                pq.DiagnosticField.MESSAGE_PRIMARY,
                pq.DiagnosticField.SEVERITY_NONLOCALIZED,
            )
        )
        if severity != "ERROR" or not state:
            return self._lost(problem)
        if state in ("25006", "42P01"):  # a new connection may find the new primary, and checks which store it has
            self._in_step = False
        if self.has_citus and state.startswith(_PASSING_ON_CITUS):
            lost = WorkerLost(
                f"Cannot use the cluster at {self._name}: {problem.partition(chr(10))[0].rstrip('.')}. "
                "Check that its workers are up: `memory-interop doctor` names any that is not."
            )
            lost.worker = found[0] if (found := re.search(r"[^\s@]+:\d+", problem)) else ""
            return lost
        fix = _FIXES.get(state) or _FIXES.get(state[:2], "See the server's log.")
        return StoreUnavailable(f"Cannot use the store at {self._name}: {problem}. {fix}")


@functools.lru_cache(maxsize=_MAX_PREPARED)
def _numbered(sql: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()


def _one_line(error: Exception) -> str:
    return str(error).partition("\n")[0].removeprefix("connection failed: ").rstrip(".")
