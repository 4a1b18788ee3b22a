"""A durable `ChatCompletionContext`."""

import asyncio
from collections.abc import Mapping
from typing import Any, Self

from autogen_core import Component
from autogen_core.model_context import ChatCompletionContext, ChatCompletionContextState
from autogen_core.models import AssistantMessage, FunctionExecutionResultMessage, LLMMessage, SystemMessage, UserMessage
from pydantic import BaseModel, TypeAdapter

from ...model.checks import check_count
from ...model.results import Memory
from ...store.stores import MemoryStore
from ..common.recall import is_recall
from ..common.runs import Run
from ..common.snapshots import RestorableTranscript
from ..common.transcript import Codec
from .config import StoreConfig
from .tools import note_calls

_MESSAGE: TypeAdapter[LLMMessage] = TypeAdapter(LLMMessage)
_STOCK_RECALL = ("Relevant memory content", "Relevant memories")  # how AutoGen's own memories begin


def to_message(message: LLMMessage) -> dict[str, Any]:
    if isinstance(message, SystemMessage):
        return {"role": "system", "content": message.content}
    if isinstance(message, FunctionExecutionResultMessage):
        return {"role": "tool", "content": "\n".join(result.content for result in message.content)}
    parts = [message.content] if isinstance(message.content, str) else message.content
    role = "user" if isinstance(message, UserMessage) else "assistant"
    return {"role": role, "content": "\n".join(p for p in parts if isinstance(p, str)), "name": message.source}


def _from_memory(memory: Memory) -> LLMMessage:
    role = memory.context["role"]
    if role == "system":
        return SystemMessage(content=memory.text)
    # Providers accept only an identifier as a source.
    source = memory.source_framework if (memory.source_framework or "").isidentifier() else None
    kind = AssistantMessage if role == "assistant" else UserMessage
    return kind(content=memory.text, source=source or role)


_CODEC = Codec[LLMMessage](lambda m: m.model_dump(mode="json"), _MESSAGE.validate_python, to_message, _from_memory)


class _State(ChatCompletionContextState):
    """AutoGen's own contexts ignore the extra field."""

    memory_interop_sources: list[tuple[str, str]] | None = None


class SharedContextConfig(BaseModel):
    store: StoreConfig
    session_id: str
    agent_id: str
    buffer_size: int | None = None


class SharedContext(ChatCompletionContext, Component[SharedContextConfig]):
    """One agent's history of one session, kept in a memory-interop store."""

    component_config_schema = SharedContextConfig
    component_provider_override = "memory_interop.adapters.autogen.SharedContext"

    def __init__(self, store: MemoryStore, session_id: str, agent_id: str, buffer_size: int | None) -> None:
        super().__init__()
        self._store = store
        self._transcript = RestorableTranscript(store, session_id, _CODEC, agent_id)
        self._buffer_size = None if buffer_size is None else check_count(buffer_size, "buffer_size", 1)
        self.session_id = session_id
        # What memories added in this turn, by source, and how many messages came after it. It is never stored.
        self._recalled: dict[str, LLMMessage] = {}
        self._since_recall = 0

    async def add_message(self, message: LLMMessage) -> None:
        is_stock = isinstance(message, SystemMessage) and message.content.lstrip().startswith(_STOCK_RECALL)
        if is_stock or is_recall(message.content):
            self._recalled[getattr(message, "source", None) or str(message.content)] = message
            self._since_recall = 0
            return
        await asyncio.to_thread(self._transcript.append, [message])
        note_calls(message, Run(self._store.space_name, False, self.session_id))
        self._since_recall += 1
        if isinstance(message, UserMessage):
            self._recalled.clear()

    async def get_messages(self) -> list[LLMMessage]:
        messages = _paired(await asyncio.to_thread(self._transcript.items, self._buffer_size))
        place = max(len(messages) - self._since_recall, 0)
        return [*messages[:place], *self._recalled.values(), *messages[place:]]

    async def clear(self) -> None:
        await asyncio.to_thread(self._transcript.clear)
        self._recalled.clear()

    async def save_state(self) -> Mapping[str, Any]:
        messages, sources = await asyncio.to_thread(self._transcript.save)
        state = ChatCompletionContextState(messages=messages).model_dump()
        return {**state, "memory_interop_sources": list(map(list, sources))} if sources else state

    async def load_state(self, state: Mapping[str, Any]) -> None:
        saved = _State.model_validate(state)
        if saved.memory_interop_sources is None:
            await asyncio.to_thread(self._transcript.replace, saved.messages)
        else:
            await asyncio.to_thread(self._transcript.load, saved.messages, saved.memory_interop_sources)
        self._recalled.clear()

    def _drop_recalled(self, source: str) -> None:
        self._recalled.pop(source, None)

    def _to_config(self) -> SharedContextConfig:
        return SharedContextConfig(
            store=StoreConfig.of(self._store),
            session_id=self.session_id,
            agent_id=self._transcript.agent_id,
            buffer_size=self._buffer_size,
        )

    @classmethod
    def _from_config(cls, config: SharedContextConfig) -> Self:
        return cls(config.store.open()[1], config.session_id, config.agent_id, config.buffer_size)


def _paired(messages: list[LLMMessage]) -> list[LLMMessage]:
    """Providers refuse a tool call without its result, or the reverse. A crash, a buffer or an erasure leaves one."""
    calls = {
        place for place, m in enumerate(messages) if isinstance(m, AssistantMessage) and isinstance(m.content, list)
    }
    results = {place for place, m in enumerate(messages) if isinstance(m, FunctionExecutionResultMessage)}
    unanswered = {place for place in calls if place + 1 not in results and place + 1 < len(messages)}
    alone = unanswered | {place for place in results if place - 1 not in calls}
    return [message for place, message in enumerate(messages) if place not in alone]
