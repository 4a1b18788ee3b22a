"""Brings projections up to date in the background. Nothing depends on it for a correct answer."""

import atexit
import logging
import os
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..log import Log
from ..projections.base import Projection

QUIET_SECONDS = 2.0  # after a write, so that a short script loads no model and a burst of writes is not slowed
_LONGEST_DELAY = 30.0
_AFTER_FAILURE = 10.0
_LAST_STEP = 3.0  # how long closing waits for it

_logger = logging.getLogger("memory_interop")
_running: "weakref.WeakSet[Worker]" = weakref.WeakSet()


@dataclass
class _Job:
    due: float
    latest: float  # further writes delay it no longer than this
    is_whole: bool = False  # it also covers the projections that run only on request
    steps: Iterator[int] | None = None
    is_outdated: bool = False  # the space has changed since the steps began


class Worker:
    """One thread, which exists only while there is work. Spaces take turns, so none holds up another."""

    def __init__(self, log: Log, projections: Sequence[Projection]) -> None:
        # A store that is dropped must close its file at once, and not when its work is due.
        self._log, self._projections = weakref.ref(log), list(map(weakref.ref, projections))
        self._is_closed = False
        self._next_warning = 0.0
        self._start_afresh()

    def after_write(self, space: str) -> None:
        self._schedule(space, QUIET_SECONDS, is_whole=False)

    def catch_up(self, space: str, *, is_whole: bool = False) -> None:
        self._schedule(space, 0, is_whole)

    def close(self) -> None:
        self._is_closed = True
        if self._process == os.getpid() and (thread := self._thread):
            self._wake.set()
            thread.join(_LAST_STEP)

    def _start_afresh(self) -> None:
        self._process, self._lock, self._wake = os.getpid(), threading.Lock(), threading.Event()
        self._jobs: dict[str, _Job] = {}
        self._thread: threading.Thread | None = None

    def _schedule(self, space: str, delay: float, is_whole: bool) -> None:
        if self._process != os.getpid():  # a fork has no threads
            self._start_afresh()
        now = time.monotonic()
        with self._lock:
            if (job := self._jobs.get(space)) is None:
                job = self._jobs[space] = _Job(now, now + _LONGEST_DELAY)
                self._wake.set()
            if not delay:
                job.latest = now
                self._wake.set()
            job.due, job.is_outdated = min(now + delay, job.latest), True
            job.is_whole |= is_whole
            if self._thread is None and not self._is_closed:
                thread = threading.Thread(target=self._run, name="memory-interop-index", daemon=True)
                with suppress(RuntimeError):  # no thread can start, as when the interpreter is ending
                    thread.start()
                    self._thread = thread
                    _running.add(self)

    def _run(self) -> None:
        while True:
            with self._lock:
                if self._is_closed or not self._jobs:
                    self._thread = None
                    return
                self._wake.clear()
                now = time.monotonic()
                due = [(space, job) for space, job in self._jobs.items() if job.due <= now]
                wait = 0 if due else min(job.due for job in self._jobs.values()) - now
            for space, job in due:
                started = time.thread_time()
                if not self._is_closed:
                    self._step(space, job)
                    time.sleep(min(time.thread_time() - started, 0.1))  # Python code takes turns with the caller's
            if not due and not self._is_closed:
                self._wake.wait(wait)

    def _step(self, space: str, job: _Job) -> None:
        if job.steps is None:
            job.steps, job.is_outdated, job.latest = self._steps(space, job), False, job.due
        try:
            if next(job.steps, None) is not None:
                return
        except Exception as error:  # the next write tries again, and a search tells the user
            if job.is_whole and not self._is_closed and time.monotonic() >= self._next_warning:
                self._next_warning = time.monotonic() + _AFTER_FAILURE
                _logger.warning("Background indexing failed with %s, and will go on.", type(error).__name__)
            job.latest = job.due = time.monotonic() + _AFTER_FAILURE
        with self._lock:
            job.steps = None
            if not job.is_outdated:
                del self._jobs[space]

    def _steps(self, space: str, job: _Job) -> Iterator[int]:
        if not (log := self._log()):
            return
        head = log.head(space)
        for each in self._projections:
            if (projection := each()) and (job.is_whole or projection.is_automatic()):
                yield from projection.apply(space, head)


@atexit.register
def _close_all() -> None:
    """A thread that is inside a model when the interpreter ends can crash it."""
    for worker in list(_running):
        worker.close()
