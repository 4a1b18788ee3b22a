"""The harness's `Memory`, which also stores each turn, and gives the model the profile and recall."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import AgentRunResult, ModelMessage, ModelRequest, RunContext, TextContent, UserPromptPart
from pydantic_ai.capabilities import durable_operation
from pydantic_ai.models import ModelRequestContext
from pydantic_ai_harness.memory import Memory

from ...model.errors import MemoryInteropError
from ..common.turns import Message, Turns, spoken_only
from .file_store import FileStore
from .notebook import Notebook


class RecallingMemory(Memory[Any]):
    turns: Turns  # set by the adapter
    _has_started = False  # on the copy that each run makes

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """The hook whose changes are for one request alone, and which comes after the harness has added its part."""
        messages: list[Any] = list(request_context.messages)
        prompts = [place for place, each in enumerate(messages) if _prompt_text(each)]
        if not prompts:
            return request_context
        if not self._has_started:
            await self._capture(ctx, _said(ctx.messages, ctx.run_id))
        again, self._has_started = self._has_started, True
        profile, recalled = await self._recall(ctx, _said(messages), again)
        if recalled:
            last = messages[prompts[-1]]
            messages[prompts[-1]] = replace(last, parts=[*last.parts, UserPromptPart(recalled)])
        if profile:
            parts = list(messages[prompts[0]].parts)
            start = next(place for place, part in enumerate(parts) if isinstance(part, UserPromptPart))
            parts.insert(start, UserPromptPart(profile))
            messages[prompts[0]] = replace(messages[prompts[0]], parts=parts)
        return replace(request_context, messages=messages)

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        # Only the last reply: an earlier one may be one that a validator rejected.
        said = _said(result.all_messages(), ctx.run_id)
        await self._capture(ctx, [each for each in said if each["role"] == "user" or each is said[-1]])
        return await super().after_run(ctx, result=result)

    @durable_operation("capture")
    async def _capture(self, ctx: RunContext[Any], said: list[Message]) -> None:
        try:
            await asyncio.to_thread(self.turns.save, self._notebook(ctx).store, str(ctx.conversation_id), said)
        except MemoryInteropError as error:
            if self.injection_errors == "raise":
                raise
            logging.getLogger("memory_interop").error("The turn was not saved: %s", error)

    @durable_operation("recall")
    async def _recall(self, ctx: RunContext[Any], said: list[Message], again: bool) -> tuple[str, str]:
        if not self.inject_memory:
            return "", ""
        try:
            notes = await asyncio.to_thread(self._notebook(ctx).notes, self.turns, ctx.conversation_id, said, again)
        except MemoryInteropError:
            if self.injection_errors == "raise":
                raise
            return "", ""
        return self._scanned(notes.profile), self._scanned(notes.recalled)

    def _scanned(self, block: str) -> str:
        is_flagged = block and self.scanner and self.scanner.scan(block, source="memory:recalled").flagged
        return "" if is_flagged else str(block)

    def _notebook(self, ctx: RunContext[Any]) -> Notebook:
        store, scope = self.resolve_scope(ctx)
        assert isinstance(store, FileStore)
        return store.notebook(scope)


def _said(messages: Sequence[ModelMessage], run_id: str | None = None) -> list[Message]:
    """With `run_id`, only that run's. Their ids are then the same however often they are asked for."""
    own = (each for each in messages if run_id in (None, each.run_id))
    said = spoken_only(
        {"role": "user", "content": _prompt_text(each)}
        if isinstance(each, ModelRequest)
        else {"role": "assistant", "content": each.text or ""}
        for each in own
    )
    return [{**each, "id": f"{run_id}/{place}"} for place, each in enumerate(said)]


def _prompt_text(message: ModelMessage) -> str:
    contents = [part.content for part in message.parts if isinstance(part, UserPromptPart)]
    items = [item for content in contents for item in ([content] if isinstance(content, str) else content)]
    texts = [item.content if isinstance(item, TextContent) else item for item in items]
    return "\n".join(text for text in texts if isinstance(text, str))
