"""Durable `ChatCompletionContext`s: the history alone, or with the profile and recall."""

import asyncio
from collections.abc import Mapping
from typing import Any, Self

from autogen_core import Component
from autogen_core.model_context import ChatCompletionContext, ChatCompletionContextState
from autogen_core.models import AssistantMessage, FunctionExecutionResultMessage, LLMMessage, SystemMessage, UserMessage
from pydantic import BaseModel, TypeAdapter

from ...model.checks import check_count
from ...model.errors import InvalidInput
from ...model.results import Memory
from ...store.stores import MemoryStore
from ..common.recall import is_recall
from ..common.runs import Run
from ..common.transcript import Codec
from ..common.turns import Turns, spoken_only
from . import AutoGenAdapter
from .snapshots import RestorableTranscript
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


class StoreConfig(BaseModel):
    """A store as part of a dumped component. It names the store, and never holds a password or a token."""

    location: str
    space: str
    also_read: list[str] = []
    acting_as: str | None = None
    run_id: str | None = None

    @classmethod
    def of(cls, store: MemoryStore) -> Self:
        return cls(
            location=store.engine.location,
            space=store.require_space(),
            also_read=list(store.scope.also_read),
            acting_as=store.scope.stamp.actor,
            run_id=store.scope.stamp.run_id,
        )

    def open(self) -> tuple[MemoryStore, MemoryStore]:
        """The store, which the caller is to close, and the view that was dumped."""
        if self.location == ":memory:":
            raise InvalidInput("This component was dumped from a ':memory:' store, which cannot be opened again.")
        # A server's credentials come from the settings of the process that loads the component.
        is_server = "://" in self.location
        store = MemoryStore(None if is_server else self.location)
        if is_server and store.engine.location != self.location:
            store.close()
            raise InvalidInput(f"This component uses {self.location}. Set MEMORY_INTEROP_LOCATION to that store.")
        view = store.space(self.space, self.also_read)
        return store, AutoGenAdapter(view.acting_as(self.acting_as, self.run_id) if self.acting_as else view).store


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
        self.store = store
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
        note_calls(message, Run(self.store.space_name, False, self.session_id))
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

    def drop_recalled(self, source: str) -> None:
        """Removes the block that the memory named `source` added in this turn."""
        self._recalled.pop(source, None)

    def _to_config(self) -> SharedContextConfig:
        return SharedContextConfig(
            store=StoreConfig.of(self.store),
            session_id=self.session_id,
            agent_id=self._transcript.agent_id,
            buffer_size=self._buffer_size,
        )

    @classmethod
    def _from_config(cls, config: SharedContextConfig) -> Self:
        return cls(config.store.open()[1], config.session_id, config.agent_id, config.buffer_size)


class ConversationConfig(SharedContextConfig):
    recall: dict[str, Any] = {}


class Conversation(SharedContext):
    """One agent's history of one session, with what a memory-interop store has about the user and each question."""

    component_config_schema = ConversationConfig
    component_provider_override = "memory_interop.adapters.autogen.Conversation"

    def __init__(
        self, store: MemoryStore, session_id: str, agent_id: str, buffer_size: int | None, recall: Mapping[str, Any]
    ) -> None:
        super().__init__(store, session_id, agent_id, buffer_size)
        self._options = dict(recall)
        self._turns = Turns(agent_id, recall)
        self._has_recalled = False  # for the latest user message

    async def add_message(self, message: LLMMessage) -> None:
        await super().add_message(message)
        if isinstance(message, UserMessage) and not is_recall(message.content):
            self._has_recalled = False

    async def get_messages(self) -> list[LLMMessage]:
        messages = await super().get_messages()
        plain = list(map(to_message, messages))
        again, self._has_recalled = self._has_recalled, True
        if said := spoken_only(plain):
            notes = await asyncio.to_thread(self._turns.notes, self.store, self.session_id, said, again=again)
            for place, text in notes.insertions([each["role"] for each in plain]):
                # Not a system message: several of AutoGen's clients refuse one that comes after the history.
                messages.insert(place, UserMessage(content=text, source="memory"))
        return messages

    def _to_config(self) -> ConversationConfig:
        return ConversationConfig(**dict(super()._to_config()), recall=self._options)

    @classmethod
    def _from_config(cls, config: Any) -> Self:
        return cls(config.store.open()[1], config.session_id, config.agent_id, config.buffer_size, config.recall)


def _paired(messages: list[LLMMessage]) -> list[LLMMessage]:
    """Providers refuse a tool call without its result, or the reverse. A crash, a buffer or an erasure leaves one."""
    calls = {
        place for place, m in enumerate(messages) if isinstance(m, AssistantMessage) and isinstance(m.content, list)
    }
    results = {place for place, m in enumerate(messages) if isinstance(m, FunctionExecutionResultMessage)}
    unanswered = {place for place in calls if place + 1 not in results and place + 1 < len(messages)}
    alone = unanswered | {place for place in results if place - 1 not in calls}
    return [message for place, message in enumerate(messages) if place not in alone]
