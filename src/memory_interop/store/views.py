"""Views and look-ups that adapters share. All are made of a store's public methods."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from ..log import Log
from ..model.checks import signed_name
from ..model.errors import InvalidInput
from ..model.read_records import Reading
from ..model.results import Memory
from ..requests.base import Scope
from ..requests.events import GetHead, GetMoment
from .pages import all_reads
from .recorder import Reader
from .stores import MemoryStore


def stamped(store: MemoryStore, **names: Any) -> MemoryStore:
    """A view whose writes carry this `source_framework`, `actor`, `run_id` or `import_ids`."""
    return store.view(scope=store.scope._replace(stamp=store.scope.stamp._replace(**names)))


def framework_of(store: MemoryStore) -> str | None:
    return store.scope.stamp.source_framework


def actor_of(store: MemoryStore, default: str) -> str:
    return store.scope.stamp.actor or default


def unrecorded(store: MemoryStore) -> MemoryStore:
    """A view for look-ups that show an agent nothing."""
    return store.view(reader=None)


def recording(store: MemoryStore, name: str) -> MemoryStore:
    """A view that records its reads under this name, unless the store already acts as an agent."""
    return store if store.reader else store.view(reader=Reader(name, is_default=True))


def without_default_record(store: MemoryStore) -> MemoryStore:
    """A view that records its reads only if `acting_as` asked for it."""
    return unrecorded(store) if store.reader and store.reader.is_default else store


def in_run(store: MemoryStore, agent_id: str, run_id: str | None) -> MemoryStore:
    """A view for one conversation: its reads and writes share a run, by which `trace` links them.

    An agent or a run that was chosen with `acting_as` stays.
    """
    reader, stamp = store.reader, store.scope.stamp
    if reader is None:
        return store
    name, run = (stamp.actor or agent_id) if reader.is_default else reader.agent_id, stamp.run_id or run_id
    return stamped(store, run_id=run).view(reader=reader._replace(agent_id=name, run_id=run))


def reads_by(store: MemoryStore, agent_ids: Collection[str], memory_id: str | None = None) -> Iterator[Reading]:
    """These agents' read records, with or without the subject that a server put before their names."""
    for reading in all_reads(store, memory_id=memory_id):
        subject = reading.agent_id.partition(" ")[0]
        if any(reading.agent_id in (agent_id, signed_name(subject, agent_id)) for agent_id in agent_ids):
            yield reading


def in_space(store: MemoryStore, name: str) -> MemoryStore:
    """A view of another space that still reads the store's `also_read` spaces."""
    return store.space(name, store.scope.also_read)


def in_any_space(store: MemoryStore, name: str) -> MemoryStore:
    """A view of a space that may be the reserved one. It has no stamp."""
    return store.view(scope=Scope(name), reader=None)


def get_readable(store: MemoryStore, id: str) -> Memory | None:
    """The memory with this id, in the store's space or one that it also reads."""
    views = (store, *map(store.space, store.scope.also_read))
    return next((memory for view in views if (memory := view.get(id=id))), None)


def delete_all(store: MemoryStore, memories: Iterable[Memory]) -> int:
    """In one commit. Returns how many were still there."""
    with store.batch() as batch:
        for memory in memories:
            batch.delete(id=memory.id)
    return sum(deleted is not None for deleted in batch.results)


def last_erasure(store: MemoryStore) -> int:
    """The position of the space's latest erasure or redaction, or 0."""
    return store.run(GetHead()).last_erasure


def now_of(store: MemoryStore) -> int:
    """The time in microseconds by the store's clock, which may be a server's."""
    return store.run(GetMoment()).time


def log_of(store: MemoryStore) -> Log:
    if store.engine.log is None:
        raise InvalidInput("This works on a log, not through a server. Give the location that the server uses.")
    return store.engine.log
