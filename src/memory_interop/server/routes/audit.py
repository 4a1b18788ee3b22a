"""Following a belief to its source, and taking it back."""

from datetime import datetime
from typing import Literal

from fastapi import Response
from pydantic import BaseModel, Field

from ... import audit
from ...audit.statistics import Interval
from .. import bodies, replies
from ..dependencies import SpaceStore, reply
from . import make_router

router = make_router("Trace and undo")


class KnewRequest(bodies.Body):
    agent_id: str
    run_id: str | None = None
    as_of: bodies.AsOf = None


class TraceRequest(bodies.Body):
    id: str
    version: int | None = Field(None, description="By default every version.")


class RevertRequest(bodies.Body):
    """It undoes the writes that fit all that is given: at least one of `actors`, `run_id` and `trace`."""

    actors: list[str] | None = Field(None, description="As the log names them.", examples=[["scout"]])
    run_id: str | None = None
    trace: TraceRequest | None = Field(None, description="This memory and all that it affected.")
    after: bodies.AsOf = Field(None, description="Only writes after this position or time.")
    dry_run: bool = False


class StatsRequest(bodies.Body):
    interval: Interval = "day"
    kinds: list[bodies.Kind] | None = Field(None, description="By default all but `state`.")
    as_of: bodies.AsOf = None


class Sighting(BaseModel):
    position: int = Field(description="The head that the read saw.")
    recorded_at: datetime
    run_id: str | None
    verb: str
    query: str | None


class Known(replies.Memory):
    sightings: list[Sighting]


class Knowledge(BaseModel):
    memories: list[Known]


class TraceStep(BaseModel):
    event: replies.Event
    link: Literal["derived", "exposed"] = Field(description="`exposed`: its writer had only been shown `via`.")
    via: replies.Ref
    depth: int
    declared: bool = Field(description="Every link between it and the traced memory is `derived`.")


class Exposure(Sighting):
    agent_id: str
    version: replies.Ref
    space: str


class Trace(BaseModel):
    origin: list[replies.Event]
    sources: list[TraceStep]
    shown_to: list[Exposure]
    affected: list[TraceStep]
    unrecorded: list[str] = Field(description="Where no reads were recorded. There an empty result means: not known.")
    agents: list[str]


class RevertConflict(BaseModel):
    writes: list[replies.Event] = Field(description="Not undone, because `kept` came after them.")
    kept: replies.Event


class Reversal(BaseModel):
    undone: list[replies.Event]
    changes: list[replies.Change]
    conflicts: list[RevertConflict]
    erased: list[str] = Field(description="The ids of memories that those actors erased, which cannot be undone.")
    run_id: str | None = Field(description="Revert this run to take the revert back. Null if nothing was written.")
    dry_run: bool


class Counts(BaseModel):
    writes: int
    corrections: int
    deletions: int
    expiries: int
    erasures: int
    retained: int


class _Split(BaseModel):
    total: Counts
    by_agent: dict[str, Counts]
    by_framework: dict[str, Counts]


class Period(_Split):
    start: datetime


class Stats(_Split):
    position: int
    periods: list[Period]


@router.post("/knew", response_model=Knowledge)
def knew(store: SpaceStore, body: KnewRequest) -> Response:
    """The versions that an agent had been shown by then."""
    return reply({"memories": [memory.to_dict() for memory in audit.knew(store, **body.given())]})


@router.post("/trace", response_model=Trace)
def trace(store: SpaceStore, body: TraceRequest) -> Response:
    """Where a memory came from, who was shown it, and what they wrote afterwards."""
    return reply(audit.trace(store, body.id, version=body.version).to_dict())


@router.post("/revert", response_model=Reversal)
def revert(store: SpaceStore, body: RevertRequest) -> Response:
    """Undoes writes by compensating events, in one commit. Others' later changes are kept."""
    found = audit.trace(store, body.trace.id, version=body.trace.version) if body.trace else None
    options = body.given(but=("actors", "trace", "after"))
    return reply(audit.revert(store, actor=body.actors, after=body.after or 0, trace=found, **options).to_dict())


@router.post("/stats", response_model=Stats)
def stats(store: SpaceStore, body: StatsRequest) -> Response:
    """Writes, corrections, expiries and retained memories: over time, by agent and by framework."""
    return reply(audit.stats(store, **body.given()).to_dict())
