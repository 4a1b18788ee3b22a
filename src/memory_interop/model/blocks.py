"""Text for a model to read: what a caller asks for, and what comes back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from .checks import MAX_ITEMS, brief, check_count, check_list, optional_name
from .errors import InvalidInput
from .messages import check_message
from .readable import ASSISTANT_ROLES, USER_ROLES, spoken_text
from .results import Memory

_TURNS = 6
_TURN_CHARACTERS = 2000


class Turn(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Block:
    """`history` is the last turns before the query."""

    max_tokens: int
    exclude_session: str | None = None
    history: tuple[Turn, ...] = ()


class PromptBlock(str):
    """Text for a model to read, with the `memories` that it shows. It is empty when nothing relevant fits."""

    memories: list[Memory]
    degraded: bool
    positions: dict[str, int]

    def __new__(
        cls,
        text: str = "",
        memories: Iterable[Memory] = (),
        degraded: bool = False,
        positions: Mapping[str, int] | None = None,
    ) -> Self:
        block = super().__new__(cls, text)
        block.memories = list(memories)
        block.degraded = degraded
        block.positions = dict(positions or {})
        return block


def make_block(max_tokens: Any, exclude_session: Any, history: Any = None) -> Block:
    return Block(
        check_count(max_tokens, "max_tokens"),
        optional_name(exclude_session, "exclude_session"),
        () if history is None else _last_turns(history),
    )


def _last_turns(history: Any) -> tuple[Turn, ...]:
    if isinstance(history, str | Mapping) or not isinstance(history, Iterable):
        raise InvalidInput("history must be a list of messages like [{'role': 'user', 'content': 'Hello'}].")
    turns: list[Turn] = []
    for raw in reversed(check_list(history, "history", MAX_ITEMS)):
        if not isinstance(raw, Mapping):
            raise InvalidInput(f"Each message of history must be a dict with role and content, not {brief(raw)}.")
        if raw.get("role") in (*USER_ROLES, *ASSISTANT_ROLES):  # a provider's tool items may have no role
            message = check_message({"role": raw["role"], "content": spoken_text(raw.get("content"))})
            if message and message.content.strip():
                turns.append(Turn(message.role, message.content[-_TURN_CHARACTERS:]))
        if len(turns) == _TURNS:
            break
    return tuple(reversed(turns))
