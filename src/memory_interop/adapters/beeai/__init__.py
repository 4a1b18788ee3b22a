"""The BeeAI framework."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..common.extras import BuiltInAdapter
from ..common.tools import RunTools
from ..common.turns import Turns

if TYPE_CHECKING:
    from beeai_framework.context import RunMiddlewareProtocol
    from beeai_framework.tools import AnyTool

    from .session_memory import SessionMemory


class BeeAIAdapter(BuiltInAdapter):
    """A store for BeeAI. An agent holds one conversation, so make its objects from `adapter.space(user_id)`.

    Each method raises FrameworkMissing if the framework is not installed, and InvalidInput for a wrong argument.
    """

    framework = "beeai"

    def middleware(
        self, session_id: str | None = None, *, agent_id: str = "default", save: bool = True, **recall: Any
    ) -> RunMiddlewareProtocol:
        """Returns middleware for an agent's `middlewares=`.

        It stores each turn, and sends the model the profile and what it recalls.

        Args:
            session_id: By default a new session, which lasts as long as the agent's memory.
            agent_id: The agent that its writes belong to.
            save: False stores no message.
            recall: `profile_tokens`, and options of `prompt_block`.
        """
        from .middleware import MemoryMiddleware

        return MemoryMiddleware(self.store, session_id, Turns(agent_id, recall, save))

    def memory(self, session_id: str, *, agent_id: str = "default") -> SessionMemory:
        """Returns `agent_id`'s durable history of the session, for an agent's `memory=`.

        It reads the session now, and again at each write and `refresh()`.
        """
        from .session_memory import SessionMemory

        return SessionMemory(self.store, session_id, agent_id)

    def tools(self, *, agent_id: str = "default", fixed: bool = False) -> list[AnyTool]:
        """Returns the tools remember, search_memory, correct_memory and forget_memory, for an agent's `tools=`.

        They use the space and the session of the agent's middleware.

        Args:
            agent_id: The agent that its writes belong to.
            fixed: Keeps them in this adapter's space, whoever the run's user is.
        """
        from beeai_framework.tools import tool

        from .middleware import current_run

        return [tool(function) for function in RunTools(self.store, agent_id, fixed).threaded(lambda _: current_run())]
