"""One thread's checkpoints, as `state` memories of the session with the thread's id.

checkpoint/<thread>/<namespace>/<id>         a checkpoint, with references to its channels' values
writes/<thread>/<namespace>/<id>/<task>      one task's pending writes
value/<thread>/...                           what those refer to
copy/...                                     the texts that are kept out of them (see references.py)
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, DeltaChannelHistory, PendingWrite
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.constants import START

from ...model.checks import brief, check_name, check_text, to_json
from ...model.conflicts import VersionConflict
from ...model.copies import FACT, MESSAGE, PART, copy_key
from ...model.errors import InvalidInput
from ...model.results import Memory
from ...requests.writes import Commit, Guard, Put, Write
from ...store.stores import MemoryStore
from ..common.state import SessionState, key_part
from .cache import KINDS, Cache
from .values import CONTEXT, Reference, Values

Place: TypeAlias = tuple[str, str | None]
"""A namespace, and perhaps a checkpoint's id in it."""

CHECKPOINTS = "checkpoint/"
_KINDS = ("checkpoint", "writes", "value")
_MOST_WRITES, _MOST_CHARACTERS = 500, 1024 * 1024  # in a guarded commit


def checkpoints_of(thread_id: str) -> str:
    return f"{CHECKPOINTS}{key_part(thread_id)}/"


def delta_channels(metadata: Mapping[str, Any]) -> Iterable[str]:
    """The channels that hold no value, and are rebuilt from the writes of earlier checkpoints."""
    return metadata.get("counters_since_delta_snapshot") or ()


class Thread(SessionState):
    """One thread, opened for one call of the checkpointer.

    If it `is_guarded`, the call takes the cache for current and makes one commit, which raises `VersionConflict` if
    that was wrong. Otherwise each write is committed as it comes.
    """

    def __init__(
        self, store: MemoryStore, agent_id: str, id: str, serde: SerializerProtocol, cache: Cache, is_guarded: bool
    ) -> None:
        super().__init__(store, agent_id, id)
        self.values = Values(self, self.prefix("value"), serde, cache, guesses=is_guarded)
        self._cache = cache
        self._is_guarded = is_guarded
        self._deferred: list[Write] = []
        self._records: list[Put] = []
        self._size = 0

    def get(self, key: str) -> Memory | None:
        if key in self._cache.records or self._cache.is_whole:
            return self._cache.records.get(key)
        record = super().get(key)
        return self._cache.keep(record) if record and record.kind in KINDS else None

    def records(self, prefix: str, filter: Any = None, **options: Any) -> Iterator[Memory]:
        found = super().records(prefix, filter, **options)
        return map(self._cache.keep, found) if prefix.startswith("copy/") else found

    def working(self, prefix: str) -> list[Memory]:
        """The readable values of channels, under a prefix."""
        self._cache.read_back(self, prefix, prefix)
        return [memory for memory in self._cache.under(prefix) if memory.kind == "working"]

    def prefix(self, kind: str) -> str:
        """The start of the keys of this thread's "checkpoint", "writes" or "value" records."""
        return f"{kind}/{key_part(self.session_id)}/"

    def find(self, namespace: str, id: str | None) -> Memory | None:
        """With no id, the latest."""
        if id is None:
            return self._cache.highest(self, self._checkpoints(namespace))
        return self.get(self._checkpoints(namespace) + id)

    def checkpoints(self, namespace: str | None = None, before: str | None = None) -> Iterator[Memory]:
        """Newest first within a namespace."""
        if namespace is None:
            return self.records(checkpoints_of(self.session_id))
        prefix = self._checkpoints(namespace)
        return self.records(prefix, {"key": {"$lt": prefix + before}} if before else None, first=1)

    def checkpoint(self, record: Memory) -> Checkpoint:
        checkpoint: Checkpoint = self.values.unpack(record.value["checkpoint"])
        checkpoint["channel_values"] = {name: self.values.load(ref) for name, ref in record.value["channels"].items()}
        return checkpoint

    def metadata(self, record: Memory) -> Any:
        return self.values.unpack(record.value["metadata"])

    def writes(self, record: Memory, channels: Iterable[str] | None = None) -> list[PendingWrite]:
        """In the order in which a run applies them."""
        tasks = sorted((task.value for task in self._tasks(record)), key=lambda task: (task["path"], task["task"]))
        return [
            (task["task"], channel, self.values.load(reference))
            for task in tasks
            for _, channel, reference in sorted(task["writes"], key=lambda write: write[0])
            if channels is None or channel in channels
        ]

    def references(self, parent: Memory | None, checkpoint: Checkpoint, changed: Iterable[str]) -> dict[str, Reference]:
        """A channel that has its parent's version has its parent's value, even where LangGraph leaves that out."""
        kept = {}
        if parent is not None:
            before, now = self._versions(parent), checkpoint["channel_versions"]
            kept = {
                name: reference
                for name, reference in parent.value["channels"].items()
                if name not in changed and name in now and now[name] == before.get(name)
            }
        values = checkpoint["channel_values"]
        new = (name for name in values if name not in kept)
        return kept | {name: self.values.save(values[name], name, is_passing=name == START) for name in new}

    def record_of(
        self, place: Place, checkpoint: Checkpoint, references: dict[str, Reference], metadata: Mapping[str, Any]
    ) -> tuple[str, dict[str, Any]]:
        """The key and the value that store a checkpoint. `place` is its parent's."""
        namespace, parent_id = place
        return self._checkpoints(namespace) + checkpoint["id"], {
            "namespace": namespace,
            "id": checkpoint["id"],
            "parent": parent_id,
            "run": run_of(metadata),
            "checkpoint": self.values.pack({**checkpoint, "channel_values": {}}),
            "channels": references,
            "metadata": self.values.pack(metadata),
        }

    def put_writes(self, namespace: str, id: str, writes: Sequence[tuple[str, Any]], task: str, path: str) -> None:
        saved = [
            [WRITES_IDX_MAP.get(channel, index), channel, self.values.save(value, channel, is_passing=True)]
            for index, (channel, value) in enumerate(writes)
        ]
        value = {"task": task, "path": path, "writes": list({write[0]: write for write in saved}.values())}
        self.add(self._writes(namespace, id) + key_part(task), value, on_conflict=self._merged_writes)

    def add(self, key: str, value: Any, **options: Any) -> None:
        """Has `commit` store a record."""
        self._records.append(self._put(key, value, **options))

    def commit(self) -> None:
        """Stores the records together with the new values that they refer to."""
        cache, values, references = self._cache, self.values, self.values.references
        absent = {"expected_version": 0} if self._is_guarded else {}
        writes = [*(self._put(name, item, **absent) for name, item in values.unsaved.items()), *self._records]
        if self._is_guarded:
            copies = [Put(**item) for item in references.copies.take()]
            # A copy has a value and a text, and is shown as a message too.
            self._size += sum(3 * len(to_json(copy.value)) for copy in copies)
            if len(copies) + len(writes) > _MOST_WRITES or self._size > _MOST_CHARACTERS:
                self.require_unguarded()
            guard = Guard.unchecked(session_id=self.session_id, kinds=KINDS, after=cache.cursor)
            whole = [guard, *copies, *self._deferred, *writes]
            cache.follow(whole, self.store.run(Commit.unchecked(writes=whole)))
            cache.names |= references.made
        else:
            self.write(writes)
        cache.keep_lists(values.lists)

    def write(self, writes: Sequence[Write]) -> None:
        """Commits them no later than the call's records, and no sooner than the copies that they name."""
        if self._is_guarded:
            self._deferred += writes
        elif writes:
            self._cache.is_behind = True
            self.values.references.copies.commit()
            self._cache.names |= self.values.references.made
            self.store.commit(writes)

    def require_unguarded(self) -> None:
        """For work that takes several commits. A guarded call has written nothing yet, and is made again."""
        if self._is_guarded:
            raise VersionConflict("This call needs several commits.")

    def _put(self, key: str, value: Any, **options: Any) -> Put:
        """A record is made here as shallow JSON, so only its text needs a check: the graph chooses the names in it."""
        text = check_text(to_json(value), "A checkpoint's record")
        self._size += len(text)
        return Put.unchecked(**self.item(check_name(key, "key"), json.loads(text), CONTEXT, **options))

    def delta_history(self, record: Memory | None, channels: Sequence[str]) -> dict[str, DeltaChannelHistory]:
        histories: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
        for ancestor, wanted in self._ancestors(record, channels):
            for write in reversed(self.writes(ancestor, wanted)):
                histories[write[1]]["writes"].append(write)
            for channel in wanted & ancestor.value["channels"].keys():
                histories[channel]["seed"] = self.values.load(ancestor.value["channels"][channel])
        for history in histories.values():
            history["writes"].reverse()
        return histories

    def copy_to(self, target: "Thread") -> None:
        # Checkpoints are read first and written last, so that whatever one needs is there before it.
        listed = [(kind, list(self.records(self.prefix(kind)))) for kind in _KINDS]
        keyed = [(copy_key(target.session_id, name), record) for name, record in self._copies(PART, FACT, MESSAGE)]
        for kind, originals in reversed(listed):
            keyed += [(target.prefix(kind) + record.key.split("/", 2)[2], record) for record in reversed(originals)]
        target.store.put_many(target.item(key, record.value, record.context, text=record.text) for key, record in keyed)

    def everything(self) -> list[Memory]:
        """All that deleting the thread removes. Copies of facts stay, because erasing a fact finds only live copies."""
        own = [record for kind in _KINDS for record in self.records(self.prefix(kind))]
        return own + [record for _, record in self._copies(MESSAGE, PART)]

    def outdated(self) -> list[Memory]:
        """All but each namespace's latest checkpoint, and those that it is rebuilt from."""
        stored = list(self.checkpoints())
        latest = {record.value["namespace"]: record for record in reversed(stored)}.values()
        kept = {record.id for record in latest} | self._needed(latest, stored)
        return self._with_writes(record for record in stored if record.id not in kept)

    def written_by(self, runs: set[str]) -> list[Memory]:
        stored = list(self.checkpoints())
        theirs = [record for record in stored if record.value["run"] in runs]
        needed = self._needed((record for record in stored if record.value["run"] not in runs), stored)
        for record in theirs:
            if record.id in needed:
                raise InvalidInput(
                    f"Later checkpoints of the thread {brief(self.session_id)} rebuild a DeltaChannel from the run "
                    f"{brief(record.value['run'])}. Delete the later runs with it."
                )
        return self._with_writes(theirs)

    def _needed(self, staying: Iterable[Memory], stored: list[Memory]) -> set[str]:
        """The ids of the ancestors without which a delta channel would silently come back short."""
        deltas = {channel for record in stored for channel in delta_channels(self.metadata(record))}
        walked: set[tuple[str, str]] = set()
        for record in staying if deltas else ():
            for channel in (deltas & self._versions(record).keys()) - record.value["channels"].keys():
                for ancestor, _ in self._ancestors(record, [channel]):
                    if (ancestor.id, channel) in walked:
                        break
                    walked.add((ancestor.id, channel))
        return {id for id, _ in walked}

    def _ancestors(self, record: Memory | None, channels: Iterable[str]) -> Iterator[tuple[Memory, set[str]]]:
        """Each ancestor, nearest first, with the channels for which no nearer one has a value."""
        wanted = set(channels)
        while wanted and record and record.value["parent"]:
            if record := self.find(record.value["namespace"], record.value["parent"]):
                yield record, wanted
                wanted = wanted - record.value["channels"].keys()

    def _with_writes(self, checkpoints: Iterable[Memory]) -> list[Memory]:
        # Values stay, since a run may be about to refer to them. Deleting one would free nothing.
        return [each for record in checkpoints for each in (record, *self._tasks(record))]

    def _versions(self, record: Memory) -> Any:
        return self.values.unpack(record.value["checkpoint"])["channel_versions"]

    def _tasks(self, record: Memory) -> Iterator[Memory]:
        namespace = record.value["namespace"]
        every, own = f"{self.prefix('writes')}{key_part(namespace)}/", self._writes(namespace, record.value["id"])
        # The latest checkpoint's writes are last in their namespace, so to read them is to know all later ones too.
        if self._cache.cursor and record == self.find(namespace, None):
            self._cache.read_back(self, every, own)
        return self._cache.under(own) if self._cache.has_all(every, own) else self.records(own)

    def _copies(self, *kinds: str) -> list[tuple[str, Memory]]:
        return [named for kind in kinds for named in self.values.references.copies.stored(kind)]

    def _merged_writes(self, current: Memory, incoming: dict[str, Any]) -> dict[str, Any]:
        """A repeated write is ignored, but an error, interrupt or resume (a negative index) replaces the last."""
        if current.context.get("session_id") != self.session_id:
            return incoming
        stored = {write[0]: write for write in current.value["writes"]}
        stored |= {write[0]: write for write in incoming["writes"] if write[0] < 0 or write[0] not in stored}
        return {**incoming, "path": incoming["path"] or current.value["path"], "writes": list(stored.values())}

    def _checkpoints(self, namespace: str) -> str:
        return f"{checkpoints_of(self.session_id)}{key_part(namespace)}/"

    def _writes(self, namespace: str, id: str) -> str:
        return f"{self.prefix('writes')}{key_part(namespace)}/{key_part(id)}/"


def run_of(metadata: Mapping[str, Any]) -> str | None:
    return None if metadata.get("run_id") is None else str(metadata["run_id"])
