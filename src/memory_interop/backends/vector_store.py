"""The base classes of the vector stores. Each keeps one row per passage, with no text and no space name in it."""

import uuid
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from ..model.errors import BackendUnavailable
from .connected import Client, Connected, digest
from .protocol import LABEL_SPACE, Candidate, Entry, Question

VECTOR = "mi_vector"
"""The vector's field. A collection without it is someone else's, and is never written to or dropped."""

Matches = Iterable[tuple[str, float]]
"""Each row's `ref` and cosine, best first."""

Fields = Mapping[str, Any]

_MEMORIES_PER_DELETE = 256
_ROWS_PER_FETCH = 100


class Slot(NamedTuple):
    """The address of one passage's row."""

    memory: str
    passage: int

    @property
    def key(self) -> str:
        return str(uuid.UUID(digest(self.memory, str(self.passage)), version=4))


class Row(NamedTuple):
    space: str  # a digest
    memory: str  # a digest of the space and the id
    passage: int
    ref: str  # "id:version:passage"
    vector: list[float]

    @property
    def key(self) -> str:
        return Slot(self.memory, self.passage).key

    @property
    def fields(self) -> dict[str, str]:
        return {"space": self.space, "memory": self.memory, "ref": self.ref}


def quoted(digests: Sequence[str]) -> str:
    return ", ".join(f"'{digest}'" for digest in digests)


def _candidate(ref: str, cosine: float = 0) -> Candidate:
    id, version, passage = ref.rsplit(":", 2)
    return Candidate(id, int(version), float(cosine), int(passage))


class VectorStore(Connected[Client]):
    rows_per_write: ClassVar[int] = 256
    recreates: ClassVar[bool] = False  # a write to a dropped collection makes a new one, so its loss raises nothing
    _seen_width: int | None = None

    def store(self, space: str, entries: Sequence[Entry]) -> None:
        scope = digest(space)
        rows = [
            Row(scope, digest(space, memory.id), passage, f"{memory.id}:{memory.version}:{passage}", list(vector))
            for memory, vectors, *_ in entries
            for passage, vector in enumerate(vectors)
        ]

        def work(client: Client) -> None:
            if rows:
                self._prepare(client, len(rows[0].vector), may_drop=space == LABEL_SPACE)
            self._make_room(client, space, entries)
            for start in range(0, len(rows), self.rows_per_write):
                self._upsert(client, rows[start : start + self.rows_per_write])

        self._use(work)

    def retrieve(self, space: str, question: Question) -> list[Candidate]:
        def work(client: Client) -> list[Candidate]:
            width = self._known_width(client, len(question.vector) if question.vector else None)
            if width is None or (question.vector and len(question.vector) != width):
                return []
            if not question.vector:
                return [_candidate(ref) for ref in self._listed(client, digest(space), width, question.limit)]
            found = self._nearest(client, digest(space), list(question.vector), question.limit)
            return [_candidate(ref, cosine) for ref, cosine in found]

        return self._use(work)

    def remove(self, space: str, ids: Sequence[str]) -> None:
        self._use(lambda client: self._remove(client, space, ids))

    def health(self) -> None:
        self._use(self._width)

    @abstractmethod
    def _width(self, client: Client) -> int | None:
        """The width of the collection's vectors, or None if it does not exist. It may raise `_not_ours()`."""

    def _create(self, client: Client, width: int) -> None:
        raise BackendUnavailable(
            f"The backend {self.name} does not fit the embedder, which gives {width} dimensions. "
            "Make an index of that width with the cosine metric, give its url, and reindex."
        )

    def _drop(self, client: Client) -> None:
        """Drops the collection. A service whose collections the user creates overrides neither this nor `_create`."""

    @abstractmethod
    def _upsert(self, client: Client, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def _delete(self, client: Client, space: str, memories: Sequence[str]) -> None: ...

    @abstractmethod
    def _nearest(self, client: Client, space: str, vector: list[float], limit: int) -> Matches: ...

    def _listed(self, client: Client, space: str, width: int, limit: int) -> Iterable[str]:
        """The `ref` of up to `limit` rows of the space. Override it if a filtered vector search can miss rows."""
        return [ref for ref, _ in self._nearest(client, space, [1.0] + [0.0] * (width - 1), limit)]

    def _make_room(self, client: Client, space: str, entries: Sequence[Entry]) -> None:
        self._remove(client, space, [entry.memory.id for entry in entries])

    def _not_ours(self) -> BackendUnavailable:
        return BackendUnavailable(
            f"The backend {self.name} is refused: another program made that collection. Choose another collection."
        )

    def _release(self, client: Client | None) -> None:
        # The failure may be that the collection is gone.
        self._seen_width = None
        super()._release(client)

    def _known_width(self, client: Client, expected: int | None = None) -> int | None:
        width = self._seen_width
        if width is None or self.recreates or expected not in (None, width):
            width = self._seen_width = self._width(client)
        return width

    def _prepare(self, client: Client, width: int, may_drop: bool) -> None:
        if may_drop:
            self._seen_width = None
        found = self._known_width(client, width)
        if found == width:
            return
        if found is not None:
            if not may_drop:
                raise BackendUnavailable(
                    f"The backend {self.name} holds vectors of {found} dimensions, not {width}. Run reindex."
                )
            self._seen_width = None
            self._drop(client)
        try:
            self._create(client, width)
        except Exception:
            if self._width(client) != width:  # unless another process has just created it
                raise

    def _remove(self, client: Client, space: str, ids: Sequence[str]) -> None:
        if self._known_width(client) is not None:
            for start in range(0, len(ids), _MEMORIES_PER_DELETE):
                memories = [digest(space, id) for id in ids[start : start + _MEMORIES_PER_DELETE]]
                self._delete(client, digest(space), memories)


class KeyedStore(VectorStore[Client]):
    """A vector store whose rows are read and replaced by key. A memory's passages are numbered from 0, with no gap."""

    reads_back = True

    def lookup(self, space: str, ids: Sequence[str]) -> list[Candidate]:
        def work(client: Client) -> list[Candidate]:
            memories = [digest(space, id) for id in ids] if self._known_width(client) else []
            return [_candidate(ref) for ref in self._held(client, digest(space), memories).values()]

        return self._use(work)

    @abstractmethod
    def _fetch(self, client: Client, space: str, slots: Sequence[Slot]) -> Iterable[Fields]:
        """The `memory` and `ref` of each of these rows that exists."""

    def _make_room(self, client: Client, space: str, entries: Sequence[Entry]) -> None:
        """Deletes only the memories that now have fewer passages, since hosted services limit the rate of deletes."""
        if self._known_width(client) is not None and not space.startswith(LABEL_SPACE):
            beyond = [Slot(digest(space, entry.memory.id), len(entry.vectors)) for entry in entries]
            longer = self._found(client, digest(space), beyond).values()
            self._remove(client, space, [_candidate(ref).id for ref in longer])

    def _keys(self, client: Client, space: str, memories: Sequence[str]) -> Iterator[list[str]]:
        """The keys of these memories' rows, in batches. The last passages come first, so a failure leaves no gap."""
        slots = sorted(self._held(client, space, memories), reverse=True)
        for start in range(0, len(slots), _ROWS_PER_FETCH):
            yield [slot.key for slot in slots[start : start + _ROWS_PER_FETCH]]

    def _held(self, client: Client, space: str, memories: Sequence[str]) -> dict[Slot, str]:
        held: dict[Slot, str] = {}
        passages = range(2)
        while memories:
            held |= self._found(client, space, [Slot(memory, passage) for memory in memories for passage in passages])
            memories = [memory for memory in memories if (memory, passages[-1]) in held]
            passages = range(passages.stop, 2 * passages.stop)
        return held

    def _found(self, client: Client, space: str, slots: Sequence[Slot]) -> dict[Slot, str]:
        return {
            Slot(fields["memory"], _candidate(fields["ref"]).passage): fields["ref"]
            for start in range(0, len(slots), _ROWS_PER_FETCH)
            for fields in self._fetch(client, space, slots[start : start + _ROWS_PER_FETCH])
        }


class FileStore(VectorStore[Client]):
    """A vector store with no server, which takes only a path."""

    option_names = ("path", "collection", "timeout")


class DatabaseStore(KeyedStore[Client]):
    """A vector store whose url holds its credentials, so that it takes no api_key."""

    option_names = ("url", "collection", "timeout")
