"""The native index as a projection: segments and vectors in the log's derived data, and recent spaces in memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...log import Head, Log
from ...log.protocol import redactions
from ...model.checks import KINDS
from ...model.errors import BackendUnavailable
from ...model.results import PartHealth
from ...projections.cached import CachedProjection
from ..arrays import Rows
from .space_index import Index, load_if_sound
from .vectors import NativeVectors, OwnVectors, Vectorizer


class Cached:
    """One space's index, with the vectors that searches have loaded."""

    def __init__(self, log: Log, space: str) -> None:
        self.index = Index(log, space)
        self.vectors: NativeVectors | None = None
        self.own_vectors: dict[tuple[str | None, int], OwnVectors] = {}


class IndexCache(CachedProjection[Cached]):
    """It needs no `erase`: the log drops the stored entries itself, and an index applies the erasure's event.

    `is_off` is for a store whose backend turns recall off.
    """

    def __init__(self, log: Log, vectorizer: Vectorizer | None, max_bytes: int, is_off: bool) -> None:
        super().__init__(log, max_bytes)
        self.vectorizer = vectorizer
        self.is_off = is_off

    def size_of(self, state: Cached) -> int:
        return sum(
            part.nbytes for part in (state.index, state.vectors, *state.own_vectors.values()) if part is not None
        )

    def is_outdated(self, space: str, seen: int) -> bool:
        """Only a redaction changes rows that the index has already."""
        return any(event.position > seen for event in redactions(self._log, space))

    @contextmanager
    def at(self, space: str, head: Head) -> Iterator[Cached]:
        """Locks the space's index, and brings it up to `head`."""
        with self.use(space, head, lambda: Cached(self._log, space)) as cached:
            cached.index.catch_up(head.position)
            yield cached

    def searchable(self, space: str, head: Head) -> Rows:
        """Returns the positions of the versions that a search can find."""
        if self.is_off:
            return np.zeros(0, np.int64)
        with self.at(space, head) as cached:
            view = cached.index.view(head.moment, KINDS, None)
            return np.asarray(view["position"][view.visible])

    def apply(self, space: str, head: Head) -> Iterator[int]:
        positions = self.searchable(space, head)
        if self.vectorizer and len(positions):
            stored, is_missing = self.vectorizer.stored(space), np.ones(len(positions), np.bool_)
            for owners, _ in stored.obtain(positions):
                if len(owners):
                    is_missing[positions.searchsorted(owners)] = False
                    yield int(positions[is_missing.argmax()]) - 1 if is_missing.any() else head.position
            if stored.failure:
                raise stored.failure

    def reset(self, space: str) -> None:
        """It also drops what other embedders and earlier releases stored. Data at position 0 cannot be rebuilt."""
        for name in self._log.derived_names(space):
            if not load_if_sound(self._log, space, name, 0, 0):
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
