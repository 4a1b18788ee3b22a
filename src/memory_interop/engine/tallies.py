"""The counts of `audit.stats` for a whole space at once, from the catalog. `Ledger` there says what they mean."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model.times import Moment, to_datetime
from ..projections.catalog.cache import Catalog
from ..projections.catalog.columns import Mask, Numbers
from ..projections.catalog.parts import HOUR, NEVER
from ..projections.catalog.table import Table
from ..requests.events import GetTallies, Tallied, Tallies


def tally(catalog: Catalog, space: str, asked: GetTallies, at: Moment) -> Tallies:
    table = catalog.table(space, at.position, ("actor", "source_framework", "kind", "operation", "hour"))
    if not table.position:
        return Tallies(at.position, [])
    (actor, actors), (framework, frameworks) = table.coded("actor"), table.coded("source_framework")
    writers, writer = np.unique(actor * len(frameworks) + framework, return_inverse=True)
    length, changes = 1 if asked.by_hour else 24, []
    for name, sign, positions, hours in _changes(table, asked, at.time):
        groups, sizes = np.unique(hours // length * len(writers) + writer[positions], return_counts=True)
        for group, size in zip(groups.tolist(), sizes.tolist(), strict=True):
            period, place = divmod(group, len(writers))
            who, by = divmod(int(writers[place]), len(frameworks))
            changes.append(Tallied(to_datetime(period * length * HOUR), actors[who], frameworks[by], name, sign * size))
    return Tallies(at.position, changes)


def _changes(table: Table, asked: GetTallies, now: int) -> Iterator[tuple[str, int, Numbers, Numbers]]:
    """Each count that rises or falls by one, with the events for whose writers it does, and the hours in which."""

    def among(field: str, *wanted: str) -> Mask:
        codes, values = table.coded(field)
        return np.array([value in wanted for value in values])[codes]

    codes, values = table.coded("hour")
    hour = np.array([value if isinstance(value, int) else 0 for value in values])[codes]
    changes, is_counted = table.changes, among("kind", *asked.kinds)
    is_held = is_counted & table.versions()
    corrections = changes["position"][changes["corrects"]]
    for name, positions in (
        ("writes", np.flatnonzero(is_counted)),
        ("corrections", corrections[is_counted[corrections]]),
        ("erasures", np.flatnonzero(among("operation", "erase"))),
        ("retained", np.flatnonzero(is_held)),
    ):
        yield name, 1, positions, hour[positions]
    expired, times = _expiries(changes[changes["created"].argsort(kind="stable")], now)
    expired, times = expired[is_held[expired]], times[is_held[expired]]
    yield "expiries", 1, expired, times // HOUR
    yield "retained", -1, expired, times // HOUR
    is_held[expired] = False
    endings = changes[is_held[changes["replaced"]]]
    yield "retained", -1, endings["replaced"], hour[endings["position"]]
    deletions = endings["position"][among("operation", "delete")[endings["position"]]]
    yield "deletions", 1, deletions, hour[deletions]


def _expiries(changes: NDArray[Any], now: int) -> tuple[Numbers, Numbers]:
    """The versions whose time was up before their memory's next event, and when. `changes` are by memory."""
    until = np.full(len(changes), now)
    is_followed = np.flatnonzero(changes["created"][1:] == changes["created"][:-1])
    until[is_followed] = changes["time"][is_followed + 1]
    due = np.maximum(changes["until"], changes["time"])
    is_due = (changes["until"] != NEVER) & (due <= until)
    versions, first = np.unique(changes["current"][is_due], return_index=True)
    return versions, due[is_due][first]
