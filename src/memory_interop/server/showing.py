"""A memory's context as a model may read it, for the routes whose callers are models."""

from typing import Any

from ..model.readable import is_tool_output
from ..model.results import Memory
from ..model.secrets import mask_value


def readable_context(memory: Memory) -> dict[str, Any]:
    context = memory.context
    if memory.kind == "episodic":  # `native` says the message again, in its framework's form
        context = {name: item for name, item in context.items() if name != "native"}
    if is_tool_output(memory.value, memory.context):  # some providers give it the user's role
        context = context | {"role": "tool"}
    return dict(mask_value(context))
