"""Which spaces have demands for consent, so that a listing across spaces need not read every demand."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...log import Log, Record, Scan
from ...log.pages import read_between, scan_all
from ...model.checks import SYSTEM_SPACE
from ...model.names import DEMANDS
from ...projections.cached import CachedProjection


@dataclass
class _Known:
    """It holds no agent's words, only names of spaces and ids."""

    position: int
    spaces: set[str] = field(default_factory=set)
    pending: dict[str, str] = field(default_factory=dict)  # each demand's space, oldest first

    def add(self, record: Record) -> None:
        demand = record.content()["value"]
        self.spaces.add(demand["space"])
        if demand["status"] == "pending":
            self.pending[demand["id"]] = demand["space"]
        else:
            self.pending.pop(demand["id"], None)


class DemandIndex(CachedProjection[_Known]):
    def __init__(self, log: Log) -> None:
        super().__init__(log, 1)

    def spaces(self) -> set[str]:
        """Those on which anything was ever demanded."""
        with self._current() as known:
            return set(known.spaces)

    def pending(self) -> dict[str, str]:
        """The space of each demand that waits, by id, oldest first."""
        with self._current() as known:
            return dict(known.pending)

    @contextmanager
    def _current(self) -> Iterator[_Known]:
        head = self._log.head(SYSTEM_SPACE)

        def scanned() -> _Known:
            known = _Known(head.position)
            for record in scan_all(self._log, SYSTEM_SPACE, Scan(head.moment, agent_ids=[DEMANDS])):
                known.add(record)
            return known

        with self.use(SYSTEM_SPACE, head, scanned) as known:
            for record in read_between(self._log, SYSTEM_SPACE, known.position, head.position):
                if record.agent_id == DEMANDS and record.operation == "put" and not record.erased:
                    known.add(record)
                known.position = record.position
            yield known
