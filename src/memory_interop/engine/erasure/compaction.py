"""Drops the bodies of old superseded versions and deleted checkpoints.

Each commit logs a `redact` event, of one memory that is kept for this. So, as after any change to the past, late index
data is refused and copies follow.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...log import Head, Log, LogReader, Transaction
from ...log.pages import read_between
from ...model.checks import MAX_INTEGER
from ...model.horizons import THINNED, Horizon, horizon_mark, without_body
from ...model.records import DROPPED, REDACT, Record
from ...requests.upkeep import Dropped
from ...requests.writes import Delete, Put
from ..appender import Appender
from ..writer import Writer
from .pace import Pace

_AGENT, _KEY = "$compaction", "horizon"


class _Version(NamedTuple):
    position: int
    size: int
    is_state: bool
    recorded_at: int
    end: Horizon | None = None  # when it stopped being current, and true


def horizon_of(log: LogReader, space: str, head: Head) -> Horizon | None:
    events = log.marked(space, horizon_mark(head.secret)) if head.last_erasure else []
    return _latest(map(Horizon.of, events)) if events else None


def drop_bodies(log: Log, space: str, upto: int, appender: Callable[[Transaction], Appender], dry_run: bool) -> Dropped:
    """Of the versions that ended at or before the position `upto`."""
    found = _droppable(log, space, upto)
    if not found:
        return Dropped(0, 0, 0)
    horizon = _latest(version.end for version in found if version.end)
    queue, pace = [version.position for version in reversed(found)], Pace(log, space, len(found))

    def work(transaction: Transaction, size: int) -> int:
        to, positions = appender(transaction), sorted(queue[-size:])
        if (latest := transaction.latest(space, (_AGENT, _KEY))) is None:
            put = Put(agent_id=_AGENT, key=_KEY, value=None, kind="state")
            Writer(to).run([put, Delete(agent_id=_AGENT, key=_KEY)], None)
            [latest] = transaction.fetch(space, [to.position])
        marks = b"" if pace.steps else horizon.marks(to.secret)
        thin(transaction, space, to.append_to(latest, REDACT, latest.last_version, marks=marks, thinned=positions))
        return size

    while queue and not dry_run:
        del queue[-pace.step(work) :]
    return Dropped(len(found), sum(version.size for version in found), horizon.position)


def thin(log: Transaction, space: str, event: Record) -> None:
    """Drops the bodies that a compaction's event names."""
    versions = (each for each in log.fetch(space, event.content().get(THINNED, ())) if each.operation == "put")
    if changed := [without_body(each, event.position) for each in versions if not (each.erased or each.is_dropped)]:
        log.rewrite(changed)


def _droppable(log: LogReader, space: str, upto: int) -> list[_Version]:
    last: dict[int, _Version] = {}  # by memory, its last current version if that may go
    ended: list[tuple[int, _Version]] = []
    sources: dict[int, int] = {}
    # Whether an erasure spares a version with a source of its own depends on the texts of the versions before it.
    sparable: set[int] = set()
    for record in read_between(log, space, 0, log.head(space).position):
        if record.erased:
            continue
        memory, content, before = record.created, record.content(), last.get(record.created)
        if record.operation == "put":
            named = hash(frozenset(map(tuple, content.get("derived_from", ()))))
            if sources.setdefault(memory, named) != named:
                sparable.add(memory)
        if record.position > upto:
            continue
        if record.current == record.position:
            if before:
                is_same_life = record.replaced and record.born != record.position
                true_until = record.valid_from if is_same_life and record.valid_from is not None else -MAX_INTEGER
                ended.append((memory, before._replace(end=before.end or Horizon(record.position, true_until))))
                del last[memory]
            if _may_go(record) and not content.keys() & {DROPPED, "imported"}:
                size = len(record.body or b"") - len(without_body(record, 0).body or b"")
                last[memory] = _Version(record.position, max(size, 0), record.kind == "state", record.recorded_at)
        elif before and record.replaced:  # it was deleted, or it expired
            last[memory] = version = before._replace(end=Horizon(record.position, -MAX_INTEGER))
            if version.is_state:
                del last[memory]
                # What is deleted as it is written is a note, which its owner reads from the history.
                if (version.position + 1, version.recorded_at) != (record.position, record.recorded_at):
                    ended.append((memory, version))
    return sorted(version for memory, version in ended if memory not in sparable)


def _may_go(version: Record) -> bool:
    """A resent message is known by what it first said, and the store's own records are read from their history."""
    return version.kind != "episodic" and not version.agent_id.startswith("$")


def _latest(horizons: Iterable[Horizon]) -> Horizon:
    return Horizon(*map(max, zip(*horizons, strict=True)))
