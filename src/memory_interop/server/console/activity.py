"""Who wrote when: a log's events, counted in buckets of positions."""

import math
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from ...model.results import Event
from ...model.times import to_datetime, to_iso, to_micros

_MOST_LANES = 24


class _Sort(NamedTuple):
    actor: str
    framework: str | None
    operation: str


class Activity:
    """It keeps 20 bytes an event, and nothing that an event holds."""

    def __init__(self) -> None:
        self._positions, self._times, self._numbers = array("q"), array("q"), array("i")
        self._sorts: dict[_Sort, int] = {}

    def add(self, event: Event) -> None:
        sort = _Sort(event.actor, event.source_framework, event.operation)
        self._positions.append(event.position)
        self._times.append(to_micros(event.recorded_at, "recorded_at"))
        self._numbers.append(self._sorts.setdefault(sort, len(self._sorts)))

    def between(self, after: int, upto: int, most_buckets: int) -> dict[str, Any]:
        size = max(1, math.ceil((upto - after) / most_buckets))
        sorts, buckets, tallies = list(self._sorts), [], []
        start = bisect_right(self._positions, after)
        for before in range(after, upto, size):
            last = min(before + size, upto)
            end = bisect_right(self._positions, last)
            buckets.append({"upto": last, "time": to_iso(to_datetime(self._times[end - 1])) if end > start else None})
            tallies.append({sorts[number]: n for number, n in Counter(self._numbers[start:end]).items()})
            start = end
        return {"after": after, "buckets": buckets, "lanes": _lanes(tallies)}


def _lanes(tallies: list[dict[_Sort, int]]) -> list[dict[str, Any]]:
    totals = Counter[str]()
    for tally in tallies:
        for sort, count in tally.items():
            totals[sort.actor] += count
    busiest = {actor for actor, _ in totals.most_common(_MOST_LANES)}
    lanes: dict[str | None, Counter[tuple[int, str | None, str]]] = defaultdict(Counter)
    for bucket, tally in enumerate(tallies):
        for sort, count in tally.items():
            lanes[sort.actor if sort.actor in busiest else None][bucket, sort.framework, sort.operation] += count
    names = "bucket", "framework", "operation"
    return [
        {"actor": actor, "cells": [dict(zip(names, cell, strict=True), count=n) for cell, n in lanes[actor].items()]}
        for actor in sorted(lanes, key=lambda actor: actor is None)
    ]
