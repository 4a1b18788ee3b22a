"""One connection to a SQLite file: its settings, its page checksums and its errors."""

import ctypes
import functools
import os
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw
from apsw import sqlite_extra

from ...model.errors import IncompatibleStore, MemoryInteropError, StoreUnavailable
from ..protocol import Damaged

IN_MEMORY = ":memory:"
LOCK_WAIT_SECONDS = 60.0
CHECKSUM_BYTES = 8  # at the end of each page
FAILURES = (apsw.Error, OSError, UnicodeDecodeError)

# Never ANALYZE: its statistics would keep copies of erased keys.
_PRAGMAS = """
    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
    PRAGMA trusted_schema = OFF; PRAGMA cache_size = -16384; PRAGMA journal_size_limit = 16777216
"""
# Our SQL is valid for our schema, so these errors can only mean a damaged file.
_SIGNS_OF_DAMAGE = (apsw.CorruptError, apsw.SQLError, apsw.ConstraintError, apsw.MismatchError, UnicodeDecodeError)


def connect(path: str, *, alone: bool = False, checked: bool = True) -> apsw.Connection:
    """Opens an existing file. `checked=False` skips the page checksums on reading.

    `alone=True` locks the file exclusively, and raises BusyError at once if another connection has it open.
    """
    if path != IN_MEMORY:
        _load_checksums()
    with abandon_on_error(apsw.Connection(path, apsw.SQLITE_OPEN_READWRITE)) as connection:
        if not checked:
            connection.pragma("checksum_verification", "OFF")
        if alone:
            connection.pragma("locking_mode", "EXCLUSIVE")
        else:
            connection.set_busy_handler(busy_handler(LOCK_WAIT_SECONDS))
        connection.execute(_PRAGMAS).fetchall()
    return connection


@contextmanager
def abandon_on_error(connection: apsw.Connection) -> Iterator[apsw.Connection]:
    """After an error, closes it without a checkpoint, since the -wal file or the database may be the wrong one."""
    try:
        yield connection
    except BaseException:
        with suppress(apsw.ConnectionClosedError):
            connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(bool(size_of(connection.filename_wal))))
            connection.close(True)
        raise


@functools.cache
def _load_checksums() -> None:
    """Makes SQLite's cksumvfs the default VFS of apsw. It ignores files that reserve no bytes for checksums."""
    try:
        _keep_apart_from_other_extensions()
        with closing(apsw.Connection(IN_MEMORY)) as connection:
            sqlite_extra.load(connection, "cksumvfs")
    except (sqlite_extra.NotAvailable, apsw.ExtensionLoadingError, OSError) as error:
        raise StoreUnavailable(
            "This build of apsw lacks the cksumvfs extension, which a store's page checksums need. "
            "Install its wheel with: pip install --force-reinstall --only-binary apsw apsw"
        ) from error


def _keep_apart_from_other_extensions() -> None:
    """On Linux, all extensions of a process share the first one's `sqlite3_api` variable.

    If another copy of SQLite loaded one, as LangGraph's store does sqlite-vec, cksumvfs would call into that copy and
    crash. So cksumvfs is bound to its own variable, and the others get that of an extension that is never used.
    """
    if sys.platform == "linux":
        ctypes.CDLL(str(sqlite_extra.path("cksumvfs")), ctypes.RTLD_LOCAL | getattr(os, "RTLD_DEEPBIND", 0))
        ctypes.CDLL(str(sqlite_extra.path("noop")), ctypes.RTLD_GLOBAL)


with suppress(StoreUnavailable):  # now, so that the application's own apsw connections to a store write checksums too
    _load_checksums()


def busy_handler(seconds: float) -> Callable[[int], bool]:
    """A handler that retries for `seconds`. Short random sleeps are fair, where SQLite's backoff starves a writer."""
    deadline = 0.0

    def retry(attempt: int) -> bool:
        nonlocal deadline
        if attempt == 0:
            deadline = time.monotonic() + seconds
        time.sleep(jitter(0.0002, 0.002))
        return time.monotonic() < deadline

    return retry


jitter = random.SystemRandom().uniform  # leaves the application's seeded generator alone


def size_of(path: str) -> int | None:
    try:
        return None if path.startswith(IN_MEMORY) else os.path.getsize(path)
    except FileNotFoundError:
        return None


def is_damage(error: Exception) -> bool:
    return isinstance(error, _SIGNS_OF_DAMAGE) or _fails_checksum(error)


def translate(error: Exception, path: str) -> MemoryInteropError:
    if isinstance(error, apsw.NotADBError):
        return not_ours(path)
    if _fails_checksum(error):
        return Damaged(f"{damaged(path)} If another SQLite program wrote to it, run `memory-interop recover` first.")
    if is_damage(error):
        # Leave out the driver's message, which may quote stored content.
        return damaged(path)
    fix = "Check the path, its permissions and the disk space."
    if isinstance(error, apsw.BusyError):
        fix = "Another process has held its lock too long. Try again, or stop that process."
    elif isinstance(error, apsw.FullError):
        fix = "Free some disk space and try again."
    elif isinstance(error, apsw.IOError):
        fix = "Check that there is disk space and quota left, and that the disk is sound."
    elif os.path.isfile(path) and not os.path.exists(f"{path}-shm") and not os.access(Path(path).parent, os.W_OK):
        fix = "Even to read it, SQLite makes files beside it. Make its folder writable, or open a copy elsewhere."
    elif isinstance(error, apsw.ReadOnlyError):
        fix = "Make the file, its -wal and -shm files and its folder writable."
    return StoreUnavailable(f"Cannot use the store at {path}: {error}. {fix}")


def damaged(path: str) -> Damaged:
    return Damaged(f"The store at {path} is damaged. Restore a backup.")


def not_ours(path: str) -> IncompatibleStore:
    return IncompatibleStore(
        f"{path} is not a memory-interop store. Choose another location or, if it was one, restore a backup."
    )


def _fails_checksum(error: Exception) -> bool:
    return getattr(error, "extendedresult", None) == apsw.SQLITE_IOERR_DATA
