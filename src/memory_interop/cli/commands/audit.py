"""Commands that follow a belief to its source, and take it back."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, fields
from typing import Annotated, cast

import typer

from ... import audit
from ...audit.statistics import Interval
from ...model.errors import InvalidInput
from ...model.results import Event
from ...model.times import position_or_time
from ..app import CONFLICT, Run, command
from ..arguments import AsOf, DryRun, First, Key, Kinds, address, existing
from ..output import counted, excerpt, moment, note, print_table, printable, summary

_PANEL = "Trace and undo"
_STEP_HEADERS = ("Link", "Pos", "Actor", "Run", "Key", "Ver", "Text")
_SHOWN_HEADERS = ("Agent", "Run", "Space", "Seen at", "Key", "Ver", "Query")

RunOption = Annotated[str | None, typer.Option("--run", help="Only in this run.")]
Version = Annotated[int | None, typer.Option("--memory-version", help="Trace this version. Default: every one.")]


@command(panel=_PANEL)
def knew(
    run: Run,
    agent: Annotated[str, typer.Argument(help="The name that it was acting as.")],
    as_of: AsOf = None,
    run_id: RunOption = None,
) -> None:
    """List what an agent had been shown."""
    known = audit.knew(run.store, agent, as_of=position_or_time(as_of), run_id=run_id)
    rows = (
        (first.position, first.run_id, excerpt(first.query or "", 36), m.agent_id, m.key, m.version, summary(m))
        for m in known
        for first in m.sightings[:1]
    )
    headers = ("Seen at", "Run", "Query", "Agent", "Key", "Ver", "Text")
    empty = "No reads are recorded under that name. Only adapters, hooks and acting_as record them."
    run.show(known, lambda: print_table(headers, rows, empty=empty))


@command(panel=_PANEL)
def trace(run: Run, first: First, key: Key = None, version: Version = None) -> None:
    """Show where a memory came from, who was shown it, and what they wrote afterwards."""
    history = existing(run.store.history(**address(first, key)))
    found = audit.trace(run.store, history[0].id, version=version)
    run.show(found, lambda: _print_trace(found))


@command(panel=_PANEL)
def revert(
    run: Run,
    actor: Annotated[list[str] | None, typer.Option(help="Whose writes to undo. Repeatable.")] = None,
    after: Annotated[str, typer.Option(help="Only those after this position or ISO time.")] = "0",
    run_id: RunOption = None,
    traced: Annotated[
        str | None, typer.Option("--trace", metavar="ID", help="Undo this memory and all that it affected.")
    ] = None,
    version: Version = None,
    dry_run: DryRun = False,
) -> None:
    """Undo writes in one commit. Others' later changes are kept, and make the exit code 3."""
    if version is not None and traced is None:
        raise typer.BadParameter("--memory-version needs --trace.")
    found = None if traced is None else audit.trace(run.store, traced, version=version)
    start = position_or_time(after) or 0
    if found and not (version or actor or run_id or start) and len({event.actor for event in found.origin}) > 1:
        raise InvalidInput(
            "Several actors wrote that memory, and this would undo them all. Name the wrong version with "
            "--memory-version, which `history` shows, or the writers with --actor."
        )
    reversal = audit.revert(run.store, actor=actor, after=start, run_id=run_id, trace=found, dry_run=dry_run)
    run.show(reversal, lambda: _print_reversal(reversal))
    if reversal.conflicts:
        raise typer.Exit(CONFLICT)


@command(panel=_PANEL)
def stats(
    run: Run,
    interval: Annotated[str, typer.Option(help="hour, day, week or month.")] = "day",
    kinds: Kinds = None,
    as_of: AsOf = None,
) -> None:
    """Count writes, corrections, expiries and retained memories: over time, by agent and by framework."""
    found = audit.stats(run.store, interval=cast(Interval, interval), kinds=kinds, as_of=position_or_time(as_of))
    periods = {moment(period.start)[: 16 if interval == "hour" else 10]: period.total for period in found.periods}
    groups = {"From": periods | {"all": found.total}, "Agent": found.by_agent, "Framework": found.by_framework}

    def print_groups() -> None:
        for title, group in groups.items():
            headers = (title, *(field.name.title() for field in fields(audit.Counts)))
            print_table(headers, ((name, *astuple(counts)) for name, counts in group.items()))
            typer.echo()

    run.show(found, print_groups)


def _print_trace(found: audit.Trace) -> None:
    keys = {event.id: event.key for event in (*found.origin, *(step.event for step in found.affected))}
    shown = [
        (e.agent_id, e.run_id, e.space, e.position, keys[e.version.id], e.version.version, excerpt(e.query or ""))
        for e in found.shown_to
    ]
    _print_section("Traced:", _STEP_HEADERS, [_event_row("", event) for event in found.origin])
    _print_section("Came from:", _STEP_HEADERS, _step_rows(found.sources))
    _print_section("Shown to:", _SHOWN_HEADERS, shown, "no recorded read")
    _print_section("Affected:", _STEP_HEADERS, _step_rows(found.affected))
    for sentence in found.unrecorded:
        note(sentence)


def _step_rows(steps: Iterable[audit.Step]) -> list[Sequence[object]]:
    return [_event_row(f"{step.link} ({step.depth})", step.event) for step in steps]


def _event_row(link: str, e: Event) -> Sequence[object]:
    return link, e.position, e.actor, e.run_id, e.key, e.version, summary(e) or f"({e.operation})"


def _print_section(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]], none: str = "nothing") -> None:
    typer.echo(title if rows else f"{title} {none}")
    print_table(headers, rows)
    typer.echo()


def _print_reversal(reversal: audit.Reversal) -> None:
    outcomes = {"added": "brought back", "changed": "restored", "removed": "deleted"}
    rows = ((outcomes[c.type], c.memory.agent_id, c.memory.key, summary(c.memory)) for c in reversal.changes)
    print_table(("Change", "Agent", "Key", "Text"), rows)
    for kept in (conflict.kept for conflict in reversal.conflicts):
        note(f"Conflict: {kept.agent_id} {kept.key} keeps the {kept.operation} by {kept.actor} at {kept.position}.")
    if reversal.erased:
        note(f"{counted(len(reversal.erased), 'erasure')} cannot be undone.")
    writes = counted(len(reversal.undone), "write")
    if reversal.dry_run:
        typer.echo(f"This would undo {writes}. Nothing was changed.")
    elif reversal.run_id:
        typer.echo(printable(f"Undid {writes}. To take that back: memory-interop revert --run {reversal.run_id}"))
    else:
        typer.echo("Nothing was changed. `memory-interop stats` lists the actors, as the log names them.")
