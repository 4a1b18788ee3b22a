"""The engine that works on a log in this process."""

import warnings
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime
from itertools import islice, starmap
from typing import Any

from .. import context
from ..backends import open_backend
from ..config import Settings
from ..log import Head, Scan, Transaction, open_log
from ..model.blocks import Block, PromptBlock
from ..model.checks import MAX_INTEGER, SYSTEM_SPACE, to_canonical_json
from ..model.cursors import make_cursor, went_back
from ..model.dumps import to_dump
from ..model.errors import InvalidInput, MemoryInteropError
from ..model.phrases import Phrase
from ..model.read_records import Reading, Showing
from ..model.reads import Erasure, Moment, Search, Selection
from ..model.records import REDACT, Address, to_event, to_memory, valid_version
from ..model.results import Change, ErasureReceipt, Event, Health, Hits, Holdings, Memory, Page, PartHealth
from ..model.schemas import compile_schema
from ..model.times import Clock, to_micros
from ..model.writes import Put, Stamp, Write
from ..recall.embedders.interface import open_embedder
from ..recall.scene import Source
from ..recall.searcher import Searcher
from . import listings, read_audit, schemas
from .appender import Appender, current_version, find_latest
from .clock import Timekeeper, present
from .erasure.eraser import Eraser
from .event_import import restore
from .protocol import Progress
from .writer import Writer

_PAGE = 256
_SWEEPER = Stamp(actor="$sweep")


class LocalEngine:
    def __init__(self, settings: Settings, clock: Clock | None) -> None:
        embedder = open_embedder(settings.embedder)
        self.embedder_name = embedder.name if embedder else None
        with ExitStack() as opened:
            backend = open_backend(settings.backend, settings.backend_options, settings.location)
            if backend:
                opened.callback(backend.close)
            self.log = open_log(settings.location)
            opened.callback(self.log.close)
            self._time = Timekeeper(self.log, clock)
            self._searcher = Searcher(self.log, embedder, backend, settings.fallback, settings.cache_bytes)
            opened.pop_all()
        if "url" in settings.backend_options and self.log.is_local:
            warnings.warn(
                f"The backend is only an index: the memories themselves are in the local file {self.log.name}. "
                "Several machines need a shared location, such as postgresql://.",
                stacklevel=4,
            )

    def write(
        self, space: str, writes: Sequence[Write], stamp: Stamp, idempotency_key: str | None
    ) -> list[list[Memory]]:
        def work(log: Transaction) -> list[list[Memory]]:
            return Writer(Appender(log, space, self._now(), stamp)).run(writes, idempotency_key)

        self._now()  # it may ask the log's server, which must not wait for a connection while the lock is held
        return self.log.transact(space, work)

    def get(
        self, space: str, address: Address, as_of: int | datetime | None, valid_at: int | None, with_vector: bool
    ) -> Memory | None:
        if as_of is None:
            latest = find_latest(self.log, space, address)
            # The time costs another read, and matters only to a memory that expires.
            now = self._moment(space, None).time if latest and latest.current_until is not None else 0
        else:
            position, now = self._moment(space, as_of)
            latest = find_latest(self.log, space, address, position)
        record = current_version(self.log, space, latest, now)
        if latest and record and valid_at is not None:
            trail = [event for event in self.log.trail(space, record.created) if event.position <= latest.position]
            valid = valid_version(trail, valid_at)
            record = record if valid and valid.position == record.position else valid
        if record is None:
            return None
        memory = to_memory(space, record, with_vector)
        return self._searcher.with_vector(memory) if with_vector else memory

    def search(self, space: str, request: Search) -> Hits:
        return self._searcher.search(self._source(space, request))

    def prompt_block(self, searches: Mapping[str, Search], block: Block) -> PromptBlock:
        return context.prompt_block(self._searcher, list(starmap(self._source, searches.items())), block)

    def profile(self, searches: Mapping[str, Search], block: Block) -> PromptBlock:
        return context.profile(self._searcher, list(starmap(self._source, searches.items())), block)

    def similarities(self, space: str, query: str, texts: Sequence[str]) -> list[float] | None:
        return self._searcher.similarities(query, texts)

    def query(
        self, space: str, selection: Selection, order_by: str, limit: int | None, offset: int, cursor: str | None
    ) -> Page:
        at = self._moment(space, selection.as_of)
        return listings.list_page(self.log, space, selection, at, order_by, limit, offset, cursor)

    def count(self, space: str, selection: Selection) -> int:
        return listings.count(self.log, space, selection, self._moment(space, selection.as_of))

    def history(self, space: str, address: Address) -> list[Event]:
        latest = find_latest(self.log, space, address)
        return [to_event(space, record) for record in self.log.trail(space, latest.created)] if latest else []

    def history_page(self, space: str, address: Address, after: int, limit: int) -> tuple[list[Event], int | None]:
        latest = find_latest(self.log, space, address)
        records = self.log.trail(space, latest.created, after, limit + 1) if latest else []
        events = [to_event(space, record) for record in records[:limit]]
        return events, events[-1].position if len(records) > limit else None

    def events(self, space: str, after: int, wait: float) -> tuple[list[Event], int]:
        if wait:
            self.log.wait(space, after, wait)
        records = self.log.read(space, after, _PAGE)
        return [to_event(space, record) for record in records], records[-1].position if records else after

    def head(self, space: str) -> int:
        return self.log.head(space).position

    def cursor(self, space: str, position: int | None) -> str:
        position = self.head(space) if position is None else position
        for record in self.log.fetch(space, [position]) if position else ():
            return make_cursor(position, record.id, record.operation, record.recorded_at)
        if position:
            raise went_back(space, position)
        return "0"

    def last_erasure(self, space: str) -> int:
        return self.log.head(space).last_erasure

    def diff(self, space: str, start: int | datetime, end: int | datetime | None) -> list[Change]:
        return listings.diff(self.log, space, self._moment(space, start), self._moment(space, end))

    def spaces(self, prefix: str) -> list[str]:
        return list(self.spaces_after(prefix, ""))

    def spaces_after(self, prefix: str, after: str) -> Iterator[str]:
        return (space for space in self.log.spaces(prefix) if space > after and space != SYSTEM_SPACE)

    def erase(self, space: str, erasure: Erasure, stamp: Stamp) -> ErasureReceipt:
        return self.eraser.erase(space, erasure, stamp)

    def redact(self, space: str, phrase: Phrase, dry_run: bool, stamp: Stamp) -> ErasureReceipt:
        return self.eraser.redact(space, phrase, dry_run, stamp)

    def holdings(self, space: str) -> Holdings:
        return self.eraser.holdings(space)

    @property
    def eraser(self) -> Eraser:
        self._now()  # as in `write`
        return Eraser(self.log, self._searcher, self._now)

    def sweep(self, space: str) -> int:
        position, now = self._moment(space, None)
        overdue = listings.scan_all(self.log, space, Scan(Moment(position, -MAX_INTEGER), expiring_by=now))

        def expire(log: Transaction) -> int:
            appender = Appender(log, space, self._now(), _SWEEPER)
            start = appender.position
            for record in batch:
                latest = log.latest(space, record.created)
                if latest and latest.current == record.position and not latest.is_live(appender.now):
                    appender.append_to(latest, "expire", record.version, expires_at=latest.current_until)
            return appender.position - start

        expired = 0
        while batch := list(islice(overdue, _PAGE)):
            expired += self.log.transact(space, expire)
        return expired

    def register_schema(self, name: str, definition: dict[str, Any], replace: bool, space: str | None = None) -> int:
        return self.register_schema_in(SYSTEM_SPACE, name, definition, replace, Stamp())

    def register_schema_in(self, home: str, name: str, definition: dict[str, Any], replace: bool, stamp: Stamp) -> int:
        address = schemas.agent_in(home), name
        compile_schema(name, definition)

        def work(log: Transaction) -> int:
            live = current_version(log, home, log.latest(home, address), 0)
            if live and (not replace or to_canonical_json(live.content()["value"]) == to_canonical_json(definition)):
                return live.version
            writer = Writer(Appender(log, home, self._now(), stamp))
            return writer.run([Put(address, definition, {}, kind="state")], None)[0][0].version

        return self.log.transact(home, work)

    def schemas(self, space: str | None = None) -> dict[str, dict[str, Any]]:
        return {
            memory.key: memory.value
            for home in filter(None, (space, SYSTEM_SPACE))
            for memory in self.query(home, Selection(agent_ids=(schemas.agent_in(home),)), "key", None, 0, None)
        }

    def reindex(self, space: str, rebuild: bool, progress: Progress | None) -> int:
        return self._searcher.reindex(space, rebuild, progress)

    def dump(self, space: str, after: int) -> list[dict[str, Any]]:
        records = self.log.read(space, after, _PAGE)
        secret = self.log.head(space).secret
        lines = [to_dump(space, record, secret) for record in records]
        for line in lines:
            if "rewrote" in line:  # for a copy that has those events as they were
                line["rewritten"] = [to_dump(space, each, secret) for each in self.log.fetch(space, line["rewrote"])]
        return lines

    def restore(self, space: str, events: Sequence[dict[str, Any]]) -> int:
        def work(log: Transaction) -> tuple[set[tuple[str, str]], int]:
            lines = (line for event in events for line in (event, *event.get("rewritten", ())))
            erased = (str(line.get("id")) for line in lines if line.get("erased"))
            return read_audit.origins(log, space, erased), restore(log, space, events)

        origins, added = self.log.transact(space, work)
        read_audit.drop_origins(self.log, origins)
        if added and any(event["erased"] or event["operation"] == REDACT for event in events):
            self.log.scrub(space)
        return added

    def versions(self, space: str, positions: Sequence[int]) -> list[Memory]:
        records = self.log.fetch(space, list(set(positions)))
        return [to_memory(space, record) for record in records if record.operation == "put" and not record.erased]

    def position_at(self, space: str, as_of: int | datetime | None) -> tuple[int, int]:
        return self._moment(space, as_of)

    def record_read(self, space: str, showing: Showing) -> None:
        read_audit.record(self.log, space, showing, self._time.read())

    def reads(self, space: str, agent_id: str | None, memory_id: str | None, after: str) -> list[Reading]:
        return read_audit.page(self.log, space, agent_id, memory_id, after)

    def restore_reads(self, space: str, records: Sequence[Reading]) -> int:
        return read_audit.restore(self.log, space, records)

    def drop_reads(self, space: str, before: int | None) -> int:
        self._now()  # refuses a clock that is ahead, from which `before` may have been worked out
        if dropped := read_audit.drop(self.log, space, before):
            self.log.scrub(space)
        return dropped

    def health(self, space: str | None) -> Health:
        # The backend first: asking it brings its lag up to date.
        backend, embedder = self._searcher.backend_health(), self._searcher.embedder_health()
        try:
            head = self.head(space or SYSTEM_SPACE)
            lag = sum(map(self._searcher.lag, [space] if space else self.spaces("")))
            log = PartHealth(
                name=self.log.name, ok=True, detail=f"{space!r} is at position {head:,}" if space else "open"
            )
        except MemoryInteropError as error:
            lag, log = 0, PartHealth(name=self.log.name, ok=False, detail=str(error))
        degraded = not (backend["ok"] and embedder["ok"])
        return Health(ok=log["ok"], degraded=degraded, lag=lag, log=log, backend=backend, embedder=embedder)

    def close(self) -> None:
        try:
            self._searcher.close()
        finally:
            self.log.close()

    def _source(self, space: str, request: Search) -> Source:
        head = self.log.head(space)
        return Source(space, request, head, self._moment(space, request.selection.as_of, head))

    def _now(self) -> int:
        return self._time.for_writing()

    def _moment(self, space: str, as_of: int | datetime | None, head: Head | None = None) -> Moment:
        head = head or self.log.head(space)
        if as_of is None:
            return Moment(head.position, present(self._time.read(), head.recorded_at))

        def recorded_at(position: int) -> int:
            return self.log.fetch(space, [position])[0].recorded_at

        if isinstance(as_of, datetime):
            moment = to_micros(as_of, "as_of")
            return Moment(bisect_right(range(1, head.position + 1), moment, key=recorded_at), moment)
        if as_of > head.position:
            raise InvalidInput(f"Position {as_of} is past the head of the space {space!r}, which is {head.position}.")
        return Moment(as_of, recorded_at(as_of) if as_of else 0)
