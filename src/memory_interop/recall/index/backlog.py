"""Embeds a backlog in short steps, which processes on the same log share out among themselves."""

import os
import struct
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ...log import Derived, Log
from ...model.errors import BackendUnavailable, StoreUnavailable
from ...projections.stored import load_if_sound, save_if_possible
from ..arrays import Rows
from .vectors import StoredVectors

_STRETCH = 128  # positions, which one process claims at a time
_FIRST_STEP = 16  # texts
_STEP_SECONDS = 0.5
_CLAIM_SECONDS = 20  # after which a process that has died loses its claim
_POLL_SECONDS = 0.05
_CLAIM = struct.Struct("<d8s")  # when it ends, and whose it is


class Backlog:
    """`rejection` is why the embedder refused a text. Such a text holds back no other."""

    def __init__(self, log: Log, space: str, stored: StoredVectors) -> None:
        self._stored = stored
        self._claims = _Claims(log, space, f"claims-{stored.name}")
        self._size = _FIRST_STEP
        self.rejection: BackendUnavailable | None = None

    def embed(self, positions: Rows) -> Iterator[int]:
        """Makes the missing vectors of these ascending positions, and yields how far all are done after each step."""
        missing = self._stored.lacking(positions)
        waiting = np.split(missing, np.flatnonzero(np.diff(missing // _STRETCH)) + 1)
        is_shared = len(missing) > _STRETCH
        while waiting:
            taken: list[Rows] = []
            for stretch in map(self._stored.lacking, waiting):
                while len(stretch) and (not is_shared or self._claims.take(int(stretch[0]))):
                    step, stretch = np.split(stretch, [self._size])
                    self._step(step)
                    yield int(taken[0][0]) - 1 if taken else int(step[-1])
                taken += [stretch] if len(stretch) else []
            if waiting := taken:
                time.sleep(_POLL_SECONDS)
                yield int(waiting[0][0]) - 1
        if is_shared:
            self._claims.clear()

    def _step(self, positions: Rows) -> None:
        started = time.monotonic()
        self._stored.embed(positions)
        if self._stored.failure and not self._stored.is_working():
            raise self._stored.failure
        self.rejection = self._stored.failure or self.rejection
        pace = max(time.monotonic() - started, 1e-6) / len(positions)
        self._size = int(np.clip(_STEP_SECONDS / pace, _FIRST_STEP // 4, _STRETCH))


class _Claims:
    """They only save work. Two processes that both think that a stretch is theirs store the same vectors."""

    def __init__(self, log: Log, space: str, name: str) -> None:
        self._log, self._space, self._name, self._own = log, space, name, os.urandom(8)
        self._held = 0, 0.0

    def take(self, position: int) -> bool:
        """Claims the position's stretch, or renews the claim, unless another process has it."""
        start, now = position - position % _STRETCH + 1, time.time()
        if self._held[0] == start and now < self._held[1] - _CLAIM_SECONDS / 2:
            return True
        if self._is_anothers(start, now):
            return False
        claim = Derived(start, start, _CLAIM.pack(now + _CLAIM_SECONDS, self._own))
        save_if_possible(self._log, self._space, self._name, [claim], self._log.head(self._space).position)
        self._held = start, now + _CLAIM_SECONDS
        return not self._is_anothers(start, now)

    def clear(self) -> None:
        with suppress(StoreUnavailable):
            self._log.drop_derived(self._space, self._name)

    def _is_anothers(self, start: int, now: float) -> bool:
        entries = load_if_sound(self._log, self._space, self._name, start, start)
        claims = (_CLAIM.unpack(data) for _, _, data in entries if len(data) == _CLAIM.size)
        return any(owner != self._own and now < end < now + 2 * _CLAIM_SECONDS for end, owner in claims)
