"""Keeps a file's loose messages out of the session that another file of the same name has filled."""

from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

from ..model.checks import brief, to_canonical_json
from ..model.errors import InvalidInput, PermissionDenied
from ..model.messages import Message
from ..model.phrases import REDACTED
from ..model.redaction import could_be
from ..store.pages import events_between
from .conversations import Seat, Stored
from .identities import Tally
from .suspect_texts import Doubts

RUN_PREFIX = "import-"


class Namesakes:
    """For one import. It is shown the messages whose session is only the file's name, and checks before any is sent."""

    def __init__(self) -> None:
        self._is_checked = False
        self.start_pass()

    def start_pass(self) -> None:
        self._files: dict[str, tuple[Seat, str]] = {}
        self._without_ids = defaultdict[str, list[Message]](list)
        self._ids = Tally()

    def meet(self, message: Message, seat: Seat, run_id: str, stored: Stored) -> None:
        if self._is_checked or not stored.has_session(seat):
            return
        if message.id is not None:
            self._ids.set(1, seat.view.require_space(), message.id)
        else:
            self._files[seat.view.require_space()] = seat, run_id
            self._without_ids[seat.view.require_space()].append(message)

    def check(self, doubts: Doubts) -> None:
        self._is_checked = True
        for space, (seat, run_id) in self._files.items():
            had, runs = self._had(seat)
            adds, lacks = _differences(self._without_ids[space], had)
            # After an erasure the file has more than the session, and `doubts` names each such line.
            adds = adds and not doubts.doubts(seat.view)
            # From another place, a longer or a shorter file may only open alike.
            is_elsewhere = run_id.startswith(RUN_PREFIX) and runs and run_id not in runs
            if (adds or lacks) if is_elsewhere else (adds and lacks):
                name = brief(seat.session_id)
                raise InvalidInput(
                    f"The messages have no ids or session, so they would join the session {name}, named after the "
                    f"file. In the space {space!r} it holds other messages, or those of a file elsewhere, so new ones "
                    "could be taken for repeats. Nothing was stored. Give --session (session_id= in Python): a new "
                    f"name for another conversation, or {name} if this is the same one."
                )

    def _had(self, seat: Seat) -> tuple[list[Any], set[str]]:
        """The session's contents as first stored, but for the file's with ids, and the imports that brought them."""
        view, had, runs = seat.view, list[Any](), set[str]()
        with suppress(PermissionDenied):
            for event in events_between(view, 0, view.head()):
                context = event.context if event.operation == "put" and event.version == 1 else {}
                if context.get("session_id") == seat.session_id and "message_id" in context:
                    if not self._ids.get(view.require_space(), context["message_id"]):
                        had.append(event.value)
                    if event.run_id and event.run_id.startswith(RUN_PREFIX):
                        runs.add(event.run_id)
        return had, runs


def _differences(messages: list[Message], had: list[Any]) -> tuple[bool, bool]:
    """Whether the file has a message that the session lacks, and the reverse. New lines may be anywhere in a file."""
    contents = {to_canonical_json(message.content): message.content for message in messages}
    left, lacks = Counter(to_canonical_json(message.content) for message in messages), False
    # A redacted one could be several, so it chooses last.
    for value in sorted(had, key=lambda value: REDACTED in to_canonical_json(value)):
        said = to_canonical_json(value)
        if not left[said] and REDACTED in said:
            said = next((each for each in left if left[each] and could_be(value, contents[each])), said)
        if left[said]:
            left[said] -= 1
        else:
            lacks = True
    return left.total() > 0, lacks
