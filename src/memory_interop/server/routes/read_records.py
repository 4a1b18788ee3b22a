"""The records of what agents were shown."""

from fastapi import Response

from ...model.checks import optional_name
from ...model.read_records import Showing
from ...model.times import optional_micros
from .. import bodies, replies
from ..dependencies import Space, SpaceStore, reply
from . import make_router

router = make_router("Read records")


@router.post("/reads", response_model=replies.Done)
def record_read(store: SpaceStore, space: Space, body: bodies.Showing) -> Response:
    """Records what a client showed to an agent. A read that names `acting_as` is recorded without this."""
    store._engine.record_read(space, Showing.from_dict(body.model_dump()))
    return reply({"status": "ok"})


@router.get("/reads", response_model=replies.ReadPage)
def list_reads(
    store: SpaceStore, space: Space, agent_id: str | None = None, memory_id: str | None = None, after: str = ""
) -> Response:
    """A page of the read records past the one whose id is `after`."""
    of = optional_name(agent_id, "agent_id"), optional_name(memory_id, "memory_id")
    readings = store._engine.reads(space, *of, optional_name(after or None, "after") or "")
    return reply({"reads": [reading.to_dict() for reading in readings]})


@router.delete("/reads", response_model=replies.Count)
def drop_reads(store: SpaceStore, space: Space, before: bodies.Time | None = None) -> Response:
    """Removes the read records that were made before a time, or all."""
    return reply({"count": store._engine.drop_reads(space, optional_micros(before, "before"))})
