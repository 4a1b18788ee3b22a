"""A server's background work. It has the store apply new events to all projections, and sweeps expired memories.

Neither is needed for a correct answer, so any server may do this work or skip it.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..access.quotas import Quotas
from ..log.protocol import Damaged
from ..requests.upkeep import Reindex
from ..store.stores import MemoryStore
from .problems import logger

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_AFTER_FAILURE = 10.0
_REST = 3  # times as long as the work before it, which leaves most of the processor to requests


class Upkeep:
    def __init__(self, store: MemoryStore, quotas: Quotas) -> None:
        self._quotas = quotas
        self._store = store
        self._changed: dict[str, None] = {}
        self._next_warning = 0.0
        self._stop = threading.Event()
        self._stop.set()

    def note_change(self, space: str) -> None:
        if not self._stop.is_set():
            self._changed[space] = None

    @contextmanager
    def running(self, sweep_every: float) -> Iterator[None]:
        thread = threading.Thread(target=self._run, args=[sweep_every], name="memory-interop upkeep", daemon=True)
        self._stop.clear()
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            thread.join(_SECONDS_AFTER_FAILURE)

    def _run(self, sweep_every: float) -> None:
        tour: deque[str] = deque()
        next_tour, tours, rest = 0.0, 0, 0.0
        while not self._stop.wait(rest):
            started = time.monotonic()
            try:
                for space in list(self._changed):
                    del self._changed[space]
                    self._index(space)
                    self._measure(space)
                if not tour and time.monotonic() >= next_tour:
                    tour.extend(self._store.spaces())
                    next_tour, tours = time.monotonic() + sweep_every, tours + 1
                if tour:
                    self._sweep(space := tour.popleft())
                    if tours == 1:  # what was written while no server ran
                        self._index(space)
                    self._measure(space)
                rest = min(_REST * (time.monotonic() - started), _SECONDS_AFTER_FAILURE)
                rest = rest if tour else max(rest, _SECONDS_BETWEEN_LOOKS)
            except Exception as error:  # the thread has to outlive any outage
                self._warn(error)
                rest = _SECONDS_AFTER_FAILURE

    def _index(self, space: str) -> None:
        self._store.space(space).run(Reindex(background=True))

    def _measure(self, space: str) -> None:
        """For the metrics, and so that no request is the first to weigh a large space."""
        with suppress(Damaged):  # the sweep warns of it
            self._quotas.bytes_of(space)

    def _sweep(self, space: str) -> None:
        try:
            self._store.space(space).sweep()
        except Damaged as error:  # in this space only
            self._warn(error)

    def _warn(self, error: Exception) -> None:
        if time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _SECONDS_AFTER_FAILURE
            logger.warning("Sweeping failed with %s, and will go on.", type(error).__name__)
