"""Sizes the commits of a long job, so that other writers get the lock between them."""

import time
from collections.abc import Callable

from ...log import Log, Transaction
from ...log.protocol import T

AT_ONCE = 100
"""A job of up to this many memories is one commit."""

_LEAST = 8
_STEP_SECONDS = 0.006
_PAUSE_SECONDS = 0.003  # longer than a waiting writer sleeps between its tries


class Pace:
    def __init__(self, log: Log, space: str, total: int) -> None:
        self._log = log
        self._space = space
        self._size = AT_ONCE if total <= AT_ONCE else _LEAST
        self.steps = 0

    def step(self, work: Callable[[Transaction, int], T]) -> T:
        """Commits `work`, which is told how many items to take."""

        def timed(log: Transaction) -> tuple[T, float]:
            start = time.perf_counter()
            return work(log, self._size), time.perf_counter() - start

        if self.steps:
            time.sleep(_PAUSE_SECONDS)
        result, seconds = self._log.transact(self._space, timed)
        self._size = max(_LEAST, int(self._size * _STEP_SECONDS / max(seconds, _STEP_SECONDS / 2)))
        self.steps += 1
        return result
