"""Takes what an erasure covers out of the log, in as many commits as keep the lock short.

Each commit is a whole erasure of some of the memories: under the lock, it finds and takes all that was derived from
them. So whatever a kill leaves can still be found by the same request. The order only keeps the commits small.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple, cast

from ...log import Log, LogReader, Transaction
from ...log.pages import read_between
from ...model.records import Record, created_position, make_mark
from ...projections.base import Projection
from ...requests.erasures import Erase
from .. import read_audit
from ..appender import Appender
from ..sessions import resend_marks
from .matching import matching
from .pace import AT_ONCE, Pace
from .plan import Plan, carry_out, copies_of, erase_copies

# The marks of the first and the last event of an erasure that takes several commits.
_BEGUN, _ENDED = "erasure begun", "erasure ended"
_READS_PER_COMMIT = 256


def was_interrupted(log: LogReader, space: str) -> bool:
    """Whether an erasure stopped between its commits, so that no receipt has told of the first ones."""
    secret = log.head(space).secret
    begun = log.marked(space, make_mark(secret, _BEGUN))
    return bool(begun) and len(begun) > len(log.marked(space, make_mark(secret, _ENDED)))


class _Step(NamedTuple):
    plan: Plan
    events: list[Record]
    origins: set[tuple[str, str]]
    late: dict[str, int]  # what has come to match
    taken: int  # from the end of the queue
    others: int  # how many events others wrote since the last step
    position: int


class Removal:
    """One run. What is written to the space before its last commit is covered like all that was there before."""

    def __init__(
        self,
        log: Log,
        space: str,
        request: Erase,
        kinds: frozenset[str] | None,
        projections: Sequence[Projection],
        appender: Callable[[Transaction, str], Appender],
    ) -> None:
        self._log, self._space, self._request, self._kinds, self._appender = log, space, request, kinds, appender
        self._projections = () if request.is_everything else projections  # a whole space includes its copies
        self._seen = log.head(space).position
        self.unsure: dict[str, Record] = {}
        self._matched = matching(log, space, request, 0, self._seen, self.unsure)
        self._queue: list[str] = []  # taken from the end
        self._foreseen: Plan | None = None
        self._resends: dict[str, bytes] = {}
        self._is_quiet = False  # all copies have gone already, and no one has written since
        self._others = 0
        self.whole: dict[str, None] = {}
        self.trimmed: dict[str, None] = {}
        self.events: list[Record] = []
        self.pending: list[str] = []

    def plan(self) -> Plan:
        """All that would go, found without the lock."""
        return Plan(self._log, self._space, self._request, self._matched, self._kinds)

    def run(self) -> None:
        is_all = self._request.is_everything and len(self._matched) > AT_ONCE
        plan = None if is_all else self.plan()
        going = list(self._matched) if plan is None else plan.ids
        # Before the commits too, which remove the only pointers to those records.
        self._drop_origins(read_audit.origins(self._log, self._space, going))
        if is_large := len(going) > AT_ONCE:
            self._prepare(plan, going)
        else:
            self._queue = list(reversed(self._matched))
        pace = Pace(self._log, self._space, len(going))
        while self._queue or not pace.steps:
            self._catch_up()
            self._note(pace.step(lambda log, size: self._step(log, size if is_large else len(self._queue), is_large)))

    def _prepare(self, plan: Plan | None, going: list[str]) -> None:
        """Does without the lock what would cost each commit as much as it costs the whole. No `plan` is everything."""
        log, space = self._log, self._space
        if plan is None:
            read_audit.drop(log, space, None)
        doomed = plan.whole.values() if plan else read_between(log, space, 0, self._seen)
        reader = self._appender(cast(Transaction, log), space)  # it appends nothing
        self._resends = dict.fromkeys(going, b"") | resend_marks(reader, (each for each in doomed if not each.erased))
        # Sources go last. Among equals the newest goes first, since little can have been derived from it.
        # A whole space is listed oldest first already, and sorting it would hold the GIL for too long.
        self._queue = sorted(going, key=lambda id: (id not in self._matched, created_position(id))) if plan else going
        self._foreseen, self._is_quiet = plan, True
        self.pending += plan.pending if plan else ()
        copies = copies_of(log, space, plan, self._projections) if plan else []
        pace = Pace(log, space, len(copies))

        def erase_some(transaction: Transaction, size: int) -> int:
            erase_copies(self._appender(transaction, space), copies[-size:])  # a copy is listed before its parts
            return size

        while copies:
            del copies[-pace.step(erase_some) :]

    def _catch_up(self) -> None:
        """Without the lock, so that little is left to read under it."""
        head = self._log.head(self._space).position
        late, others = self._since(self._log, head)
        self._matched |= late
        self._queue += late
        self._is_quiet &= not others
        self._seen, self._others = head, others

    def _since(self, log: LogReader, head: int) -> tuple[dict[str, int], int]:
        """What has come to match, and how many versions were written."""
        puts = sum(record.operation == "put" for record in read_between(log, self._space, self._seen, head))
        return matching(log, self._space, self._request, self._seen, head) if puts else {}, puts

    def _step(self, log: Transaction, size: int, is_large: bool) -> _Step:
        appender = self._appender(log, self._space)
        late, others = self._since(log, appender.position)
        # It takes more than others add, so it comes to an end however fast they write.
        taken = min(len(self._queue), size + 2 * self._others)
        ids = [*reversed(self._queue[len(self._queue) - taken :]), *late]
        self._matched |= late  # true whether or not this commits
        plan = Plan(log, self._space, self._request, self._matched, self._kinds, ids, self._foreseen)
        origins = read_audit.origins(log, self._space, plan.ids)
        if others or not self._is_quiet:
            erase_copies(appender, copies_of(log, self._space, plan, self._projections))
        unforeseen = (record for id, record in plan.whole.items() if id not in self._resends)
        marks = {id: self._resends.get(id, b"") for id in plan.whole} | resend_marks(appender, unforeseen)
        if is_large and self._projections and (first := next(iter(plan.whole), None)):
            marks[first] += b"" if self.events else appender.mark(_BEGUN)
            rest = islice(self._queue, len(self._queue) - taken)
            marks[first] += appender.mark(_ENDED) if all(id in self.whole or id in plan.whole for id in rest) else b""
        events = carry_out(appender, plan, marks, self._projections)
        return _Step(plan, events, origins, late, taken, others, appender.position)

    def _note(self, step: _Step) -> None:
        del self._queue[len(self._queue) - step.taken :]
        self._seen = step.position
        self._is_quiet &= not step.others
        self.whole |= dict.fromkeys(step.plan.whole)
        self.trimmed |= dict.fromkeys(step.plan.trimmed)
        for id in step.plan.whole:
            self.trimmed.pop(id, None)
        while self._queue and self._queue[-1] in self.whole:
            self._queue.pop()
        self.events += step.events if self._projections else ()
        self.pending += step.plan.pending
        self._drop_origins(step.origins)

    def _drop_origins(self, found: Iterable[tuple[str, str]]) -> None:
        ordered = sorted(found)
        for start in range(0, len(ordered), _READS_PER_COMMIT):
            self.pending += read_audit.drop_origins(self._log, ordered[start : start + _READS_PER_COMMIT])
