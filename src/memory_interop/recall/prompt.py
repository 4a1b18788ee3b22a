"""A block of recalled memories for a model to read."""

import re
from collections.abc import Iterable
from typing import Any

from ..model.blocks import PromptBlock as PromptBlock
from ..model.memory import Memory
from ..model.messages import BLOCK_END, BLOCK_START

MIN_RELEVANCE = 0.12

_SMALL_TALK = re.compile(
    r"""(?i: hi | hello | hey | hiya | howdy | yo | greetings | (?:good\s)?(?:morning | afternoon | evening | night)
          | (?:good)?bye | thanks | thank\syou | thx | cheers ) \b (?: ,?\s [A-Z][a-z]+ (?=[,.!]|$) )?  # and a name
    | (?i: how(?:'s | \sis | \sare | \shave) \s (?:you | it | things) (?:\s(?:doing | going | been))? (?:\stoday)?
        | (?:that(?:'s | \sis | \swas) \s)? (?:(?:very | really) \s)?
          (?:helpful | great | cool | nice | fine | good | perfect)
        | what'?s\sup | see\syou | got\sit | sounds | (?:so | very)\smuch | a\slot | there | again | all | everyone
        | please | ok(?:ay)? | yes | yeah | yep | no(?:pe)? | sure | lol ) \b
    """,
    re.VERBOSE,
)
_PIECE = re.compile(r"([A-Z]?[a-z]{1,12}(?![A-Za-z0-9]))|[A-Za-z0-9]+|[^ ]")
_SHORTEST_EXCERPT = 24  # tokens


def is_small_talk(query: str) -> bool:
    """A greeting is very like every stored greeting, and calls for none of them."""
    return not re.search(r"\w", _SMALL_TALK.sub("", query.replace("\u2019", "'")))


def estimate_tokens(text: str) -> int:
    """Errs high for the common tokenizers: four letters a token in plain words, a token a byte in anything else."""
    plain = sum(-(-(len(piece[0]) + 1) // 4) if piece[1] else len(piece[0].encode()) for piece in _PIECE.finditer(text))
    return max(plain, -(-len(text) // 4))


def render_block(memories: Iterable[Memory], max_tokens: int, degraded: bool) -> PromptBlock:
    """The first memories that fit. No one memory takes more than half of the room while others wait."""
    distinct: dict[tuple[str, str], Memory] = {}
    for memory in memories:
        if memory.text.strip():
            distinct.setdefault((speaker_of(memory.context), memory.text), memory)
    room = whole = max_tokens - estimate_tokens(f"{BLOCK_START}\n{BLOCK_END}")
    lines, shown = [], []
    for place, memory in enumerate(distinct.values(), 1):
        share = room if place == len(distinct) else min(room, max(whole // 2, 4 * _SHORTEST_EXCERPT))
        if line := _line(memory, share - 1):
            lines.append(line)
            shown.append(memory)
            room -= estimate_tokens(line) + 1
    return PromptBlock("\n".join([BLOCK_START, *lines, BLOCK_END]) if lines else "", shown, degraded)


def speaker_of(context: dict[str, Any]) -> str:
    """Who said a message. Empty for other memories."""
    return str(context.get("name") or context["role"]) if "role" in context else ""


def _line(memory: Memory, tokens: int) -> str | None:
    source = f", via {memory.source_framework}" if memory.source_framework else ""
    speaker = f"{speaker}: " if (speaker := speaker_of(memory.context)) else ""
    most = min(max(tokens, 1), len(memory.text))
    text = " ".join(memory.text.split(maxsplit=4 * most))[: 8 * most]
    # On one line and with no angle bracket, stored text can neither close the block nor pose as another entry.
    line = " ".join(f"- [{memory.valid_from.date()}{source}] {speaker}{text}".split()).replace("<", "&lt;")
    if estimate_tokens(line) <= tokens:
        return line
    if tokens < _SHORTEST_EXCERPT:
        return None
    while (size := estimate_tokens(f"{line}...")) > tokens:
        line = line[: min(len(line) - 1, len(line) * tokens // size)]
    return f"{line}..."
