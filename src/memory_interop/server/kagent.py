"""kagent's rules for one agent and user: vectors with no query text, and memories that live while they are used."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic import BaseModel, Field

from ..adapters.common.corrections import corrections
from ..adapters.common.recall import SHAREABLE
from ..model.errors import LimitExceeded, NotFound, PermissionDenied
from ..model.results import ErasureReceipt, Hit, Memory
from ..model.times import LAST_MICROS, SECOND, to_datetime
from ..requests.writes import Put
from ..store.stores import MemoryStore
from ..store.views import now_of, reads_by, stamped

FRAMEWORK = "kagent"

_WIDTH = 768
_LIFETIME = timedelta(days=15)
_MOST_DAYS = LAST_MICROS // SECOND // 86_400
_RECALLS_TO_RENEW = 10
_WORTH_RENEWING = timedelta(hours=1)
# One model's two vectors of a text have a cosine near 1, less if the text is long. Unrelated models' is near 0.
_SAME_MODEL = 0.6
_BEYOND_CHANCE = 0.25  # seven standard deviations of unrelated models' cosine, at 768 dimensions
_USERS_LINE = re.compile(r"^user: ", re.MULTILINE)
_OBJECT_LINE = re.compile(r"^[\w.-]+: (\{.*\})$\n?", re.MULTILINE)


class KagentRequest(BaseModel):
    """Unknown fields are ignored, as kagent's own server does."""

    agent_name: str = Field(min_length=1)
    user_id: str = Field(min_length=1, examples=["alice"])
    vector: list[float] = Field(min_length=_WIDTH, max_length=_WIDTH)


class KagentItem(KagentRequest):
    content: str = Field(min_length=1)
    metadata: dict[str, Any] | None = None
    ttl_days: int = Field(0, description="0 means 15.")


def own_spelling(agent_name: str) -> str:
    """An agent spells its name with underscores, where kagent's console has hyphens."""
    return agent_name.replace("-", "_")


def _without_tool_output(content: str) -> str | None:
    """kagent writes a tool's output as a line `author: {JSON}`. Returns None if the conversation has none."""

    def spoken(line: re.Match[str]) -> str:
        try:
            json.loads(line[1])
        except (ValueError, RecursionError):
            return line[0]
        return line[0] if _USERS_LINE.match(line[0]) else ""

    said = _OBJECT_LINE.sub(spoken, content) if _USERS_LINE.search(content) else content
    return None if said == content else said.rstrip()


class KagentMemory:
    """`unlimited` is `store` with no token. It gives the time and the agent's own read records."""

    def __init__(self, store: MemoryStore, agent_id: str, unlimited: MemoryStore, embedder: str | None) -> None:
        self._store = stamped(store, source_framework=FRAMEWORK)
        self._agent_id = agent_id
        self._spellings = list({agent_id, own_spelling(agent_id)})
        self._unlimited = unlimited
        self._embedder = embedder
        # kagent does not name its model, and each agent chooses its own.
        self._model = f"{FRAMEWORK}:{agent_id}"

    def add(self, items: Sequence[KagentItem]) -> list[Memory]:
        puts = [self._put_of(item) for item in items]
        memories = [memory for [memory] in self._store.commit([Put(**put) for put in puts])]
        for place, (memory, put) in enumerate(zip(memories, puts, strict=True)):
            # A text that was already there takes the new metadata, as a version.
            if (context := memory.context | (put["context"] or {})) != memory.context:
                put.update(key=memory.key, context=context)
                memories[place] = self._store.put(**put)
        for memory, put in zip(memories, puts, strict=True):
            # A text that was already there lasts as long as a new one would.
            if (left := self._time_left(memory)) is not None and left < put["ttl"] - _WORTH_RENEWING:
                self._renew(memory, put["ttl"])
        return memories

    def search(self, vector: list[float], limit: int, min_score: float) -> list[Hit]:
        options: dict[str, Any] = {"vector": vector, "top_k": limit, "min_score": min_score, "tool_output": False}
        hits = {hit.id: hit for hit in self._store.search(vector_model=self._model, **options)}
        if embedder := self._embedder:
            shared = self._store.search(vector_model=embedder, filter=SHAREABLE, **options)
            if any(hit.id not in hits for hit in shared) and (same := self._is_same_model(embedder)) is not False:
                hits = {hit.id: hit for hit in shared if same or hit.score >= _BEYOND_CHANCE} | hits
        outdated = corrections(self._store, list(hits.values()))
        best = sorted((hit for hit in hits.values() if hit.id not in outdated), key=lambda hit: -hit.score)[:limit]
        self._store.acting_as(self._agent_id).record_read("search", best)
        for hit in best:
            self._renew_if_popular(hit)
        return best

    def ranked(self) -> list[tuple[Memory, int]]:
        """Each memory with how often the agent recalled it."""
        memories = self._store.query(agent_ids=self._spellings)
        recalls = Counter(shown.id for reading in reads_by(self._unlimited, self._spellings) for shown in reading.shown)
        return sorted(((memory, recalls[memory.id]) for memory in memories), key=lambda pair: -pair[1])

    def erase(self) -> ErasureReceipt:
        return self._store.erase_where({"agent_id": {"$in": self._spellings}})

    def _put_of(self, item: KagentItem) -> dict[str, Any]:
        ttl = timedelta(min(item.ttl_days, _MOST_DAYS)) if item.ttl_days > 0 else _LIFETIME
        content = {"value": item.content, "text": _without_tool_output(item.content), "context": item.metadata}
        return content | {"agent_id": self._agent_id, "vector": item.vector, "vector_model": self._model, "ttl": ttl}

    def _is_same_model(self, embedder: str) -> bool | None:
        """Whether the agent embeds with the server's model, judged by its latest vector. None if it has none."""
        own = self._store.query(
            {"source_framework": FRAMEWORK}, agent_ids=[self._agent_id], order_by="-updated", limit=1
        )
        sample = self._store.get(id=own[0].id, with_vector=True) if own else None
        if sample is None or sample.vector is None or sample.text != sample.value:
            return None
        itself = {"id": sample.id}
        return bool(
            self._store.search(vector=sample.vector, vector_model=embedder, filter=itself, min_score=_SAME_MODEL)
        )

    def _renew_if_popular(self, hit: Hit) -> None:
        left = self._time_left(hit)
        if hit.agent_id == self._agent_id and left is not None and left <= _LIFETIME:
            renewed = max((event.position for event in self._store.history(id=hit.id)), default=0)
            recalls = reads_by(self._unlimited, self._spellings, hit.id)
            if sum(reading.position >= renewed for reading in recalls) >= _RECALLS_TO_RENEW:
                with suppress(PermissionDenied, LimitExceeded):  # a search needs neither the right nor the room
                    self._renew(hit, left + _LIFETIME)

    def _renew(self, memory: Memory, lifetime: timedelta) -> None:
        with suppress(NotFound):  # it was deleted meanwhile
            self._store.touch(id=memory.id, ttl=lifetime)

    def _time_left(self, memory: Memory) -> timedelta | None:
        if memory.expires_at is None:
            return None
        return memory.expires_at - to_datetime(now_of(self._unlimited))
