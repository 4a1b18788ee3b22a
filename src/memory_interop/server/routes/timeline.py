"""A log's events: a page of them, and the feed that follows them."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from ...model.checks import MAX_INTEGER, to_json
from ...model.cursors import CURSOR_PATTERN, check_after, names_event, position_of
from ...model.errors import MemoryInteropError, PermissionDenied
from ...model.results import Event
from ...requests.events import ListEvents
from ...store.follower import checked_cursor, cursor_after
from ..dependencies import Space, reply, service_of, store_of
from ..gate import bearer_in
from ..problems import problem_for
from ..shapes import answer_shape
from . import make_router

router = make_router("Timeline")

_FIRST_POLL, _SLOWEST_POLL = 0.01, 0.2
_KEEP_ALIVE_SECONDS = 15
_AFTER = "A position or a cursor. Events past it are sent."
_After = Annotated[int, Field(ge=0, le=MAX_INTEGER)] | Annotated[str, Field(pattern=CURSOR_PATTERN)]
_FIELDS = {name: {"type": "string"} for name in ("id", "event", "data")}
_FEED = {
    "description": "Each message has an event's JSON as `data` and its position as `id`, or its cursor if the feed "
    "was asked for with one. A message named `problem` says why the server ends the feed, and has a cursor as `id`.",
    "content": {"text/event-stream": {"schema": {"type": "object", "properties": _FIELDS}}},
}
_NOT_BUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_LINE_BREAKS = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}  # some readers split at these too


@router.get("/events", response_model=answer_shape("EventPage", events=list[Event], position=int, cursor=str))
async def list_events(
    request: Request,
    space: Space,
    after: Annotated[_After, Query(description=_AFTER)] = 0,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait if there is no event yet.")] = 0,
) -> Response:
    """A page of the log. It may be empty before the end, where the token cannot see the events.

    `position` and `cursor` say how far it was read. Pass either as the next `after`: a cursor gives 400 if the log has
    gone back.
    """
    watch = _Watch(request, space)
    events, cursor = await watch.next_page(await watch.start(after), wait)
    return reply({"events": [event.to_dict() for event in events], "position": position_of(cursor), "cursor": cursor})


@router.get("/feed", response_class=StreamingResponse, responses={200: _FEED})
async def subscribe(
    request: Request,
    space: Space,
    after: Annotated[_After | None, Query(description=f"{_AFTER} By default the head.")] = None,
    agent_id: Annotated[list[str] | None, Query()] = None,
    timeout: Annotated[float | None, Query(ge=0, le=1e9, description="End after this many idle seconds.")] = None,
    last_event_id: Annotated[
        _After | None, Header(alias="Last-Event-ID", description="Takes the place of `after`.")
    ] = None,
    cursors: Annotated[bool, Query(description="Send cursors as ids, as when `after` is one.")] = False,
) -> Response:
    """The log as server-sent events: it catches up, then follows. It ends when the token does."""
    watch = _Watch(request, space)
    start = after if last_event_id is None else last_event_id
    messages = watch.messages(await watch.start(start), agent_id, timeout, cursors or names_event(str(start)))
    return StreamingResponse(messages, media_type="text/event-stream", headers=_NOT_BUFFERED)


class _Watch:
    """Waits for events without holding a thread, for as long as the caller's token is valid."""

    def __init__(self, request: Request, space: str) -> None:
        self._service = service_of(request)
        self._store = store_of(request, space)
        self._token = request.auth
        self._secret = bearer_in(request.headers["authorization"])

    async def start(self, after: int | str | None) -> str:
        given = None if after is None else check_after(after)
        return await run_in_threadpool(checked_cursor, self._store.engine, self._store.scope, given)

    async def next_page(self, cursor: str, wait: float) -> tuple[list[Event], str]:
        """Raises if the log went back."""
        after, deadline, pause = position_of(cursor), time.monotonic() + wait, _FIRST_POLL
        while (head := await self._service.look_up(self._checked_head)) == after:
            if (left := deadline - time.monotonic()) <= 0 or self._service.is_stopping:
                return [], await self.start(cursor) if wait else cursor
            await asyncio.sleep(min(pause, left))
            pause = min(1.3 * pause, _SLOWEST_POLL)
        return await run_in_threadpool(self._page, cursor, head)

    async def messages(
        self, cursor: str, agent_ids: list[str] | None, timeout: float | None, as_cursors: bool
    ) -> AsyncIterator[bytes]:
        def id_line(cursor: str) -> str:
            return f"id: {cursor if as_cursors else position_of(cursor)}\n"

        # An id with no data is no event, but a reader that reconnects resumes from it.
        yield f"{id_line(cursor)}\n".encode()
        patience = float("inf") if timeout is None else timeout
        deadline = time.monotonic() + patience
        with self._service.telemetry.open_feeds.track_inprogress():
            while not self._service.is_stopping:
                try:
                    events, end = await self.next_page(cursor, min(_KEEP_ALIVE_SECONDS, deadline - time.monotonic()))
                except MemoryInteropError as error:
                    # Always a cursor: this is how a failover ends a feed, and the reader is about to resume.
                    problem = bytes(problem_for(error, self._token).body)
                    yield b"event: problem\nid: %b\ndata: %b\n\n" % (cursor.encode(), problem)
                    return
                if wanted := [event for event in events if agent_ids is None or event.agent_id in agent_ids]:
                    yield "".join(id_line(event.cursor) + _data(event) for event in wanted).encode()
                    deadline = time.monotonic() + patience
                elif end != cursor:
                    yield f"{id_line(end)}\n".encode()
                elif time.monotonic() >= deadline:
                    return
                else:
                    yield b": idle\n\n"
                cursor = end

    def _page(self, cursor: str, head: int) -> tuple[list[Event], str]:
        events, reached = self._store.run(ListEvents(after=position_of(cursor)))
        events = [event for event in events if event.position <= head]
        reached = max(position_of(cursor), min(reached, head))
        return events, cursor_after(self._store.engine, self._store.scope, cursor, events, reached)

    def _checked_head(self) -> int:
        # In this order, nothing that was written after a revocation is within the head that it returns.
        head = self._store.head()
        if self._service.tokens.verify(self._secret) is None:
            raise PermissionDenied("The token has expired or was revoked. Get a new one, and resume.")
        return head


def _data(event: Event) -> str:
    return f"data: {to_json(event.to_dict()).translate(_LINE_BREAKS)}\n\n"
