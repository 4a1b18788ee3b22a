"""Commands that speak Kurrent's canonical agent events."""

import time
from dataclasses import asdict
from typing import Annotated

import typer

from ...model.errors import InvalidInput, StoreUnavailable
from ..app import FAILED, Run, command
from ..arguments import seconds
from ..output import counted, note, progress_bar
from .files import finish_import

_PANEL = "Move"
_SHORTEST_PAUSE = 0.1

App = Annotated[str, typer.Option("--app", help="The app's name in the streams.")]


@command(panel=_PANEL)
def publish(
    run: Run,
    target: Annotated[str, typer.Argument(help="A file of JSON Lines, or a kurrentdb:// URL.")],
    app_name: App = "memory_interop",
    every: Annotated[str | None, typer.Option(help="Repeat after this time, such as 60 or 5m, until stopped.")] = None,
) -> None:
    """Publish current facts and messages as AgentMemory and AgentSession events: of every space, or of --space."""
    from ...transfer import publish_events

    if (pause := seconds(every)) is not None and pause < _SHORTEST_PAUSE:
        raise InvalidInput(f"--every must be at least {_SHORTEST_PAUSE} seconds.")

    def once() -> bool:
        report = publish_events(run.store, target, app_name=app_name, spaces=run.named_spaces)
        run.show(asdict(report), f"Published {counted(report.added, 'event')}; withdrew {report.withdrawn:,}.")
        if report.too_large:
            note(f"Error: too large for one event, and left out: {', '.join(report.too_large)}. Raise max_event_bytes.")
        return not report.too_large

    while pause:
        try:
            once()
        except StoreUnavailable as error:
            note(f"Warning: {error}")
        time.sleep(pause)
    if not once():
        raise typer.Exit(FAILED)


@command("import-events", panel=_PANEL)
def import_events_(
    run: Run,
    source: Annotated[str, typer.Argument(help="A file of JSON Lines, or a kurrentdb:// URL.")],
    app_name: App = "memory_interop",
    include_withheld: Annotated[
        bool, typer.Option("--include-withheld", help="Store the facts that may be erased ones.")
    ] = False,
) -> None:
    """Import an app's AgentMemory and AgentSession events: each user's into a space, or only the user --space's."""
    from ...transfer import import_events

    with progress_bar("Storing") as progress:
        report = import_events(
            run.store, source, app_name=app_name, space=run.settings.get("space"), include_withheld=include_withheld,
            progress=progress,
        )  # fmt: skip
    known = report.skipped - len(report.withheld)
    run.show(asdict(report), f"Added {report.added:,}; skipped {known:,} that the store already knew.")
    finish_import(report)
