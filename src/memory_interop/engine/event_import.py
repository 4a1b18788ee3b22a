"""Appends exported events to a space, exactly as they were."""

from collections.abc import Sequence
from typing import Any

from ..log import Transaction
from ..model.dumps import from_dump, other_history
from ..model.horizons import THINNED
from ..model.records import Record, advance, created_position
from .appender import find_latest
from .erasure.compaction import thin
from .erasure.rewrites import rewrite


def restore(log: Transaction, space: str, events: Sequence[dict[str, Any]]) -> int:
    added = 0
    for line in events:
        event, secret = from_dump(line)
        head = log.head(space)
        if event.position <= head.position:
            if not log.fetch(space, [event.position])[0].is_same_event(event):
                raise other_history(space, event.position)
            continue
        before = find_latest(log, space, event.id)
        is_next = event.position == head.position + 1 and not (head.position and event.recorded_at < head.recorded_at)
        if not (is_next and _follows(log, space, before, event)):
            raise other_history(space, event.position)
        if before and event.erased and not before.erased:
            log.blank(before.created)
        elif before and not event.erased:
            before = _with_rewritten(log, space, before, event, line.get("rewritten", ()))
        log.append(advance(before, event), secret)
        if THINNED in line:  # for a copy that has those versions whole
            thin(log, space, event)
        added += 1
    return added


def _follows(log: Transaction, space: str, before: Record | None, event: Record) -> bool:
    if before and (event.erased or (before.agent_id, before.key) == (event.agent_id, event.key)):
        return True
    if before is None:
        may_start = created_position(event.id) == event.position and event.operation == "put"
    elif before.erased:  # an erasure spared the versions from here on
        may_start = before.operation != "erase" and event.operation == "put"
    else:  # a redaction changed the key
        may_start = before.agent_id == event.agent_id and event.is_redacted
    return may_start and (event.key is None or log.latest(space, (event.agent_id, event.key)) is None)


def _with_rewritten(log: Transaction, space: str, before: Record, event: Record, lines: Sequence[Any]) -> Record:
    """A copy that was made before a redaction has the memory's past as it was. Returns its last record."""
    if not lines and before.key in (None, event.key):
        return before
    trail = log.trail(space, before.created)
    changed = {record.position: record._replace(key=event.key) for record in trail if not record.erased}
    for new, _ in map(from_dump, lines):
        if not any(old[:4] == new[:4] for old in trail) or new.key not in (None, event.key):
            raise other_history(space, event.position)
        if new.position in changed:
            changed[new.position] = new
    return rewrite(log, trail, changed.values())
