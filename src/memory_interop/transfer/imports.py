"""Imports a source: all of it is checked before any of it is stored."""

import logging
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..model.errors import InvalidInput
from ..model.times import to_datetime
from ..projects import has_opted_out, project_at
from ..requests.events import ImportEvents
from ..requests.upkeep import ListSchemas, Progress
from ..store.pages import exported_pages
from ..store.stores import AnyStore, MemoryStore, sync_store
from ..store.views import in_any_space, now_of
from .dates import Dates
from .detection import DOCUMENTS, is_document, recognise
from .documents import SUFFIXES, Document, read_document, remove_document, vanished
from .exports import Export
from .folders import chat_files, notes_among, own_notes_in, project_of_notes, transcript_paths, visible_files
from .formats import langgraph, mem0, notebook, notes, shapes, table
from .item_writer import ImportReport, ItemWriter, Plan
from .items import Item, ItemReader
from .lines import open_text
from .suspect_texts import Consent, Doubts, outline_of
from .transcripts import Transcripts

Format = Callable[[ItemReader], Iterator[Item]]

_FORMATS: dict[str, Format] = {"json": shapes.read, "csv": table.read, "notebook": notebook.read}

_KEPT_BYTES = 1024 * 1024


def import_file(
    store: AnyStore,
    path: str | os.PathLike[str],
    *,
    space: str | None = None,
    session_id: str | None = None,
    agent_id: str | None = None,
    format: str | None = None,
    source: str | None = None,
    date_order: str | None = None,
    namespace: Sequence[str] | None = None,
    include_withheld: Consent = False,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> ImportReport:
    """Imports a file, an archive or a folder. Run again, it adds only what is missing.

    Args:
        space: Puts everything in one space. Without it, an item goes to the space that it names, to its project's, or
            to the store's.
        session_id: For messages that name none. By default the file's name.
        agent_id: For items that name none.
        format: json, csv, notes, transcripts or langgraph; for documents, markdown, html or text. By default, detected.
        source: The name that the file is known by, if not its own.
        date_order: "dmy" or "mdy", for dates like 01/02/2025.
        namespace: The template that a LangGraph store will be read back with.
        include_withheld: Stores the texts that may be erased ones: first take those out of the file. A function is
            asked with the place and the text of each.
        dry_run: Imports into a temporary copy, and stores nothing.
        progress: Called with how many items are done, and their total.

    Returns:
        The counts, and a line for each item that was not stored as the file has it.

    Raises:
        InvalidInput: The file cannot be read, or has a fault, whose line is named.
        VersionConflict: Another writer changed the same memories meanwhile. Run it again.
    """
    store, file = sync_store(store), Path(path)
    found = recognise(file, format)
    Dates(date_order)  # checks it
    if namespace is not None and found != "langgraph":
        raise InvalidInput(f"A namespace is for a LangGraph store, which {file.name} is not. Leave it out.")
    job = _Job(store, space, session_id, agent_id, date_order, include_withheld, dry_run, progress)
    report = job.report
    if found == "export":
        export = Export(store, file, space)
        with _target(store, export.totals, dry_run) as target:
            report.count(export.totals, export.restore(target, progress))
    elif found == "folder" or found in DOCUMENTS:
        job.documents(file, format, source)
    elif found == "transcripts":
        job.transcripts(file)
    elif found == "chats":
        with chat_files(file) as files:
            for each in files:
                job.items(each, each.name, shapes.read)
    elif found == "notes":
        job.notes(file, source or file.name)
    elif found == "langgraph":
        job.items(file, source or file.name, partial(langgraph.read, template=namespace), is_text=False)
    else:
        job.items(file, source or file.name, _FORMATS[found])
    if report.withheld_new:
        logging.getLogger("memory_interop").warning(
            "%s: texts that may be new were left out, as they cannot be told from erased ones.", file.name
        )
    return report


@dataclass
class _Job:
    """One call of `import_file`, which may read many files."""

    store: MemoryStore
    space: str | None
    session_id: str | None
    agent_id: str | None
    date_order: str | None
    consent: Consent
    dry_run: bool
    progress: Progress | None
    report: ImportReport = field(default_factory=ImportReport)

    def items(self, file: Path, name: str, read: Format, *, is_text: bool = True) -> None:
        doubts = Doubts(name, outline_of_file(file) if is_text else None, self.consent)
        is_small = file.is_file() and file.stat().st_size <= _KEPT_BYTES
        chosen = self.space, self.agent_id, self.session_id, Dates(self.date_order)
        reader = ItemReader(self.store, file, doubts, *chosen, keep=is_small)
        import_items(reader, read, self.report, self.progress, self.dry_run)

    def notes(self, file: Path, name: str) -> None:
        project = project_of_notes(file)
        space = project_at(project).space(self.store.require_space()) if project and not self.space else self.space
        replace(self, space=space).items(
            file, name, partial(notes.read, is_agents=project is not None or file.name.lower() in notes.PROJECT_FILES)
        )

    def documents(self, path: Path, format: str | None, source: str | None) -> None:
        into = self.store if self.space is None else self.store.space(self.space)
        sources = _documents_in(path, format, source) if path.is_dir() else {path: source}
        kept_notes = notes_among(path, sources) if path.is_dir() and format is None else set()
        with _target(into, [into.require_space()], self.dry_run) as target:
            for done, (each, name) in enumerate(sources.items(), 1):
                document = Document(each, name, format, self.agent_id or "default", self.consent)
                if each in kept_notes and not document.was_stored(target):
                    replace(self, progress=None).notes(each, name or each.relative_to(path).as_posix())
                else:
                    _import_document(target, document, self.report)
                if self.progress:
                    self.progress(done, len(sources))
            for name in vanished(target, path, source) if path.is_dir() else ():
                _follow_removal(target, name, source, self.report)

    def transcripts(self, path: Path) -> None:
        """A folder's also bring the notes that Claude Code keeps beside them."""
        read = Transcripts(transcript_paths(path) if path.is_dir() else [path])
        self.items(path, "transcripts", read, is_text=False)
        for file in sorted(path.glob("**/memory/*.md")) if path.is_dir() else ():
            if (project := project_of_notes(file)) and not has_opted_out(project):
                replace(self, progress=None).notes(file, file.name)
            elif file.name == "MEMORY.md" and not project:
                self.report.notes += (f"The project of {file.parent} is not known. Import it with a space.",)
        for file in own_notes_in(path):
            replace(self, progress=None).notes(file, file.name)
        if read.faults:
            others = f" Of {read.count:,} transcripts, {len(read.faults):,} could not be read." * path.is_dir()
            stored = f" The others added {self.report.added:,} memories." * bool(self.report.added and not self.dry_run)
            raise InvalidInput(f"{next(iter(read.faults.values()))}{others}{stored}")
        if not read.has_turns and not self.report.spaces:
            raise InvalidInput(
                f"{path.name} has no prompt or reply that can be read. It is empty, a subagent's, or in a format that "
                "a newer memory-interop may read."
            )


def import_mem0(
    store: AnyStore,
    config: Mapping[str, Any] | str | os.PathLike[str],
    *,
    space: str | None = None,
    agent_id: str | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> ImportReport:
    """Imports all of a mem0 store, each user into a space. Run again, it adds only what is missing.

    `config` is what `Memory.from_config` takes, or a JSON, YAML or TOML file of it. The other arguments and the result
    are as for `import_file`. Raises InvalidInput for a wrong configuration or an empty store, and BackendUnavailable
    if mem0 is not installed or its store cannot be read.
    """
    reader = ItemReader(sync_store(store), Path("mem0"), Doubts("mem0"), space, agent_id)
    with mem0.snapshot(config) as read:
        return import_items(reader, read, ImportReport(), progress, dry_run)


def import_items(
    reader: ItemReader, read: Format, report: ImportReport, progress: Progress | None = None, dry_run: bool = False
) -> ImportReport:
    """Checks all items, stores them, and adds the outcome to `report`."""

    def items(is_last: bool = False) -> Iterable[Item]:
        reader.start_pass(is_last=is_last)
        return list(read(reader)) if reader.keep else read(reader)

    plan = Plan(checked := items())
    if reader.settle():
        plan = Plan(checked := items())
    reader.check_sessions()
    with _target(reader.store, plan.totals, dry_run) as target:
        writer = ItemWriter(reader.doubts.marking(target))
        writer.write(checked if reader.keep else items(is_last=True), plan, report, progress)
    report.withheld_new |= reader.doubts.withholds_new()
    return report


def outline_of_file(file: Path) -> str:
    with open_text(file) as text:
        return outline_of(text)


@contextmanager
def _target(store: MemoryStore, spaces: Collection[str], dry_run: bool) -> Iterator[MemoryStore]:
    """The store, or for a dry run a temporary copy of these spaces, so that its counts follow the same rules."""
    if not dry_run:
        yield store
        return
    now = to_datetime(max((now_of(store.space(space)) for space in spaces), default=0))
    with (
        tempfile.TemporaryDirectory(prefix="memory-interop-") as folder,
        MemoryStore(Path(folder, "copy.db"), backend="native", embedder="none", clock=lambda: now) as copy,
    ):
        for name, definition in in_any_space(store, "").run(ListSchemas()).items():
            copy.register_schema(name, definition)
        for space in spaces:
            for events in exported_pages(view := store.space(space), 0, view.head()):
                copy.space(space).run(ImportEvents(events=events))
        yield copy.view(scope=store.scope._replace(also_read=()))


def _documents_in(folder: Path, format: str | None, source: str | None) -> dict[Path, str | None]:
    """`source` stands for the folder's path, and `format` picks among its files."""
    inside = (file.relative_to(folder) for file in visible_files(folder))
    sources = {
        folder / file: source and f"{source.rstrip('/')}/{file.as_posix()}"
        for file in inside
        if is_document(folder / file) and format in (None, SUFFIXES[file.suffix.lower()])
    }
    if not sources:
        raise InvalidInput(f"The folder {folder} has no Markdown, HTML or text file to import. Name a file.")
    for file in sources:
        read_document(file)
    return sources


def _import_document(store: MemoryStore, document: Document, report: ImportReport) -> None:
    report.withheld += tuple(document.withhold(store))
    chunks, space = document.replace(store), store.require_space()
    added = chunks.added + chunks.changed
    report.count({space: added + chunks.unchanged + chunks.withheld}, {space: added})
    report.removed += chunks.removed
    report.withheld_new |= document.doubts.withholds_new()
    report.documents += 1
    report.chunks += added


def _follow_removal(store: MemoryStore, name: str, folder_source: str | None, report: ImportReport) -> None:
    if folder_source is not None:  # several folders may share that name, so the file may be in another
        report.notes += (f"{name} is not in this folder, and stays. If it is gone, remove it with remove_document.",)
    else:
        report.removed += remove_document(store, name)
        report.notes += (f"{name} is no longer in the folder, so its chunks are deleted.",)
