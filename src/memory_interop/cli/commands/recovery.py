"""The command that goes on with a SQLite store after a loss."""

from dataclasses import asdict

import typer

from ...config import load_settings
from ..app import FAILED, Run, command
from ..output import counted, printable


@command(panel="Look after")
def recover(run: Run) -> None:
    """Go on with a SQLite store whose -wal file is damaged or lost, from its last whole commit."""
    from ...transfer.recovery import recover_store

    run.refuse_space("It covers the whole store.")
    report = recover_store(load_settings(run.settings).location)
    if report.lost_events is None:
        lost = "Its last writes may be lost. Repeat any recent erasure or revocation."
    elif report.lost_events:
        lost = f"{counted(report.lost_events, 'event is', 'events are')} lost. Repeat any recent erasure or revocation."
    else:
        lost = "No event is lost."
    verdict = "The store is damaged: restore a backup." if report.problems else "The store is sound."
    run.show(asdict(report), printable("\n".join([*map(str, report.problems), f"{verdict} {lost}"])))
    if report.problems:
        raise typer.Exit(FAILED)
