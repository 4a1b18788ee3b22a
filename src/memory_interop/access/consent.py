"""An agent demands access to a space, and its owner decides. Each step is a version of one memory in the log."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from ..engine.erasure.users import DEMANDS
from ..model.checks import brief, check_kinds, check_name, check_space, check_text
from ..model.errors import InvalidInput, LimitExceeded, NotFound, PermissionDenied, VersionConflict
from ..model.results import Memory
from ..model.times import SECOND, Duration, check_time, check_ttl, to_iso
from .grants import Grant, check_rights
from .tokens import Token, Tokens, new_secret

STATUSES = ("pending", "granted", "denied", "revoked", "expired")

_LONGEST_PURPOSE = 2048
_MOST_PENDING = 20  # of one asker in one space
_TIMES = ("asked_at", "decided_at", "expires_at")


@dataclass(frozen=True)
class Terms:
    """`kinds=None` is every kind. `duration` is in seconds, from the decision."""

    rights: tuple[str, ...]
    kinds: tuple[str, ...] | None
    duration: float

    def to_dict(self) -> dict[str, Any]:
        return {
            "rights": list(self.rights),
            "kinds": list(self.kinds) if self.kinds else None,
            "duration": self.duration,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        rights, kinds, duration = check_rights(data["rights"]), check_kinds(data["kinds"]), in_seconds(data["duration"])
        if "admin" in rights or kinds == () or duration is None:
            raise InvalidInput("Consent needs a duration, at least one kind, and rights among read, write and erase.")
        return cls(rights, kinds, duration)


@dataclass(frozen=True)
class Demand:
    """`agent_id` and `purpose` are the asker's own words. `asked_by` and `decided_by` are tokens' subjects."""

    id: str
    space: str
    agent_id: str
    purpose: str
    asked: Terms
    asked_by: str
    asked_at: datetime
    status: str = "pending"
    granted: Terms | None = None
    decided_by: str | None = None
    decided_at: datetime | None = None
    expires_at: datetime | None = None

    def to_dict(self) -> dict[str, Any]:
        times = {name: to_iso(time) for name in _TIMES if (time := getattr(self, name))}
        return vars(self) | times | {"asked": self.asked.to_dict(), "granted": self.granted and self.granted.to_dict()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        fields: dict[str, Any] = {name: data[name] for name in cls.__match_args__}
        fields |= {name: check_time(data[name], name) for name in _TIMES if data[name]}
        fields |= {name: Terms.from_dict(data[name]) for name in ("asked", "granted") if data[name]}
        return cls(**fields)


class Consent:
    """A space's owner is whoever has admin on it. A demand is known only to them and to the token that made it."""

    def __init__(self, tokens: Tokens, caller: Token) -> None:
        self._tokens = tokens
        self._system = tokens.system
        self._caller = caller
        self._name = caller.subject or caller.id

    def demand(self, space: str, agent_id: str, purpose: str, terms: Mapping[str, Any]) -> Demand:
        space, agent_id, asked = check_space(space), check_name(agent_id, "agent_id"), Terms.from_dict(terms)
        if not any(grant._reaches(space) for grant in self._caller.grants):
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
        demand = Demand(id, space, agent_id, purpose, asked, self._name, self._tokens.now())
        self._system.put(DEMANDS, id, demand.to_dict(), {"token": self._caller.id}, kind="state", actor=self._name)
        return demand

    def get(self, id: str) -> Demand:
        return self._now(self._find(id))

    def history(self, id: str) -> list[Demand]:
        return [Demand.from_dict(event.value) for event in self._system.history(id=self._find(id).id)]

    def page(self, space: str, status: str | None, limit: int, cursor: str | None) -> tuple[list[Demand], str | None]:
        self._need_owner(check_space(space))
        if status not in (None, *STATUSES):
            raise InvalidInput(f"Unknown status {brief(status)}. Use one of: {', '.join(STATUSES)}.")
        filter = {"key_prefix": _prefix(space), "value.space": space}
        found: list[Demand] = []
        while True:
            page = self._system.query(filter, agent_ids=[DEMANDS], limit=limit - len(found), cursor=cursor)
            found += [demand for demand in map(self._now, page) if status in (None, demand.status)]
            cursor = page.cursor
            if cursor is None or len(found) == limit:
                return found, cursor

    def grant(
        self, id: str, rights: Iterable[str] | None, kinds: Iterable[str] | None, duration: Duration | None
    ) -> Demand:
        stored = self._find(id)
        self._need_owner(stored.value["space"])
        narrowing = {"rights": rights, "kinds": kinds, "duration": duration}
        asked = Terms.from_dict(stored.value["asked"])
        terms = Terms.from_dict(asked.to_dict() | {name: item for name, item in narrowing.items() if item is not None})
        space = stored.value["space"]
        if terms.duration > asked.duration or not _as_grant(space, asked)._includes(_as_grant(space, terms)):
            raise InvalidInput("That is more than the agent asked for. Grant the same rights, kinds and time, or less.")
        ends = self._tokens.after(terms.duration)
        return self._decide(stored, ["pending"], "granted", granted=terms, expires_at=ends)

    def deny(self, id: str) -> Demand:
        stored = self._find(id)
        self._need_owner(stored.value["space"])
        return self._decide(stored, ["pending"], "denied")

    def revoke(self, id: str) -> Demand:
        """The asker may too, to withdraw it."""
        return self._decide(self._find(id), ["pending", "granted", "expired"], "revoked")

    def collect(self, id: str, session_id: str | None, ttl: float | None) -> Token:
        demand = self.get(id)
        if demand.status != "granted" or demand.granted is None or demand.expires_at is None:
            raise PermissionDenied(f"The demand is {demand.status}, so it gives no token. Its space's owner decides.")
        subject, grant = f"{demand.asked_by}/demand-{id[-8:]}", _as_grant(demand.space, demand.granted)
        if not (self._caller._runs_the_store or subject.startswith(f"{self._name}/")):
            subject = f"{self._name}/{subject}"  # an owner that collects is not the asker
        ends = min(demand.expires_at, self._tokens.after(ttl) or demand.expires_at)
        draft = Token("", subject, (grant,), self._tokens.now(), ends, demand_id=id)
        if session_id is not None:
            conversation = Grant._conversation(demand.space, session_id)
            if not self._caller._holds(conversation):
                raise PermissionDenied("The token cannot pass on a conversation that it does not have. Leave it out.")
            draft = self._tokens.ending_with(self._caller, replace(draft, grants=(grant, conversation)))
        elif owners := [token for token in self._tokens.chain(self._caller) if token._reach(demand.space, "admin")]:
            # Else an owner's token could outlive its expiry and its revocation, by consenting to itself.
            draft = self._tokens.ending_with(owners[0], draft)
        return self._tokens.issue(self._caller, draft, new_secret())

    def _find(self, id: str) -> Memory:
        stored = self._system.get(DEMANDS, check_name(id, "The demand's id"))
        if stored is None or not (self._asked(stored) or self._caller._reach(stored.value["space"], "admin")):
            raise NotFound(f"No demand of yours, or on a space of yours, has the id {brief(id)}. List them to find it.")
        return stored

    def _asked(self, stored: Memory) -> bool:
        return bool(stored.context["token"] == self._caller.id)

    def _need_owner(self, space: str) -> None:
        if not self._caller._reach(space, "admin"):
            raise PermissionDenied(f"This is for the owner of {space!r}. Use a token that has admin on that space.")

    def _now(self, stored: Memory) -> Demand:
        demand = Demand.from_dict(stored.value)
        is_over = demand.status == "granted" and demand.expires_at and demand.expires_at <= self._tokens.now()
        return replace(demand, status="expired") if is_over else demand

    def _decide(self, stored: Memory, starting: list[str], status: str, **changes: Any) -> Demand:
        while True:
            demand = self._now(stored)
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


def in_seconds(duration: Duration | None) -> float | None:
    try:
        micros = check_ttl(duration)
    except InvalidInput:
        raise InvalidInput(f"A duration must be seconds above zero, or a timedelta, not {brief(duration)}.") from None
    return None if micros is None else micros / SECOND


def _as_grant(space: str, terms: Terms) -> Grant:
    return Grant.on(space, terms.rights, kinds=terms.kinds)


def _prefix(space: str) -> str:
    """The start of the ids of a space's demands, by which the log's index finds them."""
    return hashlib.sha256(space.encode()).hexdigest()[:12]
