"""A checkpointer's calls on one thread, which take turns with its cache."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeAlias, cast

from langgraph.checkpoint.serde.base import SerializerProtocol

from ...model.conflicts import VersionConflict
from ...store.stores import MemoryStore
from ..common import caches
from .cache import Cache
from .thread import Thread

Work: TypeAlias = Callable[[Thread], None]
"""Prepares a commit. It may be run again, on another opening of the thread."""

_EMPTY_BYTES = 2000  # what this takes with nothing in its cache


class Calls:
    def __init__(self, store: MemoryStore, agent_id: str, thread_id: str, room: caches.Room) -> None:
        self._address = store, agent_id, thread_id
        self._room = room
        self._cache = Cache()
        self._lock = threading.Lock()  # LangGraph saves a step's writes and its checkpoint at once
        self._waiting: dict[Work, None] = {}

    def uncached(self, serde: SerializerProtocol) -> Thread:
        """For a call that reads all from the store, and so need not wait its turn."""
        return Thread(*self._address, serde, Cache(self._cache.names), is_guarded=False)

    @contextmanager
    def reading(self, serde: SerializerProtocol) -> Iterator[Thread]:
        """The thread as it is now."""
        with self._turn():
            if self._cache.size > caches.MOST_BYTES:  # much of that is past checkpoints
                self._cache.clear()
            yield self._caught_up(serde)

    def write(self, serde: SerializerProtocol, work: Work, *, is_repeatable: bool = False) -> None:
        """In one request, unless the thread has changed since it was last seen here.

        While work that `is_repeatable` waits, the call whose turn it is commits it with its own.
        """
        if is_repeatable:
            self._waiting[work] = None
        with self._turn():
            if is_repeatable and work not in self._waiting:
                return
            self._waiting.pop(work, None)
            if self._cache.is_behind:
                self._caught_up(serde)
            if self._cache.is_current:
                with suppress(VersionConflict):
                    self._write_guarded(serde, work)
                    return
            work(thread := self._caught_up(serde))
            thread.commit()

    def forget(self) -> None:
        with self._lock:
            self._cache.clear()

    def _write_guarded(self, serde: SerializerProtocol, work: Work) -> None:
        thread, others = Thread(*self._address, serde, self._cache, is_guarded=True), list(self._waiting)
        try:
            for other in others:
                other(thread)
        except Exception:  # it is that call's to raise, when its turn comes
            thread, others = Thread(*self._address, serde, self._cache, is_guarded=True), []
        work(thread)
        thread.commit()
        for other in others:
            del self._waiting[other]

    def _caught_up(self, serde: SerializerProtocol) -> Thread:
        thread = Thread(*self._address, serde, self._cache, is_guarded=False)
        self._cache.catch_up(thread)
        return thread

    @contextmanager
    def _turn(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        finally:
            for other in cast(Sequence[Calls], self._room.take(self, self._cache.size + _EMPTY_BYTES)):
                other.forget()
