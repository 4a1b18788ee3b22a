"""The base of the workers that run periodically on a thread."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

from ..model.checks import brief
from ..model.errors import InvalidInput
from ..model.times import SECOND, Duration, check_ttl
from ..store.stores import AnyStore, MemoryStore, sync_store
from .models import logger

OnError = Callable[[Exception], None]


def micros(duration: object, what: str) -> int:
    """Checks a duration above zero, in seconds or as a timedelta, and returns it in microseconds."""
    try:
        return check_ttl(0 if duration is None else duration) or 0
    except InvalidInput:
        raise InvalidInput(f"{what} must be seconds above zero, or a timedelta, not {brief(duration)}.") from None


def spaces_of(store: MemoryStore, all_spaces: bool) -> list[str]:
    return store.spaces() if all_spaces or store.space_name is None else [store.space_name]


class Worker(ABC):
    """A failure goes to `on_error`, or else to the log `memory_interop.learning`, and the work goes on."""

    def __init__(self, store: AnyStore, all_spaces: bool, interval: Duration, on_error: OnError | None) -> None:
        self._store = sync_store(store)
        self._all_spaces = all_spaces
        self._interval = min(micros(interval, "interval") / SECOND, threading.TIMEOUT_MAX)
        self._on_error = on_error
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    @abstractmethod
    def run_once(self) -> object:
        """Does what is due now, on the caller's thread."""

    def start(self) -> Self:
        """Starts the thread, unless it is running, and returns this worker. `with` does so too."""
        if self._thread is None or self._stopping.is_set():
            self.stop()
            self._thread = threading.Thread(target=self._run, name=type(self).__name__, daemon=True)
            self._thread.start()
        return self

    def stop(self) -> None:
        """Ends the thread after its current session or space. The next start does the remaining work."""
        self._stopping.set()
        if self._thread is threading.current_thread():  # from `on_error`, so there is nothing to wait for
            return
        if self._thread is not None:
            self._thread.join()
            self._thread = None
        self._stopping.clear()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self.run_once()
            except Exception as error:
                self._report(error)
            self._stopping.wait(self._interval)

    def _report(self, error: Exception) -> None:
        if self._on_error is None:
            logger.error("%s goes on after an error: %s", type(self).__name__, error)
            return
        try:
            self._on_error(error)
        except Exception:
            logger.exception("on_error failed.")
