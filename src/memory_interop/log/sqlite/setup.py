"""Opening and closing a SQLite file: creation, the format check, migrations, integrity checks and recovery."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import apsw

from ...model.errors import StoreUnavailable
from .. import sql
from ..protocol import check_format
from . import ack
from .connection import (
    CHECKSUM_BYTES,
    FAILURES,
    IN_MEMORY,
    LOCK_WAIT_SECONDS,
    abandon_on_error,
    busy_handler,
    connect,
    damaged,
    is_damage,
    jitter,
    not_ours,
    size_of,
    translate,
)

_APPLICATION_ID = int.from_bytes(b"MemI")
_TYPES = {"text": "TEXT", "int": "INTEGER", "bytes": "BLOB", "compact": "WITHOUT ROWID"}
_ALONE_WAIT_SECONDS = 10.0


def open_file(path: str) -> tuple[apsw.Connection, frozenset[str]]:
    """A connection to a store in the present format, and the names of its tables that were found damaged."""
    if path != IN_MEMORY:
        _create_file(path)
        _repair_foreign_checkpoint(path)
    deadline, may_rewrite = time.monotonic() + _ALONE_WAIT_SECONDS, True
    while True:
        with abandon_on_error(connect(path)) as connection:
            is_new = _format(connection, path) == 0
            if is_new:
                connection.reserve_bytes("main", 0 if path == IN_MEMORY else CHECKSUM_BYTES)
                _migrate(connection, path)
            _use_wal(connection)
            if has_state(connection):
                return connection, _checked(connection, path, is_new)
            if connection.readonly("main") or not may_rewrite:
                if any(sql.MIGRATIONS[_format(connection, path) :]):  # an empty step changes nothing that is read
                    _migrate(connection, path)
                return connection, _damaged_tables(connection)
        connection.close()
        try:
            may_rewrite = _add_checksums(path)
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise StoreUnavailable(
                    f"The store at {path} is in an older format, and another program has it open. "
                    "Stop that program, and open the store again to upgrade it."
                ) from None
            time.sleep(jitter(0.001, 0.05))


def close_file(path: str, has_written: bool) -> None:
    """Cleans up after a pool's last connection has closed. If it fails, the next pool to close tries again."""
    if os.path.exists(f"{path}-wal") or not (has_written or os.path.exists(f"{path}-ack")):
        return  # SQLite removes the -wal file with the last connection of any process
    with contextlib.suppress(StoreUnavailable, *FAILURES), _exclusive(path) as connection:
        if os.path.exists(f"{path}-ack"):
            ack.check_nothing_lost(connection, path)
        ack.release(connection, path)


def recover_file(path: str) -> int | None:
    """Accepts the store in its present state. Returns how many acknowledged events it lacks, or None if unknown."""
    real = os.path.realpath(path)
    try:
        with _exclusive(real, checked=False) as connection:
            if not (_format(connection, real) and has_state(connection)):
                return 0
            lost = ack.lost_events(connection, real)
            ack.release(connection, real, seal=_renew_checksums(connection))
            return lost
    except apsw.BusyError:
        raise StoreUnavailable(f"Another program has the store at {path} open. Stop it, and try again.") from None
    except FAILURES as error:
        raise translate(error, path) from error


def is_older(file: Path) -> bool:
    """Whether opening the file would upgrade it. This writes nothing, and returns False if it cannot be read."""
    address, flags = f"{file.as_uri()}?immutable=1", apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    with contextlib.suppress(*FAILURES), contextlib.closing(apsw.Connection(address, flags)) as connection:
        return 0 < int(connection.pragma("user_version")) < len(sql.MIGRATIONS)
    return False


def has_state(connection: apsw.Connection) -> bool:
    """Whether it has the `file_state` table, which only files with page checksums have."""
    return bool(connection.execute("SELECT count(*) FROM sqlite_schema WHERE name = 'file_state'").get)


@contextlib.contextmanager
def _exclusive(path: str, *, checked: bool = True) -> Iterator[apsw.Connection]:
    """The only connection to the file. Raises BusyError if there is another."""
    with abandon_on_error(connect(path, alone=True, checked=checked)) as connection:
        yield connection
    connection.close()


def _create_file(path: str) -> None:
    wal_size, size = size_of(f"{path}-wal"), size_of(path)
    if wal_size and size == 0:  # SQLite would delete the rest, and start a new store
        raise damaged(path)
    if size is None:
        for folder in reversed([folder for folder in Path(path).parents if not folder.exists()]):
            folder.mkdir(0o700, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            Path(path).touch(0o600, exist_ok=False)


def _format(connection: apsw.Connection, path: str) -> int:
    application, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchall()[0]
    assert isinstance(version, int)
    # SQLite takes a file of one byte for an empty database.
    stub = not tables and size_of(path) == 1
    if application != _APPLICATION_ID and (application or version or tables or stub):
        raise not_ours(path)
    return check_format(path, version, len(sql.MIGRATIONS))


def _migrate(connection: apsw.Connection, path: str) -> None:
    """All pending steps in one transaction, whose lock keeps other processes from running them too."""
    if _format(connection, path) == len(sql.MIGRATIONS):
        return
    connection.execute("BEGIN IMMEDIATE")
    version = _format(connection, path)
    for step in sql.MIGRATIONS[version:]:
        connection.execute(step.format(**_TYPES))
    if version == 0:
        connection.execute("INSERT INTO store (identity) VALUES (?)", (os.urandom(16).hex(),))
        if path == IN_MEMORY or _has_checksums(connection):
            connection.execute(ack.STATE_TABLE)
        if path != IN_MEMORY and connection.pragma("journal_mode") != "wal":
            with contextlib.suppress(OSError):  # an empty file may have been there before
                os.chmod(path, 0o600)
            for suffix in ack.SIDE_FILES:  # left by a deleted store, and perhaps still open elsewhere
                Path(path + suffix).unlink(missing_ok=True)
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {len(sql.MIGRATIONS)}")
    connection.execute("COMMIT")


def _use_wal(connection: apsw.Connection) -> None:
    if connection.readonly("main"):
        return
    retry, attempt = busy_handler(LOCK_WAIT_SECONDS), 0
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except apsw.BusyError:  # this statement does not call the busy handler
            if not retry(attempt):
                raise
            attempt += 1


def _checked(connection: apsw.Connection, path: str, is_new: bool) -> frozenset[str]:
    if path == IN_MEMORY:
        return frozenset()
    if not _has_checksums(connection):  # the byte of the header that turns them on has changed
        raise damaged(path)
    ack.check_nothing_lost(connection, path)
    # Checksums cannot detect a misplaced or stale page, so a copied file gets a full integrity check.
    if not (is_new or ack.is_sealed(connection, path)) and (tables := _damaged_tables(connection)):
        return tables
    _migrate(connection, path)
    return frozenset()


def _add_checksums(path: str) -> bool:
    """Rewrites a file of format 1 with page checksums. Each step is atomic, and an interrupted upgrade resumes.

    It locks the file and raises the format first, since an older release would write pages with no checksum. A damaged
    file is left unchanged, so that the damage gets no valid checksums, and the result is False.
    """
    with _exclusive(path) as connection:
        if not has_state(connection):
            if _damaged_tables(connection):
                return False
            _migrate(connection, path)
            _rewrite(connection)
            connection.execute(f"BEGIN; {ack.STATE_TABLE}; COMMIT")
            ack.release(connection, path)
    return True


def _repair_foreign_checkpoint(path: str) -> None:
    """Renews the checksums after another SQLite program, even a reader, closed last and checkpointed without them."""
    if not os.path.exists(f"{path}-ack") or os.path.exists(f"{path}-shm") or size_of(f"{path}-wal"):
        return
    if not (os.access(path, os.W_OK) and os.access(Path(path).parent, os.W_OK)):
        return
    with contextlib.suppress(apsw.BusyError), _exclusive(path, checked=False) as connection:
        if _format(connection, path) and has_state(connection):
            ack.check_nothing_lost(connection, path)
            if ack.is_in_use(connection, path):
                ack.release(connection, path, seal=_renew_checksums(connection))


def _renew_checksums(connection: apsw.Connection) -> bool:
    """Returns whether the file is intact. `connection` must be exclusive, with checksum verification off."""
    connection.pragma("checksum_verification", "ON")
    if not _damaged_tables(connection):
        return True
    connection.pragma("checksum_verification", "OFF")
    if _damaged_tables(connection):
        return False
    _rewrite(connection)
    return True


def _rewrite(connection: apsw.Connection) -> None:
    connection.reserve_bytes("main", CHECKSUM_BYTES)
    # VACUUM first builds a whole copy, which need not fit in memory.
    connection.execute("PRAGMA temp_store = FILE; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _has_checksums(connection: apsw.Connection) -> bool:
    return connection.reserve_bytes("main") == CHECKSUM_BYTES


def _damaged_tables(connection: apsw.Connection) -> frozenset[str]:
    """Checks the integrity of the whole file. Damage outside any table is reported as `sqlite_schema`."""

    def passes(check: str) -> bool:
        try:
            return connection.execute(f"PRAGMA integrity_check({check})").fetchall() == [("ok",)]
        except FAILURES as error:
            if is_damage(error):
                return False
            raise

    if passes("1"):
        return frozenset()
    tables = connection.execute("SELECT name, quote(name) FROM sqlite_schema WHERE type = 'table'").fetchall()
    return frozenset([str(name) for name, quoted in tables if not passes(str(quoted))] or ["sqlite_schema"])
