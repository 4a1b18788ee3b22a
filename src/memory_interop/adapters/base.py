"""What every adapter is: a holder of a view of a store, which stamps its framework's name on what it writes."""

import copy
from typing import ClassVar, Self, Unpack

from ..requests.base import Engine, R, Request, Scope
from ..store.recorder import Reader
from ..store.stores import AnyStore, AsyncMemoryStore, sync_store
from ..store.verbs import Verbs, ViewChanges
from ..store.views import recording, stamped, without_default_record


class Adapter(Verbs):
    """Has the verbs of its `store`. A subclass imports its framework only when asked for a native object.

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
        self.store = stamped(shared, source_framework=self.framework)

    @property
    def scope(self) -> Scope:
        return self.store.scope

    @property
    def engine(self) -> Engine:
        return self.store.engine

    @property
    def reader(self) -> Reader | None:
        return self.store.reader

    @property
    def aio(self) -> AsyncMemoryStore:
        """Its store, with verbs to await."""
        return self.store.aio

    def run(self, request: Request[R]) -> R:
        return self.store.run(request)

    def view(self, **changes: Unpack[ViewChanges]) -> Self:
        view = copy.copy(self)
        view.store = self.store.view(**changes)
        return view

    def close(self) -> None:
        """The store stays open."""
