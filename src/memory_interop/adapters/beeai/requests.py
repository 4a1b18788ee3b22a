"""Changes to what an agent is about to send its model. They leave the agent's memory as it is."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from beeai_framework.backend import AnyMessage, ChatModelStartEvent
from beeai_framework.context import RunContext
from beeai_framework.emitter import EmitterOptions, EventMeta

AWAITED = EmitterOptions(match_nested=True, is_blocking=True)


def before_model(ctx: RunContext, change: Callable[[ChatModelStartEvent, EventMeta], Awaitable[None]]) -> None:
    """For the run's own calls of a model, and not those of the agents that it runs."""

    def is_own_model(event: EventMeta) -> bool:
        is_start = event.name == "start" and event.data_type is ChatModelStartEvent
        return is_start and event.trace is not None and event.trace.parent_run_id == ctx.run_id

    ctx.emitter.on(is_own_model, change, AWAITED)


def splice(event: ChatModelStartEvent, start: int, end: int, messages: Sequence[AnyMessage]) -> None:
    request = event.input
    request.messages = [*request.messages[:start], *messages, *request.messages[end:]]
    points: list[Any] = getattr(request, "cache_control_injection_points", None) or []
    for point in points:  # they name messages by their place
        if point.get("index", -1) >= start:
            point["index"] = max(point["index"] + len(messages) - (end - start), 0)
