"""Reads LoCoMo and BEAM, in their original formats, from a folder that you download them to."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Conversation:
    name: str
    sessions: dict[str, list[dict[str, Any]]]  # messages as `add_messages` takes them
    questions: list[tuple[str, set[str]]]  # with the ids of their evidence

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [message for messages in self.sessions.values() for message in messages]

    def store_in(self, store: Any) -> None:
        for session_id, messages in self.sessions.items():
            store.add_messages(messages, session_id=session_id)
        store.reindex()

    def recall(self, found: list[list[str]]) -> list[float]:
        """Each question's share of evidence among the first ten message ids found for it."""
        return [
            len(evidence & set(ids[:10])) / len(evidence)
            for (_, evidence), ids in zip(self.questions, found, strict=True)
        ]

    def recall_in(self, store: Any, **options: Any) -> list[float]:
        return self.recall(
            [[hit.context["message_id"] for hit in store.search(question, **options)] for question, _ in self.questions]
        )


def locomo(data: Path) -> list[Conversation]:
    """The first five conversations, and their questions of categories 1 to 4."""
    file = next(iter(sorted(data.glob("locomo*.json"))), data / "locomo10.json")
    return [_locomo_conversation(sample) for sample in json.loads(file.read_bytes())[:5]]


def beam(data: Path) -> list[Conversation]:
    """The first ten chats of BEAM 100K."""
    return [_beam_conversation(data / "beam" / str(number)) for number in range(1, 11)]


def _locomo_conversation(sample: dict[str, Any]) -> Conversation:
    sessions = {}
    for name, turns in sample["conversation"].items():
        if re.fullmatch(r"session_\d+", name):
            when = datetime.strptime(sample["conversation"][f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(
                tzinfo=UTC
            )
            sessions[name] = [
                {
                    "id": turn["dia_id"],
                    "role": "user",
                    "name": turn["speaker"],
                    "timestamp": when.isoformat(),
                    "content": turn["text"] + (f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else ""),
                }
                for turn in turns
            ]
    asked = [
        (qa["question"], re.findall(r"D\d+:\d+", " ".join(qa["evidence"]))) for qa in sample["qa"] if qa["category"] < 5
    ]
    return _conversation(sample["sample_id"], sessions, asked)


def _beam_conversation(folder: Path) -> Conversation:
    sessions: dict[str, list[dict[str, Any]]] = {}
    when = None
    for number, batch in enumerate(json.loads((folder / "chat.json").read_bytes()), 1):
        for message in (message for turn in batch["turns"] for message in turn):
            if anchor := message.get("time_anchor"):
                when = datetime.strptime(anchor, "%B-%d-%Y").replace(tzinfo=UTC).isoformat()
            content = re.sub(r"\s*->->[^\n]*\s*$", "", message["content"])
            line = {"id": str(message["id"]), "role": message["role"], "timestamp": when, "content": content}
            sessions.setdefault(f"batch-{number}", []).append(line)
    groups = json.loads((folder / "probing_questions" / "probing_questions.json").read_bytes())
    asked = [(qa["question"], list(_leaves(qa.get("source_chat_ids")))) for group in groups.values() for qa in group]
    return _conversation(f"beam-{folder.name}", sessions, asked)


def _conversation(
    name: str, sessions: dict[str, list[dict[str, Any]]], asked: list[tuple[str, list[str]]]
) -> Conversation:
    ids = {message["id"] for messages in sessions.values() for message in messages}
    return Conversation(
        name, sessions, [(question, ids & set(evidence)) for question, evidence in asked if ids & set(evidence)]
    )


def _leaves(nested: Any) -> Iterator[str]:
    if isinstance(nested, dict | list):
        for item in nested.values() if isinstance(nested, dict) else nested:
            yield from _leaves(item)
    elif nested is not None:
        yield str(nested)
