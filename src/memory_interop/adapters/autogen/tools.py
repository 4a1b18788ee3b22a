"""The memory tools, which follow the conversation whose model called them."""

import inspect
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from autogen_core import CancellationToken
from autogen_core.models import AssistantMessage, LLMMessage
from autogen_core.tools import FunctionTool

from ..common.concurrency import bound
from ..common.runs import Run
from ..common.tools import RunTools

_asked: ContextVar[Mapping[str, Run] | None] = ContextVar("memory_interop.autogen.asked", default=None)
"""The run of each pending call, by the call's id. A cancelled run leaves entries behind, so a tool looks up its own."""
_running: ContextVar[Run | None] = ContextVar("memory_interop.autogen.running", default=None)


def note_calls(message: LLMMessage, run: Run) -> None:
    """AutoGen tells a tool nothing of its agent, but adds the call to the agent's context just before it."""
    calls = message.content if isinstance(message, AssistantMessage) and isinstance(message.content, list) else []
    _asked.set({call.id: run for call in calls})


def function_tools(tools: RunTools) -> list[FunctionTool]:
    return [_Tool(tool, inspect.getdoc(tool) or "") for tool in tools.threaded(lambda _: _running.get() or Run())]


class _Tool(FunctionTool):
    async def run_json(
        self, args: Mapping[str, Any], cancellation_token: CancellationToken, call_id: str | None = None
    ) -> Any:
        with bound(_running, None if call_id is None else (_asked.get() or {}).get(call_id)):
            return await super().run_json(args, cancellation_token, call_id)
