"""Tokens and demands for consent, as they are stored and returned."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from ..model.checks import Kind, Rule
from ..model.json_form import JsonForm
from ..model.times import to_datetime
from ..requests.arguments import one_of
from .grants import Grant, Reach, Right

EVERYTHING = Grant("*", ["admin"])
OUTSIDE = "outside"
"""Starts the id of a token that is not in the log, such as an issuer's."""

Status = Annotated[str, one_of("pending", "granted", "denied", "revoked", "expired")]


@dataclass(frozen=True)
class Token(JsonForm):
    """A token ends with the one that it was `minted_by`, and with the consent that `demand_id` names.

    `secret` is what a caller sends. It is set only when the token is made, and cannot be had again.
    `own_space` is set for a user who signed in through an issuer.
    """

    id: str
    subject: str | None
    grants: tuple[Grant, ...]
    created_at: datetime
    expires_at: datetime | None = None
    minted_by: str | None = None
    demand_id: str | None = None
    secret: Annotated[str | None, Rule(is_omitted=True)] = field(default=None, repr=False, compare=False)
    own_space: Annotated[str | None, Rule(is_omitted=True)] = None

    @property
    def is_minted_outside(self) -> bool:
        return (self.minted_by or "").startswith(OUTSIDE)

    @property
    def runs_the_store(self) -> bool:
        """Whether it has `*:admin`."""
        return self.holds(EVERYTHING)

    @property
    def account(self) -> str:
        """Whose rates, turns and budget it uses. The subject of a token that a tenant minted starts with theirs."""
        return (self.subject or self.id).partition("/")[0]

    def reach(self, space: str, right: str) -> Reach:
        """The part of a space in which it has a right."""
        return Reach(grant for grant in self.grants if grant.has(right) and grant.reaches(space))

    def holds(self, grant: Grant) -> bool:
        """Whether one of its grants allows all that this one does."""
        return any(own.includes(grant) for own in self.grants)

    def administers(self, grants: Iterable[Grant]) -> bool:
        """Whether it has admin on every space that these grants reach."""
        return all(self.holds(Grant(grant.space, ["admin"])) for grant in grants)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, which has `secret` and `own_space` only if they are set."""
        return {name: item for name, item in super().to_dict().items() if item or name not in ("secret", "own_space")}


OPERATOR = Token("", "operator", (EVERYTHING,), to_datetime(0))
"""Whoever can open the log itself, and so needs no token."""


@dataclass(frozen=True)
class Terms(JsonForm):
    """`kinds=None` is every kind. `duration` is in seconds, from the decision."""

    rights: tuple[Right, ...]
    kinds: tuple[Kind, ...] | None
    duration: float


@dataclass(frozen=True)
class Demand(JsonForm):
    """An agent's request for access to a space, and what its owner decided.

    `agent_id` and `purpose` are the asker's own words. `asked_by` and `decided_by` are tokens' subjects.
    If the asker's token comes from an owner's that expires, what it collects ends by `tokens_end_at`, even if the grant
    lasts longer. A revoked demand is `withdrawn` if its asker gave it up.
    """

    id: str
    space: str
    agent_id: str
    purpose: str
    asked: Terms
    asked_by: str
    asked_at: datetime
    status: Status = "pending"
    granted: Terms | None = None
    decided_by: str | None = None
    decided_at: datetime | None = None
    expires_at: datetime | None = None
    tokens_end_at: datetime | None = None
    withdrawn: bool = False


class TokenPage(NamedTuple):
    """Tokens. `cursor` is None on the last page."""

    tokens: list[Token]
    cursor: str | None


class DemandPage(NamedTuple):
    """Demands. `cursor` is None on the last page."""

    demands: list[Demand]
    cursor: str | None
