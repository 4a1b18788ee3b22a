"""Canonical events in KurrentDB, where other writers may share a stream."""

import json
from collections.abc import Sequence
from typing import Any

from kurrentdbclient import NewEvent

from ..log.kurrentdb.client import NO_STREAM, Client, size_of
from ..model.checks import to_json
from .canonical import AgentEvent

_ORIGINAL_ID = "memory_interop_id"


class KurrentdbStreams:
    def __init__(self, location: str) -> None:
        self._client = Client(location)
        self._revisions: dict[str, int] = {}
        self.name = self._client.name

    def names(self, prefix: str) -> list[str]:
        return self._client.streams(prefix)

    def read(self, stream: str) -> list[AgentEvent]:
        recorded = self._client.patiently(lambda: list(self._client.read(stream)))
        self._revisions[stream] = recorded[-1].stream_position if recorded else NO_STREAM
        events = []
        for event in recorded:
            metadata = _decode(event.metadata) if event.metadata else {}
            id = metadata.pop(_ORIGINAL_ID, event.id.hex) if isinstance(metadata, dict) else event.id.hex
            events.append(AgentEvent(id, event.type, _decode(event.data), metadata))
        return events

    def fits(self, event: AgentEvent) -> bool:
        return size_of(_to_new(event)) <= self._client.max_event_bytes

    def write(self, stream: str, events: Sequence[AgentEvent], replace: bool) -> bool:
        revision = self._revisions[stream]
        start = revision + 1
        for run in self._client.in_appends([_to_new(event) for event in events]):
            if not self._client.append(stream, run, revision):
                return False
            revision += len(run)
        if replace:
            self._client.truncate(stream, start)
        return True

    def close(self) -> None:
        self._client.close()


def _decode(data: bytes) -> Any:
    """What is not JSON stays as bytes, so that a rewrite carries it over."""
    try:
        return json.loads(data)
    except (RecursionError, ValueError):
        return data


def _to_new(event: AgentEvent) -> NewEvent:
    # The server would take a second event with one id for a repeat of the first, so a copy needs its own.
    metadata = {**event.metadata, _ORIGINAL_ID: event.id} if isinstance(event.metadata, dict) else event.metadata
    data, about = (part if isinstance(part, bytes) else to_json(part).encode() for part in (event.data, metadata))
    is_json = not isinstance(event.data, bytes)
    return NewEvent(event.type, data, about, "application/json" if is_json else "application/octet-stream")
