"""Calls to a backend: bounded in time, with its errors translated, and paused while it is failing slowly."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from ...backends import Backend
from ...backends.connected import describe
from ...model.errors import BackendUnavailable, MemoryInteropError

T = TypeVar("T")

_CHEAP_FAILURE_SECONDS = 0.5
_PAUSE_PER_SECOND_LOST = 10
_MAX_PAUSE_SECONDS = 60.0


class Caller:
    """A refused connection costs nothing, so it is tried again at once. A slow failure is not paid for twice."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._pause: tuple[float, str] = 0.0, ""

    def check_pause(self) -> None:
        until, reason = self._pause
        if time.monotonic() < until:
            raise BackendUnavailable(reason)

    def call(self, work: Callable[[], T], patience: float = 1) -> T:
        """Waits for `patience` times the backend's timeout. Work that takes longer goes on by itself."""
        outcome, started = Future[T](), time.monotonic()
        seconds = patience * self._backend.capabilities.timeout

        def run() -> None:
            try:
                result = work()
            except BaseException as error:
                outcome.set_exception(error)
            else:
                self._pause = 0.0, ""
                outcome.set_result(result)

        # A daemon, so that a backend that hangs cannot keep the program from ending.
        threading.Thread(target=run, name="memory-interop-backend", daemon=True).start()
        if not wait([outcome], seconds).done:
            failure = self._failure(f"did not answer within {seconds:g} seconds.", _MAX_PAUSE_SECONDS)
            if not outcome.done():
                raise failure
            self._pause = 0.0, ""
        try:
            return outcome.result()
        except MemoryInteropError:
            raise
        except Exception as error:
            lost = time.monotonic() - started
            pause = min(_PAUSE_PER_SECOND_LOST * lost, _MAX_PAUSE_SECONDS) if lost > _CHEAP_FAILURE_SECONDS else 0
            raise self._failure(f"failed: {describe(error)}", pause) from error

    def _failure(self, what: str, pause: float) -> BackendUnavailable:
        reason = f"The backend {self._backend.name} {what}"
        self._pause = time.monotonic() + pause, reason
        return BackendUnavailable(reason)
