"""Minting, listing and revoking tokens."""

from fastapi import Request, Response

from ...access.consent import in_seconds
from .. import bodies, replies
from ..access import Grant
from ..dependencies import Caller, Limit, reply, service_of
from . import make_router

router = make_router("Tokens")


@router.get("/me", response_model=replies.Token)
async def get_own_token(caller: Caller) -> Response:
    """The caller's token, and so what it may do."""
    return reply(caller.to_dict())


@router.post("/tokens", response_model=replies.NewToken, status_code=201)
def create_token(request: Request, caller: Caller, body: bodies.TokenRequest) -> Response:
    """Mints a token for spaces that the caller has admin on. It ends, at the latest, with the caller's."""
    grants = [Grant(**grant.given()) for grant in body.grants]
    return reply(service_of(request).tokens.create(caller, grants, body.subject, in_seconds(body.ttl)).to_dict(), 201)


@router.get("/tokens", response_model=replies.TokenPage)
def list_tokens(request: Request, caller: Caller, limit: Limit = bodies.PAGE, cursor: str | None = None) -> Response:
    """The live tokens that reach only spaces that the caller has admin on."""
    tokens, cursor = service_of(request).tokens.page(caller, limit, cursor)
    return reply({"tokens": [token.to_dict() for token in tokens], "cursor": cursor})


@router.delete("/tokens/{id}", response_model=replies.Done)
def revoke_token(request: Request, caller: Caller, id: str) -> Response:
    """Ends a token at once on every server, with those that it minted. Any token may revoke itself."""
    service_of(request).tokens.revoke(caller, id)
    return reply({"status": "ok"})
