"""The memory tools, which follow the conversation whose model called them."""

import inspect
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from autogen_core import CancellationToken
from autogen_core.models import AssistantMessage, LLMMessage
from autogen_core.tools import FunctionTool

from ..common.runs import Run, RunTools

_asked: ContextVar[Mapping[str, Run] | None] = ContextVar("memory_interop.autogen.asked", default=None)
"""By id, the calls that await a result. A cancelled run leaves its own here, so a tool trusts only its id."""
_running: ContextVar[Run | None] = ContextVar("memory_interop.autogen.running", default=None)


def note_calls(message: LLMMessage, run: Run) -> None:
    """AutoGen tells a tool nothing of its agent, but adds the call to the agent's context just before it."""
    calls = message.content if isinstance(message, AssistantMessage) and isinstance(message.content, list) else []
    _asked.set({call.id: run for call in calls})


class MemoryTool(FunctionTool):
    @classmethod
    def all_of(cls, tools: RunTools) -> list[FunctionTool]:
        return [cls(tool, inspect.getdoc(tool) or "") for tool in tools.threaded(lambda _: _running.get() or Run())]

    async def run_json(
        self, args: Mapping[str, Any], cancellation_token: CancellationToken, call_id: str | None = None
    ) -> Any:
        token = _running.set(None if call_id is None else (_asked.get() or {}).get(call_id))
        try:
            return await super().run_json(args, cancellation_token, call_id)
        finally:
            _running.reset(token)
