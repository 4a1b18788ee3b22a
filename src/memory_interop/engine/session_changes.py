"""What has happened to a session since a cursor, so that a caller can keep what it read before."""

from collections.abc import Iterator

from ..log import Head, LogReader, Scan
from ..log.pages import read_between
from ..model.conflicts import VersionConflict
from ..model.cursors import make_cursor, position_of
from ..model.records import Record, to_memory
from ..model.times import Moment
from ..recall.bare_secrets import with_secret_marked
from ..requests.arguments import SessionSince
from ..requests.reads import SessionChanges
from .appender import current_version

# The space's events are read to find the session's. Past these limits, the caller is told to read afresh.
_MOST_EVENTS = 2048
_MOST_UNDER_LOCK = 256
_MOST_BYTES = 4 * 1024 * 1024


def since(log: LogReader, space: str, asked: SessionSince, head: Head, now: int) -> SessionChanges:
    touched = _touched(log, space, asked, head, _MOST_EVENTS)
    if touched is not None and asked.after and position_of(asked.after) == head.position:
        return SessionChanges(asked.after, [], [], False)
    cursor = _cursor(log, space, head.position)
    if touched is None:
        scan = Scan(Moment(head.position, now), kinds=asked.kinds, session_id=asked.session_id)
        return SessionChanges(cursor, None, [], not log.scan(space, scan, None, 1))
    changed, gone = [], []
    for created, id in sorted(touched.items()):
        live = current_version(log, space, log.latest(space, created, head.position), now)
        if live and _is_within(live, asked):
            changed.append(to_memory(space, with_secret_marked(log, space, live)))
        else:
            gone.append(id)
    return SessionChanges(cursor, changed, gone, False)


def require_none(log: LogReader, space: str, asked: SessionSince, index: int) -> None:
    if _touched(log, space, asked, log.head(space), _MOST_UNDER_LOCK) != {}:
        raise VersionConflict("The session may have changed since that cursor. Ask for its changes.", index=index)


def _touched(log: LogReader, space: str, asked: SessionSince, head: Head, most: int) -> dict[int, str] | None:
    """The ids of the memories that had an event, by `created`. None if that cannot be told."""
    if asked.after is None:
        return None
    after = position_of(asked.after)
    if not max(head.last_erasure, head.position - most) <= after <= head.position:
        return None
    if _cursor(log, space, after) != asked.after:  # the log has gone back
        return None
    touched, size = {}, 0
    for event in read_between(log, space, after, head.position):
        if (size := size + len(event.body or b"")) > _MOST_BYTES or event.erased:
            return None
        for version in _versions(log, space, event):
            # `latest` finds nothing that a narrowed token cannot see.
            if _is_within(version, asked) and log.latest(space, version.created, version.position):
                touched[version.created] = version.id
    return touched


def _versions(log: LogReader, space: str, event: Record) -> Iterator[Record]:
    """Only a version tells its session, and a new one may be in another."""
    if event.operation == "put":
        yield event
    if earlier := list({event.current, event.replaced} - {0, event.position}):
        yield from log.fetch(space, earlier)


def _is_within(version: Record, asked: SessionSince) -> bool:
    return version.session_id == asked.session_id and (asked.kinds is None or version.kind in asked.kinds)


def _cursor(log: LogReader, space: str, position: int) -> str:
    events = log.fetch(space, [position]) if position else ()
    return next((make_cursor(position, event.id, event.operation, event.recorded_at) for event in events), "0")
