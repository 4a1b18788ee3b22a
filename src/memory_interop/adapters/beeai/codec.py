"""BeeAI's messages as JSON, and as the text that other frameworks read."""

import json
from datetime import datetime
from typing import Any

from beeai_framework.backend import AnyMessage, AssistantMessage, CustomMessage, SystemMessage, ToolMessage, UserMessage

from ...model.results import Memory
from ...model.texts import text_of
from ..common.native import as_json
from ..common.transcript import Codec

_CLASSES: dict[str, Any] = {
    "user": UserMessage,
    "assistant": AssistantMessage,
    "system": SystemMessage,
    "tool": ToolMessage,
}
_FINAL_ANSWER = "final_answer"  # the tool through which an agent replies


def _dump(message: AnyMessage) -> dict[str, Any]:
    return {
        "role": str(message.role),
        "custom": isinstance(message, CustomMessage),
        "content": [as_json(dict(part)) for part in message.content],  # model_dump() leaves out a file's fields
        "meta": as_json(message.meta),
        "times": [name for name, item in message.meta.items() if isinstance(item, datetime)],
        "id": message.id,
    }


def _load(data: dict[str, Any]) -> AnyMessage:
    meta = data["meta"] | {name: datetime.fromisoformat(data["meta"][name]) for name in data["times"]}
    if data["custom"] or data["role"] not in _CLASSES:
        return CustomMessage(data["role"], data["content"], meta, id=data["id"])
    message: AnyMessage = _CLASSES[data["role"]](data["content"], meta, id=data["id"])
    return message


def _to_message(message: AnyMessage) -> dict[str, Any]:
    return {"role": str(message.role), "content": "\n".join(filter(None, map(_text, message.content)))}


def _text(part: Any) -> str:
    kind, is_answer = getattr(part, "type", None), getattr(part, "tool_name", None) == _FINAL_ANSWER
    if kind == "tool-call" and is_answer and part.is_valid():
        answer = json.loads(part.args)
        return text_of(answer["response"] if isinstance(answer, dict) and answer.keys() == {"response"} else answer)
    if kind == "tool-result" and not is_answer:
        return text_of(as_json(part.result))
    return str(getattr(part, "text", "")) if kind == "text" else ""


def _from_memory(memory: Memory) -> AnyMessage:
    meta = {"createdAt": memory.valid_from, "source_framework": memory.source_framework}
    role = memory.context["role"]
    # A tool's result is not valid without its call.
    message: AnyMessage = _CLASSES.get(role if role != "tool" else "", AssistantMessage)(memory.text, meta)
    return message


CODEC: Codec[AnyMessage] = Codec(_dump, _load, _to_message, _from_memory)
