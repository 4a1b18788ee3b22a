"""LlamaIndex."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...model.checks import check_name
from ..base import Adapter
from ..common.extras import needs
from ..common.runs import RunTools
from ..common.turns import PROFILE_TOKENS

if TYPE_CHECKING:
    from llama_index.core.memory import BaseMemoryBlock, Memory
    from llama_index.core.storage.chat_store.base_db import AsyncDBChatStore
    from llama_index.core.tools import FunctionTool

__all__ = ["LlamaIndexAdapter"]


class LlamaIndexAdapter(Adapter):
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
        """For `agent.run(memory=...)`: stores each turn, and sends the model the profile and what it recalls.

        `options` are those of `Memory.from_defaults`.
        """
        with needs("LlamaIndexAdapter.memory()", "llamaindex"):
            from llama_index.core.memory import InsertMethod, Memory

            from .block import ProfileBlock, RecallBlock

        block = RecallBlock(self.store, agent_id, "shared_memory", max_tokens, profile_tokens)
        blocks = [*(options.pop("memory_blocks", None) or ()), block, ProfileBlock(block)]
        chats = self.chat_store(agent_id=agent_id)
        # Beside the question, recalled text has no system message's authority and leaves the cached prefix alone.
        options.setdefault("insert_method", InsertMethod.USER)
        return Memory.from_defaults(
            check_name(session_id, "session_id"), memory_blocks=blocks, chat_store=chats, **options
        )

    def memory_block(
        self, *, agent_id: str = "default", name: str = "shared_memory", max_tokens: int = 1000
    ) -> BaseMemoryBlock[str]:
        """Recalls for the last user message. With another chat store, it also saves the text of each turn."""
        with needs("LlamaIndexAdapter.memory_block()", "llamaindex"):
            from .block import RecallBlock

        return RecallBlock(self.store, agent_id, name, max_tokens, 0)

    def chat_store(self, *, agent_id: str = "default") -> AsyncDBChatStore:
        """For `Memory.from_defaults(chat_store=...)`. Its keys are session ids."""
        with needs("LlamaIndexAdapter.chat_store()", "llamaindex"):
            from .chat_store import ChatStore

        return ChatStore(self.store, agent_id)

    def tools(self, *, agent_id: str = "default", fixed: bool = False) -> list[FunctionTool]:
        """`remember`, `search_memory`, `correct_memory` and `forget_memory`, for an agent's `tools=`.

        They follow the memory that a run is given. With `fixed`, they stay in this adapter's space.
        """
        with needs("LlamaIndexAdapter.tools()", "llamaindex"):
            from .tools import MemoryTool

        return MemoryTool.all_of(RunTools(self.store, agent_id, fixed))
