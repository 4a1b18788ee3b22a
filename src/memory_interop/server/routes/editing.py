"""What the console asks in order to correct and restore memories. None of it is in the API."""

from typing import Annotated

from fastapi import Body, Query, Request, Response

from ...model.checks import MAX_INTEGER, MAX_QUERY_BYTES
from ...model.errors import NotFound
from ...model.filters import check_filter
from ...model.readable import speaker_of
from ...model.texts import default_text
from ...requests.arguments import LARGEST_PAGE, PAGE
from ...requests.events import GetMoment
from ...requests.reads import GetVersions
from ..bodies import Kind
from ..console.absent import find_absent, page_of
from ..dependencies import Caller, SpaceStore, reply, service_of
from . import make_router

router = make_router("Editing")

_Whole = Annotated[int, Body(ge=0, le=MAX_INTEGER)]


@router.get("/own-text", include_in_schema=False)
def get_own_text(store: SpaceStore, position: Annotated[int, Query(ge=1, le=MAX_INTEGER)] = 1) -> Response:
    """Whether the writer of a version chose its text, which then does not follow from its value."""
    for memory in store.run(GetVersions(positions=[position])):
        return reply({"has_own_text": memory.text != default_text(memory.value, memory.kind, memory.context)})
    raise NotFound("That version has been erased meanwhile.")


@router.post("/absent", include_in_schema=False)
def list_absent(
    request: Request,
    store: SpaceStore,
    caller: Caller,
    query: Annotated[str, Body(max_length=MAX_QUERY_BYTES)] = "",
    kind: Annotated[Kind | None, Body()] = None,
    actor: Annotated[str | None, Body()] = None,
    as_of: Annotated[int | None, Body(ge=0, le=MAX_INTEGER)] = None,
    offset: _Whole = 0,
    limit: Annotated[int, Body(ge=1, le=LARGEST_PAGE)] = PAGE,
) -> Response:
    """The last versions of deleted and expired memories, the latest to go first. `state` has to be asked for.

    Of the `total`, it has looked at those before `offset`. Pass that on while it is less, also after an empty page.
    """
    at, space = store.run(GetMoment(as_of=as_of)), store.require_space()  # refuses a token that cannot read the space
    log, catalog = service_of(request).tokens.engine.log, service_of(request).catalog
    filter = check_filter({"kind": kind or {"$ne": "state"}} | ({"actor": actor} if actor else {}))
    absent = find_absent(log, catalog, space, at, filter, caller.reach(space, "read"))
    endings, offset = page_of(log, space, absent, query, offset, limit)
    versions = {memory.position: memory for memory in store.run(GetVersions(positions=list(endings)))}
    memories = [
        {**memory.to_dict(), "speaker": speaker_of(memory), **ending}
        for position, ending in endings.items()
        if (memory := versions.get(position))
    ]
    return reply({"memories": memories, "offset": offset, "total": len(absent.versions)})
