"""A feed's saved state, in the log's derived data, so that any process can go on where another stopped."""

import json
import os
import time
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...log import Derived, Log
from ...model.checks import MAX_INTEGER

_CHECKPOINT = "feed:"
_SHIPMENT = "feeding:"


class Checkpoint(NamedTuple):
    """A backend's saved position in one space. Overwriting it with an older one only repeats work."""

    label: str = ""  # the id of the collection's label; `position` and `sealed` are valid only under it
    position: int = 0
    sealed: int = 0  # the position that the backend itself was last told
    cleared: int = 0  # the erasures up to here have reached it
    reach: int = 0  # it never got a memory that was created after this position

    def back_to(self, sealed: int) -> "Checkpoint":
        """For a backend that has lost what came after this seal."""
        return self._replace(position=sealed, sealed=sealed, cleared=min(sealed, self.cleared))


class Shipment(NamedTuple):
    """Memories that the backend may or may not have. They are being sent until `deadline`, and are resent after it."""

    name: str
    ids: list[str]
    deadline: float
    seconds: float  # from its start to its deadline

    @property
    def is_under_way(self) -> bool:
        # A deadline that is too far off was set before the clock went back.
        return 0 < self.deadline - time.time() < 2 * self.seconds


class FeedState:
    def __init__(self, log: Log, space: str, backend_name: str) -> None:
        self.backend_name = backend_name
        self._log = log
        self._space = space

    @classmethod
    def all(cls, log: Log, space: str) -> list["FeedState"]:
        """One for each backend that was ever fed this space."""
        names = (name for name in log.derived_names(space) if name.startswith(_CHECKPOINT))
        return [cls(log, space, name.removeprefix(_CHECKPOINT)) for name in names]

    def checkpoint(self) -> Checkpoint:
        fields = self._load(_CHECKPOINT + self.backend_name) or {}
        return Checkpoint(**{name: fields[name] for name in Checkpoint._fields if name in fields})

    def save(self, checkpoint: Checkpoint) -> None:
        self._save(_CHECKPOINT + self.backend_name, checkpoint._asdict())

    def drop(self) -> None:
        for shipment in self.shipments():
            self.close_shipment(shipment)
        self._log.drop_derived(self._space, _CHECKPOINT + self.backend_name)

    def shipments(self) -> list[Shipment]:
        names = (name for name in self._log.derived_names(self._space) if name.startswith(_SHIPMENT))
        found = (self._load(name) for name in names if name.split(":", 2)[2] == self.backend_name)
        return [Shipment(**fields) for fields in found if fields]

    def open_shipment(self, ids: Iterable[str], seconds: float, seen: int) -> Shipment | None:
        """None if there was an erasure after `seen`. Any later erasure finds the shipment."""
        name = f"{_SHIPMENT}{os.urandom(8).hex()}:{self.backend_name}"
        shipment = Shipment(name, list(ids), time.time() + seconds, seconds)
        return shipment if self._save(name, shipment._asdict(), seen) else None

    def close_shipment(self, shipment: Shipment, in_doubt: Iterable[str] = ()) -> None:
        """Those still in doubt are left for whoever feeds the backend next."""
        if ids := list(in_doubt):
            self.open_shipment(ids, 0, MAX_INTEGER)
        self._log.drop_derived(self._space, shipment.name)

    def _load(self, name: str) -> dict[str, Any] | None:
        for _, _, data in self._log.load_derived(self._space, name, 0, 0):
            if isinstance(data, bytes) and data == _with_checksum(data[:-4]):
                return dict(json.loads(data[:-4]))
        return None

    def _save(self, name: str, fields: dict[str, Any], seen: int = MAX_INTEGER) -> bool:
        entry = Derived(0, 0, _with_checksum(json.dumps(fields).encode()))
        return self._log.save_derived(self._space, name, [entry], seen)


def _with_checksum(data: bytes) -> bytes:
    """A changed position would keep memories from the backend for good."""
    return data + zlib.crc32(data).to_bytes(4)
