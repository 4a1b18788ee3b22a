"""Works out, from one memory's history, the events that take some of its writes back."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from functools import partial

from ..model.checks import to_canonical_json
from ..model.records import REDACT, Record
from ..model.results import Event
from ..model.times import optional_datetime, to_datetime
from ..requests.writes import Reinstate
from ..store.pages import state_after

RUN_PREFIX = "revert-"  # of the run_id that marks compensating events


class Compensation:
    """The plan for undoing the `unwanted` writes to one memory.

    It goes back from the present, and stops at the first change that is not unwanted. A "point" is a number of the
    memory's events: at point 0 it did not exist yet.
    """

    def __init__(self, history: Sequence[Event], unwanted: Collection[int], now: int) -> None:
        self._seen = history[-1].position
        # A redaction changes no state, and an erasure may have taken only the first versions.
        self._history = history = [event for event in history if not event.erased and event.operation != REDACT]
        self._now = now
        self._events = {event.position: event for event in history}
        self._states: list[Record | None] = [None]
        for event in history:
            self._states.append(state_after(self._states[-1], event))
        self.undone: list[Event] = []
        self.blocked: list[Event] = []  # unwanted, but followed by the change `kept`
        self.kept: Event | None = None
        self._was_reverted = False
        self._target = self._go_back(unwanted)
        self.present, self.target = self._live(len(history)), self._live(self._target)
        self.writes = self._writes()

    def _writes(self) -> list[Reinstate]:
        """The compensating writes. They also correct what `valid_at` returns for a wrong version's time."""
        reinstate = partial(Reinstate, id=self._history[-1].id, seen=self._seen)
        if self.target is None:
            return [reinstate(source=0)] if self.present else []
        has, wanted = self._timeline(len(self._history)), self._timeline(self._target)
        writes, until = [], self.target.current_until
        if has and min(has) < min(wanted):  # no version can overwrite one that is earlier than all that are wanted
            writes, has = [reinstate(source=0)], {}
        wanted_from, standing, is_copy = sorted(wanted), None, False
        for time in sorted(has.keys() | wanted.keys()):
            right = wanted[wanted_from[bisect_right(wanted_from, time) - 1]]
            if time in has:
                standing, is_copy = has[time], False
            if standing is None or _content(standing) != _content(right):
                writes.append(
                    reinstate(source=right.position, valid_from=to_datetime(time), expires_at=optional_datetime(until))
                )
                standing, is_copy = right, True
        # Compensation a write that changed nothing is logged too, or it would stay in the way of the writes beneath it.
        is_unlogged = self.undone and not writes and not self._was_reverted
        if self.present and not is_copy and (self.present.current_until != until or is_unlogged):
            writes.append(reinstate(source=self.present.current, expires_at=optional_datetime(until)))
        return writes

    def _go_back(self, unwanted: Collection[int]) -> int:
        first = next(place for place, event in enumerate(self._history) if event.position in unwanted)
        point = target = len(self._history)
        while point > first:
            event = self._history[point - 1]
            if event.position in unwanted:
                self.undone.insert(0, event)
                point = target = point - 1
            elif event.operation == "expire":
                point -= 1
            elif (earlier := self._returned_to(point)) is not None:
                point, self._was_reverted = earlier, True
            else:
                self.kept = event
                self.blocked = [event for event in self._history[:point] if event.position in unwanted]
                break
        return target

    def _returned_to(self, point: int) -> int | None:
        """If an earlier revert left the memory as it is at this point, the point that it went back to."""
        run_id = self._history[point - 1].run_id or ""
        if not run_id.startswith(RUN_PREFIX):
            return None
        start = next(place for place, event in enumerate(self._history) if event.run_id == run_id)
        left = self._visible_state(point)
        return next((earlier for earlier in range(start - 1, -1, -1) if self._visible_state(earlier) == left), None)

    def _live(self, point: int) -> Record | None:
        state = self._states[point]
        return state if state and state.is_live(self._now) else None

    def _visible_state(self, point: int) -> tuple[str, int | None] | None:
        state = self._live(point)
        return state and (_content(self._events[state.current]), state.current_until)

    def _timeline(self, point: int) -> dict[int, Event]:
        """The versions that `valid_at` can return, by the time from which each holds."""
        if (live := self._live(point)) is None:
            return {}
        states = (state for state in self._states[: point + 1] if state and state.position >= live.born)
        return {state.valid_from: self._events[state.position] for state in states if state.valid_from is not None}


def _content(e: Event) -> str:
    if e.dropped:  # it is not known to equal any other
        return str(e.position)
    return to_canonical_json([e.value, e.text, e.kind, e.context, e.schema, e.derived_from, e.vector, e.vector_model])
