"""The catalog of a space up to one position, and the questions that it answers."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...model.filters import Condition, conditions_in, to_condition
from .columns import MAYBE, NO, YES, Mask, Numbers
from .parts import CHANGE, NEVER, Outcome, Part, column_of


def columns_for(spec: dict[str, Any]) -> list[str]:
    """Those that answer for a filter's fields."""
    return sorted({column for field, _ in conditions_in(spec) if (column := column_of(field))})


class Table:
    """Its arrays are indexed by position, so their first item stands for no event."""

    def __init__(self, parts: Sequence[Part], position: int) -> None:
        self.parts = parts
        self.position = position

    @cached_property
    def changes(self) -> NDArray[Any]:
        # Several times faster than concatenating arrays that have fields.
        changes = np.frombuffer(b"".join(part.changes.data for part in self.parts if len(part.changes)), CHANGE)
        return changes[: changes["position"].searchsorted(self.position, "right")]

    def versions(self) -> Mask:
        """The puts that became current."""
        changes, versions = self.changes, np.ones(self.position + 1, np.bool_)
        versions[changes["position"]] = changes["current"] == changes["position"]
        versions[0] = False
        return versions

    @cached_property
    def current(self) -> tuple[Mask, Numbers, Numbers]:
        """The current versions, expired or not. Then the positions of those that expire, and when they do."""
        end, none = self.position, Outcome(np.zeros(1, np.bool_), np.zeros(0, np.int64), np.zeros((0, 2), np.int64))
        outcomes = (part.outcome if part.before + part.size <= end else part.outcome_at(end) for part in self.parts)
        current, replaced, expiries = (np.concatenate(arrays) for arrays in zip(none, *outcomes, strict=True))
        current[replaced] = False
        newest_first = expiries[current[expiries[:, 0]]][::-1]
        positions, last = np.unique(newest_first[:, 0], return_index=True)
        until = newest_first[last, 1]
        return current, positions[until != NEVER], until[until != NEVER]

    def live(self, time: int) -> Mask:
        current, expiring, until = self.current
        live = current.copy()
        live[expiring[until <= time]] = False
        return live

    def expiry_of(self, position: int) -> int | None:
        """That of a current version."""
        _, expiring, until = self.current
        place = expiring.searchsorted(position) if len(expiring) else 0
        return int(until[place]) if place < len(expiring) and expiring[place] == position else None

    def created(self) -> Numbers:
        created = np.arange(self.position + 1)
        created[self.changes["position"]] = self.changes["created"]
        return created

    def verdicts(self, spec: dict[str, Any]) -> NDArray[np.uint8]:
        """For each put, whether it passes a filter: `YES`, `NO`, or `MAYBE` if only the log can tell."""
        verdicts = self._all(YES)
        for name, item in spec.items():
            np.minimum(verdicts, self._entry(name, item), out=verdicts)
        return verdicts

    def judged(self, column: str, condition: Condition) -> NDArray[np.uint8]:
        judged = [part.columns[column].judge(condition) for part in self.parts]
        return np.concatenate([np.zeros(1, np.uint8), *judged])[: self.position + 1]

    def values_at(self, field: str, positions: Numbers) -> list[Any]:
        """`positions` are in order."""
        ends = positions.searchsorted([part.before for part in self.parts[1:]], "right")
        found: list[Any] = []
        for part, own in zip(self.parts, np.split(positions, ends), strict=True):
            if len(own):
                column = part.columns[field]
                found += map(column.values.__getitem__, column.codes[own - part.before - 1].tolist())
        return found

    def having(self, wanted: dict[str, Collection[str | None]], after: int) -> Iterator[int]:
        """The positions after `after` of the events that have, in each of these fields, one of its values."""
        for part in self.parts:
            rows = None
            for field, texts in wanted.items():
                column = part.columns[field]
                if not (codes := [code for text in texts if (code := column.code_of(text)) is not None]):
                    break
                found = column.codes == codes[0] if len(codes) == 1 else np.isin(column.codes, codes)
                rows = found if rows is None else rows & found
            else:
                assert rows is not None
                positions = np.flatnonzero(rows) + part.before + 1
                yield from positions[(positions > after) & (positions <= self.position)].tolist()

    def coded(self, field: str) -> tuple[Numbers, list[Any]]:
        """For one of an event's own fields: each event's code, and the value of each code."""
        known: dict[Any, int] = {}
        codes = [np.zeros(1, np.int64)]
        for part in self.parts:
            column = part.columns[field]
            codes.append(np.array([known.setdefault(value, len(known)) for value in column.values])[column.codes])
        return np.concatenate(codes)[: self.position + 1], list(known)

    def _entry(self, name: str, item: Any) -> NDArray[np.uint8]:
        if name == "$not":
            return np.subtract(self._all(YES), self.verdicts(item))
        if name in ("$and", "$or"):
            verdicts, combine = (self._all(YES), np.minimum) if name == "$and" else (self._all(NO), np.maximum)
            for spec in item:
                combine(verdicts, self.verdicts(spec), out=verdicts)
            return verdicts
        if (column := column_of(name)) is None:
            return self._all(MAYBE)
        return self.judged(column, to_condition(name, item))

    def _all(self, verdict: int) -> NDArray[np.uint8]:
        return np.full(self.position + 1, verdict, np.uint8)
