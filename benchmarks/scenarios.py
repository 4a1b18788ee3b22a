"""Spaces with prompts, and the messages that a model must be sent for each. docs/benchmarks.md has the method."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from . import datasets
from .datasets import Conversation

_OWN = Path(__file__).with_name("data")
UNSEEN = _OWN / "unseen_changes.txt"
_START = datetime(2024, 1, 1, 12, tzinfo=UTC)
_CHATS = "filtered_inter_turns.json"
_PEOPLE = 10

Dated = tuple[float, list[dict[str, str]]]
"""A day, and a session's messages."""


class Prompt(NamedTuple):
    text: str
    needed: Sequence[str] = ()
    outdated: str | None = None


@dataclass(frozen=True)
class Scenario:
    conversation: Conversation
    prompts: list[Prompt]


def is_sent(text: str, block: str) -> bool:
    """Whether all its words stand in the block, in a row."""
    return _words(text) in _words(block)


def locomo(data: Path) -> list[Scenario]:
    scenarios = []
    for conversation in datasets.locomo(data):
        texts = {message["id"]: message["content"] for message in conversation.messages}
        prompts = [Prompt(question, [texts[id] for id in ids]) for question, ids in conversation.questions]
        scenarios.append(Scenario(conversation, prompts))
    return scenarios


def preferences(data: Path) -> list[Scenario]:
    scenarios = []
    for person in range(_PEOPLE):
        own = [item for topic in _topics(data) for item in topic[3 * person : 3 * person + 3]]
        planted = _planted(item["preference"] for item in own)
        prompts = [Prompt(item["question"], [item["preference"]]) for item in own]
        scenarios.append(Scenario(_busy(data, f"preferences-{person}", planted), prompts))
    return scenarios


def changes(data: Path, crowded: bool = False, file: Path = _OWN / "changes.txt") -> list[Scenario]:
    crowd = [item["preference"] for topic in _topics(data) for item in topic[:20]] if crowded else []
    scenarios = []
    for number, rows in enumerate(_people(file)):
        planted = _planted(row[1] for row in rows) + _planted((row[2] for row in rows), 180) + _planted(crowd, 0, 1.5)
        prompts = [
            Prompt(asked, [later], first) if kind == "change" else Prompt(asked, [first, later])
            for kind, first, later, asked in rows
        ]
        name = f"{file.stem}-{'crowded-' * crowded}{number}"
        scenarios.append(Scenario(_busy(data, name, planted), prompts))
    return scenarios


def idle(data: Path) -> list[Scenario]:
    planted = _planted(row[1] for row in _people(_OWN / "changes.txt")[0])
    prompts = [Prompt(line) for line in (_OWN / "idle.txt").read_text("utf-8").splitlines()]
    return [Scenario(_busy(data, "idle", planted), prompts)]


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.replace("&lt;", "<").casefold()), ""])


def _people(file: Path) -> list[list[list[str]]]:
    text = re.sub(r"(?m)^#.*\n", "", file.read_text("utf-8"))
    return [[line.split(" | ") for line in person.splitlines()] for person in text.strip().split("\n\n")]


def _topics(data: Path) -> list[list[dict[str, str]]]:
    return [json.loads(file.read_bytes()) for file in sorted(data.glob("prefeval/*.json")) if file.name != _CHATS]


def _planted(texts: Iterable[str], first_day: float = 0, days_apart: float = 4) -> list[Dated]:
    reply = {"role": "assistant", "content": "Thanks for telling me."}
    return [(first_day + days_apart * n, [{"role": "user", "content": text}, reply]) for n, text in enumerate(texts)]


def _busy(data: Path, name: str, planted: list[Dated]) -> Conversation:
    """The planted sessions among PrefEval's unrelated chats."""
    chats = json.loads((data / "prefeval" / _CHATS).read_bytes())
    dated: list[Dated] = [(14 * number, chat["conversation"]) for number, chat in enumerate(chats)]
    sessions: dict[str, list[dict[str, Any]]] = {}
    for number, (day, messages) in enumerate(sorted(dated + planted, key=lambda session: session[0])):
        when = (_START + timedelta(days=day)).isoformat()
        sessions[f"s{number}"] = [
            {"id": f"{number}:{place}", "role": message["role"], "content": message["content"], "timestamp": when}
            for place, message in enumerate(messages)
        ]
    return Conversation(name, sessions, [])
