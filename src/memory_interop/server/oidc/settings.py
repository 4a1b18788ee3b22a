"""Which issuer a server trusts, and what its users may do."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from urllib.parse import urlsplit

from ...model.checks import brief, check_name, check_names, check_space, optional_name
from ...model.errors import InvalidInput

_SCOPE = re.compile(r"[!#-\[\]-~]+")  # RFC 6749
_LONGEST_PREFIX = 100


@dataclass(frozen=True)
class Oidc:
    """The options `--oidc-*` of `serve`, for `create_app`. Raises `InvalidInput` for a bad one."""

    issuer: str
    audiences: Sequence[str] | str
    _: KW_ONLY
    grants: Sequence[str] = ()
    scopes: Sequence[str] = ()
    user_claim: str = "sub"
    space_prefix: str = ""
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not is_protected(check_name(self.issuer, "--oidc-issuer")) or re.search(r"[?#]", self.issuer):
            raise InvalidInput(
                "--oidc-issuer must be an https:// address with no password or query, exactly as in its tokens' `iss`. "
                "Plain http:// is accepted only on this machine, since whoever changes the keys can be anyone."
            )
        vars(self).update(
            audiences=check_names(self.audiences, "--oidc-audience") or (),
            grants=check_names(self.grants, "--oidc-grant") or (),
            scopes=check_names(self.scopes, "--oidc-scope") or (),
        )
        if not self.audiences:
            raise InvalidInput("--oidc-issuer needs --oidc-audience, or a token for any other service would work here.")
        if wrong := [scope for scope in self.scopes if not _SCOPE.fullmatch(scope)]:
            raise InvalidInput(f"{brief(wrong[0])} is not a scope. Give --oidc-scope once for each, with no blanks.")
        check_name(self.user_claim, "--oidc-user-claim")
        if self.space_prefix and (check_space(self.space_prefix)[0] == "$" or len(self.space_prefix) > _LONGEST_PREFIX):
            raise InvalidInput(f"--oidc-space-prefix has at most {_LONGEST_PREFIX} characters, and no $ at its start.")
        if optional_name(self.client_id, "--oidc-client-id") is None and self.client_secret:
            raise InvalidInput("A client's secret is set, but not its id. Give --oidc-client-id, or unset the secret.")


def is_protected(url: object) -> bool:
    """Whether no one on the network can read or change what passes to this address."""
    try:
        parts = urlsplit(str(url))
        if not parts.hostname or parts.username is not None or parts.port == 0 or re.search(r"[^!-~]", str(url)):
            return False
        if parts.scheme != "http":
            return parts.scheme == "https"
        return parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname).is_loopback
    except ValueError:
        return False
