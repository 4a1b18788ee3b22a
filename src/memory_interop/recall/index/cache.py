"""The native index as a projection: segments and vectors in the log's derived data, and recent spaces in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np

from ...log import Derived, Head, Log, Scan
from ...log.pages import scan_all
from ...log.protocol import redactions
from ...model.checks import KINDS, MAX_INTEGER
from ...model.errors import BackendUnavailable, StoreUnavailable
from ...model.records import digest_text
from ...model.results import PartHealth
from ...projections.cached import CachedProjection
from ...projections.stored import load_if_sound, save_if_possible
from ..allowance import Allowance, NoRoom
from ..arrays import Rows
from ..embedders.interface import filing_name
from ..embedders.local import LocalEmbedder
from .backlog import Backlog
from .matrices import CoarseVectors, NativeVectors, OwnVectors
from .space_index import Index, store_segments
from .vectors import Vectorizer

_PROGRESS = "indexed-"
_PAGE = 4096


class Cached:
    """One space's index, with the vectors that searches have loaded."""

    def __init__(self, log: Log, space: str, max_bytes: int) -> None:
        self.index = Index(log, space, Allowance(max_bytes))
        self.vectors: NativeVectors | None = None
        self.coarse: CoarseVectors | None = None
        self.own_vectors: dict[tuple[str | None, int], OwnVectors] = {}


class IndexCache(CachedProjection[Cached]):
    """It needs no `erase`: the log drops the stored entries itself, and an index applies the erasure's event.

    `is_off` is for a store whose backend turns recall off.
    """

    def __init__(self, log: Log, vectorizer: Vectorizer | None, max_bytes: int, is_off: bool) -> None:
        super().__init__(log, max_bytes)
        self.vectorizer = vectorizer
        self.is_off = is_off
        self._wanted: dict[str, Rows] = {}
        self._progress = (
            f"{_PROGRESS}{digest_text(filing_name(vectorizer.embedder) if vectorizer else '') % 2**48:012x}"
        )

    def size_of(self, state: Cached) -> int:
        parts = state.index, state.vectors, state.coarse, *state.own_vectors.values()
        return sum(part.nbytes for part in parts if part is not None) - state.index.allowance.on_disk

    def is_outdated(self, space: str, seen: int) -> bool:
        """Only a redaction changes rows that the index has already."""
        return any(event.position > seen for event in redactions(self._log, space))

    @contextmanager
    def at(self, space: str, head: Head) -> Iterator[Cached]:
        """Locks the space's index, and brings it up to `head`."""
        try:
            with self.use(space, head, lambda: Cached(self._log, space, self._limit)) as cached:
                cached.index.catch_up(head.position)
                yield cached
                cached.index.allowance.release()
        except NoRoom as error:  # outside `use`, which then drops the half-made index
            raise StoreUnavailable(
                f"This space's index is larger than cache_bytes ({self._limit:,}), and the temporary folder cannot "
                f"take the rest: {error}. Raise cache_bytes, or set TMPDIR to a folder with room."
            ) from error

    def searchable(self, space: str, head: Head) -> Rows:
        """Returns the positions of the versions that a search can find."""
        if self.is_off:
            return np.zeros(0, np.int64)
        with self.at(space, head) as cached:
            view = cached.index.view(head.moment, KINDS, None)
            return np.asarray(view["position"][view.visible])

    def want(self, space: str, positions: Rows) -> None:
        """Has the next `apply` check these positions too, which may lie before the saved one."""
        self._wanted[space] = positions

    def is_automatic(self) -> bool:
        """A write never starts a download."""
        embedder = self.vectorizer and self.vectorizer.embedder
        return not isinstance(embedder, LocalEmbedder) or embedder.is_at_hand

    def apply(self, space: str, head: Head) -> Iterator[int]:
        """It reads only the events after the saved position. A search finds and mends what is wrong before that."""
        if self.is_off:
            return
        start = min(self.saved_position(space), head.position)
        for _ in store_segments(self._log, space, start, head.position):
            yield 0
        backlog, done, wanted = None, 0, self._wanted.get(space)
        scan = Scan(head.moment, kinds=[kind for kind in KINDS if kind != "state"], order="updated")
        positions = (record.position for record in scan_all(self._log, space, scan, (start,)))
        pages = map(np.array, iter(lambda: list(islice(positions, _PAGE)), []))
        for page in chain([wanted] if wanted is not None and len(wanted) else [], pages) if self.vectorizer else ():
            assert self.vectorizer
            backlog = backlog or Backlog(self._log, space, self.vectorizer.stored(space))
            for position in backlog.embed(page):
                yield (done := max(done, position))
            if page is not wanted:
                self._save_position(space, int(page[-1]))
                yield done
        if self._wanted.get(space) is wanted:
            self._wanted.pop(space, None)
        if start < head.position:
            self._save_position(space, head.position)
        if backlog and backlog.rejection:
            raise backlog.rejection
        yield head.position

    def saved_position(self, space: str) -> int:
        entries = load_if_sound(self._log, space, self._progress, 0, 0)
        return next((int(data) for _, _, data in entries if data.isdigit()), 0)

    def _save_position(self, space: str, position: int) -> None:
        save_if_possible(self._log, space, self._progress, [Derived(0, 0, b"%d" % position)], MAX_INTEGER)

    def reset(self, space: str) -> None:
        """It also drops what other embedders and releases stored. Other data at position 0 cannot be rebuilt."""
        for name in self._log.derived_names(space):
            if name.startswith(_PROGRESS) or not load_if_sound(self._log, space, name, 0, 0):
                self._log.drop_derived(space, name)
        super().reset(space)

    def health(self) -> dict[str, PartHealth]:
        embedder = PartHealth(name="none", ok=True, detail="Search uses keywords only, as configured.")
        if self.vectorizer:
            name = self.vectorizer.embedder.name
            try:
                embedder = PartHealth(name=name, ok=True, detail=f"{self.vectorizer.width()} dimensions")
            except BackendUnavailable as error:
                embedder = PartHealth(name=name, ok=False, detail=f"Search uses keywords only. {error}")
        backend = PartHealth(name="native", ok=True, detail=f"{self.size:,} bytes cached")
        return {"backend": backend, "embedder": embedder}
