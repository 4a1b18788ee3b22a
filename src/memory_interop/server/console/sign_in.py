"""The sign-in of `memory-interop ui`: a link that works once, for a token that only this process knows."""

import hmac
import secrets
from dataclasses import replace

from ...access.records import OPERATOR, Token
from ...access.tokens import Tokens, new_secret
from ...store.stores import MemoryStore

LINK_SECONDS = 600


class LocalTokens(Tokens):
    """The store's tokens, and one more that is never stored, so it ends with the process however that ends."""

    def __init__(self, store: MemoryStore) -> None:
        super().__init__(store)
        # The link is seen in the browser's history and arguments, so it must not hold the token itself.
        self.code = secrets.token_urlsafe(24)
        self._code_ends = self.after(LINK_SECONDS)
        self._secret = new_secret()
        self._token = replace(OPERATOR, id="console", subject=None, created_at=self.now())

    def redeem(self, code: str) -> str | None:
        """The token's secret, for the first who brings the code in time."""
        if self._code_ends is None or self._code_ends <= self.now() or not _is_same(code, self.code):
            return None
        self._code_ends = None
        return self._secret

    def verify(self, secret: str) -> Token | None:
        return self._token if _is_same(secret, self._secret) else super().verify(secret)


def _is_same(given: str, known: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), known.encode())
