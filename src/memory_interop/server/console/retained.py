"""How many memories were live over time. The counting is that of `audit.stats`, with each change's own time kept."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from typing import Any

from ...audit.statistics import Ledger, Tally, Writer, split
from ...model.json_form import plain
from ...model.times import SECOND, to_datetime, to_iso

_SHORTEST = 60 * SECOND  # of a chart, so that its labels differ


class _Changes:
    """The sums of some changes, and each framework's level after each."""

    def __init__(self) -> None:
        self.overall = Tally()
        self.levels: dict[str, tuple[array[int], array[int]]] = defaultdict(lambda: (array("q"), array("q")))
        self.latest = 0

    def note(self, time: int, writer: Writer, name: str, count: int) -> None:
        self.overall[writer, name] += count
        self.latest = max(self.latest, time)
        if name == "retained":
            times, levels = self.levels[writer[1]]
            times.append(self.latest)
            levels.append(count + (levels[-1] if levels else 0))

    def level(self, framework: str, moment: int) -> int:
        times, levels = self.levels.get(framework, ((), ()))
        return levels[end - 1] if (end := bisect_right(times, moment)) else 0


class Retained(Ledger):
    def __init__(self) -> None:
        self._logged = _Changes()
        super().__init__(self._logged.note)

    def sampled(self, points: int, now: int, including: int | None = None) -> dict[str, Any]:
        """Evenly from the first change until now. The time `including` takes the place of the point nearest to it."""
        logged, due, end = self._logged, self._due_by(now), max(now, self._logged.latest)
        moments = []
        if logged.levels:
            start = min(end - _SHORTEST, *(times[0] for times, _ in logged.levels.values()))
            moments = [start + (end - start) * n // (points - 1) for n in range(points)]
            if including is not None and start < including < end and points > 2:
                moments[min(range(1, points - 1), key=lambda n: abs(moments[n] - including))] = including
        retained = {name: [logged.level(name, at) + due.level(name, at) for at in moments] for name in logged.levels}
        overall = logged.overall.copy()
        overall.update(due.overall)
        total, by_agent, _ = split(overall)
        times = [to_iso(to_datetime(moment)) for moment in moments]
        return {"times": times, "by_framework": retained, "total": plain(total), "by_agent": plain(by_agent)}

    def _due_by(self, now: int) -> _Changes:
        """The expiries since the last event. They are not kept: an import may yet bring renewals that came before."""
        due, kept = _Changes(), (self._count, self._due, self._retained)
        self._count, self._due, self._retained = due.note, self._due.copy(), self._retained.copy()
        try:
            self.expire(now)
        finally:
            self._count, self._due, self._retained = kept
        return due
