"""Reads the log event by event, to its end or for ever, and notices if it went back."""

import contextlib
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from ..model.cursors import names_event, position_of, went_back
from ..model.errors import InvalidInput, RewindWarning
from ..model.results import Event
from ..model.times import to_datetime, to_micros
from ..requests.base import Engine, R, Request, Scope
from ..requests.events import GetCursor, GetHead, GetMoment, ListEvents

_LONGEST_WAIT = 1.0

_in_background = ContextVar("in_background", default=False)
_starting: dict["Follower", threading.Thread] = {}


def checked_cursor(engine: Engine, scope: Scope, after: str | None) -> str:
    """The cursor of a position, or by default of the head. Raises if the log does not have the event that was meant."""
    if after is None:
        return engine.run(scope, GetCursor())
    found = engine.run(scope, GetCursor(position=position_of(after)))
    if names_event(after) and found != after:
        raise went_back(scope.space, position_of(after))
    return found


def cursor_after(engine: Engine, scope: Scope, before: str, events: list[Event], reached: int) -> str:
    """The cursor at the end of a page that was just read from `before`, which is checked to be in the same log."""
    if reached == position_of(before):
        end = before
    elif events and events[-1].position == reached:
        end = events[-1].cursor
    else:
        end = engine.run(scope, GetCursor(position=reached))
    checked_cursor(engine, scope, before)
    return end


@contextlib.contextmanager
def starting_in_background() -> Iterator[None]:
    """A follower that is made in this block finds its starting place on a thread, so that an event loop goes on."""
    token = _in_background.set(True)
    try:
        yield
    finally:
        _in_background.reset(token)


def wait_for_starts(engine: Engine, space: str) -> None:
    """Keeps "from now" true: a call that follows `aio.subscribe()` in this process does not overtake it."""
    if _starting and not _in_background.get():
        for follower, thread in _starting.copy().items():
            if follower.scope.space == space and thread.is_alive():
                # Through another handle, it may well be another store.
                thread.join(None if follower.engine is engine else _LONGEST_WAIT)


class Follower(Iterator[Event]):
    """Holds no connection and no lock between events, so a reader that stops blocks no one.

    It starts past `after`, or at the head. It ends at the head that it found if `to_head`, or else after `timeout`
    seconds without an event.
    """

    def __init__(
        self,
        engine: Engine,
        scope: Scope,
        after: str | None,
        wanted: Callable[[Event], bool],
        *,
        to_head: bool = False,
        timeout: float | None = None,
    ) -> None:
        self.engine = engine
        self.scope = scope
        self._wanted = wanted
        self._timeout = timeout
        self._read = "0"  # the cursor at the end of the page
        self._given: Event | str = "0"  # the last event taken from the page, or the cursor before it
        self._time = 0  # when the last event that it knows of was recorded
        self._upto: int | None = None
        self._page: deque[Event] = deque()
        self._last_erasure = 0
        self._deadline: float | None = None
        self._next_check = 0.0
        self.is_idle = False  # the last read found nothing new
        self.ended = False
        self._failure: Exception | None = None
        self._starter: threading.Thread | None = None
        if _in_background.get():
            self._starter = threading.Thread(target=self._start_aside, args=(after, to_head), daemon=True)
            _starting[self] = self._starter
            self._starter.start()
        else:
            self._start(after, to_head)

    def __next__(self) -> Event:
        while not self.ended:
            if event := self.poll(_LONGEST_WAIT):
                return event
        raise StopIteration

    def close(self) -> None:
        self.ended = True

    def _start(self, after: str | None, to_head: bool) -> None:
        self._read = checked_cursor(self.engine, self.scope, after)
        if to_head:
            self._upto = self._run(GetHead()).position
        else:
            self._time = self._run(GetMoment(as_of=position_of(self._read))).time

    def _start_aside(self, after: str | None, to_head: bool) -> None:
        try:
            self._start(after, to_head)
        except Exception as error:
            self._failure = error
        finally:
            _starting.pop(self, None)

    def wait_until_started(self) -> None:
        if self._starter:
            self._starter.join()
        if self._failure:  # for good: to start later would skip events
            raise self._failure

    def poll(self, wait: float) -> Event | None:
        """The next event, or None if there is none yet. It waits at most `wait` seconds."""
        self.wait_until_started()
        if self._deadline is None and self._timeout is not None:
            self._deadline = time.monotonic() + self._timeout
        if self._page and self._has_new_erasure():
            # What was read ahead may have been erased since.
            self._read = self._given if isinstance(self._given, str) else self._given.cursor
            self._page.clear()
        if not self._page:
            try:
                self._read_page(wait)
            except InvalidInput:  # the log went back
                if self._upto is not None or not self._rewind():
                    raise
        if not self._page:
            return None
        self._deadline, self._given = None, self._page[0]
        return self._page.popleft()

    def _rewind(self) -> bool:
        """Goes back to where the two logs part: what took the place of the lost events was recorded after them."""
        space, lost = self.scope.space, position_of(self._read)
        shared = self._run(GetMoment(as_of=to_datetime(self._time - 1))).position
        if shared >= lost:  # the times tell nothing
            return False
        place = self._run(GetCursor(position=shared)), self._run(GetMoment(as_of=shared)).time
        warnings.warn(
            f"The log of {space!r} went back, as after a failover or a restore. This subscriber had read up to "
            f"position {lost}, and goes on after {shared}. Undo what was made from the events between the two.",
            RewindWarning,
            stacklevel=4,
        )
        (self._read, self._time), self.is_idle = place, False
        return True

    def _has_new_erasure(self) -> bool:
        before, self._last_erasure = self._last_erasure, self._run(GetHead()).last_erasure
        return self._last_erasure != before

    def _read_page(self, wait: float) -> None:
        position = position_of(self._read)
        if self._upto is not None and position >= self._upto:
            self.ended = True
            return
        if self._deadline is not None:
            wait = min(wait, max(0.0, self._deadline - time.monotonic()))
        self._has_new_erasure()
        events, reached = self._run(ListEvents(after=position, wait=wait))
        self.is_idle, now = reached == position, time.monotonic()
        if self.is_idle and self._upto is not None:
            raise went_back(self.scope.space, self._upto)
        is_late = self._deadline is not None and now >= self._deadline
        if not self.is_idle or is_late or now >= self._next_check:
            self._given, self._read = self._read, cursor_after(self.engine, self.scope, self._read, events, reached)
            self._next_check = now + _LONGEST_WAIT
        if events:
            self._time = to_micros(events[-1].recorded_at, "recorded_at")
        self._page.extend(e for e in events if self._wanted(e) and (self._upto is None or e.position <= self._upto))
        if not self._page and is_late:
            self.ended = self.is_idle or reached >= self._run(GetHead()).position

    def _run(self, request: Request[R]) -> R:
        return self.engine.run(self.scope, request)
