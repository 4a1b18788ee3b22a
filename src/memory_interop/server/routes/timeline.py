"""A log's events: a page of them, and the feed that follows them."""

import math
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Annotated, TypeVar

from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive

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
WAITING_PATHS = ("/v1/events", "/v1/feed")

T = TypeVar("T")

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
_LINE_BREAKS = {"\x85": b"\\u0085", "\u2028": b"\\u2028", "\u2029": b"\\u2029"}  # some readers split at these too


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
    return await watch.page(check_after(after), time.monotonic() + wait)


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
    """Waits for events without holding a thread or reading the log, for as long as the caller's token is valid."""

    def __init__(self, request: Request, space: str) -> None:
        self._service = service_of(request)
        self._store = store_of(request, space)
        self._token = request.auth
        self._receive = request.receive
        self._secret = bearer_in(request.headers["authorization"])
        self._round = 0
        self._token_ends = math.inf

    async def start(self, after: int | str | None) -> str:
        given = None if after is None else check_after(after)
        return await self._in_turn(partial(checked_cursor, self._store.engine, self._store.scope, given), self._receive)

    async def page(self, after: str, deadline: float) -> Response:
        def read() -> Response | None:
            nonlocal after
            after = checked_cursor(self._store.engine, self._store.scope, after)
            events, end = self._read(after)
            if end == after and time.monotonic() < deadline and not self._service.is_stopping:
                return None
            return reply({"events": [event.to_dict() for event in events], "position": position_of(end), "cursor": end})

        while (answer := await self._in_turn(read, self._receive)) is None:
            await self._wait(after, deadline)
        return answer

    async def messages(
        self, cursor: str, agent_ids: list[str] | None, timeout: float | None, as_cursors: bool
    ) -> AsyncIterator[bytes]:
        def id_line(cursor: str) -> bytes:
            return f"id: {cursor if as_cursors else position_of(cursor)}\n".encode()

        def read() -> tuple[bytes, str]:
            events, end = self._read(cursor)
            wanted = (event for event in events if agent_ids is None or event.agent_id in agent_ids)
            return b"".join(id_line(event.cursor) + _data(event) for event in wanted), end

        # An id with no data is no event, but a reader that reconnects resumes from it.
        yield id_line(cursor) + b"\n"
        patience = math.inf if timeout is None else timeout
        deadline, keep_alive = time.monotonic() + patience, time.monotonic() + _KEEP_ALIVE_SECONDS
        with self._service.telemetry.open_feeds.track_inprogress():
            while not self._service.is_stopping:
                try:
                    data, end = await self._in_turn(read)
                except MemoryInteropError as error:
                    # Always a cursor: this is how a failover ends a feed, and the reader is about to resume.
                    problem = bytes(problem_for(error, self._token).body)
                    yield b"event: problem\nid: %b\ndata: %b\n\n" % (cursor.encode(), problem)
                    return
                if end != cursor:
                    yield data or id_line(end) + b"\n"
                    cursor, keep_alive = end, time.monotonic() + _KEEP_ALIVE_SECONDS
                    deadline = time.monotonic() + patience if data else deadline
                elif time.monotonic() >= deadline:
                    return
                else:
                    while not await self._wait(cursor, min(keep_alive, deadline)) and keep_alive < deadline:
                        yield b": idle\n\n"
                        keep_alive = time.monotonic() + _KEEP_ALIVE_SECONDS

    async def _in_turn(self, work: Callable[[], T], receive: Receive | None = None) -> T:
        async with self._service.turns.taken(self._token, self._store.space_name, receive):
            return await run_in_threadpool(work)

    async def _wait(self, cursor: str, until: float) -> bool:
        """Whether there is cause to read again before that time."""
        space, seconds = self._store.scope.space, min(until, self._token_ends) - time.monotonic()
        is_woken = self._service.is_stopping or await self._service.feeds.wait(
            space, position_of(cursor), self._round, seconds
        )
        return is_woken or self._token_ends <= until

    def _read(self, cursor: str) -> tuple[list[Event], str]:
        """The next events, and the cursor after them. Raises if the token has ended, or the log went back."""
        # In this order, nothing that was written after a revocation is within the head.
        self._round, after, head = self._service.feeds.round, position_of(cursor), self._store.head()
        tokens = self._service.tokens
        if (token := tokens.verify(self._secret)) is None:
            raise PermissionDenied("The token has expired or was revoked. Get a new one, and resume.")
        if token.expires_at:
            self._token_ends = time.monotonic() + (token.expires_at - tokens.now()).total_seconds()
        events, reached = self._store.run(ListEvents(after=after)) if head > after else ([], after)
        events, reached = [event for event in events if event.position <= head], max(after, min(reached, head))
        return events, cursor_after(self._store.engine, self._store.scope, cursor, events, reached)


def _data(event: Event) -> bytes:
    data = to_json(event.to_dict()).encode()
    for character, escape in () if data.isascii() else _LINE_BREAKS.items():
        data = data.replace(character.encode(), escape)
    return b"data: %b\n\n" % data
