"""An erasure or a redaction from start to end: the log, then each place that may hold a copy."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ...log import Log, Transaction
from ...model.checks import SYSTEM_SPACE
from ...model.phrases import Phrase
from ...model.records import Record
from ...model.results import ErasureReceipt, Holdings, Residue, ResidueKind
from ...recall.searcher import Searcher
from ...requests.base import Stamp
from ...requests.erasures import Erase
from ...requests.writes import Put
from .. import read_audit
from ..appender import Appender, find_latest
from ..writer import Writer
from . import redaction, users
from .checkpoints import checkpointed_copies
from .plan import Plan, erase, matching
from .publications import published_copies


@dataclass(frozen=True)
class Eraser:
    log: Log
    searcher: Searcher
    now: Callable[[], int]
    stamp: Stamp

    def erase(self, space: str, erasure: Erase, kinds: frozenset[str] | None = None) -> ErasureReceipt:
        if erasure.user:
            return self._erase_user(space, erasure.dry_run)
        receipt = self._erase(space, erasure, kinds)
        left = self.holdings(space).left_over("erase") if erasure.is_everything else []
        return ErasureReceipt.of([receipt], left)

    def redact(self, space: str, phrase: Phrase, dry_run: bool) -> ErasureReceipt:
        seen, found = self.log.head(space).position, redaction.Findings(space, phrase)
        found.look(self.log, 0, seen)
        if dry_run:
            return ErasureReceipt(tuple(found.memories.values()), tuple(found.pending()), dry_run=True)

        def work(log: Transaction) -> tuple[list[str], list[Residue]]:
            appender = self.appender(log, space)
            found.look(log, seen, appender.position)
            return redaction.redact(appender, phrase, found.memories), read_audit.redact(log, space, phrase)

        ids, pending = self.log.transact(space, work)
        pending += found.pending() + self.copies(space, ids)
        return ErasureReceipt(tuple(ids), tuple(dict.fromkeys(pending)))

    def appender(self, log: Transaction, space: str) -> Appender:
        return Appender(log, space, self.now(), self.stamp)

    def holdings(self, user: str) -> Holdings:
        return users.holdings(self.log, user, self.log.spaces(f"{user}/"), self.now())

    def copies(self, space: str, ids: Sequence[str]) -> list[Residue]:
        """Clears what it can. Also given no ids: that finishes an erasure that was interrupted or incomplete."""
        return [
            *_as("log", self.log.scrub(space)),
            *_as("backend", self.searcher.erase(space, ids)),
            *_as("publication", published_copies(self.log, space)),
        ]

    def _erase(self, space: str, erasure: Erase, kinds: frozenset[str] | None = None) -> ErasureReceipt:
        # The long look through the log comes before the lock, and only what was written meanwhile under it.
        seen = self.log.head(space).position
        matched = matching(self.log, space, erasure, 0, seen)
        if erasure.dry_run:
            plan = Plan(self.log, space, erasure, matched, kinds)
            return ErasureReceipt(tuple(plan.whole), tuple(plan.pending), True, tuple(plan.trimmed))
        places = []
        if self.log.reads(space, None, None, "", 1):
            # Before the commit too, which removes the only pointers to those records.
            going = Plan(self.log, space, erasure, matched, kinds).ids
            places = read_audit.drop_origins(self.log, read_audit.origins(self.log, space, going))

        def work(log: Transaction) -> tuple[Plan, set[tuple[str, str]], list[Record]]:
            appender = self.appender(log, space)
            late = matching(log, space, erasure, seen, appender.position) if appender.position > seen else {}
            plan = Plan(log, space, erasure, matched | late, kinds)
            return plan, read_audit.origins(log, space, plan.ids), erase(appender, erasure, plan)

        plan, late_origins, events = self.log.transact(space, work)
        places += read_audit.drop_origins(self.log, late_origins)
        if erasure.is_everything:
            read_audit.drop(self.log, space, None)  # those that showed only other spaces' memories
        pending = _as("log", places) + self.copies(space, plan.ids) + plan.pending
        pending += _as("checkpoints", checkpointed_copies(self.log, space, erasure, events))
        return ErasureReceipt(tuple(plan.whole), tuple(dict.fromkeys(pending)), False, tuple(plan.trimmed))

    def _erase_user(self, user: str, dry_run: bool) -> ErasureReceipt:
        # Access goes first, so that no token of theirs writes meanwhile.
        pending = [] if dry_run else self._end_access(user)
        spaces = dict.fromkeys([user, *self.log.spaces(f"{user}/"), *self.holdings(user).workspaces])
        everything = Erase(everything=True, dry_run=dry_run)
        return ErasureReceipt.of([self._erase(space, everything) for space in spaces], pending)

    def _end_access(self, user: str) -> list[Residue]:
        """A token that also reaches other spaces stays, without the grants on the user's."""

        def work(log: Transaction) -> None:
            appender, going = self.appender(log, SYSTEM_SPACE), {}
            for id, record in users.access_records(log, user).items():
                value, latest = record.content()["value"], find_latest(log, SYSTEM_SPACE, id)
                others = [grant for grant in value.get("grants", ()) if not users.is_their_grant(user, grant)]
                assert latest is not None
                if not others:
                    going[id] = latest.position
                elif others != value["grants"] and latest.is_live(appender.now):
                    Writer(appender).run([Put(id=id, value=value | {"grants": others})], None)
            everything = Erase(everything=True)
            erase(appender, everything, Plan(log, SYSTEM_SPACE, everything, going))

        self.log.transact(SYSTEM_SPACE, work)
        return _as("log", self.log.scrub(SYSTEM_SPACE))


def _as(kind: ResidueKind, places: Iterable[str]) -> list[Residue]:
    return [place if isinstance(place, Residue) else Residue(place, kind) for place in places]
