"""For `app.state.run_event_store`."""

from deerflow.runtime import user_context  # type: ignore[import-not-found, unused-ignore]
from deerflow.runtime.events.store import base as host  # type: ignore[import-not-found, unused-ignore]

from ...store.stores import MemoryStore
from .events import RunEvents


class RunEventStore(RunEvents, host.RunEventStore):  # type: ignore[misc, unused-ignore]
    def __init__(self, store: MemoryStore, space: str) -> None:
        super().__init__(store, space, _current_user)


def _current_user() -> str | None:
    user = user_context.get_current_user()
    return None if user is None else str(user.id)
