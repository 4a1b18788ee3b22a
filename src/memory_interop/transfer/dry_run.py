"""A dry run is the real import on a passing copy, so that its counts follow the same rules."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..model.times import to_datetime
from ..store.sync import MemoryStore


@contextmanager
def rehearsal(store: MemoryStore, spaces: Iterable[str]) -> Iterator[MemoryStore]:
    """A store with the same schemas and time, and the same events in these spaces."""
    spaces = list(spaces)
    now = to_datetime(max((store._engine.position_at(space, None)[1] for space in spaces), default=0))
    with (
        tempfile.TemporaryDirectory(prefix="memory-interop-") as folder,
        MemoryStore(Path(folder, "copy.db"), backend="native", embedder="none", clock=lambda: now) as copy,
    ):
        for name, definition in store._engine.schemas().items():
            copy._engine.register_schema(name, definition, False)
        for space in spaces:
            after, head = 0, store._engine.head(space)
            while after < head:
                events = store._engine.dump(space, after)
                copy._engine.restore(space, events)
                after = events[-1]["position"]
        yield copy._view(_space=store._space, _stamp=store._stamp)
