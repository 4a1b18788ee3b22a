"""A session's stored messages, and which of a caller's messages are new to it.

An erased message keeps the marks of its session, role and id. If the message before it went in the same erasure, the
event that erases it also carries a mark of the two together, by which a resend of both is known. A message that is
erased alone leaves nothing of its content, since a guess at one message is too easily tried.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any

from ..log import Scan
from ..model.alignment import Said, already_stored
from ..model.checks import to_canonical_json
from ..model.messages import Message, message_text
from ..model.phrases import REDACTED
from ..model.records import Record, digest_text, split_marks
from ..model.redaction import could_be
from ..model.times import Moment
from ..requests.writes import AddMessages
from .appender import Appender

_ERASED = "erased message"


def new_messages(to: Appender, add: AddMessages) -> Iterator[tuple[Message, bytes]]:
    """Each with its marks. Store one before asking for the next, so that an id that the list repeats is known."""
    session = _Session(to, add.session_id)
    lines_up = add.mode != "append" and any(message.id is None for message in add.messages)
    known = session.known(add) if lines_up else set()
    for index, message in enumerate(add.messages):
        marks = session.mark("session") + session.mark("role", message.role)
        if message.id is None:
            if index not in known:
                yield message, marks
        elif not session.has(identity := session.mark("message", message.id), message):
            yield message, marks + identity


def resend_marks(to: Appender, doomed: Iterable[Record]) -> dict[str, bytes]:
    """By id, the marks of the events that erase these memories. Ask before any is blanked."""
    ids, sessions, joined = set[str](), set[str](), dict[str, bytes]()
    for record in doomed:
        if record.id not in ids:
            ids.add(record.id)
            first = record if record.position == record.created else to.log.fetch(to.space, [record.created])[0]
            if first.kind == "episodic" and first.session_id:
                sessions.add(first.session_id)
    for session_id in sessions:
        session, marks = _Session(to, session_id), defaultdict[str, set[bytes]](set)
        before = None
        for record in session.records():
            content = record.content() if record.id in ids else {}
            said = _said(content) if content and "redacted" not in content else None
            if said and said.id:
                marks[record.id].add(session.mark(_ERASED))
            if before and said and not (before[1].id and said.id):
                marks[before[0]].add(session.mark(_ERASED))
                marks[record.id] |= {session.mark(_ERASED), session.pair_mark(before[1], said)}
            before = said and (record.id, said)
        # A session at a time: one long loop with no read in it would starve other threads of the GIL.
        joined |= {id: b"".join(sorted(each)) for id, each in marks.items()}
    return joined


class _Session:
    def __init__(self, to: Appender, id: str) -> None:
        self._to = to
        self._id = id

    def mark(self, kind: str, *identity: str) -> bytes:
        return self._to.mark(kind, self._id, *identity)

    def pair_mark(self, first: Said, second: Said) -> bytes:
        return self.mark(_ERASED, first.signature or "", second.signature or "")

    def records(self) -> list[Record]:
        """The messages as they were first stored."""
        return self._to.marked(self.mark("session"))

    def has(self, identity: bytes, message: Message) -> bool:
        """Whether a message with this id has had this content. If one was erased, it may have."""
        for first in self._to.marked(identity):
            if first.erased or could_be(first.content()["value"], message.content):
                return True
            later = self._to.log.trail(self._to.space, first.created, first.position)
            if any(r.operation == "put" and could_be(r.content().get("value"), message.content) for r in later):
                return True
        return False

    def known(self, add: AddMessages) -> set[int]:
        if not (records := self.records()):
            return set()
        forms = [_form(m.role, m.name, m.content, m.extra) for m in add.messages]
        sent = [Said(m.role, to_canonical_json(f), m.id, m.timestamp) for m, f in zip(add.messages, forms, strict=True)]
        roles = {self.mark("role", role): role for role in {message.role for message in add.messages}}
        signatures, stored, redacted = {said.signature for said in sent}, list[Said](), dict[str | None, Any]()
        for record in records:
            said = Said(next(filter(None, map(roles.get, split_marks(record.marks))), None), None)
            if content := record.content():
                said = _said(content)._replace(
                    timestamp=None if record.valid_from == record.recorded_at else record.valid_from,
                    is_own=record.agent_id == add.agent_id,
                    is_taken_back=partial(self._is_taken_back, record.created),
                )
            if "redacted" in content and REDACTED in (said.signature or ""):
                said = said._replace(is_taken_back=lambda: True)
                if said.signature in signatures or not _is_blank(content["value"]):
                    redacted[said.signature] = _form_in(content)
                else:
                    said = Said(said.role, None)  # it could have been anything, like an erased one
            stored.append(said)
        self._recognise_corrected(sent, add.messages, {r.created: s for r, s in zip(records, stored, strict=True)})
        if any(record.erased for record in records):
            self._recognise_erased(sent, stored, records)
        if redacted:
            _recognise_redacted(sent, forms, {said.signature for said in stored}, list(redacted.items()))
        return already_stored(sent, stored, add.mode == "history")

    def _recognise_corrected(self, sent: list[Said], messages: Sequence[Message], stored: dict[int, Said]) -> None:
        """Gives a message that is the corrected form of a stored one that one's signature."""
        to, known = self._to, {said.signature for said in stored.values()}
        for index, said in enumerate(sent):
            if said.signature not in known and (text := message_text(messages[index].content)):
                scan = Scan(Moment(to.position, to.now), session_id=self._id, text_digest=digest_text(text))
                for record in to.log.scan(to.space, scan, None, 1):
                    first = stored.get(record.created)
                    if first and first.signature and first.role == said.role and record.version > 1:
                        sent[index] = said._replace(signature=first.signature)

    def _recognise_erased(self, sent: list[Said], stored: list[Said], records: list[Record]) -> None:
        """Gives back their signatures to the erased messages that the list holds in pairs."""
        places = {record.id: place for place, record in enumerate(records)}
        seconds = defaultdict[bytes, list[int]](list)
        for event in self._to.marked(self.mark(_ERASED)):
            if (place := places.get(event.id)) is not None:
                stored[place] = stored[place]._replace(is_recognisable=True)
                for mark in split_marks(event.marks):
                    seconds[mark].append(place)
        for pair in pairwise(sent if seconds else ()):
            for place in seconds.pop(self.pair_mark(*pair), ()):
                stored[place - 1 : place + 1] = [Said(s.role, s.signature, is_taken_back=lambda: True) for s in pair]

    def _is_taken_back(self, created: int) -> bool:
        latest = self._to.log.latest(self._to.space, created)
        return latest is None or latest.last_version > 1


def _recognise_redacted(
    sent: list[Said], forms: list[Any], stored: set[str | None], redacted: list[tuple[str | None, Any]]
) -> None:
    """Gives each unknown message the signature of a redacted one that it could have been, the next in order first."""
    start = 0
    for index, said in enumerate(sent):
        for at in () if said.signature in stored else chain(range(start, len(redacted)), range(start)):
            if could_be(redacted[at][1], forms[index]):
                sent[index], start = said._replace(signature=redacted[at][0]), at + 1
                break


def _form(role: Any, name: Any, content: Any, fields: Mapping[str, Any]) -> list[Any]:
    """What makes two messages the same."""
    return [role, name, content, fields.get("tool_calls") or None, fields.get("tool_call_id")]


def _form_in(content: Mapping[str, Any]) -> list[Any]:
    context = content["context"]
    return _form(context["role"], context["name"], content["value"], context)


def _said(content: Mapping[str, Any]) -> Said:
    return Said(content["context"]["role"], to_canonical_json(_form_in(content)), content["context"].get("message_id"))


def _is_blank(value: Any) -> bool:
    """Whether a redaction took all of its words."""
    return REDACTED in (text := message_text(value)) and not re.search(r"\w", text.replace(REDACTED, ""))
