"""The console's summaries of a log, as a projection. They are kept between requests, so each event is read once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from ...access.records import Token
from ...log import Head, Log
from ...model.checks import to_canonical_json
from ...model.results import Event, Residue
from ...projections.base import Erasure
from ...projections.cached import CachedProjection
from ...store.pages import events_between
from ...store.stores import MemoryStore

EVENTS_A_REQUEST = 20_000

_MOST_KEPT = 8


class Summary(Protocol):
    def add(self, event: Event) -> None: ...


S = TypeVar("S", bound=Summary)


@dataclass
class Progress(Generic[S]):
    """`summary` holds the events that `token` can read up to `position`, of the `head` that the space has."""

    summary: S
    store: MemoryStore
    token: Token
    position: int = 0
    head: int = 0


class Summaries(CachedProjection[Progress[Any]]):
    """A summary is made when it is first asked for. Tokens share one only if they can read exactly the same."""

    def __init__(self, log: Log) -> None:
        super().__init__(log, _MOST_KEPT)

    @contextmanager
    def advanced(self, kind: type[S], store: MemoryStore, token: Token) -> Iterator[Progress[S]]:
        """Locks a summary, and adds up to `EVENTS_A_REQUEST` events to it. `store` is limited to `token`."""
        store.head()  # refuses a token that cannot read the space
        space = store.require_space()
        head, narrowing = self._log.head(space), token.reach(space, "read").as_filter()
        variant = kind, to_canonical_json(narrowing and narrowing.spec)
        with self.use(space, head, lambda: Progress(kind(), store, token), variant) as progress:
            progress.head = max(progress.head, head.position)
            end = min(progress.head, progress.position + EVENTS_A_REQUEST)
            for event in events_between(store, progress.position, end):
                progress.summary.add(event)
                progress.position = event.position  # so that a failed read repeats nothing
            progress.position = end
            yield progress

    def apply(self, space: str, head: Head) -> Iterator[int]:
        for kept in self.states(space):
            with self.advanced(type(kept.summary), kept.store, kept.token) as progress:
                position = progress.position
            yield position

    def erase(self, erasure: Erasure) -> list[Residue]:
        self.reset(erasure.space)
        return []
