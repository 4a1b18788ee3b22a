"""A dry run imports into a temporary copy, so that its counts follow the same rules."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..model.times import to_datetime
from ..requests.events import ImportEvents
from ..requests.upkeep import ListSchemas
from ..store.pages import exported_pages
from ..store.stores import MemoryStore
from ..store.views import in_any_space, now_of


@contextmanager
def rehearsal(store: MemoryStore, spaces: Iterable[str]) -> Iterator[MemoryStore]:
    """A store with the same schemas and time, and the same events in these spaces."""
    spaces = list(spaces)
    now = to_datetime(max((now_of(store.space(space)) for space in spaces), default=0))
    with (
        tempfile.TemporaryDirectory(prefix="memory-interop-") as folder,
        MemoryStore(Path(folder, "copy.db"), backend="native", embedder="none", clock=lambda: now) as copy,
    ):
        for name, definition in in_any_space(store, "").run(ListSchemas()).items():
            copy.register_schema(name, definition)
        for space in spaces:
            for events in exported_pages(view := store.space(space), 0, view.head()):
                copy.space(space).run(ImportEvents(events=events))
        yield copy.view(scope=store.scope._replace(also_read=()))
