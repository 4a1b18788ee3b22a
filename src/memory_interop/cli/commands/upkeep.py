"""Commands that look after a whole store: copies, backups, checks and repairs."""

import os
import platform
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ... import __version__
from ...config import config_path
from ...model.errors import InvalidInput
from ...projects import has_opted_out, project_at
from ...store.stores import MemoryStore
from ...store.views import log_of
from ..app import FAILED, Run, command, report_pending
from ..arguments import AsClient, DryRun, seconds
from ..output import counted, note, print_table, printable, progress_bar
from .writes import Yes, confirm

if TYPE_CHECKING:
    from ...transfer.store_copy import CopyReport

_PANEL = "Look after"
_WHOLE_STORE = "It covers the whole store. For one space, use `export` and `import`."


@command(panel="Move")
def copy(
    run: Run,
    source: Annotated[str, typer.Argument(metavar="SRC", help="A file or a log's URL, as `doctor` shows.")],
    target: Annotated[str, typer.Argument(metavar="DST", help="An empty location, or an earlier copy.")],
) -> None:
    """Copy a whole store to another log, with its history and positions. Run again, it adds what is missing."""
    from ...transfer import copy_store
    from ...transfer.backups import open_log_only

    run.refuse_space(_WHOLE_STORE)
    with _existing(source) as old, open_log_only(target) as new, progress_bar("Copying") as progress:
        report = copy_store(old, new, progress=progress)
    _show(run, "Copied", report)
    note("Each store now erases only its own copy. After a move, remove the old one.")


@command(panel=_PANEL)
def backup(run: Run, file: Annotated[str, typer.Argument(help="A new file.")]) -> None:
    """Write the whole store to one file, while it is in use."""
    from ...transfer import backup_store

    run.refuse_space(_WHOLE_STORE)
    with _existing(run.location) as store, progress_bar("Backing up") as progress:
        report = backup_store(store, file, progress=progress)
    _show(run, "Backed up", report)


@command(panel=_PANEL)
def restore(
    run: Run,
    file: Annotated[str, typer.Argument(help="A backup.")],
    replaces: Annotated[
        str | None, typer.Option(help="The store that the backup replaces. Its later erasures are repeated.")
    ] = None,
) -> None:
    """Verify a backup and copy it into an empty store. Nothing is overwritten, and it resumes if stopped."""
    from ...transfer import restore_store
    from ...transfer.backups import RestoreReport, backup_path, check_exists, open_log_only

    run.refuse_space(_WHOLE_STORE)
    check_exists(backup_path(file))
    with (
        nullcontext() if replaces is None else _existing(replaces) as old,
        open_log_only(run.location) as store,
        progress_bar("Restoring") as progress,
    ):
        report = restore_store(file, store, replaces=old, progress=progress)
    _show(run, "Restored", report)
    if isinstance(report, RestoreReport):
        note(f"Erased {counted(report.erased, 'memory')} again, and redacted {report.redacted:,}.")
        report_pending(report.pending)
    else:
        note("What was erased or revoked since the backup is back. To repeat that, run this again with --replaces OLD.")


@command(panel=_PANEL)
def verify(run: Run) -> None:
    """Check the log, and that the state and the index equal a replay: every space, or the one that --space names."""
    from ...transfer import verify_store

    with _existing(run.location) as store, progress_bar("Verifying") as progress:
        report = verify_store(store, spaces=run.named_spaces, progress=progress)
    verdict = "All is sound."
    if report.problems:
        is_index = all(problem.rebuildable for problem in report.problems)
        fix = "Mend the index with `memory-interop reindex --rebuild`." if is_index else "Restore a backup."
        verdict = f"Found {counted(len(report.problems), 'problem')}. {fix}"
    summary = f"Checked {counted(report.events, 'event')} in {counted(report.spaces, 'space')}. {verdict}"
    run.show({"ok": report.ok, **vars(report)}, "\n".join([*map(str, report.problems), summary]))
    if not report.ok:
        raise typer.Exit(FAILED)


@command(panel=_PANEL)
def compact(
    run: Run,
    drop_older_than: Annotated[
        str | None,
        typer.Option(
            metavar="AGE",
            help="First drop for good the bodies of versions superseded, and checkpoints deleted, longer ago than "
            "this, such as 90d. Reads before that then fail. In every space, or the one that --space names.",
        ),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Return erased and freed space to the disk. The store may be in use: writers wait for the rewrite."""
    from ...transfer import compact_store

    with _existing(run.location) as store:
        compaction = partial(compact_store, store, drop_older_than=seconds(drop_older_than), spaces=run.named_spaces)
        if dry_run or not yes:
            preview = compaction(dry_run=True)
            found = f"{counted(preview.versions, 'version')} ({preview.dropped_bytes:,} bytes)"
            if dry_run:
                run.show(preview, f"This would drop the bodies of {found}. Nothing was changed.")
                return
            if preview.versions:
                spaces = counted(len(preview.horizons), "space")
                note(f"This drops the bodies of {found}, and with them the past of {spaces}.")
                confirm("drop", "dropped")
        report = compaction()
    lines = [f"The space {space!r} can be read from position {at:,} on." for space, at in report.horizons.items()]
    if drop_older_than:
        lines.insert(0, f"Dropped the bodies of {counted(report.versions, 'version')}.")
    if report.bytes_before is not None:
        lines.append(f"The store took {report.bytes_before:,} bytes, and takes {report.bytes_after:,}.")
    run.show(report, "\n".join(lines))
    for place in report.pending:
        note(place)
    if any(place.is_clearable for place in report.pending):
        raise typer.Exit(FAILED)


@command(panel=_PANEL)
def retire_backend(run: Run, name: Annotated[str, typer.Argument(help="As an erasure's receipt names it.")]) -> None:
    """Declare that a backend's data is destroyed, so that erasure receipts stop naming it. It deletes nothing there."""
    from ...recall.feed.feeder import retire

    run.refuse_space("A backend is retired from the whole store.")
    with _existing(run.location) as store:
        spaces = retire(log_of(store), name)
    run.show({"backend": name, "spaces": spaces}, f"Retired {name} in {counted(spaces, 'space')}.")


@command(panel=_PANEL)
def recover(run: Run) -> None:
    """Go on with a SQLite store whose -wal file is damaged or lost, from its last whole commit."""
    from ...transfer import recover_store

    run.refuse_space("It covers the whole store.")
    report = recover_store(run.location)
    if report.lost_events is None:
        lost = "Its last writes may be lost. Repeat any recent erasure or revocation."
    elif report.lost_events:
        lost = f"{counted(report.lost_events, 'event is', 'events are')} lost. Repeat any recent erasure or revocation."
    else:
        lost = "No event is lost."
    verdict = "The store is damaged: restore a backup." if report.problems else "The store is sound."
    run.show(report, "\n".join([*map(str, report.problems), f"{verdict} {lost}"]))
    if report.problems:
        raise typer.Exit(FAILED)


@command(panel=_PANEL)
def reindex(
    run: Run,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Drop the index and all vectors first.")] = False,
) -> None:
    """Bring the search index up to date, for every space or the one that --space names. It resumes if stopped."""
    counts = {}
    for space in run.named_spaces or run.store.spaces():
        with progress_bar("Indexing") as progress:
            counts[space] = run.store.space(space).reindex(rebuild=rebuild, progress=progress)
    memories = counted(sum(counts.values()), "memory")
    run.show({"indexed": counts}, f"Indexed {memories} in {counted(len(counts), 'space')}.")


@command(panel=_PANEL, makes_store=True)
def doctor(run: Run, client: AsClient = None) -> None:
    """Check the store, the backend, the embedder and the coding agents, and show how to connect each framework."""
    from ...adapters import discover
    from ...coding.clients import client_named
    from ...coding.environment import restore_environment
    from .coding import client_states, print_clients

    if client:
        restore_environment(client_named(client).name, Path())
    frameworks, clients, space = list(discover().values()), client_states(), run.store.require_space()
    project, is_off = project_at(Path()).space(space), has_opted_out(Path())
    health, config = run.store.health(), config_path()
    parts = {"log": health["log"], "backend": health["backend"], "embedder": health["embedder"]}
    rows = [
        ("version", "", f"{__version__} on Python {platform.python_version()}"),
        ("config", "", f"{config}{'' if os.path.exists(config) else ' (none)'}"),
        *((name, "ok" if p["ok"] else "FAILED", f"{p['name']}: {p['detail']}") for name, p in parts.items()),
        ("lag", "", counted(health["lag"], "event")),
        ("project", "", project + ", which has opted out of hooks" * is_off),
    ]

    def for_people() -> None:
        print_table(("", "", ""), rows)
        typer.echo()
        print_clients(clients)
        if not frameworks:
            typer.echo("\nNo agent framework is installed in this environment.")
        for each in frameworks:
            # Not in the table, which would fold the lines that are to be pasted.
            heading = f"{each.name} ({each.package} {each.version or 'from source'})"
            typer.echo(printable(f"\n{heading}\n{textwrap.indent(each.problem or each.snippet, '  ')}"))

    found = {
        "location": run.store.engine.location,
        "space": space,
        "project": project,
        "opted_out": is_off,
        "clients": clients,
        "frameworks": frameworks,
    }
    run.show({"version": __version__, "config": str(config), **health, **found}, for_people)
    if not health["ok"] or health["degraded"]:
        raise typer.Exit(FAILED)


@contextmanager
def _existing(location: str) -> Iterator[MemoryStore]:
    """Opening makes a store, so a mistyped location would be copied or verified with success."""
    from ...transfer.backups import check_exists, open_log_only

    if "://" not in location:
        check_exists(Path(location).expanduser())
    with open_log_only(location) as store:
        log = log_of(store)
        if "://" in location and not log.spaces(""):
            raise InvalidInput(f"There are no events at {log.name}. Check the location.")
        yield store


def _show(run: Run, verb: str, report: "CopyReport") -> None:
    skipped = f" {counted(report.skipped, 'event was', 'events were')} there already." if report.skipped else ""
    events, records = counted(report.added, "event"), counted(report.read_records, "read record")
    run.show(report, f"{verb} {events} and {records} in {counted(report.spaces, 'space')}.{skipped}")
