"""The waiting of all open feeds, which share one poller."""

from collections.abc import Mapping

from ..log import Log
from ..log.heads import read_heads
from ..model.checks import SYSTEM_SPACE
from ..model.names import DEMANDS
from ..model.times import Moment
from ..store.poller import Alarm, Poller

_MOST_EVENTS = 256


class Feeds:
    """`round` goes up whenever every feed must look again: a token may have been revoked, or the server is stopping."""

    def __init__(self, log: Log) -> None:
        self.round = 0
        self._log = log
        self._poller = Poller(self._heads)
        self._tokens_at = Moment(0, 0)

    async def wait(self, space: str, position: int, round: int, seconds: float) -> bool:
        """Whether there is cause to read again. `round` is that from before the feed last read."""
        alarm = Alarm()
        with self._poller.watching(space, position, alarm.ring):
            return round != self.round or await alarm.wait(seconds)

    def wake_all(self) -> None:
        self.round += 1
        self._poller.wake_all()

    def _heads(self, spaces: list[str]) -> Mapping[str, Moment]:
        heads = read_heads(self._log, [SYSTEM_SPACE, *spaces])
        before, self._tokens_at = self._tokens_at, heads[SYSTEM_SPACE]
        if before != self._tokens_at and self._may_end_a_token(before.position, self._tokens_at.position):
            self.wake_all()
        return heads

    def _may_end_a_token(self, after: int, upto: int) -> bool:
        """Tokens are minted all the time, which ends none. Each feed knows when its own expires."""
        if not 0 < upto - after <= _MOST_EVENTS:
            return True
        records = self._log.read(SYSTEM_SPACE, after, upto - after)
        is_ending = (each.operation not in ("put", "expire") or each.agent_id == DEMANDS for each in records)
        return len(records) < upto - after or any(is_ending)
