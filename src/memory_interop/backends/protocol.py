"""What a backend must do. `memory_interop.testing.BackendContract` checks it.

A backend is fed from the log and only proposes candidates. The store checks each against the log, so a backend may
hold stale entries, and needs no filters, versions or history of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ..model.checks import SYSTEM_SPACE
from ..model.results import Memory

LABEL_SPACE = SYSTEM_SPACE
"""Holds an entry that says which log and embedder feed the collection. It is stored and retrieved like any other.

A new vector width in this space means that the embedder has changed: a backend may then drop all its data.
"""

DEFAULT_TIMEOUT = 10.0


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What a backend supports. The store relies on this, and never checks which methods exist.

    Args:
        vectors: It takes the store's embeddings. Otherwise it takes text, and ranks in its own way.
        removal: It has `remove`. Otherwise an erasure's receipt says that it keeps copies.
        residue: Where a removed entry's data may remain, in words for the receipt.
        causal: It takes `Entry.causal`.
        recall: Without it, the backend is never fed and every search is empty.
        timeout: The seconds after which a call counts as an outage.
        lookup: It has `lookup(space, ids)`, which returns a candidate for each passage that it holds of those
            memories. Each batch is then read back. Set it if a crash or a failover can lose a confirmed write.
    """

    vectors: bool = True
    removal: bool = True
    residue: str | None = None
    causal: bool = False
    recall: bool = True
    timeout: float = DEFAULT_TIMEOUT
    lookup: bool = False


class CausalRecord(NamedTuple):
    """A decision, its outcome, and how the two are related, such as "caused" or "prevented"."""

    decision: str
    outcome: str
    relation: str


class Entry(NamedTuple):
    """A memory's current version. With `Capabilities.vectors`, it has a unit vector for each passage of its text."""

    memory: Memory
    vectors: Sequence[Sequence[float]] = ()
    causal: CausalRecord | None = None


class Question(NamedTuple):
    """A search for up to `limit` candidates.

    `vector` is None for a backend that takes text. If one that takes vectors gets None, it returns any entries of the
    space.
    """

    text: str
    vector: Sequence[float] | None
    limit: int


class Candidate(NamedTuple):
    """A memory's version that may match a question. It may be returned once for each of its passages.

    `score` is the cosine similarity or, for a backend that takes text, its own measure from 0 to 1.
    """

    id: str
    version: int
    score: float
    passage: int = 0  # its place in `Entry.vectors`, if the backend knows


class Backend(Protocol):
    """A search index. Any method may raise any exception, which the store treats as an outage.

    Calls can come from several threads. The constructor checks its options but must not connect, so that a store can
    open while its backend is down.
    """

    @property
    def name(self) -> str:
        """A unique name for this collection, with no secret in it. The store saves its feed position under it."""

    @property
    def capabilities(self) -> Capabilities:
        """What this backend supports."""

    def store(self, space: str, entries: Sequence[Entry]) -> None:
        """Adds `entries` to `space`, replacing those with the same memory id if it can.

        It returns once they can be retrieved. It must be idempotent, since a batch is sent again after a crash.
        """

    def retrieve(self, space: str, question: Question) -> list[Candidate]:
        """Returns up to `question.limit` candidates from `space` alone, best first. An unknown space has none."""

    def remove(self, space: str, ids: Sequence[str]) -> None:
        """Removes from `space` every entry of the memories with these `ids`. Unknown ids are no error.

        It is called only if `Capabilities.removal` is set.
        """

    def health(self) -> None:
        """Raises if the backend cannot be reached."""

    def close(self) -> None:
        """Releases the backend's connections. The entries stay."""


class Lookup(Protocol):
    """The extra method of a backend with `Capabilities.lookup`. The store verifies each batch with it."""

    def lookup(self, space: str, ids: Sequence[str]) -> list[Candidate]:
        """Returns a candidate, with any score, for every passage in `space` of the memories with these `ids`."""
