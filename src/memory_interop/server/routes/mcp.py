"""MCP's streamable HTTP. It keeps no session, so any server answers any request, and each is checked at the gate."""

import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from fastapi import FastAPI, Request
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.concurrency import run_in_threadpool
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from ...model.checks import brief, check_name, check_space
from ...model.errors import InvalidInput, PermissionDenied
from ...model.json_pieces import PIECE
from ..access import Token
from ..dependencies import service_of, store_of
from ..mcp.large_calls import SET_ASIDE, without_arguments
from ..mcp.scopes import Scopes
from ..mcp.tools import build_server
from ..problems import describe

_PARAMETERS = ("space", "workspace", "agent", "run", "tools")


def mount(app: FastAPI) -> AbstractAsyncContextManager[None]:
    endpoint = _Endpoint()
    app.router.routes.append(endpoint.route)
    return endpoint.running()


class _Endpoint:
    """A class, since Starlette takes a function for a handler of requests and not for an ASGI application."""

    def __init__(self) -> None:
        self.route = Route("/mcp", self, methods=["POST"])
        self._managers = {None: _manager(learning=False), "learning": _manager(learning=True)}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._managers[None].run(), self._managers["learning"].run():
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, scope["route"] = Request(scope, receive), self.route
        _check_origin(request)
        # Here and not in a tool, so that a wrong address fails when the client connects.
        scope["scopes"] = _scopes_of(request)
        if (manager := self._managers.get(request.query_params.get("tools"))) is None:
            raise InvalidInput("The only further tools are tools=learning. Leave it out for the usual ones.")
        if len(body := await request.body()) > PIECE:
            body, scope[SET_ASIDE] = await run_in_threadpool(without_arguments, body)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        await manager.handle_request(scope, receive_again, send)


def _manager(*, learning: bool) -> StreamableHTTPSessionManager:
    server = build_server(lambda request: request.scope["scopes"], learning=learning)
    server.explain = lambda error, request: describe(error, request.auth)["detail"]
    server.streamable_http_app(
        json_response=True,
        stateless_http=True,
        max_request_body_size=sys.maxsize,  # the gate has the limit
        # Behind a proxy the Host is anything, and the SDK's own check of the Origin comes only with that of the Host.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    return server.session_manager


def _check_origin(request: Request) -> None:
    """The server's own origin is refused too unless it is allowed, because a DNS rebinding attack presents it."""
    allowed = {origin.lower() for origin in request.app.state.origins}
    for origin in request.headers.getlist("origin"):
        if allowed.isdisjoint({origin.lower(), "*"}):
            raise PermissionDenied(f"Pages from {brief(origin)} may not call /mcp. Serve with --allow-origin for it.")


def _scopes_of(request: Request) -> Scopes:
    given, token = request.query_params, request.auth
    if unknown := sorted(given.keys() - _PARAMETERS):
        raise InvalidInput(f"/mcp has no parameter {brief(unknown[0])}. It has: {', '.join(_PARAMETERS)}.")
    workspace = check_space(given["workspace"]) if "workspace" in given else None
    space = given["space"] if "space" in given else _own_space(token, workspace, service_of(request).store.space_name)
    store = store_of(request, space)
    for name in filter(None, (space, workspace)):
        if not any(grant.reaches(name) for grant in token.grants):
            raise PermissionDenied(f"The token has no right in the space {name!r}. Ask for one that has.")
    agent = check_name(given.get("agent", "default"), "agent")
    store = store.acting_as(agent, given["run"]) if "run" in given else store
    return Scopes(store, workspace, agent, is_local=False)


def _own_space(token: Token, workspace: str | None, default: str | None) -> str:
    if token.own_space:
        return token.own_space
    named = {space for grant in token.grants if (space := grant.only_space) and space != workspace}
    if len(named) == 1:
        return named.pop()
    if default is not None and any(grant.reaches(default) for grant in token.grants):
        return default
    raise InvalidInput("The token does not name one space of its own. Choose it in the address: /mcp?space=NAME.")
