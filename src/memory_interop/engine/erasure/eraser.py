"""An erasure or a redaction from start to end: the log, then each projection."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ...log import Log, Transaction
from ...model.checks import SYSTEM_SPACE
from ...model.phrases import Phrase
from ...model.records import Record
from ...model.results import ErasureReceipt, Residue
from ...projections.base import Erasure, Projection
from ...requests.base import Stamp
from ...requests.erasures import Erase
from ...requests.writes import Put
from .. import read_audit
from ..appender import Appender, find_latest
from ..writer import Writer
from . import redaction, users
from .plan import Plan, carry_out, matching


@dataclass(frozen=True)
class Eraser:
    log: Log
    projections: Sequence[Projection]
    now: Callable[[], int]
    stamp: Stamp

    def erase(self, space: str, request: Erase, kinds: frozenset[str] | None = None) -> ErasureReceipt:
        if request.user:
            return self._erase_user(space, request.dry_run)
        receipt = self._erase(space, request, kinds)
        left = users.holdings(self.log, space, self.now()).left_over("erase") if request.is_everything else []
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
        pending += found.pending() + self.clear(Erasure(space, ids))
        return ErasureReceipt(tuple(ids), tuple(dict.fromkeys(pending)))

    def appender(self, log: Transaction, space: str) -> Appender:
        return Appender(log, space, self.now(), self.stamp)

    def clear(self, erasure: Erasure) -> list[Residue]:
        """Removes the copies that outlive the commit, and returns those that may remain."""
        in_log = _log_residues(self.log.scrub(erasure.space))
        return in_log + [residue for projection in self.projections for residue in projection.erase(erasure)]

    def _erase(self, space: str, request: Erase, kinds: frozenset[str] | None = None) -> ErasureReceipt:
        # Scan the log before taking the lock. Under the lock, scan only what was written meanwhile.
        seen = self.log.head(space).position
        matched = matching(self.log, space, request, 0, seen)
        if request.dry_run:
            plan = Plan(self.log, space, request, matched, kinds)
            return ErasureReceipt(tuple(plan.whole), tuple(plan.pending), True, tuple(plan.trimmed))
        places = []
        if self.log.reads(space, None, None, "", 1):
            # Before the commit too, which removes the only pointers to those records.
            going = Plan(self.log, space, request, matched, kinds).ids
            places = read_audit.drop_origins(self.log, read_audit.origins(self.log, space, going))

        with_copies = () if request.is_everything else self.projections  # a whole space includes its copies

        def work(log: Transaction) -> tuple[Plan, set[tuple[str, str]], list[Record]]:
            appender = self.appender(log, space)
            late = matching(log, space, request, seen, appender.position) if appender.position > seen else {}
            plan = Plan(log, space, request, matched | late, kinds)
            return plan, read_audit.origins(log, space, plan.ids), carry_out(appender, plan, with_copies)

        plan, late_origins, events = self.log.transact(space, work)
        places += read_audit.drop_origins(self.log, late_origins)
        if request.is_everything:
            read_audit.drop(self.log, space, None)  # those that showed only other spaces' memories
        pending = _log_residues(places) + self.clear(Erasure(space, plan.ids, request, events)) + plan.pending
        return ErasureReceipt(tuple(plan.whole), tuple(dict.fromkeys(pending)), False, tuple(plan.trimmed))

    def _erase_user(self, user: str, dry_run: bool) -> ErasureReceipt:
        # Access goes first, so that no token of theirs writes meanwhile.
        pending = [] if dry_run else self._end_access(user)
        workspaces = users.holdings(self.log, user, self.now()).workspaces
        spaces = dict.fromkeys([user, *self.log.spaces(f"{user}/"), *workspaces])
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
            carry_out(appender, Plan(log, SYSTEM_SPACE, Erase(everything=True), going))

        self.log.transact(SYSTEM_SPACE, work)
        return _log_residues(self.log.scrub(SYSTEM_SPACE))


def _log_residues(places: Iterable[str]) -> list[Residue]:
    """A log may report plain sentences."""
    return [place if isinstance(place, Residue) else Residue(place, "log") for place in places]
