"""What the issuer publishes: its endpoints and its keys. They come from the configured address, never from a token."""

import asyncio
import json
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import httpx
import jwt
from anyio import CapacityLimiter, to_thread

from ...model.errors import StoreUnavailable
from ...proxies import client_for
from ..problems import logger
from .settings import is_protected

_RSA = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
ALGORITHMS = (*_RSA, "ES256", "ES384", "ES512", "EdDSA")
"""Only those with a public key, which lets no one sign."""

PAUSE_SECONDS = 5.0  # between two fetches, however many tokens name an unknown key
FRESH_SECONDS = 300.0  # then the keys are fetched again, while the known ones go on working
USABLE_SECONDS = 3600.0  # then they may have been withdrawn unseen
_TIMEOUT_SECONDS = 5.0
_LARGEST_ANSWER = 1 << 20


class IssuerDown(Exception):
    """The issuer gives no usable answer, so nothing is known about a token either way."""


class Published(NamedTuple):
    document: dict[str, Any]
    keys: list[jwt.PyJWK]
    fetched_at: float


class Discovery:
    """At most one fetch runs at a time, on a thread of its own."""

    def __init__(self, issuer: str) -> None:
        self.known: Published | None = None
        self._issuer = issuer
        self._tried_at = -math.inf
        self._has_failed = False
        self._fetching: asyncio.Task[None] | None = None
        self._thread = CapacityLimiter(1)

    async def current(self, *, is_lacking: bool = False) -> Published:
        """`is_lacking` says that what is known will not do, as after a change of keys. Raises `IssuerDown`."""
        age = time.monotonic() - self.known.fetched_at if self.known else math.inf
        must_wait = is_lacking or age > USABLE_SECONDS
        if must_wait or age > FRESH_SECONDS:
            self.refresh()
        if must_wait and self._fetching:
            await asyncio.shield(self._fetching)
        if self.known is None or (must_wait and self._has_failed):
            raise IssuerDown
        return self.known

    def refresh(self) -> None:
        """Starts a fetch, unless one is running or has just ended."""
        if self._fetching is None and time.monotonic() - self._tried_at >= PAUSE_SECONDS:
            self._fetching = asyncio.create_task(self._fetch())

    async def _fetch(self) -> None:
        self._has_failed = True
        try:
            self.known = await to_thread.run_sync(_published, self._issuer, limiter=self._thread)
            self._has_failed = False
        except IssuerDown as error:
            logger.warning("The issuer's keys could not be fetched. %s", error)
        finally:
            self._fetching, self._tried_at = None, time.monotonic()


def call(url: object, **options: Any) -> tuple[int, dict[str, Any]]:
    """The status and JSON of an answer. With `data` it posts a form. This blocks, and follows no redirect."""
    if not is_protected(url):
        raise IssuerDown("Its discovery document lacks an address, or gives one that is not https.")
    body, deadline, address = b"", time.monotonic() + _TIMEOUT_SECONDS, str(url)
    try:
        with (
            client_for(address, verify=address.lower().startswith("https"), timeout=_TIMEOUT_SECONDS) as client,
            client.stream("POST" if "data" in options else "GET", address, **options) as answer,
        ):
            for piece in answer.iter_bytes():
                if len(body := body + piece) > _LARGEST_ANSWER or time.monotonic() > deadline:
                    raise IssuerDown(f"The answer of {url} is too large or too slow.")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, StoreUnavailable) as error:
        raise IssuerDown(f"{url} cannot be reached: {error or type(error).__name__}") from None
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(body), dict):
            return answer.status_code, data
    return answer.status_code, {}


def _published(issuer: str) -> Published:
    status, document = call(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
    if status == 404:  # a plain OAuth server (RFC 8414)
        address = httpx.URL(issuer)
        status, document = call(address.join(f"/.well-known/oauth-authorization-server{address.path.rstrip('/')}"))
    if status != 200 or "issuer" not in document:
        raise IssuerDown(f"{issuer} has no discovery document (status {status}). Check --oidc-issuer.")
    if document["issuer"] != issuer:
        raise IssuerDown(f"It calls itself {document['issuer']!r:.200}. Give exactly that as --oidc-issuer.")
    status, found = call(document.get("jwks_uri"))
    listed = found.get("keys") if status == 200 else None
    keys = [key for entry in listed for key in _signing_keys(entry)] if isinstance(listed, list) else []
    if not keys:
        raise IssuerDown(f"{document['jwks_uri']} has no public key for signing (status {status}).")
    return Published(document, keys, time.monotonic())


def _signing_keys(entry: Any) -> Iterator[jwt.PyJWK]:
    """The key, once for each algorithm that it may be used with. One that cannot be read does not spoil the others."""
    if isinstance(entry, dict) and entry.get("use", "sig") == "sig":
        for algorithm in _RSA if entry.get("kty") == "RSA" and "alg" not in entry else (None,):
            with suppress(jwt.PyJWTError, ValueError, TypeError, LookupError, NotImplementedError):
                if (key := jwt.PyJWK(entry, algorithm)).algorithm_name in ALGORITHMS:
                    yield key
