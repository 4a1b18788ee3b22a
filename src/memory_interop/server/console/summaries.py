"""Summaries of a log that are kept between requests, so that each event is read once."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from ...model.checks import to_canonical_json
from ...model.cursors import position_of
from ...model.errors import InvalidInput
from ...model.results import Event
from ...requests.events import GetCursor, GetHead
from ...store.follower import checked_cursor
from ...store.pages import events_between
from ...store.stores import MemoryStore
from ..access import Token

EVENTS_A_REQUEST = 20_000

_MOST_KEPT = 8


class Summary(Protocol):
    def add(self, event: Event) -> None: ...


S = TypeVar("S", bound=Summary)


class Walk(Generic[S]):
    """`summary` holds the events up to `position`, of the `head` that the space has."""

    def __init__(self, summary: S, last_erasure: int) -> None:
        self.summary = summary
        self.last_erasure = last_erasure
        self.position = self.head = 0
        self.cursor = "0"  # at `position` or past it
        self.lock = threading.Lock()


class Summaries(Generic[S]):
    """Tokens share a summary only if they can read exactly the same. An erasure or a failover starts it afresh."""

    def __init__(self, make: Callable[[], S]) -> None:
        self._make = make
        self._walks: OrderedDict[tuple[str, str], Walk[S]] = OrderedDict()
        self._lock = threading.Lock()

    @contextmanager
    def advanced(self, store: MemoryStore, token: Token) -> Iterator[Walk[S]]:
        """`store` is held to `token`, so it refuses before anything kept is touched."""
        space, last_erasure = store.require_space(), store.run(GetHead()).last_erasure
        narrowing = token.reach(space, "read").as_filter()
        key = space, to_canonical_json(narrowing and narrowing.spec)
        with self._lock:
            walk = self._walks.pop(key, None)
            if walk is None or walk.last_erasure < last_erasure:
                walk = Walk(self._make(), last_erasure)
            self._walks[key] = walk
            if len(self._walks) > _MOST_KEPT:
                self._walks.popitem(last=False)
        with walk.lock:
            try:
                checked_cursor(store.engine, store.scope, walk.cursor)
            except InvalidInput:
                walk.summary, walk.position, walk.last_erasure = self._make(), 0, last_erasure
            walk.cursor = store.run(GetCursor())
            walk.head = position_of(walk.cursor)
            end = min(walk.head, walk.position + EVENTS_A_REQUEST)
            for event in events_between(store, walk.position, end):
                walk.summary.add(event)
                walk.position = event.position  # so that a failed read repeats nothing
            walk.position = end
            yield walk
