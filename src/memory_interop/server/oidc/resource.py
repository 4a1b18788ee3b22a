"""How a client that has no token finds the issuer: the challenge, and the metadata that it points to (RFC 9728)."""

import re
from typing import Any
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.types import Scope

from ...model.errors import InvalidInput
from .settings import Oidc

METADATA_PATH = "/.well-known/oauth-protected-resource"
MCP_PATH = "/mcp"

_HOST = r"[\w.\[\]:-]+"


class Resource:
    def __init__(self, oidc: Oidc | None, public_url: str | None) -> None:
        if public_url is not None and not re.fullmatch(rf"https?://{_HOST}(/[\w.~%/-]*)?", public_url, re.ASCII):
            raise InvalidInput("--public-url is the address that users type, like https://memory.example.org.")
        self._oidc = oidc
        self._public_url = public_url and public_url.rstrip("/")

    def metadata(self, scope: Scope, path: str) -> dict[str, Any] | None:
        """Of `/mcp`, or with an empty `path` of the whole server. None without an issuer."""
        if self._oidc is None:
            return None
        return {
            "resource": self._address(scope) + path,
            "resource_name": "memory-interop",
            "authorization_servers": [self._oidc.issuer],
            "bearer_methods_supported": ["header"],
            **({"scopes_supported": list(self._oidc.scopes)} if self._oidc.scopes else {}),
        }

    def challenge(self, scope: Scope, path: str, error: str | None = None) -> str:
        """The WWW-Authenticate header of a 401 or a 403 at `path`."""
        if self._oidc is None:
            return "Bearer"
        metadata = self._address(scope) + METADATA_PATH + (MCP_PATH if path == MCP_PATH else "")
        parts = {"error": error, "resource_metadata": metadata, "scope": " ".join(self._oidc.scopes)}
        return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in parts.items() if value)

    def _address(self, scope: Scope) -> str:
        """The headers are the caller's own, so this is only told back to it. No token is checked against it."""
        if self._public_url:
            return self._public_url
        headers = Headers(scope=scope)
        is_secure = scope["scheme"] == "https" or headers.get("x-forwarded-proto", "").startswith("https")
        host = host if re.fullmatch(_HOST, host := headers.get("host", ""), re.ASCII) else "localhost"
        return f"{'https' if is_secure else 'http'}://{host}{quote(scope.get('root_path', ''))}"
