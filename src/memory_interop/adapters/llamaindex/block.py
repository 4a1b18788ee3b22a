"""LlamaIndex's `BaseMemoryBlock`."""

import asyncio
from contextlib import suppress
from typing import Any, Self

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import BaseMemoryBlock

from ...model.errors import InvalidInput
from ...model.records import digest_value
from ...store.stores import MemoryStore
from ...store.views import framework_of
from ..common.concurrency import threaded
from ..common.native import first_framework
from ..common.recall import is_recall
from ..common.revisions import latest_messages
from ..common.turns import Notes, Turns, overlap, spoken_only
from .codec import to_message, without_memory_blocks


class RecallBlock(BaseMemoryBlock[str]):
    _store: MemoryStore
    _turns: Turns
    _head: int | None = None
    _seen: tuple[str, list[str]] = ("", [])  # the last session, and digests of its history as it was last shown

    def __init__(self, store: MemoryStore, agent_id: str, name: str, max_tokens: int, profile_tokens: int) -> None:
        super().__init__(name=name, description="What this and other agents have stored about the question.")
        store.require_space()
        self._store = store
        self._turns = Turns(agent_id, {"max_tokens": max_tokens, "profile_tokens": profile_tokens})

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self.model_copy()

    @property
    def store(self) -> MemoryStore:
        return self._store

    @threaded
    def _aget(self, messages: list[ChatMessage] | None = None, **block_kwargs: Any) -> str:
        return str(self.notes(messages, block_kwargs.get("session_id")).recalled)

    @threaded
    def _aput(self, messages: list[ChatMessage]) -> None:
        if messages:
            self._capture(_plain(messages), messages[0].additional_kwargs.get("session_id") or "default", False)

    def notes(self, messages: list[ChatMessage] | None, session_id: str | None) -> Notes:
        history = _plain(messages or [])
        if len(history) > 1 and history[-1] == history[-2] and history[-1]["role"] == "user":
            history = history[:-1]  # after a tool's result, an agent shows its blocks the prompt again
        if session_id:
            # Only answered turns: a trailing user message may or may not be in the history yet.
            replies = [place for place, message in enumerate(history, 1) if message["role"] == "assistant"]
            self._capture(history[: max(replies, default=0)], session_id, True)
        # An agent asks again at each step with the same history, and after its reply. Neither is a new turn.
        head, said = self._store.head(), spoken_only(history)
        again, self._head = head == self._head or (bool(history) and history[-1]["role"] != "user"), head
        return self._turns.notes(self._store, session_id, said, again=again)

    def _capture(self, history: list[dict[str, Any]], session_id: str, is_latest: bool) -> None:
        """`history` is a window on the conversation: the latest one, or what has overflowed."""
        said = spoken_only(history)
        now, seen = list(map(digest_value, said)), self._seen[1] if self._seen[0] == session_id else []
        known = overlap(seen, now)
        if said and (is_latest or not set(now) <= set(seen)) and known < len(said):
            self._store_new(said, known, session_id, 2 * len(history))
        if is_latest:
            self._seen = session_id, now

    def _store_new(self, said: list[dict[str, Any]], known: int, session_id: str, window: int) -> None:
        # Our chat store keeps each message natively, and before its first it shows only what others said.
        stored, own = latest_messages(self._store, session_id, limit=window), framework_of(self._store)
        theirs = {memory.text for memory in stored if first_framework(memory) != own}
        by_chat_store = any(first_framework(m) == own and "native" in m.context for m in stored)
        if by_chat_store or all(message["content"] in theirs for message in said):
            return
        if known:
            self._turns.save(self._store, session_id, said[known:])
            return
        # If the store cannot tell new messages from resent ones, they are resent: the history predates this block.
        with suppress(InvalidInput):
            self._store.add_messages(said, session_id=session_id, agent_id=self._turns.agent_id)


class ProfileBlock(BaseMemoryBlock[list[ChatMessage]]):
    """A block that gives messages is put before the history, where the profile belongs."""

    _recall: RecallBlock

    def __init__(self, recall: RecallBlock) -> None:
        super().__init__(name="profile", description="What lasts of what the user has said.")
        self._recall = recall

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self.model_copy()

    async def _aget(self, messages: list[ChatMessage] | None = None, **block_kwargs: Any) -> list[ChatMessage]:
        notes = await asyncio.to_thread(self._recall.notes, messages, block_kwargs.get("session_id"))
        return [ChatMessage(role="user", content=str(notes.profile))] if notes.profile and messages else []

    async def _aput(self, messages: list[ChatMessage]) -> None:
        """The recall block stores them."""


def _plain(messages: list[ChatMessage]) -> list[dict[str, Any]]:
    bare = filter(None, map(without_memory_blocks, messages))
    return [to_message(message) for message in bare if not is_recall(message.content)]
