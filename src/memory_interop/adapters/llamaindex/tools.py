"""The memory tools, which follow the memory that a run is given."""

import asyncio
from typing import Any, Self

from llama_index.core.tools import FunctionTool, ToolOutput
from llama_index.core.workflow import Context

from ..common.runs import Run, RunTools
from .block import RecallBlock
from .chat_store import ChatStore


class MemoryTool(FunctionTool):
    """An agent passes its run's `Context`. Other callers, such as `predict_and_call`, have none."""

    @classmethod
    def all_of(cls, tools: RunTools) -> list[FunctionTool]:
        return [cls._of(tools, FunctionTool.from_defaults(plain)) for plain in tools.plain(lambda _: Run())]

    @classmethod
    def _of(cls, tools: RunTools, plain: FunctionTool) -> Self:
        async def call(*args: Any, ctx: Context | None = None, **arguments: Any) -> str:
            run = await _run_of(ctx)
            named = dict(zip(plain.metadata.get_parameters_dict()["properties"], args, strict=False))
            return await asyncio.to_thread(tools.call, plain.metadata.get_name(), run, named | arguments)

        tool = cls(lambda *args, ctx=None, **arguments: plain.fn(*args, **arguments), plain.metadata, call)
        tool.requires_context, tool.ctx_param_name = True, "ctx"
        return tool

    def call(self, *args: Any, **kwargs: Any) -> ToolOutput:
        return super().call(*args, **{"ctx": None} | kwargs)

    async def acall(self, *args: Any, **kwargs: Any) -> ToolOutput:
        return await super().acall(*args, **{"ctx": None} | kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> ToolOutput:
        return self.call(*args, **kwargs)


async def _run_of(ctx: Context | None) -> Run:
    memory = await ctx.store.get("memory", default=None) if ctx else None
    parts = [getattr(memory, "sql_store", None), *getattr(memory, "memory_blocks", ())]
    ours = next((part for part in parts if isinstance(part, ChatStore | RecallBlock)), None)
    return Run(ours._store.space_name, False, getattr(memory, "session_id", None)) if ours else Run()
