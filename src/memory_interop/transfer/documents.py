"""A knowledge base: documents as chunks that name their source and section, and are searched only on request."""

import hashlib
import io
import os
from collections import Counter
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from ..model.checks import MAX_VALUE_BYTES, brief, check_count, check_name, check_object, check_text
from ..model.conflicts import VersionConflict
from ..model.errors import InvalidInput, LimitExceeded
from ..model.json_form import JsonForm
from ..model.results import Memory
from ..model.times import check_time
from ..requests.writes import Delete, Put, Write
from ..store.stores import AnyStore, MemoryStore, sync_store
from ..store.views import unrecorded
from .dates import Dates
from .erased_sources import may_have_erasures, traces_of
from .front_matter import front_matter
from .lines import at, text_lines
from .sections import FORMATS, chunks
from .suspect_texts import Consent, Doubts, maybe_erased, outline_of

SUFFIXES = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".txt", ".text", ".rst"), "text"),
}

_ATTEMPTS = 20
_MAX_HEADING_CHARS = 200


@dataclass(frozen=True, slots=True)
class DocumentReport(JsonForm):
    """Counts of chunks. Those that are `withheld` were erased or redacted, and are left out."""

    source: str
    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    withheld: int = 0


def add_document(
    store: AnyStore,
    path: str | os.PathLike[str] | None = None,
    *,
    text: str | None = None,
    source: str | None = None,
    format: str | None = None,
    agent_id: str = "default",
    context: Mapping[str, Any] | None = None,
    max_chars: int = 1200,
    include_withheld: Consent = False,
) -> DocumentReport:
    """Stores a file, or a `text`, as chunks, and in the same commit replaces whatever that `source` gave before.

    Args:
        source: What it is cited and replaced by. By default the file's full path.
        format: markdown, html or text. By default it follows the suffix.
        context: Added to each chunk's.
        max_chars: The longest chunk.
        include_withheld: Also stores the chunks that may be erased ones, which are otherwise left out.

    Returns:
        The counts of chunks.

    Raises:
        InvalidInput: Also if the document has had an erasure and has changed since, unless `include_withheld`.
        VersionConflict: Other writers keep replacing the same source.
    """
    store = sync_store(store)
    if (path is None) == (text is None):
        raise InvalidInput("add_document takes a path, or text= with source=. Give one of the two.")
    if path is None and source is None:
        raise InvalidInput("A text needs a source, by which it is cited and later replaced. Give a name or a URL.")
    document = Document(path, source, format, agent_id, include_withheld, text, context, max_chars)
    if (withheld := document.withhold(store)) and document.doubts.withholds_new():
        raise InvalidInput(
            f"{withheld[0]} This document, or one like it, has had an erasure. Nothing was stored. "
            "Take what was erased out of it, and add it with include_withheld."
        )
    return document.replace(store)


class Document:
    """A checked document, as the chunks that it is stored in. The arguments are `add_document`'s."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        source: str | None,
        format: str | None,
        agent_id: str,
        consent: Consent,
        text: str | None = None,
        context: Mapping[str, Any] | None = None,
        max_chars: int = 1200,
    ) -> None:
        self._name = name = source_of(path) if source is None else check_name(source, "source")
        format = format or SUFFIXES.get(Path(path or name).suffix.lower(), "text" if path else "markdown")
        if format not in tuple(FORMATS):
            raise InvalidInput(f"format must be one of {', '.join(FORMATS)}, not {brief(format)}.")
        content = read_document(Path(path)) if path is not None else check_text(text, "The document")
        content = content.replace("\r\n", "\n").replace("\r", "\n")
        agent, metadata = check_name(agent_id, "agent_id"), check_object({} if context is None else context, "context")
        max_chars = check_count(max_chars, "max_chars", 100)
        with at(name):
            found = list(chunks(content, format, max_chars))
        self.doubts = Doubts(name, outline_of(io.StringIO(content)), consent)
        self._written = None
        with suppress(InvalidInput):  # a document has no option for the order of day and month
            self._written = front_matter(content).time(Dates(is_settled=True)) if format == "markdown" else None
        self._withheld: set[object] = set()
        self._puts: list[Put] = []
        parts = Counter[str]()
        for headings, body, lead_in in found:
            section = " > ".join(heading[:_MAX_HEADING_CHARS] for heading in headings)
            parts[section] += 1
            # The key does not depend on other sections, so an edit leaves their chunks and vectors alone.
            key = f"{_prefix(name)}{_digest(section)}-{parts[section]:04d}"
            cited = metadata | {"type": "document", "source": name, "section": section, "part": parts[section]}
            title = " > ".join(filter(None, (Path(name).name, section)))
            read = "\n".join(filter(None, (f"[{title}]", lead_in, body)))
            self._puts.append(Put(agent_id=agent, key=key, value=body, context=cited, kind="document", text=read))

    def was_stored(self, store: MemoryStore) -> bool:
        """Also True if it may have been stored as a document, and erased."""
        return bool(_stored(store, self._name)) or len(self._puts) in traces_of(store).unmarked

    def withhold(self, store: MemoryStore) -> list[str]:
        """Takes out the chunks that may be erased ones. Returns a line for each."""
        doubts = self.doubts
        if doubts.consent is True or not may_have_erasures(store):
            return []
        stored = _stored(store, self._name)
        for put in self._puts:
            doubts.meet(store, put.value)
        if not stored and self._puts:
            doubts.meet_chunks(store, len(self._puts))
        doubts.settle()
        had, said = {memory.text for memory in stored}, []
        for put in self._puts:
            assert put.context
            place = f"{Path(self._name).name}, part {put.context['part']}"
            place += f" of {brief(put.context['section'])}" if put.context["section"] else ""
            if put.text not in had and doubts.withholds(store, place, put.value):
                self._withheld.add(put.address)
                said.append(maybe_erased(place))
        return said

    def replace(self, store: MemoryStore) -> DocumentReport:
        return _replace(self.doubts.marking(store), self._name, self._puts, self._withheld, self._written)


def remove_document(store: AnyStore, source: str | os.PathLike[str]) -> int:
    """Deletes the chunks of a `source`, or of the file at that path, and returns how many there were.

    Their history stays: to erase them, filter on `context.source`. It raises VersionConflict as `add_document` does.
    """
    store = sync_store(store)
    name = check_name(os.fspath(source) if isinstance(source, os.PathLike) else source, "source")
    return _replace(store, name, []).removed or _replace(store, source_of(name), []).removed


def vanished(store: MemoryStore, folder: Path, source: str | None) -> list[str]:
    """The stored documents whose files a folder no longer has. `source` stands for the folder's path."""
    prefix = os.path.join(source_of(folder), "") if source is None else f"{source.rstrip('/')}/"
    chunks = unrecorded(store).query({"context.source": {"$contains": prefix}}, kinds=["document"])
    names = {name for chunk in chunks if chunk.key.startswith(_prefix(name := str(chunk.context["source"])))}
    return sorted(name for name in names if name.startswith(prefix) and not (folder / name[len(prefix) :]).exists())


def source_of(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput(f"path must name a file, not {brief(path)}.")
    return check_name(os.path.abspath(path), "The file's path")


def read_document(file: Path) -> str:
    if os.path.isfile(file) and file.stat().st_size > MAX_VALUE_BYTES:
        raise LimitExceeded(f"{file.name} is larger than the limit of {MAX_VALUE_BYTES >> 20} MiB. Split it.")
    content = "".join(line for _, line in text_lines(file))
    if "\0" in content:
        raise InvalidInput(f"{file.name} is not text. Convert it to Markdown, HTML or plain text first.")
    return content


def _stored(store: MemoryStore, source: str) -> list[Memory]:
    return unrecorded(store).query({"key_prefix": _prefix(source)}, kinds=["document"])


def _replace(
    store: MemoryStore,
    source: str,
    puts: list[Put],
    withheld: Set[object] = frozenset(),
    written: datetime | None = None,
) -> DocumentReport:
    """It looks again after its commit, so that two writers of one source cannot leave a mixture."""
    report = None
    for _ in range(_ATTEMPTS):
        old: dict[object, Memory] = {(memory.agent_id, memory.key): memory for memory in _stored(store, source)}
        writes: list[Write] = []
        counts = Counter[str]()
        for put in puts:
            had = old.pop(put.address, None)
            if put.address in withheld:
                counts["withheld"] += 1
                continue
            is_same = had is not None and (had.text, had.context) == (put.text, put.context)
            counts["unchanged" if is_same else "changed" if had else "added"] += 1
            if not is_same:
                writes.append(put if had else put.but(valid_from=written and check_time(written, "Its date")))
        writes += [Delete(id=memory.id) for memory in old.values()]
        report = report or DocumentReport(source, removed=len(old), **counts)
        if not writes:
            return report
        store.commit(writes)
    raise VersionConflict(f"Others keep replacing {source}. Stop them, and add it again.")


def _prefix(source: str) -> str:
    return f"document/{_digest(source)}/"


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()
