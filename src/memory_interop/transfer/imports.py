"""Imports a source: all of it is checked before any of it is stored."""

import logging
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..model.errors import InvalidInput
from ..model.times import to_datetime
from ..requests.events import ImportEvents
from ..requests.upkeep import ListSchemas, Progress
from ..store.pages import exported_pages
from ..store.stores import AnyStore, MemoryStore, sync_store
from ..store.views import in_any_space, now_of
from .dates import Dates
from .documents import SUFFIXES, Document, read_document, remove_document, vanished
from .exports import Export
from .formats import langgraph, mem0, notebook, notes, shapes, table
from .formats.detection import DOCUMENTS, is_document, recognise
from .item_writer import ImportReport, ItemWriter, Plan
from .items import Item, ItemReader
from .lines import open_text
from .suspect_texts import Consent, Doubts, outline_of

Format = Callable[[ItemReader], Iterator[Item]]

_FORMATS: dict[str, Format] = {"json": shapes.read, "csv": table.read, "notes": notes.read, "notebook": notebook.read}

_KEPT_BYTES = 1024 * 1024
_LINK = re.compile(r"\]\((?:\./)?([^()]+\.md)\)")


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
    """Imports a file, or a folder of documents or notes. Run again, it adds only what is missing.

    Args:
        space: Puts everything in one space. Without it, an item goes to the space that it names, or to the store's.
        session_id: For messages that name none. By default the file's name.
        agent_id: For items that name none.
        format: json, csv, notes or langgraph; for documents, markdown, html or text. By default it is detected.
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
    store, file, report = sync_store(store), Path(path), ImportReport()
    found = recognise(file, format)
    Dates(date_order)  # checks it
    if namespace is not None and found != "langgraph":
        raise InvalidInput(f"A namespace is for a LangGraph store, which {file.name} is not. Leave it out.")

    def reader_of(store: MemoryStore, file: Path, name: str) -> ItemReader:
        doubts = Doubts(name, None if found == "langgraph" else outline_of_file(file), include_withheld)
        is_small = file.is_file() and file.stat().st_size <= _KEPT_BYTES
        return ItemReader(store, file, doubts, space, agent_id, session_id, Dates(date_order), keep=is_small)

    if found == "export":
        export = Export(store, file, space)
        with _target(store, export.totals, dry_run) as target:
            report.count(export.totals, export.restore(target, progress))
    elif found == "folder" or found in DOCUMENTS:
        into = store if space is None else store.space(space)
        sources = _documents_in(file, format, source) if found == "folder" else {file: source}
        kept_notes = _notes_among(file, sources) if found == "folder" and format is None else set()
        with _target(into, [into.require_space()], dry_run) as target:
            for done, (each, name) in enumerate(sources.items(), 1):
                document = Document(each, name, format, agent_id or "default", include_withheld)
                if each in kept_notes and not document.was_stored(target):
                    reader = reader_of(target, each, name or each.relative_to(file).as_posix())
                    import_items(reader, notes.read, report)
                else:
                    _import_document(target, document, report)
                if progress:
                    progress(done, len(sources))
            for name in vanished(target, file, source) if found == "folder" else ():
                _follow_removal(target, name, source, report)
    else:
        read = partial(langgraph.read, template=namespace) if found == "langgraph" else _FORMATS[found]
        import_items(reader_of(store, file, source or file.name), read, report, progress, dry_run)
    if report.withheld_new:
        logging.getLogger("memory_interop").warning(
            "%s: texts that may be new were left out, as they cannot be told from erased ones.", file.name
        )
    return report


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
    inside = (file.relative_to(folder) for file in sorted(folder.rglob("*")) if file.is_file())
    sources = {
        folder / file: source and f"{source.rstrip('/')}/{file.as_posix()}"
        for file in inside
        if not any(part.startswith(".") for part in file.parts)
        and is_document(folder / file)
        and format in (None, SUFFIXES[file.suffix.lower()])
    }
    if not sources:
        raise InvalidInput(f"The folder {folder} has no Markdown, HTML or text file to import. Name a file.")
    for file in sources:
        read_document(file)
    return sources


def _notes_among(folder: Path, files: Iterable[Path]) -> set[Path]:
    """In an agent's memory folder: MEMORY.md, what it links to, and the Markdown in a folder named memory."""
    markdown = [file for file in files if SUFFIXES[file.suffix.lower()] == "markdown"]
    if (index := folder / "MEMORY.md") not in markdown:
        return set()
    linked = {index, *(folder / unquote(link) for link in _LINK.findall(read_document(index)))}
    top = folder.resolve().name
    return {file for file in markdown if file in linked or "memory" in (top, *file.relative_to(folder).parts)}


def _import_document(store: MemoryStore, document: Document, report: ImportReport) -> None:
    report.withheld += tuple(document.withhold(store))
    chunks, space = document.replace(store), store.require_space()
    added = chunks.added + chunks.changed
    report.count({space: added + chunks.unchanged + chunks.withheld}, {space: added})
    report.removed += chunks.removed
    report.withheld_new |= document.doubts.withholds_new()
    report.documents += 1


def _follow_removal(store: MemoryStore, name: str, folder_source: str | None, report: ImportReport) -> None:
    if folder_source is not None:  # several folders may share that name, so the file may be in another
        report.notes += (f"{name} is not in this folder, and stays. If it is gone, remove it with remove_document.",)
    else:
        report.removed += remove_document(store, name)
        report.notes += (f"{name} is no longer in the folder, so its chunks are deleted.",)
