"""The same verbs to await. Each runs the synchronous one on a worker thread."""

import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from ..model.results import Event, Memory
from ..requests.base import Request
from .batch import Batch
from .follower import Follower, starting_in_background
from .verbs import Verbs

if TYPE_CHECKING:
    from asyncio import Future

P = ParamSpec("P")
R = TypeVar("R")


async def _to_thread(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    import asyncio  # slow to import, and a program that awaits has it already

    return await asyncio.to_thread(function, *args, **kwargs)


def _threaded(
    verb: Callable[Concatenate[Verbs, P], R],
) -> Callable[Concatenate["AsyncVerbs", P], Coroutine[Any, Any, R]]:
    @functools.wraps(verb)
    async def call(self: "AsyncVerbs", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await _to_thread(verb, self.sync, *args, **kwargs)

    return call


def _followed(
    verb: Callable[Concatenate[Verbs, P], Iterator[Event]],
) -> Callable[Concatenate["AsyncVerbs", P], "AsyncEvents"]:
    @functools.wraps(verb)
    def call(self: "AsyncVerbs", /, *args: P.args, **kwargs: P.kwargs) -> AsyncEvents:
        with starting_in_background():
            return AsyncEvents(getattr(self.sync, verb.__name__)(*args, **kwargs))

    return call


class AsyncEvents(AsyncIterator[Event]):
    """Holds no thread while it waits, and loses no event when a wait for one is cancelled."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._polling: Future[Event | None] | None = None

    def __await__(self) -> Generator[Any, None, Self]:
        """Returns once its start is fixed. Await that before you ask another process to write."""
        yield from _to_thread(self._follower.wait_until_started).__await__()
        return self

    async def __anext__(self) -> Event:
        import asyncio

        while not self._follower.ended:
            self._polling = self._polling or asyncio.ensure_future(_to_thread(self._follower.poll, 0))
            await asyncio.wait([self._polling])
            polled, self._polling = self._polling, None
            if event := polled.result():
                return event
            if self._follower.is_idle:
                await self._follower.changed()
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
        await _to_thread(self._batch.__exit__, error_type)


class AsyncVerbs:
    """`sync` is the store behind them."""

    sync: Verbs

    @property
    def space_name(self) -> str | None:
        """As `MemoryStore.space_name`."""
        return self.sync.space_name

    def batch(self, *, idempotency_key: str | None = None) -> AsyncBatch:
        """`async with store.batch() as b:` b's puts and deletes commit together, or not at all."""
        return AsyncBatch(self.sync.batch(idempotency_key=idempotency_key))

    async def run(self, request: Request[R]) -> R:
        """As `MemoryStore.run`."""
        return await _to_thread(self.sync.run, request)

    record_read = _threaded(Verbs.record_read)
    commit = _threaded(Verbs.commit)
    put = _threaded(Verbs.put)
    put_many = _threaded(Verbs.put_many)
    remember = _threaded(Verbs.remember)
    correct = _threaded(Verbs.correct)
    add_messages = _threaded(Verbs.add_messages)
    delete = _threaded(Verbs.delete)
    touch = _threaded(Verbs.touch)
    get = _threaded(Verbs.get)
    search = _threaded(Verbs.search)
    query = _threaded(Verbs.query)
    count = _threaded(Verbs.count)
    prompt_block = _threaded(Verbs.prompt_block)
    profile = _threaded(Verbs.profile)
    erase = _threaded(Verbs.erase)
    erase_where = _threaded(Verbs.erase_where)
    erase_space = _threaded(Verbs.erase_space)
    erase_user = _threaded(Verbs.erase_user)
    redact = _threaded(Verbs.redact)
    history = _threaded(Verbs.history)
    diff = _threaded(Verbs.diff)
    head = _threaded(Verbs.head)
    spaces = _threaded(Verbs.spaces)
    register_schema = _threaded(Verbs.register_schema)
    sweep = _threaded(Verbs.sweep)
    reindex = _threaded(Verbs.reindex)
    health = _threaded(Verbs.health)
    replay = _followed(Verbs.replay)
    subscribe = _followed(Verbs.subscribe)

    async def close(self) -> None:
        """As `MemoryStore.close`."""
        await _to_thread(self.sync.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"{self.sync!r}.aio"
