"""Turns a caller's writes into events."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..log import Scan
from ..model.alignment import Slot, already_stored, signature
from ..model.checks import KINDS, brief, check_text, to_json
from ..model.errors import InvalidInput, NotFound, VersionConflict
from ..model.memory import Memory
from ..model.messages import message_text
from ..model.reads import Moment
from ..model.records import (
    Address,
    Record,
    digest_text,
    is_backfill,
    new_id,
    put_content,
    session_in,
    text_digest,
    text_in,
    to_memory,
)
from ..model.times import LAST_MICROS
from ..model.writes import (
    AddMessages,
    Delete,
    Put,
    Reinstate,
    Touch,
    Write,
    check_valid_from,
    combine,
    fingerprint,
    text_of,
)
from . import registry
from .appending import Appender, Request, current_version, find_latest
from .reinstating import reinstate

_KEY_STEM = 200  # characters of a session's id that go into its messages' keys


class Writer:
    def __init__(self, appender: Appender) -> None:
        self._to = appender
        self._log = appender.log
        self._space = appender.space
        self._index = 0
        self._start = appender.position
        self._imported: dict[bytes, set[str | None]] = {}

    def run(self, writes: Sequence[Write], idempotency_key: str | None) -> list[list[Memory]]:
        if idempotency_key is not None:
            if any(isinstance(write, Put) and write.idempotency_key for write in writes):
                raise InvalidInput("Give an idempotency key to the batch or to its puts, not to both.")
            return self._once(writes, idempotency_key, 0)
        results = []
        for index, write in enumerate(writes):
            self._index = index
            key = write.idempotency_key if isinstance(write, Put) else None
            results.append(self._apply(write) if key is None else self._once([write], key, index)[0])
        return results

    def _once(self, writes: Sequence[Write], idempotency_key: str, first_index: int) -> list[list[Memory]]:
        mark, asked = self._to.mark("request", idempotency_key), fingerprint(writes)
        if earlier := self._to.marked(mark):
            return self._first_results(earlier, writes, idempotency_key, asked)
        results = []
        for place, write in enumerate(writes):
            self._index = first_index + place
            self._to.request = Request(mark, asked, place)
            results.append(self._apply(write))
        self._to.request = None
        return results

    def _first_results(
        self, earlier: list[Record], writes: Sequence[Write], key: str, asked: str
    ) -> list[list[Memory]]:
        results: list[list[Memory]] = [[] for _ in writes]
        for record in earlier:
            if not record.erased:
                first_asked, place = record.content()["request"]
                if first_asked != asked:
                    raise InvalidInput(f"The idempotency key {brief(key)} was used for other content. Use a new key.")
                if record.operation != "put":
                    version = self._log.fetch(self._space, [record.replaced or record.current])[0]
                    record = version._replace(expires_at=record.expires_at) if record.current else version
                results[place].append(to_memory(self._space, record))
        return results

    def _apply(self, write: Write) -> list[Memory]:
        if isinstance(write, Put):
            return self._put(write)
        if isinstance(write, Delete):
            return self._delete(write)
        if isinstance(write, Reinstate):
            return reinstate(self._to, write, self._start, self._index)
        return self._touch(write) if isinstance(write, Touch) else self._add_messages(write)

    def _find(self, address: Address) -> tuple[Record | None, Record | None]:
        """A memory's last record, and its live version."""
        latest = find_latest(self._log, self._space, address)
        return latest, current_version(self._log, self._space, latest, self._to.now)

    def _put(self, put: Put) -> list[Memory]:
        marks = b""
        if put.import_id is not None:
            marks = self._to.mark("import", put.import_id)
            asked = fingerprint([replace(put, import_id=None)])
            if not self._imported_under(marks).isdisjoint((None, asked)):
                return []
        address = put.address
        if not isinstance(address, str) and address[1] is None:
            if same := self._with_text(address[0], text_of(put.value) if put.text is None else put.text, put.kind):
                return [] if marks else [same]
            address = address[0], os.urandom(8).hex()
        latest, live = self._find(address)  # type: ignore[arg-type]
        if isinstance(address, str):
            if live is None:
                raise self._not_found(address)
            address = live.agent_id, live.key
        content: dict[str, Any] = {}
        if marks:
            content["imported"] = asked
            self._imported[marks].add(asked)
        return [self._append_put(put, address, latest, live, content, marks)]  # type: ignore[arg-type]

    def _imported_under(self, mark: bytes) -> set[str | None]:
        """The fingerprints of what a source gave before, and None if any of it was erased or redacted."""
        if mark not in self._imported:
            bodies = (record.content() for record in self._to.marked(mark))
            self._imported[mark] = {
                body.get("imported", "") if body and "redacted" not in body else None for body in bodies
            }
        return self._imported[mark]

    def _append_put(
        self,
        put: Put,
        address: tuple[str, str],
        latest: Record | None,
        live: Record | None,
        content: dict[str, Any],
        marks: bytes,
    ) -> Memory:
        now, previous = self._to.now, live.content() if live else {}
        value = self._resolved_value(put, live, previous)
        kind = put.kind or (live and live.kind) or KINDS[0]
        context = previous.get("context") if put.context is None else put.context
        text = _text(value, kind, context) if put.text is None else put.text
        schema = put.schema or previous.get("schema")
        sources = previous.get("derived_from") if put.derived_from is None else self._sources(put.derived_from)
        if schema:
            registry.validate(self._log, schema, value)
        content |= put_content(value, text, context, schema, sources, put.vector, put.vector_model)
        if put.derived_from:
            marks += b"".join(self._to.mark("source", id) for id in dict(put.derived_from))
        position = self._to.position + 1
        is_correction = isinstance(put.address, str)
        event = Record(
            position,
            "put",
            now,
            latest.id if latest else new_id(position),
            address[0],
            put.actor or self._to.stamp.actor or address[0],
            latest.last_version + 1 if latest else 1,
            address[1],
            kind,
            session_in(context),
            text_digest(kind, text),
            self._valid_from(put, latest if live else None),
            live.expires_at if live and is_correction else self._expiry(put.ttl) if put.ttl else put.expires_at,
            self._to.body(content),
            marks,
        )
        return to_memory(self._space, self._to.append(latest, event), content=content)

    def _resolved_value(self, put: Put, live: Record | None, previous: dict[str, Any]) -> Any:
        if put.on_conflict is None or live is None:
            self._check_version(put.expected_version, live)
        elif put.expected_version != live.version:
            return combine(put.on_conflict, previous["value"], put.value)
        return put.value

    def _check_version(self, expected: int | None, live: Record | None) -> None:
        actual = live.version if live else 0
        if expected is not None and expected != actual:
            wanted, found = (f"at version {version}" if version else "absent" for version in (expected, actual))
            raise VersionConflict(
                f"The memory was expected to be {wanted}, but it is {found}. Read it again, or pass on_conflict.",
                expected,
                actual,
                live and to_memory(self._space, live),
                self._index,
            )

    def _valid_from(self, put: Put, live_state: Record | None) -> int:
        if put.valid_from is None:
            return self._to.now  # never before the current version's, which was not after its own recording
        valid_from = check_valid_from(put.valid_from, self._to.now)
        if live_state and is_backfill(live_state, valid_from) and (put.expected_version is not None or put.on_conflict):
            raise InvalidInput(
                "valid_from is before the current version's, so this write would not replace it. "
                "Back-fill without expected_version and on_conflict."
            )
        return valid_from

    def _expiry(self, ttl: int | None) -> int | None:
        return None if ttl is None else min(self._to.now + ttl, LAST_MICROS)

    def _sources(self, named: list[tuple[str, int | None]]) -> list[list[Any]]:
        sources = {}
        for id, version in named:
            latest, live = self._find(id)
            version = version or (live and live.version)
            if latest is None or latest.erased or not version or version > latest.last_version:
                raise NotFound(
                    f"derived_from names {brief(id)}, but the space {self._space!r} has no such memory or version."
                )
            sources[id, version] = [id, version]
        return list(sources.values())

    def _with_text(self, agent_id: str, text: str, kind: str | None) -> Memory | None:
        # A message or a document with the same words is not the fact: it goes with its session or its file.
        kinds = [kind] if kind else ["semantic", "working", "procedural"]
        scan = Scan(Moment(self._to.position, self._to.now), [agent_id], kinds, text_digest=digest_text(text))
        for record in self._log.scan(self._space, scan, None, 1):
            if text_in(record.content()) == text:
                return to_memory(self._space, record)
        return None

    def _delete(self, delete: Delete) -> list[Memory]:
        latest, live = self._find(delete.address)
        self._check_version(delete.expected_version, live)
        if latest is None or live is None:
            return []
        self._to.append_to(latest, "delete", latest.last_version + 1, actor=delete.actor)
        return [to_memory(self._space, live)]

    def _touch(self, touch: Touch) -> list[Memory]:
        latest, live = self._find(touch.address)
        if latest is None or live is None:
            raise self._not_found(touch.address)
        expires_at = self._expiry(touch.ttl)
        self._to.append_to(latest, "touch", live.version, actor=touch.actor, expires_at=expires_at)
        return [to_memory(self._space, live._replace(expires_at=expires_at))]

    def _add_messages(self, add: AddMessages) -> list[Memory]:
        session_mark = self._to.mark("session", add.session_id)
        role_marks = {message.role: self._to.mark("role", add.session_id, message.role) for message in add.messages}
        known: set[int] = set()
        if add.mode == "transcript" and any(message.id is None for message in add.messages):
            known = already_stored(add.messages, role_marks, self._slots(session_mark))
        stored = []
        for place, message in enumerate(add.messages):
            marks = session_mark + role_marks[message.role]
            if message.id is not None:
                identity = self._to.mark("message", add.session_id, message.id)
                if self._to.marked(identity):
                    continue
                marks += identity
            elif place in known:
                continue
            context = {**(add.context or {}), **message.extra, "role": message.role, "name": message.name}
            context |= {"session_id": add.session_id, "message_id": message.id}
            if add.context or message.extra:
                check_text(to_json(context), "A message's context")
            address = add.agent_id, f"{add.session_id[:_KEY_STEM]}/{self._to.position + 1:08d}"
            if self._log.latest(self._space, address):
                address = add.agent_id, f"{address[1]}-{os.urandom(4).hex()}"
            text = message_text(message.content)
            put = Put(
                address,
                message.content,
                context,
                kind="episodic",
                text=text,
                ttl=add.ttl,
                valid_from=message.timestamp,
                actor=add.actor,
            )
            stored.append(self._append_put(put, address, None, None, {}, marks))
        return stored

    def _slots(self, session_mark: bytes) -> list[Slot]:
        """The session's messages as they were first stored."""
        slots = []
        for record in self._to.marked(session_mark):
            content = record.content()
            context = content.get("context", {})
            written = None if record.erased else signature(context["role"], context["name"], content["value"], context)
            timestamp = None if record.valid_from == record.recorded_at else record.valid_from
            slots.append(
                Slot(
                    written, context.get("message_id"), timestamp, record.marks, partial(self._is_gone, record.created)
                )
            )
        return slots

    def _is_gone(self, created: int) -> bool:
        latest = self._log.latest(self._space, created)
        return latest is None or latest.current != created or not latest.is_live(self._to.now)

    def _not_found(self, address: Address) -> NotFound:
        named = (
            f"the id {brief(address)}"
            if isinstance(address, str)
            else f"the key {brief(address[1])} of {brief(address[0])}"
        )
        return NotFound(f"The space {self._space!r} has no live memory with {named}. Check the space, and the history.")


def _text(value: Any, kind: str, context: dict[str, Any] | None) -> str:
    if isinstance(value, str):
        return value
    is_message = kind == "episodic" and context is not None and "message_id" in context
    return message_text(value) if is_message else "" if kind == "state" else text_of(value)
