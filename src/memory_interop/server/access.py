"""Tokens and consent from Python, alike on a server and on the log itself. This needs none of the server's packages."""

from collections.abc import Iterable

from ..access import requests
from ..access.engine import LimitedEngine
from ..access.grants import Grant
from ..access.records import OPERATOR, Demand, Terms, Token
from ..access.tokens import Tokens
from ..model.times import Duration
from ..store.stores import MemoryStore

__all__ = ["Access", "Demand", "Grant", "Terms", "Token"]


class Access:
    """On a remote store it acts with that store's token. On a local one it may do everything.

    A method raises PermissionDenied if the token may not do it, and NotFound for an id that the token cannot see.
    """

    def __init__(self, store: MemoryStore) -> None:
        self._store = store if store.engine.log is None else store.view(engine=LimitedEngine(Tokens(store), OPERATOR))

    def create_token(
        self, grants: Iterable[Grant | str] | Grant | str, *, subject: str | None = None, ttl: Duration | None = None
    ) -> Token:
        """Returns a new token. Keep its `secret`, which cannot be had again.

        A grant is a `Grant`, or text such as `team/*:read,write`. `subject` is who will use it, and `ttl` its lifetime.
        """
        return self._store.run(requests.CreateToken.of(locals()))

    def conversation_token(
        self, space: str, session_id: str, *, subject: str | None = None, ttl: Duration | None = None
    ) -> Token:
        """`create_token` for all that an agent has without consent: reading and writing one session of a space."""
        return self.create_token(Grant.conversation(space, session_id), subject=subject, ttl=ttl)

    def own_token(self) -> Token:
        """Returns the token that this acts with, and so its subject and what it may do."""
        return self._store.run(requests.GetOwnToken())

    def tokens(self) -> list[Token]:
        """Returns the live tokens that reach only spaces of yours."""
        return self._store.run(requests.ListTokens(limit=None)).tokens

    def revoke_token(self, id: str) -> None:
        """Ends the token with this id, those that it minted, and their open feeds."""
        self._store.run(requests.RevokeToken(id=id))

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
        """Asks the space's owner for `rights` on `kinds` (by default all) for `duration`, and returns the demand.

        `purpose` is for the owner to read. Asking for the same again, while it is pending, returns the same demand.
        """
        arguments = dict(locals())
        return self._store.space(arguments.pop("space")).run(requests.CreateDemand.of(arguments))

    def get_demand(self, id: str) -> Demand:
        """Returns the demand with this id, to its asker or to its space's owner."""
        return self._store.run(requests.GetDemand(id=id))

    def demand_history(self, id: str) -> list[Demand]:
        """Returns the demand as it was asked, and after each decision."""
        return self._store.run(requests.GetDemandHistory(id=id))

    def demands(self, space: str, *, status: str | None = None) -> list[Demand]:
        """Returns a space's demands to its owner. `status` is pending, granted, denied, revoked or expired."""
        return self._store.space(space).run(requests.ListDemands(status=status, limit=None)).demands

    def grant(
        self,
        id: str,
        *,
        rights: Iterable[str] | None = None,
        kinds: Iterable[str] | None = None,
        duration: Duration | None = None,
    ) -> Demand:
        """Grants a demand as it was asked, but for what is narrowed here, and returns it.

        Raises InvalidInput for more than was asked, and VersionConflict if it has been decided otherwise.
        """
        return self._store.run(requests.GrantDemand.of(locals()))

    def deny(self, id: str) -> Demand:
        """Denies a demand, and returns it. Raises VersionConflict if it has been decided otherwise."""
        return self._store.run(requests.DenyDemand(id=id))

    def revoke(self, id: str) -> Demand:
        """Takes a grant back or withdraws a demand, and returns it. Its tokens end at once."""
        return self._store.run(requests.RevokeDemand(id=id))

    def collect(self, id: str, *, session_id: str | None = None, ttl: Duration | None = None) -> Token:
        """Returns a token for just what was granted, which ends with the grant or after `ttl`.

        With `session_id` it has that conversation too, and ends with your token.
        """
        return self._store.run(requests.CollectToken.of(locals()))
