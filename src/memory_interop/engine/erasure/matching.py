"""Finds the memories that an erasure names."""

from collections.abc import Iterable, Iterator

from ...log import LogReader
from ...log.pages import read_between
from ...model.checks import MAX_INTEGER
from ...model.records import Record, session_in, to_memory
from ...requests.erasures import Erase
from ..appender import find_named

WHOLE = MAX_INTEGER


def matching(log: LogReader, space: str, request: Erase, after: int, upto: int) -> dict[str, int]:
    """The memories that fit, each with the position of its last version that does.

    Deleted and expired versions count. So does an erased memory that is named, for what was derived from it.
    """
    filter = request.filter
    if request.addresses is not None and filter is None:
        return {record.id: WHOLE for record in _named(log, space, request, after, upto)}
    puts = versions_in(_candidates(log, space, request, after, upto))
    if filter is None:
        return {put.id: WHOLE for put in puts}
    return {put.id: put.position for put in puts if filter.matches(to_memory(space, put))}


def versions_in(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if record.operation == "put" and not record.erased)


def _candidates(log: LogReader, space: str, request: Erase, after: int, upto: int) -> Iterable[Record]:
    """Only a filter that names no session reads the whole log."""
    if request.addresses is not None:
        memories = [record.created for record in _named(log, space, request, after, upto)]
    else:
        session = session_in({"session_id": request.filter and request.filter.required("context.session_id")})
        if after or session is None or not hasattr(log, "in_session"):
            return read_between(log, space, after, upto)
        memories = log.in_session(space, session)
    return (record for created in memories for record in log.trail(space, created))


def _named(log: LogReader, space: str, request: Erase, after: int, upto: int) -> list[Record]:
    addresses = request.addresses or ()
    if after:  # an id from mem0 is its memory's key
        written = {name for r in read_between(log, space, after, upto) for name in (r.id, r.key, (r.agent_id, r.key))}
        addresses = [address for address in addresses if address in written]
    return [record for address in addresses if (record := find_named(log, space, address))]
