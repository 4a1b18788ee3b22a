"""Microsoft Agent Framework."""

from __future__ import annotations

from inspect import Parameter
from typing import TYPE_CHECKING, Any

from ..base import Adapter
from ..common.extras import needs
from ..common.runs import RunTools, Users
from ..common.spaces import USER_SPACE
from ..common.turns import Turns

if TYPE_CHECKING:
    from agent_framework import ContextProvider, FunctionTool

    from .providers import SharedHistoryProvider

__all__ = ["AgentFrameworkAdapter"]


class AgentFrameworkAdapter(Adapter):
    framework = "agent_framework"

    def context_provider(
        self,
        space_key: str | None = None,
        *,
        agent_id: str = "default",
        space: str = USER_SPACE,
        save: bool = True,
        source_id: str = "memory_interop",
        **recall: Any,
    ) -> ContextProvider:
        """For `Agent(context_providers=[...])`: stores each turn, and sends the model the profile and what it recalls.

        The user's id is `session.state[space_key]`. `recall` holds `profile_tokens` and options of `prompt_block`.
        """
        with needs("AgentFrameworkAdapter.context_provider()", "agent-framework"):
            from .providers import SharedContextProvider
        return SharedContextProvider(self.store, Users(space_key, space), Turns(agent_id, recall), source_id, save)

    def history_provider(
        self,
        space_key: str | None = None,
        *,
        agent_id: str = "default",
        space: str = USER_SPACE,
        source_id: str = "memory_interop_history",
        **options: Any,
    ) -> SharedHistoryProvider:
        """A durable history for each session. `options` are those of `HistoryProvider`."""
        with needs("AgentFrameworkAdapter.history_provider()", "agent-framework"):
            from .providers import SharedHistoryProvider
        return SharedHistoryProvider(self.store, Users(space_key, space), agent_id, source_id, **options)

    def tools(
        self, *, agent_id: str = "default", space_key: str | None = None, space: str = USER_SPACE, fixed: bool = False
    ) -> list[FunctionTool]:
        """For `Agent(tools=...)`: remember, search, correct and forget.

        They follow the user of the agent's providers, or else their own `space_key`. With `fixed`, they stay in this
        adapter's space for every user.
        """
        with needs("AgentFrameworkAdapter.tools()", "agent-framework"):
            from agent_framework import FunctionInvocationContext, tool

            from .providers import run_of
        users = Users(space_key, space)
        context = Parameter("ctx", Parameter.KEYWORD_ONLY, default=None, annotation=FunctionInvocationContext)
        return [
            tool(each)
            for each in RunTools(self.store, agent_id, fixed).threaded(lambda ctx: run_of(ctx, users), context)
        ]
