"""Strands Agents."""

from __future__ import annotations

from inspect import Parameter
from typing import TYPE_CHECKING, Any

from ..base import Adapter
from ..common.extras import needs
from ..common.runs import RunTools
from ..common.turns import Turns

if TYPE_CHECKING:
    from strands.memory import ExtractionConfig
    from strands.plugins import Plugin
    from strands.types.tools import AgentTool

    from .memory_store import Store

__all__ = ["StrandsAdapter"]


class StrandsAdapter(Adapter):
    framework = "strands"

    def plugin(
        self, session_id: str | None = None, *, agent_id: str = "default", save: bool = True, **recall: Any
    ) -> Plugin:
        """For `Agent(plugins=[...])`: stores each turn, and sends the model the profile and what it recalls.

        The session is by default the agent's. `recall` holds `profile_tokens` and options of `prompt_block`.
        """
        with needs("StrandsAdapter.plugin()", "strands"):
            from .plugin import MemoryPlugin

        return MemoryPlugin(self.store, session_id, Turns(agent_id, recall), save)

    def memory_store(
        self,
        session_id: str | None = None,
        *,
        agent_id: str = "default",
        name: str = "shared_memory",
        description: str | None = "Earlier conversations, and what other agents have learned.",
        max_search_results: int = 5,
        writable: bool = True,
        extraction: ExtractionConfig | bool = True,
    ) -> Store:
        """For `MemoryManager([...])`. It saves the messages of every turn, unless `extraction` says otherwise.

        Without a `session_id`, each agent that is given this store starts a new session.
        """
        with needs("StrandsAdapter.memory_store()", "strands"):
            from .memory_store import Store

        return Store(self.store, session_id, agent_id, name, description, max_search_results, writable, extraction)

    def tools(self, *, agent_id: str = "default", fixed: bool = False) -> list[AgentTool]:
        """`remember`, `search_memory`, `correct_memory` and `forget_memory`, in place of the manager's own tools.

        They follow the agent's plugin or store. With `fixed`, they stay in this adapter's space.
        """
        with needs("StrandsAdapter.tools()", "strands"):
            from strands import ToolContext, tool

            from .plugin import run_of

        context = Parameter("tool_context", Parameter.KEYWORD_ONLY, default=None, annotation=ToolContext)
        return [tool(context=True)(each) for each in RunTools(self.store, agent_id, fixed).threaded(run_of, context)]
