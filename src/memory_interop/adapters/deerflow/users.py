"""From DeerFlow's user ids to spaces."""

from ...store.stores import MemoryStore
from ..common.spaces import SpaceTemplate

DEFAULT_USER = "default"


def user_view(store: MemoryStore, template: SpaceTemplate, user_id: str | None) -> MemoryStore:
    return template.view(store, user_id=DEFAULT_USER if user_id is None else user_id)
