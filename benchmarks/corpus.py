"""Any number of realistic messages, made by pairing real sentences, with vectors that cost no model time."""

import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from memory_interop import MemoryStore
from memory_interop.recall.embedders.onnx import OnnxEmbedder
from memory_interop.recall.embedders.vectors import unit

from . import datasets

_SESSION = 25
_START = datetime(2022, 1, 1, tzinfo=UTC)


class Corpus:
    """Also an embedder: a message's vector is the mean of the real vectors of its two sentences."""

    name = OnnxEmbedder.default().name  # so that the command, with the real model, takes these vectors
    window = 10**6

    def __init__(self, data: Path, work: Path) -> None:
        conversations = datasets.locomo(data)
        messages = [message for conversation in conversations for message in conversation.messages]
        found = (part for message in messages for part in re.split(r"(?<=[.!?])\s+|\n", message["content"]))
        self.sentences = list(dict.fromkeys(part for part in found if len(part) > 30))
        self.speakers = sorted({message["name"] for message in messages})
        self.questions = [question for conversation in conversations for question, _ in conversation.questions][::4]
        self._rows = {text: row for row, text in enumerate(self.sentences + self.questions)}
        self._work = work
        if not (saved := work / "sentences.npy").exists():
            np.save(saved, unit(OnnxEmbedder.default().embed(self.sentences + self.questions)))
        self._vectors = np.load(saved)

    def embed(self, texts: list[str]) -> Any:
        return unit([self._vectors[self._rows_of(text)].sum(0) for text in texts])

    def question(self, number: int) -> str:
        return self.questions[number % len(self.questions)]

    def messages(self, seed: int = 0) -> Iterator[dict[str, Any]]:
        chance, when = random.Random(seed), _START
        while True:
            pair, topic = chance.sample(self.speakers, 2), chance.randrange(10)
            for turn in range(_SESSION):
                when += timedelta(seconds=60)
                content = "\n".join(chance.choices(self.sentences, k=2))
                yield {"role": "user", "name": pair[turn % 2], "content": content, "timestamp": when, "topic": topic}

    def store(self, size: int, spaces: int = 1, first: str = "default") -> Path:
        """The file of an indexed store, built once."""
        path = self._work / f"{spaces}x{size}{first.removeprefix('default').replace('/', '-')}.db"
        with MemoryStore(path, embedder=self, cache_bytes=0) as store:
            for number in range(spaces):
                space = store.space(f"space-{number}" if number else first)
                if (stored := space.head()) < size:
                    messages = islice(self.messages(number), stored, size)
                    while session := list(islice(messages, _SESSION)):
                        space.add_messages(session, session_id=f"s{space.head()}", mode="append")
                space.reindex()
        return path

    def _rows_of(self, text: str) -> list[int]:
        spoken = text if text in self._rows else text.partition(": ")[2]
        return [self._rows.get(part, 0) for part in spoken.split("\n")]
