"""LlamaIndex's `AsyncDBChatStore`. It sees each message at once, where a block is sent only the overflow."""

import functools
import os
from collections.abc import Callable
from typing import Any, Self

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.storage.chat_store.base_db import AsyncDBChatStore, MessageStatus

from ...model.checks import check_count, check_name
from ...model.records import digest_value
from ...model.results import Page
from ...store.stores import MemoryStore
from ...store.views import delete_all, unrecorded
from ..common.concurrency import threaded
from ..common.native import written_through
from ..common.transcript import OPEN_SESSIONS, Entry, Transcript
from .codec import CODEC, without_memory_blocks

_ACTIVE = MessageStatus.ACTIVE


class ChatStore(AsyncDBChatStore):
    """A transcript for each key. Separate records list the archived messages, so that archiving rewrites none."""

    _store: MemoryStore  # private, so that pydantic neither validates nor dumps them
    _agent_id: str
    _transcript: Callable[[str], Transcript[ChatMessage]]

    def __init__(self, store: MemoryStore, agent_id: str) -> None:
        super().__init__()
        store.require_space()
        self._store, self._agent_id = store, check_name(agent_id, "agent_id")
        self._transcript = functools.lru_cache(OPEN_SESSIONS)(lambda key: Transcript(store, key, CODEC, agent_id))

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self

    @property
    def store(self) -> MemoryStore:
        return self._store

    @threaded
    def get_messages(
        self, key: str, status: MessageStatus | None = _ACTIVE, limit: int | None = None, offset: int | None = None
    ) -> list[ChatMessage]:
        entries = self._entries(key, status)[check_count(offset or 0, "offset") :]
        entries = entries[: None if limit is None else check_count(limit, "limit")]
        shown = [entry.memory for entry in entries]
        self._transcript(key).store.record_read("query", shown, {"context.session_id": key})
        return [entry.item for entry in entries]

    @threaded
    def count_messages(self, key: str, status: MessageStatus | None = _ACTIVE) -> int:
        return len(self._entries(key, status))

    async def add_message(self, key: str, message: ChatMessage, status: MessageStatus = _ACTIVE) -> None:
        await self.add_messages(key, [message], status)

    @threaded
    def add_messages(self, key: str, messages: list[ChatMessage], status: MessageStatus = _ACTIVE) -> None:
        added = list(filter(None, map(without_memory_blocks, messages)))
        self._transcript(key).append(added)
        if added and status == MessageStatus.ARCHIVED:
            self._archive(key, slice(-len(added), None))

    @threaded
    def set_messages(self, key: str, messages: list[ChatMessage], status: MessageStatus = _ACTIVE) -> None:
        self._transcript(key).replace(filter(None, map(without_memory_blocks, messages)))
        if status == MessageStatus.ARCHIVED:
            self._archive(key, slice(None))
        else:
            delete_all(self._store, self._archive_records(key))

    @threaded
    def delete_message(self, key: str, idx: int) -> ChatMessage | None:
        return next(iter(self._delete(key, None, slice(idx, idx + 1 or None))), None)

    @threaded
    def delete_messages(self, key: str, status: MessageStatus | None = None) -> None:
        self._delete(key, status, slice(None))

    @threaded
    def delete_oldest_messages(self, key: str, n: int) -> list[ChatMessage]:
        return self._delete(key, _ACTIVE, slice(check_count(n, "n")))

    @threaded
    def archive_oldest_messages(self, key: str, n: int) -> list[ChatMessage]:
        return self._archive(key, slice(check_count(n, "n")))

    async def get_keys(self) -> list[str]:
        own = {**written_through(self._store), "context.session_id": {"$exists": True}}
        memories = await unrecorded(self._store).aio.query(own, agent_ids=[self._agent_id], kinds=["episodic"])
        return list(dict.fromkeys(memory.context["session_id"] for memory in memories))

    def _entries(self, key: str, status: MessageStatus | None) -> list[Entry[ChatMessage]]:
        entries = self._transcript(key).entries(shown=False)
        if status is None:
            return entries
        archived = {id for record in self._archive_records(key) for id in record.value}
        return [e for e in self._transcript(key).paired(entries) if (e.memory.id in archived) == (status != _ACTIVE)]

    def _delete(self, key: str, status: MessageStatus | None, which: slice) -> list[ChatMessage]:
        entries = self._entries(key, status)[which]
        self._transcript(key).remove(entry.memory for entry in entries)
        return [entry.item for entry in entries]

    def _archive(self, key: str, which: slice) -> list[ChatMessage]:
        if entries := self._entries(key, _ACTIVE)[which]:
            ids, name = [entry.memory.id for entry in entries], _archive_prefix(key) + os.urandom(8).hex()
            self._store.put(self._agent_id, name, ids, {"session_id": key}, kind="state")
        return [entry.item for entry in entries]

    def _archive_records(self, key: str) -> Page:
        return self._store.query({"key_prefix": _archive_prefix(key)}, agent_ids=[self._agent_id], kinds=["state"])


def _archive_prefix(session_id: str) -> str:
    return f"llamaindex/archived/{digest_value(session_id)}/"
