"""An agent's demands, and the decisions of a space's owner."""

from typing import Annotated

from fastapi import Depends, Request, Response

from ...access.consent import Consent, in_seconds
from .. import bodies, replies
from ..dependencies import Limit, Space, reply, service_of
from . import make_router

router = make_router("Consent")


async def _consent(request: Request) -> Consent:
    return Consent(service_of(request).tokens, request.auth)


Demands = Annotated[Consent, Depends(_consent)]


@router.post("/demands", response_model=replies.Demand, status_code=201)
def create_demand(demands: Demands, space: Space, body: bodies.DemandRequest) -> Response:
    """Asks the space's owner for access. The same demand again, while it is pending, returns the first."""
    return reply(demands.demand(space, body.agent_id, body.purpose, body.given()).to_dict(), 201)


@router.get("/demands", response_model=replies.DemandPage)
def list_demands(
    demands: Demands,
    space: Space,
    status: replies.Status | None = None,
    limit: Limit = bodies.PAGE,
    cursor: str | None = None,
) -> Response:
    """For the owner: the demands on a space, oldest first. Its grants are those with the status `granted`."""
    found, cursor = demands.page(space, status, limit, cursor)
    return reply({"demands": [demand.to_dict() for demand in found], "cursor": cursor})


@router.get("/demands/{id}", response_model=replies.Demand)
def get_demand(demands: Demands, id: str) -> Response:
    """For the owner, and the token that asked."""
    return reply(demands.get(id).to_dict())


@router.get("/demands/{id}/history", response_model=replies.DemandHistory)
def get_demand_history(demands: Demands, id: str) -> Response:
    """Every decision, from the log."""
    return reply({"states": [state.to_dict() for state in demands.history(id)]})


@router.post("/demands/{id}/grant", response_model=replies.Demand)
def grant_demand(demands: Demands, id: str, body: bodies.DecisionRequest) -> Response:
    """The owner grants a pending demand, or less."""
    return reply(demands.grant(id, **body.given()).to_dict())


@router.post("/demands/{id}/deny", response_model=replies.Demand)
def deny_demand(demands: Demands, id: str) -> Response:
    """The owner denies a pending demand."""
    return reply(demands.deny(id).to_dict())


@router.post("/demands/{id}/revoke", response_model=replies.Demand)
def revoke_demand(demands: Demands, id: str) -> Response:
    """The owner takes a grant back, or the asker withdraws. Its tokens end at once."""
    return reply(demands.revoke(id).to_dict())


@router.post("/demands/{id}/tokens", response_model=replies.NewToken, status_code=201)
def collect_token(demands: Demands, id: str, body: bodies.ConsentTokenRequest) -> Response:
    """A token for just what was granted, until the grant ends."""
    return reply(demands.collect(id, body.session_id, in_seconds(body.ttl)).to_dict(), 201)
