"""Middleware for authentication, limits, turns and errors. It refuses a request before reading its body."""

import asyncio
import math
import time
import traceback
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
from .problems import logger, problem, problem_for
from .service import Service

_BURST_SECONDS = 2
_MOST_ENTRIES = 100_000
_WRONG_TOKENS_A_SECOND = 10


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
        self._requests = _RateLimiter(rate_limit)  # by token
        self._wrong_tokens = _RateLimiter(min(rate_limit, _WRONG_TOKENS_A_SECOND))  # by address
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
        except MemoryInteropError as error:
            failure = problem_for(error, scope.get("auth"))
        except Exception as error:
            # Without the exception's text, which may quote a memory.
            logger.error("Unexpected %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            failure = problem("internal_error", 500, "The server failed unexpectedly. Its log says where.")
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
            address = (scope.get("client") or [""])[0]
            if not secret or not (token := await self._verify(secret, address)):
                return self._unauthenticated(secret, address)
            scope["auth"] = token
            if wait := self._requests.take(token.id):
                return _slow_down(f"The token is over its limit of {self._rate:g} requests a second. Slow down.", wait)
        length = headers.get(b"content-length", b"")
        if length.isdigit() and int(length) > self._max_body_bytes:
            return problem("limit_exceeded", 413, self._too_large())
        return None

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

    def _unauthenticated(self, secret: str, address: str) -> Response:
        cause = "The token is unknown, expired or revoked" if secret else "The request has no bearer token"
        if secret and (wait := self._wrong_tokens.take(address)):
            return _slow_down(f"{cause}, and this address has sent too many such. Get a new one.", wait)
        fix = (
            "`memory-interop token create` makes one. Send it as `Authorization: Bearer TOKEN`; "
            "the command and the Python store take it from MEMORY_INTEROP_TOKEN."
        )
        return problem("unauthenticated", 401, f"{cause}. {fix}", {"WWW-Authenticate": "Bearer"})

    def _too_large(self) -> str:
        return f"The request is larger than the server's limit of {self._max_body_bytes:,} bytes. Split it."


class _RateLimiter:
    """A token bucket for each name, refilled at `rate` a second. A rate of 0 allows everything."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._full_at: dict[str, float] = {}  # when each bucket is full again

    def wait(self, name: str) -> float:
        """The seconds until its next request is allowed."""
        if name not in self._full_at:
            return 0
        return max(0, self._full_at[name] - time.monotonic() - max(0, _BURST_SECONDS - 1 / self._rate))

    def take(self, name: str) -> float:
        """Counts a request and returns 0, or else returns the seconds to wait."""
        if (wait := self.wait(name)) or not self._rate:
            return wait
        now = time.monotonic()
        if len(self._full_at) > _MOST_ENTRIES:
            self._full_at = {other: at for other, at in self._full_at.items() if at > now}
        self._full_at[name] = max(self._full_at.get(name, now), now) + 1 / self._rate
        return 0


def _path_of(scope: Scope) -> str:
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def _slow_down(detail: str, wait: float) -> Response:
    return problem("rate_limited", 429, detail, {"Retry-After": str(math.ceil(wait))})


def bearer_in(authorization: str) -> str:
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""
