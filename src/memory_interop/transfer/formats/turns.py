"""What the readers of coding agents' transcripts return."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...model.errors import InvalidInput

Lines = Iterable[dict[str, Any]]


class Said(NamedTuple):
    """A prompt or a reply as the client wrote it. `id` is the one that a hook gives it, where both can know it."""

    role: str
    text: str
    id: str
    time: Any
    origin: str | None = None  # an id that it keeps when a fork copies it into another session
    is_copy: bool = False


@dataclass
class Transcript:
    session_id: str
    folder: str | None = None
    remote: str | None = None
    said: list[Said] = field(default_factory=list)

    def add(self, said: Said) -> None:
        """Of replies in a row, only the last is the final one."""
        if said.text.strip():
            if said.role == "assistant" and self.said and self.said[-1].role == "assistant":
                self.said.pop()
            self.said.append(said)


def text_in(content: Any) -> str:
    """The text blocks of a message, without thoughts and tools' traffic."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise drifted("a message has no content")
    blocks = ({"text": block} if isinstance(block, str) else block for block in content)
    return "\n".join(
        block["text"]
        for block in blocks
        if isinstance(block.get("text"), str)
        and block.get("type", "text").lower() == "text"
        and not block.get("thought")
    )


def drifted(sign: str) -> InvalidInput:
    return InvalidInput(f"Its format is not the known one: {sign}. A newer memory-interop may read it.")
