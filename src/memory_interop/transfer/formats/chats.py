"""What the exports of chat products share: only what was said is kept, with its secrets masked."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ...model.checks import brief
from ...model.errors import InvalidInput
from ...model.secrets import mask_secrets
from ..items import Conversation, Item, ItemReader
from ..lines import at

_ADVICE = "The format may have changed: upgrade memory-interop, or save the messages with role and content."
_THOUGHT = re.compile(r"(?s)\A\s*<(think|thinking)>.*?(?:</\1>|\Z)|<antThinking>.*?(?:</antThinking>|\Z)")


class Said(NamedTuple):
    """A message of the user or the assistant. `time` is as the file has it."""

    role: str
    text: str
    place: str
    id: Any = None
    time: Any = None


class Chats:
    """One pass over the conversations of a file. It ends in `check`."""

    def __init__(self, reader: ItemReader) -> None:
        self.reader = reader
        self._yielded: dict[str, bool] = {}

    def read(
        self, framework: str, session_id: Any, turns: Iterable[Said], start: Any = None, title: Any = None
    ) -> Iterator[Item]:
        """With no `session_id`, the conversation is known by its messages."""
        turns = [turn._replace(text=text) for turn in turns if (text := _stored_text(turn))]
        self.met(framework, bool(turns))
        if not turns:
            return
        messages = [{"role": each.role, "content": each.text, "id": each.id, "timestamp": each.time} for each in turns]
        name = session_id or self.reader.session_for({}, self.reader.next_conversation(), messages)
        within = Conversation({}, name, bool(session_id), self.reader.dates.read(start, "Its time"))
        context = {"title": mask_secrets(title)} if title and isinstance(title, str) else {}
        for turn, message in zip(turns, messages, strict=True):
            with at(turn.place.rpartition(", ")[2]):
                yield self.reader.read(message | context, turn.place, framework, within=within)

    def met(self, framework: str, has_yielded: bool) -> None:
        self._yielded[framework] = has_yielded or self._yielded.get(framework, False)

    def check(self) -> None:
        for framework, has_yielded in self._yielded.items():
            if not has_yielded:
                name = self.reader.path.name
                raise drifted(f"{name} is in the format of {framework}, but nothing that was said is found in it")


def drifted(cause: str) -> InvalidInput:
    return InvalidInput(f"{cause}. {_ADVICE}")


def with_fields(value: Any, what: str, *names: str) -> dict[str, Any]:
    """`value`, which must be an object that has these fields."""
    if not isinstance(value, dict):
        raise drifted(f"{what} is {brief(value)}, where an object should be")
    if missing := [name for name in names if name not in value]:
        raise drifted(f"{what} has no {missing[0]!r}")
    return value


def role_of(speaker: Any, roles: Mapping[str, str | None]) -> str | None:
    """None for a speaker whose messages are left out."""
    if not isinstance(speaker, str) or speaker.lower() not in roles:
        raise drifted(f"Its speaker is {brief(speaker)}, which is none of {', '.join(roles)}")
    return roles[speaker.lower()]


def text_in(content: Any) -> str:
    """A text, or the text blocks of a list."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise drifted(f"Its content is {brief(content)}, where text or a list should be")
    blocks = ({"text": each} if isinstance(each, str) else with_fields(each, "A block") for each in content)
    texts = [with_fields(each, "A text block", "text")["text"] for each in blocks if each.get("type", "text") == "text"]
    return "\n\n".join(filter(None, (text_in(text).strip() for text in texts)))


def _stored_text(turn: Said) -> str:
    return mask_secrets((_THOUGHT.sub("", turn.text) if turn.role == "assistant" else turn.text).strip())
