"""LangGraph's checkpointer."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from ...model.checks import brief, check_name, check_names
from ...model.errors import InvalidInput
from ...model.results import Memory
from ...store.stores import MemoryStore
from ...store.views import delete_all, in_run, in_space, unrecorded
from ..common.caches import Room
from ..common.concurrency import threaded
from ..common.runs import Users
from ..common.spaces import id_text
from ..common.state import records, stores_holding
from .calls import Calls
from .readable import show_checkpoint, show_copy
from .references import shown
from .serializer import DataSerializer
from .thread import CHECKPOINTS, Place, Thread, checkpoints_of

_RUNNING_THREADS = 4096


class _OwnedId(str):
    """A thread's id that knows its user: LangGraph copies nothing else into the config of a subgraph's state."""

    user: object = None

    def __str__(self) -> str:
        return self


class Saver(BaseCheckpointSaver[int]):
    def __init__(
        self,
        store: MemoryStore,
        users: Users,
        agent_id: str,
        expose: Iterable[str] | bool | None,
        serde: SerializerProtocol | None,
    ) -> None:
        super().__init__(serde=serde or DataSerializer())
        self.store = store
        self.users = users
        room = Room()
        self._calls_of = functools.lru_cache(_RUNNING_THREADS)(
            lambda space, id: Calls(unrecorded(in_run(in_space(store, space), agent_id, id)), agent_id, id, room)
        )
        self._agent_id = check_name(agent_id, "agent_id")
        if users.key is None:
            store.require_space()
        if expose is None:
            expose = not isinstance(serde, EncryptedSerializer)
        self.exposed = None if expose is True else check_names(expose or (), "expose")

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._calls(config).reading(self.serde) as thread:
            record = thread.find(*_place(config))
            found = self._tuple(config, thread, record) if record else None
            if not _place(config)[0]:
                thread.values.references.start_run()
            return found

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        config, last = config or {}, _place(before or {})[1]
        earlier = (each for each in self._candidates(config, last) if last is None or each[1].value["id"] < last)
        fitting = (self._tuple(config, thread, record) for thread, record in earlier if _fits(thread, record, filter))
        yield from islice(fitting, None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        (namespace, parent_id), metadata = _place(config), get_checkpoint_metadata(config, metadata)

        def save(thread: Thread) -> None:
            parent = thread.find(namespace, parent_id) if parent_id else None
            references = thread.references(parent, checkpoint, new_versions)
            record = thread.record_of(_place(config), checkpoint, references, metadata)
            if not namespace:
                # Not after the commit: the next step exposes only what it adds to this one, so a failure would lose it.
                show_checkpoint(thread, parent, checkpoint, references, metadata, self.exposed)
            thread.add(*record)

        self._calls(config).write(self.serde, save)
        return self._config(config, _thread_id(config), namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        namespace, id = _place(config)[0], check_name(_place(config)[1], "checkpoint_id")
        self._calls(config).write(
            self.serde, lambda thread: thread.put_writes(namespace, id, writes, task_id, task_path), is_repeatable=True
        )

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        with self._calls(config).reading(self.serde) as thread:
            return thread.delta_history(thread.find(*_place(config)), channels)

    def delete_thread(self, thread_id: str) -> None:
        self.prune([thread_id], strategy="delete")

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            raise InvalidInput(f"strategy must be 'keep_latest' or 'delete', not {brief(strategy)}.")
        for thread in [thread for id in _listed(thread_ids) if (thread := self._located(id))]:
            delete_all(thread.store, thread.everything() + shown(thread) if strategy == "delete" else thread.outdated())

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        runs = set(map(str, _listed(run_ids)))
        threads = []
        for store in self._stores_holding(CHECKPOINTS) if runs else ():
            stored = filter(_is_in_its_thread, records(store, self._agent_id, CHECKPOINTS))
            ids = {record.context["session_id"] for record in stored if record.value["run"] in runs}
            threads += [self._open(store, id) for id in ids]
        for thread, written in [(thread, thread.written_by(runs)) for thread in threads]:
            delete_all(thread.store, written + [m for m in shown(thread) if m.context.get("run_id") in runs])
            left = self._open(thread.store, thread.session_id)  # without what was read of those that went
            if latest := left.find("", None):
                checkpoint, metadata = left.checkpoint(latest), left.metadata(latest)
                show_checkpoint(left, None, checkpoint, latest.value["channels"], metadata, self.exposed)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        if source := self._located(source_thread_id):
            store = in_space(self.store, source.store.require_space())
            target = self._open(store, id_text(target_thread_id, "thread_id"))
            source.copy_to(target)
            show_copy(source, target)

    def get_next_version(self, current: Any, channel: None) -> Any:
        """Whole numbers, since values are not stored by version. A thread from another saver keeps text versions."""
        if isinstance(current, str):
            return f"{int(current.partition('.')[0]) + 1:032}"
        return super().get_next_version(current, channel)

    aget_tuple = threaded(get_tuple)
    aput = threaded(put)
    aput_writes = threaded(put_writes)
    aget_delta_channel_history = threaded(get_delta_channel_history)
    adelete_thread = threaded(delete_thread)
    aprune = threaded(prune)
    adelete_for_runs = threaded(delete_for_runs)
    acopy_thread = threaded(copy_thread)

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        listing = self.list(config, **options)
        while found := await asyncio.to_thread(lambda: next(listing, None)):
            yield found

    def _candidates(self, config: RunnableConfig, before: str | None) -> Iterator[tuple[Thread, Memory]]:
        """The checkpoints that a config covers, newest first."""
        asked = config.get("configurable", {})
        namespace, id = asked.get("checkpoint_ns"), _place(config)[1]
        if asked.get("thread_id") is not None and namespace is not None:
            thread = self._thread(config)
            found = [thread.find(namespace, id)] if id else thread.checkpoints(namespace, before)
            yield from ((thread, record) for record in found if record)
            return
        store = self.store_for(config)
        every = asked.get("thread_id") is None
        stored = records(store, self._agent_id, CHECKPOINTS) if every else self._thread(config).checkpoints()
        for record in sorted(filter(_is_in_its_thread, stored), key=lambda r: r.value["id"], reverse=True):
            if namespace in (None, record.value["namespace"]) and id in (None, record.value["id"]):
                yield self._open(store, record.context["session_id"]), record

    def _tuple(self, config: RunnableConfig, thread: Thread, record: Memory) -> CheckpointTuple:
        namespace, parent = record.value["namespace"], record.value["parent"]
        return CheckpointTuple(
            self._config(config, thread.session_id, namespace, record.value["id"]),
            thread.checkpoint(record),
            thread.metadata(record),
            self._config(config, thread.session_id, namespace, parent) if parent else None,
            thread.writes(record),
        )

    def _config(self, asked: RunnableConfig, thread_id: str, namespace: str, id: str) -> RunnableConfig:
        place: dict[str, Any] = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": id}
        if self.users.key:
            owned = _OwnedId(thread_id)
            owned.user = self._user(asked)
            place |= {"thread_id": owned, self.users.key: owned.user}
        return {"configurable": place}

    def _user(self, config: RunnableConfig) -> object:
        asked = config.get("configurable", {})
        user = asked.get(self.users.key or "", getattr(asked.get("thread_id"), "user", None))
        if user is None:
            raise InvalidInput(
                f"This checkpointer keeps each user apart, and the config names none. "
                f"Add it: {{'configurable': {{'thread_id': ..., {self.users.key!r}: ...}}}}."
            )
        return user

    def store_for(self, config: RunnableConfig) -> MemoryStore:
        return self.users.template.view(self.store, user_id=self._user(config)) if self.users.key else self.store

    def _thread(self, config: RunnableConfig) -> Thread:
        return self._calls(config).uncached(self.serde)

    def _calls(self, config: RunnableConfig) -> Calls:
        id = _thread_id(config)
        return self._calls_of(self.store_for(config).require_space(), id)

    def _open(self, store: MemoryStore, id: str) -> Thread:
        return self._calls_of(store.require_space(), id).uncached(self.serde)

    def _located(self, thread_id: str) -> Thread | None:
        """For the calls in which LangGraph passes no config."""
        if self.users.key and isinstance(thread_id, _OwnedId):
            return self._thread({"configurable": {"thread_id": thread_id}})
        id = id_text(thread_id, "thread_id")
        stores = self._stores_holding(checkpoints_of(id))
        if len(stores) > 1:
            raise InvalidInput(
                f"{len(stores)} users have a thread {brief(id)}. Name one: adapter.space(name).checkpointer()."
            )
        return self._open(stores[0], id) if stores else None

    def _stores_holding(self, prefix: str) -> Sequence[MemoryStore]:
        if self.users.key is None:
            return [self.store]
        return stores_holding(self.store, self.users.template, self._agent_id, prefix)


def _thread_id(config: RunnableConfig) -> str:
    return id_text(config.get("configurable", {}).get("thread_id"), "thread_id")


def _place(config: RunnableConfig) -> Place:
    asked = config.get("configurable", {})
    return asked.get("checkpoint_ns") or "", str(asked["checkpoint_id"]) if asked.get("checkpoint_id") else None


def _is_in_its_thread(record: Memory) -> bool:
    session = record.context.get("session_id")
    return isinstance(session, str) and record.key.startswith(checkpoints_of(session))


def _fits(thread: Thread, record: Memory, filter: Mapping[str, Any] | None) -> bool:
    metadata = thread.metadata(record) if filter else {}
    return all(metadata.get(name) == value for name, value in (filter or {}).items())


def _listed(ids: Sequence[str]) -> Sequence[str]:
    return [ids] if isinstance(ids, str) else ids
