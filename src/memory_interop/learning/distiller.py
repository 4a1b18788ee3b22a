"""Distils each session every few turns, and when it goes idle."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ..model.checks import check_count, optional_name
from ..model.errors import MemoryInteropError
from ..model.names import PROGRESS_AGENT
from ..model.records import session_in
from ..model.results import Event
from ..model.times import SECOND, Duration, to_micros
from ..requests.events import GetMoment
from ..store.pages import events_between
from ..store.stores import AnyStore
from ..store.views import now_of
from .background import OnError, Worker, micros, spaces_of
from .distillation import Distilled, distill, is_captured
from .models import Llm, Model
from .settings import capture_policy, setting

_FIRST_PAUSE, _LONGEST_PAUSE = 5 * SECOND, 3600 * SECOND


@dataclass
class _Session:
    waiting: list[int] = field(default_factory=list)  # the positions of messages that are not yet distilled
    last_message: int = 0
    pause: int = 0
    not_before: int = 0


class Distiller(Worker):
    """`with Distiller(store, llm=...):` distils in the background. A turn is one captured message.

    Its progress is in the log, so it may be restarted, and any number may run at once. The arguments that are not
    listed are `distill`'s. A wrong one raises InvalidInput.

    Args:
        every: A session is due after this many new turns. By default the config file's, or 10.
        idle: A session is also due this long after its last turn. By default the config file's, or 300 seconds.
        all_spaces: Covers every space, not only the store's.
        interval: The time between looks for due sessions.
        on_error: Is called with each failure. By default they go to the logger `memory_interop.learning`.
    """

    def __init__(
        self,
        store: AnyStore,
        *,
        llm: "Llm | None" = None,
        every: int | None = None,
        idle: Duration | None = None,
        capture: str | None = None,
        all_spaces: bool = False,
        interval: Duration = 1,
        on_error: OnError | None = None,
        agent_id: str | None = None,
        attempts: int = 3,
        lease: Duration = 600,
    ) -> None:
        super().__init__(store, all_spaces, interval, on_error)
        Model(llm, attempts)  # a wrong setting fails here, not later on the thread
        micros(lease, "lease")
        optional_name(agent_id, "agent_id")
        self._every = check_count(setting("every", every), "every", 1)
        self._idle = micros(setting("idle", idle), "idle")
        self._capture = capture_policy(capture)
        self._options: dict[str, Any] = {"llm": llm, "agent_id": agent_id, "attempts": attempts, "lease": lease}
        self._read: dict[str, int] = {}
        self._sessions: dict[str, dict[str, _Session]] = defaultdict(dict)
        self._working = threading.Lock()

    def run_once(self, *, flush: bool = False) -> dict[tuple[str, str], Distilled]:
        """Distils the due sessions, or with `flush` all with new turns. Returns the results by space and session."""
        done = {}
        with self._working:
            for space in spaces_of(self._store, self._all_spaces):
                now = self._catch_up(space)
                for session_id, session in list(self._sessions[space].items()):
                    is_due = len(session.waiting) >= self._every or now - session.last_message >= self._idle
                    if self._stopping.is_set() or not (flush or (is_due and now >= session.not_before)):
                        continue
                    if result := self._distill(space, session_id, session):
                        done[space, session_id] = result
        return done

    def _distill(self, space: str, session_id: str, session: _Session) -> Distilled | None:
        try:
            result = distill(self._store.space(space), session_id, capture=self._capture, **self._options)
        except MemoryInteropError as error:
            self._report(error)
            session.pause = min(max(2 * session.pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            session.not_before = now_of(self._store.space(space)) + session.pause
            return None
        if not result.busy:
            del self._sessions[space][session_id]
        return result

    def _catch_up(self, space: str) -> int:
        head, now = (view := self._store.space(space)).run(GetMoment())
        for event in events_between(view, self._read.get(space, 0), head):
            self._note(self._sessions[space], event)
            self._read[space] = event.position  # in case the next page fails
        self._read[space] = head
        return now

    def _note(self, sessions: dict[str, _Session], event: Event) -> None:
        if not (session_id := session_in(event.context)):
            return
        if event.kind == "episodic" and is_captured(event, self._capture):
            session = sessions.setdefault(session_id, _Session())
            session.waiting.append(event.position)
            session.last_message = to_micros(event.recorded_at, "recorded_at")
        elif event.agent_id == PROGRESS_AGENT and session_id in sessions:
            session = sessions[session_id]
            session.waiting = [position for position in session.waiting if position > event.value["position"]]
            if not session.waiting:
                del sessions[session_id]
