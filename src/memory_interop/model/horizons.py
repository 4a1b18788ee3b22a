"""What a compaction leaves: versions without their bodies, and the horizon before which a space is not read."""

import struct
from typing import Any, NamedTuple

from .checks import to_json
from .errors import InvalidInput
from .records import DROPPED, Record, make_mark, split_marks
from .times import to_datetime, to_iso

THINNED = "thinned"
"""In the body of a compaction's event: the positions of the versions that lost their bodies in its commit."""

_BODY = ("value", "text", "vector", "vector_model")
_PACKED = struct.Struct("<qq")  # the size of a mark


class Horizon(NamedTuple):
    """No dropped version is current from `position` on, nor valid from the time `valid_at` on.

    It is stored among the marks of an event, where it outlives every erasure and goes with every copy.
    """

    position: int
    valid_at: int

    def marks(self, secret: bytes) -> bytes:
        return horizon_mark(secret) + _PACKED.pack(*self)

    @classmethod
    def of(cls, event: Record) -> "Horizon":
        return cls(*_PACKED.unpack(split_marks(event.marks)[1]))

    def check(self, space: str, position: int, valid_at: int | None) -> None:
        if 0 < position < self.position:
            raise InvalidInput(
                f"The space {space!r} was compacted, and cannot be read as it was before position {self.position}. "
                "Ask about a later moment, or open a backup from before the compaction."
            )
        if valid_at is not None and valid_at < self.valid_at:
            raise InvalidInput(
                f"The space {space!r} was compacted, and no longer knows what was true before "
                f"{to_iso(to_datetime(self.valid_at))}. Give a later valid_at, or open an earlier backup."
            )


def horizon_mark(secret: bytes) -> bytes:
    return make_mark(secret, "horizon")


def without_body(version: Record, by: int) -> Record:
    """Its context, its sources and the digest of its text stay, since erasures find things by them."""
    kept: dict[str, Any] = {name: item for name, item in version.content().items() if name not in _BODY}
    return version._replace(body=to_json(kept | {"value": None, "text": "", DROPPED: by}).encode())
