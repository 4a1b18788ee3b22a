"""Repeats in a restored store the erasures, redactions and revocations of the store that it replaces."""

from ...log import Log, Scan, Transaction
from ...log.pages import read_between, scan_all
from ...log.protocol import redactions
from ...model.checks import SYSTEM_SPACE
from ...model.names import DEMANDS, TOKENS
from ...model.records import Record
from ...model.results import ErasureReceipt, Residue
from ...model.times import Moment
from ...projections.base import Erasure
from ...requests.erasures import Erase
from ...requests.writes import Delete, Put, Write
from .. import read_audit
from ..appender import Appender, find_latest
from ..writer import Writer
from .compaction import horizon_of
from .eraser import Eraser
from .rewrites import rewrite_and_log

_UNSEEN = (
    "The backup has old versions in the space {0!r} that a compaction dropped from the replaced store, so its "
    "redactions say nothing of them. Redact the same phrases again."
)


def repeat_erasures(replaced: Log, eraser: Eraser) -> tuple[ErasureReceipt, int]:
    """Returns the receipt of the erasures, and how many memories were redacted."""
    receipts, redacted = [], 0
    for space in sorted(eraser.log.spaces(""), key=SYSTEM_SPACE.__eq__):
        erased, rewritten = _differences(replaced, eraser.log, space)
        changed = [id for id, records in rewritten.items() if _rewrite(eraser, space, id, records)]
        has_lost_reads = _repeat_in_reads(replaced, eraser.log, space)
        if erased:
            # Each derived memory that went with them is listed itself, and one that was spared must be again.
            receipts.append(eraser.erase(space, Erase.unchecked(ids=erased, keep_derived=True)))
        if changed or has_lost_reads:
            receipts.append(ErasureReceipt((), tuple(eraser.clear(Erasure(space, changed)))))
        if redactions(replaced, space) and _is_thinner(replaced, eraser.log, space):
            receipts.append(ErasureReceipt((), (Residue(_UNSEEN.format(space), "compacted"),)))
        redacted += len(changed)
    eraser.log.transact(SYSTEM_SPACE, lambda log: _repeat_revocations(replaced, eraser.appender(log, SYSTEM_SPACE)))
    return ErasureReceipt.of(receipts), redacted


def _is_thinner(replaced: Log, restored: Log, space: str) -> bool:
    theirs, ours = (horizon_of(log, space, log.head(space)) for log in (replaced, restored))
    return theirs is not None and theirs != ours


def _differences(replaced: Log, restored: Log, space: str) -> tuple[list[str], dict[str, list[Record]]]:
    """The memories to erase, and for others the records to put in the place of the restored ones."""
    erased, rewritten = [], dict[str, list[Record]]()
    events = read_between(replaced, space, 0, replaced.head(space).last_erasure)
    for id in dict.fromkeys(event.id for event in events if event.changes_the_past):
        latest = find_latest(restored, space, id)
        if latest is None or latest.erased:
            continue
        theirs = {record[:4]: record for record in replaced.trail(space, latest.created)}
        trail = restored.trail(space, latest.created)
        pairs = [(ours, theirs[ours[:4]]) for ours in trail if ours[:4] in theirs and not ours.erased]
        # The restored store may need a version that the other has dropped since.
        pairs = [(old, old._replace(key=new.key) if new.is_dropped > old.is_dropped else new) for old, new in pairs]
        if all(new.erased for _, new in pairs):
            erased.append(id)
        elif changed := [new for old, new in pairs if (old.key, old.content()) != (new.key, new.content())]:
            rewritten[id] = changed
    return erased, rewritten


def _rewrite(eraser: Eraser, space: str, id: str, changed: list[Record]) -> bool:
    def work(log: Transaction) -> bool:
        latest = find_latest(log, space, id)
        if latest is None or latest.erased:
            return False
        rewrite_and_log(eraser.appender(log, space), log.trail(space, latest.created), changed)
        return True

    return eraser.log.transact(space, work)


def _repeat_in_reads(replaced: Log, restored: Log, space: str) -> bool:
    """Queries are redacted alike. Where there was an erasure, the records that are gone go again."""
    theirs = list(read_audit.all_reads(replaced, space))
    known = {reading.id for reading in theirs}
    ours = read_audit.all_reads(restored, space) if replaced.head(space).last_erasure else ()
    dropped = [reading.id for reading in ours if reading.id not in known]
    if dropped:
        restored.drop_reads(space, dropped)
    return bool(read_audit.repeat_redactions(restored, space, theirs) or dropped)


def _repeat_revocations(replaced: Log, to: Appender) -> None:
    """Else a restore would bring back a token that was revoked, or a consent that was withdrawn."""
    writes = list[Write]()
    for ours in scan_all(to.log, SYSTEM_SPACE, Scan(Moment(to.position, to.now), agent_ids=[TOKENS, DEMANDS])):
        theirs = find_latest(replaced, SYSTEM_SPACE, ours.id)
        if theirs and theirs.operation == "delete":
            writes.append(Delete(id=ours.id))
        elif theirs and theirs.operation == "put" and theirs.version > ours.version:
            value = theirs.content()["value"]
            writes += [Put(id=ours.id, value=value)] if value != ours.content()["value"] else []
    Writer(to).run(writes, None)
