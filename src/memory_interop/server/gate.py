"""Middleware for authentication, limits, turns and errors. It refuses a request before reading its body."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..model.errors import MemoryInteropError
from ..model.json_pieces import sharing
from .access import Token
from .oidc.claims import LacksScope, Refused
from .oidc.discovery import IssuerDown
from .oidc.issuer import is_jwt
from .problems import note_unexpected, problem, problem_for
from .rates import RateLimiter, address_of, slow_down
from .service import Service

_MOST_ENTRIES = 100_000
_WRONG_TOKENS_A_SECOND = 10
_ISSUER_DOWN = "The server cannot reach its sign-in service. Try again shortly, or ask its operator."


class _TooLarge(HTTPException):
    """Of this class, so that FastAPI lets it pass."""


class Gate:
    """Leaves the caller's `Token` in `scope["auth"]`. An open path that ends in `/` opens all below it."""

    def __init__(
        self,
        app: ASGIApp,
        service: Service,
        open_paths: Sequence[str],
        waiting_paths: Sequence[str],
        max_body_bytes: int,
        rate_limit: float,
    ) -> None:
        self._app = app
        self._service = service
        self._open_paths = frozenset(open_paths)
        self._open_folders = tuple(path for path in open_paths if path.endswith("/") and path != "/")
        self._waiting_paths = frozenset(waiting_paths)
        self._max_body_bytes = max_body_bytes
        self._rate = rate_limit
        self._requests = RateLimiter(rate_limit)  # by subject
        self._revocations = RateLimiter(rate_limit)  # apart, so that the token that uses up the rate can be revoked
        self._wrong_tokens = RateLimiter(min(rate_limit, _WRONG_TOKENS_A_SECOND))  # by address
        self._accepted: set[int] = set()  # the hashes of secrets that have been right
        self._one_at_a_time = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        else:
            with self._service.telemetry.span(scope), sharing():
                await self._answer(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, has_answered, received = time.perf_counter(), False, 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._max_body_bytes:
                raise _TooLarge(413, self._too_large())
            return message

        async def send_and_record(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered = True
                if message["status"] == 403 and self._service.issuer:
                    challenge = self._service.resource.challenge(scope, _path_of(scope), "insufficient_scope")
                    message["headers"] = [*message.get("headers", ()), (b"www-authenticate", challenge.encode())]
                self._service.telemetry.record(scope, message["status"], time.perf_counter() - started)
            await send(message)

        try:
            path = _path_of(scope)
            refusal = await self._refusal(scope, path)
            takes_turn = "auth" in scope and path not in self._waiting_paths
            await (refusal or (self._in_turn if takes_turn else self._app))(
                scope, receive_within_limit, send_and_record
            )
            return
        except ClientDisconnect:
            return
        except _TooLarge as error:
            failure = problem("limit_exceeded", 413, error.detail)
        except IssuerDown:  # not 401, on which a client would throw a good token away
            failure = problem("store_unavailable", 503, _ISSUER_DOWN, {"Retry-After": "5"})
        except MemoryInteropError as error:
            failure = problem_for(error, scope.get("auth"))
        except Exception as error:
            failure = problem("internal_error", 500, note_unexpected(error))
        if not has_answered:
            await failure(scope, receive, send_and_record)

    async def _in_turn(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The body comes first, so that a caller who stalls while sending it holds no turn.
        unread = deque([await receive()])
        while unread[-1].get("more_body"):
            unread.append(await receive())
        if unread[-1]["type"] == "http.disconnect":
            raise ClientDisconnect

        async def receive_again() -> Message:
            return unread.popleft() if unread else await receive()

        space, is_about_tokens = (
            QueryParams(scope["query_string"]).get("space"),
            _path_of(scope).startswith("/v1/tokens"),
        )
        async with self._service.turns.taken(scope["auth"], space, receive, is_about_tokens=is_about_tokens):
            await self._app(scope, receive_again, send)

    async def _refusal(self, scope: Scope, path: str) -> Response | None:
        headers = dict(scope["headers"])
        if path not in self._open_paths and not path.startswith(self._open_folders):
            secret = bearer_in(headers.get(b"authorization", b"").decode("latin-1"))
            if isinstance(caller := await self._caller(scope, secret), Response):
                return caller
            scope["auth"] = caller
            is_revoking = scope["method"] == "DELETE" and path.startswith("/v1/tokens/")
            if wait := (self._revocations if is_revoking else self._requests).take(caller.account):
                self._service.quotas.count("rate-limit")
                limit = f"its quota of {self._rate:g} requests a second (--rate-limit)"
                return slow_down(
                    f"The subject {caller.account!r}, with all its tokens, is past {limit}. Slow down.", wait
                )
        length = headers.get(b"content-length", b"")
        if length.isdigit() and int(length) > self._max_body_bytes:
            return problem("limit_exceeded", 413, self._too_large())
        return None

    async def _caller(self, scope: Scope, secret: str) -> Token | Response:
        """The caller's token, or the answer that refuses it."""
        issuer, address = self._service.issuer, address_of(scope)
        if issuer and is_jwt(secret):  # these cost the log nothing, so wrong ones are not counted
            try:
                return await issuer.authenticate(secret)
            except LacksScope as refusal:
                return problem("permission_denied", 403, f"{refusal} Sign in again, and ask for it.")
            except Refused as refusal:
                return self._unauthenticated(scope, f"{refusal} Sign in again.", "invalid_token")
        if secret and (token := await self._verify(secret, address)):
            return token
        cause = "The token is unknown, expired or revoked" if secret else "The request has no bearer token"
        if secret and (wait := self._wrong_tokens.take(address)):
            return slow_down(f"{cause}, and this address has sent too many such. Get a new one.", wait)
        fix = (
            f"`memory-interop token create` makes one{f', and so does {issuer.oidc.issuer}' if issuer else ''}. "
            "Send it as `Authorization: Bearer TOKEN`; the command and the Python store take it from "
            "MEMORY_INTEROP_TOKEN."
        )
        return self._unauthenticated(scope, f"{cause}. {fix}", "invalid_token" if secret else None)

    async def _verify(self, secret: str, address: str) -> Token | None:
        """An address with too many wrong tokens gets one look-up at a time, except for tokens accepted before."""
        is_suspect = hash(secret) not in self._accepted and self._wrong_tokens.wait(address)
        async with self._one_at_a_time if is_suspect else nullcontext():
            token = await self._service.look_up(
                lambda: self._service.tokens.verify(secret), self._service.token_threads
            )
        if token:
            if len(self._accepted) > _MOST_ENTRIES:
                self._accepted.clear()
            self._accepted.add(hash(secret))
        else:
            self._accepted.discard(hash(secret))
        return token

    def _unauthenticated(self, scope: Scope, detail: str, error: str | None) -> Response:
        challenge = self._service.resource.challenge(scope, _path_of(scope), error)
        return problem("unauthenticated", 401, detail, {"WWW-Authenticate": challenge})

    def _too_large(self) -> str:
        return f"The request is larger than the server's limit of {self._max_body_bytes:,} bytes. Split it."


def _path_of(scope: Scope) -> str:
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def bearer_in(authorization: str) -> str:
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""
