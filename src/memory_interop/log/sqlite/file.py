"""The connection pool of one SQLite file. It detects a file that is replaced or removed while open."""

import atexit
import contextlib
import os
import threading
import time
import weakref
from typing import Any

import apsw

from ...model.errors import StoreUnavailable
from .ack import Acks
from .connection import FAILURES, IN_MEMORY, LOCK_WAIT_SECONDS, abandon_on_error, connect, damaged, size_of, translate
from .setup import close_file, open_file

_LOOK_SECONDS = 0.02  # between full checks of the files
_EXIT_WAIT_SECONDS = 1.0


class Connections:
    """Lends each running call a connection. An in-memory store has only one, so its calls run one at a time."""

    def __init__(self, path: str) -> None:
        is_file = path != IN_MEMORY
        self.path = os.path.abspath(os.path.expanduser(path)) if is_file else path
        self._real = os.path.realpath(self.path) if is_file else path  # SQLite's other files are beside this one
        self._wal = f"{self._real}-wal"
        self.acks = Acks(self._real) if is_file else None
        self._idle: list[apsw.Connection] = []
        self._open = 0
        self._closed = True
        self._draining = False  # calls then queue for `_opening`, and leave the idle connections alone
        self._opening = threading.Lock()
        self._memory_lock = None if is_file else threading.Lock()
        self._is_replaced = False
        self._side_files: dict[str, int | None] = {}
        self._next_check = 0.0
        try:
            with _forking:
                self._start()
                _pools.add(self)
        except FAILURES as error:
            raise translate(error, self.path) from error

    def take(self) -> apsw.Connection:
        if self._memory_lock:
            self._memory_lock.acquire()
        elif time.monotonic() > self._next_check and not self._draining:
            self.check_in_place()
        try:
            if not self._draining:
                return self._idle.pop()
        except IndexError:
            pass
        with self._opening:
            if not self._closed:
                self.check_in_place()
                connection = connect(self._real)
                if not self._open:
                    self._note_side_files()
                self._open += 1
                return connection
        if self._memory_lock:
            self._memory_lock.release()
        raise StoreUnavailable(f"The store at {self.path} is closed. Open a new MemoryStore.")

    def give_back(self, connection: apsw.Connection) -> None:
        self._idle.append(connection)
        if self._memory_lock:
            self._memory_lock.release()

    def check_in_place(self) -> None:
        """Raises if the files at the path are no longer the open ones, since no one else would see our writes."""
        if self._memory_lock:
            return
        if self._was_replaced() or self._lost_side_file():
            self._next_check = 0.0
            raise StoreUnavailable(
                f"The store at {self.path}, or its -wal or -shm file, was replaced, moved or removed while it was "
                "open. This call stored nothing. Close the store, and open it again."
            )
        self._next_check = time.monotonic() + _LOOK_SECONDS

    def check_before_commit(self) -> None:
        """The part of `check_in_place` that is cheap enough for every commit. `take` runs all of it periodically."""
        if not self._memory_lock and (self._was_replaced() or not os.access(self._wal, os.F_OK)):
            self.check_in_place()

    def size(self) -> int | None:
        return None if self._memory_lock else sum(size_of(name) or 0 for name in (self._real, self._wal))

    def close(self) -> None:
        with self._memory_lock or self._opening:
            if not self._closed:
                self._closed = True
                self._close_connections(LOCK_WAIT_SECONDS)

    def suspend(self) -> None:
        """Closes the connections cleanly, for a program that exits without `close`. A later call reconnects."""
        if not (self._closed or self._memory_lock) and self._opening.acquire(timeout=_EXIT_WAIT_SECONDS):
            try:
                self._close_connections(_EXIT_WAIT_SECONDS)
            finally:
                self._draining = False
                self._opening.release()

    def __del__(self) -> None:
        try:  # noqa: SIM105 (the interpreter may be shutting down, and `contextlib` gone)
            self.suspend()
        except Exception:
            pass

    def before_fork(self) -> None:
        # A child that inherits an open file believes that it holds the parent's locks, and can corrupt it.
        (self._memory_lock or self._opening).acquire()
        if not (self._memory_lock or self._closed):
            self._close_connections(LOCK_WAIT_SECONDS)

    def after_fork(self, in_child: bool) -> None:
        # A call that was still running has left its connection to the child.
        if in_child and self._open and not self._memory_lock:
            self._closed = True
        self._draining = self._closed
        (self._memory_lock or self._opening).release()

    def _start(self) -> None:
        connection, self.damaged_tables = open_file(self._real)
        with abandon_on_error(connection):
            match connection.execute("SELECT identity FROM store").fetchall():
                case [(str() as identity,)] if "store" not in self.damaged_tables:
                    self.identity = identity
                case _:
                    raise damaged(self.path)
            if not self._memory_lock:
                self._page_size = connection.pragma("page_size")
                self._pages = dict(connection.execute("SELECT name, rootpage FROM sqlite_schema WHERE type = 'table'"))
                self._seen = _signature(self.path)
                self._note_side_files()
        self._idle, self._open, self._closed = [connection], 1, False

    def _close_connections(self, timeout: float) -> None:
        self._draining = True
        self._side_files = {}
        # The -wal file must not be checkpointed into a file that has replaced the store.
        is_replaced = not self._memory_lock and self._was_replaced()
        deadline = time.monotonic() + timeout
        while self._open and time.monotonic() < deadline:
            try:
                connection = self._idle.pop()
            except IndexError:
                time.sleep(0.001)
                continue
            connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(is_replaced))
            connection.close(True)
            self._open -= 1
        if self.acks and not self._open:
            has_written = self.acks.leave()
            if not (is_replaced or self.damaged_tables):
                close_file(self._real, has_written)

    def _note_side_files(self) -> None:
        self._side_files = {name: _inode(name) for name in (self._wal, f"{self._real}-shm")}

    def _lost_side_file(self) -> bool:
        noted = self._side_files
        for name, inode in noted.items():
            if _inode(name) != inode:
                return noted is self._side_files  # unless a fork has closed them meanwhile
        return False

    def _was_replaced(self) -> bool:
        if not self._is_replaced and (now := _signature(self.path)) != self._seen:
            # A checkpoint also changes the signature, so check the content.
            if (
                now
                and self._seen
                and now[0] == self._seen[0]
                and (any(self._is_ours() for _ in range(3)) or self._has_moved())
            ):
                self._seen = now
                if not (self.acks and self.acks.mark):  # it may be an earlier copy of this store
                    self._drop_cached_pages()
            else:
                self._is_replaced = True
        return self._is_replaced

    def _drop_cached_pages(self) -> None:
        taken = []
        with contextlib.suppress(IndexError):
            while True:
                taken.append(self._idle.pop())
                taken[-1].release_memory()
        self._idle += taken

    def _has_moved(self) -> bool:
        """Whether a compaction, in any process, has put the mark on another page. It may not be checkpointed yet."""
        if not (self.acks and (mark := self.acks.mark)):
            return False  # the page of `store` never moves
        sql = "SELECT rootpage, token FROM sqlite_schema, file_state WHERE name = 'file_state'"
        try:
            with contextlib.closing(connect(self._real)) as connection:
                connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
                [(page, token)] = connection.execute(sql).fetchall()
        except (*FAILURES, ValueError):
            return False
        if token != mark or page == self._pages["file_state"]:
            return False
        if self._is_ours(page):
            self._pages["file_state"] = page
        return True

    def _is_ours(self, page: Any = None) -> bool:
        """Reads the database file directly. The -wal file and the page cache would hide that it was overwritten."""
        mark = self.acks and self.acks.mark
        table, sign = ("file_state", mark) if mark else ("store", self.identity.encode())
        try:
            # Open it through SQLite: closing a descriptor of our own would drop this process's POSIX locks.
            file = apsw.VFSFile("", self._real, [apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_MAIN_DB, 0])
        except apsw.CantOpenError:  # it exists, so the cause is permissions or too many open files
            return True
        try:
            data = file.xRead(self._page_size - 1, ((page or self._pages[table]) - 1) * self._page_size)
        except apsw.Error:
            return False
        finally:
            file.xClose()
        return sign in data


def _signature(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _inode(path: str) -> int | None:
    return signature[0] if (signature := _signature(path)) else None


_pools: weakref.WeakSet[Connections] = weakref.WeakSet()
_paused: list[Connections] = []
_forking = threading.Lock()


def _before_fork() -> None:
    _forking.acquire()
    _paused.extend(_pools)
    for pool in _paused:
        pool.before_fork()


def _after_fork(in_child: bool = False) -> None:
    while _paused:
        _paused.pop().after_fork(in_child)
    _forking.release()


@atexit.register
def _at_exit() -> None:
    for pool in list(_pools):
        pool.suspend()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=lambda: _after_fork(True))
