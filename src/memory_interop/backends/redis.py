"""Redis 8 or later, with a vector set for each space."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .vector_store import VECTOR, DatabaseStore, Fields, Matches, Row, Slot

_DELETE = """
for _, memory in ipairs(ARGV) do
    local passage, removed = 0, 1
    while removed == 1 or removed == true do
        removed = redis.call('VREM', KEYS[1], memory .. ':' .. passage)
        passage = passage + 1
    end
end
"""


class RedisBackend(DatabaseStore[redis.Redis]):
    kind = "redis"
    residue = "vectors stay in its snapshot and append-only file until they are rewritten"
    recreates = True
    rows_per_write = sys.maxsize  # in one transaction, so that a memory's passages never have a gap

    def _key(self, name: str) -> str:
        return f"{self.collection}:{VECTOR}:{name}"

    def _connect(self) -> redis.Redis:
        return redis.Redis.from_url(
            self.url,
            decode_responses=True,
            protocol=2,
            socket_timeout=self.timeout,
            socket_connect_timeout=self.timeout,
            retry=Retry(NoBackoff(), 0),
        )

    def _width(self, client: redis.Redis) -> int | None:
        width = client.get(self._key("width"))
        return None if width is None else int(width)

    def _create(self, client: redis.Redis, width: int) -> None:
        client.set(self._key("width"), width)

    def _drop(self, client: redis.Redis) -> None:
        for key in client.scan_iter(self._key("*"), count=1000):
            client.unlink(key)

    def _upsert(self, client: redis.Redis, rows: Sequence[Row]) -> None:
        transaction: Any = client.pipeline()
        for row in rows:
            transaction.execute_command(
                *("VADD", self._key(row.space), "FP32", _packed(row.vector), f"{row.memory}:{row.passage}"),
                *("NOQUANT", "SETATTR", json.dumps({"ref": row.ref})),
            )
        transaction.execute()

    def _delete(self, client: redis.Redis, space: str, memories: Sequence[str]) -> None:
        client.eval(_DELETE, 1, self._key(space), *memories)

    def _fetch(self, client: redis.Redis, space: str, slots: Sequence[Slot]) -> Iterable[Fields]:
        calls: Any = client.pipeline(transaction=False)
        for memory, passage in slots:
            calls.execute_command("VGETATTR", self._key(space), f"{memory}:{passage}")
        found = zip(slots, calls.execute(), strict=True)
        # Once `vset` has been used on the client, it parses this reply itself.
        return [{"memory": slot.memory} | (json.loads(r) if isinstance(r, str) else r) for slot, r in found if r]

    def _nearest(self, client: redis.Redis, space: str, vector: list[float], limit: int) -> Matches:
        # Redis 8.8.0 crashes if a set loses its last element while another thread searches it.
        found: Any = client.vset().vsim(self._key(space), _packed(vector), True, True, count=limit, no_thread=True)
        # Its score runs from 0 for opposite vectors to 1 for equal ones.
        return [(match["attributes"]["ref"], 2 * match["score"] - 1) for match in (found or {}).values()]


def _packed(vector: list[float]) -> bytes:
    return np.array(vector, "<f4").tobytes()
