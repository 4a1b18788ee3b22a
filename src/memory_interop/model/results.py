"""What the verbs return."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self, TypedDict

from .checks import Kind, first_few
from .cursors import make_cursor
from .json_form import JsonForm
from .times import to_micros

TIME_FIELDS = frozenset({"created_at", "updated_at", "valid_from", "expires_at", "recorded_at"})


class Ref(NamedTuple):
    """One version of one memory."""

    id: str
    version: int


@dataclass(frozen=True, slots=True)
class Memory(JsonForm):
    """One version of one item, addressed by `(space, agent_id, key)` or by `id`.

    Attributes:
        value: The JSON that was stored.
        text: What search reads.
        context: Further fields to filter by. A message has `role` and `session_id` here.
        version: Counts the memory's puts and deletes from 1.
        position: Where this version stands in its space's log.
        source_framework: The framework of the adapter that wrote it, if any.
        actor: Who wrote this version.
        created_at: When the first version was stored.
        updated_at: When this version was stored.
        valid_from: Since when it has been true, or when a message was said.
        derived_from: The versions that it was made from.
        vector: Set only if the read passed `with_vector=True`.
    """

    id: str
    space: str
    agent_id: str
    key: str
    value: Any
    text: str
    kind: Kind
    context: dict[str, Any]
    schema: str | None
    version: int
    position: int
    source_framework: str | None
    actor: str
    created_at: datetime
    updated_at: datetime
    valid_from: datetime
    expires_at: datetime | None
    derived_from: tuple[Ref, ...]
    vector: list[float] | None

    def __hash__(self) -> int:
        return hash((self.id, self.version))


_fields_of = attrgetter(*Memory.__match_args__)


@dataclass(frozen=True, slots=True)
class Hit(Memory):
    """A memory that a search found. With `explain=True`, `explanation` holds each signal's share of `score`."""

    score: float
    explanation: dict[str, float] | None = None

    __hash__ = Memory.__hash__

    @classmethod
    def of(cls, memory: Memory, score: float, explanation: dict[str, float] | None = None) -> Self:
        """The memory with this score."""
        return cls(*_fields_of(memory), score, explanation)  # type: ignore[call-arg]


@dataclass(frozen=True, slots=True)
class Event(JsonForm):
    """One entry of the log. The content fields are set only on a `put` that has not been erased.

    `operation` is `put`, `delete`, `expire`, `touch`, `erase` or `redact`. More may be added. A `dropped` version
    has lost its value, text and vector to a compaction.
    """

    space: str
    position: int
    operation: str
    recorded_at: datetime
    actor: str
    run_id: str | None
    erased: bool
    id: str
    agent_id: str
    key: str | None
    version: int
    value: Any
    text: str | None
    kind: Kind | None
    context: dict[str, Any]
    schema: str | None
    source_framework: str | None
    created_at: datetime
    updated_at: datetime
    valid_from: datetime | None
    expires_at: datetime | None
    derived_from: tuple[Ref, ...]
    vector: list[float] | None
    vector_model: str | None
    dropped: bool = False

    @property
    def cursor(self) -> str:
        """What to keep for `subscribe(after=...)`. Unlike the position, it raises there if the log has gone back."""
        return make_cursor(self.position, self.id, self.operation, to_micros(self.recorded_at, "recorded_at"))


class Hits(list[Hit], JsonForm):
    """Hits, best first. `positions` has the position that each space was read at.

    `degraded`: the embedder or the backend failed, and the search went on without it.
    """

    json_properties = ("hits",)
    degraded: bool
    positions: dict[str, int]

    def __init__(
        self, hits: Iterable[Hit] = (), *, degraded: bool = False, positions: Mapping[str, int] | None = None
    ) -> None:
        super().__init__(hits)
        self.degraded = degraded
        self.positions = dict(positions or {})

    @property
    def hits(self) -> list[Hit]:
        return list(self)

    @classmethod
    def best(cls, results: Sequence["Hits"], count: int) -> Self:
        """The best `count` of several searches."""
        return cls(
            sorted((hit for hits in results for hit in hits), key=lambda hit: -hit.score)[:count],
            degraded=any(hits.degraded for hits in results),
            positions={space: position for hits in results for space, position in hits.positions.items()},
        )


class Page(list[Memory], JsonForm):
    """Listed memories. `cursor` continues the listing, and is None on the last page."""

    json_properties = ("memories",)
    cursor: str | None

    def __init__(self, memories: Iterable[Memory] = (), *, cursor: str | None = None) -> None:
        super().__init__(memories)
        self.cursor = cursor

    @property
    def memories(self) -> list[Memory]:
        return list(self)


class PromptBlock(str, JsonForm):
    """Text for a model to read, with the `memories` that it shows. It is empty when nothing relevant fits."""

    json_properties = ("text",)
    memories: list[Hit]
    degraded: bool
    positions: dict[str, int]

    def __new__(
        cls,
        text: str = "",
        memories: Iterable[Hit] = (),
        degraded: bool = False,
        positions: Mapping[str, int] | None = None,
    ) -> Self:
        block = super().__new__(cls, text)
        block.memories = list(memories)
        block.degraded = degraded
        block.positions = dict(positions or {})
        return block

    @property
    def text(self) -> str:
        return str(self)


class HistoryPage(NamedTuple):
    """A memory's events. `cursor` is None on the last page."""

    events: list[Event]
    cursor: str | None


class EventPage(NamedTuple):
    """Events, and how far the log was read. A token's page may be empty before the end."""

    events: list[Event]
    position: int


class SpacePage(NamedTuple):
    """Names of spaces. `cursor` is None on the last page."""

    spaces: list[str]
    cursor: str | None


class SpaceHead(NamedTuple):
    """The positions of a space's last event, and of its last erasure or redaction. 0 stands for none."""

    position: int
    last_erasure: int


@dataclass(frozen=True, slots=True)
class Change(JsonForm):
    """How one memory differs between two moments."""

    json_properties = ("type",)
    before: Memory | None
    after: Memory | None

    @property
    def type(self) -> Literal["added", "changed", "removed"]:
        return "added" if self.before is None else "removed" if self.after is None else "changed"

    @property
    def memory(self) -> Memory:
        """The later of the two sides that exists."""
        memory = self.after or self.before
        assert memory is not None
        return memory


ResidueKind = Literal[
    "log",
    "unavoidable",
    "backend",
    "publication",
    "checkpoints",
    "derived",
    "names",
    "compacted",
    "workspaces",
    "consents",
    "tokens",
]
OF_A_USER: tuple[ResidueKind, ...] = ("workspaces", "consents", "tokens")


class Residue(str):
    """A sentence about a place where a copy may remain. Programs read its fields, and never its wording.

    `kind` is the kind of place. `place` names it, if it is one log, backend, stream or session. `reason` says why a log
    keeps the copy, without its address. Only `kind` is sent over HTTP.
    """

    __slots__ = ("kind", "place", "reason")
    kind: ResidueKind
    place: str
    reason: str

    def __new__(cls, text: str, kind: ResidueKind = "log", place: str = "", reason: str = "") -> Self:
        residue = super().__new__(cls, text)
        residue.kind, residue.place, residue.reason = kind, place, reason
        return residue

    @property
    def is_clearable(self) -> bool:
        """False if every receipt of this store has it, whatever the user does."""
        return self.kind != "unavoidable"


@dataclass(frozen=True, slots=True)
class ErasureReceipt(JsonForm):
    """The memories that an erasure removed or a redaction changed, or would.

    `pending` names each place where a copy may remain. The `trimmed` memories lost only their earlier versions.
    """

    json_properties = ("count", "complete", "pending_kinds")
    ids: tuple[str, ...]
    pending: tuple[Residue, ...] = ()
    dry_run: bool = False
    trimmed: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        """How many memories it covers. 0 means that nothing matched."""
        return len(self.ids)

    @property
    def complete(self) -> bool:
        """True if no copy is known to remain, which also holds if nothing matched. False for a dry run."""
        return not self.pending and not self.dry_run

    @property
    def pending_kinds(self) -> list[str]:
        return [place.kind for place in self.pending]

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        kinds = data.get("pending_kinds") or ["log"] * len(data["pending"])
        pending = tuple(map(Residue, data["pending"], kinds))
        return cls(tuple(data["ids"]), pending, data["dry_run"], tuple(data.get("trimmed", ())))

    @classmethod
    def of(cls, parts: Sequence["ErasureReceipt"], pending: Iterable[Residue] = ()) -> Self:
        """One receipt for several."""
        return cls(
            tuple(id for part in parts for id in part.ids),
            tuple(dict.fromkeys([*(place for part in parts for place in part.pending), *pending])),
            any(part.dry_run for part in parts),
            tuple(id for part in parts for id in part.trimmed),
        )


class Holdings(NamedTuple):
    """What a store has of a user beside their own space. A token is listed with its grants on their spaces only."""

    workspaces: list[str]
    consents: list[dict[str, Any]]
    tokens: list[dict[str, Any]]

    def left_over(self, verb: str) -> list[Residue]:
        """What `verb` passes over when it is given a user's own space alone."""
        fix, places = f"If this space is a user's, `memory-interop {verb} --user` covers them.", []
        if self.workspaces:
            names = first_few([repr(space) for space in self.workspaces])
            places.append(Residue(f"The spaces below this one hold memories: {names}. {fix}", "workspaces"))
        if self.consents:
            kept = "The demands for consent to this space, with their purposes, are kept."
            places.append(Residue(f"{kept} {fix}", "consents"))
        if self.tokens:
            places.append(Residue(f"Tokens have grants on this space. {fix}", "tokens"))
        return places


class PartHealth(TypedDict):
    name: str
    ok: bool
    detail: str


class Health(TypedDict):
    """`ok`: the log works. `degraded`: search does not, in full. `lag`: events that the backend has yet to get."""

    ok: bool
    degraded: bool
    lag: int
    log: PartHealth
    backend: PartHealth
    embedder: PartHealth
