"""What only the console asks: a whole space at a glance. It ships with the server, so none of this is in the API."""

from typing import Annotated

from fastapi import Query, Request, Response

from ...access.grants import RIGHTS
from ...model.checks import MAX_INTEGER
from ...model.times import optional_micros
from ...store.views import now_of
from ..console.activity import Activity
from ..console.retained import Retained
from ..dependencies import Caller, Space, SpaceStore, reply, service_of
from . import make_router

router = make_router("Overview")

Position = Annotated[int, Query(ge=0, le=MAX_INTEGER)]


@router.get("/activity", include_in_schema=False)
def get_activity(
    request: Request,
    store: SpaceStore,
    after: Position = 0,
    upto: Position = 0,
    buckets: Annotated[int, Query(ge=1, le=500)] = 120,
) -> Response:
    """Each actor's events, counted in equal ranges of positions. While `position` is below `head`, ask again."""
    with service_of(request).summaries.advanced(Activity, store, request.auth) as progress:
        found = progress.summary.between(after, min(upto or progress.head, progress.head), buckets)
        return reply({"position": progress.position, "head": progress.head, **found})


@router.get("/retained", include_in_schema=False)
def get_retained(
    request: Request, store: SpaceStore, points: Annotated[int, Query(ge=2, le=500)] = 120, including: str | None = None
) -> Response:
    """How many memories were live over time, counted as by `stats`. `left_out` are those of the kind `state`.

    `including` is a time that has to be among the points. While `position` is below `head`, ask again.
    """
    kept = optional_micros(including, "including")
    with service_of(request).summaries.advanced(Retained, store, request.auth) as progress:
        found = {"position": progress.position, "head": progress.head}
        if progress.position < progress.head:
            return reply(found)
        found |= progress.summary.sampled(points, now_of(store), kept)
    return reply(found | {"left_out": store.count(kinds=["state"])})


@router.get("/rights", include_in_schema=False)
def get_rights(store: SpaceStore, space: Space, caller: Caller) -> Response:
    """What the caller may do, to some or all of a space that it can read."""
    store.head()
    return reply({"rights": [right for right in RIGHTS if caller.reach(space, right)]})
