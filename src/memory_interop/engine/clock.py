"""The time by which a store writes and reads. The log has one clock: its server's, or else this machine's."""

import time

from ..log import Log
from ..model.errors import InvalidInput
from ..model.times import CLOCK_SKEW, SECOND, Clock, read_clock, to_datetime, to_iso

_WRONG = 2 * 86_400 * SECOND  # an event this far in the future was written under a wrong clock


def present(clock_time: int, last_event: int) -> int:
    """A space's time does not go back before its last event, unless that event's time is plainly wrong."""
    if last_event <= clock_time or last_event > max(clock_time, _machine_time()) + _WRONG:
        return clock_time
    return last_event


class Timekeeper:
    def __init__(self, log: Log, clock: Clock | None) -> None:
        self._log = log
        self._clock = clock
        self._server_time = getattr(log, "server_time", None)
        self._offset = 0  # the server's time minus this machine's
        self._setting: int | None = None  # changes when this machine's clock is set
        # A test's clock may go anywhere, in a store that holds nothing from the real past.
        self._is_free = clock is not None and all(
            log.head(space).recorded_at > self._log_time() + CLOCK_SKEW for space in log.spaces("")
        )

    def read(self) -> int:
        return self._log_time() if self._clock is None else read_clock(self._clock)

    def for_writing(self) -> int:
        now = self.read()
        if self._clock is not None and not self._is_free and now > self._log_time() + CLOCK_SKEW:
            raise InvalidInput(
                f"This store's clock says {to_iso(to_datetime(now))}, which is in the future. A write at that time "
                "would expire what others stored. Leave out clock=, or use it on a new store."
            )
        return now

    def _log_time(self) -> int:
        if self._server_time:
            setting = _machine_time() - time.monotonic_ns() // 1000
            if self._setting is None or abs(setting - self._setting) > SECOND:
                offset = self._server_time() - _machine_time()
                self._offset, self._setting = offset if abs(offset) > SECOND else 0, setting
        return _machine_time() + self._offset


def _machine_time() -> int:
    return time.time_ns() // 1000
