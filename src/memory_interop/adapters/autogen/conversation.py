"""A `ChatCompletionContext` that also gives the model the profile and recall."""

import asyncio
from collections.abc import Mapping
from typing import Any, Self

from autogen_core.models import LLMMessage, SystemMessage, UserMessage

from ...store.stores import MemoryStore
from ..common.recall import is_recall
from ..common.turns import Turns, spoken_only
from .context import SharedContext, SharedContextConfig, to_message

_SOURCE = "memory"


class ConversationConfig(SharedContextConfig):
    recall: dict[str, Any] = {}  # noqa: RUF012  (pydantic copies it)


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
        said, again, self._has_recalled = spoken_only(map(to_message, messages)), self._has_recalled, True
        if not said:
            return messages
        notes = await asyncio.to_thread(self._turns.notes, self._store, self.session_id, said, again=again)
        # Not system messages: several of AutoGen's clients refuse one that comes after the history.
        if notes.recalled:
            end = max(place for place, each in enumerate(messages, 1) if isinstance(each, UserMessage))
            messages.insert(end, UserMessage(content=str(notes.recalled), source=_SOURCE))
        if notes.profile:
            start = next(place for place, each in enumerate(messages) if not isinstance(each, SystemMessage))
            messages.insert(start, UserMessage(content=str(notes.profile), source=_SOURCE))
        return messages

    def _to_config(self) -> ConversationConfig:
        return ConversationConfig(**dict(super()._to_config()), recall=self._options)

    @classmethod
    def _from_config(cls, config: Any) -> Self:
        return cls(config.store.open()[1], config.session_id, config.agent_id, config.buffer_size, config.recall)
