"""What the verbs return."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self, TypedDict

from .cursors import make_cursor
from .times import check_time, to_iso, to_micros

TIME_FIELDS = frozenset({"created_at", "updated_at", "valid_from", "expires_at", "recorded_at"})


class Ref(NamedTuple):
    """One version of one memory."""

    id: str
    version: int


@dataclass(frozen=True, slots=True)
class _JsonForm:
    def to_dict(self) -> dict[str, Any]:
        """The JSON form, with times as ISO 8601 text."""
        data = {field.name: getattr(self, field.name) for field in fields(self)}
        data.update({name: to_iso(data[name]) for name in TIME_FIELDS if data.get(name)})
        data["derived_from"] = [ref._asdict() for ref in data["derived_from"]]
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`. Fields that a later release added are ignored."""
        known = {field.name: data[field.name] for field in fields(cls) if field.name in data}
        known.update({name: check_time(known[name], name) for name in TIME_FIELDS if known.get(name)})
        known["derived_from"] = tuple(Ref(ref["id"], ref["version"]) for ref in known["derived_from"])
        return cls(**known)


@dataclass(frozen=True, slots=True)
class Memory(_JsonForm):
    """One version of one item, addressed by `(space, agent_id, key)` or by `id`."""

    id: str
    space: str
    agent_id: str
    key: str
    value: Any
    text: str
    kind: str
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
    def _of(cls, memory: Memory, score: float, explanation: dict[str, float] | None = None) -> Self:
        return cls(*_fields_of(memory), score, explanation)  # type: ignore[call-arg]


@dataclass(frozen=True, slots=True)
class Event(_JsonForm):
    """One entry of the log. The content fields are set only on a `put` that has not been erased."""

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
    kind: str | None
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

    @property
    def cursor(self) -> str:
        """What to keep for `subscribe(after=...)`. Unlike the position, it raises there if the log has gone back."""
        return make_cursor(self.position, self.id, self.operation, to_micros(self.recorded_at, "recorded_at"))


class Hits(list[Hit]):
    """Hits, best first. `positions` has the position that each space was read at."""

    def __init__(
        self, hits: Iterable[Hit] = (), *, degraded: bool = False, positions: Mapping[str, int] | None = None
    ) -> None:
        super().__init__(hits)
        self.degraded = degraded
        self.positions = dict(positions or {})

    @classmethod
    def _best(cls, results: Sequence["Hits"], count: int) -> Self:
        return cls(
            sorted((hit for hits in results for hit in hits), key=lambda hit: -hit.score)[:count],
            degraded=any(hits.degraded for hits in results),
            positions={space: position for hits in results for space, position in hits.positions.items()},
        )


class Page(list[Memory]):
    """Listed memories. `cursor` continues the listing, and is None on the last page."""

    def __init__(self, memories: Iterable[Memory] = (), *, cursor: str | None = None) -> None:
        super().__init__(memories)
        self.cursor = cursor


@dataclass(frozen=True, slots=True)
class Change:
    """How one memory differs between two moments."""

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

    def to_dict(self) -> dict[str, Any]:
        before, after = (side and side.to_dict() for side in (self.before, self.after))
        return {"type": self.type, "before": before, "after": after}


ResidueKind = Literal[
    "log",
    "unavoidable",
    "backend",
    "publication",
    "checkpoints",
    "derived",
    "names",
    "workspaces",
    "consents",
    "tokens",
]
OF_A_USER: tuple[ResidueKind, ...] = ("workspaces", "consents", "tokens")


class Residue(str):
    """A sentence that names a place where a copy may remain. Programs tell such places apart by `kind`."""

    __slots__ = ("kind",)
    kind: ResidueKind

    def __new__(cls, text: str, kind: ResidueKind = "log") -> Self:
        residue = super().__new__(cls, text)
        residue.kind = kind
        return residue


@dataclass(frozen=True, slots=True)
class ErasureReceipt:
    """The memories that an erasure removed or a redaction changed, or would.

    `pending` names each place where a copy may remain. The `trimmed` memories lost only their earlier versions.
    """

    ids: tuple[str, ...]
    pending: tuple[Residue, ...] = ()
    dry_run: bool = False
    trimmed: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        return len(self.ids)

    @property
    def complete(self) -> bool:
        return not self.pending and not self.dry_run

    def to_dict(self) -> dict[str, Any]:
        pending = {"pending": list(map(str, self.pending)), "pending_kinds": [place.kind for place in self.pending]}
        lists = {**pending, "ids": list(self.ids), "trimmed": list(self.trimmed)}
        return {"count": self.count, "complete": self.complete, "dry_run": self.dry_run, **lists}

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
