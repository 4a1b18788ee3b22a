"""An erasure or a redaction from start to end: the log, then each projection."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from ...log import Log, Transaction
from ...model.checks import SYSTEM_SPACE
from ...model.errors import StoreUnavailable
from ...model.phrases import Phrase
from ...model.results import ErasureReceipt, Residue
from ...projections.base import Erasure, Projection
from ...requests.base import Stamp
from ...requests.erasures import Erase
from ...requests.writes import Put
from .. import read_audit
from ..appender import Appender, find_latest
from ..writer import Writer
from . import redaction, users
from .matching import undecided
from .pace import Pace
from .plan import Plan, carry_out
from .removal import Removal, was_interrupted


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
        left: list[Residue] = []
        if request.is_everything:
            with self._noting_failure(left, "Workspaces, tokens and consents could not be looked for."):
                left += users.holdings(self.log, space, self.now()).left_over("erase")
        return ErasureReceipt.of([receipt], left)

    def redact(self, space: str, phrase: Phrase, dry_run: bool) -> ErasureReceipt:
        seen, found = self.log.head(space).position, redaction.Findings(space, phrase)
        found.look(self.log, 0, seen)
        if dry_run:
            return ErasureReceipt(tuple(found.memories.values()), tuple(found.pending()), dry_run=True)

        queue, ids = list(found.memories), dict[str, None]()
        pace, pending = Pace(self.log, space, len(queue)), None

        def work(log: Transaction, size: int, least: int) -> tuple[list[str], list[Residue] | None, int, int]:
            appender = self.appender(log, space)
            size += least  # so that it comes to an end however fast others write
            late = found.look(log, seen, appender.position)
            changed = redaction.redact(appender, phrase, dict.fromkeys([*queue[:size], *late]))
            left = read_audit.redact(log, space, phrase) if size >= len(queue) else None
            return changed, left, size, appender.position

        with _saying_how_far(ids):
            while pending is None:
                head = self.log.head(space).position
                queue += found.look(self.log, seen, head)
                seen, before = head, seen
                changed, pending, taken, seen = pace.step(partial(work, least=2 * (head - before)))
                ids |= dict.fromkeys(changed)
                del queue[:taken]
        pending += found.pending() + self.clear(Erasure(space, list(ids)))
        return ErasureReceipt(tuple(ids), tuple(dict.fromkeys(pending)))

    def appender(self, log: Transaction, space: str) -> Appender:
        return Appender(log, space, self.now(), self.stamp)

    def clear(self, erasure: Erasure) -> list[Residue]:
        """Removes the copies that outlive the commit, and returns those that may remain."""
        pending = _log_residues(self.log.scrub(erasure.space))
        for projection in self.projections:
            with self._noting_failure(pending, "Copies made from the log could not all be removed."):
                pending += projection.erase(erasure)
        return pending

    @contextmanager
    def _noting_failure(self, pending: list[Residue], what: str) -> Iterator[None]:
        """For a step after the commit, which may need a part of the log that is down. The receipt is still owed."""
        try:
            yield
        except StoreUnavailable as error:
            pending.append(Residue(f"{what} {error} Then erase again.", "log", self.log.name, f"{what} Erase again."))

    def _erase(self, space: str, request: Erase, kinds: frozenset[str] | None = None) -> ErasureReceipt:
        removal = Removal(self.log, space, request, kinds, self.projections, self.appender)
        if request.dry_run:
            plan = removal.plan()
            left = undecided(self.log, space, (each for id, each in removal.unsure.items() if id not in plan.whole))
            return ErasureReceipt(tuple(plan.whole), (*plan.pending, *left), True, tuple(plan.trimmed))
        with _saying_how_far(removal.whole):
            removal.run()
        pending: list[Residue] = []
        if request.is_everything:
            with self._noting_failure(pending, "Some read records could not be removed."):
                read_audit.drop(self.log, space, None)  # those that showed only other spaces' memories
        erasure = Erasure(space, [*removal.whole, *removal.trimmed], request, removal.events)
        pending += self.clear(erasure) + _log_residues(removal.pending)
        with self._noting_failure(pending, "What is left could not be looked for."):
            pending += undecided(self.log, space, removal.unsure.values())
            if removal.events and was_interrupted(self.log, space):
                retry = Erasure(space, [], request.but(ids=None))
                pending += (residue for projection in self.projections for residue in projection.erase(retry))
        return ErasureReceipt(tuple(removal.whole), tuple(dict.fromkeys(pending)), False, tuple(removal.trimmed))

    def _erase_user(self, user: str, dry_run: bool) -> ErasureReceipt:
        self.log.spaces(f"{user}/")  # if a part of the log is down, this fails before anything has changed
        # Access goes first, so that no token of theirs writes meanwhile.
        pending = [] if dry_run else self._end_access(user)
        workspaces = users.holdings(self.log, user, self.now()).workspaces
        spaces = dict.fromkeys([user, *self.log.spaces(f"{user}/"), *workspaces])
        everything = Erase(everything=True, dry_run=dry_run)
        receipts, gone = list[ErasureReceipt](), list[str]()
        with _saying_how_far(gone):
            for space in spaces:
                receipts.append(self._erase(space, everything))
                gone += () if dry_run else receipts[-1].ids
        return ErasureReceipt.of(receipts, pending)

    def _end_access(self, user: str) -> list[Residue]:
        """A token that also reaches other spaces stays, without the grants on the user's."""
        seen = self.log.head(SYSTEM_SPACE).position
        earlier = users.access_records(self.log, user, 0, seen, {})  # before the lock

        def work(log: Transaction) -> None:
            appender, going = self.appender(log, SYSTEM_SPACE), {}
            for id, record in users.access_records(log, user, seen, appender.position, earlier).items():
                value, latest = record.content()["value"], find_latest(log, SYSTEM_SPACE, id)
                others = [grant for grant in value.get("grants", ()) if not users.is_their_grant(user, grant)]
                assert latest is not None
                if not others:
                    going[id] = latest.position
                elif others != value["grants"] and latest.is_live(appender.now):
                    Writer(appender).run([Put(id=id, value=value | {"grants": others})], None)
            carry_out(appender, Plan(log, SYSTEM_SPACE, Erase(everything=True), going), {})

        self.log.transact(SYSTEM_SPACE, work)
        return _log_residues(self.log.scrub(SYSTEM_SPACE))


@contextmanager
def _saying_how_far(done: Sized) -> Iterator[None]:
    try:
        yield
    except StoreUnavailable as error:
        if done:
            error.args = (f"It stopped after {len(done):,} memories, at a commit that failed. {error} Then repeat it.",)
        raise


def _log_residues(places: Iterable[str]) -> list[Residue]:
    """A log may report plain sentences."""
    return [place if isinstance(place, Residue) else Residue(place, "log") for place in places]
