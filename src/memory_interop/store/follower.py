"""Reads the log event by event, to its end or for ever, and notices if it went back."""

import contextlib
import math
import os
import threading
import time
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Protocol, runtime_checkable

from ..model.checks import MAX_NAMES
from ..model.cursors import names_event, position_of, went_back
from ..model.errors import InvalidInput, RewindWarning, StoreUnavailable
from ..model.results import Event
from ..model.times import Moment, to_datetime, to_micros
from ..requests.base import Engine, R, Request, Scope
from ..requests.events import GetCursor, GetHead, GetHeads, GetMoment, ListEvents
from .poller import LOG_PAUSE, SERVER_PAUSE, Alarm, Poller, Wake

_LONGEST_WAIT = 1.0
_TRUSTED_SECONDS = 1.0  # for which a server's page is handed out without asking whether some of it has been erased

_in_background = ContextVar("in_background", default=False)
_starting: dict["Follower", threading.Event] = {}
_pollers: weakref.WeakValueDictionary[int, Poller] = weakref.WeakValueDictionary()  # by the id of their engines


@runtime_checkable
class _Remote(Protocol):
    """An engine for which each request is a round trip."""

    erasures_sent: int

    def page_after(self, space: str, cursor: str) -> tuple[list[Event], str]: ...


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
    # A server in this process does not wait: it may be answering that very start.
    if _starting and not _in_background.get() and (engine.log is not None or isinstance(engine, _Remote)):
        for follower, started in _starting.copy().items():
            if follower.scope.space == space:
                # Through another handle, it may well be another store.
                started.wait(None if follower.engine is engine else _LONGEST_WAIT)


def _poller_of(engine: Engine) -> Poller:
    def read_heads(spaces: list[str]) -> dict[str, Moment]:
        parts = (GetHeads(spaces=spaces[start : start + MAX_NAMES]) for start in range(0, len(spaces), MAX_NAMES))
        return {space: head for part in parts for space, head in engine.run(Scope(), part).items()}

    pause = SERVER_PAUSE if isinstance(engine, _Remote) else LOG_PAUSE
    return _pollers.get(id(engine)) or _pollers.setdefault(id(engine), Poller(read_heads, pause))


class Follower(Iterator[Event]):
    """Holds no connection and no lock between events, so a reader that stops blocks no one.

    It starts past `after`, or at the head. It ends at the head that it found if `to_head`, or else after `timeout`
    seconds without an event. While it waits it reads nothing: its engine's poller wakes it.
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
        self._remote = engine if isinstance(engine, _Remote) else None
        self._poller = _poller_of(engine)
        self._wake: Wake = lambda: None
        self._wanted = wanted
        self._timeout = timeout
        self._read = "0"  # the cursor at the end of the page
        self._given: Event | str = "0"  # the last event taken from the page, or the cursor before it
        self._time = 0  # when the last event that it knows of was recorded
        self._upto: int | None = None
        self._page: deque[Event] = deque()
        self._last_erasure = 0
        self._deadline: float | None = None
        self._trusted = 0.0, 0  # until when the page needs no check, and at which `erasures_sent`
        self.is_idle = False  # the last read found nothing new
        self.ended = False
        self._failure: Exception | None = None
        self._started = threading.Event()
        if _in_background.get():
            _starting[self] = self._started
            self._poller.run_aside(lambda: self._start_aside(after, to_head))
        else:
            self._start(after, to_head)
            self._started.set()

    def __next__(self) -> Event:
        while not self.ended:
            if event := self.poll(math.inf):
                return event
        raise StopIteration

    def close(self) -> None:
        self.ended = True
        self._wake()

    def _start(self, after: str | None, to_head: bool) -> None:
        self._read = checked_cursor(self.engine, self.scope, after)
        position, self._last_erasure = self._run(GetHead())
        if to_head:
            self._upto = position
        else:
            self._time = self._run(GetMoment(as_of=position_of(self._read))).time

    def _start_aside(self, after: str | None, to_head: bool) -> None:
        try:
            self._start(after, to_head)
        except Exception as error:
            self._failure = error
        finally:
            _starting.pop(self, None)
            self._started.set()

    def give_up_start(self) -> None:
        self._failure = StoreUnavailable("The process forked before this reader had started. Make a new one.")
        self._started = threading.Event()
        self._started.set()

    def wait_until_started(self) -> None:
        self._started.wait()
        if self._failure:  # for good: to start later would skip events
            raise self._failure

    def poll(self, wait: float) -> Event | None:
        """The next event. If there is none yet, it returns None once there may be, or after `wait` seconds."""
        self.wait_until_started()
        if self._deadline is None and self._timeout is not None:
            self._deadline = time.monotonic() + self._timeout
        if self._page and self._has_new_erasure():
            # What was read ahead may have been erased since.
            self._read = self._given if isinstance(self._given, str) else self._given.cursor
            self._page.clear()
        if not self._page:
            try:
                self._read_page()
            except InvalidInput:  # the log went back
                if self._upto is not None or not self._rewind():
                    raise
        if not self._page:
            if self.is_idle and wait:
                self._block(min(time.monotonic() + wait, self._deadline or math.inf))
            return None
        self._deadline, self._given = None, self._page[0]
        return self._page.popleft()

    async def changed(self) -> None:
        """Returns once an idle follower has cause to `poll` again."""
        alarm = Alarm()
        with self._watching(alarm.ring):
            if not self.ended:
                await alarm.wait(self._deadline and self._deadline - time.monotonic())

    def _block(self, until: float) -> None:
        woken = threading.Event()
        with self._watching(woken.set):
            # In steps, since on Windows Ctrl+C does not end a wait.
            while not (self.ended or woken.is_set()) and (left := until - time.monotonic()) > 0:
                woken.wait(min(left, _LONGEST_WAIT))

    def _watching(self, wake: Wake) -> contextlib.AbstractContextManager[None]:
        self._wake = wake
        return self._poller.watching(self.scope.space, position_of(self._read), wake)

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
        if self._remote and time.monotonic() < self._trusted[0] and self._remote.erasures_sent == self._trusted[1]:
            return False
        trust = self._trust_from_now()
        before, self._last_erasure = self._last_erasure, self._run(GetHead()).last_erasure
        self._trusted = trust
        return self._last_erasure != before

    def _trust_from_now(self) -> tuple[float, int]:
        return time.monotonic() + _TRUSTED_SECONDS, self._remote.erasures_sent if self._remote else 0

    def _read_page(self) -> None:
        position = position_of(self._read)
        if self._upto is not None and position >= self._upto:
            self.ended = True
            return
        self._trusted = self._trust_from_now()
        if self._remote:
            events, end = self._remote.page_after(self.scope.space, self._read)
        else:
            events, reached = self._run(ListEvents(after=position))
            end = cursor_after(self.engine, self.scope, self._read, events, reached)
        reached = position_of(end)
        self.is_idle = reached == position
        if self.is_idle and self._upto is not None:
            raise went_back(self.scope.space, self._upto)
        is_late = self._deadline is not None and time.monotonic() >= self._deadline
        self._given, self._read = self._read, end
        if events:
            self._time = to_micros(events[-1].recorded_at, "recorded_at")
        self._page.extend(e for e in events if self._wanted(e) and (self._upto is None or e.position <= self._upto))
        if not self._page and is_late:
            self.ended = self.is_idle or reached >= self._run(GetHead()).position

    def _run(self, request: Request[R]) -> R:
        return self.engine.run(self.scope, request)


def _after_fork() -> None:
    while _starting:
        _starting.popitem()[0].give_up_start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
