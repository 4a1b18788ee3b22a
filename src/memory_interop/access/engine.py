"""An engine that holds a token to its rights. Every way into a server goes through it, so they hold on every path."""

import copy
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar, cast

from ..engine.appender import find_latest
from ..engine.local import LocalEngine
from ..engine.protocol import Progress
from ..log import Log
from ..model.blocks import Block, PromptBlock
from ..model.checks import SYSTEM_SPACE, signed_name, to_canonical_json
from ..model.errors import InvalidInput, PermissionDenied, VersionConflict
from ..model.phrases import Phrase
from ..model.read_records import Reading, Showing
from ..model.reads import Erasure, Search, Selection
from ..model.records import Address, Record
from ..model.results import Change, ErasureReceipt, Event, Health, Hits, Holdings, Memory, Page, PartHealth, Residue
from ..model.times import to_datetime
from ..model.writes import RETRY_KEY_PREFIX, AddMessages, Delete, Put, Stamp, Write, is_lasting, text_of
from .grants import Grant, Reach
from .tokens import Token
from .transaction import VeiledLog, last_version, version_behind

Item = TypeVar("Item", bound=Memory | Event)

_ELSEWHERE = "The server's backend, a replica or a published copy of the space. Erase again, or ask its operator."
_IN_CHECKPOINTS = "The checkpoints of a session hold a copy of a memory that has been erased. Erase that whole session."
_BELOW = "The spaces below this one hold memories. If this space is a user's, ask the operator to erase the user."


class LimitedEngine:
    """What a token cannot read is absent: from results, counts, scores and errors alike."""

    def __init__(self, engine: LocalEngine, token: Token, on_change: Callable[[str], None]) -> None:
        self._engine = engine
        self._token = token
        self._on_change = on_change

    def write(
        self, space: str, writes: Sequence[Write], stamp: Stamp, idempotency_key: str | None
    ) -> list[list[Memory]]:
        writable, readable = self._need(space, "write"), self._token._reach(space, "read")
        engine, stamp = self._engine, self._signed(stamp)
        if not (writable.is_whole and readable.is_whole):
            engine = copy.copy(engine)
            engine.log = cast(Log, VeiledLog(engine.log, readable, writable))
            writes, idempotency_key = list(map(self._with_own_keys, writes)), self._own(idempotency_key)
            stamp = stamp._replace(import_ids=tuple(str(self._own(id)) for id in stamp.import_ids))
            self._check_merges(space, writes, readable)
        try:
            results = engine.write(space, writes, stamp, idempotency_key)
        except VersionConflict as conflict:
            if conflict.current and not readable.covers(conflict.current):
                if getattr(writes[conflict.index], "asked", None):
                    raise _cannot_merge() from None
                conflict.current = None
            conflict.current = conflict.current and self._shown(conflict.current, readable)
            raise
        self._on_change(space)
        return [
            [self._shown(memory, readable) if readable.covers(memory) else _echo(memory, write) for memory in memories]
            for write, memories in zip(writes, results, strict=True)
        ]

    def get(
        self, space: str, address: Address, as_of: int | datetime | None, valid_at: int | None, with_vector: bool
    ) -> Memory | None:
        readable = self._need(space, "read")
        return self._if_readable(self._engine.get(space, address, as_of, valid_at, with_vector), readable)

    def search(self, space: str, request: Search) -> Hits:
        hits = self._engine.search(space, self._narrowed_search(space, request))
        hits[:] = [self._shown(hit, self._need(space, "read")) for hit in hits]
        return hits

    def prompt_block(self, searches: Mapping[str, Search], block: Block) -> PromptBlock:
        return self._block(self._engine.prompt_block, searches, block)

    def profile(self, searches: Mapping[str, Search], block: Block) -> PromptBlock:
        return self._block(self._engine.profile, searches, block)

    def similarities(self, space: str, query: str, texts: Sequence[str]) -> list[float] | None:
        self._need(space, "read")
        return self._engine.similarities(space, query, texts)

    def query(
        self, space: str, selection: Selection, order_by: str, limit: int | None, offset: int, cursor: str | None
    ) -> Page:
        readable = self._need(space, "read")
        page = self._engine.query(space, _narrowed(selection, readable), order_by, limit, offset, cursor)
        page[:] = [self._shown(memory, readable) for memory in page]
        return page

    def count(self, space: str, selection: Selection) -> int:
        return self._engine.count(space, _narrowed(selection, self._need(space, "read")))

    def history(self, space: str, address: Address) -> list[Event]:
        readable = self._need(space, "read")
        return self._readable_events(space, self._engine.history(space, address), readable)

    def history_page(self, space: str, address: Address, after: int, limit: int) -> tuple[list[Event], int | None]:
        readable = self._need(space, "read")
        if readable.is_whole:
            return self._engine.history_page(space, address, after, limit)
        # A cursor after unreadable events would tell that they exist.
        events = [event for event in self.history(space, address) if event.position > after]
        return events[:limit], events[limit - 1].position if len(events) > limit else None

    def events(self, space: str, after: int, wait: float) -> tuple[list[Event], int]:
        readable = self._need(space, "read")
        events, reached = self._engine.events(space, after, wait)
        return self._readable_events(space, events, readable), reached

    def head(self, space: str) -> int:
        self._need(space, "read")
        return self._engine.head(space)

    def cursor(self, space: str, position: int | None) -> str:
        self._need(space, "read")
        return self._engine.cursor(space, position)

    def last_erasure(self, space: str) -> int:
        self._need(space, "read")
        return self._engine.last_erasure(space)

    def diff(self, space: str, start: int | datetime, end: int | datetime | None) -> list[Change]:
        readable = self._need(space, "read")
        changes = (
            Change(self._if_readable(change.before, readable), self._if_readable(change.after, readable))
            for change in self._engine.diff(space, start, end)
        )
        return [change for change in changes if change.before or change.after]

    def spaces(self, prefix: str) -> list[str]:
        return list(self.spaces_after(prefix, ""))

    def spaces_after(self, prefix: str, after: str) -> Iterator[str]:
        return (space for space in self._engine.spaces_after(prefix, after) if self._token._reach(space, "read"))

    def erase(self, space: str, erasure: Erasure, stamp: Stamp) -> ErasureReceipt:
        erasable = self._need(space, "erase", whole=erasure.is_everything)
        if erasure.user and not self._owns_user(space):
            raise PermissionDenied(
                f"Erasing a user takes their workspaces, tokens and consents, so it needs admin on {space!r} and on "
                f"{space + '/*'!r}. Nothing was erased."
            )
        filter = erasure.filter
        if filter and not (len(filter.spec) == 1 and isinstance(filter.spec.get("context.session_id"), str)):
            # Whether a filter matches tells what is stored.
            filter = self._need(space, "read").narrow(filter)
        erasure = replace(erasure, filter=erasable.narrow(filter), kinds=erasable.kinds)
        if erasable.is_whole:
            return self._without_addresses(space, self._engine.erase(space, erasure, self._signed(stamp)))
        # What was derived from an erased memory goes too, in any agent or session, but the receipt does not name it.
        found = self._engine.erase(space, replace(erasure, dry_run=True), stamp)
        own = {id for id in (*found.ids, *found.trimmed) if any(map(erasable.covers, self._trail(space, id)))}
        receipt = found if erasure.dry_run else self._engine.erase(space, erasure, self._signed(stamp))
        ids, trimmed = (tuple(id for id in ids if id in own) for ids in (receipt.ids, receipt.trimmed))
        return self._without_addresses(space, replace(receipt, ids=ids, trimmed=trimmed))

    def redact(self, space: str, phrase: Phrase, dry_run: bool, stamp: Stamp) -> ErasureReceipt:
        self._need(space, "erase", whole=True)
        self._need(space, "read", whole=True)  # whether a phrase is found tells what is stored
        receipt = self._engine.redact(space, phrase, dry_run, self._signed(stamp))
        self._on_change(space)
        return self._without_addresses(space, receipt)

    def holdings(self, space: str) -> Holdings:
        if self._owns_user(space):
            return self._engine.holdings(space)
        raise PermissionDenied(
            f"A user's workspaces, tokens and consents need admin on {space!r} and {space + '/*'!r}."
        )

    def sweep(self, space: str) -> int:
        self._need(space, "write", whole=True)
        return self._engine.sweep(space)

    def register_schema(self, name: str, definition: dict[str, Any], replace: bool, space: str | None = None) -> int:
        if self._token._runs_the_store:
            return self._engine.register_schema(name, definition, replace)
        self._need_anywhere("write")
        shared = name in self._engine.schemas()
        home = SYSTEM_SPACE if shared else self._home_of_schemas(space)
        may_change = not shared and self._need(home, "write").is_whole
        revision = self._engine.register_schema_in(
            home, name, definition, replace and may_change, self._signed(Stamp())
        )
        if replace and to_canonical_json(self._engine.schemas(home)[name]) != to_canonical_json(definition):
            needs = "every space, so changing it needs '*:admin'" if shared else "more than the token may write"
            raise PermissionDenied(f"This schema binds {needs}. Use another name.")
        return revision

    def schemas(self, space: str | None = None) -> dict[str, dict[str, Any]]:
        self._need_anywhere("read", "write")
        is_own = space and (self._token._reach(space, "read") or self._token._reach(space, "write"))
        return self._engine.schemas(space if is_own else None)

    def reindex(self, space: str, rebuild: bool, progress: Progress | None) -> int:
        self._need(space, "admin" if rebuild else "read", whole=True)
        return self._engine.reindex(space, rebuild, progress)

    def dump(self, space: str, after: int) -> list[dict[str, Any]]:
        self._need(space, "read", whole=True)
        return self._engine.dump(space, after)

    def restore(self, space: str, events: Sequence[dict[str, Any]]) -> int:
        self._need_to_import(space)
        added = self._engine.restore(space, events)
        self._on_change(space)
        return added

    def versions(self, space: str, positions: Sequence[int]) -> list[Memory]:
        readable = self._need(space, "read")
        return [self._shown(m, readable) for m in self._engine.versions(space, positions) if readable.covers(m)]

    def position_at(self, space: str, as_of: int | datetime | None) -> tuple[int, int]:
        self._need(space, "read")
        return self._engine.position_at(space, as_of)

    def record_read(self, space: str, showing: Showing) -> None:
        for name in {space, *(version.space for version in showing.shown)}:
            self._need(name, "read")
        if self._token.subject:  # as its writes are, which a trace joins it to
            showing = replace(showing, agent_id=signed_name(self._token.subject, showing.agent_id))
        self._engine.record_read(space, showing)

    def reads(self, space: str, agent_id: str | None, memory_id: str | None, after: str) -> list[Reading]:
        self._need(space, "read", whole=True)
        return list(map(self._without_other_spaces, self._engine.reads(space, agent_id, memory_id, after)))

    def restore_reads(self, space: str, records: Sequence[Reading]) -> int:
        self._need_to_import(space)
        return self._engine.restore_reads(space, records)

    def drop_reads(self, space: str, before: int | None) -> int:
        self._need(space, "erase", whole=True)
        return self._engine.drop_reads(space, before)

    def health(self, space: str | None) -> Health:
        if self._token._runs_the_store:
            return self._engine.health(space)
        # Addresses and sizes are the operator's business. The name stands for a space that has no events.
        health = self._engine.health(space if space and self._token._reach(space, "read").is_whole else "$none")
        for name in ("log", "backend", "embedder"):
            ok = health[name]["ok"]
            health[name] = PartHealth(name=name, ok=ok, detail="working" if ok else "Ask the server's operator.")
        return health

    def close(self) -> None:
        """The server owns the store."""

    def _need(self, space: str, right: str, *, whole: bool = False) -> Reach:
        reach = self._token._reach(space, right)
        if not reach:
            raise PermissionDenied(f"The token has no {right} right in the space {space!r}. Ask for one that has.")
        if whole and not reach.is_whole:
            raise PermissionDenied(
                f"This needs the {right} right on all of the space {space!r}, and the token is narrowed to part of it."
            )
        return reach

    def _narrowed_search(self, space: str, request: Search) -> Search:
        readable = self._need(space, "read")
        return replace(request, selection=_narrowed(request.selection, readable), within=readable.as_filter())

    def _block(self, make: Callable[..., PromptBlock], searches: Mapping[str, Search], block: Block) -> PromptBlock:
        made = make({space: self._narrowed_search(space, request) for space, request in searches.items()}, block)
        made.memories = [self._shown(memory, self._need(memory.space, "read")) for memory in made.memories]
        return made

    def _owns_user(self, space: str) -> bool:
        own = Grant.on(space, ["admin"])
        return self._token._administers([own, replace(own, space=f"{own.space}/*")])

    def _need_anywhere(self, *rights: str) -> None:
        if not any(grant._has(right) for grant in self._token.grants for right in rights):
            raise PermissionDenied(f"The token has no {' or '.join(rights)} right in any space. Ask for one that has.")

    def _home_of_schemas(self, space: str | None) -> str:
        """A token that writes in one space alone need not name it."""
        only, *others = {grant._only_space for grant in self._token.grants if grant._has("write")}
        if home := (None if others else only) or space:
            return home
        raise InvalidInput("A tenant's schema binds one space. Name it: store.space('alice').register_schema(...).")

    def _need_to_import(self, space: str) -> None:
        self._need(space, "admin")
        if not self._token._runs_the_store:
            raise PermissionDenied("An export names its own actors and times, so importing one needs '*:admin'.")

    def _signed(self, stamp: Stamp) -> Stamp:
        return stamp._replace(subject=self._token.subject)

    def _own(self, key: str | None) -> str | None:
        """A key that no other subject's can meet: else it could fetch their results, or block their writes."""
        own = key and hashlib.sha256(f"{self._token.subject} {key}".encode()).hexdigest()
        return f"{RETRY_KEY_PREFIX}{own}" if key and not is_lasting(key) else own

    def _with_own_keys(self, write: Write) -> Write:
        keys = {name: self._own(key) for name in ("idempotency_key", "import_id") if (key := getattr(write, name, ""))}
        return replace(write, **keys)  # type: ignore[arg-type]

    def _check_merges(self, space: str, writes: Sequence[Write], readable: Reach) -> None:
        """An error in merging would describe the stored value. A merge's result is hidden like any other."""
        for write in writes:
            if isinstance(write, Put) and write.on_conflict:
                is_new = isinstance(write.address, tuple) and write.address[1] is None
                current = None if is_new else self._engine.get(space, cast(Address, write.address), None, None, False)
                if not readable or (current and not readable.covers(current)):
                    raise _cannot_merge()

    def _if_readable(self, memory: Memory | None, readable: Reach) -> Memory | None:
        return self._shown(memory, readable) if memory and readable.covers(memory) else None

    def _shown(self, item: Item, readable: Reach) -> Item:
        """Without the sources that the token cannot read."""
        if readable.is_whole or not item.derived_from:
            return item
        log, sources = self._engine.log, []
        for source in item.derived_from:
            latest = find_latest(log, item.space, source.id)
            if latest and readable.covers(last_version(log, item.space, latest)):
                sources.append(source)
        return cast(Item, replace(cast(Memory, item), derived_from=tuple(sources)))

    def _readable_events(self, space: str, events: list[Event], readable: Reach) -> list[Event]:
        if readable.is_whole:
            return events
        log = self._engine.log
        records = log.fetch(space, [event.position for event in events])
        return [
            self._shown(event, readable)
            for event, record in zip(events, records, strict=True)
            if readable.covers(version_behind(log, space, record))
        ]

    def _without_other_spaces(self, reading: Reading) -> Reading:
        if reading.origin_space and not self._token._reach(reading.origin_space, "read").is_whole:
            reading = replace(reading, origin_space=None, origin_id=None)
        return replace(reading, shown=tuple(v for v in reading.shown if self._token._reach(v.space, "read").is_whole))

    def _without_addresses(self, space: str, receipt: ErasureReceipt) -> ErasureReceipt:
        """Hosts, files and other spaces are the operator's business, here as in `health` and in errors."""
        # Whoever empties a space with a token knows that tokens reach it.
        pending = tuple(place for place in receipt.pending if place.kind != "tokens")
        if self._token._runs_the_store:
            return replace(receipt, pending=pending)
        log, sees_sessions = self._engine.log.name, self._token._reach(space, "read").is_whole

        def told(place: Residue) -> str:
            if place.kind == "checkpoints":
                return place if sees_sessions else _IN_CHECKPOINTS
            if place.kind == "workspaces":
                return place if self._owns_user(space) else _BELOW
            if place.kind in ("derived", "names", "consents"):
                return place
            return place.replace(log, "The server's log") if place.startswith(log) else _ELSEWHERE

        return replace(receipt, pending=tuple(dict.fromkeys(Residue(told(place), place.kind) for place in pending)))

    def _trail(self, space: str, id: str) -> list[Record]:
        latest = find_latest(self._engine.log, space, id)
        return self._engine.log.trail(space, latest.created) if latest else []


def _narrowed(selection: Selection, readable: Reach) -> Selection:
    return replace(selection, filter=readable.narrow(selection.filter))


def _echo(memory: Memory, write: Write) -> Memory:
    """A result that the token cannot read holds no content but what its caller sent."""
    if isinstance(write, AddMessages):
        return memory
    if isinstance(write, Put):
        value, context = write.value, write.context
    else:  # the version is another write's
        value, context, unknown = None, None, to_datetime(0)
        memory = replace(memory, actor="", source_framework=None, created_at=unknown, updated_at=unknown)
        memory = replace(
            memory, valid_from=unknown, expires_at=None if isinstance(write, Delete) else memory.expires_at
        )
    return replace(memory, value=value, text=text_of(value), context=context or {}, schema=None, derived_from=())


def _cannot_merge() -> PermissionDenied:
    return PermissionDenied("on_conflict reads the stored value, which the token cannot. Write without it.")
