"""Stores, lists and drops read records. One that showed an erased memory is never stored."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, takewhile
from typing import Any

from ..log import Log, LogReader, ReadRecord, Transaction
from ..model.checks import MAX_INTEGER, to_json
from ..model.errors import InvalidInput
from ..model.phrases import REDACTED, Phrase
from ..model.read_records import Reading, Shown
from ..model.records import created_position, digest_text
from ..model.redaction import could_be
from ..model.results import Residue
from ..model.times import to_datetime, to_micros
from ..projections.stored import load_note, save_note
from ..requests.events import ListReads, RecordRead

_PAGE = 256
_UNTAGGED = "untagged-reads"
_MOST_LOOKED_UP, _MOST_REFETCHED = 2048, 20_000  # memories


def record(log: Log, space: str, read: RecordRead, now: int) -> None:
    own = _stamped(log, space, read, now)
    if not _save(log, space, [own]):
        return
    for other in sorted({version.space for version in read.shown} - {space}):
        # Those who read a shared space do not get to see what was asked in a private one.
        part = read.but(query=None, position=None, shown=tuple(v for v in read.shown if v.space == other))
        saved = 0
        try:
            saved = _save(log, other, [replace(_stamped(log, other, part, now), origin_space=space, origin_id=own.id)])
        finally:
            if not saved:  # an erasure in the other space would not find it
                _drop(log, space, [own.id])


def page(log: Log, space: str, asked: ListReads) -> list[Reading]:
    created = None if asked.memory_id is None else created_position(asked.memory_id)
    if asked.run_id is None:
        return [_to_reading(record) for record in log.reads(space, asked.agent_id, created, asked.after, _PAGE)]
    records = _all(log, space, created, asked.agent_id, asked.after)
    if asked.agent_id is not None and created is None:
        start = _tagged_from(log, space)
        tagged = _all(log, space, _run_tag(asked.agent_id, asked.run_id), asked.agent_id, max(asked.after, start))
        records = chain(takewhile(lambda record: record.id <= start, records) if asked.after < start else (), tagged)
    run_id = asked.run_id or None
    named = to_json(run_id).encode()  # to look for it costs a tenth as much as to decode the record
    readings = (_to_reading(record) for record in records if named in record.body)
    return list(islice((reading for reading in readings if reading.run_id == run_id), _PAGE))


def all_reads(log: LogReader, space: str) -> Iterator[Reading]:
    return map(_to_reading, _all(log, space, None))


def restore(log: Log, space: str, readings: Sequence[Reading]) -> int:
    head, seen = log.head(space).position, max((reading.position for reading in readings), default=0)
    if seen > head:
        raise InvalidInput(
            f"A read record saw position {seen}, but {space!r} ends at {head}. Restore its events first."
        )
    if repeat_redactions(log, space, readings):
        log.scrub(space)
    return _save(log, space, readings)


def redact(log: Transaction, space: str, phrase: Phrase) -> list[Residue]:
    """Takes a phrase out of the queries and the runs' ids."""
    changed, is_left = [], False
    for old in all_reads(log, space):
        is_left |= phrase.is_in(old.agent_id)
        new = replace(old, query=old.query and phrase.blank(old.query), run_id=old.run_id and phrase.blank(old.run_id))
        if new != old:
            changed.append(new)
    _replace(log, space, changed)
    left = Residue("The phrase stays in the name of an agent in read records. Drop those records.", "names")
    return [left] if is_left else []


def repeat_redactions(log: Log, space: str, readings: Iterable[Reading]) -> int:
    """Applies the redactions seen in `readings`, which come from a copy of the store. Returns how many changed."""
    redacted = [reading for reading in readings if REDACTED in f"{reading.query} {reading.run_id}"]

    def work(log: Transaction) -> int:
        changed = []
        for new in redacted:
            if old := _find(log, space, new.id):
                texts = [new.query, new.run_id], [old.query, old.run_id]
                if texts[0] != texts[1] and could_be(*texts):
                    changed.append(replace(old, query=new.query, run_id=new.run_id))
        _replace(log, space, changed)
        return len(changed)

    return log.transact(space, work) if redacted else 0


def drop(log: Log, space: str, before: int | None) -> int:
    after, dropped = "", 0
    while records := log.reads(space, None, None, after, _PAGE):
        if old := [record for record in records if before is None or record.recorded_at < before]:
            _forget_queries(log, map(_to_reading, old))
            log.drop_reads(space, [record.id for record in old])
        after, dropped = records[-1].id, dropped + len(old)
    return dropped


def origins(log: LogReader, space: str, memory_ids: Iterable[str]) -> set[tuple[str, str]]:
    """The records in other spaces that showed these memories. Blanking reaches only those in this one."""
    if not log.reads(space, None, None, "", 1):
        return set()
    going = set(map(created_position, memory_ids))
    readings = (json.loads(record.body) for record in _showing(log, space, going))
    return {(r["origin_space"], r["origin_id"]) for r in readings if r.get("origin_space") and r.get("origin_id")}


def _showing(log: LogReader, space: str, memories: set[int]) -> Iterable[ReadRecord]:
    """By look-ups, unless those would fetch more than a pass over all records: one record may have shown them all."""
    found, fetched = {}, 0
    for memory in memories if len(memories) <= _MOST_LOOKED_UP else ():
        for record in _all(log, space, memory):
            fetched += len(record.memories) if record.id in found else 0
            found[record.id] = record
        if fetched > _MOST_REFETCHED:
            break
    if len(memories) <= _MOST_LOOKED_UP and fetched <= _MOST_REFETCHED:
        return found.values()
    return (record for record in _all(log, space, None) if not memories.isdisjoint(record.memories))


def origin_spaces(log: LogReader, space: str) -> set[str]:
    """The spaces from which this one was read."""
    return {reading.origin_space for reading in all_reads(log, space) if reading.origin_space}


def drop_origins(log: Log, found: Iterable[tuple[str, str]]) -> list[str]:
    """Returns a sentence for each place where a copy may remain."""
    by_space = defaultdict(list)
    for space, id in found:
        by_space[space].append(id)
    return [place for space, ids in by_space.items() for place in _drop(log, space, ids)]


def _forget_queries(log: Log, going: Iterable[Reading]) -> None:
    """Blanks the queries of the records that these point to, since no erasure can find them once these are gone."""
    by_space = defaultdict(list)
    for pointer in going:
        if pointer.origin_space and pointer.origin_id:
            found = _find(log, pointer.origin_space, pointer.origin_id)
            if found and found.query is not None:
                by_space[pointer.origin_space].append(replace(found, query=None))
    for space, readings in by_space.items():
        log.drop_reads(space, [reading.id for reading in readings])
        _save(log, space, readings)
        log.scrub(space)


def _replace(log: Transaction, space: str, readings: Sequence[Reading]) -> None:
    log.drop_reads([reading.id for reading in readings])
    log.save_reads([_to_record(space, reading) for reading in readings], MAX_INTEGER)


def _drop(log: Log, space: str, ids: Sequence[str]) -> list[str]:
    log.drop_reads(space, ids)
    return log.scrub(space)


def _find(log: LogReader, space: str, id: str) -> Reading | None:
    return next((_to_reading(record) for record in log.reads(space, None, None, id[:-1], 1) if record.id == id), None)


def _all(
    log: LogReader, space: str, memory: int | None, agent_id: str | None = None, after: str = ""
) -> Iterator[ReadRecord]:
    while records := log.reads(space, agent_id, memory, after, _PAGE):
        yield from records
        after = records[-1].id


def _run_tag(agent_id: str, run_id: str | None) -> int:
    """A record lists it with its memories, so that the log's index of those finds a run's reads. It is no position."""
    return -1 - digest_text(f"{agent_id}\0{run_id or ''}") % 2**48


def _tagged_from(log: Log, space: str) -> str:
    """All records with a later id have a run's tag. Those of format 1 have none, and no more such are ever stored."""
    if note := load_note(log, space, _UNTAGGED, 0):
        return str(note[1])
    last, count = "", 0
    for record in _all(log, space, None):
        last, count = record.id if min(record.memories, default=0) >= 0 else last, count + 1
    if count >= _PAGE:
        save_note(log, space, _UNTAGGED, 0, 0, last)
    return last


def _stamped(log: Log, space: str, read: RecordRead, now: int) -> Reading:
    head = log.head(space)
    position = head.position if read.position is None else min(read.position, head.position)
    fields: dict[str, Any] = {name: getattr(read, name) for name in read.fields} | {"position": position}
    id = f"{position:010x}{time.time_ns():016x}{os.urandom(5).hex()}"
    return Reading(**fields, id=id, recorded_at=to_datetime(max(now, head.recorded_at)))


def _save(log: Log, space: str, readings: Sequence[Reading]) -> int:
    """Returns how many were new. The log refuses them if an erasure came after the check, which is then made again."""
    while True:
        seen = log.head(space).position
        erased = _erased(log, {version for reading in readings for version in reading.shown})
        kept = [_to_record(space, reading) for reading in readings if erased.isdisjoint(reading.shown)]
        if (added := log.save_reads(space, kept, seen) if kept else 0) is not None:
            return added


def _erased(log: Log, versions: set[Shown]) -> set[Shown]:
    gone = set()
    for space in {version.space for version in versions}:
        last_erasure = log.head(space).last_erasure
        positions = {v.position for v in versions if v.space == space and v.position < last_erasure}
        gone |= {(space, record.id) for record in log.fetch(space, list(positions)) if record.erased}
    return {version for version in versions if version[:2] in gone}


def _to_reading(record: ReadRecord) -> Reading:
    return Reading.from_dict(json.loads(record.body))


def _to_record(space: str, reading: Reading) -> ReadRecord:
    memories = sorted({created_position(version.id) for version in reading.shown if version.space == space})
    recorded_at = to_micros(reading.recorded_at, "recorded_at")
    found_by = (_run_tag(reading.agent_id, reading.run_id), *memories)
    return ReadRecord(reading.id, recorded_at, reading.agent_id, found_by, to_json(reading.to_dict()).encode())
