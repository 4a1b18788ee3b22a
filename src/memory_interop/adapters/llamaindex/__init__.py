"""LlamaIndex."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...model.checks import check_name
from ..common.extras import BuiltInAdapter
from ..common.tools import RunTools
from ..common.turns import PROFILE_TOKENS

if TYPE_CHECKING:
    from llama_index.core.memory import BaseMemoryBlock, Memory
    from llama_index.core.storage.chat_store.base_db import AsyncDBChatStore
    from llama_index.core.tools import FunctionTool


class LlamaIndexAdapter(BuiltInAdapter):
    """A store for LlamaIndex. Make each run's memory from `adapter.space(user_id)`.

    Each method raises FrameworkMissing if the framework is not installed, and InvalidInput for a wrong argument.
    """

    framework = "llamaindex"

    def memory(
        self,
        session_id: str,
        *,
        agent_id: str = "default",
        max_tokens: int = 1000,
        profile_tokens: int = PROFILE_TOKENS,
        **options: Any,
    ) -> Memory:
        """Returns a memory for `agent.run(memory=...)` or a chat engine, which is also the history.

        It stores each turn, and sends the model the profile and what it recalls.

        Args:
            session_id: The conversation to start or continue.
            agent_id: The agent that its writes belong to.
            max_tokens: The budget of what is recalled. `profile_tokens` is the profile's.
            options: Those of `Memory.from_defaults`.
        """
        from llama_index.core.memory import InsertMethod, Memory

        from .block import ProfileBlock, RecallBlock

        block = RecallBlock(self.store, agent_id, "shared_memory", max_tokens, profile_tokens)
        blocks = [*(options.pop("memory_blocks", None) or ()), block, ProfileBlock(block)]
        chats = self.chat_store(agent_id=agent_id)
        # In the user's message, recalled text lacks a system message's authority and does not break prompt caching.
        options.setdefault("insert_method", InsertMethod.USER)
        return Memory.from_defaults(
            check_name(session_id, "session_id"), memory_blocks=blocks, chat_store=chats, **options
        )

    def memory_block(
        self, *, agent_id: str = "default", name: str = "shared_memory", max_tokens: int = 1000
    ) -> BaseMemoryBlock[str]:
        """Returns a block called `name`, which recalls up to `max_tokens` for the last user message.

        Beside another chat store, it also saves the text of each turn under `agent_id`.
        """
        from .block import RecallBlock

        return RecallBlock(self.store, agent_id, name, max_tokens, 0)

    def chat_store(self, *, agent_id: str = "default") -> AsyncDBChatStore:
        """Returns `agent_id`'s histories, for `Memory.from_defaults(chat_store=...)`. Its keys are session ids."""
        from .chat_store import ChatStore

        return ChatStore(self.store, agent_id)

    def tools(self, *, agent_id: str = "default", fixed: bool = False) -> list[FunctionTool]:
        """Returns the tools remember, search_memory, correct_memory and forget_memory, for an agent's `tools=`.

        They use the space and the session of the memory that a run is given.

        Args:
            agent_id: The agent that its writes belong to.
            fixed: Keeps them in this adapter's space, whoever the run's user is.
        """
        from .tools import function_tools

        return function_tools(RunTools(self.store, agent_id, fixed))
