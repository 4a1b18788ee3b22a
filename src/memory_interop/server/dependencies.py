"""What a route asks for. Each store here is already held to the caller's token."""

from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request, Response

from ..model.checks import check_space, to_json
from ..store.stores import MemoryStore
from .access import Token
from .service import Service

Space = Annotated[str, Query(description="A user, team or workspace: any text.", examples=["alice"], min_length=1)]
AsOf = Annotated[str | None, Query(description="What the store knew then: a position or a time.")]
Key = Annotated[
    str | None,
    Header(alias="Idempotency-Key", description="A retry with the same key and content gets the first result."),
]


def service_of(request: Request) -> Service:
    return request.app.state.service  # type: ignore[no-any-return]


def store_of(request: Request, space: str | None = None) -> MemoryStore:
    """The caller's store. With no `space`, choose one with `.space(name)`."""
    return service_of(request).store_for(request.auth, "" if space is None else check_space(space))


def reply(data: Any, status: int = 200) -> Response:
    """Plain JSON data, written as it is. The route's `response_model` only describes it."""
    return Response(to_json(data).encode(), status, media_type="application/json")


# They are coroutines because FastAPI would give each plain function a thread.
async def _caller(request: Request) -> Token:
    return request.auth  # type: ignore[no-any-return]


async def _scoped(request: Request, space: Space) -> MemoryStore:
    return store_of(request, space)


Caller = Annotated[Token, Depends(_caller)]
SpaceStore = Annotated[MemoryStore, Depends(_scoped)]
