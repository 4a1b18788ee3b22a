"""Lists memories a page at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..model.filters import FilterSpec
from ..model.results import Memory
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
