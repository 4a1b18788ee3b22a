"""What the console asks across spaces. Each answer holds only what the token reaches. None of this is in the API."""

import unicodedata
from collections import Counter
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response

from ...access.records import Token
from ...access.requests import GetDemand
from ...model.checks import MAX_INTEGER
from ...model.json_form import plain
from ..console.demands import DemandIndex
from ..console.sign_in import LocalTokens
from ..console.usage import usage_of
from ..dependencies import Caller, reply, service_of, store_of
from . import make_router

router = make_router("Directory")

Limit = Annotated[int, Query(ge=1, le=200)]
Offset = Annotated[int, Query(ge=0, le=MAX_INTEGER)]


def mount(app: FastAPI) -> None:
    app.state.demands = DemandIndex(app.state.service.tokens.engine.log)


@router.get("/store", include_in_schema=False)
def get_store(request: Request, caller: Caller) -> Response:
    """Only the operator is told the location, as in `health`. A log's name has no password."""
    service = service_of(request)
    return reply(
        {
            "location": service.tokens.engine.location if caller.runs_the_store else None,
            "is_served": not isinstance(service.tokens, LocalTokens),
            "max_space_bytes": service.quotas.max_space_bytes,
        }
    )


@router.get("/space-search", include_in_schema=False)
def search_spaces(
    request: Request, caller: Caller, containing: str = "", limit: Limit = 20, offset: Offset = 0, usage: bool = False
) -> Response:
    """The readable spaces with this in their name, in any case. The exact name is first, then those that start so.

    A space with no events counts if the token names it, or if it is the caller's and has a demand.
    """
    service, wanted = service_of(request), _folded(containing)
    names = {*service.store.spaces(), *filter(None, (grant.only_space for grant in caller.grants))}
    waiting = Counter[str]()
    if _owns_any(caller):
        names.update(space for space in request.app.state.demands.spaces() if caller.reach(space, "admin"))
        waiting.update(_pending(request, caller).values())
    found = sorted(
        (name != containing, folded != wanted, not folded.startswith(wanted), name)
        for name in names
        if wanted in (folded := _folded(name)) and caller.reach(name, "read")
    )

    def row(name: str) -> dict[str, Any]:
        # A size would tell a narrowed token of what it cannot read.
        is_measured = usage and caller.reach(name, "read").is_whole
        used = usage_of(service.tokens, service.quotas, name) if is_measured else None
        return {"name": name, "waiting": waiting[name], "usage": used}

    return reply({"spaces": [row(name) for *_, name in found[offset : offset + limit]], "total": len(found)})


@router.get("/waiting-demands", include_in_schema=False)
def list_waiting_demands(request: Request, caller: Caller, limit: Limit = 20, offset: Offset = 0) -> Response:
    """The pending demands on all the spaces that the caller owns, oldest first."""
    ids, store = list(_pending(request, caller)) if _owns_any(caller) else [], store_of(request)
    demands = [plain(store.run(GetDemand(id=id))) for id in ids[offset : offset + limit]]
    return reply({"demands": demands, "total": len(ids)})


def _pending(request: Request, caller: Token) -> dict[str, str]:
    return {id: space for id, space in request.app.state.demands.pending().items() if caller.reach(space, "admin")}


def _owns_any(caller: Token) -> bool:
    return any(grant.has("admin") for grant in caller.grants)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
