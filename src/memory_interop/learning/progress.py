"""How far a session has been distilled, and which worker has claimed it. A `state` memory holds both."""

import hashlib
import os
import socket
from contextlib import suppress
from typing import Any

from ..model.conflicts import VersionConflict
from ..model.errors import MemoryInteropError
from ..model.names import PROGRESS_AGENT
from ..requests.writes import Put
from ..store.stores import MemoryStore
from ..store.views import now_of


class Progress:
    """The expected version keeps turns from being stored twice. The claim only saves a second worker's model calls."""

    def __init__(self, store: MemoryStore, session_id: str) -> None:
        self._store = store
        self._session_id = session_id
        self._key = hashlib.blake2b(session_id.encode(), digest_size=16).hexdigest()
        stored = store.get(PROGRESS_AGENT, self._key)
        self._version = stored.version if stored else 0
        self._claim = stored.value.get("claim") if stored else None
        self.position: int = stored.value["position"] if stored else 0

    def claim(self, lease: int) -> bool:
        """False if another worker has the session. `lease` is in microseconds."""
        now = now_of(self._store)
        if self._claim and self._claim["until"] > now and not _has_died(self._claim):
            return False
        claim = {"until": now + lease, "machine": _machine(), "process": os.getpid()}
        try:
            self._version = self._store.commit([self._put(position=self.position, claim=claim)])[0][0].version
        except VersionConflict:
            return False
        return True

    def release(self) -> None:
        with suppress(MemoryInteropError):  # the claim then lapses, and the error that led here matters more
            self._store.commit([self.moved_to(self.position)])

    def moved_to(self, position: int) -> Put:
        """The write that ends the claim, to commit with the facts."""
        return self._put(position=position)

    def _put(self, **value: Any) -> Put:
        context = {"session_id": self._session_id}  # so that erasing the session takes it
        return Put(
            agent_id=PROGRESS_AGENT,
            key=self._key,
            value=value,
            context=context,
            kind="state",
            expected_version=self._version,
            actor=PROGRESS_AGENT,
        )


def _machine() -> str:
    """Identifies the host and the PID namespace, within which a process id is unique."""
    place = socket.gethostname()
    with suppress(OSError):
        place += os.readlink("/proc/self/ns/pid")
    return hashlib.blake2b(place.encode(), digest_size=8).hexdigest()


def _has_died(claim: dict[str, Any]) -> bool:
    if os.name != "posix" or claim["machine"] != _machine():
        return False
    try:
        os.kill(claim["process"], 0)  # sends nothing
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
