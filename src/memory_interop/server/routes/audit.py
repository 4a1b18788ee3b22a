"""Following a belief to its source, and taking it back."""

from fastapi import Response
from pydantic import Field

from ... import audit
from ...audit.statistics import Interval
from .. import bodies
from ..dependencies import SpaceStore, reply
from ..shapes import answer_shape, shape_of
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


@router.post("/knew", response_model=answer_shape("Knowledge", memories=list[audit.Known]))
def knew(store: SpaceStore, body: KnewRequest) -> Response:
    """The versions that an agent had been shown by then."""
    return reply({"memories": [memory.to_dict() for memory in audit.knew(store, **body.given())]})


@router.post("/trace", response_model=shape_of(audit.Trace))
def trace(store: SpaceStore, body: TraceRequest) -> Response:
    """Where a memory came from, who was shown it, and what they wrote afterwards."""
    return reply(audit.trace(store, body.id, version=body.version).to_dict())


@router.post("/revert", response_model=shape_of(audit.Reversal))
def revert(store: SpaceStore, body: RevertRequest) -> Response:
    """Undoes writes by compensating events, in one commit. Others' later changes are kept."""
    found = audit.trace(store, body.trace.id, version=body.trace.version) if body.trace else None
    options = body.given(but=("actors", "trace", "after"))
    return reply(audit.revert(store, actor=body.actors, after=body.after or 0, trace=found, **options).to_dict())


@router.post("/stats", response_model=shape_of(audit.Stats))
def stats(store: SpaceStore, body: StatsRequest) -> Response:
    """Writes, corrections, expiries and retained memories: over time, by agent and by framework."""
    return reply(audit.stats(store, **body.given()).to_dict())
