"""Finds the memories that an erasure names."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...log import LogReader
from ...log.pages import read_between
from ...model.checks import MAX_INTEGER, first_few
from ...model.filters import Filter, check_filter
from ...model.records import DROPPED, Record, session_in, to_memory
from ...model.results import Residue
from ...requests.erasures import Erase
from ..appender import find_named

WHOLE = MAX_INTEGER


def matching(
    log: LogReader, space: str, request: Erase, after: int, upto: int, unsure: dict[str, Record] | None = None
) -> dict[str, int]:
    """The memories that fit, each with the position of its last version that does.

    Deleted and expired versions count. So does an erased memory that is named, for what was derived from it.
    A version that fits but for its dropped value or text, which may or may not have, is added to `unsure`.
    """
    filter = request.filter
    if request.addresses is not None and filter is None:
        return {record.id: WHOLE for record in _named(log, space, request, after, upto)}
    puts = versions_in(_candidates(log, space, request, after, upto))
    if filter is None:
        return {put.id: WHOLE for put in puts}
    found, parts = {}, None
    for put in puts:
        content = put.content()
        is_dropped = content.pop(DROPPED, None)
        memory = to_memory(space, put, content=content)
        if is_dropped and _reads_the_body(filter.spec):
            parts = list(_decidable_parts(filter.spec)) if parts is None else parts
            if unsure is not None and all(part.matches(memory) for part in parts):
                unsure[put.id] = put
        elif filter.matches(memory):
            found[put.id] = put.position
    return found


def undecided(log: LogReader, space: str, unsure: Iterable[Record]) -> list[Residue]:
    """For the receipt. A deleted checkpoint has nothing left that a later version or a derived memory could repeat."""
    lasts = ((version, log.latest(space, version.created)) for version in unsure)
    ids = [last.id for version, last in lasts if last and not last.erased and (last.current or version.kind != "state")]
    text = (
        f"The filter asks for a value or a text, which a compaction dropped from old versions of {first_few(ids)}. "
        "If those fitted it, these memories and what was derived from them should go too. Erase them by their ids."
    )
    return [Residue(text, "compacted")] if ids else []


def _reads_the_body(spec: Mapping[str, Any]) -> bool:
    return any(
        any(map(_reads_the_body, [item] if name == "$not" else item))
        if name.startswith("$")
        else name.partition(".")[0] in ("value", "text")
        for name, item in spec.items()
    )


def _decidable_parts(spec: Mapping[str, Any]) -> Iterator[Filter]:
    """Conditions that every match meets, and that ask for no value or text."""
    for name, item in spec.items():
        if name == "$and":
            yield from (part for each in item for part in _decidable_parts(each))
        elif not _reads_the_body({name: item}) and (part := check_filter({name: item})):
            yield part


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
