"""Gives each message of a file its user, session and id, and tells whether the store has it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ..model.checks import brief, to_canonical_json
from ..model.errors import PermissionDenied
from ..model.messages import Message
from ..store.pages import events_between
from ..store.stores import MemoryStore
from .identities import Tally
from .pages import pages
from .suspect_texts import Doubts, KnownBy, maybe_erased

USER_FIELDS = ("userid",)
SESSION_FIELDS = ("sessionid", "session", "conversationid", "threadid")

_ID_STEM = 200


class Seat(NamedTuple):
    view: MemoryStore
    session_id: str


class Verdict(NamedTuple):
    """With no message, there is nothing to send. `is_new`: the store was seen not to have it."""

    message: Message | None
    is_new: bool = False
    withheld: str | None = None
    note: str | None = None


def named_in(fields: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    """`user_id`, `userId` and `User ID` are one name."""
    found = {
        name.lower().replace("_", "").replace(" ", ""): as_name(item)
        for name, item in fields.items()
        if isinstance(item, str | int | float)
    }
    return next((found[name] for name in names if found.get(name) and isinstance(found[name], str)), None)


def as_name(name: Any) -> Any:
    """A table with gaps has its whole numbers saved as 1.0."""
    return str(int(name)) if type(name) is int or (type(name) is float and name.is_integer()) else name


class Users:
    """Whose each session of a file is, for the messages that do not say. It lasts for all passes over the file."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._last: dict[str, str] = {}
        self._waiting = Tally()
        self.came_late = False  # a session's user was named only after its first message

    def start_pass(self) -> None:
        self._last = {}

    def of(self, session_id: str, named: str | None) -> str | None:
        if named is not None:
            if session_id not in self._first:
                self.came_late |= bool(self._waiting.get(session_id))
                self._first[session_id] = named
            self._last[session_id] = named
        elif session_id not in self._first:
            self._waiting.set(1, session_id)
        return self._last.get(session_id) or self._first.get(session_id)


class Stored:
    """The messages that were in each space before the import, deleted and corrected ones too."""

    def __init__(self) -> None:
        self._tally = Tally()

    def has_session(self, seat: Seat) -> bool:
        name = "session", seat.view.require_space(), seat.session_id
        if self._tally.get(*name) is None:
            self._tally.set(0, *name)
            with suppress(PermissionDenied):
                self._tally.set(len(seat.view.query({"context.session_id": seat.session_id}, limit=1)), *name)
        return bool(self._tally.get(*name))

    def count(self, view: MemoryStore, said: tuple[Any, ...]) -> int:
        if not self._tally.get(space := view.require_space()):
            self._tally.set(1, space)
            with suppress(PermissionDenied):
                for event in events_between(view, 0, view.head()):
                    if event.operation == "put" and event.version == 1 and "message_id" in event.context:
                        context = event.context
                        self._tally.add(
                            space, _said(context.get("session_id"), context.get("role"), event.value, context)
                        )
        return self._tally.get(space, said) or 0


class Conversations:
    """One pass over the messages of a file."""

    def __init__(self, doubts: Doubts, stored: Stored, tally: Tally) -> None:
        self._doubts, self._stored, self._tally = doubts, stored, tally

    def judge(self, message: Message, seat: Seat, plain: Seat | None, known_by: KnownBy | None, place: str) -> Verdict:
        """`plain` is where it is if it was imported without regard to its user and conversation, as format 1 was."""
        for view, session_id in filter(None, (seat, plain)):
            self._doubts.meet_part(view, session_id)
        for view in {each.view.require_space(): each.view for each in (seat, plain) if each}.values():
            self._doubts.meet(view, message.content)
        is_doubted = plain is not None and self._doubts.doubts(plain.view)
        if plain and (is_doubted or self._stored.has_session(plain)) and self._takes(plain, message):
            return Verdict(None, note=self._left_in(plain))
        given, is_new = message.id, False
        if given is not None:
            message, is_new = self._with_free_id(message, seat)
        if message.id is None or message.id != given:
            known_by = "place"
        if is_doubted or (known_by and self._doubts.doubts(seat.view, known_by)):
            if self._takes(seat, message) or (given is not None and not is_new):
                return Verdict(None)
            if not self._doubts.allows(seat.view, place, message.content):
                return Verdict(None, withheld=maybe_erased(place))
            is_new = True
        note = f"{place} has other content under the id {brief(given)}, and is kept as {brief(message.id)}."
        return Verdict(message, is_new, note=note if is_new and message.id != given else None)

    def _takes(self, seat: Seat, message: Message) -> bool:
        """Whether a stored message that no earlier one of the file has taken is the same."""
        said = _said(seat.session_id, message.role, message.content, message.extra)
        return self._tally.add("taken", seat.view.require_space(), said) <= self._stored.count(seat.view, said)

    def _left_in(self, seat: Seat) -> str | None:
        if self._tally.add("left in", seat.view.require_space()) > 1:
            return None
        return (
            f"Messages that were imported before stay in the space {seat.view.require_space()!r}, as in the session "
            f"{brief(seat.session_id)}. To move them, erase them there and import with --include-withheld."
        )

    def _with_free_id(self, message: Message, seat: Seat) -> tuple[Message, bool]:
        """Other content under a used id gets `ID/2`, and so on. Also returns whether the message is new."""
        session = seat.view.require_space(), seat.session_id
        can_read, content = self._load(seat), _content(message.role, message.content, message.extra)
        id, number = message.id, 1
        while (had := self._tally.get("id", session, id)) not in (None, content):
            number += 1
            id = f"{str(message.id)[:_ID_STEM]}/{number}"
        self._tally.set(content, "id", session, id)
        return message._replace(id=id), can_read and had is None

    def _load(self, seat: Seat) -> bool:
        """Returns whether the session can be read."""
        view, session = seat.view, (seat.view.require_space(), seat.session_id)
        if (can_read := self._tally.get("loaded", session)) is None:
            can_read = 0
            with suppress(PermissionDenied):
                for memory in pages(view, {"context.session_id": seat.session_id}, kinds=["episodic"]):
                    first = memory if memory.version == 1 else view.history(id=memory.id)[0]
                    content = _content(first.context.get("role"), first.value, first.context)
                    self._tally.set(content, "id", session, first.context.get("message_id"))
                can_read = 1
            self._tally.set(can_read, "loaded", session)
        return bool(can_read)


def _content(role: Any, content: Any, fields: Mapping[str, Any]) -> int:
    return hash(to_canonical_json([role, content, fields.get("tool_calls") or None]))


def _said(session_id: Any, role: Any, content: Any, fields: Mapping[str, Any]) -> tuple[Any, ...]:
    others = {name: item for name, item in fields.items() if name != "session_id"}
    return session_id, _content(role, content, fields), named_in(others, USER_FIELDS), named_in(others, SESSION_FIELDS)
