"""LlamaIndex's messages as JSON, and as the text that other frameworks read."""

from typing import Any

from llama_index.core.base.llms.types import ChatMessage, TextBlock

from ...model.messages import BLOCK_START
from ...model.results import Memory
from ..common.transcript import Codec

_ROLES = {"chatbot": "assistant", "model": "assistant", "function": "tool", "developer": "system"}


def without_memory_blocks(message: ChatMessage) -> ChatMessage | None:
    """The message as it was before `Memory.get` put its blocks in. None if it made the whole message."""
    kept = [
        block
        for block in message.blocks
        if not (isinstance(block, TextBlock) and BLOCK_START in block.text and block.text.strip().endswith("</memory>"))
    ]
    return None if message.blocks and not kept else message.model_copy(update={"blocks": kept})


def to_message(message: ChatMessage) -> dict[str, Any]:
    return {"role": _ROLES.get(message.role.value, message.role.value), "content": message.content or ""}


def _from_memory(memory: Memory) -> ChatMessage:
    # A tool's result is not valid without its call, and additional_kwargs would be sent to the provider.
    role = memory.context["role"]
    return ChatMessage(role=role if role in ("user", "system") else "assistant", content=memory.text)


CODEC: Codec[ChatMessage] = Codec(
    lambda message: message.model_dump(mode="json"), ChatMessage.model_validate, to_message, _from_memory
)
