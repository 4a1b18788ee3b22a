"""Reads from the log what a backend must be told."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...backends import Capabilities, CausalRecord, Entry
from ...log import Log
from ...log.pages import read_between
from ...model.readable import readable_text, readable_value, subject_of
from ...model.records import REDACT, Record, created_position, text_in, to_memory
from ...model.results import Memory
from ...model.secrets import mask_value
from ..bare_secrets import with_secret_marked
from ..embedders.vectors import unit
from ..index.segments import is_indexed
from ..index.vectors import StoredVectors

_MAX_EVENTS = 4096  # in one batch, however few of them change anything


class Changes(NamedTuple):
    """The state of some memories when the head was `seen`, which brings a backend up to `position`."""

    seen: int
    position: int
    entries: list[Entry]
    gone: list[str]
    unembedded: list[str]

    @property
    def sent_ids(self) -> list[str]:
        return list(dict.fromkeys([*(entry.memory.id for entry in self.entries), *self.gone]))


def next_changes(
    log: Log, space: str, after: int, in_doubt: Iterable[str], takes: Capabilities, vectors: StoredVectors | None
) -> Changes:
    """The next batch after a position, and the memories in doubt. What a later event undoes is never sent."""
    seen, position = log.head(space).position, after
    changed: dict[str, Record] = {}
    redacted: set[str] = set()
    for record in read_between(log, space, after, min(seen, after + _MAX_EVENTS)):
        position = record.position
        if record.operation == REDACT:
            redacted.add(record.id)
        if record.replaced or record.changes_the_past or (record.current == position and is_indexed(record)):
            changed[record.id] = record
            if len(changed) == batch_size(takes):
                break
    if position < seen:
        latest = {id: log.latest(space, record.created) for id, record in changed.items()}
        changed = {id: r for id, r in changed.items() if (now := latest[id]) and now.current == r.current}
    for id in (*in_doubt, *redacted):
        if now := log.latest(space, created_position(id)):
            changed[id] = now if now.current in (0, now.position) else log.fetch(space, [now.current])[0]

    current = [record for record in changed.values() if is_indexed(record) and text_in(record.content()).strip()]
    # What was redacted goes before it is stored again, since a backend may keep what an update replaces.
    gone = list(changed.keys() - {record.id for record in current} | redacted) if takes.removal else []
    passages: dict[int, list[list[float]]] = {}
    if vectors and current:
        for owners, found in vectors.obtain(np.array(sorted(record.position for record in current))):
            for owner, vector in zip(owners.tolist(), unit(found["values"]).tolist(), strict=True):
                # A vector of zeros has no direction, and most engines refuse it.
                passages.setdefault(owner, []).extend([vector] if any(vector) else [])
    entries, unembedded = [], []
    for record in current:
        if vectors and record.position not in passages:
            unembedded.append(record.id)
        else:
            memory = _masked(to_memory(space, with_secret_marked(log, space, record)))
            entries.append(Entry(memory, passages.get(record.position, ()), _causal(memory) if takes.causal else None))
    return Changes(seen, position, entries, gone, unembedded)


def batch_size(takes: Capabilities) -> int:
    """A backend that takes text makes a call, and often a model's, for each memory."""
    return 128 if takes.vectors else 8


def _masked(memory: Memory) -> Memory:
    """A backend may be another company's service, or hand what it gets to a model."""
    text = readable_text(memory)
    value = text if memory.value == memory.text else readable_value(memory)
    text = subject_of(memory.key, text, memory.context) + text
    return replace(memory, text=text, value=value, context=mask_value(memory.context))


def _causal(memory: Memory) -> CausalRecord | None:
    if memory.kind == "procedural" and memory.context.get("type") == "outcome" and isinstance(memory.value, dict):
        fields = [memory.value.get(name) for name in CausalRecord._fields]
        if all(isinstance(field, str) for field in fields):
            return CausalRecord._make(fields)
    return None
