"""Strands' messages as JSON, and as the text that other frameworks read."""

from typing import Any

from strands.types.content import Message
from strands.types.session import decode_bytes_values, encode_bytes_values

from ...model.checks import to_canonical_json
from ...model.results import Memory
from ...model.texts import text_of
from ..common.native import as_json
from ..common.transcript import Codec

_NOT_KEPT = "The memories that were found are not kept here. Search again."


def without_found(message: Message, store_name: str) -> Message:
    """Takes out what the manager's search tool found. That tool can have any name, so this goes by the result."""
    blocks: list[Any] = [
        {"toolResult": {**block["toolResult"], "content": [{"text": _NOT_KEPT}]}}
        if "toolResult" in block and _names_store(_result_text(block["toolResult"]), store_name)
        else block
        for block in message["content"]
    ]
    return {**message, "content": blocks}


def _names_store(text: str, name: str) -> bool:
    return "store_name" in text and to_canonical_json(name)[1:-1] in text


def _result_text(result: Any) -> str:
    parts = (part.get("text") or text_of(_dump(part.get("json"))) for part in result.get("content", ()))
    return "\n".join(part for part in parts if part and part != _NOT_KEPT)


def _dump(data: Any) -> Any:
    return as_json(encode_bytes_values(data))


def _to_message(message: Message) -> dict[str, Any]:
    blocks = message["content"]
    said = "\n".join(filter(None, (block.get("text") for block in blocks)))
    if not said and (results := [_result_text(block["toolResult"]) for block in blocks if "toolResult" in block]):
        return {"role": "tool", "content": "\n".join(filter(None, results))}
    return {"role": message["role"], "content": said}


def _from_memory(memory: Memory) -> Message:
    is_reply = memory.context["role"] == "assistant"
    return {"role": "assistant" if is_reply else "user", "content": [{"text": memory.text}]}


CODEC: Codec[Message] = Codec(_dump, decode_bytes_values, _to_message, _from_memory)
