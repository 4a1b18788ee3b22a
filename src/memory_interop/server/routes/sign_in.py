"""What comes before a token: where the issuer is, and the console's way through it."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.routing import Route

from ...model.checks import check_text
from ...model.errors import InvalidInput, NotFound
from ..dependencies import service_of
from ..oidc.code_flow import CodeFlow
from ..oidc.discovery import IssuerDown
from ..oidc.resource import MCP_PATH, METADATA_PATH
from ..problems import logger
from ..rates import RateLimiter, address_of, slow_down

OPEN_PATHS = (METADATA_PATH, METADATA_PATH + MCP_PATH)

_STEPS = {"start": ("redirect_uri",), "finish": ("code", "verifier", "redirect_uri"), "renew": ("refresh_token",)}
_STEPS_A_SECOND = 20  # from one address, as each can cost the issuer a request
_LARGEST_BODY = 32 * 1024
_UNCACHED = {"Cache-Control": "no-store"}


def mount(app: FastAPI) -> AbstractAsyncContextManager[None]:
    issuer = app.state.service.issuer
    flow = CodeFlow(issuer, issuer.oidc.client_id) if issuer and issuer.oidc.client_id else None
    rate = RateLimiter(_STEPS_A_SECOND)

    async def describe(request: Request) -> Response:
        return JSONResponse({"name": flow and urlsplit(issuer.oidc.issuer).netloc}, headers=_UNCACHED)

    async def take_step(name: str, request: Request) -> Response:
        if flow is None:
            raise NotFound("The console has no issuer to sign in through. Serve with --oidc-client-id for that.")
        if wait := rate.take(address_of(request.scope)):
            return slow_down("Too many sign-ins have come from this address. Try again in a moment.", wait)
        step: Callable[..., Awaitable[Any]] = getattr(flow, name)
        try:
            return JSONResponse(await step(*await _texts(request, _STEPS[name])), headers=_UNCACHED)
        except IssuerDown as error:
            if error.args:  # a failed fetch of the keys is in the log already
                logger.warning("Signing in through the issuer failed. %s", error)
            raise

    @asynccontextmanager
    async def fetching_keys() -> AsyncIterator[None]:
        if issuer:  # so that a wrong address is in the log before anyone signs in
            issuer.discovery.refresh()
        yield

    routes = [Route(METADATA_PATH + path, partial(_metadata, path)) for path in ("", MCP_PATH)]
    routes += [Route(f"/console/issuer/{name}", partial(take_step, name), methods=["POST"]) for name in _STEPS]
    routes.append(Route("/console/issuer", describe))
    for route in routes:
        route.include_in_schema = False
    app.router.routes[:0] = routes  # before the console's files, whose path takes all below it
    return fetching_keys()


async def _metadata(path: str, request: Request) -> Response:
    if (metadata := service_of(request).resource.metadata(request.scope, path)) is None:
        raise NotFound("This server has no issuer to sign in at. Send one of its own tokens.")
    return JSONResponse(metadata, headers=_UNCACHED)


async def _texts(request: Request, names: tuple[str, ...]) -> list[str]:
    """The fields of a small JSON body. No token is needed to send one, so it is never held whole if it is large."""
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > _LARGEST_BODY:
            raise InvalidInput(f"A step of signing in takes at most {_LARGEST_BODY:,} bytes.")
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        given = json.loads(body)
        return [check_text(given[name], name, _LARGEST_BODY) for name in names]
    raise InvalidInput(f"Send a JSON object with these texts: {', '.join(names)}.")
