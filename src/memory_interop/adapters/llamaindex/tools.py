"""The memory tools, which follow the memory that a run is given."""

import asyncio
from typing import Any

from llama_index.core.tools import FunctionTool, ToolOutput
from llama_index.core.workflow import Context

from ..common.runs import Run
from ..common.tools import RunTools
from .block import RecallBlock
from .chat_store import ChatStore


def function_tools(tools: RunTools) -> list[FunctionTool]:
    return [_Tool(tools, FunctionTool.from_defaults(plain)) for plain in tools.plain(lambda _: Run())]


class _Tool(FunctionTool):
    """An agent passes its run's `Context`. Other callers, such as `predict_and_call`, have none."""

    def __init__(self, tools: RunTools, plain: FunctionTool) -> None:
        async def call(*args: Any, ctx: Context | None = None, **arguments: Any) -> str:
            run = await _run_of(ctx)
            named = dict(zip(plain.metadata.get_parameters_dict()["properties"], args, strict=False))
            return await asyncio.to_thread(tools.call, plain.metadata.get_name(), run, named | arguments)

        super().__init__(lambda *args, ctx=None, **arguments: plain.fn(*args, **arguments), plain.metadata, call)
        self.requires_context, self.ctx_param_name = True, "ctx"

    def call(self, *args: Any, **kwargs: Any) -> ToolOutput:
        return super().call(*args, **{"ctx": None} | kwargs)

    async def acall(self, *args: Any, **kwargs: Any) -> ToolOutput:
        return await super().acall(*args, **{"ctx": None} | kwargs)


async def _run_of(ctx: Context | None) -> Run:
    memory = await ctx.store.get("memory", default=None) if ctx else None
    parts = [getattr(memory, "sql_store", None), *getattr(memory, "memory_blocks", ())]
    ours = next((part for part in parts if isinstance(part, ChatStore | RecallBlock)), None)
    return Run(ours.store.space_name, False, getattr(memory, "session_id", None)) if ours else Run()
