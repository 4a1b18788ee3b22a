"""Anthropic's messages, which hold tool calls, their results and thoughts as blocks beside what was said."""

from typing import Any

from ...model.secrets import mask_secrets

FRAMEWORK = "anthropic"

_NOT_SAID = ("tool_use", "tool_result", "thinking")  # also the endings of such types as redacted_thinking


def is_conversation(value: dict[str, Any], messages: list[Any]) -> bool:
    return "system" in value or any(map(is_message, messages))


def is_message(message: Any) -> bool:
    content = message.get("content") if isinstance(message, dict) else None
    return isinstance(content, list) and not all(map(_is_said, content))


def said_in(content: Any) -> Any:
    """With its secrets masked, and in the form that it has."""
    if isinstance(content, list):
        return [said_in(block) for block in content if _is_said(block)]
    if isinstance(content, dict) and isinstance(content.get("text"), str):
        return content | {"text": mask_secrets(content["text"])}
    return mask_secrets(content) if isinstance(content, str) else content


def _is_said(block: Any) -> bool:
    return not (isinstance(block, dict) and str(block.get("type")).endswith(_NOT_SAID))
