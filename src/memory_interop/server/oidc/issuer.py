"""Checks the issuer's JWTs."""

import time
from contextlib import suppress
from typing import Any

import jwt

from ...access.records import Token
from ...access.tokens import Tokens
from ...store.stores import MemoryStore
from .claims import Refused, Users
from .discovery import ALGORITHMS, Discovery, Published
from .settings import Oidc

_SKEW_SECONDS = 60  # by which the issuer's clock may be ahead
_MALFORMED = (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError)


class Issuer:
    def __init__(self, oidc: Oidc) -> None:
        self.oidc = oidc
        self.discovery = Discovery(oidc.issuer)
        self._users = Users(oidc)

    async def authenticate(self, secret: str) -> Token:
        """Raises `Refused`, or `IssuerDown` if the keys that would decide cannot be had."""
        header = self._header(secret)
        try:
            return self._verified(secret, header, await self.discovery.current())
        except _NotSigned:  # the issuer may have a new key
            return self._verified(secret, header, await self.discovery.current(is_lacking=True))

    def still_valid(self, secret: str) -> Token | None:
        """For a token that was accepted before, such as an open feed's. It fetches nothing."""
        with suppress(Refused):
            if known := self.discovery.known:
                return self._verified(secret, self._header(secret), known)
        return None

    def _header(self, secret: str) -> dict[str, Any]:
        """Refuses what it can without a key, so that such tokens cause no fetch."""
        try:
            unchecked = jwt.decode_complete(secret, options={"verify_signature": False})
        except _MALFORMED:
            raise Refused("The token is not a well-formed JWT.") from None
        if unchecked["payload"].get("iss") != self.oidc.issuer:
            raise Refused(f"The token is not from this server's issuer, which is {self.oidc.issuer}.")
        if unchecked["header"].get("alg") not in ALGORITHMS:
            raise Refused(f"The token's algorithm is not one of {', '.join(ALGORITHMS)}.")
        return dict(unchecked["header"])

    def _verified(self, secret: str, header: dict[str, Any], published: Published) -> Token:
        for key in published.keys:
            if key.algorithm_name == header["alg"] and header.get("kid") in (None, key.key_id):
                with suppress(jwt.InvalidSignatureError):
                    return self._users.token_for(self._claims(secret, key))
        raise _NotSigned("The token is not signed with any of the issuer's keys.")

    def _claims(self, secret: str, key: jwt.PyJWK) -> dict[str, Any]:
        try:
            claims = jwt.decode(
                secret,
                key,
                algorithms=ALGORITHMS,
                audience=self.oidc.audiences,
                issuer=self.oidc.issuer,
                leeway=_SKEW_SECONDS,
                options={"require": ["iss", "aud", "exp", "sub"], "enforce_minimum_key_length": True},
            )
            if int(claims["exp"]) <= time.time():  # the leeway is only for its start
                raise jwt.ExpiredSignatureError
        except jwt.InvalidSignatureError:
            raise
        except jwt.ExpiredSignatureError:
            raise Refused("The token has expired.") from None
        except jwt.ImmatureSignatureError:
            raise Refused("The token is not valid yet. Check the clocks of the server and the issuer.") from None
        except jwt.InvalidAudienceError:
            wanted = " or ".join(self.oidc.audiences)
            raise Refused(f"The token is for another service: its audience must be {wanted}.") from None
        except jwt.MissingRequiredClaimError as error:
            raise Refused(f"The token lacks the claim {error.claim!r}.") from None
        except jwt.InvalidKeyError:
            raise Refused("The issuer's key is too short to be trusted.") from None
        except _MALFORMED:
            raise Refused("A claim of the token is malformed.") from None
        return claims


class TokensAndIssuer(Tokens):
    """The store's tokens, and the issuer's."""

    def __init__(self, store: MemoryStore, issuer: Issuer) -> None:
        super().__init__(store)
        self._issuer = issuer

    def verify(self, secret: str) -> Token | None:
        if not is_jwt(secret):
            return super().verify(secret)
        token = self._issuer.still_valid(secret)
        return token if token and token.expires_at and token.expires_at > self.now() else None


class _NotSigned(Refused):
    pass


def is_jwt(secret: str) -> bool:
    return secret.startswith("ey") and secret.count(".") == 2
