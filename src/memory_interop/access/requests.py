"""The requests about tokens and consent. `Tokens` and `Consent` run them, and check the caller's rights themselves."""

from collections.abc import Sequence
from typing import Annotated

from ..model.checks import Rule, brief, check_name
from ..model.errors import NotFound
from ..requests.arguments import Kinds, Name, Paged, Seconds, Text
from ..requests.base import Arguments, R, Request
from .grants import Grant, Right, check_grants, check_rights
from .records import Demand, DemandPage, Status, Token, TokenPage


def _check_id(id: object, _: str) -> str:
    if not ((text := check_name(id, "The id")).isascii() and text.isalnum()):  # it goes into a path
        raise NotFound(f"Nothing has the id {brief(id)}. List the tokens or demands to find it.")
    return text


Id = Annotated[str, Rule(_check_id)]
Rights = Annotated[Sequence[Right], Rule(lambda rights, _: check_rights(rights), limits={"min_length": 1})]


class _ById(Arguments):
    id: Id


class TokenRequest(Request[R]):
    """One that `Tokens` runs."""


class GetOwnToken(TokenRequest[Token], route="GET /me", space="none"):
    """The caller's token, and so what it may do."""


class CreateToken(TokenRequest[Token], route="POST /tokens", space="none", status=201):
    """Mints a token for spaces that the caller has admin on. It ends, at the latest, with the caller's.

    `subject` is who will use it. The log names it in each event's `actor`.
    """

    grants: Annotated[Sequence[Grant], Rule(lambda grants, _: check_grants(grants), limits={"min_length": 1})]
    subject: Text | None = None
    ttl: Seconds | None = None

    is_repeatable = False


class ListTokens(Paged, TokenRequest[TokenPage], route="GET /tokens", space="none"):
    """The live tokens that reach only spaces that the caller has admin on."""


class RevokeToken(_ById, TokenRequest[None], route="DELETE /tokens/{id}", space="none"):
    """Ends a token at once on every server, with those that it minted. Any token may revoke itself."""

    is_repeatable = False


class ConsentRequest(Request[R]):
    """One that `Consent` runs."""


class CreateDemand(ConsentRequest[Demand], route="POST /demands", status=201):
    """Asks the space's owner for access. The same demand again, while it is pending, returns the first.

    `purpose` says why, for the owner to read. `kinds` is by default every kind. `duration` counts from the decision.
    """

    agent_id: Name
    purpose: Text
    rights: Rights
    kinds: Kinds | None = None
    duration: Seconds


class ListDemands(Paged, ConsentRequest[DemandPage], route="GET /demands"):
    """For the owner: the demands on a space, oldest first. Its grants are those with the status `granted`."""

    status: Status | None = None


class GetDemand(_ById, ConsentRequest[Demand], route="GET /demands/{id}", space="none"):
    """For the owner, and the token that asked."""


class GetDemandHistory(
    _ById, ConsentRequest[list[Demand]], route="GET /demands/{id}/history", space="none", answer="states"
):
    """The demand as it was asked, and after each decision."""


class GrantDemand(_ById, ConsentRequest[Demand], route="POST /demands/{id}/grant", space="none"):
    """The owner grants a pending demand. What is left out is granted as it was asked."""

    rights: Rights | None = None
    kinds: Kinds | None = None
    duration: Seconds | None = None


class DenyDemand(_ById, ConsentRequest[Demand], route="POST /demands/{id}/deny", space="none", in_query=True):
    """The owner denies a pending demand."""


class RevokeDemand(_ById, ConsentRequest[Demand], route="POST /demands/{id}/revoke", space="none", in_query=True):
    """The owner takes a grant back, or the asker withdraws. Its tokens end at once."""


class CollectToken(_ById, ConsentRequest[Token], route="POST /demands/{id}/tokens", space="none", status=201):
    """A token for just what was granted, until the grant or the `ttl` ends. `session_id` adds that conversation."""

    session_id: Name | None = None
    ttl: Seconds | None = None
