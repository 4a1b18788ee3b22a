"""AutoGen."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..common.extras import BuiltInAdapter, lazy_exports
from ..common.tools import RunTools

if TYPE_CHECKING:
    from autogen_core.tools import FunctionTool

    from .context import Conversation, SharedContext
    from .memory import SharedMemory

__all__ = ["AutoGenAdapter", "Conversation", "SharedContext", "SharedMemory"]  # dumped components name them


class AutoGenAdapter(BuiltInAdapter):
    """A store for AutoGen. An agent holds one conversation, so make its objects from `adapter.space(user_id)`.

    Each method raises FrameworkMissing if the framework is not installed, and InvalidInput for a wrong argument.
    """

    framework = "autogen"

    def conversation(
        self, session_id: str, *, agent_id: str = "default", buffer_size: int | None = None, **recall: Any
    ) -> Conversation:
        """Returns a `model_context` that also sends the model the profile and what it recalls.

        `recall` holds `profile_tokens` and options of `prompt_block`. The other arguments are as for `model_context`.
        """
        from .context import Conversation

        return Conversation(self.store, session_id, agent_id, buffer_size, recall)

    def memory(self, *, agent_id: str | None = None, **recall: Any) -> SharedMemory:
        """Returns a memory for `AssistantAgent(memory=[...])`. It recalls before each run, and stores what you `add`.

        Args:
            agent_id: Whose additions they are. With none they are "default"'s, and `clear` takes only this object's.
            recall: Options of `prompt_block`.
        """
        from .memory import SharedMemory

        return SharedMemory(self.store, agent_id, recall)

    def model_context(
        self, session_id: str, *, agent_id: str = "default", buffer_size: int | None = None
    ) -> SharedContext:
        """Returns a durable history for `AssistantAgent(model_context=...)`.

        Args:
            session_id: The conversation to start or continue.
            agent_id: Whose history it is. Each agent of a team needs its own.
            buffer_size: How many of the latest messages the model is sent. By default all.
        """
        from .context import SharedContext

        return SharedContext(self.store, session_id, agent_id, buffer_size)

    def tools(self, *, agent_id: str = "default", fixed: bool = False) -> list[FunctionTool]:
        """Returns the tools remember, search_memory, correct_memory and forget_memory, for an agent's `tools=`.

        They use the space and the session of the agent's `conversation` or `model_context`.

        Args:
            agent_id: The agent that its writes belong to.
            fixed: Keeps them in this adapter's space, whoever the run's user is.
        """
        from .tools import function_tools

        return function_tools(RunTools(self.store, agent_id, fixed))


__getattr__ = lazy_exports(AutoGenAdapter, Conversation="context", SharedContext="context", SharedMemory="memory")
