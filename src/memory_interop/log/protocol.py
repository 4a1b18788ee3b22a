"""What a log must do. `memory_interop.testing.LogContract` checks it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from ..model.checks import MAX_INTEGER
from ..model.errors import StoreUnavailable
from ..model.records import REDACT, Record, make_mark
from ..model.times import Moment

T = TypeVar("T")
Order = Literal["created", "updated", "key"]


class Damaged(StoreUnavailable):
    """What is stored is not what was written, so trying again will not help. `position` is the event's, if known."""

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.position = position


class Head(NamedTuple):
    """The end of a space. The defaults describe one with no events."""

    position: int = 0
    recorded_at: int = 0
    last_erasure: int = 0  # the position of the last event that `changes_the_past`
    secret: bytes = b""  # the key of the space's marks


class Derived(NamedTuple):
    """Rebuildable data made from the events `first` to `last`; erasing any of them removes it.

    Entries of one name never overlap. Data that no erasure should remove has the range 0 to 0.
    """

    first: int
    last: int
    data: bytes


class ReadRecord(NamedTuple):
    """What an agent was shown: primary data that takes no position. `memories` holds each one's `created`."""

    id: str
    recorded_at: int
    agent_id: str
    memories: tuple[int, ...]
    body: bytes


@dataclass(frozen=True, slots=True)
class Scan:
    """The versions that are current and unexpired at a moment, and that fit every field that is set."""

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
    if order == "key":
        return record.key, record.agent_id
    return (record.created if order == "created" else record.position,)


class LogReader(Protocol):
    """Reads see every commit that returned before they began. A read that fails raises `StoreUnavailable`."""

    def head(self, space: str) -> Head: ...

    def read(self, space: str, after: int, limit: int) -> list[Record]:
        """The next records in order. It may return fewer than `limit`, and returns none only at the end."""

    def fetch(self, space: str, positions: Sequence[int]) -> list[Record]:
        """The records at these positions, in the order of the log."""

    def latest(self, space: str, memory: tuple[str, str] | int, upto: int = MAX_INTEGER) -> Record | None:
        """A memory's last record up to a position. `memory` is `(agent_id, key)`, or its records' `created`."""

    def trail(self, space: str, created: int, after: int = 0, limit: int = MAX_INTEGER) -> list[Record]:
        """A memory's next records past the position `after`, in order: `limit` of them, unless there are fewer."""

    def marked(self, space: str, mark: bytes) -> list[Record]:
        """The records that carry a mark, erased or not, in order."""

    def scan(self, space: str, scan: Scan, after: Sequence[Any] | None, limit: int) -> list[Record]:
        """The next versions past the sort key `after`, with `expires_at` as it stood at the scan's moment.

        Like `read`, it may return fewer than `limit`.
        """

    def count(self, space: str, scan: Scan) -> int: ...

    def reads(self, space: str, agent_id: str | None, memory: int | None, after: str, limit: int) -> list[ReadRecord]:
        """The next read records past the id `after`, by id: that agent's, and those that showed that memory, if given.

        Like `read`, it may return fewer than `limit`.
        """


class Transaction(LogReader, Protocol):
    """Sole write access to one space. Its reads see its own writes."""

    def append(self, record: Record, secret: bytes) -> None:
        """Adds the next record, and moves the head to it. The first record's `secret` becomes the space's."""

    def blank(self, created: int) -> None:
        """Sets `BLANK` in all of a memory's records, and removes their derived data and read records."""

    def rewrite(self, records: Sequence[Record]) -> None:
        """Stores these in the place of the records at their positions, and removes what was derived from them.

        Their marks are the same. If one of them is blank, the read records of its memory go too.
        """

    def save_reads(self, records: Sequence[ReadRecord], seen: int) -> int | None:
        """As the log's own, in this commit. So is `drop_reads`."""

    def drop_reads(self, ids: Sequence[str]) -> None: ...


class Log(LogReader, Protocol):
    @property
    def name(self) -> str:
        """The location, for people: with no password in it."""

    @property
    def identity(self) -> str:
        """Random, fixed when the store was made."""

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""

    def transact(self, space: str, work: Callable[[Transaction], T]) -> T:
        """Runs `work` and commits durably, all or nothing. `work` may be run again if another writer came first."""

    def spaces(self, prefix: str) -> list[str]:
        """The spaces with events whose names start with `prefix`, by code point."""

    def wait(self, space: str, after: int, timeout: float) -> None:
        """Returns when the head may have passed `after`, and within `timeout` seconds."""

    def scrub(self, space: str) -> list[str]:
        """Removes what blanking and dropping left in the storage. Returns a sentence for each place it could not."""

    def load_derived(self, space: str, name: str, first: int, last: int) -> list[tuple[int, int, bytes]]:
        """The entries, as `Derived` orders its fields, that start from `first` to `last`, in order."""

    def save_derived(self, space: str, name: str, entries: Sequence[Derived], seen: int) -> bool:
        """Stores entries that were made from reads after the head was `seen`, replacing any with the same start.

        If an erasure came after `seen`, they may hold what it erased: it stores nothing and returns False.
        """

    def derived_names(self, space: str) -> list[str]: ...

    def drop_derived(self, space: str, name: str) -> None: ...

    def save_reads(self, space: str, records: Sequence[ReadRecord], seen: int) -> int | None:
        """Stores, durably and in one commit, the records whose ids are new, and returns how many those were.

        If an erasure came after the position `seen`, it stores nothing and returns None.
        """

    def drop_reads(self, space: str, ids: Sequence[str]) -> None: ...

    def close(self) -> None: ...


def redactions(log: LogReader, space: str) -> list[Record]:
    """The events that say that their memory's earlier records were changed in place, in order."""
    head = log.head(space)
    return log.marked(space, make_mark(head.secret, REDACT)) if head.last_erasure else []
