"""The console's sign-in: an authorization code with PKCE.

The page may call only its own server, so the server exchanges the code. The tab keeps the state and the verifier, so
any server can finish what another began.
"""

import base64
import hashlib
import secrets
import time
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx
from anyio import CapacityLimiter, to_thread

from ...model.errors import InvalidInput
from .claims import Refused
from .discovery import IssuerDown, call
from .issuer import Issuer, is_jwt
from .settings import is_protected

_THREADS = 8
_SCOPE_OF_CLAIM = {"email": "email", "preferred_username": "profile"}


class CodeFlow:
    def __init__(self, issuer: Issuer, client_id: str) -> None:
        self._issuer = issuer
        self._oidc = issuer.oidc
        self._client_id = client_id
        self._threads = CapacityLimiter(_THREADS)
        # RFC 8707, whose names are addresses.
        urls = [name for name in self._oidc.audiences if name.startswith(("https://", "http://"))]
        self._resource = {"resource": urls[0]} if urls else {}

    async def start(self, redirect_uri: str) -> dict[str, str]:
        """Where to send the person, and what the tab must keep until they are back."""
        endpoint = (await self._issuer.discovery.current()).document.get("authorization_endpoint")
        if not is_protected(endpoint):
            raise IssuerDown("Its discovery document has no https authorization_endpoint.")
        state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
        scopes = ("openid", _SCOPE_OF_CLAIM.get(self._oidc.user_claim, "openid"), *self._oidc.scopes)
        query = {
            "response_type": "code",
            "client_id": self._client_id,
            "redirect_uri": redirect_uri,
            "scope": " ".join(dict.fromkeys(scopes)),
            "state": state,
            "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("="),
            "code_challenge_method": "S256",
            "audience": self._oidc.audiences[0],  # what some issuers read in place of `resource`
            **self._resource,
        }
        return {"url": str(httpx.URL(str(endpoint)).copy_merge_params(query)), "state": state, "verifier": verifier}

    async def finish(self, code: str, verifier: str, redirect_uri: str) -> dict[str, Any]:
        return await self._exchange("authorization_code", code=code, code_verifier=verifier, redirect_uri=redirect_uri)

    async def renew(self, refresh_token: str) -> dict[str, Any]:
        return await self._exchange("refresh_token", refresh_token=refresh_token)

    async def _exchange(self, grant_type: str, **fields: str) -> dict[str, Any]:
        """Returns a token that this server accepts, the seconds that it has left, and perhaps one to renew it with."""
        document = (await self._issuer.discovery.current()).document
        form = {"grant_type": grant_type, "client_id": self._client_id, **fields, **self._resource}
        options: dict[str, Any] = {"data": form, "headers": {"Accept": "application/json"}}
        if secret := self._oidc.client_secret:
            if "client_secret_basic" in (
                document.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
            ):
                options["auth"] = quote(self._client_id, safe=""), quote(secret, safe="")
            else:
                form["client_secret"] = secret
        send = partial(call, document.get("token_endpoint"), **options)
        status, answer = await to_thread.run_sync(send, limiter=self._threads)
        if status >= 500 or status == 429:
            raise IssuerDown(f"Its token endpoint answered with status {status}.")
        if status != 200:
            raise InvalidInput(f"The sign-in service refused ({str(answer.get('error', status))[:80]}). Sign in again.")
        cause = "It is not a JWT."
        # An ID token passes only where the audience is the console's own id, as it must be if access tokens are opaque.
        for secret in (each for name in ("access_token", "id_token") if is_jwt(each := str(answer.get(name)))):
            try:
                ends = (await self._issuer.authenticate(secret)).expires_at
            except Refused as refusal:
                cause = str(refusal) if secret == answer.get("access_token") else cause
            else:
                seconds = ends and ends.timestamp() - time.time()
                return {"secret": secret, "seconds": seconds, "refresh_token": answer.get("refresh_token")}
        raise InvalidInput(f"You signed in, but this server cannot use the token. {cause} Tell the server's operator.")
