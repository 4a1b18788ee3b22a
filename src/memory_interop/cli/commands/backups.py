"""Commands that copy, back up, restore and verify a whole store, or retire its backend."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...config import load_settings
from ...model.errors import InvalidInput
from ...store.stores import MemoryStore
from ...store.views import log_of
from ..app import FAILED, Run, command
from ..output import counted, note, printable, progress_bar
from ..receipts import report_pending

if TYPE_CHECKING:
    from ...transfer import CopyReport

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
    with _existing(run.settings.get("location")) as store, progress_bar("Backing up") as progress:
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
    from ...transfer import RestoreReport, restore_store
    from ...transfer.backups import backup_path, check_exists, open_log_only

    run.refuse_space(_WHOLE_STORE)
    check_exists(backup_path(file))
    with (
        nullcontext() if replaces is None else _existing(replaces) as old,
        open_log_only(run.settings.get("location")) as store,
        progress_bar("Restoring") as progress,
    ):
        report = restore_store(file, store, replaces=old, progress=progress)
    _show(run, "Restored", report)
    if isinstance(report, RestoreReport):
        note(f"Erased {counted(report.erased, 'memory', 'memories')} again, and redacted {report.redacted:,}.")
        report_pending(report.pending)
    else:
        note("What was erased or revoked since the backup is back. To repeat that, run this again with --replaces OLD.")


@command(panel=_PANEL)
def verify(run: Run) -> None:
    """Check the log, and that the state and the index equal a replay: every space, or the one that --space names."""
    from ...transfer import verify_store

    with _existing(run.settings.get("location")) as store, progress_bar("Verifying") as progress:
        report = verify_store(store, spaces=run.named_spaces, progress=progress)
    verdict = "All is sound."
    if report.problems:
        is_index = all(problem.rebuildable for problem in report.problems)
        fix = "Mend the index with `memory-interop reindex --rebuild`." if is_index else "Restore a backup."
        verdict = f"Found {counted(len(report.problems), 'problem')}. {fix}"
    summary = f"Checked {counted(report.events, 'event')} in {counted(report.spaces, 'space')}. {verdict}"
    run.show({"ok": report.ok, **asdict(report)}, printable("\n".join([*map(str, report.problems), summary])))
    if not report.ok:
        raise typer.Exit(FAILED)


@command(panel=_PANEL)
def retire_backend(run: Run, name: Annotated[str, typer.Argument(help="As an erasure's receipt names it.")]) -> None:
    """Declare that a backend's data is destroyed, so that erasure receipts stop naming it. It deletes nothing there."""
    from ...recall.feed.feeder import retire

    run.refuse_space("A backend is retired from the whole store.")
    with _existing(run.settings.get("location")) as store:
        spaces = retire(log_of(store), name)
    run.show({"backend": name, "spaces": spaces}, printable(f"Retired {name} in {counted(spaces, 'space')}."))


@contextmanager
def _existing(location: str | None) -> Iterator[MemoryStore]:
    """Opening makes a store, so a mistyped location would be copied or verified with success."""
    from ...transfer.backups import check_exists, open_log_only

    chosen = load_settings({"location": location}).location
    if "://" not in chosen:
        check_exists(Path(chosen).expanduser())
    with open_log_only(chosen) as store:
        log = log_of(store)
        if "://" in chosen and not log.spaces(""):
            raise InvalidInput(f"There are no events at {log.name}. Check the location.")
        yield store


def _show(run: Run, verb: str, report: "CopyReport") -> None:
    skipped = f" {counted(report.skipped, 'event was', 'events were')} there already." if report.skipped else ""
    events, records = counted(report.added, "event"), counted(report.read_records, "read record")
    run.show(asdict(report), f"{verb} {events} and {records} in {counted(report.spaces, 'space')}.{skipped}")
