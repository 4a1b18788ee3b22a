"""A store as part of a dumped component. It names the store, and never holds a password or a token."""

from typing import Self

from pydantic import BaseModel

from ...model.errors import InvalidInput
from ...store.stores import MemoryStore
from . import AutoGenAdapter


class StoreConfig(BaseModel):
    location: str
    space: str
    also_read: list[str] = []
    acting_as: str | None = None
    run_id: str | None = None

    @classmethod
    def of(cls, store: MemoryStore) -> Self:
        return cls(
            location=store.engine.location,
            space=store.require_space(),
            also_read=list(store.scope.also_read),
            acting_as=store.scope.stamp.actor,
            run_id=store.scope.stamp.run_id,
        )

    def open(self) -> tuple[MemoryStore, AutoGenAdapter]:
        """The store, which the caller is to close, and the view that was dumped."""
        if self.location == ":memory:":
            raise InvalidInput("This component was dumped from a ':memory:' store, which cannot be opened again.")
        # A server's credentials come from the settings of the process that loads the component.
        is_server = "://" in self.location
        store = MemoryStore(None if is_server else self.location)
        if is_server and store.engine.location != self.location:
            store.close()
            raise InvalidInput(f"This component uses {self.location}. Set MEMORY_INTEROP_LOCATION to that store.")
        view = store.space(self.space, self.also_read)
        return store, AutoGenAdapter(view.acting_as(self.acting_as, self.run_id) if self.acting_as else view)
