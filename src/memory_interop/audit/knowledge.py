"""What an agent had been shown."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from ..model.checks import check_name, optional_name
from ..model.read_records import Reading
from ..model.reports import Report, plain
from ..model.results import Memory
from ..model.times import AsOf, Time, check_as_of, check_time, optional_micros
from ..store.any_store import AnyStore, sync_store
from ..store.pages import all_reads

_VERSIONS_PER_CALL = 256


@dataclass(frozen=True, slots=True)
class Sighting(Report):
    """One read that showed a version. `position` is the head that it saw."""

    position: int
    recorded_at: datetime
    run_id: str | None
    verb: str
    query: str | None


@dataclass(frozen=True, slots=True)
class Known(Memory):
    """A version that an agent was shown, with each time that it was."""

    sightings: tuple[Sighting, ...]

    __hash__ = Memory.__hash__

    def to_dict(self) -> dict[str, Any]:
        return Memory.to_dict(self) | {"sightings": plain(self.sightings)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        sightings = (
            Sighting(s["position"], check_time(s["recorded_at"], "recorded_at"), s["run_id"], s["verb"], s["query"])
            for s in data["sightings"]
        )
        return super(Known, cls).from_dict({**data, "sightings": tuple(sightings)})


def reads(
    store: AnyStore, agent_id: str | None = None, *, run_id: str | None = None, as_of: AsOf | None = None
) -> Iterator[Reading]:
    """The read records of this space, oldest first."""
    store = sync_store(store)
    run, moment = optional_name(run_id, "run_id"), check_as_of(as_of)
    store._engine.position_at(store._scope(), moment)  # refuses a position past the head

    def had_happened(reading: Reading) -> bool:
        if isinstance(moment, datetime):
            return reading.recorded_at <= moment
        return moment is None or reading.position <= moment

    found = all_reads(store._engine, store._scope(), agent_id=optional_name(agent_id, "agent_id"))
    return (reading for reading in found if run in (None, reading.run_id) and had_happened(reading))


def knew(store: AnyStore, agent_id: str, *, as_of: AsOf | None = None, run_id: str | None = None) -> list[Known]:
    """The versions that an agent had been shown by then, through `acting_as`, in the order that it first saw them."""
    store = sync_store(store)
    sightings: dict[tuple[str, int], list[Sighting]] = defaultdict(list)
    for reading in reads(store, check_name(agent_id, "agent_id"), run_id=run_id, as_of=as_of):
        sighting = Sighting(reading.position, reading.recorded_at, reading.run_id, reading.verb, reading.query)
        for shown in reading.shown:
            sightings[shown.space, shown.position].append(sighting)
    versions: dict[tuple[str, int], Memory] = {}
    for space in {space for space, _ in sightings}:
        positions = [position for of, position in sightings if of == space]
        for start in range(0, len(positions), _VERSIONS_PER_CALL):
            part = store._engine.versions(space, positions[start : start + _VERSIONS_PER_CALL])
            versions |= {(space, memory.position): memory for memory in part}
    return [_known(versions[place], tuple(seen)) for place, seen in sightings.items() if place in versions]


def forget_reads(store: AnyStore, *, before: Time | None = None) -> int:
    """Removes this space's read records: those made before a time, or all. Returns how many."""
    store = sync_store(store)
    return store._engine.drop_reads(store._scope(), optional_micros(before, "before"))


def _known(memory: Memory, sightings: tuple[Sighting, ...]) -> Known:
    fields: dict[str, Any] = {name: getattr(memory, name) for name in Memory.__match_args__}
    return Known(**fields, sightings=sightings)
