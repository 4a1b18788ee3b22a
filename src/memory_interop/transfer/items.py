"""Turns the dicts that a format reads into checked messages and memories."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from ..model.checks import brief, check_name, check_object, check_space, to_canonical_json
from ..model.errors import InvalidInput, NotFound, PermissionDenied
from ..model.messages import Message, check_message
from ..model.phrases import REDACTED
from ..model.results import Memory
from ..model.schemas import compile_schema
from ..model.texts import text_of
from ..model.times import check_valid_from, optional_micros
from ..requests.upkeep import ListSchemas
from ..requests.writes import PUT_OPTIONS, Put, SourceRef, put_from_item
from ..store.stores import MemoryStore
from ..store.views import unrecorded
from .conversations import SESSION_FIELDS, USER_FIELDS, Conversations, Session, StoredMessages, Users, as_name, named_in
from .dates import Dates
from .erased_sources import may_have_erasures, was_erased
from .identities import Tally, import_id
from .list_keys import Numbering, RowNumbering
from .pages import versions_in
from .sessions import RUN_PREFIX, LooseMessages, UnnamedSessions
from .suspect_texts import Doubts, KnownBy, maybe_erased

# What `Memory.to_dict` has beyond put's arguments, so that a listing can be imported.
ASSIGNED = ("id", "version", "position", "created_at", "updated_at", "source_framework", "score", "explanation")
_IGNORED = (*ASSIGNED, "idempotency_key")  # an import has its own way to be repeated
_NOT_REPEATABLE = ("expected_version", "on_conflict")
TIMES = ("timestamp", "created_at", "createdAt", "create_time", "created", "date", "updated_at")
_NAMES = {*PUT_OPTIONS, *TIMES, "space", "agent_id", "session_id", "key", "value", "role", "content", "name", "id"}
# These may hold something else, such as how long a reply took.
_PERHAPS_TIMES = ("validfrom", "timestamp", "createdat", "updatedat", "sentat", "datetime", "time", "ts")

N = TypeVar("N", bound=Numbering)


class Item(NamedTuple):
    """A message of `session_id`, or with no session a memory. With no content, it is only counted."""

    space: str
    session_id: str | None = None
    agent_id: str = ""
    content: Put | Message | None = None
    framework: str | None = None
    run_id: str | None = None
    # For the report:
    place: str = ""
    conflict: str | None = None
    withheld: str | None = None
    note: str | None = None
    # For a message: the store was read, and does not have it.
    is_new: bool = False
    # Another memory has its text. It is stored as derived from that and deleted, so erasing that one keeps it out too.
    is_twin: bool = False


class Conversation(NamedTuple):
    """The conversation that a message is part of in the file. Unless it `is_named`, its `session_id` is generated."""

    fields: Mapping[str, Any]
    session_id: Any = None
    is_named: bool = False
    time: datetime | None = None


@dataclass
class ItemReader:
    """Turns a source's dicts into items, in each of the passes that an import makes over it.

    `into` is the one space for everything. The chosen session and agent serve items that name none. With `keep`,
    the checked items stay in memory, which saves reading them again to store them.
    """

    store: MemoryStore
    path: Path
    doubts: Doubts
    into: str | None = None
    chosen_agent: str | None = None
    chosen_session: str | None = None
    dates: Dates = field(default_factory=Dates)
    keep: bool = False

    def __post_init__(self) -> None:
        self.source = self.doubts.name
        self.agent_id = self.chosen_agent or "default"
        self.session_id = self.chosen_session or self.path.stem
        # By this, a later import of the file tells its own versions from other writers'.
        self.run_id = self.store.scope.stamp.run_id or RUN_PREFIX + import_id(os.path.abspath(self.path))[:12]
        self._store = self._last_view = unrecorded(self.store)
        self._users, self._stored = Users(), StoredMessages()
        self._schemas: dict[str, dict[str, dict[str, Any]]] = {}

    def start_pass(self, *, is_last: bool = False) -> None:
        """Forgets the items of the pass before. The last pass, which stores them, repeats no check of sessions."""
        self.tally = Tally()
        self._users.start_pass()
        self._conversations = Conversations(self.doubts, self._stored, self.tally)
        self._loose = None if is_last or self.chosen_session else LooseMessages(self.run_id)
        self._lists: dict[tuple[str, str, str], Numbering] = {}
        self._unnamed: dict[str, UnnamedSessions] = {}
        self._only_user: str | None = None
        self._conversations_met = 0
        self._last_time: tuple[tuple[str, str], datetime | None] | None = None

    def settle(self) -> bool:
        """Ends the first pass. Returns whether it must be repeated with what it has learnt."""
        self.dates.settle()
        return self.doubts.settle() or self.dates.guessed or self._users.came_late

    def check_sessions(self) -> None:
        if self._loose:
            self._loose.check(self._store, self.session_id, self.doubts)

    def numbering(self, space: str, agent_id: str, prefix: str, kind: type[N]) -> N:
        if (space, agent_id, prefix) not in self._lists:
            view = self._store.space(space)
            self._lists[space, agent_id, prefix] = numbering = kind(view, agent_id, prefix, self.tally)
            self.doubts.meet_part(view, prefix.removesuffix("/"), lost=numbering.has_erased)
        return cast(N, self._lists[space, agent_id, prefix])

    def view(self, named: Any = None) -> MemoryStore:
        """The space for an item, given the one that it names, if any."""
        space = check_space(as_name(named) or self.into or self._store.require_space())
        if self.into not in (None, space):
            raise InvalidInput(f"It belongs to the space {space!r}, not {self.into!r}. Import without a space.")
        if self._last_view.space_name != space:
            self._last_view = self._store.space(space)
        return self._last_view

    def note(self, note: str) -> Item:
        """For something that is left out."""
        return Item(self.view().require_space(), note=note)

    def next_conversation(self) -> int:
        """Counts the file's conversations, which tells apart those that have no id."""
        self._conversations_met += 1
        return self._conversations_met

    def values_of(self, view: MemoryStore, agent_id: str, key: str) -> list[Any]:
        """Every value that a key has had and that is not erased."""
        with suppress(PermissionDenied):
            return [event.value for event in versions_in(view.history(agent_id, key))]
        return []

    def twin_of(self, item: Item, put: Put, prefix: str) -> Memory | None:
        """A stored memory with this text, under another key that starts with `prefix`, unless this key was erased."""
        view = self._store.space(item.space)
        with suppress(PermissionDenied):
            same = view.query({"text": put.value, "key_prefix": prefix}, agent_ids=[item.agent_id], limit=1)
            if same and same[0].key != put.key and not key_was_erased(view, item.agent_id, str(put.key)):
                return same[0]
        return None

    def was_erased(self, space: str, id: str, listed: Mapping[str, Any]) -> bool:
        """Whether this store had the version that a file lists, and has since erased it or redacted some of it."""
        with suppress(PermissionDenied):
            events = self._store.space(space).history(id=id)
            versions = [e for e in events if e.operation == "put" and e.version == listed.get("version")] or events
            if any(event.erased for event in (*versions, *events[-1:])):
                return True
            names = [name for name in ("key", "value", "text", "context") if name in listed]
            blanks = to_canonical_json([listed[name] for name in names]).count(REDACTED)
            stored = (to_canonical_json([getattr(event, name) for name in names]) for event in versions)
            return any(each.count(REDACTED) > blanks for each in stored)
        return False

    def read(
        self,
        line: Mapping[str, Any],
        place: str,
        framework: str | None = None,
        prefix: str = "",
        within: Conversation | None = None,
        written: Any = None,
    ) -> Item:
        """Raises whatever storing it would. A memory with no key is numbered, after `prefix` or the source's name.

        `written` is a message's content before the format took something out. A session may have it in that form.
        """
        fields = {name if name in _NAMES else _known_name(name, line): item for name, item in line.items()}
        agent_id = check_name(as_name(fields.pop("agent_id", None)) or self.agent_id, "agent_id")
        if "role" in fields:
            item = self._read_message(fields, agent_id, within or Conversation({}), place, written)
            return item._replace(framework=framework)
        view = self.view(fields.pop("space", None))
        space = view.require_space()
        if "value" not in fields and "text" not in fields:
            raise InvalidInput("It is neither a message (role and content) nor a memory (key and value, or text).")
        is_listed = "version" in fields and isinstance(fields.get("id"), str) and fields["id"]
        if is_listed and self.was_erased(space, fields["id"], fields):
            return erased(space, place)
        put = self._memory(space, agent_id, self._dated(_without_empty_times(fields)))
        self.doubts.meet(view, put.value)
        item = Item(space, None, agent_id, put, framework, place=place)
        if put.key is None:
            return self._numbered(view, item, put, prefix)
        return self._keyed(view, item, put, by_id=fields.get("key") is None)

    def session_for(self, conversation: Mapping[str, Any], number: int, messages: list[dict[str, Any]]) -> str:
        """For the file's conversation of this number, which has no id."""
        users = (named_in(each, USER_FIELDS) for each in (conversation, *messages))
        spaces = (each.get("space") for each in (conversation, *messages))
        view = self.view(next(filter(None, spaces), None) or self.space_of(next(filter(None, users), None)))
        if (space := view.require_space()) not in self._unnamed:
            self._unnamed[space] = UnnamedSessions(view, self.session_id, self.tally)
        lowered = ({name.lower(): item for name, item in message.items()} for message in messages)
        return self._unnamed[space].session_for(number, ((each.get("role"), each.get("content")) for each in lowered))

    def time_in(self, fields: Mapping[str, Any]) -> datetime | None:
        """Of a message or a conversation."""
        if given := _first_given(fields, TIMES):
            clock = fields.get("time") if given == "date" else None
            with suppress(InvalidInput):
                if isinstance(clock, str):
                    return self.dates.read(f"{fields[given]} {clock}", given)
            return self.dates.read(fields[given], given)
        for name in _PERHAPS_TIMES:
            written = next((item for each, item in fields.items() if each.lower().replace("_", "") == name), None)
            # A small number would be read as a spreadsheet's count of days.
            if isinstance(written, str) or (isinstance(written, int | float) and written > 1e8):
                with suppress(InvalidInput):
                    return self.dates.read(written, name)
        return None

    def _numbered(self, view: MemoryStore, item: Item, put: Put, prefix: str) -> Item:
        kind = Numbering if prefix else RowNumbering
        numbering = self.numbering(item.space, item.agent_id, prefix or f"{self.source}/", kind)
        if numbering.knows(put):
            return Item(item.space)
        if self.doubts.withholds(view, item.place, put.value):
            return Item(item.space, withheld=maybe_erased(item.place))
        # Another import may take the same number meanwhile.
        key = check_name(numbering.new_key(put), "Its key")
        put = put.but(key=key, expected_version=0, import_id=import_id("key", item.agent_id, key))
        if twin := numbering.twin_of(put):
            put = put.but(derived_from=[SourceRef(twin.id, twin.version)])
        return item._replace(content=put, is_twin=twin is not None)

    def _keyed(self, view: MemoryStore, item: Item, put: Put, *, by_id: bool) -> Item:
        space, place, key = item.space, item.place, str(put.key)
        source, name = import_id("key", *put.address), (space, put.address)
        item = item._replace(content=put.but(import_id=source))
        is_doubted = by_id and self.doubts.doubts(view, "name") and not _has_had(view, item.agent_id, key)
        if is_doubted and not self.doubts.allows(view, place, put.value):
            return Item(space, withheld=maybe_erased(place))
        said = 0 if _is_empty(put.value) else hash(to_canonical_json(put.value))
        before = self.tally.get("last", name)
        if not said and (before or (before is None and _has_value(view, item.agent_id, key))):
            advice = "An import deletes nothing: use the delete or erase command."
            return Item(space, note=f"{place} is empty, so {brief(key)} keeps its value. {advice}")
        if said == before:
            return item
        self.tally.set(said, "last", name)
        # A key that returns to an earlier value would be taken for a repeat of that line.
        if (turn := self.tally.add("turn", name, said)) > 1 and put.valid_from is None:
            if key_was_erased(view, item.agent_id, key):
                return erased(space, place)
            item = item._replace(content=put.but(import_id=import_id("key", *put.address, turn)))
        if by_id and before is not None:
            return item._replace(note=f"{place} repeats the id of {brief(key)}, and becomes its next version.")
        return item

    def _read_message(
        self, fields: dict[str, Any], agent_id: str, within: Conversation, place: str, written: Any
    ) -> Item:
        if isinstance(fields.get("context"), dict):
            context = check_object(fields.pop("context"), "context")
            rest = {name: item for name, item in context.items() if name not in ("id", "timestamp")}
        else:
            rest = {}
        space, own = as_name(fields.pop("space", None)), as_name(fields.pop("session_id", None))
        plain = check_name(own or as_name(within.session_id) or self.session_id, "session_id")
        named = own or named_in(fields, SESSION_FIELDS) or (within.is_named and plain)
        named = named or named_in(within.fields, SESSION_FIELDS)
        session_id = check_name(named or plain, "session_id")
        user = named_in(fields, USER_FIELDS) or named_in(within.fields, USER_FIELDS)
        # With no conversation to go by, only a reply belongs to the user before it.
        if user or named or within.session_id or fields["role"] not in ("user", "human"):
            user = self._users.of(session_id, user)
        view = self.view(space or self.space_of(user))
        where = view.require_space(), session_id

        earlier = self._last_time[1] if self._last_time and self._last_time[0] == where else None
        self._last_time = where, self.time_in(fields) or _later(earlier, within.time)
        given = _first_given(fields, TIMES)
        fields = {name: item for name, item in _without_empty_times(fields).items() if name != given}
        message = check_message(rest | fields | {"id": as_name(fields.get("id")), "timestamp": self._last_time[1]})
        if message is None:
            return Item(where[0])
        _check_past(message.timestamp)

        session, old = Session(view, *where), None
        if written is not None and self._stored.holds(session, whole := message._replace(content=written)):
            message = whole
        elif written and not message.content:
            return Item(session.space)
        if (plain_space := space or self.into or self._store.space_name) and (plain_space, plain) != where:
            old = Session(self._store.space(plain_space), plain_space, plain)
        known_by: KnownBy | None = None if named else "place" if within.session_id else "name"
        is_loose = known_by == "name"
        if is_loose and self._loose and self._stored.has(session):
            self._loose.add(session.space, message)
        verdict = self._conversations.judge(message, session, old, known_by, place)
        return Item(
            *where, agent_id, verdict.message, run_id=self.run_id if is_loose else None,
            place=place, withheld=verdict.withheld, note=verdict.note, is_new=verdict.is_new,
        )  # fmt: skip

    def space_of(self, user: str | None) -> str | None:
        """One user's messages may go into a space of another name."""
        if self.into is None or user is None:
            return user
        if self._only_user not in (None, user):
            raise InvalidInput(
                f"The file has messages of {brief(self._only_user)} and of {brief(user)}, who would see each other's. "
                "Import it without a space, or rename its user_id if they are to share one."
            )
        self._only_user = user
        return None

    def check_value(self, space: str, schema: str | None, value: Any) -> None:
        if schema is None:
            return
        if space not in self._schemas:
            self._schemas[space] = self._store.space(space).run(ListSchemas())
        if schema not in self._schemas[space]:
            raise NotFound(f"No schema is named {schema!r}. Register it first.")
        compile_schema(schema, self._schemas[space][schema])(value)

    def _dated(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Gives a memory its original time, whatever the source calls it."""
        given = _first_given(fields, ("valid_from", "updated_at", *TIMES))
        moment = self.dates.read(fields.pop(given), given) if given else None
        if "expires_at" in fields:
            fields["expires_at"] = self.dates.read(fields["expires_at"], "expires_at")
        return fields | {"valid_from": moment}

    def _memory(self, space: str, agent_id: str, fields: dict[str, Any]) -> Put:
        if refused := [name for name in _NOT_REPEATABLE if fields.get(name) is not None]:
            raise InvalidInput(f"An import cannot use {refused[0]}, as it must be safe to repeat. Remove it.")
        key, id = as_name(fields.get("key")), as_name(fields.get("id"))
        fields = {name: item for name, item in fields.items() if name not in _IGNORED}
        if "value" not in fields:
            fields["value"] = fields.pop("text")
        if key is None and isinstance(id, str):
            key = f"{self.source}#{id}"
        put = put_from_item(fields | {"agent_id": agent_id, "key": key})
        if key is None and not text_of(put.value).strip():
            raise InvalidInput("It has no key and no text. Give it one, or remove it.")
        _check_past(optional_micros(put.valid_from, "valid_from"))
        self.check_value(space, put.schema, put.value)
        for id, version in put.derived_from or ():
            source = self._store.space(space).get(id=id)
            if source is None or source.id != id or (version or 0) > source.version:
                raise NotFound(f"derived_from names {id!r}, which is not here. To move a store, export it.")
        return put


def erased(space: str, place: str) -> Item:
    return Item(space, withheld=f"{place} is a memory that was erased or redacted.")


def key_was_erased(view: MemoryStore, agent_id: str, key: str) -> bool:
    """Whether a memory that was imported under this key was erased or redacted."""
    return may_have_erasures(view) and was_erased(view, import_id("key", agent_id, key))


def _first_given(fields: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    return next((name for name in names if fields.get(name) not in (None, "")), None)


def _without_empty_times(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in fields.items() if name not in TIMES or item not in (None, "")}


def _is_empty(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and not value.strip())


def _has_value(view: MemoryStore, agent_id: str, key: str) -> bool:
    with suppress(PermissionDenied):
        return (live := view.get(agent_id, key)) is not None and not _is_empty(live.value)
    return False


def _has_had(view: MemoryStore, agent_id: str, key: str) -> bool:
    with suppress(PermissionDenied):
        return bool(view.history(agent_id, key))
    return False


def _later(*times: datetime | None) -> datetime | None:
    return max(filter(None, times), default=None)


def _known_name(name: str, line: Mapping[str, Any]) -> str:
    return name.lower() if name.lower() in _NAMES and name.lower() not in line else name


def _check_past(moment: int | None) -> None:
    if moment is not None:
        check_valid_from(moment, time.time_ns() // 1000)
