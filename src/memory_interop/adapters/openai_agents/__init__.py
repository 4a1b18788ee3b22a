"""The OpenAI Agents SDK."""

from __future__ import annotations

import dataclasses
from inspect import Parameter
from typing import TYPE_CHECKING, Any

from ...model.checks import optional_name
from ..base import Adapter
from ..common.extras import needs
from ..common.runs import Run, RunTools, Users
from ..common.spaces import USER_SPACE
from ..common.turns import Turns

if TYPE_CHECKING:
    from agents import RunConfig, RunHooks, Session, SessionSettings, Tool
    from agents.run_config import CallModelInputFilter

__all__ = ["OpenAIAgentsAdapter"]


class OpenAIAgentsAdapter(Adapter):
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
        """For `Runner.run(agent, text, **memory)`: stores each turn, and sends the model the profile and recall.

        `session` is the run's `Session`, or only the id to store the turns under. The user's id is under `space_key` in
        the run's context. Your own `run_config` and `hooks` go here, and still apply. `recall` holds `profile_tokens`
        and options of `prompt_block`.
        """
        with needs("OpenAIAgentsAdapter.memory()", "openai-agents"):
            from agents import RunConfig

            from .recall import MemoryFilter, MemoryHooks
        config, users, turns = run_config or RunConfig(), Users(space_key, space), Turns(agent_id, recall)
        filter = MemoryFilter(self.store, _run(session), users, turns, True, config.call_model_input_filter)
        options: dict[str, Any] = {} if isinstance(session, str | None) else {"session": session}
        config = dataclasses.replace(config, call_model_input_filter=filter)
        return options | {"run_config": config, "hooks": MemoryHooks(filter, hooks, bool(config.output_guardrails))}

    def input_filter(
        self, *, space_key: str | None = None, agent_id: str = "default", space: str = USER_SPACE, **recall: Any
    ) -> CallModelInputFilter:
        """For `RunConfig(call_model_input_filter=...)`: the profile and recall of `memory`. It stores nothing."""
        with needs("OpenAIAgentsAdapter.input_filter()", "openai-agents"):
            from .recall import MemoryFilter
        return MemoryFilter(self.store, Run(), Users(space_key, space), Turns(agent_id, recall), False, None)

    def session(
        self,
        session_id: str,
        *,
        agent_id: str = "default",
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> Session:
        """For `Runner.run(..., session=...)`."""
        with needs("OpenAIAgentsAdapter.session()", "openai-agents"):
            from .runs import RunSession
        return RunSession(self.store, session_id, agent_id, session_settings)

    def tools(
        self, *, agent_id: str = "default", space_key: str | None = None, space: str = USER_SPACE, fixed: bool = False
    ) -> list[Tool]:
        """For `Agent(tools=...)`: remember, search, correct and forget.

        They follow the user of the run's `memory`, filter or session, or else their own `space_key`. With `fixed`,
        they stay in this adapter's space for every user.
        """
        with needs("OpenAIAgentsAdapter.tools()", "openai-agents"):
            from agents import RunContextWrapper, function_tool

            from .recall import run_of
        users, context = (
            Users(space_key, space),
            Parameter("ctx", Parameter.POSITIONAL_ONLY, annotation=RunContextWrapper),
        )
        tools = RunTools(self.store, agent_id, fixed).threaded(lambda ctx: run_of(ctx, users), context)
        return [function_tool(tool) for tool in tools]


def _run(session: Session | str | None) -> Run:
    from .runs import RunSession

    id = optional_name(getattr(session, "session_id", session), "The session's id")
    return Run(session.store.space_name if isinstance(session, RunSession) else None, False, id)
