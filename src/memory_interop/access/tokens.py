"""Tokens, kept as memories of the reserved space, so that every server and the command see the same ones."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

from ..engine.local import LocalEngine
from ..model.checks import SYSTEM_SPACE, brief, check_name
from ..model.conflicts import VersionConflict
from ..model.errors import InvalidInput, LimitExceeded, NotFound, PermissionDenied
from ..model.filters import FilterSpec
from ..model.names import DEMANDS, TOKENS
from ..model.results import Memory
from ..model.times import LAST_MICROS, Duration, check_ttl, to_datetime
from ..requests.arguments import Paged
from ..requests.base import Scope
from ..requests.writes import Put
from ..store.stores import MemoryStore
from .records import EVERYTHING, OPERATOR, OUTSIDE, Token, TokenPage
from .requests import CreateToken, GetOwnToken, ListTokens, RevokeToken

T = TypeVar("T")

_FIRST_START = "server", "first_start"
_LONGEST_CHAIN = 8
_LONGEST_SUBJECT = 256
_SHORTEST_SECRET = 32
_CACHED_TOKENS = 10_000


class Tokens:
    def __init__(self, store: MemoryStore) -> None:
        if not isinstance(store.engine, LocalEngine):
            raise InvalidInput("A server needs the log itself as its location, such as a file or postgresql://.")
        self.engine = store.engine
        self.system = store.view(scope=Scope(SYSTEM_SPACE), reader=None)
        self._known: tuple[int, dict[bytes, Token]] = 0, {}

    def now(self) -> datetime:
        return to_datetime(self.engine.now())

    def after(self, duration: Duration | None) -> datetime | None:
        micros = check_ttl(duration)
        return None if micros is None else to_datetime(min(self.engine.now() + micros, LAST_MICROS))

    def verify(self, secret: str) -> Token | None:
        """The live token with this secret. The log is asked each time, so a revocation holds at once everywhere."""
        digest, position = _digest(secret), self.engine.log.head(SYSTEM_SPACE).position
        if position != self._known[0] or len(self._known[1]) > _CACHED_TOKENS:
            self._known = position, {}
        known = self._known[1]
        if (token := known.get(digest)) is None:
            stored = self.system.get(TOKENS, _id_of(digest))
            if stored is None or not hmac.compare_digest(stored.value["sha256"], digest.hex()):
                return None
            if (token := self._if_valid(stored)) is None:
                return None
            known[digest] = token
        return token if token.expires_at is None or token.expires_at > self.now() else None

    def get_own_token(self, caller: Token, request: GetOwnToken) -> Token:
        return caller

    def create_token(self, caller: Token, request: CreateToken) -> Token:
        if not caller.administers(request.grants):
            raise PermissionDenied("Minting a token needs admin on every space that its grants reach. Ask for fewer.")
        wanted = Token("", request.subject, tuple(request.grants), self.now(), self.after(request.ttl))
        draft = self.ending_with(caller, wanted)
        secret = new_secret()
        name = _subject(caller, draft, default=f"token-{_id_of(_digest(secret))[:8]}")
        return self.issue(caller, replace(draft, subject=name), secret)

    def ending_with(self, minter: Token, draft: Token) -> Token:
        if len(self.chain(minter)) >= _LONGEST_CHAIN:
            raise LimitExceeded(f"Tokens mint one another at most {_LONGEST_CHAIN} deep. Use an earlier one.")
        ends = [end for end in (draft.expires_at, minter.expires_at) if end]
        return replace(draft, expires_at=min(ends, default=None), minted_by=minter.id or None)

    def issue(self, caller: Token, draft: Token, secret: str, *also: Put) -> Token:
        """Stores the token, in one commit with the `also` writes."""
        digest = _digest(secret)
        token = replace(draft, id=_id_of(digest))
        value, actor = token.to_dict() | {"sha256": digest.hex()}, caller.subject or caller.id
        options: dict[str, Any] = {"kind": "state", "expires_at": token.expires_at, "expected_version": 0}
        self.system.commit([*also, Put(agent_id=TOKENS, key=token.id, value=value, actor=actor, **options)])
        return replace(token, secret=secret)

    def list_tokens(self, caller: Token, request: ListTokens) -> TokenPage:
        if not any(grant.has("admin") for grant in caller.grants):
            raise PermissionDenied("Listing tokens needs the admin right. Use a token that has it.")

        def chosen(stored: Memory) -> Token | None:
            token = self._if_valid(stored)
            return token if token and caller.administers(token.grants) else None

        return TokenPage(*self.page(request, {"agent_id": TOKENS}, chosen))

    def page(
        self, request: Paged, filter: FilterSpec, chosen: Callable[[Memory], T | None]
    ) -> tuple[list[T], str | None]:
        """What `chosen` makes of the reserved space's memories, less the Nones, and the next page's cursor."""
        found, cursor = list[T](), request.cursor
        while True:
            page = self.system.query(filter, limit=request.limit and request.limit - len(found), cursor=cursor)
            found += (item for item in map(chosen, page) if item)
            if (cursor := page.cursor) is None or len(found) == request.limit:
                return found, cursor

    def revoke_token(self, caller: Token, request: RevokeToken) -> None:
        stored = self.system.get(TOKENS, id := request.id)
        if id == caller.id and id.startswith(OUTSIDE):
            raise InvalidInput("This token is not kept in the store, so it cannot be revoked here. Let it end.")
        if stored is None or not (id == caller.id or caller.administers(Token.from_dict(stored.value).grants)):
            raise NotFound(f"No token that you can revoke has the id {brief(id)}. List the tokens to find it.")
        self.system.delete(TOKENS, id, actor=caller.subject or caller.id)

    def first_admin(self, chosen: str | None = None) -> Token | None:
        """Makes the store's admin token, once however many servers start. A `chosen` secret is added if it is new."""
        if chosen is not None and not re.fullmatch(f"[!-~]{{{_SHORTEST_SECRET},}}", chosen):
            raise InvalidInput(f"The admin token must have {_SHORTEST_SECRET} or more ASCII characters, and no blank.")
        secret, draft = chosen or new_secret(), Token("", "admin", (EVERYTHING,), self.now())
        id = _id_of(_digest(secret))
        if self.system.history(*((TOKENS, id) if chosen else _FIRST_START)):
            return None
        agent_id, key = _FIRST_START
        start = Put(agent_id=agent_id, key=key, value=id, kind="state", expected_version=None if chosen else 0)
        try:
            return self.issue(OPERATOR, draft, secret, start)
        except VersionConflict:
            return None

    def earlier_admins(self, chosen: str) -> list[str]:
        """The ids of the other admin tokens that servers' starts have made, as far as they still work."""
        made = dict.fromkeys(event.value for event in self.system.history(*_FIRST_START))
        return [id for id in made if id and id != as_id(chosen) and self.system.get(TOKENS, id)]

    def _if_valid(self, stored: Memory) -> Token | None:
        """None if a token that minted it, or its consent, has been revoked."""
        chain = self.chain(Token.from_dict(stored.value))
        for demand_id in filter(None, (token.demand_id for token in chain)):
            demand = self.system.get(DEMANDS, demand_id)
            if demand is None or demand.value["status"] != "granted":
                return None
        return None if chain[-1].minted_by and not chain[-1].is_minted_outside else chain[0]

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


def _subject(caller: Token, draft: Token, default: str) -> str | None:
    if draft.subject == "":
        if not draft.runs_the_store:
            raise InvalidInput("Only a token with '*:admin' can go without a subject. Name one, or leave it out.")
        return None
    name = default if draft.subject is None else check_name(draft.subject, "subject")
    # Below the minter's own, so that the admin of one space cannot make a token that poses as someone else.
    name = name if caller.runs_the_store else f"{caller.subject}/{name}"
    if len(name) > _LONGEST_SUBJECT or not name.isprintable() or " " in name:
        raise InvalidInput(f"A subject has no blanks and at most {_LONGEST_SUBJECT} characters, like 'ann@x.org'.")
    return name


def _digest(secret: str) -> bytes:
    # A secret is 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _id_of(digest: bytes) -> str:
    return digest[:10].hex()
