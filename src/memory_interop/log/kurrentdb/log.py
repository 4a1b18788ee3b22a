"""The log in KurrentDB. A write is drafted on a local replica, then appended. A read first syncs the replica."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from kurrentdbclient import NewEvent

from ...model.checks import SYSTEM_SPACE
from ...model.errors import LimitExceeded, StoreUnavailable
from ...model.results import Residue
from ..protocol import Derived, LogReader, ReadRecord, Shrinkage, T, Transaction
from ..sqlite.connection import jitter
from .client import Client, CountedEvents, size_of
from .entries import REWRITTEN, Entry, from_event, to_events
from .replica import OWN_PREFIX, Draft
from .streams import Streams, Tail

_POLL_SECONDS = 0.05
_CONFLICT_SECONDS = 60.0
_ABANDONED_SECONDS = 5.0


class KurrentdbLog:
    """Safe for many threads, processes and machines: each append names the revision that it expects."""

    is_local = False

    def __init__(self, location: str) -> None:
        with ExitStack() as opened:
            self._client = Client(location)
            opened.callback(self._client.close)
            self._streams = Streams(self._client)
            opened.pop_all()
        self._replica = self._streams.replica
        # Striped locks, so that this process's writers to a space queue rather than conflict and retry.
        self._space_locks = [threading.Lock() for _ in range(64)]
        store = self._client.options["store"]
        self.name = self._client.name + ("" if store == "default" else f"?store={store}")
        self.identity = self._streams.identity
        self.max_event_bytes = self._client.max_event_bytes

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Each read of `LogReader` syncs its space, and is then answered by the replica."""
        if name.startswith("_") or name not in (*vars(LogReader), "in_session"):
            raise AttributeError(name)

        def read(space: str, *arguments: Any, **options: Any) -> Any:
            self._streams.catch_up(space)
            return getattr(self._replica.log, name)(space, *arguments, **options)

        return read

    def spaces(self, prefix: str) -> list[str]:
        listed = sorted(space for space in self._streams.listed_spaces() if space.startswith(prefix))
        return [space for space in listed if self._replica.log.head(space).position or self.head(space).position]

    def wait(self, space: str, after: int, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self.head(space).position <= after and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS))

    def transact(self, space: str, work: Callable[[Transaction], T]) -> T:
        self._streams.catch_up(SYSTEM_SPACE)  # the schemas, which a write to any space may read
        return self._commit(space, work)

    def save_reads(self, space: str, records: Sequence[ReadRecord], seen: int) -> int | None:
        return self._commit(space, lambda draft: draft.save_reads(records, seen))

    def drop_reads(self, space: str, ids: Sequence[str]) -> None:
        self._commit(space, lambda draft: draft.drop_reads(ids))

    def scrub(self, space: str) -> list[str]:
        stream = self._streams.of(space)
        try:
            self._streams.catch_up(space)
            if is_fresh := self._replica.progress(space).has_residue:
                self._streams.announce_erasure(space)
                self._commit(space, Draft.restate, is_slow=True)
                self._streams.catch_up(space)
            if start := self._replica.progress(space).rewritten_at:
                self._client.truncate(stream, start)
        except (LimitExceeded, StoreUnavailable) as error:
            # The space is named because it may be another than the caller's: one whose read records were dropped.
            return [
                f"The stream {stream} and the replicas: the rewrite did not finish. {error} "
                f"Then erase again in the space {space!r}, where erase_where(ids=[]) is enough."
            ]
        pending = self._replica.log.scrub(space)
        if start and (is_fresh or self._client.is_cluster or not self._client.is_scavenged(stream, start)):
            reason = (
                "stay in $all and on disk until a scavenge on every node, and in its backups. "
                "Replicas on other machines drop theirs when they are next used."
            )
            text = f"{self.name}: the old events of {stream} {reason}"
            pending.append(Residue(text, "log", self.name, f"the old events {reason}"))
        return pending

    def shrink(self) -> Shrinkage:
        replica = self._replica.log.shrink()
        text = f"{self.name}: only this machine's replica was rewritten. The server frees its space when it scavenges."
        return replica._replace(pending=[*replica.pending, Residue(text, "unavoidable", self.name)])

    def load_derived(self, space: str, name: str, first: int, last: int) -> list[tuple[int, int, bytes]]:
        return self._replica.log.load_derived(space, name, first, last)

    def save_derived(self, space: str, name: str, entries: Sequence[Derived], seen: int) -> bool:
        self._streams.catch_up(space)
        return self._replica.log.save_derived(space, name, entries, seen)

    def derived_names(self, space: str) -> list[str]:
        return [name for name in self._replica.log.derived_names(space) if not name.startswith(OWN_PREFIX)]

    def drop_derived(self, space: str, name: str) -> None:
        self._replica.log.drop_derived(space, name)

    def close(self) -> None:
        self._client.close()
        self._replica.log.close()

    def _commit(self, space: str, work: Callable[[Draft], T], *, is_slow: bool = False) -> T:
        self._client.check_open()
        with self._space_locks[hash(space) % len(self._space_locks)]:
            deadline = time.monotonic() + _CONFLICT_SECONDS
            while time.monotonic() < deadline:
                tail = self._claim(space) if is_slow else self._settled_tail(space)
                if tail is None:
                    continue
                draft, result = self._replica.draft(space, work)
                if not draft.entries:
                    return result
                if draft.progress.revision == tail.committed and self._append(draft, tail):
                    return result
                time.sleep(jitter(0, 0.02))
        raise StoreUnavailable(f"Other writers to {space!r} came first for a minute. Nothing was stored. Try again.")

    def _settled_tail(self, space: str) -> Tail:
        """Waits for an incomplete commit to finish. One that stops growing is treated as abandoned, and ignored."""
        tail = self._streams.catch_up(space)
        if tail.revision == tail.committed:
            return tail
        revision, moved_at = tail.revision, time.monotonic()
        while time.monotonic() - moved_at < _ABANDONED_SECONDS:
            time.sleep(_POLL_SECONDS)
            last = self._client.last(self._streams.of(space))
            if last is None or from_event(last)[1].ends_commit:
                break
            if last.stream_position != revision:
                revision, moved_at = last.stream_position, time.monotonic()
        return self._streams.catch_up(space)

    def _claim(self, space: str) -> Tail | None:
        """Makes other writers wait, by appending the start of a commit that never completes.

        Otherwise a slow rewrite would lose every race. Returns None if another writer came first.
        """
        tail = self._settled_tail(space)
        start = to_events([Entry(REWRITTEN, {})] * 2, tail.committed)[:1]
        is_ours = self._client.append(self._streams.of(space), start, tail.revision)
        return Tail(tail.committed, tail.revision + 1) if is_ours else None

    def _append(self, draft: Draft, tail: Tail) -> bool:
        """False if another writer came first."""
        stream, events = self._streams.of(draft.space), to_events(draft.entries, tail.committed)
        if draft.entries[0].type != REWRITTEN:
            self._check_sizes(events)
            if any(entry.fields.get("position") == 1 for entry in draft.entries):
                self._streams.list_space(draft.space)
        *earlier, last = self._client.in_appends(events)
        revision = tail.revision
        for run in earlier:
            if not self._client.append(stream, run, revision):
                return False
            revision += len(run)
        sending = CountedEvents(last)
        try:
            if self._client.append(stream, sending, revision):
                return True
            return sending.times > 1 and self._was_truncated(draft, revision + 1)
        except StoreUnavailable as error:
            raise StoreUnavailable(
                f"The write may or may not be stored. {error} "
                "Then read it back, or repeat it if it has an idempotency_key."
            ) from None

    def _was_truncated(self, draft: Draft, revision: int) -> bool:
        """Whether a retried append was refused only because it had succeeded, and a rewrite then truncated it."""
        record = draft.last_appended
        if record is None:
            return False
        stored = self.fetch(draft.space, [record.position])
        is_cut = self._replica.progress(draft.space).rewritten_at > revision
        return is_cut and bool(stored) and stored[0].is_same_event(record)

    def _check_sizes(self, events: Sequence[NewEvent]) -> None:
        if (size := max(map(size_of, events))) > self.max_event_bytes:
            raise LimitExceeded(
                f"An event of {size:,} bytes is larger than this KurrentDB log's limit of {self.max_event_bytes:,}. "
                "Split the memory, or raise ?max_event_bytes= as far as the server's MaxAppendSize allows."
            )
