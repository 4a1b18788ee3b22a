"""Stand-ins that need no model, no server and no waiting."""

import hashlib
import os
import sys
import threading
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from ..backends import LABEL_SPACE, Candidate, Capabilities, Entry, Question
from ..recall.arrays import Scores
from ..recall.embedders.vectors import unit
from ..recall.text.words import plain_words


class FakeEmbedder:
    """An embedder with no model: texts are similar to the extent that they share words.

    Its vectors have `dimensions` numbers, and are the same in every process. Another `name` gives other vectors.
    """

    def __init__(self, dimensions: int = 64, name: str = "fake") -> None:
        self.dimensions = dimensions
        self.name = name

    def embed(self, texts: list[str]) -> Scores:
        """Returns a unit vector for each text."""
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in plain_words(text) or [text]:
                noise = hashlib.shake_128(f"{self.name} {word}".encode()).digest(self.dimensions)
                vector += np.frombuffer(noise, np.uint8) - np.float32(127.5)
        return unit(vectors)


class FakeClock:
    """A `clock=` for a store. It starts at `now`, and moves only when you call `advance` or set `now`."""

    def __init__(self, now: datetime = datetime(2025, 1, 1, tzinfo=UTC)) -> None:
        self.now = now

    def __call__(self) -> datetime:
        return self.now

    def advance(self, seconds: float) -> datetime:
        """Moves the clock forward by `seconds`, and returns the new time."""
        self.now += timedelta(seconds=seconds)
        return self.now


class FakeBackend:
    """An in-memory `Backend`, whose arguments are its `Capabilities`.

    Set `down` to make calls raise `ConnectionError`.
    """

    def __init__(self, **capabilities: Any) -> None:
        self.name = f"fake:{os.urandom(4).hex()}"
        self.capabilities = Capabilities(**capabilities)
        self.entries: dict[tuple[str, str], Entry] = {}
        self.labels: dict[tuple[str, str], Entry] = {}  # the entries that the store keeps for itself
        self.down = False
        self._lock = threading.Lock()

    def held(self, space: str = "default") -> list[Entry]:
        """Returns the entries of `space`, even while the backend is down."""
        with self._lock:
            return [entry for (entry_space, _), entry in self._entries_for(space).items() if entry_space == space]

    def store(self, space: str, entries: Sequence[Entry]) -> None:
        self.health()
        with self._lock:
            self._entries_for(space).update({(space, entry.memory.id): entry for entry in entries})

    def retrieve(self, space: str, question: Question) -> list[Candidate]:
        self.health()
        found = [
            Candidate(entry.memory.id, entry.memory.version, score, passage)
            for entry in self.held(space)
            for passage, score in enumerate(self._scores(entry, question))
        ]
        return sorted(found, key=lambda candidate: -candidate.score)[: question.limit]

    def lookup(self, space: str, ids: Sequence[str]) -> list[Candidate]:
        return [found for found in self.retrieve(space, Question("", None, sys.maxsize)) if found.id in ids]

    def remove(self, space: str, ids: Sequence[str]) -> None:
        self.health()
        with self._lock:
            for id in ids:
                self._entries_for(space).pop((space, id), None)

    def health(self) -> None:
        if self.down:
            raise ConnectionError("the fake backend is down")

    def close(self) -> None:
        """There is nothing to release, and the entries stay for the next store."""

    def _entries_for(self, space: str) -> dict[tuple[str, str], Entry]:
        return self.labels if space.startswith(LABEL_SPACE) else self.entries

    def _scores(self, entry: Entry, question: Question) -> list[float]:
        if not self.capabilities.vectors:
            asked = set(plain_words(question.text))
            shared = asked.intersection(plain_words(entry.memory.text))
            return [len(shared) / len(asked)] if shared else []
        if question.vector is None:
            return [0.0]
        return [
            float(np.dot(vector, question.vector)) for vector in entry.vectors if len(vector) == len(question.vector)
        ]
