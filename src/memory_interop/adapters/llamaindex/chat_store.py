"""LlamaIndex's `AsyncDBChatStore`. It sees each message at once, where a block is sent only the overflow."""

import asyncio
import functools
import os
from collections.abc import Callable
from itertools import starmap
from typing import Any, Self

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.storage.chat_store.base_db import AsyncDBChatStore, MessageStatus

from ...model.checks import check_count, check_name
from ...model.results import Page
from ...store.stores import MemoryStore
from ...store.views import delete_all, in_run, unrecorded
from ..common.native import digest, written_through
from ..common.pairs import paired
from ..common.transcript import OPEN_SESSIONS, Entry, Transcript
from .codec import CODEC, without_memory_blocks


class ChatStore(AsyncDBChatStore):
    _store: MemoryStore
    _agent_id: str
    _session: Callable[[str], "_Session"]

    def __init__(self, store: MemoryStore, agent_id: str) -> None:
        super().__init__()
        store.require_space()
        self._store, self._agent_id = store, check_name(agent_id, "agent_id")
        self._session = functools.lru_cache(OPEN_SESSIONS)(functools.partial(_Session, store, agent_id))

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self

    async def get_messages(
        self,
        key: str,
        status: MessageStatus | None = MessageStatus.ACTIVE,
        limit: int | None = None,
        offset: int | None = None,
    ) -> list[ChatMessage]:
        entries = (await asyncio.to_thread(self._session(key).entries, status))[check_count(offset or 0, "offset") :]
        entries = entries[: None if limit is None else check_count(limit, "limit")]
        shown = [entry.memory for entry in entries]
        await asyncio.to_thread(
            in_run(self._store, self._agent_id, key).record_read, "query", shown, {"context.session_id": key}
        )
        return [entry.item for entry in entries]

    async def count_messages(self, key: str, status: MessageStatus | None = MessageStatus.ACTIVE) -> int:
        return len(await asyncio.to_thread(self._session(key).entries, status))

    async def add_message(self, key: str, message: ChatMessage, status: MessageStatus = MessageStatus.ACTIVE) -> None:
        await self.add_messages(key, [message], status)

    async def add_messages(
        self, key: str, messages: list[ChatMessage], status: MessageStatus = MessageStatus.ACTIVE
    ) -> None:
        await asyncio.to_thread(self._session(key).add, messages, status)

    async def set_messages(
        self, key: str, messages: list[ChatMessage], status: MessageStatus = MessageStatus.ACTIVE
    ) -> None:
        await asyncio.to_thread(self._session(key).set, messages, status)

    async def delete_message(self, key: str, idx: int) -> ChatMessage | None:
        deleted = await asyncio.to_thread(self._session(key).delete, None, slice(idx, idx + 1 or None))
        return deleted[0] if deleted else None

    async def delete_messages(self, key: str, status: MessageStatus | None = None) -> None:
        await asyncio.to_thread(self._session(key).delete, status, slice(None))

    async def delete_oldest_messages(self, key: str, n: int) -> list[ChatMessage]:
        return await asyncio.to_thread(self._session(key).delete, MessageStatus.ACTIVE, slice(check_count(n, "n")))

    async def archive_oldest_messages(self, key: str, n: int) -> list[ChatMessage]:
        return await asyncio.to_thread(self._session(key).archive, slice(check_count(n, "n")))

    async def get_keys(self) -> list[str]:
        own = {**written_through(self._store), "context.session_id": {"$exists": True}}
        memories = await unrecorded(self._store).aio.query(own, agent_ids=[self._agent_id], kinds=["episodic"])
        return list(dict.fromkeys(memory.context["session_id"] for memory in memories))


class _Session:
    """A transcript, and notes that list its archived messages, so that archiving rewrites none of them."""

    def __init__(self, store: MemoryStore, agent_id: str, session_id: str) -> None:
        self._store = store
        self._transcript = Transcript(store, session_id, CODEC, agent_id)
        self._agent_id = agent_id
        self._notes = f"llamaindex/archived/{digest(session_id)}/"

    def entries(self, status: MessageStatus | None) -> list[Entry[ChatMessage]]:
        entries = self._transcript.entries(shown=False)
        if status is None:
            return entries
        entries = list(starmap(Entry, paired(entries, self._store, CODEC.from_memory)))
        archived = {id for note in self._archive_notes() for id in note.value}
        return [entry for entry in entries if (entry.memory.id in archived) == (status == MessageStatus.ARCHIVED)]

    def add(self, messages: list[ChatMessage], status: MessageStatus) -> None:
        added = list(filter(None, map(without_memory_blocks, messages)))
        self._transcript.append(added)
        if added and status == MessageStatus.ARCHIVED:
            self.archive(slice(-len(added), None))

    def set(self, messages: list[ChatMessage], status: MessageStatus) -> None:
        self._transcript.replace(filter(None, map(without_memory_blocks, messages)))
        if status == MessageStatus.ARCHIVED:
            self.archive(slice(None))
        else:
            delete_all(self._store, self._archive_notes())

    def delete(self, status: MessageStatus | None, which: slice) -> list[ChatMessage]:
        entries = self.entries(status)[which]
        self._transcript.remove(entry.memory for entry in entries)
        return [entry.item for entry in entries]

    def archive(self, which: slice) -> list[ChatMessage]:
        if entries := self.entries(MessageStatus.ACTIVE)[which]:
            ids, context = [entry.memory.id for entry in entries], {"session_id": self._transcript.session_id}
            self._store.put(self._agent_id, self._notes + os.urandom(8).hex(), ids, context, kind="state")
        return [entry.item for entry in entries]

    def _archive_notes(self) -> Page:
        return self._store.query({"key_prefix": self._notes}, agent_ids=[self._agent_id], kinds=["state"])
