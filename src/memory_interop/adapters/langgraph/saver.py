"""LangGraph's checkpointer."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self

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

from ...model.checks import brief, check_name, check_names, optional_name
from ...model.errors import InvalidInput
from ...model.results import Memory
from ...store.stores import MemoryStore
from ...store.views import delete_all, in_run, in_space, unrecorded
from ..common.spaces import USER_SPACE, SpaceTemplate, id_text
from ..common.state import records, spaces_holding
from .readable import show_checkpoint, show_copy, shown
from .references import Names
from .serializer import DataSerializer
from .thread import CHECKPOINTS, Thread, checkpoints_of

_RUNNING_THREADS = 4096


class _OwnedId(str):
    """A thread's id that knows its user: LangGraph copies nothing else into the config of a subgraph's state."""

    user: object = None

    @classmethod
    def of(cls, id: str, user: object) -> Self:
        owned = cls(id)
        owned.user = user
        return owned

    def __str__(self) -> str:
        return self


class Saver(BaseCheckpointSaver[int]):
    def __init__(
        self,
        store: MemoryStore,
        space_key: str | None,
        space: str,
        agent_id: str,
        expose: Iterable[str] | bool | None,
        serde: SerializerProtocol | None,
    ) -> None:
        super().__init__(serde=serde or DataSerializer())
        self._store = store
        self._names = functools.lru_cache(_RUNNING_THREADS)(lambda space, thread_id: Names())
        self._space_key = optional_name(space_key, "space_key")
        self._template = SpaceTemplate(space)
        self._agent_id = check_name(agent_id, "agent_id")
        if space_key is None:
            if space != USER_SPACE:
                raise InvalidInput("A space template needs space_key. For one fixed space, use adapter.space(name).")
            store.require_space()
        if expose is None:
            expose = not isinstance(serde, EncryptedSerializer)
        self._exposed = None if expose is True else check_names(expose or (), "expose")

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread = self._thread(config)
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
        fitting = (
            self._tuple(config, thread, record)
            for thread, record in self._candidates(config, last)
            if (last is None or record.value["id"] < last) and _fits(thread, record, filter)
        )
        yield from islice(fitting, None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread, (namespace, parent_id) = self._thread(config), _place(config)
        parent = thread.find(namespace, parent_id) if parent_id else None
        metadata = get_checkpoint_metadata(config, metadata)
        references = thread.references(parent, checkpoint, new_versions)
        record = thread.record_of(namespace, parent_id, checkpoint, references, metadata)
        if not namespace:
            # First, because the next step shows only what it adds to this checkpoint.
            show_checkpoint(thread, parent, checkpoint, references, metadata, self._exposed)
        thread.commit(*record)
        return self._config(config, thread, namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        namespace, id = _place(config)
        self._thread(config).put_writes(namespace, check_name(id, "checkpoint_id"), writes, task_id, task_path)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        thread = self._thread(config)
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
        threads = [
            self._open(store, id)
            for store in (self._stores_holding(CHECKPOINTS) if runs else ())
            for id in {
                r.context["session_id"]
                for r in records(store, self._agent_id, CHECKPOINTS)
                if _is_in_its_thread(r) and r.value["run"] in runs
            }
        ]
        for thread, written in [(thread, thread.written_by(runs)) for thread in threads]:
            delete_all(thread.store, written + shown(thread, runs))
            if latest := thread.find("", None):
                checkpoint, metadata = thread.checkpoint(latest), thread.metadata(latest)
                show_checkpoint(thread, None, checkpoint, latest.value["channels"], metadata, self._exposed)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        if source := self._located(source_thread_id):
            target = self._open(
                in_space(self._store, source.store.require_space()), id_text(target_thread_id, "thread_id")
            )
            source.copy_to(target)
            show_copy(source, target)

    def get_next_version(self, current: Any, channel: None) -> Any:
        """Whole numbers, since a version names no value here. A thread copied from another saver keeps its text."""
        if isinstance(current, str):
            return f"{int(current.partition('.')[0]) + 1:032}"
        return super().get_next_version(current, channel)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        listing = self.list(config, filter=filter, before=before, limit=limit)
        while found := await asyncio.to_thread(lambda: next(listing, None)):
            yield found

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    def _candidates(self, config: RunnableConfig, before: str | None) -> Iterator[tuple[Thread, Memory]]:
        """The checkpoints that a config covers, newest first."""
        asked = config.get("configurable", {})
        namespace, id = asked.get("checkpoint_ns"), _place(config)[1]
        if asked.get("thread_id") is not None and namespace is not None:
            thread = self._thread(config)
            found = [thread.find(namespace, id)] if id else thread.checkpoints(namespace, before)
            yield from ((thread, record) for record in found if record)
            return
        store = self._store_for(config)
        every = asked.get("thread_id") is None
        stored = records(store, self._agent_id, CHECKPOINTS) if every else self._thread(config).checkpoints()
        for record in sorted(filter(_is_in_its_thread, stored), key=lambda r: r.value["id"], reverse=True):
            if namespace in (None, record.value["namespace"]) and id in (None, record.value["id"]):
                yield self._open(store, record.context["session_id"]), record

    def _tuple(self, config: RunnableConfig, thread: Thread, record: Memory) -> CheckpointTuple:
        namespace, parent = record.value["namespace"], record.value["parent"]
        return CheckpointTuple(
            self._config(config, thread, namespace, record.value["id"]),
            thread.checkpoint(record),
            thread.metadata(record),
            self._config(config, thread, namespace, parent) if parent else None,
            thread.writes(record),
        )

    def _config(self, asked: RunnableConfig, thread: Thread, namespace: str, id: str) -> RunnableConfig:
        place: dict[str, Any] = {"thread_id": thread.id, "checkpoint_ns": namespace, "checkpoint_id": id}
        if self._space_key:
            user = self._user(asked)
            place |= {"thread_id": _OwnedId.of(thread.id, user), self._space_key: user}
        return {"configurable": place}

    def _user(self, config: RunnableConfig) -> object:
        asked = config.get("configurable", {})
        user = asked.get(self._space_key or "", getattr(asked.get("thread_id"), "user", None))
        if user is None:
            raise InvalidInput(
                f"This checkpointer keeps each user apart, and the config names none. "
                f"Add it: {{'configurable': {{'thread_id': ..., {self._space_key!r}: ...}}}}."
            )
        return user

    def _store_for(self, config: RunnableConfig) -> MemoryStore:
        return self._template.view(self._store, user_id=self._user(config)) if self._space_key else self._store

    def _thread(self, config: RunnableConfig) -> Thread:
        id = id_text(config.get("configurable", {}).get("thread_id"), "thread_id")
        return self._open(self._store_for(config), id)

    def _open(self, store: MemoryStore, id: str) -> Thread:
        view = unrecorded(in_run(store, self._agent_id, id))
        return Thread(view, self._agent_id, id, self.serde, self._names(store.require_space(), id))

    def _located(self, thread_id: str) -> Thread | None:
        """For the calls in which LangGraph passes no config."""
        if self._space_key and isinstance(thread_id, _OwnedId):
            return self._thread({"configurable": {"thread_id": thread_id}})
        id = id_text(thread_id, "thread_id")
        stores = self._stores_holding(checkpoints_of(id))
        if len(stores) > 1:
            raise InvalidInput(
                f"{len(stores)} users have a thread {brief(id)}. Name one: adapter.space(name).checkpointer()."
            )
        return self._open(stores[0], id) if stores else None

    def _stores_holding(self, prefix: str) -> Sequence[MemoryStore]:
        if self._space_key is None:
            return [self._store]
        return [self._store.space(name) for name in spaces_holding(self._store, self._template, self._agent_id, prefix)]


def _place(config: RunnableConfig) -> tuple[str, str | None]:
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
