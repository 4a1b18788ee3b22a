"""Cursors, and subscriptions that start without holding up an event loop."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_interop import InvalidInput, StoreUnavailable
from memory_interop.requests.events import GetCursor, GetHeads
from memory_interop.store import follower, poller


def test_a_cursor_resumes_also_after_its_event_is_erased(store):
    store.put("a", "first", 1)
    (first,) = store.replay()
    store.put("a", "second", 2)
    store.erase("a", "first")
    assert next(store.replay()).cursor == first.cursor
    for events in (store.replay(after=first.cursor), store.subscribe(after=first.cursor, timeout=0)):
        assert [event.position for event in events] == [2, 3]


def test_a_place_that_the_log_does_not_have_is_refused(store):
    store.put("a", "k", 1)
    store.space("other").put("a", "k", 1)
    for follow in (store.replay, store.subscribe):
        for after in (2, next(store.space("other").replay()).cursor):
            with pytest.raises(InvalidInput, match="went back"):
                follow(after=after)
        with pytest.raises(InvalidInput, match="position or an event's cursor"):
            follow(after="1-x")


def test_an_async_reader_starts_off_the_loop_and_still_from_now(store, monkeypatch):
    store.put("a", "before", 0)
    may_answer, run = threading.Event(), store.engine.run

    def slow_cursor(scope, request):
        assert not isinstance(request, GetCursor) or may_answer.wait(30)
        return run(scope, request)

    async def main():
        feed, past = store.aio.subscribe(), store.aio.replay()
        writes = asyncio.gather(store.aio.put("a", "k", 1), asyncio.to_thread(store.put, "a", "k", 2))
        await asyncio.sleep(0.05)
        may_answer.set()  # only a loop that still runs gets here
        await writes
        assert [(await anext(feed)).position for _ in range(2)] == [2, 3]
        assert [event.position async for event in past] == [1]
        with pytest.raises(InvalidInput, match="went back"):
            await store.aio.subscribe(after=99)

    monkeypatch.setattr(store.engine, "run", slow_cursor)
    asyncio.run(main())


def test_idle_subscribers_share_one_poller_and_read_nothing(store, monkeypatch):
    asked, run, count = [], store.engine.run, 12
    read_page = follower.Follower._read_page
    monkeypatch.setattr(follower, "SERVER_PAUSE", poller.LOG_PAUSE)
    monkeypatch.setattr(poller, "_REST", 0)
    monkeypatch.setattr(follower.Follower, "_read_page", lambda self: asked.append(None) or read_page(self))

    def noted(scope, request):
        asked.append((len(request.spaces), threading.get_ident()) if isinstance(request, GetHeads) else None)
        return run(scope, request)

    async def main():
        before = set(threading.enumerate())
        feeds = [store.space(str(number)).aio.subscribe() for number in range(count)]
        assert sum("memory-interop" in thread.name for thread in set(threading.enumerate()) - before) <= 4
        waits = [asyncio.ensure_future(anext(feed, None)) for feed in feeds]
        waits.append(asyncio.ensure_future(asyncio.to_thread(next, blocking := store.subscribe(timeout=60), None)))
        async with asyncio.timeout(60):
            while not (len(set(asked[-3:])) == 1 and asked[-1] and asked[-1][0] == count + 1):
                await asyncio.sleep(0.01)
            await store.space("7").aio.put("a", "k", "news")
            assert (await waits.pop(7)).value == "news"
            assert not any(wait.done() for wait in waits)
            blocking.close()
            await asyncio.gather(*(feed.aclose() for feed in feeds))
            assert await asyncio.gather(*waits) == [None] * count

    monkeypatch.setattr(store.engine, "run", noted)
    asyncio.run(main())


def test_a_failed_poll_ends_only_the_subscribers_whose_own_space_fails(store, monkeypatch):
    run, is_down = store.engine.run, threading.Event()
    read_page = follower.Follower._read_page

    def failing_polls(scope, request):
        if isinstance(request, GetHeads):
            if len(request.spaces) == 2:
                is_down.set()
            if is_down.is_set():
                raise StoreUnavailable("A shard is down.")
        return run(scope, request)

    def failing_space(self):
        if self.scope.space == "down" and is_down.is_set():
            raise StoreUnavailable("Its shard is down.")
        read_page(self)

    monkeypatch.setattr(poller, "_LONGEST_PAUSE", 0.01)
    monkeypatch.setattr(store.engine, "run", failing_polls)
    monkeypatch.setattr(follower.Follower, "_read_page", failing_space)
    with ThreadPoolExecutor(2) as pool:
        down, well = (pool.submit(next, store.space(name).subscribe(timeout=60)) for name in ("down", "well"))
        assert isinstance(down.exception(), StoreUnavailable)
        store.space("well").put("a", "k", 1)
        assert well.result().value == 1
