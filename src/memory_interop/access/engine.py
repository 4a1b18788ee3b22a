"""An engine that enforces a token's rights. Every request to a server goes through it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from ..engine.appender import find_latest
from ..engine.local import Guard, Visible
from ..engine.schemas import SHARED
from ..model.checks import signed_name, to_canonical_json
from ..model.errors import InvalidInput, PermissionDenied
from ..model.read_records import Reading
from ..model.records import Record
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
    Residue,
    SpacePage,
)
from ..model.times import Moment
from ..requests import erasures, events, reads, upkeep
from ..requests.base import R, Request, Scope
from ..requests.writes import Commit, Write
from .commits import commit_narrowed
from .consent import Consent
from .grants import Grant, Reach
from .records import Token
from .requests import ConsentRequest, TokenRequest
from .tokens import Tokens
from .transaction import NarrowedTransaction, last_version, version_behind

Item = TypeVar("Item", bound=Memory | Event)

_ELSEWHERE = "The server's backend, a replica or a published copy of the space. Erase again, or ask its operator."
_IN_CHECKPOINTS = "The checkpoints of a session hold a copy of a memory that has been erased. Erase that whole session."
_NOT_THE_USERS = "A user includes their workspaces, tokens and consents, so this needs admin on {!r} and on {!r}."
_BELOW = "The spaces below this one hold memories. If this space is a user's, ask the operator to erase the user."
_OWN_BELOW = "The spaces below this one hold memories. This token may erase each of those too."


class LimitedEngine:
    """What a token cannot read is absent: from results, counts, scores and errors alike.

    `run` checks the rights that a request declares. A method with the operation's name then narrows the request or its
    result. With no such method, the token needs those rights on the whole space, and with no rights it is refused.
    """

    log = None

    def __init__(
        self,
        tokens: Tokens,
        token: Token,
        on_change: Callable[[str], None] = lambda space: None,
        quota_of: Callable[[str, Sequence[Write]], Guard | None] = lambda space, writes: None,
    ) -> None:
        self._tokens = tokens
        self._engine = tokens.engine
        self._token = token
        self._on_change = on_change
        self._quota_of = quota_of
        self.location = self._engine.location

    def run(self, scope: Scope, request: Request[R]) -> R:
        operation = request.operation
        if isinstance(request, TokenRequest):
            return cast(R, getattr(self._tokens, operation.name)(self._token, request))
        if isinstance(request, ConsentRequest):
            return cast(R, getattr(Consent(self._tokens, self._token), operation.name)(scope, request))
        narrow: Callable[[Scope, Request[R]], R] | None = getattr(self, operation.name, None)
        if not (narrow or operation.rights):
            raise PermissionDenied(f"No token may run {type(request).__name__}. Open the store on its log.")
        for space in scope.read_spaces if operation.also_reads else (scope.space,):
            for right in operation.rights:
                self._need(space, right, whole=not (narrow or operation.for_narrowed))
        if not operation.is_stamped:
            return (narrow or self._engine.run)(scope, request)
        result = (narrow or self._engine.run)(self._signed(scope), request)
        self._on_change(scope.space)
        return result

    def close(self) -> None:
        """The server owns the store."""

    def batch(self, scope: Scope, request: Commit) -> list[list[Memory]]:
        readable, writable = (self._token.reach(scope.space, right) for right in ("read", "write"))
        quota = self._quota_of(scope.space, request.writes)
        if readable.is_whole and writable.is_whole:
            return self._engine.batch(scope, request, quota)
        return commit_narrowed(self._engine, scope, request, readable, writable, self._if_readable, quota)

    def get(self, scope: Scope, request: reads.Get) -> Memory | None:
        return self._if_readable(self._engine.get(scope, request))

    def search(self, scope: Scope, request: reads.Search) -> Hits:
        hits = self._engine.search(scope, request, self._visible(scope))
        hits[:] = map(self._shown, hits)
        return hits

    def prompt_block(self, scope: Scope, request: reads.Recall) -> PromptBlock:
        return self._shown_block(self._engine.prompt_block(scope, request, self._visible(scope)))

    def profile(self, scope: Scope, request: reads.Profile) -> PromptBlock:
        return self._shown_block(self._engine.profile(scope, request, self._visible(scope)))

    def briefing(self, scope: Scope, request: reads.Briefing) -> PromptBlock:
        return self._shown_block(self._engine.briefing(scope, request, self._visible(scope)))

    def query(self, scope: Scope, request: reads.Query) -> Page:
        page = self._engine.query(scope, request.but(filter=self._readable(scope.space).narrow(request.filter)))
        page[:] = map(self._shown, page)
        return page

    def count(self, scope: Scope, request: reads.Count) -> int:
        return self._engine.count(scope, request.but(filter=self._readable(scope.space).narrow(request.filter)))

    def history(self, scope: Scope, request: reads.History) -> HistoryPage:
        if self._readable(scope.space).is_whole:
            return self._engine.history(scope, request)
        # A cursor after unreadable events would tell that they exist.
        every = self._engine.history(scope, request.but(limit=None)).events
        return request.page_of(self._readable_events(scope, every))

    def get_versions(self, scope: Scope, request: reads.GetVersions) -> list[Memory]:
        return list(filter(None, map(self._if_readable, self._engine.get_versions(scope, request))))

    def get_session_changes(self, scope: Scope, request: reads.GetSessionChanges) -> reads.SessionChanges:
        readable, log = self._readable(scope.space), cast(Any, self._engine.log)
        seen = log if readable.is_whole else cast(Any, NarrowedTransaction(log, scope.space, readable, readable))
        found = self._engine.get_session_changes(scope, request, seen)
        return found._replace(changed=found.changed and list(map(self._shown, found.changed)))

    def diff(self, scope: Scope, request: reads.Diff) -> list[Change]:
        found = self._engine.diff(scope, request)
        changes = (Change(self._if_readable(change.before), self._if_readable(change.after)) for change in found)
        return [change for change in changes if change.before or change.after]

    def get_heads(self, scope: Scope, request: events.GetHeads) -> dict[str, Moment]:
        for space in request.spaces:
            self._need(space, "read")
        return self._engine.get_heads(scope, request)

    def list_events(self, scope: Scope, request: events.ListEvents) -> EventPage:
        page = self._engine.list_events(scope, request)
        return page._replace(events=self._readable_events(scope, page.events))

    def import_events(self, scope: Scope, request: events.ImportEvents) -> int:
        if not self._token.runs_the_store:
            raise PermissionDenied("An export names its own actors and times, so importing one needs '*:admin'.")
        added = self._engine.import_events(scope, request, self._quota_of(scope.space, ()))
        self._on_change(scope.space)
        return added

    def record_read(self, scope: Scope, request: events.RecordRead) -> None:
        for space in {version.space for version in request.shown}:
            self._need(space, "read")
        if self._token.subject:  # as in its writes, so that a trace can join the two
            request = request.but(agent_id=signed_name(self._token.subject, request.agent_id))
        self._engine.record_read(scope, request)

    def list_reads(self, scope: Scope, request: events.ListReads) -> list[Reading]:
        self._need(scope.space, "read", whole=True)
        return list(map(self._without_other_spaces, self._engine.list_reads(scope, request)))

    def erase(self, scope: Scope, request: erasures.Erase) -> ErasureReceipt:
        space, filter = scope.space, request.filter
        erasable = self._need(space, "erase", whole=request.is_everything)
        if request.user:
            self._need_user(space)
        if filter and not (len(filter.spec) == 1 and isinstance(filter.spec.get("context.session_id"), str)):
            # Whether a filter matches tells what is stored.
            filter = self._need(space, "read").narrow(filter)
        request = request.but(filter=erasable.narrow(filter))
        if erasable.is_whole:
            return self._without_addresses(space, self._engine.erase(scope, request))
        # What was derived from an erased memory goes too, in any agent or session, but the receipt does not name it.
        found = self._engine.erase(scope, request.but(dry_run=True), erasable.kinds)
        own = {id for id in (*found.ids, *found.trimmed) if any(map(erasable.covers, self._trail(space, id)))}
        receipt = found if request.dry_run else self._engine.erase(scope, request, erasable.kinds)
        ids, trimmed = (tuple(id for id in ids if id in own) for ids in (receipt.ids, receipt.trimmed))
        return self._without_addresses(space, replace(receipt, ids=ids, trimmed=trimmed))

    def redact(self, scope: Scope, request: erasures.Redact) -> ErasureReceipt:
        for right in request.operation.rights:  # reading too: whether a phrase is found tells what is stored
            self._need(scope.space, right, whole=True)
        return self._without_addresses(scope.space, self._engine.redact(scope, request))

    def get_holdings(self, scope: Scope, request: erasures.GetHoldings) -> Holdings:
        self._need_user(scope.space)
        return self._engine.get_holdings(scope, request)

    def list_spaces(self, scope: Scope, request: upkeep.ListSpaces) -> SpacePage:
        return request.page_of(filter(self._readable, self._engine.list_spaces(scope, request.but(limit=None)).spaces))

    def list_schemas(self, scope: Scope, request: upkeep.ListSchemas) -> dict[str, dict[str, Any]]:
        self._need_anywhere("read", "write")
        is_own = scope.space and (self._readable(scope.space) or self._token.reach(scope.space, "write"))
        return self._engine.list_schemas(scope if is_own else Scope(), request)

    def register_schema(self, scope: Scope, request: upkeep.RegisterSchema) -> int:
        if self._token.runs_the_store:
            return self._engine.register_schema(scope, request)
        self._need_anywhere("write")
        shared = request.name in self._engine.run(Scope(), upkeep.ListSchemas())
        home = self._signed(SHARED if shared else Scope(self._home_of_schemas(scope.space)))
        may_change = not shared and self._need(home.space, "write").is_whole
        quota = None if shared else self._quota_of(home.space, ())
        revision = self._engine.register_schema(scope, request.but(replace=request.replace and may_change), home, quota)
        stored = self._engine.run(home, upkeep.ListSchemas())[request.name]
        if request.replace and to_canonical_json(stored) != to_canonical_json(request.definition):
            needs = "every space, so changing it needs '*:admin'" if shared else "more than the token may write"
            raise PermissionDenied(f"This schema binds {needs}. Use another name.")
        return revision

    def reindex(self, scope: Scope, request: upkeep.Reindex) -> int:
        self._need(scope.space, "admin" if request.rebuild else "read", whole=True)
        return self._engine.reindex(scope, request)

    def get_health(self, scope: Scope, request: upkeep.GetHealth) -> Health:
        if self._token.runs_the_store:
            return self._engine.get_health(scope, request)
        # Only the operator is told addresses and sizes. "$none" stands for a space that has no events.
        is_own = scope.space and self._readable(scope.space).is_whole
        health = self._engine.get_health(scope if is_own else Scope("$none"), request)
        for name in ("log", "backend", "embedder"):
            ok = health[name]["ok"]
            health[name] = PartHealth(name=name, ok=ok, detail="working" if ok else "Ask the server's operator.")
        return health

    def _need(self, space: str, right: str, *, whole: bool = False) -> Reach:
        reach = self._token.reach(space, right)
        if not reach:
            raise PermissionDenied(
                f"The token has no {right} right in the space {space!r}. "
                "Choose another space, or ask for a token that has."
            )
        if whole and not reach.is_whole:
            raise PermissionDenied(
                f"This needs the {right} right on all of the space {space!r}, and the token is narrowed to part of it."
            )
        return reach

    def _readable(self, space: str) -> Reach:
        return self._token.reach(space, "read")

    def _visible(self, scope: Scope) -> Visible:
        return {space: self._readable(space).as_filter() for space in scope.read_spaces}

    def _owns_user(self, space: str) -> bool:
        return self._token.administers(Grant.for_user(space, ["admin"]))

    def _need_user(self, space: str) -> None:
        if not self._owns_user(space):
            raise PermissionDenied(_NOT_THE_USERS.format(space, f"{space}/*"))

    def _need_anywhere(self, *rights: str) -> None:
        if not any(grant.has(right) for grant in self._token.grants for right in rights):
            raise PermissionDenied(f"The token has no {' or '.join(rights)} right in any space. Ask for one that has.")

    def _home_of_schemas(self, space: str) -> str:
        """A token that writes in one space alone, or for one user, need not name it."""
        writing = [grant for grant in self._token.grants if grant.has("write")]
        if not (space and self._token.reach(space, "write")):
            for name in filter(None, (grant.only_space for grant in writing)):
                if {grant.space for grant in writing} <= {grant.space for grant in Grant.for_user(name, ["write"])}:
                    return name
        if space:
            return space
        raise InvalidInput("A tenant's schema binds one space. Name it: store.space('alice').register_schema(...).")

    def _signed(self, scope: Scope) -> Scope:
        return scope._replace(stamp=scope.stamp._replace(subject=self._token.subject))

    def _if_readable(self, memory: Memory | None) -> Memory | None:
        return self._shown(memory) if memory and self._readable(memory.space).covers(memory) else None

    def _shown(self, item: Item) -> Item:
        """Without the sources that the token cannot read."""
        if not item.derived_from or (readable := self._readable(item.space)).is_whole:
            return item
        log, sources = self._engine.log, []
        for source in item.derived_from:
            latest = find_latest(log, item.space, source.id)
            if latest and readable.covers(last_version(log, item.space, latest)):
                sources.append(source)
        return cast(Item, replace(cast(Memory, item), derived_from=tuple(sources)))

    def _shown_block(self, block: PromptBlock) -> PromptBlock:
        block.memories = list(map(self._shown, block.memories))
        return block

    def _readable_events(self, scope: Scope, events: list[Event]) -> list[Event]:
        log, space, readable = self._engine.log, scope.space, self._readable(scope.space)
        if readable.is_whole:
            return events
        records = log.fetch(space, [event.position for event in events])
        pairs = zip(events, records, strict=True)
        return [self._shown(event) for event, record in pairs if readable.covers(version_behind(log, space, record))]

    def _without_other_spaces(self, reading: Reading) -> Reading:
        if reading.origin_space and not self._readable(reading.origin_space).is_whole:
            reading = replace(reading, origin_space=None, origin_id=None)
        return replace(reading, shown=tuple(v for v in reading.shown if self._readable(v.space).is_whole))

    def _without_addresses(self, space: str, receipt: ErasureReceipt) -> ErasureReceipt:
        """Only the operator is told of hosts, files and other spaces, here as in `health` and in errors."""
        # Whoever empties a space with a token knows that tokens reach it.
        pending = [residue for residue in receipt.pending if residue.kind != "tokens"]
        if not self._token.runs_the_store:
            pending = [Residue(self._for_tenant(space, residue), residue.kind) for residue in pending]
        return replace(receipt, pending=tuple(dict.fromkeys(pending)))

    def _for_tenant(self, space: str, residue: Residue) -> str:
        if residue.kind == "checkpoints":
            return residue if self._readable(space).is_whole else _IN_CHECKPOINTS
        if residue.kind == "workspaces":
            may_erase = all(map(self._token.holds, Grant.for_user(space, ["erase"])))
            return residue if self._owns_user(space) else _OWN_BELOW if may_erase else _BELOW
        if residue.kind in ("derived", "names", "consents", "compacted"):
            return residue
        is_in_log = residue.reason and residue.place == self.location
        return f"The server's log: {residue.reason}" if is_in_log else _ELSEWHERE

    def _trail(self, space: str, id: str) -> list[Record]:
        latest = find_latest(self._engine.log, space, id)
        return self._engine.log.trail(space, latest.created) if latest else []
