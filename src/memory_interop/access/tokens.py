"""Tokens, kept as memories of the reserved space, so that every server and the command see the same ones."""

import hashlib
import hmac
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from ..engine.erasure.users import DEMANDS, TOKENS
from ..engine.local import LocalEngine
from ..model.checks import SYSTEM_SPACE, brief, check_name
from ..model.errors import InvalidInput, LimitExceeded, NotFound, PermissionDenied, VersionConflict
from ..model.results import Memory
from ..model.times import LAST_MICROS, Duration, check_time, check_ttl, to_datetime, to_iso
from ..store.sync import MemoryStore
from .grants import Grant, Reach, check_grants

_EVERYTHING = Grant("*", ["admin"])
_FIRST_START = "server", "first_start"
_LONGEST_CHAIN = 8
_LONGEST_SUBJECT = 256
_SHORTEST_SECRET = 32
_CACHED_TOKENS = 10_000


@dataclass(frozen=True)
class Token:
    """A token ends with the one that it was `minted_by`, and with the consent that `demand_id` names.

    `secret` is what a caller sends. It is set only when the token is made, and cannot be had again.
    """

    id: str
    subject: str | None
    grants: tuple[Grant, ...]
    created_at: datetime
    expires_at: datetime | None = None
    minted_by: str | None = None
    demand_id: str | None = None
    secret: str | None = field(default=None, repr=False, compare=False)

    @property
    def _runs_the_store(self) -> bool:
        return self._holds(_EVERYTHING)

    def _reach(self, space: str, right: str) -> Reach:
        return Reach(grant for grant in self.grants if grant._has(right) and grant._reaches(space))

    def _holds(self, grant: Grant) -> bool:
        return any(own._includes(grant) for own in self.grants)

    def _administers(self, grants: Iterable[Grant]) -> bool:
        return all(self._holds(Grant(grant.space, ["admin"])) for grant in grants)

    def to_dict(self) -> dict[str, Any]:
        data = vars(self) | {
            "grants": [grant.to_dict() for grant in self.grants],
            "created_at": to_iso(self.created_at),
            "expires_at": self.expires_at and to_iso(self.expires_at),
        }
        return {name: item for name, item in data.items() if name != "secret" or item}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            data["id"],
            data["subject"],
            tuple(map(Grant.from_dict, data["grants"])),
            check_time(data["created_at"], "created_at"),
            data["expires_at"] and check_time(data["expires_at"], "expires_at"),
            data["minted_by"],
            data["demand_id"],
            data.get("secret"),
        )


OPERATOR = Token("", "operator", (_EVERYTHING,), to_datetime(0))
"""Whoever can open the log itself, and so needs no token."""


class Tokens:
    def __init__(self, store: MemoryStore) -> None:
        if not isinstance(store._engine, LocalEngine):
            raise InvalidInput("A server needs the log itself as its location, such as a file or postgresql://.")
        self.engine = store._engine
        self.system = store._view(_space=SYSTEM_SPACE)
        self._known: tuple[int, dict[bytes, Token]] = 0, {}

    def now(self) -> datetime:
        return to_datetime(self.engine._now())

    def after(self, duration: Duration | None) -> datetime | None:
        micros = check_ttl(duration)
        return None if micros is None else to_datetime(min(self.engine._now() + micros, LAST_MICROS))

    def verify(self, secret: str) -> Token | None:
        """The live token with this secret. The log is asked each time, so a revocation holds at once everywhere."""
        digest, position = _digest(secret), self.engine.head(SYSTEM_SPACE)
        if position != self._known[0] or len(self._known[1]) > _CACHED_TOKENS:
            self._known = position, {}
        known = self._known[1]
        if (token := known.get(digest)) is None:
            stored = self.system.get(TOKENS, _id_of(digest))
            if stored is None or not hmac.compare_digest(stored.value["sha256"], digest.hex()):
                return None
            if (token := self._standing(stored)) is None:
                return None
            known[digest] = token
        return token if token.expires_at is None or token.expires_at > self.now() else None

    def create(
        self, caller: Token, grants: Iterable[Grant | str] | Grant | str, subject: str | None, ttl: Duration | None
    ) -> Token:
        checked = check_grants(grants)
        if not caller._administers(checked):
            raise PermissionDenied("Minting a token needs admin on every space that its grants reach. Ask for fewer.")
        draft = self.ending_with(caller, Token("", subject, checked, self.now(), self.after(ttl)))
        secret = new_secret()
        name = _subject(caller, draft, default=f"token-{_id_of(_digest(secret))[:8]}")
        return self.issue(caller, replace(draft, subject=name), secret)

    def ending_with(self, minter: Token, draft: Token) -> Token:
        if len(self.chain(minter)) >= _LONGEST_CHAIN:
            raise LimitExceeded(f"Tokens mint one another at most {_LONGEST_CHAIN} deep. Use an earlier one.")
        ends = [end for end in (draft.expires_at, minter.expires_at) if end]
        return replace(draft, expires_at=min(ends, default=None), minted_by=minter.id or None)

    def issue(self, caller: Token, draft: Token, secret: str) -> Token:
        self.system.put(**self._item(caller, draft, secret))
        return replace(draft, id=_id_of(_digest(secret)), secret=secret)

    def page(self, caller: Token, limit: int, cursor: str | None) -> tuple[list[Token], str | None]:
        if not any(grant._has("admin") for grant in caller.grants):
            raise PermissionDenied("Listing tokens needs the admin right. Use a token that has it.")
        found: list[Token] = []
        while True:
            page = self.system.query(agent_ids=[TOKENS], limit=limit - len(found), cursor=cursor)
            standing = filter(None, map(self._standing, page))
            found += [token for token in standing if caller._administers(token.grants)]
            cursor = page.cursor
            if cursor is None or len(found) == limit:
                return found, cursor

    def revoke(self, caller: Token, id: str) -> None:
        stored = self.system.get(TOKENS, check_name(id, "The token's id"))
        if stored is None or not (id == caller.id or caller._administers(Token.from_dict(stored.value).grants)):
            raise NotFound(f"No token that you can revoke has the id {brief(id)}. List the tokens to find it.")
        self.system.delete(TOKENS, id, actor=caller.subject or caller.id)

    def first_admin(self, chosen: str | None = None) -> Token | None:
        """Makes the store's admin token, once however many servers start. A `chosen` secret is added if it is new."""
        if chosen is not None and not (len(chosen) >= _SHORTEST_SECRET and _is_sendable(chosen)):
            raise InvalidInput(f"The admin token must have {_SHORTEST_SECRET} or more ASCII characters, and no blank.")
        secret, draft = chosen or new_secret(), Token("", "admin", (_EVERYTHING,), self.now())
        item = self._item(OPERATOR, draft, secret)
        if self.system.history(*((TOKENS, item["key"]) if chosen else _FIRST_START)):
            return None
        try:
            with self.system.batch() as batch:
                batch.put(*_FIRST_START, item["key"], kind="state", expected_version=None if chosen else 0)
                batch.put(**item)
        except VersionConflict:
            return None
        return replace(draft, id=item["key"], secret=secret)

    def earlier_admins(self, chosen: str) -> list[str]:
        """The ids of the other admin tokens that servers' starts have made, as far as they still work."""
        made = dict.fromkeys(event.value for event in self.system.history(*_FIRST_START))
        return [id for id in made if id and id != as_id(chosen) and self.system.get(TOKENS, id)]

    def _item(self, caller: Token, draft: Token, secret: str) -> dict[str, Any]:
        digest = _digest(secret)
        return {
            "agent_id": TOKENS,
            "key": _id_of(digest),
            "value": replace(draft, id=_id_of(digest)).to_dict() | {"sha256": digest.hex()},
            "kind": "state",
            "expires_at": draft.expires_at,
            "expected_version": 0,
            "actor": caller.subject or caller.id,
        }

    def _standing(self, stored: Memory) -> Token | None:
        """None if what the token rests on has been revoked."""
        chain = self.chain(Token.from_dict(stored.value))
        for demand_id in filter(None, (token.demand_id for token in chain)):
            demand = self.system.get(DEMANDS, demand_id)
            if demand is None or demand.value["status"] != "granted":
                return None
        return None if chain[-1].minted_by else chain[0]

    def chain(self, token: Token) -> list[Token]:
        """The token and those that minted it, as far as they are live."""
        chain = [token]
        while (parent := chain[-1].minted_by) and (stored := self.system.get(TOKENS, parent)):
            chain.append(Token.from_dict(stored.value))
        return chain


def new_secret() -> str:
    return f"mi_{secrets.token_hex(32)}"


def as_id(id_or_secret: str) -> str:
    return _id_of(_digest(id_or_secret)) if len(id_or_secret) >= _SHORTEST_SECRET else id_or_secret


def _is_sendable(secret: str) -> bool:
    return secret.isascii() and secret.isprintable() and " " not in secret


def _subject(caller: Token, draft: Token, default: str) -> str | None:
    if draft.subject == "":
        if not draft._runs_the_store:
            raise InvalidInput("Only a token with '*:admin' can go without a subject. Name one, or leave it out.")
        return None
    name = default if draft.subject is None else check_name(draft.subject, "subject")
    # Below the minter's own, so that the admin of one space cannot make a token that poses as someone else.
    name = name if caller._runs_the_store else f"{caller.subject}/{name}"
    if len(name) > _LONGEST_SUBJECT or not name.isprintable() or " " in name:
        raise InvalidInput(f"A subject has no blanks and at most {_LONGEST_SUBJECT} characters, like 'ann@x.org'.")
    return name


def _digest(secret: str) -> bytes:
    # A secret is 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _id_of(digest: bytes) -> str:
    return digest[:10].hex()
