"""One agent's conversation, kept in the log. Every call blocks, so async callers use a thread."""

import marshal
import os
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ...model.checks import check_count, check_name
from ...model.conflicts import VersionConflict
from ...model.errors import InvalidInput
from ...model.messages import check_messages
from ...model.records import digest_value
from ...model.results import Memory
from ...requests.writes import AddMessages, Delete, Put, Write
from ...store.stores import MemoryStore
from ...store.views import framework_of, in_run, last_erasure, unrecorded
from .history import Row, whole_history
from .native import CALL_IDS, first_framework, name_turns, native_of, stored_native, with_native, written_through
from .state import SessionState
from .turns import overlap

T = TypeVar("T")

OPEN_SESSIONS = 256
"""How many transcripts an object that serves many sessions caches. Each remembers what it removed and handed out."""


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
    row: Row


class Transcript(Generic[T]):
    """A session as one agent of one framework sees it.

    It holds that agent's items, and what users and assistants said in the same session through other frameworks.
    Removing an item deletes it if this agent wrote it, and otherwise only hides it from this transcript.
    """

    def __init__(self, store: MemoryStore, session_id: str, codec: Codec[T], agent_id: str = "default") -> None:
        store.require_space()
        self.session_id = check_name(session_id, "session_id")
        self.agent_id = check_name(agent_id, "agent_id")
        self.store = in_run(store, agent_id, session_id)
        self._quiet = unrecorded(self.store)  # for reads that show the agent nothing
        self._state = SessionState(self._quiet, agent_id, session_id)
        self._codec = codec
        self._framework = framework_of(store)
        self._notes = self._notes_of(session_id)
        self._handed: dict[str, str] = {}  # by id, the signatures of the items that the caller may hold a copy of
        self._removed: set[str] = set()  # the signatures of what the caller took out, and so may put back
        self._has_read = False
        self._read_last = False  # whether the caller has read since it last wrote
        self._lock = threading.RLock()

    def entries(self, limit: int | None = None, *, shown: bool = True, may_return: bool = True) -> list[Entry[T]]:
        """The latest `limit` items with their memories, oldest first. Unless they are `shown`, no read is recorded.

        `may_return=False` is for a caller that never gives them to `replace`.
        """
        with self._lock:
            rows = self._rows(limit)
            entries = self._entries_of(rows, shown)
            self._has_read = self._read_last = True
            if limit is None:
                self._handed.clear()
            self._handed.update({row.memory.id: self._signature(row) for row in rows} if may_return else {})
            return entries

    def items(self, limit: int | None = None) -> list[T]:
        """The latest `limit` items. With no limit, unpaired tool calls and results are left out."""
        entries = self.entries(limit)
        return [entry.item for entry in (entries if limit else self.paired(entries))]

    def paired(self, entries: Sequence[Entry[T]]) -> list[Entry[T]]:
        """A whole history without the tool calls that have lost their results, or the reverse, which providers refuse.

        A deletion or an erasure can leave either. Text beside a dropped call stays.
        """
        memories = [entry.memory for entry in entries]
        answered = {id for entry in entries if _is_result(entry.memory) for id in _calls(entry.row)}
        latest = reversed(range(len(memories)))
        last_said = next((place for place in latest if memories[place].text and not _is_result(memories[place])), 0)
        kept, is_sent = [], dict[str, bool]()
        for place, entry in enumerate(entries):
            memory, ids = entry.memory, _calls(entry.row)
            if _is_result(memory):
                if all(is_sent[id] if id in is_sent else not _lost_its_call(memory, id, self._quiet) for id in ids):
                    kept.append(entry)
                continue
            is_whole = ids <= answered or place >= last_said  # the last calls' results may be yet to come
            for id in ids:
                is_sent[id] = is_whole
            if is_whole or memory.text:
                kept.append(entry if is_whole else entry._replace(item=self._codec.from_memory(memory)))
        return kept

    def append(self, items: Iterable[T]) -> None:
        """Adds items, all or none. One that holds only recalled text is left out."""
        with self._lock:
            self._commit([], self._messages(items))

    def merge(self, items: Iterable[T], *, may_be_retry: bool = True) -> None:
        """`append`, for a caller that may send earlier messages again. Those add nothing.

        It raises `InvalidInput` for several turns that cannot be told from a resend. Pass `may_be_retry=False` for a
        turn that a model has just answered, which is new even if it repeats the last.
        """
        with self._lock:
            messages = self._messages(items)
            # Calls and approvals have no text, so a comparison by text would take each for an earlier one.
            spoken = [message["role"] for message in messages if message["content"]]
            has_turns = "assistant" in spoken and "user" in spoken[spoken.index("assistant") :]
            colleagues = {**written_through(self._quiet), "agent_id": {"$ne": self.agent_id}}
            if has_turns and messages[0]["content"] and self._can_line_up(messages, colleagues):
                self._commit([], messages, mode="transcript")
            else:
                self._commit([], messages[self._repeated(messages, may_be_retry) :])

    def replace(self, items: Iterable[T], *, may_be_resent: bool = True) -> None:
        """Makes this the whole transcript, and writes only the difference."""
        with self._lock:
            stored = self._entries(None)
            wanted = self._with_later_changes(self._messages(items), stored)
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
        return f"transcript/{digest_value([self._framework, session_id])}/"

    def _entries(self, limit: int | None) -> list[Entry[T]]:
        return self._entries_of(self._rows(limit), shown=False)

    def _rows(self, limit: int | None) -> list[Row]:
        if limit is not None and check_count(limit, "limit") == 0:
            return []
        hidden = {id for note in self._state.records(f"{self._notes}hidden/") for id in note.value}
        ours = written_through(self._quiet)
        own = {**ours, "agent_id": self.agent_id, "context.role": {"$exists": True}}
        said = {"$not": ours, "context.role": {"$in": ["user", "assistant"]}}
        wanted = {"context.session_id": self.session_id, "$or": [own, {**said, "text": {"$ne": ""}}]}
        if limit is None:
            rows = whole_history(self._state, wanted)
        else:
            latest = self._quiet.query(wanted, kinds=["episodic"], order_by="-created", limit=limit + len(hidden))
            rows = [Row(memory, self._quiet) for memory in reversed(latest)]
        return ([row for row in rows if row.memory.id not in hidden] if hidden else rows)[-(limit or 0) :]

    def _entries_of(self, rows: Sequence[Row], shown: bool) -> list[Entry[T]]:
        store, load = self.store if shown else self._quiet, self._codec.load
        store.record_read("query", [row.memory for row in reversed(rows)], {"context.session_id": self.session_id})
        return [
            Entry(row.memory, load(marshal.loads(row.native)) if row.native else self._item(row.memory, store), row)
            for row in rows
        ]

    def _item(self, memory: Memory, store: MemoryStore) -> T:
        native = native_of(memory, store)
        return self._codec.from_memory(memory) if native is None else self._codec.load(native)

    def _messages(self, items: Iterable[T]) -> list[dict[str, Any]]:
        codec = self._codec
        messages = (with_native(codec.to_message(item), codec.dump(item), self._quiet, self._state) for item in items)
        return list(filter(None, messages))

    def _signature(self, row: Row) -> str:
        if row.signature is None:
            if (native := stored_native(row.memory, self._quiet)) is None:  # another reader's codec may differ
                return digest_value(self._codec.dump(self._codec.from_memory(row.memory)))
            row.signature = digest_value(native)
        return row.signature

    def _repeated(self, messages: Sequence[dict[str, Any]], may_be_retry: bool) -> int:
        """How many of one turn's first messages the transcript already has."""
        sent = list(map(signature_of, messages))
        named = [place for place, message in enumerate(messages) if self._codec.has_id(message["native"]["item"])]
        is_turn = bool(messages) and messages[0]["role"] not in ("assistant", "tool")
        stored = [self._signature(row) for row in self._rows(None if named and is_turn else len(sent) + 1)]
        repeated = overlap(stored, sent)
        # A repeated exchange is not always a retry, and never is if the caller has just read the history.
        has_calls = any(message["role"] == "tool" or not message["content"] for message in messages[:repeated])
        is_retry = may_be_retry and repeated > 1 and not self._read_last and (has_calls or repeated == len(stored))
        # What came before a known item was stored with it, even if it has been erased since.
        known = (place + 1 for place in named if is_turn and sent[place] in stored)
        return max([repeated if is_retry or any(place < repeated for place in named) else 0, *known])

    def _can_line_up(self, messages: Iterable[dict[str, Any]], strangers: Mapping[str, Any]) -> bool:
        """Whether the store may skip the messages that the session has, or had before a deletion or an erasure.

        It compares only text, so not if the session has messages that fit the filter `strangers`.
        """
        if not self._removed.isdisjoint(map(signature_of, messages)):
            return False
        return not self._quiet.count({"context.session_id": self.session_id, **strangers}, kinds=["episodic"])

    def _take_resent(self, wanted: list[dict[str, Any]], stored: Sequence[Entry[T]]) -> bool:
        """Stores a superset of the transcript, which may be a copy from before an erasure. False if it is no resend."""
        sent, places = list(map(signature_of, wanted)), list[int]()
        corrected: dict[int, list[dict[str, Any]]] = defaultdict(list)  # by the place that they come before
        for entry in stored:
            start = places[-1] + 1 if places else 0
            try:
                places.append(sent.index(self._signature(entry.row), start))
            except ValueError:
                if entry.memory.version == 1:
                    return False
                corrected[start] += self._messages([entry.item])
        extra = sorted(set(range(len(wanted))) - set(places))
        if not extra or (self._has_read and extra[0] >= len(places)):
            return False  # what follows a transcript that the caller has read is new
        strangers = {"$not": {**written_through(self._quiet), "agent_id": self.agent_id}}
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
        signatures = [self._signature(entry.row) for entry in stored]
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
        """Whether it wrote both the message and its current version. It must not delete another's correction."""
        by_own_framework = first_framework(memory) == memory.source_framework == self._framework
        return by_own_framework and memory.agent_id == self.agent_id

    def _deletions(self, own: Sequence[Memory], force: bool) -> list[Write]:
        return [Delete(id=memory.id, expected_version=None if force else memory.version) for memory in own]

    def _with_later_changes(self, wanted: list[dict[str, Any]], stored: Sequence[Entry[T]]) -> list[dict[str, Any]]:
        """Applies to `wanted` the corrections, deletions and erasures that were made since the caller read it."""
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
            writes.append(Put(**self._state.item(f"{self._notes}hidden/{os.urandom(8).hex()}", others)))
        if added:
            messages = check_messages(added)
            writes.append(AddMessages(messages=messages, session_id=self.session_id, agent_id=self.agent_id, mode=mode))
        try:
            results = self._quiet.commit(writes) if writes else []
        except InvalidInput as error:
            if mode != "append" and type(error) is InvalidInput:
                error.args = (f"{error} In a framework, read the history from the store, and add to that.",)
            raise
        if added:
            self._read_last = False
            name_turns(self.store, results[-1])
        for memory in removed:
            self._handed.pop(memory.id, None)
            self._removed.add(self._signature(Row(memory, self._quiet)))
        new = {memory.id: signature_of(memory.context) for memory in results[-1]} if added else {}
        self._handed.update(new)
        self._removed.difference_update(new.values())
        return list(new.values())


def signature_of(message: Mapping[str, Any]) -> str:
    return digest_value(message["native"]["item"])


def _is_result(memory: Memory) -> bool:
    return memory.context.get("role") == "tool"


def _calls(row: Row) -> frozenset[str]:
    if row.calls is None:
        row.calls = _call_ids(row.memory)
    return row.calls


def _call_ids(memory: Memory) -> frozenset[str]:
    """The calls that a message makes or answers. None, once a correction has replaced its native form."""
    is_native = memory.version == 1 and memory.context.get("role") in ("assistant", "tool")
    return frozenset(_ids_in(memory.context.get("native")) if is_native else ())


def _ids_in(data: Any) -> Iterator[str]:
    if isinstance(data, list):
        for item in data:
            yield from _ids_in(item)
    elif isinstance(data, dict):
        names = (*CALL_IDS, "id") if data.keys() & {"tool_name", "function", "arguments"} else CALL_IDS
        if id := next((data[name] for name in names if isinstance(data.get(name), str)), None):
            yield id
        else:
            yield from _ids_in(list(data.values()))


def _lost_its_call(result: Memory, id: str, store: MemoryStore) -> bool:
    """Whether the result once had a call. One that was added without any is kept."""
    if last_erasure(store) > result.position:
        return True
    then = store.query({"context.session_id": result.context["session_id"]}, as_of=result.position)
    return any(id in _call_ids(memory) for memory in then if not _is_result(memory))
