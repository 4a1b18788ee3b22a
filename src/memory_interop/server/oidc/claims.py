"""From the claims of a token that has been checked to who its holder is, and what they may do."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...access.grants import Grant, as_pattern
from ...access.records import OUTSIDE, Token
from ...model.checks import brief
from ...model.errors import InvalidInput
from ...model.times import LAST_MICROS, SECOND, to_datetime
from .settings import Oidc

Claims = Mapping[str, Any]

_OWN_RIGHTS = ("read", "write", "erase")
_LONGEST_NAME = 160  # bytes, which leaves room for workspaces, and for the subjects of minted tokens
_RULE = re.compile(r"([^=]+)=(.+?)\s*=>\s*(.+)", re.DOTALL)
_PLACEHOLDER = re.compile(r"\{(\w*)\}")


class Refused(Exception):
    """A token is not valid here. The text says why, and quotes nothing of it."""


class LacksScope(Refused):
    """It is valid, but was not issued with a scope that the server requires."""


class Users:
    def __init__(self, oidc: Oidc) -> None:
        self._oidc = oidc
        self._rules = [_Rule(text) for text in oidc.grants]

    def token_for(self, claims: Claims) -> Token:
        """Its id is the same for all of a user's tokens, so that a demand for consent outlasts a renewal."""
        oidc, user = self._oidc, _claim(claims, self._oidc.user_claim)
        if not (isinstance(user, str) and user):
            raise Refused(f"The token has no text in the claim {oidc.user_claim!r}, which names the user here.")
        if oidc.user_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise Refused("The issuer has not verified the token's email address.")
        given = {*_values(claims, "scope"), *_values(claims, "scp")}
        # Entra ID is asked for api://memory/use, and writes `use`.
        if lacking := [scope for scope in oidc.scopes if given.isdisjoint((scope, scope.rpartition("/")[2]))]:
            raise LacksScope(f"The token lacks the scope {lacking[0]!r}.")
        name = name_for(user)
        space = oidc.space_prefix + name
        mapped = (grant for rule in self._rules for grant in rule.grants(claims, space))
        grants = tuple(dict.fromkeys((*Grant.for_user(space, _OWN_RIGHTS), *mapped)))
        id = OUTSIDE + hashlib.sha256(f"{oidc.issuer} {name}".encode()).hexdigest()[:32]
        start, end = (to_datetime(_micros(claims.get(time, 0))) for time in ("iat", "exp"))
        # The prefix keeps a user from posing as the subject of one of the server's own tokens.
        return Token(id, f"oidc:{name}", grants, start, end, own_space=space)


def name_for(text: str) -> str:
    """A name that no other text gives, and that is not below another's, reserved, or the store's default space."""
    name = "".join(_escaped(each) if each in "%/ " or not each.isprintable() else each for each in text)
    if name.startswith("$") or name in ("default", "."):
        name = _escaped(name[0]) + name[1:]
    if len(data := name.encode()) > _LONGEST_NAME:
        return f"{data[:64].decode(errors='ignore')}%~{hashlib.sha256(data).hexdigest()}"
    return name


class _Rule:
    """`CLAIM=VALUE => GRANT`. The value `*` is any, and in the grant `{value}` is that and `{user}` the own space."""

    def __init__(self, text: str) -> None:
        parts = _RULE.fullmatch(text.strip())
        if not parts or not set(_PLACEHOLDER.findall(text.rpartition("=>")[2])) <= {"user", "value"}:
            raise InvalidInput(
                f"--oidc-grant {brief(text)} is not a rule. Write it like 'groups=support => help/*:read,write'. "
                "Its space may hold {user} and {value}."
            )
        self._claim, self._value, self._grant = parts[1].strip(), parts[2].strip(), Grant.parse(parts[3])

    def grants(self, claims: Claims, space: str) -> Iterator[Grant]:
        for value in _values(claims, self._claim):
            if self._value in ("*", value):
                yield from self._filled(user=space, value=name_for(value))

    def _filled(self, **names: str) -> Iterator[Grant]:
        pattern = _PLACEHOLDER.sub(lambda found: as_pattern(names[found[1]]), self._grant.space)
        yield (grant := Grant(pattern, self._grant.rights))
        if grant.only_space:  # as with `token create`, a space comes with its workspaces
            yield Grant(f"{pattern}/*", grant.rights)


def _claim(claims: Claims, name: str) -> Any:
    """A name that the token lacks is tried as a path, such as Keycloak's `realm_access.roles`."""
    if name in claims:
        return claims[name]
    first, dot, rest = name.partition(".")
    return _claim(claims[first], rest) if dot and isinstance(claims.get(first), dict) else None


def _values(claims: Claims, name: str) -> list[str]:
    found = _claim(claims, name)
    if isinstance(found, str) and name in ("scope", "scp"):
        return found.split()
    listed = found if isinstance(found, list) else [found]
    return [each if isinstance(each, str) else str(each).lower() for each in listed if _is_value(each)]


def _is_value(item: object) -> bool:
    return isinstance(item, str | int) and item != ""


def _escaped(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode(errors="surrogatepass"))


def _micros(seconds: Any) -> int:
    return max(0, min(int(seconds) * SECOND, LAST_MICROS))
