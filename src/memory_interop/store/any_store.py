"""The store that a function or an adapter is given."""

from ..model.checks import brief
from ..model.errors import InvalidInput
from .aio import AsyncMemoryStore
from .sync import MemoryStore

AnyStore = MemoryStore | AsyncMemoryStore


def sync_store(store: AnyStore) -> MemoryStore:
    shared = store.sync if isinstance(store, AsyncMemoryStore) else store
    if not isinstance(shared, MemoryStore):
        raise InvalidInput(f"This takes a MemoryStore, not {brief(store)}. Open one with MemoryStore().")
    return shared
