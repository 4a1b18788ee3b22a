"""The shapes of answers, for the OpenAPI file. A test holds real answers to them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from ..model.problems import CODES
from .bodies import Kind, Reading, Right

Status = Literal["pending", "granted", "denied", "revoked", "expired"]


class Ref(BaseModel):
    """One version of one memory."""

    id: str
    version: int


class Memory(BaseModel):
    """One version of one item."""

    id: str
    space: str
    agent_id: str
    key: str
    value: Any
    text: str
    kind: Kind
    context: dict[str, Any]
    schema_: str | None = Field(alias="schema")
    version: int
    position: int
    source_framework: str | None
    actor: str
    created_at: datetime
    updated_at: datetime
    valid_from: datetime
    expires_at: datetime | None
    derived_from: list[Ref]
    vector: list[float] | None


class Listed(Memory):
    """The further fields come in blocks, and where a request asks for `readable`."""

    readable: str | None = Field(None, description="The text as a model may read it, with secrets masked.")
    readable_value: Any = Field(None, description="The value with secrets masked.")
    speaker: str | None = Field(None, description="Who said a message. Empty for other memories.")
    is_tool_output: bool | None = None


class Scored(Memory):
    score: float = Field(description="From 0 to 1; higher is better.")
    explanation: dict[str, float] | None


class Hit(Scored, Listed):
    """A memory that a search found."""


class Event(BaseModel):
    """One entry of the log. The content fields are set only on a `put` that has not been erased."""

    space: str
    position: int
    operation: str = Field(description="`put`, `delete`, `expire`, `touch`, `erase` or `redact`. More may be added.")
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
    schema_: str | None = Field(alias="schema")
    source_framework: str | None
    created_at: datetime
    updated_at: datetime
    valid_from: datetime | None
    expires_at: datetime | None
    derived_from: list[Ref]
    vector: list[float] | None
    vector_model: str | None


class Problem(BaseModel):
    """An error, as in RFC 9457. The last four fields come with `version_conflict`."""

    type: str
    title: str
    status: int
    detail: str = Field(description="The cause and the fix.")
    code: str = Field(description=f"One of {', '.join(f'`{code}`' for code in CODES)}.")
    expected: int | None = None
    actual: int | None = None
    current: Memory | None = None
    index: int | None = Field(None, description="The write's place in its batch.")


class _Paged(BaseModel):
    cursor: str | None = Field(description="Send it with the same request for the next page. Null on the last.")


class Found(BaseModel):
    memory: Memory | None


class Deleted(BaseModel):
    deleted: bool = Field(description="False if it was absent already.")


class Forgotten(BaseModel):
    messages: list[str] = Field(description="The ids of the messages that were deleted with it.")
    kept: list[str] = Field(description="The ids of new facts, for the other lasting things that those said.")


class Memories(BaseModel):
    memories: list[Memory]


class MemoryPage(_Paged):
    memories: list[Listed]


class BatchResults(BaseModel):
    results: list[list[Memory]] = Field(description="For each write: what it stored, found, touched or deleted.")


class Hits(BaseModel):
    hits: list[Hit]
    degraded: bool = Field(description="The embedder or the backend failed, and the search went on without it.")
    positions: dict[str, int] = Field(description="The position that each space was read at.")


class PromptBlock(BaseModel):
    text: str
    memories: list[Hit]
    degraded: bool
    positions: dict[str, int]


class Similarities(BaseModel):
    cosines: list[float] | None = Field(description="Null if there is no embedder, or it fails.")


class Count(BaseModel):
    count: int


class History(_Paged):
    events: list[Event]


class EventPage(BaseModel):
    events: list[Event]
    position: int = Field(description="How far the log was read: the next request's `after`.")
    cursor: str = Field(description="The same, naming its event. As `after`, it gives 400 if the log has gone back.")


class Cursor(BaseModel):
    cursor: str = Field(description="A position that also names its event.")


class Head(BaseModel):
    position: int = Field(description="Of the space's last event, or 0.")
    last_erasure: int = Field(description="The position of its latest erasure or redaction, or 0.")


class Moment(BaseModel):
    position: int
    time: datetime


class ReadPage(BaseModel):
    reads: list[Reading] = Field(description="Empty at the end.")


class Change(BaseModel):
    type: Literal["added", "changed", "removed"]
    before: Memory | None
    after: Memory | None


class Changes(BaseModel):
    changes: list[Change]


class ErasureReceipt(BaseModel):
    count: int
    complete: bool
    dry_run: bool
    pending: list[str] = Field(description="Each place where a copy may remain.")
    pending_kinds: list[str] = Field(description="For programs: the kind of each of those places.")
    ids: list[str]
    trimmed: list[str] = Field(description="The memories that lost only their earlier versions.")


class Holdings(BaseModel):
    workspaces: list[str] = Field(description="The spaces below the user's that hold anything.")
    consents: list[dict[str, Any]]
    tokens: list[dict[str, Any]]


class SpacePage(_Paged):
    spaces: list[str]


class Schemas(BaseModel):
    schemas: dict[str, dict[str, Any]]


class Revision(BaseModel):
    revision: int


class ExportPage(BaseModel):
    events: list[dict[str, Any]] = Field(description="Lines of the export format. Empty at the end.")


class PartHealth(BaseModel):
    name: str
    ok: bool
    detail: str


class Health(BaseModel):
    ok: bool = Field(description="The log works.")
    degraded: bool = Field(description="Search does not, in full.")
    lag: int = Field(description="Events that the backend has yet to get.")
    log: PartHealth
    backend: PartHealth
    embedder: PartHealth


class Done(BaseModel):
    status: Literal["ok"]


class Grant(BaseModel):
    space: str
    rights: list[Right]
    agent_ids: list[str] | None
    kinds: list[Kind] | None
    session_ids: list[str] | None


class Token(BaseModel):
    id: str
    subject: str | None
    grants: list[Grant]
    created_at: datetime
    expires_at: datetime | None
    minted_by: str | None
    demand_id: str | None


class NewToken(Token):
    secret: str = Field(description="The bearer token. It cannot be had again.")


class TokenPage(_Paged):
    tokens: list[Token]


class Terms(BaseModel):
    rights: list[Right]
    kinds: list[Kind] | None = Field(description="Null means every kind.")
    duration: float = Field(description="Seconds, from the decision.")


class Demand(BaseModel):
    """An agent's request for access to a space, and what its owner decided."""

    id: str
    space: str
    agent_id: str
    purpose: str
    asked: Terms
    granted: Terms | None
    status: Status
    asked_by: str
    asked_at: datetime
    decided_by: str | None
    decided_at: datetime | None
    expires_at: datetime | None


class DemandPage(_Paged):
    demands: list[Demand]


class DemandHistory(BaseModel):
    states: list[Demand] = Field(description="The demand as it was asked, and after each decision.")
