"""Where a memory came from, and all that it went on to touch."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Literal

from ..model.checks import brief, check_count, check_name
from ..model.errors import NotFound
from ..model.json_form import JsonForm
from ..model.read_records import Reading
from ..model.readable import USER_ROLES, is_tool_output
from ..model.results import Event, Memory, Ref
from ..requests.events import ListReads
from ..store.stores import AnyStore, MemoryStore, sync_store
from .lookups import Leads, RunReads, VersionReads, Versions

Link = Literal["derived", "exposed"]
_Run = tuple[str, str | None]


@dataclass(frozen=True, slots=True)
class Step(JsonForm):
    """A write that is `depth` links from the traced memory, and next to the version `via` on the way there.

    A link is `derived` if the later write names the earlier in `derived_from`, and `exposed` if its writer had only
    been shown it in that run. `declared` says that every link on the way is `derived`.
    """

    event: Event
    link: Link
    via: Ref
    depth: int
    declared: bool


@dataclass(frozen=True, slots=True)
class Exposure(JsonForm):
    """A read that showed `version`. `space` is where the reader worked: another, if it read through `also_read`."""

    agent_id: str
    run_id: str | None
    version: Ref
    position: int
    recorded_at: datetime
    verb: str
    query: str | None
    space: str


@dataclass(frozen=True, slots=True)
class Trace(JsonForm):
    """`origin` has the traced versions. `sources` come nearest first; `shown_to` and `affected` in order.

    `unrecorded` says, in sentences, where no reads were recorded. There an empty result means "not known".
    """

    json_properties = ("agents",)
    origin: tuple[Event, ...]
    sources: tuple[Step, ...]
    shown_to: tuple[Exposure, ...]
    affected: tuple[Step, ...]
    unrecorded: tuple[str, ...] = ()

    @property
    def agents(self) -> tuple[str, ...]:
        """All who wrote it, were shown it or wrote something that it affected."""
        writers = [step.event.actor for step in self.affected]
        return tuple(dict.fromkeys([e.actor for e in self.origin] + [e.agent_id for e in self.shown_to] + writers))


def trace(store: AnyStore, memory: Memory | Event | Ref | str, *, version: int | None = None) -> Trace:
    """Returns where a memory came from, who was shown it, and what they wrote afterwards.

    It traces that version, or every version if `memory` is an id, unless `version` names one. It looks for effects in
    the store's space, also those of a memory from an `also_read` space.

    Raises:
        NotFound: There is no such memory or version, or it was erased.
    """
    store = sync_store(store)
    home = memory.space if isinstance(memory, Memory | Event) else store.require_space()
    id = check_name(getattr(memory, "id", memory), "The memory's id")
    wanted = getattr(memory, "version", None) if version is None else check_count(version, "version", 1)
    versions, runs = Versions(store), RunReads(store.space(home))
    origin = tuple(versions.all(home, id) if wanted is None else filter(None, [versions.get(home, Ref(id, wanted))]))
    if not origin:
        named = f"version {wanted} of the memory" if wanted else "memory with the id"
        raise NotFound(f"The space {home!r} has no {named} {brief(id)}, or it was erased. Check the id and the space.")
    effects = _Effects(store, origin, versions)
    shown_to = sorted(effects.shown_to, key=lambda exposure: (exposure.position, exposure.recorded_at))
    sources, unrecorded = _sources(home, origin, versions, runs), _unrecorded(store, origin, runs)
    return Trace(origin, tuple(sources), tuple(shown_to), tuple(effects.affected), tuple(unrecorded))


def _unrecorded(store: MemoryStore, origin: tuple[Event, ...], runs: RunReads) -> Iterator[str]:
    how = "Reads are recorded through an adapter, or through store.acting_as()."
    if not store.run(ListReads()):
        yield f"No reads are recorded in this space, so only declared links are known, and not who was shown it. {how}"
        return
    last_writes = {(event.actor, event.run_id): event for event in origin if _can_be_influenced(event)}
    for (actor, run_id), event in last_writes.items():
        if not any(reading.position < event.position for reading in runs.of(actor, run_id)):
            run = f" in the run {run_id!r}" if run_id else ""
            yield f"No read by {actor!r}{run} is recorded before it wrote this, so sources may be missing. {how}"


def _can_be_influenced(event: Event) -> bool:
    """What an agent was shown does not decide a user's words."""
    is_users = event.context.get("role") in USER_ROLES and not is_tool_output(event.value, event.context)
    return not (event.kind == "episodic" and event.version == 1 and is_users)


def _ref(event: Event) -> Ref:
    return Ref(event.id, event.version)


def _step(event: Event, link: Link, via: Ref, previous: Step | None) -> Step:
    declared = link == "derived" and (previous is None or previous.declared)
    return Step(event, link, via, previous.depth + 1 if previous else 1, declared)


def _sources(space: str, origin: tuple[Event, ...], versions: Versions, runs: RunReads) -> list[Step]:
    @cache
    def unfollowed_reads(actor: str, run_id: str | None) -> deque[Reading]:
        return deque(runs.of(actor, run_id))

    def behind(event: Event, link: Link) -> Iterator[tuple[str, Ref]]:
        if link == "derived":
            yield from ((event.space, ref) for ref in event.derived_from)
        elif event.space == space and _can_be_influenced(event):
            readings = unfollowed_reads(event.actor, event.run_id)
            while readings and readings[0].position < event.position:
                yield from ((shown.space, Ref(shown.id, shown.version)) for shown in readings.popleft().shown)

    found: dict[Ref, tuple[Event, Step | None]] = {_ref(event): (event, None) for event in origin}
    # Declared links are followed first, so that a declared source is never reported as mere exposure.
    passes: tuple[tuple[Link, ...], ...] = (("derived",), ("derived", "exposed"))
    for links in passes:
        queue = list(found.values())
        for event, step in queue:  # grows as it is read
            for link in links:
                for of_space, ref in behind(event, link):
                    if ref not in found and (source := versions.get(of_space, ref)):
                        found[ref] = source, _step(source, link, _ref(event), step)
                        queue.append(found[ref])
    return sorted((step for _, step in found.values() if step), key=lambda step: (step.depth, not step.declared))


class _Effects:
    """Finds all effects in one pass, in the log's order, since an effect always comes after its cause."""

    def __init__(self, store: MemoryStore, origin: tuple[Event, ...], versions: Versions) -> None:
        self._versions = versions
        self._space = space = store.require_space()
        self._reached: dict[Ref, Step | None] = {}
        self._first_shown: dict[_Run, tuple[int, Ref]] = {}
        self._reads = VersionReads(store)
        self.shown_to: list[Exposure] = []
        self.affected: list[Step] = []
        self._leads = Leads(store, origin[0].position if origin[0].space == space else 0)
        if origin[0].space != space:
            self._reads.load_all()  # the log finds a read only by its own space's memories
        for event in origin:
            self._reach(_ref(event), None)
        for event in self._leads:
            if step := self._link(event):
                self.affected.append(step)
                if event.operation == "put":
                    self._reach(_ref(event), step)

    def _link(self, event: Event) -> Step | None:
        if event.erased or event.operation not in ("put", "delete") or _ref(event) in self._reached:
            return None
        derived = [
            _step(event, "derived", ref, self._reached[ref]) for ref in event.derived_from if ref in self._reached
        ]
        if derived:
            return min(derived, key=lambda step: (not step.declared, step.depth))
        position, ref = self._first_shown.get((event.actor, event.run_id), (event.position, None))
        if not (ref and position < event.position and _can_be_influenced(event)) or event.kind == "state":
            return None  # a checkpoint only repeats other writes
        if event.operation == "delete" and all(v.kind == "state" for v in self._versions.all(self._space, event.id)):
            return None
        return _step(event, "exposed", ref, self._reached[ref])

    def _reach(self, ref: Ref, step: Step | None) -> None:
        self._reached[ref] = step
        self._leads.add_derived(ref.id)
        for r in self._reads.of(ref):
            space = r.origin_space or self._space
            self.shown_to.append(Exposure(r.agent_id, r.run_id, ref, r.position, r.recorded_at, r.verb, r.query, space))
            run, seen = (r.agent_id, r.run_id), (r.position, ref)
            self._first_shown[run] = min(self._first_shown.get(run, seen), seen)
            self._leads.add_run(r.agent_id, r.run_id, r.position)
