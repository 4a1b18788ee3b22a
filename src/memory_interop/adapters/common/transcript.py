"""One agent's conversation, kept in the log. Every call blocks, so async callers use a thread."""

import os
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ...model.checks import check_count, check_name
from ...model.conflicts import VersionConflict
from ...model.errors import InvalidInput
from ...model.messages import check_messages
from ...model.results import Memory
from ...requests.writes import AddMessages, Delete, Put, Write
from ...store.stores import MemoryStore
from ...store.views import framework_of, in_run, unrecorded
from .native import digest, first_framework, name_turns, native_of, stored_native, with_native, written_through
from .pairs import paired

T = TypeVar("T")

OPEN_SESSIONS = 256
"""The transcripts that an object for many sessions keeps: each knows what it cleared, which may be saved again."""


@dataclass(frozen=True)
class Codec(Generic[T]):
    """How one framework's items are translated."""

    dump: Callable[[T], Any]  # to JSON, without loss
    load: Callable[[Any], T]  # the reverse
    to_message: Callable[[T], Mapping[str, Any]]  # role, content and perhaps name: what other frameworks read
    from_memory: Callable[[Memory], T]  # a user's or assistant's text that has no native form here
    has_id: Callable[[Any], bool] = lambda dumped: False  # whether no other item can be the same as this one


class Entry(NamedTuple, Generic[T]):
    memory: Memory
    item: T


class Transcript(Generic[T]):
    """A session as one agent of one framework sees it.

    It holds that agent's items, and what users and assistants said in the same session through other frameworks.
    Removing an item deletes it if this agent wrote it, and otherwise only hides it from this transcript.
    """

    def __init__(self, store: MemoryStore, session_id: str, codec: Codec[T], agent_id: str = "default") -> None:
        store.require_space()
        self.session_id = check_name(session_id, "session_id")
        self.agent_id = check_name(agent_id, "agent_id")
        store = in_run(store, agent_id, session_id)
        self._store = unrecorded(store)
        self._showing = store
        self._codec = codec
        self._framework = framework_of(store)
        self._notes = self._notes_of(session_id)
        self._handed: dict[str, str] = {}  # by id, the signatures of the items that the caller may hold a copy of
        self._removed: set[str] = set()  # the signatures of what the caller took out, and so may put back
        self._has_read = False
        self._read_last = False  # whether the caller has read since it last wrote
        self._lock = threading.RLock()

    def entries(self, limit: int | None = None, *, shown: bool = True) -> list[Entry[T]]:
        """The latest `limit` items with their memories, oldest first. Unless they are `shown`, no read is recorded."""
        with self._lock:
            entries = self._entries(limit, shown)
            self._has_read = self._read_last = True
            if limit is None:
                self._handed.clear()
            self._handed.update((entry.memory.id, self._signature(entry)) for entry in entries)
            return entries

    def items(self, limit: int | None = None) -> list[T]:
        """With no `limit`, never half of a tool call."""
        entries = self.entries(limit)
        return [item for _, item in (entries if limit else paired(entries, self._store, self._codec.from_memory))]

    def append(self, items: Iterable[T]) -> None:
        """Adds items, all or none. One that holds only recalled text is left out."""
        with self._lock:
            self._commit([], self._messages(items))

    def merge(self, items: Iterable[T], *, may_be_retry: bool = True) -> None:
        """`append`, for a caller that may send earlier messages again. Those add nothing.

        It raises `InvalidInput` for several turns that cannot be told from a resend. A turn that a model has just
        answered is no retry, whatever it repeats.
        """
        with self._lock:
            messages = self._messages(items)
            # Calls and approvals have no text, and lined up by text each would pass for an earlier one.
            spoken = [message["role"] for message in messages if message["content"]]
            has_turns = "assistant" in spoken and "user" in spoken[spoken.index("assistant") :]
            colleagues = {**written_through(self._store), "agent_id": {"$ne": self.agent_id}}
            if has_turns and messages[0]["content"] and self._can_line_up(messages, colleagues):
                self._commit([], messages, mode="transcript")
            else:
                self._commit([], messages[self._repeated(messages, may_be_retry) :])

    def replace(self, items: Iterable[T], *, may_be_resent: bool = True) -> None:
        """Makes this the whole transcript, and writes only the difference."""
        with self._lock:
            stored = self._entries(None)
            wanted = self._as_others_left(self._messages(items), stored)
            if not (may_be_resent and self._take_resent(wanted, stored)):
                self._rewrite(wanted, stored)

    def remove(self, memories: Iterable[Memory]) -> None:
        """Takes out entries. It raises `VersionConflict` if one has changed since it was read."""
        with self._lock:
            self._commit(list(memories), [])

    def pop(self) -> T | None:
        with self._lock:
            while last := self.entries(1, shown=False):
                try:
                    self.remove([last[0].memory])
                except VersionConflict:
                    continue  # another process took it
                return last[0].item
            return None

    def clear(self) -> None:
        with self._lock:
            self.replace([])
            self._handed.clear()
            self._has_read = True

    def _notes_of(self, session_id: str) -> str:
        return f"transcript/{digest([self._framework, session_id])}/"

    def _note(self, name: str, value: Any) -> Write:
        context = {"session_id": self.session_id}
        return Put(agent_id=self.agent_id, key=self._notes + name, value=value, context=context, kind="state")

    def _entries(self, limit: int | None, shown: bool = False) -> list[Entry[T]]:
        if limit is not None and check_count(limit, "limit") == 0:
            return []
        # By session too, since a token for another conversation can write under any key.
        noted = {"key_prefix": f"{self._notes}hidden/", "context.session_id": self.session_id}
        notes = self._store.query(noted, agent_ids=[self.agent_id], kinds=["state"])
        hidden = {id for note in notes for id in note.value}
        ours = written_through(self._store)
        own = {**ours, "agent_id": self.agent_id, "context.role": {"$exists": True}}
        said = {"$not": ours, "context.role": {"$in": ["user", "assistant"]}}
        memories = self._store.query(
            {"context.session_id": self.session_id, "$or": [own, {**said, "text": {"$ne": ""}}]},
            kinds=["episodic"],
            order_by="-created",
            limit=limit and limit + len(hidden),
        )
        latest, store = [m for m in memories if m.id not in hidden][:limit], self._showing if shown else self._store
        store.record_read("query", latest, {"context.session_id": self.session_id})
        return [Entry(memory, self._item(memory, store)) for memory in reversed(latest)]

    def _item(self, memory: Memory, store: MemoryStore) -> T:
        native = native_of(memory, store)
        return self._codec.from_memory(memory) if native is None else self._codec.load(native)

    def _messages(self, items: Iterable[T]) -> list[dict[str, Any]]:
        owner = self.agent_id, self.session_id
        messages = (
            with_native(self._codec.to_message(item), self._codec.dump(item), self._store, owner) for item in items
        )
        return list(filter(None, messages))

    def _signature(self, entry: Entry[T]) -> str:
        native = stored_native(entry.memory, self._store)
        return digest(self._codec.dump(entry.item) if native is None else native)

    def _repeated(self, messages: Sequence[dict[str, Any]], may_be_retry: bool) -> int:
        """How many of one turn's first messages the transcript already has."""
        sent = list(map(signature_of, messages))
        named = [place for place, message in enumerate(messages) if self._codec.has_id(message["native"]["item"])]
        is_turn = bool(messages) and messages[0]["role"] not in ("assistant", "tool")
        stored = [self._signature(entry) for entry in self._entries(None if named and is_turn else len(sent) + 1)]
        repeated = next((size for size in range(len(sent), 0, -1) if stored[-size:] == sent[:size]), 0)
        # Anyone may say the same twice, and get the same answer. A caller that has read the history adds only to it.
        has_calls = any(message["role"] == "tool" or not message["content"] for message in messages[:repeated])
        is_retry = may_be_retry and repeated > 1 and not self._read_last and (has_calls or repeated == len(stored))
        # What came before a known item was stored with it, even if it has been erased since.
        known = (place + 1 for place in named if is_turn and sent[place] in stored)
        return max([repeated if is_retry or any(place < repeated for place in named) else 0, *known])

    def _can_line_up(self, messages: Iterable[dict[str, Any]], strangers: Mapping[str, Any]) -> bool:
        """Whether to let the store skip what the session has, or had before a deletion or an erasure.

        It goes by text alone, so it would take the messages of `strangers` for these.
        """
        if not self._removed.isdisjoint(map(signature_of, messages)):
            return False
        return not self._store.count({"context.session_id": self.session_id, **strangers}, kinds=["episodic"])

    def _take_resent(self, wanted: list[dict[str, Any]], stored: Sequence[Entry[T]]) -> bool:
        """Stores a list that has all of the transcript and more: it may be a copy from before an erasure."""
        sent, places = list(map(signature_of, wanted)), list[int]()
        corrected: dict[int, list[dict[str, Any]]] = defaultdict(list)  # by the place that they come before
        for entry in stored:
            start = places[-1] + 1 if places else 0
            try:
                places.append(sent.index(self._signature(entry), start))
            except ValueError:
                if entry.memory.version == 1:
                    return False
                corrected[start] += self._messages([entry.item])
        extra = sorted(set(range(len(wanted))) - set(places))
        if not extra or (self._has_read and extra[0] >= len(places)):
            return False  # what follows a transcript that the caller has read is new
        strangers = {"$not": {**written_through(self._store), "agent_id": self.agent_id}}
        if not self._can_line_up((wanted[place] for place in extra), strangers):
            return False
        # The store adds what the session never had. Of the rest, what is not live has been deleted or erased.
        live = {sent[place] for place in places}
        new = Counter(self._commit([], wanted, mode="history"))
        gone = {place for place in extra if sent[place] not in live}
        for place in reversed(range(len(wanted))):
            if new[sent[place]] > 0:
                new[sent[place]] -= 1
                gone.discard(place)
        slots = [[] if place in gone else [message] for place, message in enumerate(wanted)]
        result = [message for place, slot in enumerate([*slots, []]) for message in corrected[place] + slot]
        self._rewrite(result, self._entries(None))
        return True

    def _rewrite(self, wanted: list[dict[str, Any]], stored: Sequence[Entry[T]]) -> None:
        signatures = [self._signature(entry) for entry in stored]
        kept: list[int] = []
        for message in wanted:
            try:
                kept.append(signatures.index(signature_of(message), kept[-1] + 1 if kept else 0))
            except ValueError:
                break
        staying = set(kept)
        removed = [entry.memory for place, entry in enumerate(stored) if place not in staying]
        self._commit(removed, wanted[len(kept) :], force=True)

    def _wrote(self, memory: Memory) -> bool:
        """Both the message and its present version: another's correction is not this transcript's to delete."""
        by_own_framework = first_framework(memory) == memory.source_framework == self._framework
        return by_own_framework and memory.agent_id == self.agent_id

    def _deletions(self, own: Sequence[Memory], force: bool) -> list[Write]:
        return [Delete(id=memory.id, expected_version=None if force else memory.version) for memory in own]

    def _as_others_left(self, wanted: list[dict[str, Any]], stored: Sequence[Entry[T]]) -> list[dict[str, Any]]:
        """The caller's copy must not undo a correction, deletion or erasure that came after it was read."""
        now = {entry.memory.id: entry for entry in stored}
        ids: defaultdict[str, deque[str]] = defaultdict(deque)
        for id, signature in self._handed.items():
            ids[signature].append(id)
        result = []
        for message in wanted:
            if not (same := ids[signature_of(message)]):
                result.append(message)
            elif entry := now.get(same.popleft()):
                result += self._messages([entry.item]) if entry.memory.version > 1 else [message]
        return result

    def _commit(
        self, removed: Sequence[Memory], added: Sequence[dict[str, Any]], force: bool = False, mode: str = "append"
    ) -> list[str]:
        """Returns the signatures of the messages that were stored. `force` removes even what has changed."""
        own = {m.id: m for m in removed if self._wrote(m)}
        writes = self._deletions(list(own.values()), force)
        if others := [memory.id for memory in removed if memory.id not in own]:
            writes.append(self._note(f"hidden/{os.urandom(8).hex()}", others))
        if added:
            messages = check_messages(added)
            writes.append(AddMessages(messages=messages, session_id=self.session_id, agent_id=self.agent_id, mode=mode))
        try:
            results = self._store.commit(writes) if writes else []
        except InvalidInput as error:
            if mode != "append" and type(error) is InvalidInput:
                error.args = (f"{error} In a framework, read the history from the store, and add to that.",)
            raise
        if added:
            self._read_last = False
            name_turns(self._showing, results[-1])
        for memory in removed:
            self._handed.pop(memory.id, None)
            self._removed.add(self._signature(Entry(memory, self._item(memory, self._store))))
        new = {memory.id: signature_of(memory.context) for memory in results[-1]} if added else {}
        self._handed.update(new)
        self._removed.difference_update(new.values())
        return list(new.values())


def signature_of(message: Mapping[str, Any]) -> str:
    return digest(message["native"]["item"])
