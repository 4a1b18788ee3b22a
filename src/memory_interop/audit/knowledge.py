"""What an agent had been shown."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from ..model.checks import check_name, optional_name
from ..model.json_form import JsonForm
from ..model.read_records import Reading
from ..model.results import Memory
from ..model.times import AsOf, Time, check_as_of
from ..requests.events import DropReads, GetMoment
from ..requests.reads import GetVersions
from ..store.pages import all_reads
from ..store.stores import AnyStore, sync_store


@dataclass(frozen=True, slots=True)
class Sighting(JsonForm):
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


def reads(
    store: AnyStore, agent_id: str | None = None, *, run_id: str | None = None, as_of: AsOf | None = None
) -> Iterator[Reading]:
    """Yields the read records of this space, oldest first: all, or those of `agent_id` and `run_id` up to `as_of`.

    Raises InvalidInput if `as_of` is a position past the head.
    """
    store = sync_store(store)
    run, moment = optional_name(run_id, "run_id"), check_as_of(as_of)
    store.run(GetMoment(as_of=moment))  # refuses a position past the head

    def had_happened(reading: Reading) -> bool:
        if isinstance(moment, datetime):
            return reading.recorded_at <= moment
        return moment is None or reading.position <= moment

    found = all_reads(store, agent_id=optional_name(agent_id, "agent_id"), run_id=run)
    return filter(had_happened, found)


def knew(store: AnyStore, agent_id: str, *, as_of: AsOf | None = None, run_id: str | None = None) -> list[Known]:
    """Returns the versions that an agent had been shown, in the order that it first saw them.

    It knows only of recorded reads, and raises as `reads` does.

    Args:
        agent_id: As the log names it. Through a token that is `SUBJECT as NAME`.
        as_of: Only reads up to this position or time.
        run_id: Only reads in this run.
    """
    store = sync_store(store)
    sightings: dict[tuple[str, int], list[Sighting]] = defaultdict(list)
    for reading in reads(store, check_name(agent_id, "agent_id"), run_id=run_id, as_of=as_of):
        sighting = Sighting(reading.position, reading.recorded_at, reading.run_id, reading.verb, reading.query)
        for shown in reading.shown:
            sightings[shown.space, shown.position].append(sighting)
    versions: dict[tuple[str, int], Memory] = {}
    for space in {space for space, _ in sightings}:
        positions = [position for of, position in sightings if of == space]
        found = store.space(space).run(GetVersions(positions=positions))
        versions |= {(space, memory.position): memory for memory in found}
    return [_known(versions[place], tuple(seen)) for place, seen in sightings.items() if place in versions]


def forget_reads(store: AnyStore, *, before: Time | None = None) -> int:
    """Removes this space's read records: those made before a time, or all. Returns how many."""
    return sync_store(store).run(DropReads.of({"before": before}))


def _known(memory: Memory, sightings: tuple[Sighting, ...]) -> Known:
    return Known(**{name: getattr(memory, name) for name in Memory.__match_args__}, sightings=sightings)
