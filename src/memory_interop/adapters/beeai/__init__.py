"""The BeeAI framework."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..base import Adapter
from ..common.extras import needs
from ..common.runs import RunTools
from ..common.turns import Turns

if TYPE_CHECKING:
    from beeai_framework.context import RunMiddlewareProtocol
    from beeai_framework.tools import AnyTool

    from .session_memory import SessionMemory

__all__ = ["BeeAIAdapter"]


class BeeAIAdapter(Adapter):
    framework = "beeai"

    def middleware(
        self, session_id: str | None = None, *, agent_id: str = "default", save: bool = True, **recall: Any
    ) -> RunMiddlewareProtocol:
        """For an agent's `middlewares=`: stores each turn, and sends the model the profile and what it recalls.

        A session lasts as long as the agent's memory. `recall` holds `profile_tokens` and options of `prompt_block`.
        """
        with needs("BeeAIAdapter.middleware()", "beeai"):
            from .middleware import MemoryMiddleware

        return MemoryMiddleware(self.store, session_id, Turns(agent_id, recall), save)

    def memory(self, session_id: str, *, agent_id: str = "default") -> SessionMemory:
        """For an agent's `memory=`: one conversation, which it reads now and again whenever it writes."""
        with needs("BeeAIAdapter.memory()", "beeai"):
            from .session_memory import SessionMemory

        return SessionMemory(self.store, session_id, agent_id)

    def tools(self, *, agent_id: str = "default", fixed: bool = False) -> list[AnyTool]:
        """`remember`, `search_memory`, `correct_memory` and `forget_memory`, for an agent's `tools=`.

        They follow the agent's middleware. With `fixed`, they stay in this adapter's space.
        """
        with needs("BeeAIAdapter.tools()", "beeai"):
            from beeai_framework.tools import tool

            from .middleware import current_run

        return [tool(function) for function in RunTools(self.store, agent_id, fixed).threaded(lambda _: current_run())]
