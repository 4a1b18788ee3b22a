"""How often each caller may ask."""

import math
import time

from starlette.responses import Response
from starlette.types import Scope

from .problems import problem

_BURST_SECONDS = 2
_MOST_NAMES = 100_000


class RateLimiter:
    """A token bucket for each name, refilled at `rate` a second. A rate of 0 allows everything."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._full_at: dict[str, float] = {}  # when each bucket is full again

    def wait(self, name: str) -> float:
        """The seconds until its next request is allowed."""
        if name not in self._full_at:
            return 0
        return max(0, self._full_at[name] - time.monotonic() - max(0, _BURST_SECONDS - 1 / self._rate))

    def take(self, name: str) -> float:
        """Counts a request and returns 0, or else returns the seconds to wait."""
        if (wait := self.wait(name)) or not self._rate:
            return wait
        now = time.monotonic()
        if len(self._full_at) > _MOST_NAMES:
            self._full_at = {other: at for other, at in self._full_at.items() if at > now}
        self._full_at[name] = max(self._full_at.get(name, now), now) + 1 / self._rate
        return 0


def address_of(scope: Scope) -> str:
    return str((scope.get("client") or [""])[0])


def slow_down(detail: str, wait: float) -> Response:
    return problem("rate_limited", 429, detail, {"Retry-After": str(math.ceil(wait))})
