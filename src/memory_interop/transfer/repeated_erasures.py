"""Repeats in a restored store the erasures, redactions and revocations of the store that it replaces."""

from ..engine import read_audit
from ..engine.appender import Appender, find_latest
from ..engine.erasure.rewrites import rewrite_and_log
from ..engine.erasure.users import DEMANDS, TOKENS
from ..engine.listings import read_between
from ..engine.local import LocalEngine
from ..log import Transaction
from ..model.checks import SYSTEM_SPACE
from ..model.errors import InvalidInput
from ..model.reads import Erasure, Selection
from ..model.records import Record
from ..model.results import ErasureReceipt
from ..model.writes import Delete, Put, Stamp, Write
from ..store.pages import all_reads

_STAMP = Stamp(actor="$restore")


def check_replaced(replaced: LocalEngine, backup: LocalEngine, target: LocalEngine) -> None:
    """A store that is not the backup's origin knows of no erasure, and would pass for one that had none."""
    if (replaced.log.identity, replaced.log.name) == (target.log.identity, target.log.name):
        raise InvalidInput("The replaced store and the target are the same. Restore to an empty location.")
    firsts = ((each.log.fetch(space, [1]) for each in (backup, replaced)) for space in backup.log.spaces(""))
    shared = [bool(theirs) and ours[0].is_same_event(theirs[0]) for ours, theirs in firsts]
    if shared and not any(shared):
        raise InvalidInput(f"The backup was not taken from {replaced.log.name}. Nothing was restored. Check both.")


def has_begun(backup: LocalEngine, target: LocalEngine) -> bool:
    """Whether an earlier run finished the copy, and went on to repeat erasures."""
    heads = {space: backup.head(space) for space in backup.log.spaces("")}
    lasts = (backup.log.fetch(space, [head]) + target.log.fetch(space, [head]) for space, head in heads.items())
    if not all(len(pair) == 2 and pair[0].is_same_event(pair[1]) for pair in lasts):
        return False
    later = (read_between(target.log, space, head, target.head(space)) for space, head in heads.items())
    return {event.actor for events in later for event in events} == {_STAMP.actor}


def repeat_erasures(replaced: LocalEngine, restored: LocalEngine) -> tuple[ErasureReceipt, int]:
    """Returns the receipt of the erasures, and how many memories were redacted. Run again, it changes nothing."""
    receipts, redacted = [], 0
    for space in [*restored.spaces(""), SYSTEM_SPACE]:
        erased, rewritten = _differences(replaced, restored, space)
        changed = [id for id, records in rewritten.items() if _rewrite(restored, space, id, records)]
        has_lost_reads = _repeat_in_reads(replaced, restored, space)
        if erased:
            # Each derived memory that went with them is listed itself, and one that was spared must be again.
            receipts.append(restored.erase(space, Erasure(ids=tuple(erased), keep_derived=True), _STAMP))
        if changed or has_lost_reads:
            receipts.append(ErasureReceipt((), tuple(restored.eraser.copies(space, changed))))
        redacted += len(changed)
    _repeat_revocations(replaced, restored)
    return ErasureReceipt.of(receipts), redacted


def _differences(replaced: LocalEngine, restored: LocalEngine, space: str) -> tuple[list[str], dict[str, list[Record]]]:
    """The memories to erase, and for others the records to put in the place of the restored ones."""
    erased, rewritten = [], dict[str, list[Record]]()
    events = read_between(replaced.log, space, 0, replaced.log.head(space).last_erasure)
    for id in dict.fromkeys(event.id for event in events if event.changes_the_past):
        latest = find_latest(restored.log, space, id)
        if latest is None or latest.erased:
            continue
        theirs = {record[:4]: record for record in replaced.log.trail(space, latest.created)}
        trail = restored.log.trail(space, latest.created)
        pairs = [(ours, theirs[ours[:4]]) for ours in trail if ours[:4] in theirs and not ours.erased]
        if all(new.erased for _, new in pairs):
            erased.append(id)
        elif changed := [new for old, new in pairs if (old.key, old.content()) != (new.key, new.content())]:
            rewritten[id] = changed
    return erased, rewritten


def _rewrite(restored: LocalEngine, space: str, id: str, changed: list[Record]) -> bool:
    _, now = restored.position_at(space, None)

    def work(log: Transaction) -> bool:
        latest = find_latest(log, space, id)
        if latest is None or latest.erased:
            return False
        appender = Appender(log, space, now, _STAMP)
        rewrite_and_log(appender, log.trail(space, latest.created), changed)
        return True

    return restored.log.transact(space, work)


def _repeat_in_reads(replaced: LocalEngine, restored: LocalEngine, space: str) -> bool:
    """Queries are redacted alike. Where there was an erasure, the records that are gone go again."""
    theirs = list(all_reads(replaced, space))
    known = {reading.id for reading in theirs}
    ours = all_reads(restored, space) if replaced.last_erasure(space) else ()
    dropped = [reading.id for reading in ours if reading.id not in known]
    if dropped:
        restored.log.drop_reads(space, dropped)
    return bool(read_audit.repeat_redactions(restored.log, space, theirs) or dropped)


def _repeat_revocations(replaced: LocalEngine, restored: LocalEngine) -> None:
    """Else a restore would bring back a token that was revoked, or a consent that was withdrawn."""
    writes = list[Write]()
    for ours in restored.query(SYSTEM_SPACE, Selection(agent_ids=(TOKENS, DEMANDS)), "created", None, 0, None):
        events = replaced.history(SYSTEM_SPACE, ours.id)
        if events and events[-1].operation == "delete":
            writes.append(Delete(ours.id))
        elif events and events[-1].operation == "put" and events[-1].version > ours.version:
            writes += [Put(ours.id, events[-1].value)] if events[-1].value != ours.value else []
    if writes:
        restored.write(SYSTEM_SPACE, writes, _STAMP, None)
