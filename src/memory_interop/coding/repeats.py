"""Takes out of a block what a session has been sent already."""

from typing import NamedTuple

from ..model.messages import BLOCK_END, BLOCK_START
from ..model.results import Memory, PromptBlock
from ..recall.text.sentences import sentences

_TELLING = 24  # characters of a sentence's start


class Fresh(NamedTuple):
    """`marks` name the sentences that `text` shows."""

    text: str
    memories: list[Memory]
    marks: list[str]


def unsent(block: PromptBlock, sent: set[str], room: int) -> Fresh:
    """The entries that show a new sentence, in at most `room` bytes. Nothing less relevant takes the others' place."""
    room -= len(BLOCK_START) + len(BLOCK_END) + 1
    kept, fresh, memories = list[str](), Fresh("", [], []), iter(block.memories)
    waiting: dict[str, str] = {}  # lines that are worth sending only with the next entry
    for line in block.split("\n")[BLOCK_START.count("\n") + 1 : -1]:
        if line == "...":
            if waiting.pop("question", None) is None and not waiting:
                waiting["gap"] = line
        elif not line.startswith("- "):
            is_title = line.endswith(":")
            waiting = (
                {"title": line} if is_title else {k: v for k, v in waiting.items() if k == "title"} | {"day": line}
            )
        else:
            marks = _marks(memory := next(memories), line)
            size = len("\n".join([*waiting.values(), line, ""]).encode())
            if not sent.issuperset(marks) and size <= room:
                kept, waiting, room = [*kept, *waiting.values(), line], {}, room - size
                fresh.memories.append(memory)
                fresh.marks.extend(marks)
            else:
                waiting.pop("question", None)
                if line.endswith("?"):  # a short answer needs it again
                    waiting["question"] = line
                elif kept and kept[-1].endswith("?") and not waiting:
                    waiting["gap"] = "..."
    return fresh._replace(text="\n".join([BLOCK_START, *kept, BLOCK_END]) if kept else "")


def _marks(memory: Memory, line: str) -> list[str]:
    """An entry may be a part of a long text, whose other parts are still news."""
    starts = (" ".join(each.split())[:_TELLING] for each in sentences(memory.text))
    places = [place for place, start in enumerate(starts) if start in line] or [-1]
    return [f"{memory.space} {memory.id} {memory.version} {place}" for place in places]
