"""A wrapper of the KurrentDB client that retries, and raises our errors with no password in them."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import unquote

from kurrentdbclient import KurrentDBClient, NewEvent, RecordedEvent, StreamState, exceptions

from ...model.errors import InvalidInput, LimitExceeded, StoreUnavailable
from ..protocol import T

NO_STREAM = -1
"""The revision of a stream before its first event."""

_URL = re.compile(r"(?P<scheme>[^:]*)://(?P<user>[^@/?#]*@)?(?P<hosts>[^@/?#]+)/?(?:\?(?P<query>[^@#]*))?")
_OWN_OPTIONS = {"store": "default", "replica": "", "max_event_bytes": "1000000", "reconnect_timeout": "10"}
_CALL_SECONDS = 30
_READ_SECONDS = 3600
_SCAVENGE_CHECK_SECONDS = 5
_EVENT_OVERHEAD = 128
_RETRY_SECONDS = 0.1
_TRANSIENT = (
    exceptions.AbortedByServerError,
    exceptions.CancelledError,
    exceptions.DeadlineExceededError,
    exceptions.DiscoveryFailedError,
    exceptions.NodeIsNotLeaderError,
    exceptions.ServiceUnavailableError,
)


class Unreachable(StoreUnavailable):
    """The server did not answer. An append may or may not have been stored."""


class CountedEvents:
    """Counts how often the events were sent, since the official client retries a call silently."""

    def __init__(self, events: Sequence[NewEvent]) -> None:
        self._events = events
        self.times = 0

    def __iter__(self) -> Iterator[NewEvent]:
        self.times += 1
        return iter(self._events)


class Client:
    def __init__(self, location: str) -> None:
        url = _URL.fullmatch(location)
        if url is None:
            raise _malformed()
        pairs = [option.partition("=") for option in (url["query"] or "").split("&") if option]
        self.options = _OWN_OPTIONS | {name: unquote(value) for name, _, value in pairs if name in _OWN_OPTIONS}
        self.max_event_bytes = self._number("max_event_bytes", 4096, 16_000_000)
        self._reconnect_timeout = self._number("reconnect_timeout", 0, 86_400)
        self.name = f"{url['scheme']}://{url['hosts']}"
        self.is_cluster = "," in url["hosts"] or url["scheme"].endswith("+discover")
        theirs = "&".join("".join(pair) for pair in pairs if pair[0] not in _OWN_OPTIONS)
        self._pid, self._closed, self._has_answered = os.getpid(), False, False
        client = None
        with self._translated():
            try:
                client = KurrentDBClient(f"{url['scheme']}://{url['user'] or ''}{url['hosts']}?{theirs}")
            except ValueError:  # it quotes the URL, so it must not become our error's context
                pass
            except OSError as error:
                raise InvalidInput(f"Cannot read {error.filename}: {error.strerror}. Check the location.") from None
        if client is None:
            raise _malformed()
        self._client = client
        if client.connection_spec.options.node_preference != "leader":
            client.close()
            raise InvalidInput("A follower may not have the latest writes. Remove NodePreference from the location.")

    def last(self, stream: str) -> RecordedEvent | None:
        def read() -> RecordedEvent | None:
            try:
                events = self._client.get_stream(stream, backwards=True, limit=1, timeout=_CALL_SECONDS)
            except exceptions.NotFoundError:
                return None
            return events[0] if events else None

        return self.patiently(read)

    def read(self, stream: str, start: int = 0) -> Iterator[RecordedEvent]:
        """Streams the events from the revision `start` to the end."""
        with self._translated():
            try:
                with self._client.read_stream(stream, stream_position=start, timeout=_READ_SECONDS) as events:
                    yield from events
            except exceptions.NotFoundError:
                return

    def append(self, stream: str, events: Iterable[NewEvent], after: int | None) -> bool:
        """Atomic. False if the stream has gone past the revision `after`; with None, any revision will do.

        The server recognises a repeat by its events' ids, so one whose answer was lost is simply sent again.
        """
        expected = StreamState.ANY if after is None else StreamState.NO_STREAM if after == NO_STREAM else after

        def append() -> bool:
            try:
                self._client.append_to_stream(stream, events=events, current_version=expected, timeout=_CALL_SECONDS)
            except exceptions.WrongCurrentVersionError:
                return False
            return True

        return self.patiently(append)

    def in_appends(self, events: Sequence[NewEvent]) -> list[list[NewEvent]]:
        """Splits the events into as few batches as possible, each small enough for one append."""
        runs: list[list[NewEvent]] = []
        room = 0
        for event in events:
            if size_of(event) > room:
                runs.append([])
                room = self.max_event_bytes
            runs[-1].append(event)
            room -= size_of(event)
        return runs

    def truncate(self, stream: str, before: int) -> None:
        """Deletes the events before a revision, as far as KurrentDB does: they stay on disk until a scavenge."""

        def truncate() -> bool:
            metadata, revision = self._client.get_stream_metadata(stream, timeout=_CALL_SECONDS)
            try:
                if metadata.get("$tb", 0) < before:
                    metadata["$tb"] = before
                    self._client.set_stream_metadata(
                        stream, metadata=metadata, current_version=revision, timeout=_CALL_SECONDS
                    )
            except exceptions.WrongCurrentVersionError:
                return False
            return True

        while not self.patiently(truncate):
            pass

    def is_scavenged(self, stream: str, before: int) -> bool:
        """Whether `$all`, which shows deleted events too, has none before a revision. False if it cannot tell."""
        try:
            first = next((e for e in self._all(stream, _SCAVENGE_CHECK_SECONDS) if e.stream_name == stream), None)
        except StoreUnavailable:
            return False
        return first is not None and first.stream_position >= before

    def streams(self, prefix: str) -> list[str]:
        return self.patiently(lambda: sorted({event.stream_name for event in self._all(prefix, _READ_SECONDS)}))

    def patiently(self, call: Callable[[], T]) -> T:
        """Retries `call` for up to `reconnect_timeout` while a server that has answered before is unreachable."""
        deadline = time.monotonic() + self._reconnect_timeout
        while True:
            try:
                with self._translated():
                    result = call()
                self._has_answered = True
                return result
            except Unreachable:
                if not self._has_answered or time.monotonic() >= deadline:
                    self._has_answered = False  # later calls fail at once, and do not pile up
                    raise
                time.sleep(_RETRY_SECONDS)

    def check_open(self) -> None:
        if self._closed:
            raise StoreUnavailable(f"The store at {self.name} is closed. Open a new MemoryStore.")
        if self._pid != os.getpid():
            raise StoreUnavailable("gRPC does not survive fork(). Open the store after forking, or use spawn.")

    def close(self) -> None:
        self._closed = True
        if self._pid == os.getpid():
            self._client.close()

    def _all(self, prefix: str, seconds: float) -> Iterator[RecordedEvent]:
        with (
            self._translated(),
            self._client.read_all(
                filter_include=[prefix], filter_by_stream_name=True, filter_by_prefix=True, timeout=seconds
            ) as events,
        ):
            yield from events

    @contextmanager
    def _translated(self) -> Iterator[None]:
        self.check_open()
        try:
            yield
        except exceptions.MaximumAppendSizeExceededError:
            raise LimitExceeded(f"{self.name} refuses an append this large. Lower ?max_event_bytes=.") from None
        except (exceptions.AccessDeniedError, exceptions.UnauthenticatedError):
            raise StoreUnavailable(f"{self.name} refused access. Check the user, password and rights.") from None
        except (exceptions.KurrentDBClientError, ValueError) as error:
            if isinstance(error, ValueError) and "closed" not in str(error):  # a reconnect closes the old channel
                raise
            kind = Unreachable if isinstance(error, (*_TRANSIENT, ValueError)) else StoreUnavailable
            raise kind(
                f"Cannot use {self.name}: {type(error).__name__}: {error}. Check that the server is up."
            ) from None

    def _number(self, name: str, least: int, most: int) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", self.options[name]) or not least <= int(self.options[name]) <= most:
            raise InvalidInput(f"The location's {name} must be a whole number from {least:,} to {most:,}.")
        return int(self.options[name])


def size_of(event: NewEvent) -> int:
    return len(event.data) + len(event.metadata) + _EVENT_OVERHEAD


def _malformed() -> InvalidInput:
    return InvalidInput(
        "The location is not a valid KurrentDB URL. Write kurrentdb://user:password@host:2113, with none of @ / ? # in "
        "the password, or kurrentdb://host:2113?tls=false for an insecure server. "
        f"Its options are the client's and {', '.join(_OWN_OPTIONS)}."
    )
