"""The interface of everything that is derived from the log, or holds copies of what is in it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..log import Head, Log, LogReader
from ..model.records import Record
from ..model.results import PartHealth, Residue
from ..requests.erasures import Erase


class Erasure(NamedTuple):
    """A committed erasure or redaction. With no `ids`, it is a retry of one that did not finish.

    `ids` are the memories that lost content, and `events` the events that erased whole memories. A redaction has no
    `request` and no `events`.
    """

    space: str
    ids: Sequence[str]
    request: Erase | None = None
    events: Sequence[Record] = ()


class Projection:
    """The engine calls each of its projections in turn, and knows none by name. `store/assembly.py` lists them.

    A projection saves its own position for each space, either in the log's derived data or, as a `CachedProjection`,
    in memory. Every method does nothing by default, and may be called from several threads and processes at once.
    """

    def __init__(self, log: Log) -> None:
        self._log = log

    def apply(self, space: str, head: Head) -> Iterator[int]:
        """Applies the events from the saved position up to `head`, and yields its position after each step.

        The caller may stop at any yield, so hold no lock across one.
        """
        yield head.position

    def is_automatic(self) -> bool:
        """Whether a store applies it in the background after writes. Otherwise `reindex` and a server do."""
        return False

    def reset(self, space: str) -> None:
        """Sets the saved position back to 0, so that `apply` builds everything again."""

    def erase(self, erasure: Erasure) -> list[Residue]:
        """Removes its copies of what was erased, and returns the places where a copy may remain.

        It is called after the commit, so it reports a failure as a residue instead of raising. Only the erasing
        process calls it. Other processes learn of the erasure from `Head.last_erasure`.
        """
        return []

    def copies(self, log: LogReader, space: str, versions: Iterable[Record]) -> list[str]:
        """Returns the ids of its own memories that repeat `versions`, to be erased in the same transaction.

        `log` is that transaction, before anything is blanked. It is not called when a whole space is erased.
        """
        return []

    def marks(self, log: LogReader, space: str, latest: Record) -> bytes:
        """Returns marks for the event that erases the memory of `latest`. It is called like `copies`.

        Marks are all that outlives the memory's content, so they are how `erase` can find that event again.
        """
        return b""

    def lag(self, space: str) -> int:
        """Returns how many events it has yet to apply. It is 0 for one that catches up whenever it is read."""
        return 0

    def health(self) -> dict[str, PartHealth]:
        """Returns the state of what it depends on, by field of `Health`. A later projection's entry wins."""
        return {}

    def close(self) -> None:
        """Releases its memory and connections."""
