"""What every adapter is: a view of a store that stamps its framework's name on what it writes."""

from typing import ClassVar

from ..store.any_store import AnyStore, sync_store
from ..store.sync import MemoryStore
from ..store.views import recording, stamped, without_default_record


class Adapter(MemoryStore):
    """Has the store's verbs. A subclass imports its framework only when asked for a native object.

    It records what it shows an agent, with the conversation as the run, unless `record_reads` is false.
    `acting_as="name"` names the agent and records queries too, as `MemoryStore.acting_as` does.
    """

    framework: ClassVar[str | None] = None

    def __init__(self, store: AnyStore, *, acting_as: str | None = None, record_reads: bool = True) -> None:
        shared = without_default_record(sync_store(store))
        if acting_as is not None:
            shared = shared.acting_as(acting_as)
        if record_reads:
            shared = recording(shared, self.framework or "default")
        vars(self).update(vars(stamped(shared, source_framework=self.framework)))
