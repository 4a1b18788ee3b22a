"""AutoGen."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..base import Adapter
from ..common.extras import lazy_exports, needs
from ..common.runs import RunTools

if TYPE_CHECKING:
    from autogen_core.tools import FunctionTool

    from .context import SharedContext
    from .conversation import Conversation
    from .memory import SharedMemory

__all__ = ["AutoGenAdapter", "Conversation", "SharedContext", "SharedMemory"]  # dumped components name them
__getattr__ = lazy_exports(
    __name__,
    lambda name: needs(name, "autogen"),
    Conversation="conversation",
    SharedContext="context",
    SharedMemory="memory",
)


class AutoGenAdapter(Adapter):
    framework = "autogen"

    def conversation(
        self, session_id: str, *, agent_id: str = "default", buffer_size: int | None = None, **recall: Any
    ) -> Conversation:
        """For `AssistantAgent(model_context=...)`: `model_context`, which also sends the model the profile and recall.

        `recall` holds `profile_tokens` and options of `prompt_block`.
        """
        with needs("AutoGenAdapter.conversation()", "autogen"):
            from .conversation import Conversation
        return Conversation(self.store, session_id, agent_id, buffer_size, recall)

    def memory(self, *, agent_id: str | None = None, **recall: Any) -> SharedMemory:
        """For `AssistantAgent(memory=[...])`. `recall` holds options of `prompt_block`.

        With no `agent_id`, it adds under "default", and `clear` takes only what this very object added.
        """
        with needs("AutoGenAdapter.memory()", "autogen"):
            from .memory import SharedMemory
        return SharedMemory(self.store, agent_id, recall)

    def model_context(
        self, session_id: str, *, agent_id: str = "default", buffer_size: int | None = None
    ) -> SharedContext:
        """For `AssistantAgent(model_context=...)`. Each agent of a team needs its own `agent_id`."""
        with needs("AutoGenAdapter.model_context()", "autogen"):
            from .context import SharedContext
        return SharedContext(self.store, session_id, agent_id, buffer_size)

    def tools(self, *, agent_id: str = "default", fixed: bool = False) -> list[FunctionTool]:
        """For `AssistantAgent(tools=...)`: remember, search, correct and forget.

        They follow the agent's `conversation` or `model_context`. With `fixed`, they stay in this adapter's space.
        """
        with needs("AutoGenAdapter.tools()", "autogen"):
            from .tools import MemoryTool
        return MemoryTool.all_of(RunTools(self.store, agent_id, fixed))
