"""Changes a memory's past in place, for a redaction or for an erasure that spares its later versions.

An event `redact` follows. It names the positions that changed, so that a copy of the log can be told of them.
"""

from collections.abc import Iterable, Sequence

from ...log import Transaction
from ...model.records import REDACT, Record, advance
from ..appender import Appender


def rewrite(log: Transaction, trail: Sequence[Record], changed: Iterable[Record]) -> Record:
    """Puts the changed events in their places, with each state made afresh. Returns the memory's last record."""
    by_position, before, records = {event.position: event for event in changed}, None, []
    for old in trail:
        before = advance(before, by_position.get(old.position, old))
        if before != old:
            records.append(before)
    if records:
        log.rewrite(records)
    assert before is not None
    return before


def rewrite_and_log(appender: Appender, trail: Sequence[Record], changed: Sequence[Record]) -> Record:
    latest = rewrite(appender.log, trail, changed)
    rewrote = [record.position for record in changed]
    return appender.append_to(latest, REDACT, latest.last_version, marks=appender.mark(REDACT), rewrote=rewrote)
