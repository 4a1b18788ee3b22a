"""A cursor is a position that also names its event: "17-3fa85f6457b1". A log that went back cannot pass for the old."""

import hashlib
import re

from .checks import MAX_INTEGER, brief, check_count
from .errors import InvalidInput

CURSOR_PATTERN = "^[0-9]{1,19}(-[0-9a-f]{12})?$"


def make_cursor(position: int, id: str, operation: str, recorded_at: int) -> str:
    """Made only of what outlives an erasure, a redaction and a copy."""
    return f"{position}-{hashlib.blake2b(f'{id} {operation} {recorded_at}'.encode(), digest_size=6).hexdigest()}"


def check_after(after: object) -> str:
    """A position or a cursor, as text."""
    if not isinstance(after, str):
        return str(check_count(after, "after"))
    if not re.fullmatch(CURSOR_PATTERN, after) or position_of(after) > MAX_INTEGER:
        raise InvalidInput(f"after must be a position or an event's cursor, not {brief(after)}.")
    return after


def position_of(cursor: str) -> int:
    return int(cursor.partition("-")[0])


def names_event(cursor: str) -> bool:
    return "-" in cursor


def went_back(space: str, position: int) -> InvalidInput:
    return InvalidInput(
        f"The space {space!r} does not have the event that was read at position {position}: its log went back, as "
        "after a failover or a restore, or the position is another store's. Rebuild what was made from its events, "
        "starting with after=0."
    )
