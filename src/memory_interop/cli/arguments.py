"""Arguments that several commands take."""

import json
import re
from typing import Annotated, Any, TypeVar, overload

import typer

from ..model.checks import brief
from ..model.errors import InvalidInput, NotFound

T = TypeVar("T")

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

First = Annotated[str, typer.Argument(metavar="ID|AGENT", help="A memory's id, or its agent when KEY follows.")]
Key = Annotated[str | None, typer.Argument(metavar="[KEY]", help="Its key.")]
AsOf = Annotated[str | None, typer.Option("--as-of", help="What was known then: a position or an ISO time.")]
ValidAt = Annotated[str | None, typer.Option(help="What was true then: an ISO time.")]
Agents = Annotated[list[str] | None, typer.Option("--agent", help="Only this agent's. Repeatable.")]
Kinds = Annotated[list[str] | None, typer.Option("--kind", help="Only this kind. Repeatable.")]
Filter = Annotated[str | None, typer.Option("--filter", help='JSON, such as \'{"context.topic": "db"}\'.')]
TopK = Annotated[int, typer.Option("--top-k", "-k", help="The most to show.")]
Ttl = Annotated[str | None, typer.Option(help="How long it lasts, such as 900, 15m, 12h or 30d.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and change nothing.")]
AsClient = Annotated[str | None, typer.Option("--client", help="Use the settings that `setup` kept for this client.")]
User = Annotated[bool, typer.Option("--user", help="The space, its workspaces, and their tokens and consents.")]


def address(first: str, key: str | None) -> dict[str, Any]:
    return {"id": first} if key is None else {"agent_id": first, "key": key}


def existing(found: T | None) -> T:
    """The result of a look-up by `address`, unless it is empty."""
    if not found:
        raise NotFound("No such memory. Check --location and --space, or look for it with `memory-interop list`.")
    return found


@overload
def seconds(text: str) -> float: ...
@overload
def seconds(text: str | None) -> float | None: ...
def seconds(text: str | None) -> float | None:
    if text is None:
        return None
    if not (parts := re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([smhd]?)", text.strip())):
        raise InvalidInput(f"{brief(text)} is not a duration. Write it like 900, 15m, 12h or 30d.")
    return float(parts[1]) * _UNITS[parts[2]]


def json_option(text: str | None, name: str) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{name} is not JSON ({error}). Quote it for the shell, like '{{\"a\": 1}}'.") from None


def json_or_text(text: str, as_text: bool) -> Any:
    """JSON if it is written as JSON, and else the text itself. What only starts like an object is a mistake."""
    if as_text:
        return text
    if text.lstrip().startswith("{"):
        return json_option(text, "The value (use --text to store it as it is)")
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
