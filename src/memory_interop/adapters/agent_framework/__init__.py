"""Microsoft Agent Framework."""

from __future__ import annotations

from inspect import Parameter
from typing import TYPE_CHECKING, Any

from ..common.extras import BuiltInAdapter
from ..common.runs import Users
from ..common.spaces import USER_SPACE
from ..common.tools import RunTools
from ..common.turns import Turns

if TYPE_CHECKING:
    from agent_framework import ContextProvider, FunctionTool

    from .providers import SharedHistoryProvider


class AgentFrameworkAdapter(BuiltInAdapter):
    """A store for Microsoft Agent Framework.

    Each method raises FrameworkMissing if the framework is not installed, and InvalidInput for a wrong argument.
    """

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
        """Returns a provider for `Agent(context_providers=[...])`.

        It stores each turn, and sends the model the profile and what it recalls.

        Args:
            space_key: Where `session.state` has the user's id. With none, the adapter's space is used.
            agent_id: The agent that its writes belong to.
            space: The template that makes a space's name of the user's id.
            save: False stores no message.
            source_id: Its name among the agent's providers, which must be unique.
            recall: `profile_tokens`, and options of `prompt_block`.
        """
        from .providers import SharedContextProvider

        return SharedContextProvider(self.store, Users(space_key, space), Turns(agent_id, recall, save), source_id)

    def history_provider(
        self,
        space_key: str | None = None,
        *,
        agent_id: str = "default",
        space: str = USER_SPACE,
        source_id: str = "memory_interop_history",
        **options: Any,
    ) -> SharedHistoryProvider:
        """Returns a provider that keeps each session's history in the store.

        `options` are those of `HistoryProvider`. The other arguments are as for `context_provider`.
        """
        from .providers import SharedHistoryProvider

        return SharedHistoryProvider(self.store, Users(space_key, space), agent_id, source_id, **options)

    def tools(
        self, *, agent_id: str = "default", space_key: str | None = None, space: str = USER_SPACE, fixed: bool = False
    ) -> list[FunctionTool]:
        """Returns the tools remember, search_memory, correct_memory and forget_memory, for `Agent(tools=...)`.

        Args:
            agent_id: The agent that its writes belong to.
            space_key: With `space`, as for `context_provider`. By default they follow the agent's providers.
            fixed: Keeps them in this adapter's space, whoever the run's user is.
        """
        from agent_framework import FunctionInvocationContext, tool

        from .providers import run_of

        users = Users(space_key, space)
        context = Parameter("ctx", Parameter.KEYWORD_ONLY, default=None, annotation=FunctionInvocationContext)
        tools = RunTools(self.store, agent_id, fixed).threaded(lambda ctx: run_of(ctx, users), context)
        return [tool(each) for each in tools]
