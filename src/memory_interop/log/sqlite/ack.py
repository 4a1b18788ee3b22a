"""The -ack file, which detects a lost or damaged -wal file.

SQLite treats a damaged -wal file as an unfinished commit, and silently opens at an earlier one. So the first write
stores a random token in the database to mark it as in use, and each commit then writes its count to the -ack file. That
write is not flushed: it may lag behind the store, but is never ahead. The last process to close removes both.
"""

import contextlib
import os
import struct
import time
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import apsw

from ..protocol import Damaged
from .connection import damaged, size_of

SIDE_FILES = ("-wal", "-shm", "-ack")
# `seal` identifies the file: its inode and, once it is closed, its modification time.
STATE_TABLE = """
    CREATE TABLE file_state (token BLOB, seal TEXT NOT NULL, other_commits INTEGER NOT NULL);
    INSERT INTO file_state VALUES (NULL, '', 0)
"""

_TOKEN_BYTES = 16
_SLOT = struct.Struct("<QI")  # a number and its checksum
_FILE_BYTES = _TOKEN_BYTES + 2 * _SLOT.size
_BINARY = getattr(os, "O_BINARY", 0)


class Counts(NamedTuple):
    events: int = 0
    other_commits: int = 0  # those with no event, such as a read record's


class Acks:
    """One pool's access to the -ack file. The caller lets only one thread write at a time."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: int | None = None
        self._token = b""
        self.mark: bytes | None = None  # the token, once it is checkpointed into the database file

    def join(self, connection: apsw.Connection) -> None:
        """Marks the database as in use and opens the -ack file. Call it before each write until `mark` is set."""
        if self._file is None:
            connection.release_memory()  # an earlier copy of the store may have been written over it
            try:
                connection.execute("BEGIN IMMEDIATE")
                self._token = _state(connection, self._path)[0] or os.urandom(_TOKEN_BYTES)
                connection.execute("UPDATE file_state SET token = ?, seal = ?", (self._token, _inode(self._path)))
                if _read(self._path)[0] != self._token:
                    _create(self._path, self._token)
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")
            self._file = os.open(f"{self._path}-ack", os.O_WRONLY | _BINARY)
        is_busy, frames, copied = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").get
        if not is_busy and frames == copied:
            self.mark = self._token

    def note(self, events: int, other_commits: int) -> None:
        """Records the count that a commit raised. A failure here is ignored, since the commit is already durable."""
        assert self._file is not None
        if count := events or other_commits:
            try:
                _write_at(self._file, _pack(count), _TOKEN_BYTES if events else _TOKEN_BYTES + _SLOT.size)
            except OSError:
                return

    def leave(self) -> bool:
        """Closes the -ack file. Returns whether it was open."""
        file, self._file, self.mark = self._file, None, None
        if file is not None:
            os.close(file)
        return file is not None


def count_other_commit(connection: apsw.Connection) -> int:
    return int(
        connection.execute("UPDATE file_state SET other_commits = other_commits + 1 RETURNING other_commits").get
    )


def lost_events(connection: apsw.Connection, path: str) -> int | None:
    """How many acknowledged events the store lacks, or None if the -ack file is missing or another store's."""
    token = _state(connection, path)[0]
    noted_for, noted = _read(path)
    if token is None:
        return 0
    return max(0, noted.events - _counts(connection).events) if noted_for == token else None


def check_nothing_lost(connection: apsw.Connection, path: str) -> None:
    # Read in this order, so that another process's concurrent commit does not look like a loss.
    token = _state(connection, path)[0]
    noted_for, noted = _read(path)
    if token is None:
        if any(noted) and size_of(f"{path}-wal") and _state(connection, path)[0] is None:
            raise Damaged(
                f"The -wal, -shm and -ack files beside {path} belong to another file. If you put a backup or a copy "
                "there, stop every program that has the store open, and delete those three."
            )
        return
    fix = "Restore a backup, or go on with what is left: run `memory-interop recover`."
    if noted_for != token:
        raise Damaged(
            f"The store at {path} was copied or moved while in use, or its -ack file is lost, so it may lack its "
            f"last writes. Put its -wal and -ack files beside it if you have them. {fix}"
        )
    held = _counts(connection)
    if held.events < noted.events or held.other_commits < noted.other_commits:
        what = f"{noted.events - held.events:,} events" if held.events < noted.events else "read records or erasures"
        raise Damaged(f"The store at {path} lacks its last {what}: its -wal file is damaged or lost. {fix}")


def is_in_use(connection: apsw.Connection, path: str) -> bool:
    return _state(connection, path)[0] is not None


def is_sealed(connection: apsw.Connection, path: str) -> bool:
    """Whether this is the same file that was last used here, and not a copy or a file changed since."""
    token, seal = _state(connection, path)
    return seal == (_inode(path) if token else f"{_inode(path)} {os.stat(path).st_mtime_ns}")


def release(connection: apsw.Connection, path: str, *, seal: bool = True) -> None:
    """Checkpoints, clears the in-use mark, removes the -ack file and closes `connection`, which is exclusive."""
    if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]:
        raise apsw.BusyError("database is locked")
    if token := _state(connection, path)[0]:
        _create(path, token)  # reset the counts, so that a crash from here on does not look like a loss
    now = time.time_ns() // 1000 * 1000
    connection.execute("UPDATE file_state SET token = NULL, seal = ?", (f"{_inode(path)} {now}" if seal else "",))
    Path(f"{path}-ack").unlink(missing_ok=True)
    connection.close()
    with contextlib.suppress(OSError):  # only the owner may; otherwise the next open runs a full check
        os.utime(path, ns=(now, now))


def _state(connection: apsw.Connection, path: str) -> tuple[bytes | None, str]:
    match connection.execute("SELECT token, seal FROM file_state").fetchall():
        case [(bytes() | None as token, str() as seal)]:
            return token, seal
    raise damaged(path)


def _counts(connection: apsw.Connection) -> Counts:
    # No row of `events` is ever deleted.
    sql = "SELECT (SELECT coalesce(max(rowid), 0) FROM events), CAST(other_commits AS INTEGER) FROM file_state"
    return Counts(*connection.execute(sql).get)


def _inode(path: str) -> str:
    return str(os.stat(path).st_ino)


def _seek_and_write(file: int, data: bytes, offset: int) -> int:
    os.lseek(file, offset, os.SEEK_SET)
    return os.write(file, data)


_write_at = getattr(os, "pwrite", _seek_and_write)  # one system call for each commit, except on Windows


def _pack(count: int) -> bytes:
    return _SLOT.pack(count, crc32(count.to_bytes(8)))


def _read(path: str) -> tuple[bytes | None, Counts]:
    """The token is None if the file is missing or damaged."""
    for _ in range(3):  # a concurrent write can tear the read
        try:
            with open(f"{path}-ack", "rb") as file:
                data = file.read(_FILE_BYTES)
        except FileNotFoundError:
            break
        if len(data) == _FILE_BYTES:
            counts = Counts(*(count for count, _ in _SLOT.iter_unpack(data[_TOKEN_BYTES:])))
            if data[_TOKEN_BYTES:] == b"".join(map(_pack, counts)):
                return data[:_TOKEN_BYTES], counts
    return None, Counts()


def _create(path: str, token: bytes) -> None:
    """A new file has the store's owner and permissions, as SQLite gives its own."""
    name, store = f"{path}-ack", os.stat(path)
    is_new = _read(path)[0] != token
    if is_new:  # a process whose store was replaced may still hold the old one
        Path(name).unlink(missing_ok=True)
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | _BINARY, 0o600), "wb") as file:
        file.write(token + b"".join(map(_pack, Counts())))
        file.flush()
        os.fsync(file.fileno())
    if is_new and os.name == "posix":
        with contextlib.suppress(OSError):  # not every file system has these
            os.chmod(name, store.st_mode & 0o666)
            if os.geteuid() == 0:
                os.chown(name, store.st_uid, store.st_gid)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, folder := os.open(os.path.dirname(name), os.O_RDONLY))
            os.fsync(folder)
