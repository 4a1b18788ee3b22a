"""Imports a source: all of it is checked before any of it is stored."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..model.errors import InvalidInput
from ..requests.upkeep import Progress
from ..store.stores import AnyStore, MemoryStore, sync_store
from .dates import Dates
from .documents import SUFFIXES, Document, read_document, remove_document, vanished
from .dry_run import rehearsal
from .exports import Export
from .formats import langgraph, mem0, notebook, notes, shapes, table
from .formats.detection import DOCUMENTS, is_document, recognise
from .item_writer import ImportReport, Plan, combined, report_of, store_items
from .items import Findings, Item, ItemReader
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

    `format` (json, csv, notes, langgraph, or for documents markdown, html or text) is by default recognised.
    `source` names the file, where its own name will not do. `session_id` (by default, the file's name) and `agent_id`
    serve items that name none. `space` puts everything in one space; without it, what names its own space goes there,
    and the rest to the store's. `date_order` (dmy or mdy) decides dates like 01/02/2025. `namespace` is the template
    that a LangGraph store will be read back with. `include_withheld` stores the texts that could be erased ones: first
    take those out of the file. It may be a function, which is asked with the place and the text of each.
    """
    store, file = sync_store(store), Path(path)
    found = recognise(file, format)
    Dates(date_order)  # checks it
    if namespace is not None and found != "langgraph":
        raise InvalidInput(f"A namespace is for a LangGraph store, which {file.name} is not. Leave it out.")
    if found == "export":
        export = Export(store, file, space)
        with _target(store, export.totals, dry_run) as target:
            return report_of(export.totals, export.restore(target, progress))

    def import_items(store: MemoryStore, file: Path, name: str, read: Format, **how: Any) -> ImportReport:
        doubts = Doubts(name, None if found == "langgraph" else outline_of_file(file), include_withheld)
        findings = Findings(doubts, Dates(date_order))
        reader = partial(
            ItemReader, store, name, findings, into=space, session_id=session_id, agent_id=agent_id, path=file
        )
        is_small = file.is_file() and file.stat().st_size <= _KEPT_BYTES
        return import_checked(store, lambda: read(reader()), findings, keep=is_small, **how)

    if found == "folder" or found in DOCUMENTS:
        into = store if space is None else store.space(space)
        sources = _documents_in(file, format, source) if found == "folder" else {file: source}
        kept_notes = _notes_among(file, sources) if found == "folder" and format is None else set()
        reports = []
        with _target(into, [into.require_space()], dry_run) as target:
            for each, name in sources.items():
                document = Document(each, source=name, format=format, agent_id=agent_id or "default")
                if each in kept_notes and not document.was_stored(target):
                    name = name or each.relative_to(file).as_posix()
                    reports.append(import_items(target, each, name, notes.read))
                else:
                    reports.append(_import_document(target, document, include_withheld))
                if progress:
                    progress(len(reports), len(sources))
            if found == "folder":
                reports += [_follow_removal(target, name, source) for name in vanished(target, file, source)]
        report = combined(reports)
    else:
        read = partial(langgraph.read, template=namespace) if found == "langgraph" else _FORMATS[found]
        report = import_items(store, file, source or file.name, read, dry_run=dry_run, progress=progress)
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

    `config` is what `Memory.from_config` takes, or a JSON, YAML or TOML file of it.
    """
    store, findings = sync_store(store), Findings(Doubts("mem0"))
    reader = partial(ItemReader, store, "mem0", findings, into=space, session_id=None, agent_id=agent_id)
    with mem0.snapshot(config) as read:
        return import_checked(store, lambda: read(reader()), findings, dry_run=dry_run, progress=progress)


def import_checked(
    store: MemoryStore,
    items: Callable[[], Iterable[Item]],
    findings: Findings,
    *,
    dry_run: bool = False,
    progress: Progress | None = None,
    keep: bool = False,
) -> ImportReport:
    """With `keep`, the checked items are held in memory rather than read again."""
    kept = list(items()) if keep else None
    plan = Plan(kept or items())
    if findings.settle():
        kept = list(items()) if keep else None
        plan = Plan(kept or items())
    findings.namesakes.check(findings.doubts)
    with _target(store, plan.totals, dry_run) as target:
        return store_items(target, kept or items(), plan, findings.doubts, progress)


def outline_of_file(file: Path) -> str:
    with open_text(file) as text:
        return outline_of(text)


def _target(store: MemoryStore, spaces: Iterable[str], dry_run: bool) -> AbstractContextManager[MemoryStore]:
    return rehearsal(store, spaces) if dry_run else nullcontext(store)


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


def _import_document(store: MemoryStore, document: Document, consent: Consent) -> ImportReport:
    withheld, may_be_new = document.withhold(store, consent)
    report, space = document.replace(store), store.require_space()
    added = report.added + report.changed
    return report_of(
        Counter({space: added + report.unchanged + report.withheld}), Counter({space: added}),
        removed=report.removed, withheld=tuple(withheld), withheld_new=may_be_new, documents=1,
    )  # fmt: skip


def _follow_removal(store: MemoryStore, name: str, folder_source: str | None) -> ImportReport:
    if folder_source is not None:  # several folders may share that name, so the file may be in another
        note = f"{name} is not in this folder, and stays. If it is gone, remove it with remove_document."
        return report_of(Counter(), Counter(), notes=(note,))
    note = f"{name} is no longer in the folder, so its chunks are deleted."
    return report_of(Counter(), Counter(), removed=remove_document(store, name), notes=(note,))
