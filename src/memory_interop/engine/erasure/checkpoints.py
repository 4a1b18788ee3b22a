"""What frameworks' histories hold of erased memories: the copies that go too, and the sessions that receipts name.

An erased memory no longer says which session it had. So the event that erases it carries two marks: one by which all
such events are found, and one of the session.
"""

import re
from base64 import b64decode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from ...log import LogReader, Scan
from ...log.pages import read_between
from ...model.copies import APART, FACT, MESSAGE, ORIGINALS, copies_named, copy_key, copy_prefix
from ...model.names import CHECKPOINTED
from ...model.records import Record, digest_text, make_mark, split_marks, text_in
from ...model.times import Moment
from ...requests.erasures import Erase
from ..appender import Appender, find_latest
from ..listings import scan_all

_PACKED = re.compile(rb'\["msgpack","([A-Za-z0-9+/=]+)"\]')
_REPEATED = re.compile(rb'\[id (\w{32}),|with the id (\w{32})|"key":"([0-9a-f-]{36})"')  # in format 1's tool results


def copy_ids(log: LogReader, space: str, versions: Iterable[Record]) -> list[str]:
    """The copies that histories keep of these versions. It must be asked before they are blanked."""
    holders = [version for version in versions if version.kind != "state"]
    said: dict[str, set[str]] = {}  # by session
    originals: set[str | None] = set()
    for version in holders:
        content = version.content()
        if version.kind == "episodic" and version.session_id and "role" in content["context"]:
            said.setdefault(version.session_id, set()).update(filter(None, [text_in(content)]))
        else:
            originals |= {text_in(content), version.key}
    for session, texts in said.items():
        holders += (c for c in _state(log, space, copy_prefix(MESSAGE, session)) if text_in(c.content()) in texts)
    for copy in _state(log, space, copy_prefix(FACT)) if originals else ():
        named = copy.content().get("context", {}).get(ORIGINALS)
        if isinstance(named, list) and any(isinstance(each, str) and each in originals for each in named):
            holders.append(copy)
    for holder in holders:  # grows as it is read
        for name in copies_named(holder.content().get("context", {})) if holder.session_id else ():
            latest = find_latest(log, space, (holder.agent_id, copy_key(holder.session_id or "", name)))
            if latest and not latest.erased and (holder.kind != "state" or holder.created > latest.created):
                holders += log.fetch(space, [latest.created])
    return list(dict.fromkeys(holder.id for holder in holders if holder.kind == "state"))


def checkpoint_marks(appender: Appender, latest: Record) -> bytes:
    """The marks of the event that erases a memory. It must be asked before the memory is blanked."""
    first = latest if latest.position == latest.created else appender.log.fetch(appender.space, [latest.created])[0]
    if first.session_id and first.kind != "state" and first.content().get("context", {}).get(CHECKPOINTED):
        return appender.mark(CHECKPOINTED) + appender.mark(CHECKPOINTED, first.session_id)
    return b""


def checkpointed_copies(log: LogReader, space: str, erasure: Erase, events: Sequence[Record]) -> list[str]:
    """A sentence for each such session. `events` are those that the erasure has just appended."""
    secret = log.head(space).secret
    events = [*events, *_repeated(log, space, erasure, events, secret)]
    erased_at = {mark: event.position for event in sorted(events) for mark in split_marks(event.marks)}
    # Not a listing, which would miss a deleted thread's history.
    holding = {
        record.session_id
        for record in read_between(log, space, 0, max(erased_at.values(), default=0))
        if record.kind == "state"
        and record.session_id
        and record.position < erased_at.get(make_mark(secret, CHECKPOINTED, record.session_id), 0)
    }
    holding.update(
        _format_1_sessions(log, space, {event.id for event in events}) if events and not erasure.is_everything else ()
    )
    return [
        f"The checkpoints of the session {session!r} hold a copy of a memory that has been erased. "
        f"Remove them with erase_where(session_id={session!r})."
        for session in sorted(holding)
    ]


def _repeated(log: LogReader, space: str, erasure: Erase, events: Sequence[Record], secret: bytes) -> list[Record]:
    """The earlier erase events that this erasure may be a repeat of. A key or a filter no longer finds its own."""
    if erasure.ids:
        others = (find_latest(log, space, id) for id in set(erasure.ids) - {event.id for event in events})
        return [latest for latest in others if latest and latest.erased]
    return [] if events else log.marked(space, make_mark(secret, CHECKPOINTED))


def _format_1_sessions(log: LogReader, space: str, ids: set[str]) -> Iterator[str]:
    """The histories of format 1 that saved or found one of these memories, and so hold its text."""
    now = _now(log, space)
    if log.scan(space, Scan(now, kinds=["state"], key_prefix="checkpoint/", order="key"), None, 1):
        state = scan_all(log, space, Scan(now, kinds=["state"]))
        for record in takewhile(lambda record: APART not in record.content().get("context", {}), state):
            if record.session_id and not ids.isdisjoint(_ids_repeated(record)):
                yield record.session_id
    for id in ids:
        answer = Scan(now, kinds=["episodic"], text_digest=digest_text(f"Remembered, with the id {id}."))
        for record in log.scan(space, answer, None, 100):
            native = record.content().get("context", {}).get("native")
            if record.session_id and isinstance(native, dict) and APART not in native:
                yield record.session_id


def _ids_repeated(record: Record) -> Iterator[str]:
    for packed in _PACKED.findall(record.body or b""):
        with suppress(ValueError):
            yield from (b"".join(id).replace(b"-", b"").decode() for id in _REPEATED.findall(b64decode(packed)))


def _state(log: LogReader, space: str, prefix: str) -> Iterator[Record]:
    return scan_all(log, space, Scan(_now(log, space), kinds=["state"], key_prefix=prefix, order="key"))


def _now(log: LogReader, space: str) -> Moment:
    head = log.head(space)
    return Moment(head.position, head.recorded_at)
