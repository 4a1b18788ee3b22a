"""The compensating event that makes a memory as it once was."""

from ..model.checks import brief
from ..model.conflicts import VersionConflict
from ..model.errors import NotFound
from ..model.records import Record, to_memory
from ..model.results import Memory
from ..model.times import check_valid_from, optional_micros
from ..requests.writes import Reinstate
from .appender import Appender, current_version, find_latest

_OF_THE_FIRST_WRITE = ("request", "imported", "run_id")


def reinstate(to: Appender, write: Reinstate, start: int, index: int) -> list[Memory]:
    """`start` is the head before this commit, and `index` the write's place in it."""
    before = find_latest(to.log, to.space, write.id, start)
    latest = find_latest(to.log, to.space, write.id)
    if before is None or latest is None:
        raise NotFound(f"The space {to.space!r} has no memory with the id {brief(write.id)}. Check the space.")
    live = current_version(to.log, to.space, latest, to.now)
    if before.position > write.seen or latest.erased:
        message = f"The memory {write.id} changed after position {write.seen}. Read it again."
        raise VersionConflict(message, 0, live.version if live else 0, live and to_memory(to.space, live), index)
    if not write.source:
        if live:
            to.append_to(latest, "delete", latest.last_version + 1, actor=write.actor)
        return [to_memory(to.space, live)] if live else []
    expires_at = optional_micros(write.expires_at, "expires_at")
    if live and live.position == write.source:
        to.append_to(latest, "touch", live.version, actor=write.actor, expires_at=expires_at)
        return [to_memory(to.space, live._replace(expires_at=expires_at))]
    for source in to.log.fetch(to.space, [write.source]):
        if source.id == write.id and source.operation == "put" and not source.erased:
            return [to_memory(to.space, to.append(latest, _copy(to, write, source, latest)))]
    raise NotFound(f"The memory {write.id} has no version at position {write.source}. See its history.")


def _copy(to: Appender, write: Reinstate, source: Record, latest: Record) -> Record:
    """It needs no source marks: an erasure finds the memory by those of the version that it copies."""
    content = {name: item for name, item in source.content().items() if name not in _OF_THE_FIRST_WRITE}
    valid_from = optional_micros(write.valid_from, "valid_from")
    return source._replace(
        position=to.position + 1,
        recorded_at=to.now,
        actor=write.actor or to.stamp.actor or source.agent_id,
        version=latest.last_version + 1,
        valid_from=source.valid_from if valid_from is None else check_valid_from(valid_from, to.now),
        expires_at=optional_micros(write.expires_at, "expires_at"),
        body=to.body(content, is_copy=True),
        marks=b"",
    )
