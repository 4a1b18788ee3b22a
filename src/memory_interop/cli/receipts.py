"""How a command ends after it has erased."""

from collections.abc import Sequence

import typer

from ..model.results import Residue
from .app import FAILED
from .output import note


def report_pending(pending: Sequence[Residue], *, strict: bool = False) -> None:
    for place in pending:
        note(f"A copy may remain. {place}")
    # Failing on what every receipt says would hide the real failures.
    if any(strict or place.kind != "unavoidable" for place in pending):
        raise typer.Exit(FAILED)
