"""One thread that watches the heads of spaces, for all who wait for an event."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ..model.times import Moment

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Wake = Callable[[], object]

LOG_PAUSE, SERVER_PAUSE = 0.025, 0.1  # seconds between two looks
_LONGEST_PAUSE = 1.0
_REST = 50  # times the processor time of a look, so that watching very many spaces stays cheap
_THREADS_ASIDE = 4


class Poller:
    """Its thread runs only while someone waits. Being woken is a hint: the waiter then reads the log itself.

    If a look fails it wakes everyone, so each meets the error of its own space, or goes on if that one is well.
    """

    def __init__(self, read_heads: Callable[[list[str]], Mapping[str, Moment]], pause: float = LOG_PAUSE) -> None:
        self._read_heads = read_heads
        self._pause = pause
        self.start_afresh()
        _pollers.add(self)

    def start_afresh(self) -> None:
        """Also after a fork, which leaves the threads behind."""
        self._lock = threading.Lock()
        self._waiting: dict[tuple[str, int], set[Wake]] = {}
        self._is_running = False
        self._pool: ThreadPoolExecutor | None = None

    @contextmanager
    def watching(self, space: str, position: int, wake: Wake) -> Iterator[None]:
        """While in this block, `wake` is called once, from another thread, if the space does not end at `position`."""
        place = space, position
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._run, name="memory-interop poller", daemon=True).start()
                self._is_running = True
            self._waiting.setdefault(place, set()).add(wake)
        try:
            yield
        finally:
            with self._lock:
                self._waiting.get(place, set()).discard(wake)
                if not self._waiting.get(place):
                    self._waiting.pop(place, None)

    def wake_all(self) -> None:
        self._wake(lambda space, position: True)

    def run_aside(self, work: Callable[[], None]) -> None:
        """On one of a few threads, however many readers start at once."""
        from concurrent.futures import ThreadPoolExecutor  # slow to import

        with self._lock:
            pool = self._pool = self._pool or ThreadPoolExecutor(_THREADS_ASIDE, "memory-interop start")
        pool.submit(work)

    def _run(self) -> None:
        heads: Mapping[str, Moment] = {}
        pause = self._pause
        while True:
            time.sleep(pause)
            started = time.thread_time()
            with self._lock:
                if not (spaces := list({space for space, _ in self._waiting})):
                    self._is_running = False
                    return
            try:
                heads = self._look(spaces, heads)
                pause = min(max(self._pause, _REST * (time.thread_time() - started)), _LONGEST_PAUSE)
            except Exception:
                self.wake_all()
                pause = _LONGEST_PAUSE

    def _look(self, spaces: list[str], before: Mapping[str, Moment]) -> Mapping[str, Moment]:
        heads = self._read_heads(spaces)

        def has_moved(space: str, position: int) -> bool:
            if (head := heads.get(space)) is None:
                return False
            # A log that went back may have grown to the same position again.
            earlier = before.get(space, head)
            return head.position != position or (earlier.position == position and earlier != head)

        self._wake(has_moved)
        return heads

    def _wake(self, is_due: Callable[[str, int], bool]) -> None:
        with self._lock:
            woken = [self._waiting.pop(place) for place in list(self._waiting) if is_due(*place)]
        for wakes in woken:
            for wake in wakes:
                wake()


class Alarm:
    """What a coroutine waits on, and any thread may ring."""

    def __init__(self) -> None:
        import asyncio  # slow to import, and a program that awaits has it already

        self._loop = asyncio.get_running_loop()
        self._rung = self._loop.create_future()

    def ring(self) -> None:
        with suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._set)

    def _set(self) -> None:
        if not self._rung.done():
            self._rung.set_result(None)

    async def wait(self, seconds: float | None) -> bool:
        """Whether it rang in time."""
        import asyncio

        await asyncio.wait([self._rung], timeout=seconds)
        return self._rung.done()


_pollers: weakref.WeakSet[Poller] = weakref.WeakSet()


def _after_fork() -> None:
    for poller in _pollers:
        poller.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
