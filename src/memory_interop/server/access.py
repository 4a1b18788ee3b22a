"""Tokens and consent from Python, alike on a server and on the log itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from ..access.consent import Consent, Demand, Terms, in_seconds
from ..access.grants import Grant, check_grants, check_rights
from ..access.tokens import OPERATOR, Token, Tokens
from ..model.checks import brief, check_kinds, check_name, check_space, check_text, optional_name
from ..model.errors import NotFound
from ..model.times import Duration
from ..store.sync import MemoryStore

if TYPE_CHECKING:
    from ..client.connection import Connection

__all__ = ["Access", "Demand", "Grant", "Terms", "Token"]

T = TypeVar("T")

_PAGE = 1000


class Access:
    """On a remote store it acts with that store's token. On a local one it may do everything."""

    def __init__(self, store: MemoryStore) -> None:
        self._server: Connection | None = getattr(store._engine, "connection", None)
        if self._server is None:
            self._tokens = Tokens(store)
            self._consent = Consent(self._tokens, OPERATOR)

    def create_token(
        self, grants: Iterable[Grant | str] | Grant | str, *, subject: str | None = None, ttl: Duration | None = None
    ) -> Token:
        """A grant is a `Grant`, or text such as `team/*:read,write`. Keep the result's `secret`."""
        checked, seconds = check_grants(grants), in_seconds(ttl)
        subject = None if subject is None else check_text(subject, "subject")
        if not self._server:
            return self._tokens.create(OPERATOR, checked, subject, seconds)
        body = {"grants": [grant.to_dict() for grant in checked], "subject": subject, "ttl": seconds}
        return Token.from_dict(self._server.ask("POST", "/tokens", body=body, repeatable=False))

    def conversation_token(
        self, space: str, session_id: str, *, subject: str | None = None, ttl: Duration | None = None
    ) -> Token:
        """All that an agent has without consent."""
        return self.create_token(Grant._conversation(space, session_id), subject=subject, ttl=ttl)

    def own_token(self) -> Token:
        """The token that this acts with, and so its subject and what it may do."""
        return Token.from_dict(self._server.ask("GET", "/me")) if self._server else OPERATOR

    def tokens(self) -> list[Token]:
        """The live tokens that reach only spaces of yours."""
        if self._server:
            return list(map(Token.from_dict, self._server.listed("/tokens", "tokens")))
        return _every(lambda cursor: self._tokens.page(OPERATOR, _PAGE, cursor))

    def revoke_token(self, id: str) -> None:
        """Ends a token, those that it minted, and their open feeds."""
        if self._server:
            self._server.ask("DELETE", f"/tokens/{_in_path(id)}", repeatable=False)
        else:
            self._tokens.revoke(OPERATOR, id)

    def demand(
        self,
        space: str,
        *,
        agent_id: str,
        purpose: str,
        rights: Iterable[str],
        duration: Duration,
        kinds: Iterable[str] | None = None,
    ) -> Demand:
        """Asks the space's owner. Asking for the same again, while it is pending, returns the same demand."""
        terms = Terms.from_dict({"rights": rights, "kinds": kinds, "duration": duration}).to_dict()
        if not self._server:
            return self._consent.demand(space, agent_id, purpose, terms)
        body = {"agent_id": check_name(agent_id, "agent_id"), "purpose": check_text(purpose, "purpose"), **terms}
        return Demand.from_dict(self._server.ask("POST", "/demands", {"space": check_space(space)}, body))

    def get_demand(self, id: str) -> Demand:
        return Demand.from_dict(self._about("GET", id, "")) if self._server else self._consent.get(id)

    def demand_history(self, id: str) -> list[Demand]:
        """The demand as it was asked, and after each decision."""
        if self._server:
            return list(map(Demand.from_dict, self._about("GET", id, "/history")["states"]))
        return self._consent.history(id)

    def demands(self, space: str, *, status: str | None = None) -> list[Demand]:
        """For the owner. `status` is pending, granted, denied, revoked or expired."""
        if not self._server:
            return _every(lambda cursor: self._consent.page(space, status, _PAGE, cursor))
        parameters = {"space": check_space(space), "status": optional_name(status, "status")}
        return list(map(Demand.from_dict, self._server.listed("/demands", "demands", parameters)))

    def grant(
        self,
        id: str,
        *,
        rights: Iterable[str] | None = None,
        kinds: Iterable[str] | None = None,
        duration: Duration | None = None,
    ) -> Demand:
        """Grants a demand as it was asked, but for what is narrowed here."""
        if not self._server:
            return self._consent.grant(id, rights, kinds, duration)
        narrowed = None if rights is None else check_rights(rights)
        body = {"rights": narrowed, "kinds": check_kinds(kinds), "duration": in_seconds(duration)}
        return Demand.from_dict(self._about("POST", id, "/grant", body))

    def deny(self, id: str) -> Demand:
        return Demand.from_dict(self._about("POST", id, "/deny")) if self._server else self._consent.deny(id)

    def revoke(self, id: str) -> Demand:
        """Takes a grant back, which ends its tokens at once."""
        return Demand.from_dict(self._about("POST", id, "/revoke")) if self._server else self._consent.revoke(id)

    def collect(self, id: str, *, session_id: str | None = None, ttl: Duration | None = None) -> Token:
        """A token for just what was granted. With `session_id` it has that conversation too, and ends with yours."""
        if not self._server:
            return self._consent.collect(id, session_id, in_seconds(ttl))
        body = {"session_id": optional_name(session_id, "session_id"), "ttl": in_seconds(ttl)}
        return Token.from_dict(self._about("POST", id, "/tokens", body))

    def _about(self, method: str, id: str, action: str, body: Any = None) -> Any:
        assert self._server
        return self._server.ask(method, f"/demands/{_in_path(id)}{action}", body=body)


def _in_path(id: str) -> str:
    if not (check_name(id, "The id").isascii() and id.isalnum()):
        raise NotFound(f"Nothing has the id {brief(id)}. List the tokens or demands to find it.")
    return id


def _every(page: Callable[[str | None], tuple[list[T], str | None]]) -> list[T]:
    items, cursor = page(None)
    while cursor is not None:
        more, cursor = page(cursor)
        items += more
    return items
