"""LlamaIndex's `BaseMemoryBlock`."""

import asyncio
from contextlib import suppress
from typing import Any, Self

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import BaseMemoryBlock

from ...model.checks import check_name
from ...model.errors import InvalidInput
from ...model.results import Page
from ...store.stores import MemoryStore
from ...store.views import framework_of, unrecorded
from ..common.native import digest, first_framework
from ..common.recall import is_recall
from ..common.turns import Notes, Turns, spoken_only
from .codec import to_message, without_memory_blocks


class RecallBlock(BaseMemoryBlock[str]):
    _store: MemoryStore
    _agent_id: str
    _turns: Turns
    _head: int | None = None
    _seen: tuple[str, list[str]] = ("", [])  # the last session, and digests of its history as it was last shown

    def __init__(self, store: MemoryStore, agent_id: str, name: str, max_tokens: int, profile_tokens: int) -> None:
        super().__init__(name=name, description="What this and other agents have stored about the question.")
        store.require_space()
        self._store = store
        self._agent_id = check_name(agent_id, "agent_id")
        self._turns = Turns(agent_id, {"max_tokens": max_tokens, "profile_tokens": profile_tokens})

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self.model_copy()

    async def _aget(self, messages: list[ChatMessage] | None = None, **block_kwargs: Any) -> str:
        return str(
            (await asyncio.to_thread(self.notes, _plain(messages or []), block_kwargs.get("session_id"))).recalled
        )

    async def _aput(self, messages: list[ChatMessage]) -> None:
        if messages:
            session_id = messages[0].additional_kwargs.get("session_id") or "default"
            await asyncio.to_thread(self._capture, _plain(messages), session_id, False)

    def notes(self, history: list[dict[str, Any]], session_id: str | None) -> Notes:
        if len(history) > 1 and history[-1] == history[-2] and history[-1]["role"] == "user":
            history = history[:-1]  # after a tool's result, an agent shows its blocks the prompt again
        if session_id:
            # Whole turns only: a last user message may be a question that is not yet, or is already, in the history.
            replies = [place for place, message in enumerate(history, 1) if message["role"] == "assistant"]
            self._capture(history[: max(replies, default=0)], session_id, True)
        # An agent asks again at each step with the same history, and after its reply. Nothing else tells a new turn.
        head, said = self._store.head(), spoken_only(history)
        again, self._head = head == self._head or (bool(history) and history[-1]["role"] != "user"), head
        return self._turns.notes(self._store, session_id, said, again=again)

    def _capture(self, history: list[dict[str, Any]], session_id: str, is_latest: bool) -> None:
        """`history` is a window on the conversation: the latest one, or what has overflowed."""
        said = spoken_only(history)
        now, seen = list(map(digest, said)), self._seen[1] if self._seen[0] == session_id else []
        known = next((size for size in range(len(seen), 0, -1) if seen[-size:] == now[:size]), 0)
        if said and (is_latest or not set(now) <= set(seen)) and known < len(said):
            self._store_new(said, known, session_id, 2 * len(history))
        if is_latest:
            self._seen = session_id, now

    def _store_new(self, said: list[dict[str, Any]], known: int, session_id: str, window: int) -> None:
        # Our chat store keeps each message natively, and before its first it shows only what others said.
        stored, own = self._latest(session_id, window), framework_of(self._store)
        theirs = {memory.text for memory in stored if first_framework(memory) != own}
        by_chat_store = any(first_framework(m) == own and "native" in m.context for m in stored)
        if by_chat_store or all(message["content"] in theirs for message in said):
            return
        if known:
            self._turns.save(self._store, session_id, said[known:])
            return
        # Where the store cannot tell, it is a resend: this block is seeing a history that was there before it.
        with suppress(InvalidInput):
            self._store.add_messages(said, session_id=session_id, agent_id=self._agent_id)

    def _latest(self, session_id: str, limit: int) -> Page:
        wanted = {"context.session_id": session_id}
        return unrecorded(self._store).query(wanted, kinds=["episodic"], order_by="-created", limit=limit)


class ProfileBlock(BaseMemoryBlock[list[ChatMessage]]):
    """A block that gives messages is put before the history, where the profile belongs."""

    _recall: RecallBlock

    def __init__(self, recall: RecallBlock) -> None:
        super().__init__(name="profile", description="What lasts of what the user has said.")
        self._recall = recall

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self.model_copy()

    async def _aget(self, messages: list[ChatMessage] | None = None, **block_kwargs: Any) -> list[ChatMessage]:
        notes = await asyncio.to_thread(self._recall.notes, _plain(messages or []), block_kwargs.get("session_id"))
        return [ChatMessage(role="user", content=str(notes.profile))] if notes.profile and messages else []

    async def _aput(self, messages: list[ChatMessage]) -> None:
        """The recall block stores them."""


def _plain(messages: list[ChatMessage]) -> list[dict[str, Any]]:
    return [
        to_message(message)
        for message in map(without_memory_blocks, messages)
        if message and not is_recall(message.content)
    ]
