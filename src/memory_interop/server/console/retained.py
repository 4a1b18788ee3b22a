"""How many memories were live over time. The counting is that of `audit.stats`, with each change's own time kept."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from typing import Any

from ...audit.statistics import Ledger, Tally, Writer, split
from ...model.json_form import plain
from ...model.times import to_datetime, to_iso


class Retained(Ledger):
    def __init__(self) -> None:
        super().__init__(self._note)
        self._overall = Tally()
        self._levels: dict[str, tuple[array[int], array[int]]] = defaultdict(lambda: (array("q"), array("q")))
        self._latest = 0

    def _note(self, time: int, writer: Writer, name: str, count: int) -> None:
        self._overall[writer, name] += count
        self._latest = max(self._latest, time)  # a write may commit just after an expiry that it precedes was counted
        if name == "retained":
            times, levels = self._levels[writer[1]]
            times.append(self._latest)
            levels.append(count + (levels[-1] if levels else 0))

    def sampled(self, points: int) -> dict[str, Any]:
        """Evenly from the first change to the last."""
        first = min((times[0] for times, _ in self._levels.values()), default=None)
        moments = [] if first is None else [first + (self._latest - first) * n // (points - 1) for n in range(points)]
        retained = {
            framework: [levels[end - 1] if (end := bisect_right(times, moment)) else 0 for moment in moments]
            for framework, (times, levels) in self._levels.items()
        }
        total, by_agent, _ = split(self._overall)
        times = [to_iso(to_datetime(moment)) for moment in moments]
        return {"times": times, "by_framework": retained, "total": plain(total), "by_agent": plain(by_agent)}
