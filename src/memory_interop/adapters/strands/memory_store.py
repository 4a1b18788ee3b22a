"""Strands' `MemoryStore`."""

import asyncio
import functools
import os
from collections import deque
from typing import Any

from strands import memory as strands
from strands.types.content import Message

from ...model.checks import MAX_TOP_K, check_count, check_name, check_object, optional_name
from ...model.readable import readable_text
from ...model.records import digest_value
from ...model.results import Memory
from ...model.secrets import mask_value
from ...store.stores import MemoryStore
from ...store.views import framework_of, in_run
from ..common.concurrency import threaded
from ..common.native import append_messages
from ..common.recall import recall_block
from ..common.state import SessionState
from ..common.tools import result_line
from ..common.transcript import Transcript
from .codec import CODEC, without_found

_WINDOW = 40  # the messages that an agent keeps by default
_ENTRY_TOKENS = 1000
_RETRIED = 10_000  # the messages whose redelivery is recognised


class Store(strands.MemoryStore):
    def __init__(
        self,
        store: MemoryStore,
        session_id: str | None,
        agent_id: str,
        name: str,
        description: str | None,
        max_search_results: int,
        writable: bool,
        extraction: strands.ExtractionConfig | bool,
    ) -> None:
        store.require_space()
        self.name = check_name(name, "name")
        self.description = description
        self.max_search_results = check_count(max_search_results, "max_search_results", 1, MAX_TOP_K)
        self.writable = writable
        self.extraction = None
        if writable and extraction is not False:
            # Strands' own default waits for five turns, and so loses a short conversation.
            every_turn = strands.ExtractionConfig(trigger=strands.InvocationTrigger())
            self.extraction = every_turn if extraction is True else every_turn | extraction
            if not self.extraction.get("extractor"):
                # Strands' own filter drops tool calls and their results.
                self.extraction.setdefault("filter", strands.MemoryMessageFilter(exclude=[]))
        self.store = store
        self._agent_id = check_name(agent_id, "agent_id")
        self._fixed_session = optional_name(session_id, "session_id")
        self._start()

    async def initialize(self) -> None:
        """Each agent calls this once, and then numbers its messages from 0."""
        self._start()

    @threaded
    def search(self, query: str, options: strands.SearchOptions | None = None) -> list[strands.MemoryEntry]:
        limit = min((options or {}).get("max_search_results", self.max_search_results) or 0, MAX_TOP_K)
        reader, hits = in_run(self.store, self._agent_id, self.session_id), list[Memory]()
        in_window = sorted(self._in_window)
        # Messages that the model already has come last, so that they do not crowd out the rest.
        for wanted in ("$nin", "$in") if in_window else ("$nin",):
            if (room := limit - len(hits)) > 0:
                filter = {"id": {wanted: in_window}}
                hits += recall_block(reader, query, max_tokens=room * _ENTRY_TOKENS, top_k=room, filter=filter).memories
        return list(map(self._to_entry, hits))

    @threaded
    def add(self, content: str, metadata: dict[str, Any] | None = None) -> Memory:
        context = {} if metadata is None else {"metadata": check_object(metadata, "metadata")}
        memory = self.store.remember(content, agent_id=self._agent_id, context=context)
        merged = memory.context | context
        if memory.source_framework == framework_of(self.store) and merged != memory.context:
            return self.store.put(memory.agent_id, memory.key, content, merged, expires_at=memory.expires_at)
        return memory

    async def add_messages(
        self, messages: list[Message], context: strands.AddMessagesContext | None = None
    ) -> list[Memory]:
        numbers = context.sequence_numbers if context else None
        ids = [
            self._id_for(digest_value([numbers[p], CODEC.dump(each)])) if numbers else each.get("tracking_id")
            for p, each in enumerate(messages)
        ]
        kept = [without_found(message, self.name) for message in messages]
        stored = await asyncio.to_thread(save_messages, self.store, self._agent_id, self.session_id, kept, ids)
        self._in_window.extend(memory.id for memory in stored)
        return stored

    async def get_messages(self) -> list[Message]:
        """The session as it was saved, for `Agent(messages=...)`. Strands' protocol has no such call."""
        return await asyncio.to_thread(Transcript(self.store, self.session_id, CODEC, self._agent_id).items)

    def _start(self) -> None:
        self.session_id = self._fixed_session or os.urandom(16).hex()
        self._in_window: deque[str] = deque(maxlen=_WINDOW)
        # A redelivery gets the same id. It is random and not a digest, because an id's trace outlasts an erasure.
        self._id_for = functools.lru_cache(_RETRIED)(lambda digest: os.urandom(16).hex())

    def _to_entry(self, memory: Memory) -> strands.MemoryEntry:
        if memory.source_framework == framework_of(self.store) and memory.kind == "semantic":
            return strands.MemoryEntry(readable_text(memory), self.name, mask_value(memory.context.get("metadata")))
        # The manager shows the model only the content, so that has to name the source.
        origin = {"id": memory.id, "source_framework": memory.source_framework, "agent_id": memory.agent_id}
        return strands.MemoryEntry(result_line(memory).removeprefix("- "), self.name, origin)


def save_messages(
    store: MemoryStore, agent_id: str, session_id: str, messages: list[Message], ids: list[str | None]
) -> list[Memory]:
    said = (
        ({**CODEC.to_message(message), "id": id}, CODEC.dump(message))
        for message, id in zip(messages, ids, strict=True)
        if message["content"]
    )
    return append_messages(SessionState(in_run(store, agent_id, session_id), agent_id, session_id), said)
