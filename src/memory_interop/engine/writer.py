"""Turns a caller's writes into events."""

import os
from collections.abc import Sequence
from typing import Any, cast

from ..log import Scan
from ..model.checks import KINDS, MAX_FILTER_TERMS, brief, check_text, to_json
from ..model.conflicts import VersionConflict, combine
from ..model.errors import InvalidInput, NotFound
from ..model.messages import message_text
from ..model.readable import MASKED, USER_ROLES
from ..model.records import (
    MEM0,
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
    was_dropped,
)
from ..model.results import Memory
from ..model.texts import corrected_text, default_text, is_message, text_of
from ..model.times import (
    LAST_MICROS,
    SECOND,
    Duration,
    Moment,
    check_ttl,
    check_valid_from,
    optional_datetime,
    optional_micros,
    to_datetime,
)
from ..recall.bare_secrets import answers_with_secret
from ..requests.fingerprints import fingerprint
from ..requests.writes import RETRY_KEY_PREFIX, AddMessages, Delete, Guard, Put, Reinstate, Touch, Write
from .appender import Appender, KeyedWrite, current_version, find_latest, find_named
from .idempotency import RECEIPT_DIGITS, RECEIPTS, first_results
from .schemas import validate
from .session_changes import require_none
from .sessions import new_messages

_KEY_STEM = 200  # characters of a session's id that go into its messages' keys
_JUST_NOW = 60 * SECOND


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
            return first_results(self._to, earlier, len(writes), idempotency_key, asked)
        request = KeyedWrite(mark, asked, 0, is_lasting=not idempotency_key.startswith(RETRY_KEY_PREFIX))
        start, results = self._to.position, []
        for place, write in enumerate(writes):
            self._index = first_index + place
            self._to.request = request._replace(place=place)
            results.append(self._apply(write))
        if request.is_lasting and self._to.position == start:
            self._log_receipt(request)
        self._to.request = None
        return results

    def _apply(self, write: Write) -> list[Memory]:
        """By the method that has its operation's name."""
        return cast(list[Memory], getattr(self, f"_{write.operation}")(write))

    def _log_receipt(self, request: KeyedWrite) -> None:
        self._to.request = request._replace(asked=request.asked[:RECEIPT_DIGITS])
        agent_id, key = RECEIPTS
        receipt = Put(agent_id=agent_id, key=key, value=None, kind="state", actor=agent_id)
        self._append_put(receipt, self._log.latest(self._space, RECEIPTS), None)
        self._delete(Delete(agent_id=agent_id, key=key, actor=agent_id))

    def _find(self, address: Address) -> tuple[Record | None, Record | None]:
        """A memory's last record, and its live version."""
        latest = find_named(self._log, self._space, address)
        return latest, current_version(self._log, self._space, latest, self._to.now)

    def _put(self, put: Put) -> list[Memory]:
        marks = b""
        if put.import_id is not None:
            marks = self._to.mark("import", put.import_id)
            asked = fingerprint([put.but(import_id=None)])
            if not self._imported_under(marks).isdisjoint((None, asked)):
                return []
        if put.agent_id == RECEIPTS[0]:
            raise InvalidInput(f"The agent_id {RECEIPTS[0]!r} is reserved. Choose another.")
        if put.is_remembered:
            if same := self._with_text(put):
                return [] if marks else [self._repeat(put, same)]
            put = put.but(key=os.urandom(8).hex())
        latest, live = self._find(put.address)
        if put.id is not None:
            if live is None:
                raise self._not_found(put.id)
            put = self._as_correction(put, live)
        if marks:
            self._imported[marks].add(asked)
            if self._to.stamp.source_framework == MEM0:
                marks += self._to.mark(MEM0, str(put.key))
        return [self._append_put(put, latest, live, None, {"imported": asked} if marks else None, marks)]

    def _as_correction(self, put: Put, live: Record) -> Put:
        text = put.text
        if text is None and put.on_conflict is None and put.kind in (None, live.kind):
            self._check_version(put.expected_version, live)
            text = corrected_text(live.content(), live.kind or KINDS[0], put.value)
        expiry = put.expires_at or optional_datetime(live.expires_at)  # a ttl comes first
        # An episode happened when it did, whichever writer stored it.
        date = put.valid_from or (optional_datetime(live.valid_from) if live.kind == "episodic" else None)
        return put.but(id=None, agent_id=live.agent_id, key=live.key, text=text, expires_at=expiry, valid_from=date)

    def _imported_under(self, mark: bytes) -> set[str | None]:
        """The fingerprints of what was imported under this mark. None stands for an erased or redacted item."""
        if mark not in self._imported:
            bodies = (record.content() for record in self._to.marked(mark))
            self._imported[mark] = {
                body.get("imported", "") if body and "redacted" not in body else None for body in bodies
            }
        return self._imported[mark]

    def _append_put(
        self,
        put: Put,
        latest: Record | None,
        live: Record | None,
        sources: list[list[Any]] | None = None,
        content: dict[str, Any] | None = None,
        marks: bytes = b"",
    ) -> Memory:
        """`put` has an agent and a key. `sources` are checked ones, in place of its own."""
        assert put.agent_id is not None
        previous = live.content() if live else {}
        value = self._resolved_value(put, live, previous)
        kind = put.kind or (live and live.kind) or KINDS[0]
        context = previous.get("context") if put.context is None else put.context
        text = default_text(value, kind, context) if put.text is None else put.text
        schema = put.schema or previous.get("schema")
        if sources is None:
            # A value that was combined with the previous one still rests on that one's sources.
            kept = previous.get("derived_from", []) if put.derived_from is None or _combines(put, live) else []
            sources = self._sources(put, kept) if put.derived_from else kept
        if schema:
            validate(self._log, self._space, schema, value)
        content = (content or {}) | put_content(value, text, context, schema, sources, put.vector, put.vector_model)
        if put.derived_from:
            marks += b"".join(self._to.mark("source", id) for id in dict(put.derived_from))
        position = self._to.position + 1
        event = Record(
            position,
            "put",
            self._to.now,
            latest.id if latest else new_id(position),
            put.agent_id,
            put.actor or self._to.stamp.actor or put.agent_id,
            latest.last_version + 1 if latest else 1,
            put.key,
            kind,
            session_in(context),
            text_digest(kind, text),
            self._valid_from(put, live, is_message(kind, context)),
            self._expiry_of(put),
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

    def _valid_from(self, put: Put, live: Record | None, keeps_date: bool) -> int:
        """A message keeps its date, since that is when it was said."""
        if (given := optional_micros(put.valid_from, "valid_from")) is None:
            if live is None or live.valid_from is None:
                return self._to.now
            return live.valid_from if keeps_date else max(self._to.now, live.valid_from)
        valid_from = check_valid_from(given, self._to.now)
        if live and is_backfill(live, valid_from) and (put.expected_version is not None or put.on_conflict):
            raise InvalidInput(
                "valid_from is before the current version's, so this write would not replace it. "
                "Back-fill without expected_version and on_conflict."
            )
        return valid_from

    def _expiry(self, ttl: Duration | None) -> int | None:
        return None if (micros := check_ttl(ttl)) is None else min(self._to.now + micros, LAST_MICROS)

    def _expiry_of(self, put: Put) -> int | None:
        return self._expiry(put.ttl) if put.ttl else optional_micros(put.expires_at, "expires_at")

    def _sources(self, put: Put, kept: list[list[Any]]) -> list[list[Any]]:
        """The `kept` sources, followed by the put's own, which are checked."""
        sources = {(id, version): [id, version] for id, version in kept}
        for id, version in put.derived_from or ():
            latest, live = self._find(id)
            version = version or (live and live.version)
            # An erasure finds what was derived by the store's own id, so mem0's will not do.
            if latest is None or latest.id != id or latest.erased or not version or version > latest.last_version:
                raise NotFound(
                    f"derived_from names {brief(id)}, but the space {self._space!r} has no such memory or version."
                )
            sources[id, version] = [id, version]
        return list(sources.values())

    def _with_text(self, put: Put) -> Record | None:
        agent_id, text = put.address[0], text_of(put.value) if put.text is None else put.text
        # A message or a document with the same words is not the fact: it goes with its session or its file.
        kinds = [put.kind] if put.kind else ["semantic", "working", "procedural"]
        scan = Scan(Moment(self._to.position, self._to.now), [agent_id], kinds, text_digest=digest_text(text))
        for record in self._log.scan(self._space, scan, None, 1):
            if text_in(record.content()) == text:
                return record
        return None

    def _repeat(self, put: Put, known: Record) -> Memory:
        """`remember` of a text that the agent already has: writes a new version, unless nothing would change."""
        (latest, live), old, now = self._find(known.id), known.content(), self._to.now
        assert latest is not None
        assert known.valid_from is not None
        sources = self._sources(put, old.get("derived_from", []))
        has_vector = put.vector is not None
        again = put.but(
            key=known.key,
            value=old["value"] if put.value == text_in(old) else put.value,
            text=text_in(old),
            context=old.get("context", {}) | (put.context or {}),
            schema=put.schema or old.get("schema"),
            vector=put.vector if has_vector else old.get("vector"),
            vector_model=put.vector_model if has_vector else old.get("vector_model"),
            expected_version=None,
            on_conflict=None,
        )
        content = put_content(
            again.value, text_in(old), again.context, again.schema, sources, again.vector, again.vector_model
        )
        is_same = all(old.get(name) == item for name, item in content.items())
        is_same &= known.expires_at == self._expiry_of(put)
        if (valid_from := optional_micros(put.valid_from, "valid_from")) is None:
            is_same &= known.position == self._to.position and now - known.valid_from < _JUST_NOW
        elif valid_from <= known.valid_from:
            # Back-fill the earlier date, and keep the current version's own.
            dates = {r.valid_from for r in self._log.trail(self._space, known.created) if r.position >= latest.born}
            if valid_from not in dates:
                request, self._to.request = self._to.request, None  # the call's result is the current version
                self._append_put(again, latest, live, sources)
                (latest, live), self._to.request = self._find(known.id), request
            again = again.but(valid_from=to_datetime(known.valid_from))
        else:
            is_same = False
        if not is_same:
            return self._append_put(again, latest, live, sources[-MAX_FILTER_TERMS:])
        if self._to.request and self._to.request.is_lasting:
            assert latest is not None
            self._set_expiry(latest, known, known.expires_at, put.actor)
        return to_memory(self._space, known)

    def _delete(self, delete: Delete) -> list[Memory]:
        latest, live = self._find(delete.address)
        self._check_version(delete.expected_version, live)
        if latest is None or live is None:
            return []
        # The id from mem0 must go on finding it, also if its import left no mark.
        marks = self._to.mark(MEM0, delete.id) if delete.id and delete.id != latest.id else b""
        self._to.append_to(latest, "delete", latest.last_version + 1, actor=delete.actor, marks=marks)
        return [to_memory(self._space, live)]

    def _touch(self, touch: Touch) -> list[Memory]:
        latest, live = self._find(touch.address)
        if latest is None or live is None:
            raise self._not_found(touch.address)
        return self._set_expiry(latest, live, self._expiry(touch.ttl), touch.actor)

    def _set_expiry(self, latest: Record, live: Record, expires_at: int | None, actor: str | None) -> list[Memory]:
        self._to.append_to(latest, "touch", live.version, actor=actor, expires_at=expires_at)
        return [to_memory(self._space, live._replace(expires_at=expires_at))]

    def _reinstate(self, write: Reinstate) -> list[Memory]:
        """The compensating event that makes a memory as it once was."""
        before = find_latest(self._log, self._space, write.id, self._start)
        latest, live = self._find(write.id)
        if before is None or latest is None:
            raise NotFound(f"The space {self._space!r} has no memory with the id {brief(write.id)}. Check the space.")
        if before.position > write.seen or latest.erased:
            message = f"The memory {write.id} changed after position {write.seen}. Read it again."
            current = live and to_memory(self._space, live)
            raise VersionConflict(message, 0, live.version if live else 0, current, self._index)
        if not write.source:
            return self._delete(Delete.unchecked(id=write.id, actor=write.actor))
        expires_at = optional_micros(write.expires_at, "expires_at")
        if live and live.position == write.source:
            return self._set_expiry(latest, live, expires_at, write.actor)
        source = next(iter(self._log.fetch(self._space, [write.source])), None)
        if source is None or source.id != write.id or source.operation != "put" or source.erased:
            raise NotFound(f"The memory {write.id} has no version at position {write.source}. See its history.")
        if source.is_dropped:
            raise was_dropped(self._space, source)
        given = optional_micros(write.valid_from, "valid_from")
        valid_from = source.valid_from if given is None else check_valid_from(given, self._to.now)
        actor = write.actor or self._to.stamp.actor or source.agent_id
        copy = self._to.append_copy(
            latest, source, ["run_id"], actor=actor, valid_from=valid_from, expires_at=expires_at
        )
        return [to_memory(self._space, copy)]

    def _guard(self, guard: Guard) -> list[Memory]:
        require_none(self._log, self._space, guard, self._index)
        return []

    def _add_messages(self, add: AddMessages) -> list[Memory]:
        stored = []
        for message, marks in new_messages(self._to, add):
            context = {**(add.context or {}), **message.extra, "role": message.role, "name": message.name}
            context |= {"session_id": add.session_id, "message_id": message.id}
            if add.context or message.extra:
                check_text(to_json(context), "A message's context")
            key = f"{add.session_id[:_KEY_STEM]}/{self._to.position + 1:08d}"
            if self._log.latest(self._space, (add.agent_id, key)):
                key += f"-{os.urandom(4).hex()}"
            text = message_text(message.content)
            now = Moment(self._to.position, self._to.now)
            if message.role in USER_ROLES and answers_with_secret(self._log, self._space, add.session_id, now, text):
                context[MASKED] = True
            put = Put.unchecked(
                agent_id=add.agent_id,
                key=key,
                value=message.content,
                context=context,
                kind="episodic",
                text=text,
                ttl=add.ttl,
                valid_from=optional_datetime(message.timestamp),
                actor=add.actor,
            )
            stored.append(self._append_put(put, None, None, marks=marks))
        return stored

    def _not_found(self, address: Address) -> NotFound:
        named = f"the id {brief(address)}"
        if not isinstance(address, str):
            named = f"the key {brief(address[1])} of {brief(address[0])}"
        return NotFound(f"The space {self._space!r} has no live memory with {named}. Check the space, and the history.")


def _combines(put: Put, live: Record | None) -> bool:
    """Whether `on_conflict` had a value to combine with. A function's result comes with a fingerprint."""
    return live is not None and bool(put.fingerprint or (put.on_conflict and put.expected_version != live.version))
