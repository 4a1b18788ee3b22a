"""Idempotency keys. A call's events carry its key, so a call that stores nothing logs a receipt to carry it."""

from collections.abc import Sequence

from ..model.checks import brief
from ..model.errors import InvalidInput
from ..model.records import Record, to_memory
from ..model.results import Memory
from .appender import Appender

RECEIPTS = "$requests", "stored nothing"
"""The one memory whose versions are a space's receipts. Each is deleted as it is written."""

RECEIPT_DIGITS = 4  # of the call's fingerprint: receipts are never erased, so too few to confirm a guess


def first_results(to: Appender, earlier: Sequence[Record], writes: int, key: str, asked: str) -> list[list[Memory]]:
    """What the call that first used a key returned, less what has been erased since."""
    results: list[list[Memory]] = [[] for _ in range(writes)]
    for record in earlier:
        if record.erased:
            continue
        first_asked, place = record.content()["request"]
        is_receipt = (record.agent_id, record.key) == RECEIPTS
        # A redaction leaves no fingerprint.
        if first_asked not in (None, asked[:RECEIPT_DIGITS] if is_receipt else asked) or place >= writes:
            raise InvalidInput(f"The idempotency key {brief(key)} was used for other content. Use a new key.")
        if record.operation != "put":
            version = to.log.fetch(to.space, [record.replaced or record.current])[0]
            record = version._replace(expires_at=record.expires_at) if record.current else version
        if record.is_dropped:
            raise InvalidInput(
                f"The call with the idempotency key {brief(key)} was stored long ago, and a compaction has dropped "
                "its result. Nothing was stored again. For a new write, use a new key."
            )
        if not (is_receipt or record.erased):
            results[place].append(to_memory(to.space, record))
    return results
