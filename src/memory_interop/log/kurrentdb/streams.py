"""The store's streams: opening them, and syncing a replica with them."""

import hashlib
import json
import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kurrentdbclient import NewEvent

from ...config import APP
from ...model.checks import SYSTEM_SPACE, to_json
from ...model.errors import IncompatibleStore, InvalidInput, StoreUnavailable
from ..protocol import Derived, check_format
from ..sql import MIGRATIONS
from ..sqlite.connection import IN_MEMORY
from .client import NO_STREAM, Client
from .entries import Entry, from_event
from .replica import OWN_PREFIX, Commit, Replica

_CREATED = "StoreCreated"
_ERASURES_SEEN = f"{OWN_PREFIX}erasures"
_ERASURE_CHECK_SECONDS = 1.0
_BYTES_PER_APPLY = 4 * 1024 * 1024


class Tail(NamedTuple):
    """The end of a stream. The events after `committed` belong to an unfinished or abandoned commit."""

    committed: int
    revision: int


class Streams:
    def __init__(self, client: Client) -> None:
        self._client = client
        store = client.options["store"]
        if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", store):
            raise InvalidInput("The location's store must be up to 64 letters, digits and underscores. Rename it.")
        self._prefix = f"MemoryInterop_{store}"
        self.identity = self._open()
        self.replica = Replica(_replica_path(client.options["replica"], self.identity))
        self._checking = threading.Lock()
        self._next_check = 0.0

    def of(self, space: str) -> str:
        """The name of the space's stream."""
        return f"{self._prefix}-{hashlib.blake2b(space.encode(), digest_size=16).hexdigest()}"

    def list_space(self, space: str) -> None:
        """Adds the space to the list of spaces. Call it before the space's first event, so that none is missed."""
        self._client.append(f"{self._prefix}.spaces", [_event("SpaceCreated", space=space)], None)

    def listed_spaces(self) -> set[str]:
        stream = f"{self._prefix}.spaces"
        return self._client.patiently(lambda: {json.loads(event.data)["space"] for event in self._client.read(stream)})

    def announce_erasure(self, space: str) -> None:
        """Makes every replica of this space sync it, even one whose process no longer reads it."""
        self._client.append(f"{self._prefix}.erasures", [_event("SpaceErasedFrom", space=space)], None)

    def catch_up(self, space: str) -> Tail:
        """Applies to the replica every commit that returned before this call."""
        if time.monotonic() >= self._next_check and self._checking.acquire(blocking=False):
            try:
                self._client.patiently(self._follow_erasures)
                self._next_check = time.monotonic() + _ERASURE_CHECK_SECONDS
            finally:
                self._checking.release()
        return self._catch_up(space)

    def _catch_up(self, space: str) -> Tail:
        self._client.check_open()
        progress, last = self.replica.progress(space), self._client.last(self.of(space))
        if last is None:
            if progress.revision != NO_STREAM:
                raise self._diverged(space)
            return Tail(NO_STREAM, NO_STREAM)
        place = from_event(last)[1]
        if str(last.id) == progress.event_id or (not place.ends_commit and place.base == progress.revision):
            return Tail(progress.revision, last.stream_position)
        self._client.patiently(lambda: self._apply_new(space))
        return Tail(last.stream_position if place.ends_commit else place.base, last.stream_position)

    def _apply_new(self, space: str) -> None:
        commits, size = [], 0
        for commit in self._new_commits(space):
            commits.append(commit)
            size += sum(len(entry.body) + 512 for entry in commit.entries)
            if size > _BYTES_PER_APPLY:
                self.replica.apply(space, commits)
                commits, size = [], 0
        self.replica.apply(space, commits)

    def _new_commits(self, space: str) -> Iterator[Commit]:
        progress, run = self.replica.progress(space), list[Entry]()
        is_known = progress.revision == NO_STREAM
        # From the last event that was applied, to see that the stream still has it.
        for event in self._client.read(self.of(space), max(progress.revision, 0)):
            is_known = True
            if event.stream_position == progress.revision:
                if str(event.id) != progress.event_id:
                    raise self._diverged(space)
                continue
            entry, place = from_event(event)
            if place.number == 1:
                run = []
            run.append(entry)
            if place.ends_commit:
                if len(run) != place.length:
                    raise self._diverged(space)
                yield Commit(place.base, run, event.stream_position, str(event.id))
        if not is_known:
            raise self._diverged(space)

    def _follow_erasures(self) -> None:
        log = self.replica.log
        stored = log.load_derived(SYSTEM_SPACE, _ERASURES_SEEN, 0, 0)
        events = list(self._client.read(f"{self._prefix}.erasures", int(stored[0][2]) if stored else 0))
        for space in {json.loads(event.data)["space"] for event in events}:
            if self.replica.progress(space).revision != NO_STREAM:
                self._catch_up(space)
        if events:
            seen = Derived(0, 0, b"%d" % (events[-1].stream_position + 1))
            log.save_derived(SYSTEM_SPACE, _ERASURES_SEEN, [seen], log.head(SYSTEM_SPACE).position)

    def _open(self) -> str:
        """Returns the store's identity. Its stream's last event has the format."""
        stream, newest = f"{self._prefix}.store", len(MIGRATIONS)
        if self._client.last(stream) is None:
            self._client.append(stream, [_event(_CREATED, identity=os.urandom(16).hex(), format=newest)], NO_STREAM)
        event = self._client.last(stream)
        try:
            about = json.loads(event.data) if event and event.type == _CREATED else {}
            format, identity = int(about["format"]), bytes.fromhex(about["identity"]).hex()
        except (KeyError, TypeError, ValueError):
            raise IncompatibleStore(
                f"The stream {stream} at {self._client.name} is not a memory-interop store's. "
                "Choose another name with ?store=NAME."
            ) from None
        if check_format(self._client.name, format, newest) < newest:
            # Older events are read as they are. This only makes older releases refuse the store.
            assert event
            self._client.append(stream, [_event(_CREATED, identity=identity, format=newest)], event.stream_position)
            return self._open()
        return identity

    def _diverged(self, space: str) -> StoreUnavailable:
        return StoreUnavailable(
            f"The stream of {space!r} at {self._client.name} lacks events that it had. If the server was restored from "
            f"a backup, close the store, delete its replica ({self.replica.log.name}) and open it again."
        )


def _event(type: str, **data: Any) -> NewEvent:
    return NewEvent(type, to_json(data).encode())


def _replica_path(folder: str, identity: str) -> str:
    import platformdirs

    if folder == IN_MEMORY:
        return folder
    return str(Path(folder or platformdirs.user_cache_path(APP, appauthor=False) / "replicas", f"{identity}.db"))
