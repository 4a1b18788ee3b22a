"""Commands that move memories in and out."""

import io
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from ...model.conflicts import VersionConflict
from ...model.errors import BackendUnavailable, InvalidInput, StoreUnavailable
from ...requests.upkeep import Progress
from ..app import FAILED, Run, command
from ..arguments import DryRun, User, seconds
from ..output import ask, counted, excerpt, is_terminal, note, print_table, printable, progress_bar

if TYPE_CHECKING:
    from ...transfer.item_writer import ImportReport

_PANEL = "Move"
_MOST_NAMED = 50
_MOST_SHOWN_CHARS = 2000
_EXPORT_FORMATS = {"csv": "csv", "md": "markdown", "markdown": "markdown", "json": "jsonl", "jsonl": "jsonl"}
_SHORTEST_PAUSE = 0.1

App = Annotated[str, typer.Option("--app", help="The app's name in the streams.")]
IncludeWithheld = Annotated[
    bool,
    typer.Option("--include-withheld", help="Store texts that may be erased ones, without asking. Remove those first."),
]


@command("import", panel=_PANEL, makes_store=True)
def import_(
    run: Run,
    file: Annotated[
        Path | None,
        typer.Argument(
            help="A chat export; coding agents' transcripts; messages or memories as JSON or CSV; Markdown notes; "
            "another memory's file; an export; documents. A folder works too, and - reads a pipe."
        ),
    ] = None,
    from_mem0: Annotated[
        Path | None, typer.Option(metavar="CONFIG", help="Read all of the mem0 store that this file configures.")
    ] = None,
    dry_run: DryRun = False,
    session: Annotated[str | None, typer.Option(help="For messages that name none. Default: the file's name.")] = None,
    agent: Annotated[str | None, typer.Option(help="For items that name none.")] = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="json, csv, notes, transcripts, langgraph; for a document, markdown, html, text. Default: recognised."
        ),
    ] = None,
    source: Annotated[str | None, typer.Option(help="What the file is known and cited by.")] = None,
    date_order: Annotated[str | None, typer.Option(help="dmy or mdy, for dates like 01/02/2025.")] = None,
    namespace: Annotated[
        str | None, typer.Option(help="Splits a LangGraph store by user, as in memories.{space}.")
    ] = None,
    include_withheld: IncludeWithheld = False,
) -> None:
    """Import a file or a mem0 store. It is checked first, and importing it again adds only what is missing."""
    from ...transfer import import_file, import_mem0
    from ...transfer.detection import DOCUMENTS, recognise

    common: dict[str, Any] = {"space": run.settings.get("space"), "agent_id": agent, "dry_run": dry_run}
    label = "Trying" if dry_run else "Storing"
    if dry_run and run.is_missing:
        run.settings["location"] = ":memory:"
    if from_mem0 is not None:
        if any((file, session, format, source, date_order, namespace, include_withheld)):
            raise InvalidInput("--from-mem0 takes no file, and none of a file's options. Leave them out.")
        with progress_bar(label) as progress:
            report = import_mem0(run.store, from_mem0, progress=progress, **common)
    elif file is None:
        raise InvalidInput("Name a file to import, or give --from-mem0 CONFIG.")
    else:
        with _rereadable(file) as path, _Dialogue(label) as dialogue:
            can_ask = path == file and not (dry_run or include_withheld) and is_terminal()
            if path != file and source is None and recognise(path, format) in DOCUMENTS:
                raise InvalidInput("A document from a pipe has no name to be cited by. Give one with --source.")
            report = import_file(
                run.store, path, session_id=session, format=format, source=source, date_order=date_order,
                namespace=None if namespace is None else namespace.split("."),
                include_withheld=dialogue.ask if can_ask else include_withheld, progress=dialogue.progress, **common,
            )  # fmt: skip
    try:
        for space in () if dry_run else report.spaces:
            with progress_bar("Indexing") as progress:
                run.store.space(space).reindex(progress=progress)
    except BackendUnavailable as error:
        note(f"Warning: everything is stored, but is found by keywords only until it is indexed. {error}")
    by_space = from_mem0 is not None or report.spaces not in ((), (run.store.space_name,))
    run.show(vars(report) | {"dry_run": dry_run}, lambda: _print_import(run, report, dry_run, by_space))
    _report_left_out(report)


def _report_left_out(report: "ImportReport") -> None:
    """Names what was not stored as the file has it, and fails if that needs the user."""
    for label, texts in (("Left out", report.withheld), ("Note", report.notes), ("Conflict", report.conflicts)):
        for text in texts[:_MOST_NAMED]:
            note(f"{label}: {text}")
        if len(texts) > _MOST_NAMED:
            note(f"{label}: {len(texts) - _MOST_NAMED:,} more, which --json lists.")
    if report.withheld_new:
        note(
            "Error: Texts that may be new were left out, as this file or one like it has had an erasure. Import it on "
            "a terminal to be asked about each, or take what was erased out of it and give --include-withheld. "
            "If it was renamed, give its earlier name with --source."
        )
    if report.conflicts:
        raise VersionConflict(f"{counted(len(report.conflicts), 'note')} changed on both sides. Choose with `correct`.")
    if report.withheld_new:
        raise typer.Exit(FAILED)


class _Dialogue(ExitStack):
    """A progress bar that gives way to questions."""

    def __init__(self, label: str) -> None:
        super().__init__()
        self._label = label
        self._bar: Progress | None = None
        self._for_all: bool | None = None

    def progress(self, done: int, total: int) -> None:
        self._bar = self._bar or self.enter_context(progress_bar(self._label))
        self._bar(done, total)

    def ask(self, place: str, text: str) -> bool:
        if self._for_all is not None:
            return self._for_all
        self.close()
        self._bar = None
        note(f"{place} may be a memory that was erased:\n  {excerpt(text, _MOST_SHOWN_CHARS)}")
        answer = ask("Store it? [y]es, [N]o, [a]ll the rest, [s]kip the rest: ").lower()[:1]
        self._for_all = {"a": True, "s": False}.get(answer)
        return answer in ("y", "a")


@command(panel=_PANEL)
def export(
    run: Run,
    file: Annotated[Path, typer.Argument(help="Where to write; - is standard output.")] = Path("-"),
    format: Annotated[str | None, typer.Option(help="jsonl, csv or markdown. Default: by the suffix.")] = None,
    user: User = False,
    alone: Annotated[bool, typer.Option("--alone", help="With --space: what --user would add is not wanted.")] = False,
) -> None:
    """Write the whole log as JSON Lines, or the current memories as CSV or Markdown: of every space, or of --space."""
    from ...transfer import export_csv, export_log, export_markdown, export_user
    from ...transfer.exports import left_out

    writers = {"jsonl": export_log, "csv": export_csv, "markdown": export_markdown}
    format = _EXPORT_FORMATS.get((format or file.suffix[1:]).lower(), format or "jsonl")
    if format not in writers:
        raise InvalidInput(f"--format must be jsonl, csv or markdown, not {format!r}.")
    if user and format != "jsonl":
        raise InvalidInput("Only JSON Lines can hold a user's read records and consents. Name a .jsonl file.")
    with _writing(file) as out:
        count = export_user(run.store, out) if user else writers[format](run.store, out, spaces=run.named_spaces)
    one, many = ("event", "events") if format == "jsonl" else ("memory", "memories")
    if str(file) != "-":
        run.show({many: count, "file": str(file)}, f"Exported {counted(count, one, many)} to {file}.")
    if run.named_spaces and not (user or alone) and (places := left_out(run.store)):
        note("\n".join([*(f"Not exported. {place}" for place in places), "If they are not wanted, pass --alone."]))
        raise typer.Exit(FAILED)
    if (run.named_spaces or user) and not count:
        note(f"Nothing was found in the space {run.store.require_space()!r}. `memory-interop spaces` lists the names.")
        raise typer.Exit(FAILED)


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
        run.show(report, f"Published {counted(report.added, 'event')}; withdrew {report.withdrawn:,}.")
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


@command("import-events", panel=_PANEL, makes_store=True)
def import_events_(
    run: Run,
    source: Annotated[str, typer.Argument(help="A file of JSON Lines, or a kurrentdb:// URL.")],
    app_name: App = "memory_interop",
    include_withheld: IncludeWithheld = False,
) -> None:
    """Import an app's AgentMemory and AgentSession events: each user's into a space, or only the user --space's."""
    from ...transfer import import_events

    with progress_bar("Storing") as progress:
        report = import_events(
            run.store, source, app_name=app_name, space=run.settings.get("space"), include_withheld=include_withheld,
            progress=progress,
        )  # fmt: skip
    run.show(report, lambda: _print_import(run, report, dry_run=False, by_space=False))
    _report_left_out(report)


def _print_import(run: Run, report: "ImportReport", dry_run: bool, by_space: bool) -> None:
    if by_space:
        rows = ((space, f"{each['added']:,}", f"{each['skipped']:,}") for space, each in report.by_space.items())
        print_table(("Space", "To add" if dry_run else "Added", "Not added"), rows)
    added, skipped = ("Would add", "would skip") if dry_run else ("Added", "skipped")
    removed = "Would remove" if dry_run else "Removed"
    typer.echo(
        f"{added} {report.added:,}; {skipped} {report.skipped - len(report.withheld):,} that the store already knew."
        + (f" Left out {len(report.withheld):,}." if report.withheld else "")
        + (f" {removed} {report.removed:,} that the source no longer has." if report.removed else "")
        + (" Nothing was stored." if dry_run else "")
    )
    if not (report.added or report.skipped or report.removed):
        note("Warning: the file holds nothing to import.")
    spaces = [space for space, each in report.by_space.items() if each["added"]]
    space = (spaces[0] if len(spaces) == 1 else "SPACE") if by_space else run.settings.get("space")
    where = f" --space {shlex.quote(space)}" if space else ""
    if location := run.settings.get("location"):
        where += f" --location {'URL' if '://' in location else shlex.quote(location)}"  # a URL may hold a password
    others = report.added - report.messages - report.chunks
    made = [f"{counted(report.messages, 'message')} in {counted(report.sessions, 'conversation')}"] * bool(
        report.messages
    )
    if made := made + [counted(others, "memory")] * bool(others):
        find = "" if dry_run else f" Find them with `memory-interop search{where} QUERY`, or `list{where}`."
        typer.echo(printable(f"That is {' and '.join(made)}.{find}"))
    if report.documents:
        became = f"{counted(report.documents, 'file')} {'would go' if dry_run else 'went'} into the knowledge base"
        typer.echo(printable(f"{became}, which only `search{where} --kind document` covers."))


@contextmanager
def _rereadable(file: Path) -> Iterator[Path]:
    """An import reads its file twice, which a pipe does not allow."""
    if str(file) != "-" and not file.is_fifo():
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "stdin.jsonl")
        with copy.open("wb") as out, sys.stdin.buffer if str(file) == "-" else file.open("rb") as source:
            shutil.copyfileobj(source, out)
        yield copy


@contextmanager
def _writing(file: Path) -> Iterator[TextIO]:
    """A file appears whole or not at all."""
    from ...transfer.detection import is_database
    from ...transfer.lines import replacing

    if str(file) == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="\n")
        yield sys.stdout
        return
    if file.is_fifo() or file.is_char_device():
        with file.open("w", encoding="utf-8") as out:
            yield out
        return
    if file.is_dir() or not file.parent.is_dir():
        raise InvalidInput(f"Cannot write {file}. Name a file in a folder that exists.")
    if file.exists() and is_database(file):
        raise InvalidInput(f"{file} is a database, which an export would destroy. Name another file.")
    with replacing(file) as out:
        yield out
