"""The engine that works on a log in this process. Each request is run by the method that has its operation's name."""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import datetime
from itertools import islice
from typing import Any

from .. import context
from ..log import Head, Log, LogReader, Transaction
from ..log.heads import read_heads
from ..model.checks import MAX_INTEGER, SYSTEM_SPACE, check_space, to_canonical_json
from ..model.cursors import make_cursor, went_back
from ..model.dumps import to_dump
from ..model.errors import InvalidInput, MemoryInteropError
from ..model.filters import Filter, both
from ..model.phrases import Phrase
from ..model.read_records import Reading
from ..model.records import REDACT, to_event, to_memory, valid_version
from ..model.results import (
    Change,
    ErasureReceipt,
    Event,
    EventPage,
    Health,
    HistoryPage,
    Hits,
    Holdings,
    Memory,
    Page,
    PartHealth,
    PromptBlock,
    SpaceHead,
    SpacePage,
)
from ..model.schemas import compile_schema
from ..model.times import Clock, Moment, check_ttl, optional_micros, to_datetime, to_micros
from ..projections.base import Projection
from ..projections.catalog.cache import Catalog
from ..recall.bare_secrets import with_secret_marked
from ..recall.scene import Source
from ..recall.searcher import Searcher
from ..requests import erasures, events, reads, upkeep
from ..requests.base import R, Request, Scope, Stamp
from ..requests.writes import Commit, Put
from . import expiries, listings, lookups, read_audit, schemas, session_changes, tallies
from .appender import Appender, current_version, find_named
from .clock import Timekeeper, present
from .erasure import compaction
from .erasure.eraser import Eraser
from .erasure.repetition import repeat_erasures
from .erasure.users import holdings
from .event_import import restore
from .worker import Worker
from .writer import Writer

Visible = Mapping[str, Filter | None]
"""For each space, all that the caller may see of it. None is everything."""

Guard = Callable[[Transaction], Transaction]
"""Wraps a transaction, to check each step under its lock."""

_PAGE = 256
_SWEEPER = Stamp(actor="$sweep")
_COMPACTOR = Stamp(actor="$compact")


class LocalEngine:
    def __init__(
        self, log: Log, clock: Clock | None, searcher: Searcher, catalog: Catalog, projections: list[Projection]
    ) -> None:
        self.log = log
        self.location = log.name
        self.projections = projections
        self.embedder_name = searcher.embedder_name
        self._searcher = searcher
        self._catalog = catalog
        self._time = Timekeeper(log, clock)
        self._worker = Worker(log, projections)
        searcher.on_backlog = self._worker.catch_up

    def run(self, scope: Scope, request: Request[R]) -> R:
        handler: Callable[[Scope, Request[R]], R] | None = getattr(self, request.operation.name, None)
        if handler is None:
            raise InvalidInput(f"A store on a log does not run {type(request).__name__}. Check the request's class.")
        return handler(scope, request)

    def close(self) -> None:
        with ExitStack() as closing:
            closing.callback(self.log.close)
            for projection in self.projections:
                closing.callback(projection.close)
            closing.callback(self._worker.close)

    def now(self) -> int:
        """The time of a write, in microseconds."""
        return self._time.for_writing()

    def batch(self, scope: Scope, request: Commit, guard: Guard | None = None) -> list[list[Memory]]:
        def work(log: Transaction) -> list[list[Memory]]:
            appender = Appender(guard(log) if guard else log, scope.space, self.now(), scope.stamp)
            return Writer(appender).run(request.writes, request.idempotency_key)

        if not self.log.is_local:
            self.now()  # reading the clock may need a connection to the log's server, so do it before locking
        results = self.log.transact(scope.space, work)
        if any(memory.kind != "state" for memories in results for memory in memories):
            self._worker.after_write(scope.space)
        return results

    def get(self, scope: Scope, request: reads.Get) -> Memory | None:
        space = scope.space
        if request.as_of is None:
            latest = find_named(self.log, space, request.address)
            # The time costs another read, and matters only to a memory that expires.
            now = self._moment(space, None).time if latest and latest.current_until is not None else 0
        else:
            position, now = self._readable_moment(space, request.as_of)
            latest = find_named(self.log, space, request.address, position)
        record = current_version(self.log, space, latest, now)
        if latest and record and request.valid_at is not None:
            self._readable_moment(space, None, valid_at=request.valid_at)
            trail = [event for event in self.log.trail(space, record.created) if event.position <= latest.position]
            valid = valid_version(trail, to_micros(request.valid_at, "valid_at"))
            record = record if valid and valid.position == record.position else valid
        if record is None:
            return None
        memory = to_memory(space, with_secret_marked(self.log, space, record), request.with_vector)
        return self._searcher.with_vector(memory) if request.with_vector else memory

    def search(self, scope: Scope, request: reads.Search, visible: Visible | None = None) -> Hits:
        self._searcher.prepare(sources := self._sources(scope, request, visible))
        results = [self._searcher.search(source) for source in sources]
        return results[0] if len(results) == 1 else Hits.best(results, request.top_k)

    def prompt_block(self, scope: Scope, request: reads.Recall, visible: Visible | None = None) -> PromptBlock:
        return context.prompt_block(self._searcher, self._sources(scope, request.search, visible), request)

    def profile(self, scope: Scope, request: reads.Profile, visible: Visible | None = None) -> PromptBlock:
        return context.profile(self._searcher, self._sources(scope, request.search, visible), request)

    def briefing(self, scope: Scope, request: reads.Briefing, visible: Visible | None = None) -> PromptBlock:
        return context.briefing(self._searcher, self._sources(scope, request.search, visible), request)

    def get_similarities(self, scope: Scope, request: reads.GetSimilarities) -> list[float] | None:
        return self._searcher.similarities(request.query, request.texts)

    def query(self, scope: Scope, request: reads.Query) -> Page:
        at = self._readable_moment(scope.space, request.as_of)
        return listings.list_page(self.log, self._catalog, scope.space, request, at)

    def count(self, scope: Scope, request: reads.Count) -> int:
        return listings.count(
            self.log, self._catalog, scope.space, request, self._readable_moment(scope.space, request.as_of)
        )

    def history(self, scope: Scope, request: reads.History) -> HistoryPage:
        latest, most = find_named(self.log, scope.space, request.address), request.limit or MAX_INTEGER - 1
        records = self.log.trail(scope.space, latest.created, request.after, most + 1) if latest else []
        return request.page_of([to_event(scope.space, with_secret_marked(self.log, scope.space, r)) for r in records])

    def get_versions(self, scope: Scope, request: reads.GetVersions) -> list[Memory]:
        records = (with_secret_marked(self.log, scope.space, r) for r in self.log.fetch(scope.space, request.positions))
        return [to_memory(scope.space, each) for each in records if each.operation == "put" and not each.erased]

    def get_session_changes(
        self, scope: Scope, request: reads.GetSessionChanges, log: LogReader | None = None
    ) -> reads.SessionChanges:
        """`log` is the log as a narrowed token sees it."""
        head = self.log.head(scope.space)
        now = self._moment(scope.space, None, head).time
        return session_changes.since(log or self.log, scope.space, request, head, now)

    def diff(self, scope: Scope, request: reads.Diff) -> list[Change]:
        start, end = (self._readable_moment(scope.space, as_of) for as_of in (request.start, request.end))
        return listings.diff(self.log, scope.space, start, end)

    def get_head(self, scope: Scope, request: events.GetHead) -> SpaceHead:
        head = self.log.head(scope.space)
        return SpaceHead(head.position, head.last_erasure)

    def get_heads(self, scope: Scope, request: events.GetHeads) -> dict[str, Moment]:
        return read_heads(self.log, [check_space(space) for space in request.spaces])

    def get_cursor(self, scope: Scope, request: events.GetCursor) -> str:
        position = self.log.head(scope.space).position if request.position is None else request.position
        for record in self.log.fetch(scope.space, [position]) if position else ():
            return make_cursor(position, record.id, record.operation, record.recorded_at)
        if position:
            raise went_back(scope.space, position)
        return "0"

    def get_moment(self, scope: Scope, request: events.GetMoment) -> Moment:
        return self._moment(scope.space, request.as_of)

    def list_events(self, scope: Scope, request: events.ListEvents) -> EventPage:
        if request.wait:
            self.log.wait(scope.space, request.after, request.wait)
        page = [to_event(scope.space, record) for record in self.log.read(scope.space, request.after, _PAGE)]
        return EventPage(page, page[-1].position if page else request.after)

    def find_events(self, scope: Scope, request: events.FindEvents) -> list[int]:
        return lookups.find(self.log, self._catalog, scope.space, request)

    def get_events(self, scope: Scope, request: events.GetEvents) -> list[Event]:
        return lookups.events_at(self.log, scope.space, request.positions)

    def get_tallies(self, scope: Scope, request: events.GetTallies) -> events.Tallies:
        return tallies.tally(self._catalog, scope.space, request, self._moment(scope.space, request.as_of))

    def export_events(self, scope: Scope, request: events.ExportEvents) -> list[dict[str, Any]]:
        space = scope.space
        records, secret = self.log.read(space, request.after, _PAGE), self.log.head(space).secret
        lines = [to_dump(space, record, secret) for record in records]
        for line in lines:
            if "rewrote" in line:  # for a copy that has those events as they were
                line["rewritten"] = [to_dump(space, each, secret) for each in self.log.fetch(space, line["rewrote"])]
        return lines

    def import_events(self, scope: Scope, request: events.ImportEvents, guard: Guard | None = None) -> int:
        space, added = scope.space, 0

        def work(log: Transaction) -> tuple[set[tuple[str, str]], int]:
            lines = (line for event in request.events for line in (event, *event.get("rewritten", ())))
            erased = (str(line.get("id")) for line in lines if line.get("erased"))
            return read_audit.origins(log, space, erased), restore(guard(log) if guard else log, space, request.events)

        if request.events:
            origins, added = self.log.transact(space, work)
            read_audit.drop_origins(self.log, origins)
            if added and any(event["erased"] or event["operation"] == REDACT for event in request.events):
                self.log.scrub(space)
        return added + (read_audit.restore(self.log, space, request.reads) if request.reads else 0)

    def record_read(self, scope: Scope, request: events.RecordRead) -> None:
        read_audit.record(self.log, scope.space, request, self._time.read())

    def list_reads(self, scope: Scope, request: events.ListReads) -> list[Reading]:
        return read_audit.page(self.log, scope.space, request)

    def drop_reads(self, scope: Scope, request: events.DropReads) -> int:
        self.now()  # refuses a clock that is ahead, from which `before` may have been worked out
        if dropped := read_audit.drop(self.log, scope.space, optional_micros(request.before, "before")):
            self.log.scrub(scope.space)
        return dropped

    def erase(self, scope: Scope, request: erasures.Erase, kinds: frozenset[str] | None = None) -> ErasureReceipt:
        """If `kinds` is given, memories of other kinds stay."""
        return self._eraser(scope).erase(scope.space, request, kinds)

    def redact(self, scope: Scope, request: erasures.Redact) -> ErasureReceipt:
        return self._eraser(scope).redact(scope.space, Phrase(request.phrase), request.dry_run)

    def get_holdings(self, scope: Scope, request: erasures.GetHoldings) -> Holdings:
        return holdings(self.log, scope.space, self.now())

    def repeat_erasures(self, scope: Scope, request: erasures.RepeatErasures) -> tuple[ErasureReceipt, int]:
        return repeat_erasures(request.replaced, self._eraser(scope))

    def list_spaces(self, scope: Scope, request: upkeep.ListSpaces) -> SpacePage:
        after, names = request.cursor or "", self.log.spaces(request.prefix)
        return request.page_of(name for name in names if name > after and name != SYSTEM_SPACE)

    def list_schemas(self, scope: Scope, request: upkeep.ListSchemas) -> dict[str, dict[str, Any]]:
        homes = filter(None, (scope.space, SYSTEM_SPACE))
        queries = {home: reads.Query(agent_ids=[schemas.agent_in(home)], order_by="key", limit=None) for home in homes}
        return {each.key: each.value for home, query in queries.items() for each in self.query(Scope(home), query)}

    def register_schema(
        self, scope: Scope, request: upkeep.RegisterSchema, home: Scope = schemas.SHARED, guard: Guard | None = None
    ) -> int:
        """It is kept in `home`, and binds that space or else the whole store."""
        name, definition = request.name, request.definition
        compile_schema(name, definition)

        def work(log: Transaction) -> int:
            live = schemas.registered(log, home.space, name)
            is_same = live and to_canonical_json(live.content()["value"]) == to_canonical_json(definition)
            if live and (is_same or not request.replace):
                return live.version
            put = Put(agent_id=schemas.agent_in(home.space), key=name, value=definition, context={}, kind="state")
            appender = Appender(guard(log) if guard else log, home.space, self.now(), home.stamp)
            return Writer(appender).run([put], None)[0][0].version

        return self.log.transact(home.space, work)

    def sweep(self, scope: Scope, request: upkeep.Sweep) -> int:
        space = scope.space
        overdue = expiries.overdue(self.log, self._catalog, space, self._moment(space, None))

        def expire(log: Transaction) -> int:
            appender = Appender(log, space, self.now(), _SWEEPER)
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

    def drop_bodies(self, scope: Scope, request: upkeep.DropBodies) -> upkeep.Dropped:
        space, before = scope.space, self.now() - (check_ttl(request.older_than) or 0)
        upto = self._moment(space, to_datetime(max(before, 0))).position
        return compaction.drop_bodies(
            self.log, space, upto, lambda log: Appender(log, space, self.now(), _COMPACTOR), request.dry_run
        )

    def reindex(self, scope: Scope, request: upkeep.Reindex) -> int:
        space, head = scope.space, self.log.head(scope.space)
        for projection in self.projections if request.rebuild else ():
            projection.reset(space)
        if request.background:
            self._worker.catch_up(space, is_whole=True)
            return 0
        searchable = self._searcher.searchable(space, head)
        # The merge always advances the projection that is furthest behind, and so yields how far all have got.
        for position in heapq.merge(*(projection.apply(space, head) for projection in self.projections)):
            if request.progress:
                request.progress(bisect_right(searchable, position), len(searchable))
        return len(searchable)

    def get_health(self, scope: Scope, request: upkeep.GetHealth) -> Health:
        # Before the lag, which these checks bring up to date.
        parts = {name: part for projection in self.projections for name, part in projection.health().items()}
        backend, embedder, space = parts["backend"], parts["embedder"], scope.space
        try:
            cluster = check() if (check := getattr(self.log, "check", None)) else None
            head = self.log.head(space or SYSTEM_SPACE).position
            spaces = [space] if space else self.list_spaces(scope, upkeep.ListSpaces(limit=None)).spaces
            lag = sum(projection.lag(each) for projection in self.projections for each in spaces)
            detail = f"{space!r} is at position {head:,}" if space else "open"
            log = PartHealth(name=self.log.name, ok=True, detail=f"{detail}; {cluster}" if cluster else detail)
        except MemoryInteropError as error:
            lag, log = 0, PartHealth(name=self.log.name, ok=False, detail=str(error))
        degraded = not all(part["ok"] for part in parts.values())
        return Health(ok=log["ok"], degraded=degraded, lag=lag, log=log, backend=backend, embedder=embedder)

    def _eraser(self, scope: Scope) -> Eraser:
        self.now()  # as in `batch`
        return Eraser(self.log, self.projections, self.now, scope.stamp)

    def _sources(self, scope: Scope, search: reads.Search, visible: Visible | None) -> list[Source]:
        sources = []
        for space in scope.read_spaces:
            head, within = self.log.head(space), visible[space] if visible else None
            narrowed = search.but(filter=both(within, search.filter)) if within else search
            at = self._readable_moment(space, search.as_of, head, search.valid_at)
            sources.append(Source(space, narrowed, head, at, within))
        return sources

    def _readable_moment(
        self, space: str, as_of: int | datetime | None, head: Head | None = None, valid_at: datetime | None = None
    ) -> Moment:
        """The moment of a read of content, which raises if a compaction has dropped some of what it could show."""
        head = head or self.log.head(space)
        moment = self._moment(space, as_of, head)
        if (as_of is not None or valid_at is not None) and (horizon := compaction.horizon_of(self.log, space, head)):
            horizon.check(space, moment.position, optional_micros(valid_at, "valid_at"))
        return moment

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
