"""The same verbs to await. Each runs the synchronous one on a worker thread."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterable, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from ..model.results import Event, Memory
from .batch import Batch
from .follower import Follower, starting_in_background
from .sync import MemoryStore

P = ParamSpec("P")
R = TypeVar("R")

_POLL_SECONDS = 0.05


def _threaded(
    verb: Callable[Concatenate[MemoryStore, P], R],
) -> Callable[Concatenate["AsyncMemoryStore", P], Coroutine[Any, Any, R]]:
    @functools.wraps(verb)
    async def call(self: "AsyncMemoryStore", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.to_thread(verb, self.sync, *args, **kwargs)

    return call


def _followed(
    verb: Callable[Concatenate[MemoryStore, P], Iterator[Event]],
) -> Callable[Concatenate["AsyncMemoryStore", P], "AsyncEvents"]:
    @functools.wraps(verb)
    def call(self: "AsyncMemoryStore", /, *args: P.args, **kwargs: P.kwargs) -> AsyncEvents:
        with starting_in_background():
            return AsyncEvents(getattr(self.sync, verb.__name__)(*args, **kwargs))

    return call


class AsyncEvents(AsyncIterator[Event]):
    """Holds no thread while it waits, and loses no event when a wait for one is cancelled."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._polling: asyncio.Future[Event | None] | None = None

    def __await__(self) -> Generator[Any, None, Self]:
        """Returns once its start is fixed. Await that before you ask another process to write."""
        yield from asyncio.to_thread(self._follower._wait_until_started).__await__()
        return self

    async def __anext__(self) -> Event:
        while not self._follower._ended:
            self._polling = self._polling or asyncio.ensure_future(asyncio.to_thread(self._follower._poll, 0))
            await asyncio.wait([self._polling])
            polled, self._polling = self._polling, None
            if event := polled.result():
                return event
            if self._follower._is_idle:
                await asyncio.sleep(_POLL_SECONDS)
        raise StopAsyncIteration

    async def aclose(self) -> None:
        self._follower.close()


class _Queued:
    """A batch's write is queued at once. Awaiting it is allowed, as for every other verb, and does nothing."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


def _queued(verb: Callable[Concatenate[Batch, P], None]) -> Callable[Concatenate["AsyncBatch", P], _Queued]:
    @functools.wraps(verb)
    def call(self: "AsyncBatch", /, *args: P.args, **kwargs: P.kwargs) -> _Queued:
        verb(self._batch, *args, **kwargs)
        return _Queued()

    return call


class AsyncBatch:
    """`Batch`, for `async with`."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    put = _queued(Batch.put)
    delete = _queued(Batch.delete)

    @property
    def results(self) -> list[Memory | None]:
        return self._batch.results

    async def __aenter__(self) -> Self:
        self._batch.__enter__()
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        await asyncio.to_thread(self._batch.__exit__, error_type)


class AsyncMemoryStore:
    """`MemoryStore` for asyncio, with the same arguments. `sync` is the store behind it."""

    def __init__(self, location: Any = None, **settings: Any) -> None:
        self.sync = MemoryStore(location, **settings)

    __init__.__wrapped__ = MemoryStore.__init__  # type: ignore[attr-defined]  # for help() and inspect.signature()

    @classmethod
    def _of(cls, store: MemoryStore) -> Self:
        shared = cls.__new__(cls)
        shared.sync = store
        return shared

    def space(self, name: str, also_read: Iterable[str] | None = None) -> Self:
        """A view of another space. The `also_read` spaces join its `search` and `prompt_block`."""
        return self._of(self.sync.space(name, also_read))

    def acting_as(self, agent_id: str, run_id: str | None = None) -> Self:
        """A view whose writes carry that actor and run, and whose reads are recorded, for `memory_interop.audit`."""
        return self._of(self.sync.acting_as(agent_id, run_id))

    def batch(self, *, idempotency_key: str | None = None) -> AsyncBatch:
        """`async with store.batch() as b:` b's puts and deletes commit together, or not at all."""
        return AsyncBatch(self.sync.batch(idempotency_key=idempotency_key))

    put = _threaded(MemoryStore.put)
    put_many = _threaded(MemoryStore.put_many)
    remember = _threaded(MemoryStore.remember)
    correct = _threaded(MemoryStore.correct)
    add_messages = _threaded(MemoryStore.add_messages)
    delete = _threaded(MemoryStore.delete)
    touch = _threaded(MemoryStore.touch)
    get = _threaded(MemoryStore.get)
    search = _threaded(MemoryStore.search)
    query = _threaded(MemoryStore.query)
    count = _threaded(MemoryStore.count)
    prompt_block = _threaded(MemoryStore.prompt_block)
    profile = _threaded(MemoryStore.profile)
    erase = _threaded(MemoryStore.erase)
    erase_where = _threaded(MemoryStore.erase_where)
    erase_space = _threaded(MemoryStore.erase_space)
    erase_user = _threaded(MemoryStore.erase_user)
    redact = _threaded(MemoryStore.redact)
    history = _threaded(MemoryStore.history)
    diff = _threaded(MemoryStore.diff)
    head = _threaded(MemoryStore.head)
    spaces = _threaded(MemoryStore.spaces)
    register_schema = _threaded(MemoryStore.register_schema)
    sweep = _threaded(MemoryStore.sweep)
    reindex = _threaded(MemoryStore.reindex)
    health = _threaded(MemoryStore.health)
    close = _threaded(MemoryStore.close)
    replay = _followed(MemoryStore.replay)
    subscribe = _followed(MemoryStore.subscribe)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"{self.sync!r}.aio"
