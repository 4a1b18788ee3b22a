"""The interface of a log. `memory_interop.testing.LogContract` checks it.

A space's records have the positions 1, 2, 3 and so on, with no gap. A memory is identified by `created`, the position
of its first record. A mark is a keyed hash stored with a record, by which the record can be found even after its
content is erased. Times are microseconds since 1970.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from ..model.checks import MAX_INTEGER
from ..model.errors import IncompatibleStore, StoreUnavailable
from ..model.records import REDACT, Record, make_mark
from ..model.results import Residue
from ..model.times import Moment

T = TypeVar("T")
Order = Literal["created", "updated", "key"]


class Damaged(StoreUnavailable):
    """Stored data is corrupt, so retrying will not help. `position` is that of the damaged event, if known."""

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.position = position


class Head(NamedTuple):
    """A space's last position and its time. The defaults describe a space with no events."""

    position: int = 0
    recorded_at: int = 0
    last_erasure: int = 0  # the position of the last event that `changes_the_past`
    secret: bytes = b""  # the key of the space's marks

    @property
    def moment(self) -> Moment:
        """The space as it was just after its last event."""
        return Moment(self.position, self.recorded_at)


class Derived(NamedTuple):
    """Rebuildable data, such as an index segment, made from the events at the positions `first` to `last`.

    Erasing any of those events removes the entry. Entries of one name never overlap. Data that must survive every
    erasure has the range 0 to 0.
    """

    first: int
    last: int
    data: bytes


class ReadRecord(NamedTuple):
    """The stored form of an `audit.Reading`, which is its `body`. It cannot be rebuilt, but takes no position.

    `memories` holds the `created` position of each memory that was shown.
    """

    id: str
    recorded_at: int
    agent_id: str
    memories: tuple[int, ...]
    body: bytes


class Shrinkage(NamedTuple):
    """A store's bytes on disk around `shrink`, if they are known, and each place that keeps space it could free."""

    before: int | None = None
    after: int | None = None
    pending: Sequence[Residue] = ()


@dataclass(frozen=True, slots=True)
class Scan:
    """A query for the versions that are current and unexpired at `at`, and match every other field that is set."""

    at: Moment
    agent_ids: Sequence[str] | None = None
    kinds: Sequence[str] | None = None
    key: str | None = None
    key_prefix: str | None = None
    session_id: str | None = None
    text_digest: int | None = None
    expiring_by: int | None = None
    order: Order = "created"
    descending: bool = False


def sort_key(record: Record, order: Order) -> tuple[Any, ...]:
    """The record's key in this order. Pass it to `LogReader.scan` as `after` to get the next page."""
    if order == "key":
        return record.key, record.agent_id
    return (record.created if order == "created" else record.position,)


class LogReader(Protocol):
    """The reads of a log. Each sees every commit that returned before it began.

    An unknown `space` reads as empty. Every method raises `StoreUnavailable` if the storage fails or is closed, and its
    subclass `Damaged` if the data is corrupt.
    """

    def head(self, space: str) -> Head:
        """Returns the head of `space`, or `Head()` if it has no events."""

    def read(self, space: str, after: int, limit: int) -> list[Record]:
        """Returns up to `limit` consecutive records after the position `after`.

        It may return fewer to bound their size, but returns none only at the end of the space.
        """

    def fetch(self, space: str, positions: Sequence[int]) -> list[Record]:
        """Returns the records at `positions`, in log order. Positions beyond the head are skipped."""

    def latest(self, space: str, memory: tuple[str, str] | int, upto: int = MAX_INTEGER) -> Record | None:
        """Returns a memory's last record at or before the position `upto`, or None if it has none.

        `memory` is either `(agent_id, key)` or the memory's `created` position.
        """

    def trail(self, space: str, created: int, after: int = 0, limit: int = MAX_INTEGER) -> list[Record]:
        """Returns the records of the memory `created` that come after the position `after`, in log order.

        It returns fewer than `limit` only if there are no more.
        """

    def marked(self, space: str, mark: bytes) -> list[Record]:
        """Returns the records that carry `mark`, including erased ones, in log order."""

    def scan(self, space: str, scan: Scan, after: Sequence[Any] | None, limit: int) -> list[Record]:
        """Returns a page of up to `limit` versions that match `scan`, in its order.

        `after` is the `sort_key` of the previous page's last record, or None for the first page. Each record has the
        `expires_at` that applied at `scan.at`. Like `read`, it may return fewer than `limit` before the end.
        """

    def count(self, space: str, scan: Scan) -> int:
        """Returns the number of versions that match `scan`."""

    def reads(self, space: str, agent_id: str | None, memory: int | None, after: str, limit: int) -> list[ReadRecord]:
        """Returns up to `limit` read records whose ids sort after `after`, ordered by id.

        `agent_id` keeps only that agent's, and `memory` only those that showed the memory with that `created` position.
        None means any. Like `read`, it may return fewer than `limit` before the end.
        """


class Transaction(LogReader, Protocol):
    """Exclusive write access to one space, given by `Log.transact`. Its reads see its own writes.

    Every method raises `StoreUnavailable` if the storage fails.
    """

    def append(self, record: Record, secret: bytes) -> None:
        """Adds `record`, which has the next position, and moves the head to it.

        The `secret` that comes with a space's first record becomes `Head.secret`. Later ones are ignored.
        """

    def blank(self, created: int) -> None:
        """Erases the content of the memory `created`: sets the fields of `BLANK` in all its records.

        It also removes the derived entries that cover those records, and the read records that showed the memory.
        """

    def rewrite(self, records: Sequence[Record]) -> None:
        """Overwrites the stored records at the same positions, and removes the derived entries that cover them.

        A new record has the same marks as the old one. If it is blank, its memory's read records are removed too.
        """

    def save_reads(self, records: Sequence[ReadRecord], seen: int) -> int | None:
        """`Log.save_reads` for this space, as part of this transaction."""

    def drop_reads(self, ids: Sequence[str]) -> None:
        """`Log.drop_reads` for this space, as part of this transaction."""


class Log(LogReader, Protocol):
    """A store's events, read records and derived data. It must be safe to call from several threads.

    Every method but `close` raises `StoreUnavailable` if the storage fails or is closed, unless it says otherwise.
    """

    @property
    def name(self) -> str:
        """The location as shown in messages, with no password in it."""

    @property
    def identity(self) -> str:
        """A random id, fixed when the store was created."""

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""

    def transact(self, space: str, work: Callable[[Transaction], T]) -> T:
        """Calls `work` with a transaction on `space`, commits durably and atomically, and returns its result.

        If `work` raises, nothing is stored and the error propagates. `work` may be called again after a conflict with
        another writer or a lost connection, so it should have no other side effects.
        """

    def spaces(self, prefix: str) -> list[str]:
        """Returns the names that start with `prefix` of the spaces that have events, sorted by code point."""

    def wait(self, space: str, after: int, timeout: float) -> None:
        """Blocks until the head of `space` is past the position `after`, for at most `timeout` seconds.

        It may return early, so the caller checks the head.
        """

    def scrub(self, space: str) -> list[str]:
        """Removes the copies of erased data that the storage still has, such as those in a write-ahead log.

        Returns a sentence for the erasure's receipt about each place where a copy may remain. A server shows it only
        to its operator, unless it is a `Residue` with the log's name as its `place`, and a `reason`.
        """

    def load_derived(self, space: str, name: str, first: int, last: int) -> list[tuple[int, int, bytes]]:
        """Returns the entries of `name` that start from `first` to `last`, in order, as `(first, last, data)`."""

    def save_derived(self, space: str, name: str, entries: Sequence[Derived], seen: int) -> bool:
        """Stores `entries` under `name`, replacing any with the same `first`, and returns True.

        `seen` is the head's position before the entries' events were read. If an erasure came after it, the entries may
        hold erased content: nothing is stored, and the result is False.
        """

    def derived_names(self, space: str) -> list[str]:
        """Returns the names under which `space` has derived entries."""

    def drop_derived(self, space: str, name: str) -> None:
        """Removes all the derived entries of `name`. An unknown name is no error."""

    def save_reads(self, space: str, records: Sequence[ReadRecord], seen: int) -> int | None:
        """Stores the `records` whose ids are new, durably and in one commit, and returns how many those were.

        `seen` is the head's position when the reads were made. If an erasure came after it, nothing is stored, and the
        result is None.
        """

    def drop_reads(self, space: str, ids: Sequence[str]) -> None:
        """Removes the read records with these `ids`. Unknown ids are no error."""

    def close(self) -> None:
        """Releases the log's connections. Calling it again does nothing."""


class Extras(Protocol):
    """The methods that a `Log` may leave out."""

    def in_session(self, space: str, session_id: str) -> list[int]:
        """Returns the `created` position of each memory of which any record has this `session_id`, in order.

        Without it, erasing a session reads the whole space.
        """

    def check(self) -> str | None:
        """Describes the log's servers, for a health report. Raises `StoreUnavailable` with all that is amiss in them.

        Without it, a log is well if it gives a space's head.
        """

    def shrink(self) -> Shrinkage:
        """Returns the space that erased and dropped data took to the disk. It changes no record.

        Without it, a compaction says that no space was returned.
        """


def check_format(location: str, version: int, newest: int) -> int:
    """Returns the stored format's `version`. Raises `IncompatibleStore` if it is later than `newest`."""
    if version > newest:
        raise IncompatibleStore(
            f"{location} is in format {version}, and this release reads up to {newest}. Upgrade memory-interop."
        )
    return version


def redactions(log: LogReader, space: str) -> list[Record]:
    """Returns the space's redaction events, in order. Each means that its memory's earlier records were rewritten."""
    head = log.head(space)
    return log.marked(space, make_mark(head.secret, REDACT)) if head.last_erasure else []
