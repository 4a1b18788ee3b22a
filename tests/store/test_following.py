"""Cursors, and subscriptions that start without holding up an event loop."""

import asyncio
import threading

import pytest

from memory_interop import InvalidInput
from memory_interop.requests.events import GetCursor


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
