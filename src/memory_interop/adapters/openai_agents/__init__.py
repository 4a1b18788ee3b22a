"""The OpenAI Agents SDK."""

from __future__ import annotations

import dataclasses
from inspect import Parameter
from typing import TYPE_CHECKING, Any

from ...model.checks import optional_name
from ..common.extras import BuiltInAdapter
from ..common.runs import Run, Users
from ..common.spaces import USER_SPACE
from ..common.tools import RunTools
from ..common.turns import Turns

if TYPE_CHECKING:
    from agents import RunConfig, RunHooks, Session, SessionSettings, Tool
    from agents.run_config import CallModelInputFilter


class OpenAIAgentsAdapter(BuiltInAdapter):
    """A store for the OpenAI Agents SDK.

    Each method raises FrameworkMissing if the framework is not installed, and InvalidInput for a wrong argument.
    """

    framework = "openai_agents"

    def memory(
        self,
        session: Session | str | None = None,
        *,
        space_key: str | None = None,
        agent_id: str = "default",
        space: str = USER_SPACE,
        run_config: RunConfig | None = None,
        hooks: RunHooks[Any] | None = None,
        **recall: Any,
    ) -> dict[str, Any]:
        """Returns keyword arguments for `Runner.run(agent, text, **memory)`.

        It stores each turn, and sends the model the profile and what it recalls.

        Args:
            session: The run's `Session`, or only the id to store the turns under.
            space_key: Where the run's context has the user's id. With none, the adapter's space is used.
            agent_id: The agent that its writes belong to.
            space: The template that makes a space's name of the user's id.
            run_config: Your own, which still applies. So do your `hooks`.
            recall: `profile_tokens`, and options of `prompt_block`.
        """
        from agents import RunConfig

        from .recall import MemoryFilter, MemoryHooks
        from .session import SharedSession

        config, users, turns = run_config or RunConfig(), Users(space_key, space), Turns(agent_id, recall)
        session_id = optional_name(getattr(session, "session_id", session), "The session's id")
        run = Run(session.store.space_name if isinstance(session, SharedSession) else None, False, session_id)
        filter = MemoryFilter(self.store, run, users, turns, config.call_model_input_filter)
        options: dict[str, Any] = {} if isinstance(session, str | None) else {"session": session}
        config = dataclasses.replace(config, call_model_input_filter=filter)
        return options | {"run_config": config, "hooks": MemoryHooks(filter, hooks, bool(config.output_guardrails))}

    def input_filter(
        self, *, space_key: str | None = None, agent_id: str = "default", space: str = USER_SPACE, **recall: Any
    ) -> CallModelInputFilter:
        """Returns a filter for `RunConfig(call_model_input_filter=...)`, with the arguments of `memory`.

        It sends the model the profile and what it recalls, and stores nothing.
        """
        from .recall import MemoryFilter

        return MemoryFilter(self.store, Run(), Users(space_key, space), Turns(agent_id, recall, saves=False), None)

    def session(
        self,
        session_id: str,
        *,
        agent_id: str = "default",
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> Session:
        """Returns `agent_id`'s durable history of the session, for `Runner.run(..., session=...)`.

        `session_settings` are the SDK's, such as the `limit` of items that the model is sent.
        """
        from .session import SharedSession

        return SharedSession(self.store, session_id, agent_id, session_settings)

    def tools(
        self, *, agent_id: str = "default", space_key: str | None = None, space: str = USER_SPACE, fixed: bool = False
    ) -> list[Tool]:
        """Returns the tools remember, search_memory, correct_memory and forget_memory, for `Agent(tools=...)`.

        Args:
            agent_id: The agent that its writes belong to.
            space_key: With `space`, as for `memory`. By default they follow the run's memory, filter or session.
            fixed: Keeps them in this adapter's space, whoever the run's user is.
        """
        from agents import RunContextWrapper, function_tool

        from .recall import run_of

        users = Users(space_key, space)
        context = Parameter("ctx", Parameter.POSITIONAL_ONLY, annotation=RunContextWrapper)
        tools = RunTools(self.store, agent_id, fixed).threaded(lambda ctx: run_of(ctx, users), context)
        return [function_tool(tool) for tool in tools]
