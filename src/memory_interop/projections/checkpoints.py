"""The copies of memories in frameworks' histories: those that can be erased, and the sessions that keep the others.

It is here and not with the adapters, because a process that never imported one must erase them too.

An erased memory no longer says which session it had. So the event that erases it carries two marks: one that finds
all such events, and one for the session.
"""

import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile

from ..log import LogReader, Scan
from ..log.pages import read_between, scan_all
from ..model.copies import APART, FACT, MESSAGE, ORIGINALS, copies_named, copy_key, copy_prefix
from ..model.names import CHECKPOINTED
from ..model.records import Record, created_position, digest_text, make_mark, session_in, split_marks, text_in
from ..model.results import Residue
from .base import Erasure, Projection

_PACKED = re.compile(rb'\["msgpack","([A-Za-z0-9+/=]+)"\]')
_REPEATED = re.compile(rb'\[id (\w{32}),|with the id (\w{32})|"key":"([0-9a-f-]{36})"')  # in format 1's tool results
_HELD = (
    "The checkpoints of the session {0!r} hold a copy of a memory that has been erased. "
    "Remove them with erase_where(session_id={0!r})."
)


class Checkpoints(Projection):
    def copies(self, log: LogReader, space: str, versions: Iterable[Record]) -> list[str]:
        holders = [version for version in versions if version.kind != "state"]
        said: dict[str, set[str]] = {}  # by session
        originals: set[int | None] = set()  # digests, which outlive a dropped body
        for version in holders:
            content = version.content()
            if version.kind == "episodic" and version.session_id and "role" in content["context"]:
                said.setdefault(version.session_id, set()).update(filter(None, [text_in(content)]))
            else:
                originals |= {version.text_digest, digest_text(version.key or "")}
        for session, texts in said.items():
            holders += (c for c in _state(log, space, copy_prefix(MESSAGE, session)) if text_in(c.content()) in texts)
        for copy in _state(log, space, copy_prefix(FACT)) if originals else ():
            named = copy.content().get("context", {}).get(ORIGINALS)
            if isinstance(named, list) and any(type(each) is str and digest_text(each) in originals for each in named):
                holders.append(copy)
        for holder in holders:  # grows as it is read
            for name in copies_named(holder.content().get("context", {})) if holder.session_id else ():
                latest = log.latest(space, (holder.agent_id, copy_key(holder.session_id or "", name)))
                if latest and not latest.erased and (holder.kind != "state" or holder.created > latest.created):
                    holders += log.fetch(space, [latest.created])
        return [holder.id for holder in holders if holder.kind == "state"]

    def marks(self, log: LogReader, space: str, latest: Record) -> bytes:
        first = latest if latest.position == latest.created else log.fetch(space, [latest.created])[0]
        if first.session_id and first.kind != "state" and first.content().get("context", {}).get(CHECKPOINTED):
            secret = log.head(space).secret
            return make_mark(secret, CHECKPOINTED) + make_mark(secret, CHECKPOINTED, first.session_id)
        return b""

    def erase(self, erasure: Erasure) -> list[Residue]:
        space, _, request, new_events = erasure
        if request is None:  # a redaction edits checkpoints like any other memory
            return []
        log, secret, events = self._log, self._log.head(space).secret, list(new_events)
        # A repeated erasure names the same sessions again. A key or a filter no longer finds its own earlier events.
        if request.ids:
            others = set(request.ids) - {event.id for event in events}
            found = (log.latest(space, created_position(id)) for id in others)
            events += (latest for latest in found if latest and latest.erased and latest.id in others)
        elif not events:
            events = log.marked(space, make_mark(secret, CHECKPOINTED))
        held = make_mark(secret, CHECKPOINTED)
        marked = (event for event in sorted(events) if held in split_marks(event.marks))
        erased_at = {_after(held, event.marks): event.position for event in marked}
        own = session_in({"session_id": request.filter and request.filter.required("context.session_id")})
        if own and erased_at.keys() == {make_mark(secret, CHECKPOINTED, own)} and hasattr(log, "in_session"):
            records: Iterable[Record] = (r for created in log.in_session(space, own) for r in log.trail(space, created))
        else:  # a listing would miss a deleted thread's history
            records = read_between(log, space, 0, max(erased_at.values(), default=0))
        sessions = {
            record.session_id
            for record in records
            if record.kind == "state"
            and record.session_id
            and record.position < erased_at.get(make_mark(secret, CHECKPOINTED, record.session_id), 0)
        }
        if events and not request.is_everything:
            sessions.update(_format_1_sessions(log, space, {event.id for event in events}))
        return [Residue(_HELD.format(session), "checkpoints", session) for session in sorted(sessions)]


def _after(mark: bytes, marks: bytes) -> bytes:
    each = split_marks(marks)
    return each[each.index(mark) + 1]


def _format_1_sessions(log: LogReader, space: str, ids: set[str]) -> Iterator[str]:
    """The histories of format 1 that saved or found one of these memories, and so hold its text."""
    now = log.head(space).moment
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
    return scan_all(log, space, Scan(log.head(space).moment, kinds=["state"], key_prefix=prefix, order="key"))
