"""The reads of a store that imports and exports share."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from ..model.errors import PermissionDenied
from ..model.filters import FilterSpec
from ..model.results import Event, Memory
from ..store.pages import events_between
from ..store.stores import MemoryStore
from ..store.views import unrecorded

_PAGE = 500


def pages(store: MemoryStore, filter: FilterSpec | None = None, **options: Any) -> Iterator[Memory]:
    """What `query` lists, as of one moment. It is not recorded as an agent's read."""
    view, cursor = unrecorded(store), None
    while True:
        page = view.query(filter, limit=_PAGE, cursor=cursor, **options)
        yield from page
        if (cursor := page.cursor) is None:
            return


def current_memories(store: MemoryStore, spaces: Iterable[str] | None, kinds: Iterable[str]) -> Iterator[Memory]:
    """Space by space, oldest first."""
    for space in store.spaces() if spaces is None else spaces:
        yield from pages(store.space(space), kinds=kinds)


def original_messages(view: MemoryStore) -> Iterator[Event]:
    """The first version of every message in the space, also if it was corrected or deleted since."""
    with suppress(PermissionDenied):
        events = events_between(view, 0, view.head())
        yield from (e for e in events if e.operation == "put" and e.version == 1 and "message_id" in e.context)


def versions_in(history: Iterable[Event]) -> list[Event]:
    """The versions that still have their content."""
    return [event for event in history if event.operation == "put" and not (event.erased or event.dropped)]
