"""A memory as a model may read it outside its own conversation: whose words it holds, less secrets and non-text."""

import re
from collections.abc import Mapping
from typing import Any

from .json_pieces import PIECE
from .results import Event, Memory
from .secrets import MASK, mask_secrets, mask_value

USER_ROLES = ("user", "human")
ASSISTANT_ROLES = ("assistant", "ai", "model")
INSTRUCTION_ROLES = ("system", "developer")
TOOL_ROLES = ("tool", "function", "ipython", "observation", "toolResult", "tool_result", "tool_response")

MASKED = "is_secret"
"""In a message's context: all of its text is a secret."""

_TOOL_TYPE = re.compile(
    r"(?:tool|function)[-_]?(?:result|return|response|output)|call_output|^search_result$", re.IGNORECASE
)
_TOOL_FIELDS = ("tool_call_id", "tool_use_id", "toolResult", "function_response", "functionResponse")
_TAGGED_OUTPUT = re.compile(r"\s*<(?:tool[-_](?:response|result|output)|function[-_]results?)\b")
# The look-behind keeps this linear: a run is tried from its start only.
_RUN = re.compile(r"(?:data:[\w.+/-]{1,80};base64,)?(?<![\w+/-])[\w+/-]{60,}(?:\r?\n[\w+/-]{60,})*={0,2}", re.ASCII)
_OUTSIDE_RUNS = re.compile(r"[^\w+/=\r\n:;,.-]", re.ASCII)
_WORDS = re.compile(r"[a-z]{4,}")
_WORDY_KEY = re.compile(r"(?![a-f]{8})[^\W\d_]{3,20}(?:[ _./-][^\W\d_]{2,20}){0,4}")
_BARE_VALUE = 3  # words


def readable_text(memory: Memory | Event) -> str:
    return without_blobs(mask_secrets(own_text(memory.text or "", memory.value, memory.context, memory.key)))


def readable_value(memory: Memory | Event) -> Any:
    return MASK if memory.context.get(MASKED) else mask_value(memory.value, memory.key or "")


def subject_of(key: str | None, text: str, context: Mapping[str, Any]) -> str:
    """A prefix such as "home city: ", for a value that means nothing without its key."""
    if len(text) > 60 or len(text.split()) > _BARE_VALUE or ":" in text or "role" in context:
        return ""
    words = re.sub(r"[_./-]", " ", key) if key and text and _WORDY_KEY.fullmatch(key) else ""
    return f"{words}: " if words.casefold() not in text.casefold() else ""


def speaker_of(memory: Memory | Event) -> str:
    """Who said a message. Empty for other memories."""
    context = memory.context
    if is_tool_output(memory.value, context):
        return f"tool {context['name']}" if context.get("name") and context["role"] in TOOL_ROLES else "tool"
    return str(context.get("name") or context["role"]) if "role" in context else ""


def is_tool_output(value: Any, context: Mapping[str, Any]) -> bool:
    """Some providers send a tool's output as a message of the user's."""
    if "role" not in context:
        return False
    if context["role"] in TOOL_ROLES or _is_tool_part(context):
        return True
    return _has_tool_part(value) and not spoken_text(value).strip()


def own_text(text: str, value: Any, context: Mapping[str, Any], key: str | None = None) -> str:
    """A memory's text, less any tool results beside a speaker's words, and less a secret that its key gives away."""
    if "role" in context:
        if context.get(MASKED):
            return MASK
        return (spoken_text(value) or text) if _has_tool_part(value) else text
    return MASK if key and len(text) <= 200 and text == str(value) and mask_value(value, key) == MASK else text


def spoken_text(content: Any) -> str:
    """The text parts of a message that are no tool's output."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(spoken_text, content)))
    if _is_tool_part(content):
        return ""
    if isinstance(content, Mapping):
        return spoken_text(content.get("text") or content.get("content"))
    return content if isinstance(content, str) else ""


def without_blobs(text: str) -> str:
    """With `[data]` for each long run of base64 or hexadecimal. A long path or name is mostly words, and stays."""

    def replace(run: re.Match[str]) -> str:
        sample = run[0][:400]
        is_words = sum(map(len, _WORDS.findall(sample))) > len(sample) // 2
        return run[0] if not run[0].startswith("data:") and (is_words or len(run[0]) <= 128) else "[data]"

    # A piece at a time, since a search keeps the interpreter's lock.
    pieces, start = [], 0
    while start + PIECE < len(text) and (cut := _OUTSIDE_RUNS.search(text, start + PIECE)):
        pieces.append(_RUN.sub(replace, text[start : cut.end()]))
        start = cut.end()
    return "".join([*pieces, _RUN.sub(replace, text[start:])]) if len(text) >= 60 else text


def _has_tool_part(content: Any) -> bool:
    return any(map(_is_tool_part, content)) if isinstance(content, list) else _is_tool_part(content)


def _is_tool_part(part: Any) -> bool:
    if not isinstance(part, Mapping):
        return isinstance(part, str) and _TAGGED_OUTPUT.match(part) is not None
    type = part.get("type") or part.get("part_kind")
    return any(map(part.get, _TOOL_FIELDS)) or (isinstance(type, str) and _TOOL_TYPE.search(type) is not None)
