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

When one comes with a vector of a new width, the embedder has changed: a backend may then drop all that it holds.
"""

DEFAULT_TIMEOUT = 10.0


@dataclass(frozen=True, slots=True)
class Capabilities:
    """Declared, never guessed from which methods exist."""

    vectors: bool = True  # it takes the store's embeddings; otherwise it takes text and ranks in its own way
    removal: bool = True  # it has `remove`
    residue: str | None = None  # where a removed entry's data may remain, for an erasure's receipt
    causal: bool = False  # it takes `Entry.causal`
    recall: bool = True  # without it, the backend is never fed and every search is empty
    timeout: float = DEFAULT_TIMEOUT  # the seconds after which a call counts as an outage
    lookup: bool = False  # it has `lookup`, as one should that can lose a confirmed write in a crash or a failover


class CausalRecord(NamedTuple):
    decision: str
    outcome: str
    relation: str


class Entry(NamedTuple):
    """A memory's current version. With `Capabilities.vectors`, it has a unit vector for each passage of its text."""

    memory: Memory
    vectors: Sequence[Sequence[float]] = ()
    causal: CausalRecord | None = None


class Question(NamedTuple):
    """A backend that takes vectors answers a question that has none with any entries of the space."""

    text: str
    vector: Sequence[float] | None
    limit: int


class Candidate(NamedTuple):
    """`score` is the cosine similarity, or a backend's own measure from 0 to 1. A version may come once a passage."""

    id: str
    version: int
    score: float
    passage: int = 0  # its place in `Entry.vectors`, if the backend knows


class Backend(Protocol):
    """Any method may raise anything: the store treats that as an outage. Calls can come from several threads.

    The constructor checks its options and reaches no service, so that a store opens while its backend is down.
    """

    @property
    def name(self) -> str:
        """Names this collection among all others, with no secret in it. The store's checkpoint is kept under it."""

    @property
    def capabilities(self) -> Capabilities: ...

    def store(self, space: str, entries: Sequence[Entry]) -> None:
        """Adds entries, replacing those with the same id if it can, and returns when they can be retrieved.

        After a crash the same entries come again.
        """

    def retrieve(self, space: str, question: Question) -> list[Candidate]:
        """Up to `limit` candidates from this space alone, best first."""

    def remove(self, space: str, ids: Sequence[str]) -> None:
        """Removes every entry of these memories. Unknown ids are no error. Called only with `Capabilities.removal`."""

    def health(self) -> None:
        """Raises if the backend cannot be reached."""

    def close(self) -> None: ...


class Lookup(Protocol):
    """What a backend with `Capabilities.lookup` has too. The store reads each batch back with it."""

    def lookup(self, space: str, ids: Sequence[str]) -> list[Candidate]:
        """Every passage that it holds of these memories, exactly, with any score."""
