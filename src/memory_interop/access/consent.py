"""An agent demands access to a space, and its owner decides. Each step is a version of one memory in the log."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..model.checks import brief, check_text
from ..model.conflicts import VersionConflict
from ..model.errors import InvalidInput, LimitExceeded, NotFound, PermissionDenied
from ..model.names import DEMANDS
from ..model.results import Memory
from ..requests.base import Scope
from . import requests
from .grants import Grant
from .records import Demand, DemandPage, Terms, Token
from .tokens import Tokens, new_secret

_LONGEST_PURPOSE = 2048
_MOST_PENDING = 20  # of one asker in one space


class Consent:
    """A space's owner is whoever has admin on it. A demand is known only to them and to the token that made it."""

    def __init__(self, tokens: Tokens, caller: Token) -> None:
        self._tokens = tokens
        self._system = tokens.system
        self._caller = caller
        self._name = caller.subject or caller.id

    def create_demand(self, scope: Scope, request: requests.CreateDemand) -> Demand:
        space, agent_id, purpose = scope.space, request.agent_id, request.purpose
        asked = _terms(request.rights, request.kinds, request.duration)
        if not any(grant.reaches(space) for grant in self._caller.grants):
            raise PermissionDenied(f"Only a token with some right in {space!r}, if only a conversation, may ask there.")
        if not check_text(purpose, "purpose", _LONGEST_PURPOSE).strip():
            raise InvalidInput("The purpose is empty. Say why the agent needs this, for the owner to read.")
        own = {"key_prefix": _prefix(space), "value.status": "pending", "value.asked_by": self._name}
        pending = self._system.query(own, agent_ids=[DEMANDS])
        for stored in pending:
            same = Demand.from_dict(stored.value)
            if self._asked(stored) and (same.agent_id, same.purpose, same.asked) == (agent_id, purpose, asked):
                return same
        if len(pending) >= _MOST_PENDING:
            raise LimitExceeded(f"{_MOST_PENDING} demands of yours wait for a decision there. Revoke some first.")
        id = _prefix(space) + os.urandom(8).hex()
        owner = self._owner_behind_caller(space)
        ends = owner.expires_at if owner else None
        demand = Demand(id, space, agent_id, purpose, asked, self._name, self._tokens.now(), tokens_end_at=ends)
        self._system.put(DEMANDS, id, demand.to_dict(), {"token": self._caller.id}, kind="state", actor=self._name)
        return demand

    def get_demand(self, scope: Scope, request: requests.GetDemand) -> Demand:
        return self._current(self._find(request.id))

    def get_demand_history(self, scope: Scope, request: requests.GetDemandHistory) -> list[Demand]:
        return [Demand.from_dict(event.value) for event in self._system.history(id=self._find(request.id).id)]

    def list_demands(self, scope: Scope, request: requests.ListDemands) -> DemandPage:
        def chosen(stored: Memory) -> Demand | None:
            demand = self._current(stored)
            return demand if request.status in (None, demand.status) else None

        self._need_owner(scope.space)
        filter = {"agent_id": DEMANDS, "key_prefix": _prefix(scope.space), "value.space": scope.space}
        return DemandPage(*self._tokens.page(request, filter, chosen))

    def grant_demand(self, scope: Scope, request: requests.GrantDemand) -> Demand:
        stored = self._find(request.id)
        space, asked = stored.value["space"], Terms.from_dict(stored.value["asked"])
        self._need_owner(space)
        kinds = asked.kinds if request.kinds is None else request.kinds
        terms = _terms(request.rights or asked.rights, kinds, request.duration or asked.duration)
        if terms.duration > asked.duration or not _as_grant(space, asked).includes(_as_grant(space, terms)):
            raise InvalidInput("That is more than the agent asked for. Grant the same rights, kinds and time, or less.")
        ends = self._tokens.after(terms.duration)
        return self._decide(stored, ["pending"], "granted", granted=terms, expires_at=ends)

    def deny_demand(self, scope: Scope, request: requests.DenyDemand) -> Demand:
        stored = self._find(request.id)
        self._need_owner(stored.value["space"])
        return self._decide(stored, ["pending"], "denied")

    def revoke_demand(self, scope: Scope, request: requests.RevokeDemand) -> Demand:
        stored = self._find(request.id)
        takes_back = stored.value["status"] == "granted" and self._caller.reach(stored.value["space"], "admin")
        withdrawn = self._asked(stored) and not takes_back
        return self._decide(stored, ["pending", "granted", "expired"], "revoked", withdrawn=withdrawn)

    def collect_token(self, scope: Scope, request: requests.CollectToken) -> Token:
        id, session_id, demand = request.id, request.session_id, self._current(self._find(request.id))
        if demand.status != "granted" or demand.granted is None or demand.expires_at is None:
            raise PermissionDenied(f"The demand is {demand.status}, so it gives no token. Its space's owner decides.")
        subject, grant = f"{demand.asked_by}/demand-{id[-8:]}", _as_grant(demand.space, demand.granted)
        if not (self._caller.runs_the_store or subject.startswith(f"{self._name}/")):
            subject = f"{self._name}/{subject}"  # an owner that collects is not the asker
        ends = min(demand.expires_at, self._tokens.after(request.ttl) or demand.expires_at)
        draft = Token("", subject, (grant,), self._tokens.now(), ends, demand_id=id)
        if session_id is not None:
            conversation = Grant.conversation(demand.space, session_id)
            if not self._caller.holds(conversation):
                raise PermissionDenied("The token cannot pass on a conversation that it does not have. Leave it out.")
            draft = self._tokens.ending_with(self._caller, replace(draft, grants=(grant, conversation)))
        elif owner := self._owner_behind_caller(demand.space):
            # Else an owner's token could outlive its expiry and its revocation, by consenting to itself.
            draft = self._tokens.ending_with(owner, draft)
        return self._tokens.issue(self._caller, draft, new_secret())

    def _owner_behind_caller(self, space: str) -> Token | None:
        """The caller's token, or the nearest of those that minted it, which has admin on the space.

        An issuer's token is not in the log, so the one that it minted stands for it.
        """
        chain = self._tokens.chain(self._caller)
        return next((token for token in chain if token.reach(space, "admin") or token.is_minted_outside), None)

    def _find(self, id: str) -> Memory:
        stored = self._system.get(DEMANDS, id)
        if stored is None or not (self._asked(stored) or self._caller.reach(stored.value["space"], "admin")):
            raise NotFound(f"No demand of yours, or on a space of yours, has the id {brief(id)}. List them to find it.")
        return stored

    def _asked(self, stored: Memory) -> bool:
        return bool(stored.context["token"] == self._caller.id)

    def _need_owner(self, space: str) -> None:
        if not self._caller.reach(space, "admin"):
            raise PermissionDenied(f"This is for the owner of {space!r}. Use a token that has admin on that space.")

    def _current(self, stored: Memory) -> Demand:
        demand = Demand.from_dict(stored.value)
        is_over = demand.status == "granted" and demand.expires_at and demand.expires_at <= self._tokens.now()
        return replace(demand, status="expired") if is_over else demand

    def _decide(self, stored: Memory, starting: list[str], status: str, **changes: Any) -> Demand:
        while True:
            demand = self._current(stored)
            if demand.status == status and demand.granted == changes.get("granted", demand.granted):
                return demand  # a retry
            if demand.status not in starting:
                fix = "Revoke it instead." if demand.status == "granted" else "The agent can ask again."
                raise VersionConflict(f"The demand is {demand.status} already. {fix}", 1, stored.version)
            demand = replace(demand, status=status, decided_by=self._name, decided_at=self._tokens.now(), **changes)
            try:
                self._system.correct(stored, demand.to_dict(), expected_version=stored.version, actor=self._name)
            except VersionConflict:  # another decision came first
                stored = self._find(demand.id)
            else:
                return demand


def _terms(rights: Sequence[str], kinds: Sequence[str] | None, seconds: Any) -> Terms:
    if "admin" in rights or kinds == ():
        raise InvalidInput("Consent needs at least one kind, and rights among read, write and erase.")
    return Terms(tuple(rights), None if kinds is None else tuple(kinds), seconds)


def _as_grant(space: str, terms: Terms) -> Grant:
    return Grant.on(space, terms.rights, kinds=terms.kinds)


def _prefix(space: str) -> str:
    """The start of the ids of a space's demands, by which the log's index finds them."""
    return hashlib.sha256(space.encode()).hexdigest()[:12]
