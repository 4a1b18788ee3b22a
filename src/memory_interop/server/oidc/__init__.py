"""Signing in through a company's OpenID Connect issuer. The server only checks its tokens, and keeps no session."""

from .settings import Oidc

__all__ = ["Oidc"]
