"""Strands Agents."""

from __future__ import annotations

from inspect import Parameter
from typing import TYPE_CHECKING, Any

from ..common.extras import BuiltInAdapter
from ..common.tools import RunTools
from ..common.turns import Turns

if TYPE_CHECKING:
    from strands.memory import ExtractionConfig
    from strands.plugins import Plugin
    from strands.types.tools import AgentTool

    from .memory_store import Store


class StrandsAdapter(BuiltInAdapter):
    """A store for Strands. An agent holds one conversation, so make its objects from `adapter.space(user_id)`.

    Each method raises FrameworkMissing if the framework is not installed, and InvalidInput for a wrong argument.
    """

    framework = "strands"

    def plugin(
        self, session_id: str | None = None, *, agent_id: str = "default", save: bool = True, **recall: Any
    ) -> Plugin:
        """Returns a plugin for `Agent(plugins=[...])`.

        It stores each turn, and sends the model the profile and what it recalls.

        Args:
            session_id: By default the agent's.
            agent_id: The agent that its writes belong to.
            save: False stores no message.
            recall: `profile_tokens`, and options of `prompt_block`.
        """
        from .plugin import MemoryPlugin

        return MemoryPlugin(self.store, session_id, Turns(agent_id, recall, save))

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
        """Returns a store for Strands' `MemoryManager([...])`.

        Args:
            session_id: By default each agent that is given this store starts a new session.
            agent_id: The agent that its writes belong to.
            name: With `description`, `max_search_results` and `writable`, as in Strands.
            extraction: True saves every turn, and False none. A config sets the trigger, filter or extractor.
        """
        from .memory_store import Store

        return Store(self.store, session_id, agent_id, name, description, max_search_results, writable, extraction)

    def tools(self, *, agent_id: str = "default", fixed: bool = False) -> list[AgentTool]:
        """Returns the tools remember, search_memory, correct_memory and forget_memory, for `Agent(tools=...)`.

        They use the space and the session of the agent's plugin or store, and replace the memory manager's own tools.

        Args:
            agent_id: The agent that its writes belong to.
            fixed: Keeps them in this adapter's space, whoever the run's user is.
        """
        from strands import ToolContext, tool

        from .plugin import run_of

        context = Parameter("tool_context", Parameter.KEYWORD_ONLY, default=None, annotation=ToolContext)
        return [tool(context=True)(each) for each in RunTools(self.store, agent_id, fixed).threaded(run_of, context)]
