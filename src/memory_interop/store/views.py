"""What the adapters, `learning` and `audit` need of a store beyond its verbs."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from ..engine.protocol import Engine
from ..model.checks import signed_name
from ..model.read_records import Reading
from ..model.results import Memory
from ..model.times import AsOf, check_as_of
from .pages import all_reads
from .recorder import Recorder
from .sync import MemoryStore

S = TypeVar("S", bound=MemoryStore)


def stamped(store: S, **names: Any) -> S:
    """A view whose writes carry this `source_framework`, `actor` or `run_id`."""
    return store._view(_stamp=store._stamp._replace(**names))


def framework_of(store: MemoryStore) -> str | None:
    return store._stamp.source_framework


def actor_of(store: MemoryStore, default: str) -> str:
    return store._stamp.actor or default


def unrecorded(store: S) -> S:
    """A view for look-ups that show an agent nothing."""
    return store._view(_recorder=None)


def recording(store: S, name: str) -> S:
    """A view that records its reads under this name, unless the store already acts as an agent."""
    return store if store._recorder else store._view(_recorder=Recorder(store._engine, name, None, is_default=True))


def without_default_record(store: S) -> S:
    """A view that records its reads only if `acting_as` asked for it."""
    return unrecorded(store) if store._recorder and store._recorder.is_default else store


def in_run(store: S, agent_id: str, run_id: str | None) -> S:
    """A view for one conversation: its reads and writes share a run, by which `trace` links them.

    An agent or a run that was chosen with `acting_as` stays.
    """
    recorder = store._recorder
    if recorder is None:
        return store
    if recorder.is_default:
        recorder = recorder._replace(agent_id=store._stamp.actor or agent_id)
    run = store._stamp.run_id or run_id
    return store._view(_stamp=store._stamp._replace(run_id=run), _recorder=recorder._replace(run_id=run))


def record_shown(store: MemoryStore, verb: str, asked: Any, shown: Sequence[Memory], as_of: AsOf | None = None) -> None:
    """Records what was chosen from unrecorded reads, if the store acts as an agent."""
    if store._recorder:
        store._recorder.record(store._scope(), verb, shown, asked, check_as_of(as_of))


def record_late(store: MemoryStore, shown: Iterable[Memory], position: int) -> None:
    """Records in this view's run the memories that its history came to show at `position`."""
    recorder = store._recorder
    if recorder and recorder.is_default:
        recorder.record(store._scope(), "history", shown, None, None, position)


def reads_by(engine: Engine, space: str, agent_ids: Collection[str], memory_id: str | None = None) -> Iterator[Reading]:
    """These agents' read records, with or without the subject that a server put before their names."""
    for reading in all_reads(engine, space, memory_id=memory_id):
        subject = reading.agent_id.partition(" ")[0]
        if any(reading.agent_id in (agent_id, signed_name(subject, agent_id)) for agent_id in agent_ids):
            yield reading


def in_space(store: S, name: str) -> S:
    """A view of another space that still reads the store's `also_read` spaces."""
    return store.space(name, store._also_read)


def get_readable(store: MemoryStore, id: str) -> Memory | None:
    """The memory with this id, in the store's space or one that it also reads."""
    return next((memory for view in (store, *map(store.space, store._also_read)) if (memory := view.get(id=id))), None)


def delete_all(store: MemoryStore, memories: Iterable[Memory]) -> int:
    """In one commit. Returns how many were still there."""
    with store.batch() as batch:
        for memory in memories:
            batch.delete(id=memory.id)
    return sum(deleted is not None for deleted in batch.results)


def erased_since(store: MemoryStore, position: int) -> bool:
    return store._engine.last_erasure(store._scope()) > position


def cosines(store: MemoryStore, query: str, texts: Sequence[str]) -> list[float] | None:
    """How like the query each text is. None if the store has no working embedder."""
    return store._engine.similarities(store._scope(), query, texts)


def now_of(store: MemoryStore) -> int:
    """The time in microseconds by the store's clock, which may be a server's."""
    return store._engine.position_at(store._scope(), None)[1]
