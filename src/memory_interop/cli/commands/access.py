"""Commands for tokens and consent. They work on the log itself, or on a server with MEMORY_INTEROP_TOKEN."""

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from ...model.errors import PermissionDenied
from ..app import Run, app, command
from ..arguments import Agents, Kinds, Ttl, seconds
from ..output import moment, note, print_table

if TYPE_CHECKING:
    from ...server.access import Access, Demand, Grant, Terms, Token

tokens = typer.Typer(no_args_is_help=True, help="Create, list and revoke the tokens that a server asks for.")
consent = typer.Typer(no_args_is_help=True, help="Ask for access to a space, or decide as its owner.")
app.add_typer(tokens, name="token", rich_help_panel="Serve")
app.add_typer(consent, name="consent", rich_help_panel="Serve")

DemandId = Annotated[str, typer.Argument(metavar="ID", help="The demand's id.")]


@command("create", group=tokens, makes_store=True)
def create_token(
    run: Run,
    grants: Annotated[
        list[str],
        typer.Option("--grant", help="SPACES:RIGHTS, as in 'team/*:read,write'; also erase, admin. Repeatable."),
    ],
    agents: Agents = None,
    kinds: Kinds = None,
    sessions: Annotated[list[str] | None, typer.Option("--session", help="Only this session. Repeatable.")] = None,
    subject: Annotated[str | None, typer.Option(help="Who will use it. The log names it in each write.")] = None,
    ttl: Ttl = None,
    alone: Annotated[bool, typer.Option("--alone", help="Leave out the workspaces below a named space.")] = False,
) -> None:
    """Print a new token, alone on standard output. A grant on 'alice' comes with one on her workspaces, 'alice/*'."""
    from ...server.access import Grant

    run.refuse_space("A token's spaces are those of its --grant.")
    parsed = [Grant.parse(text, agent_ids=agents, kinds=kinds, session_ids=sessions) for text in grants]
    access, below = _access(run), [] if alone else _workspaces(parsed)
    patterns = ", ".join(dict.fromkeys(repr(grant.space) for grant in below))
    if below and (minter := access.own_token()).administers(parsed) and not minter.administers(below):
        raise PermissionDenied(
            f"A token for a user also reaches their workspaces, so minting it needs admin on {patterns}. "
            "Add --alone to leave those out."
        )
    _show_new(run, access.create_token([*parsed, *below], subject=subject, ttl=seconds(ttl)))
    if below:
        note(f"It also reaches the workspaces {patterns}. --alone leaves those out.")


@command("list", group=tokens)
def list_tokens(run: Run) -> None:
    """List the live tokens."""
    found = _access(run).tokens()
    rows = ((t.id, t.subject, moment(t.expires_at) or "never", "  ".join(map(str, t.grants))) for t in found)
    run.show(found, lambda: print_table(("Id", "Subject", "Expires", "Grants"), rows, empty="No tokens."))


@command("revoke", group=tokens)
def revoke_token(run: Run, id: Annotated[str, typer.Argument(help="The token's id, or the token itself.")]) -> None:
    """End a token at once, with those that it minted."""
    from ...access.tokens import as_id

    _access(run).revoke_token(as_id(id))
    run.show({"revoked": as_id(id)}, f"Revoked {as_id(id)}.")


@command(group=consent, makes_store=True)
def demand(
    run: Run,
    agent: Annotated[str, typer.Option(help="The agent that asks.")],
    purpose: Annotated[str, typer.Option(help="Why, for the owner to read.")],
    duration: Annotated[str, typer.Option(help="For how long, such as 12h or 30d.")],
    rights: Annotated[str, typer.Option(help="Any of read,write,erase.")] = "read",
    kinds: Kinds = None,
) -> None:
    """Ask the owner of --space for access, and print the demand's id."""
    space, access, length = run.store.require_space(), _access(run), seconds(duration)
    asked = access.demand(space, agent_id=agent, purpose=purpose, rights=_names(rights), kinds=kinds, duration=length)
    run.show(asked, asked.id)


@command("list", group=consent)
def list_demands(
    run: Run,
    status: Annotated[str | None, typer.Option(help="pending, granted, denied, revoked or expired.")] = None,
) -> None:
    """List the demands and grants on --space."""
    space = run.store.require_space()
    _show_demands(run, _access(run).demands(space, status=status), f"No such demands on the space {space!r}.")


@command(group=consent)
def history(run: Run, id: DemandId) -> None:
    """Show a demand, and each decision on it."""
    _show_demands(run, _access(run).demand_history(id), "")


@command(group=consent)
def grant(
    run: Run,
    id: DemandId,
    rights: Annotated[str | None, typer.Option(help="Only these of the rights, such as read.")] = None,
    kinds: Kinds = None,
    duration: Annotated[str | None, typer.Option(help="A shorter time, such as 1h.")] = None,
) -> None:
    """Grant a demand, or less than it asks."""
    fewer = None if rights is None else _names(rights)
    granted = _access(run).grant(id, rights=fewer, kinds=kinds, duration=seconds(duration))
    terms = _describe(granted.granted or granted.asked)
    end = min(filter(None, (granted.expires_at, granted.tokens_end_at)), default=None)
    run.show(granted, f"Granted to {granted.agent_id}: {terms}, until {moment(end)} UTC.")


@command(group=consent)
def deny(run: Run, id: DemandId) -> None:
    """Deny a demand."""
    run.show(_access(run).deny(id), "Denied.")


@command(group=consent)
def revoke(run: Run, id: DemandId) -> None:
    """Take a grant back. Its tokens end at once."""
    run.show(_access(run).revoke(id), "Revoked.")


@command(group=consent)
def collect(
    run: Run,
    id: DemandId,
    session: Annotated[str | None, typer.Option(help="Also let it read and write this conversation.")] = None,
    ttl: Ttl = None,
) -> None:
    """Print a token for just what was granted."""
    _show_new(run, _access(run).collect(id, session_id=session, ttl=seconds(ttl)))


def _access(run: Run) -> "Access":
    from ...server.access import Access

    return Access(run.store)


def _workspaces(grants: "Sequence[Grant]") -> "list[Grant]":
    """The grants below each plain name. One that was written out stands, as it may give less."""
    below = (g.for_user(g.only_space, g.rights)[1] for g in grants if g.only_space and not g.is_narrowed)
    return [grant for grant in below if all(grant.space != given.space for given in grants)]


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _show_new(run: Run, token: "Token") -> None:
    run.show(token, token.secret or "")
    if not run.json:
        ends = f"expires at {moment(token.expires_at)} UTC" if token.expires_at else "does not expire"
        note(f"Its id is {token.id}, and it {ends}. It is not shown again.")


def _describe(terms: "Terms") -> str:
    length = str(timedelta(seconds=round(terms.duration))).removesuffix(", 0:00:00")
    return f"{','.join(terms.rights)} of {','.join(terms.kinds or ['every kind'])} for {length}"


def _demand_row(demand: "Demand") -> tuple[object, ...]:
    when = moment(demand.decided_at or demand.asked_at)
    terms = f"{_describe(demand.granted or demand.asked)}: {' '.join(demand.purpose.split())}"
    return demand.id, demand.status, demand.agent_id, demand.asked_by, demand.decided_by, when, terms


def _show_demands(run: Run, demands: "Sequence[Demand]", empty: str) -> None:
    headers = ("Id", "Status", "Agent", "Asked by", "Decided by", "When", "Terms and purpose")
    run.show(demands, lambda: print_table(headers, map(_demand_row, demands), empty=empty))
