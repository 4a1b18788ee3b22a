"""One agent's memory files. Every call blocks.

Each note in a file is a memory of its own, so that other frameworks recall one fact and not a whole file, and so that
correcting or erasing it changes the file. The file itself is only an outline: its notes' keys, and the white space.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from pydantic_ai_harness.memory import (
    MemoryConflictError,
    MemoryFile,
    MemoryMutation,
    MemoryOperation,
    MemoryOperationConflictError,
)

from ...model.checks import MAX_FILTER_TERMS, MAX_TOP_K, brief
from ...model.conflicts import VersionConflict
from ...model.errors import NotFound
from ...model.filters import FilterSpec
from ...model.records import digest_value
from ...model.results import Hit, Memory
from ...model.secrets import mask_secrets
from ...store.batch import Batch
from ...store.stores import MemoryStore
from ...store.views import framework_of, unrecorded
from ..common.recall import recall_block, recall_hits, unmasked
from ..common.turns import Message, Notes, Turns
from .markdown import Note, split_notes

MAIN_FILE = "MEMORY.md"

_FILES = "pydantic_ai/files/"
_NOTES = "pydantic_ai/notes/"
_RECEIPTS = "pydantic_ai/receipts/"
_RECEIPT_LIFE = timedelta(days=30)
_SHARED_TOKENS = 2000
_SHARED_MEMORIES = 100
_LONGEST_TOPIC = 200  # characters


class _File(NamedTuple):
    outline: Memory
    notes: list[tuple[str, Memory]]  # those that are still there, each with its lead
    version: str


class Notebook:
    def __init__(self, store: MemoryStore, agent_id: str) -> None:
        self._space = store.require_space()
        self.store = store
        self._agent_id = agent_id

    def names(self) -> list[str]:
        outlines = self.store.query({"key_prefix": _FILES}, agent_ids=[self._agent_id], kinds=["state"])
        return [outline.key.removeprefix(_FILES) for outline in outlines]

    def read(self, name: str) -> MemoryFile | None:
        if (file := self._load(name, self.store)) is None:
            return None
        outline = file.outline.value
        return MemoryFile(
            mask_secrets(_content(file)), file.version, outline["operation_id"], False, outline["metadata"]
        )

    def change(
        self,
        name: str,
        content: str | None,
        expected_version: str | None,
        metadata: Mapping[str, str] | None,
        operation: MemoryOperation | None,
    ) -> MemoryMutation:
        """Writes the file, or deletes it if `content` is None."""
        file = self._load(name, unrecorded(self.store))
        # After the read: if a concurrent run of this operation changed the version, its receipt exists by now.
        if operation and (earlier := find_receipt(self.store, operation)):
            return earlier
        conflict = MemoryConflictError(f"The memory file {brief(name)} has changed. Read it again.")
        if (file.version if file else None) != expected_version:
            raise conflict
        version = None if content is None else os.urandom(8).hex()
        old = [note for _, note in file.notes] if file else []
        new, end = split_notes(unmasked(content or "", _content(file) if file else ""))
        expected = file.outline.version if file else 0
        try:
            with self.store.batch() as batch:
                places = self._write_notes(batch, name, old, new)
                if content is None:
                    batch.delete(self._agent_id, _FILES + name, expected_version=expected)
                else:
                    outline: dict[str, Any] = {"notes": places, "end": end, "version": version}
                    outline["metadata"] = dict(metadata or {}) or None
                    outline["operation_id"] = operation.id if operation else None
                    batch.put(self._agent_id, _FILES + name, outline, kind="state", expected_version=expected)
                if operation:
                    receipt = {"version": version, "existed": file is not None}
                    batch.put(*_receipt(operation), receipt, kind="state", ttl=_RECEIPT_LIFE, expected_version=0)
        except VersionConflict:
            if operation and (earlier := find_receipt(self.store, operation)):
                return earlier
            raise conflict from None
        if operation:
            self._keep_fingerprint(operation, [memory for memory in batch.results if memory])
        return MemoryMutation(version, False, file is not None)

    def search(self, query: str, limit: int) -> list[tuple[str | None, Hit]]:
        """Hits, each with the name of its file, or None if it is not from this notebook."""
        hits = recall_hits(self.store, query, min(limit, MAX_TOP_K))
        own = self._space, self._agent_id, True
        return [
            (hit.key.split("/")[2] if (hit.space, hit.agent_id, hit.key.startswith(_NOTES)) == own else None, hit)
            for hit in hits
        ]

    def notes(self, turns: Turns, session_id: str | None, said: Sequence[Message], again: bool) -> Notes:
        """Without the main file, which the harness shows by itself."""
        return turns.notes(self.store, session_id, said, again=again, filter=self._outside(f"{_NOTES}{MAIN_FILE}/"))

    def shared(self, limit: int = _SHARED_MEMORIES) -> str:
        """The newest of what others have stored."""
        return str(recall_block(self.store, None, max_tokens=_SHARED_TOKENS, top_k=limit, filter=self._outside(_NOTES)))

    def has_shared(self) -> bool:
        return bool(Notebook(unrecorded(self.store), self._agent_id).shared(1))

    def _outside(self, key_prefix: str) -> FilterSpec:
        return {"$not": {"space": self._space, "agent_id": self._agent_id, "key_prefix": key_prefix}}

    def _load(self, name: str, store: MemoryStore) -> _File | None:
        outline = self.store.get(self._agent_id, _FILES + name)
        while outline is not None:
            notes = store.query({"key_prefix": f"{_NOTES}{name}/"}, agent_ids=[self._agent_id])
            before, outline = outline, self.store.get(self._agent_id, _FILES + name)
            if outline is not None and outline.position == before.position:  # else a write came between the reads
                by_key, places = {note.key.rpartition("/")[2]: note for note in notes}, outline.value["notes"]
                # Others change a note without touching the outline, and the version must show that too.
                changes = [[key, by_key[key].version if key in by_key else 0] for _, key, _ in places]
                untouched = changes == [[key, version] for _, key, version in places]
                version = outline.value["version"] + ("" if untouched else f"-{digest_value(changes)}")
                return _File(outline, [(lead, by_key[key]) for lead, key, _ in places if key in by_key], version)
        return None

    def _write_notes(self, batch: Batch, name: str, old: list[Memory], new: list[Note]) -> list[list[Any]]:
        """Writes the notes that differ, an edited one as its next version. Returns each one's lead, key and version."""
        earlier: dict[int, Memory] = {}
        matcher = SequenceMatcher(None, [_body(memory) for memory in old], [note.body for note in new])
        for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            earlier.update(zip(range(new_start, new_end), old[old_start:old_end], strict=False))
        staying = {memory.id for memory in earlier.values()}
        for gone in old:
            if gone.id not in staying:
                batch.delete(id=gone.id, expected_version=gone.version)
        places = []
        for place, note in enumerate(new):
            memory, text = earlier.get(place), _text(name, note)
            key = memory.key if memory else f"{_NOTES}{name}/{os.urandom(6).hex()}"
            version = memory.version if memory else 0
            # A note that another has corrected stays theirs until its words change.
            moved = memory and memory.source_framework == framework_of(self.store) and memory.text != text
            if memory is None or _body(memory) != note.body or moved:
                kind = "document" if note.headings is None else "semantic"  # a heading is not recalled alone
                batch.put(self._agent_id, key, note.body, text=text, kind=kind, expected_version=version)
                version += 1
            places.append([note.lead, key.rpartition("/")[2], version])
        return places

    def _keep_fingerprint(self, operation: MemoryOperation, touched: list[Memory]) -> None:
        """It is a hash of the content, so it is kept apart from the receipt, to be erased with that content."""
        if len(touched) <= MAX_FILTER_TERMS:
            with suppress(NotFound):  # erased already
                address = _receipt(operation, "/fingerprint")
                self.store.put(*address, operation.fingerprint, kind="state", ttl=_RECEIPT_LIFE, derived_from=touched)


def find_receipt(store: MemoryStore, operation: MemoryOperation) -> MemoryMutation | None:
    if (receipt := store.get(*_receipt(operation))) is None:
        return None
    fingerprint = store.get(*_receipt(operation, "/fingerprint"))
    if fingerprint and fingerprint.value != operation.fingerprint:
        raise MemoryOperationConflictError(f"The operation id {brief(operation.id)} was used with other arguments.")
    return MemoryMutation(receipt.value["version"], True, receipt.value["existed"])


def agents_with_files(store: MemoryStore) -> set[str]:
    return {outline.agent_id for outline in store.query({"key_prefix": _FILES}, kinds=["state"])}


def _receipt(operation: MemoryOperation, part: str = "") -> tuple[str, str]:
    return "pydantic_ai", f"{_RECEIPTS}{digest_value(operation.id)}{part}"


def _content(file: _File) -> str:
    return "".join(lead + _body(note) for lead, note in file.notes) + str(file.outline.value["end"])


def _body(note: Memory) -> str:
    return note.value if isinstance(note.value, str) else note.text


def _text(name: str, note: Note) -> str:
    """A note with its file's name and its headings, without which "peanuts" would not be an allergy."""
    topics = [*([] if name == MAIN_FILE else [name.removesuffix(".md")]), *(note.headings or ())]
    return f"{' > '.join(topics)[-_LONGEST_TOPIC:]}: {note.body}" if topics else note.body
