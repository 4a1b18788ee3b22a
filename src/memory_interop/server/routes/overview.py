"""What only the console asks: a whole space at a glance. It ships with the server, so none of this is in the API."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from ...access.grants import RIGHTS
from ...model.checks import MAX_INTEGER
from ...store.views import now_of
from ..console.activity import Activity
from ..console.retained import Retained
from ..console.summaries import Summaries
from ..dependencies import Caller, Space, SpaceStore, reply
from . import make_router

router = make_router("Overview")

Position = Annotated[int, Query(ge=0, le=MAX_INTEGER)]


def mount(app: FastAPI) -> None:
    app.state.activity, app.state.retained = Summaries(Activity), Summaries(Retained)


@router.get("/activity", include_in_schema=False)
def get_activity(
    request: Request,
    store: SpaceStore,
    after: Position = 0,
    upto: Position = 0,
    buckets: Annotated[int, Query(ge=1, le=500)] = 120,
) -> Response:
    """Each actor's events, counted in equal ranges of positions. While `position` is below `head`, ask again."""
    with request.app.state.activity.advanced(store, request.auth) as walk:
        found = walk.summary.between(after, min(upto or walk.head, walk.head), buckets)
        return reply({"position": walk.position, "head": walk.head, **found})


@router.get("/retained", include_in_schema=False)
def get_retained(request: Request, store: SpaceStore, points: Annotated[int, Query(ge=2, le=500)] = 120) -> Response:
    """How many memories were live over time, counted as by `stats`."""
    now = now_of(store)
    with request.app.state.retained.advanced(store, request.auth) as walk:
        if walk.position == walk.head:
            walk.summary.expire(now)
        return reply({"position": walk.position, "head": walk.head, **walk.summary.sampled(points)})


@router.get("/rights", include_in_schema=False)
def get_rights(store: SpaceStore, space: Space, caller: Caller) -> Response:
    """What the caller may do, to some or all of a space that it can read."""
    store.head()
    return reply({"rights": [right for right in RIGHTS if caller.reach(space, right)]})
