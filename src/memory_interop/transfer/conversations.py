"""Gives each message of a file its user, session and id, and tells whether the store has it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ..model.checks import brief, to_canonical_json
from ..model.errors import PermissionDenied
from ..model.messages import Message
from ..store.stores import MemoryStore
from .identities import Tally
from .pages import original_messages, pages
from .suspect_texts import Doubts, KnownBy, maybe_erased

USER_FIELDS = ("userid",)
SESSION_FIELDS = ("sessionid", "session", "conversationid", "threadid")

_ID_STEM = 200


class Session(NamedTuple):
    """A session's space, as a name and as a view, and its id."""

    view: MemoryStore
    space: str
    id: str


class Verdict(NamedTuple):
    """`message` is None if there is nothing to store. `is_new`: the store was read, and does not have it."""

    message: Message | None
    is_new: bool = False
    withheld: str | None = None
    note: str | None = None


def named_in(fields: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    found = {plain_name(name): as_name(item) for name, item in fields.items() if isinstance(item, str | int | float)}
    return next((found[name] for name in names if found.get(name) and isinstance(found[name], str)), None)


def plain_name(name: str) -> str:
    """`user_id`, `userId` and `User ID` are one name."""
    return name.lower().replace("_", "").replace(" ", "")


def as_name(name: Any) -> Any:
    """A table with gaps has its whole numbers saved as 1.0."""
    return str(int(name)) if type(name) is int or (type(name) is float and name.is_integer()) else name


class Users:
    """The user of each session of a file, for the messages that name none. It lasts for all passes over the file."""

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


class StoredMessages:
    """The messages that were in each space before the import, deleted and corrected ones too."""

    def __init__(self) -> None:
        self._tally = Tally()

    def has(self, session: Session) -> bool:
        name = "session", session.space, session.id
        if self._tally.get(*name) is None:
            self._tally.set(0, *name)
            with suppress(PermissionDenied):
                self._tally.set(len(session.view.query({"context.session_id": session.id}, limit=1)), *name)
        return bool(self._tally.get(*name))

    def holds(self, session: Session, message: Message) -> bool:
        identity = _identity(session.id, message.role, message.content, message.extra)
        return self.has(session) and self.count(session, identity) > 0

    def count(self, session: Session, identity: tuple[Any, ...]) -> int:
        if not self._tally.get(space := session.space):
            self._tally.set(1, space)
            for event in original_messages(session.view):
                context = event.context
                self._tally.add(space, _identity(context.get("session_id"), context.get("role"), event.value, context))
        return self._tally.get(space, identity) or 0


class Conversations:
    """One pass over the messages of a file."""

    def __init__(self, doubts: Doubts, stored: StoredMessages, tally: Tally) -> None:
        self._doubts, self._stored, self._tally = doubts, stored, tally

    def judge(self, message: Message, to: Session, old: Session | None, by: KnownBy | None, place: str) -> Verdict:
        """Decides whether to store a message in the session `to`.

        `old` is where format 1, which ignored users and conversations, would have put it. `by` is what the store
        would recognise it by after an erasure, unless that is a session and an id of its own.
        """
        for session in filter(None, (to, old)):
            self._doubts.meet_part(session.view, session.id)
        for view in {session.space: session.view for session in (to, old) if session}.values():
            self._doubts.meet(view, message.content)
        is_doubted = old is not None and self._doubts.doubts(old.view)
        if old and (is_doubted or self._stored.has(old)) and self._matches_stored(old, message):
            return Verdict(None, note=self._left_in(old))
        given, is_new = message.id, False
        if given is not None:
            message, is_new = self._with_free_id(message, to)
        if message.id is None or message.id != given:
            by = "place"
        if is_doubted or (by and self._doubts.doubts(to.view, by)):
            if self._matches_stored(to, message) or (given is not None and not is_new):
                return Verdict(None)
            if not self._doubts.allows(to.view, place, message.content):
                return Verdict(None, withheld=maybe_erased(place))
            is_new = True
        note = f"{place} has other content under the id {brief(given)}, and is kept as {brief(message.id)}."
        return Verdict(message, is_new, note=note if is_new and message.id != given else None)

    def _matches_stored(self, session: Session, message: Message) -> bool:
        """Each stored message matches at most one of the file's."""
        identity = _identity(session.id, message.role, message.content, message.extra)
        return self._tally.add("matched", session.space, identity) <= self._stored.count(session, identity)

    def _left_in(self, session: Session) -> str | None:
        if self._tally.add("left in", session.space) > 1:
            return None
        return (
            f"Messages that were imported before stay in the space {session.space!r}, as in the session "
            f"{brief(session.id)}. To move them, erase them there and import with --include-withheld."
        )

    def _with_free_id(self, message: Message, session: Session) -> tuple[Message, bool]:
        """Other content under a used id gets `ID/2`, and so on. Also returns whether the message is new."""
        contents = self._tally.part("contents by id", session.space, session.id)
        if (can_read := self._tally.get("readable", session.space, session.id)) is None:
            self._tally.set(can_read := _load_contents(session, contents), "readable", session.space, session.id)
        id, number, content = message.id, 1, _content(message.role, message.content, message.extra)
        while (had := contents.get(id)) not in (None, content):
            number += 1
            id = f"{str(message.id)[:_ID_STEM]}/{number}"
        contents.set(content, id)
        return message._replace(id=id), bool(can_read) and had is None


def _load_contents(session: Session, contents: Tally) -> bool:
    """Notes each stored message's original content under its id. Returns whether the session can be read."""
    with suppress(PermissionDenied):
        for memory in pages(session.view, {"context.session_id": session.id}, kinds=["episodic"]):
            first = memory if memory.version == 1 else session.view.history(id=memory.id)[0]
            content = _content(first.context.get("role"), first.value, first.context)
            contents.set(content, first.context.get("message_id"))
        return True
    return False


def _content(role: Any, content: Any, fields: Mapping[str, Any]) -> int:
    return hash(to_canonical_json([role, content, fields.get("tool_calls") or None]))


def _identity(session_id: Any, role: Any, content: Any, fields: Mapping[str, Any]) -> tuple[Any, ...]:
    others = {name: item for name, item in fields.items() if name != "session_id"}
    return session_id, _content(role, content, fields), named_in(others, USER_FIELDS), named_in(others, SESSION_FIELDS)
