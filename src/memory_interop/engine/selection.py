"""Finds the versions that pass a filter: by a scan while that goes well, and then by the catalog."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..log import LogReader, Scan
from ..log.pages import PAGE, fetch_all, scan_all
from ..log.protocol import sort_key
from ..model.filters import Condition, Filter, conditions_in
from ..model.records import Record, to_memory
from ..model.results import Memory
from ..projections.catalog.cache import Catalog
from ..projections.catalog.columns import MAYBE, YES, Numbers
from ..projections.catalog.parts import PART_EVENTS, column_of
from ..projections.catalog.table import Table, columns_for
from ..recall.bare_secrets import with_secret_marked

_PATIENCE = 128
_PATIENCE_WITH_AN_INDEX = 1024
_MISSES_FOR_A_MATCH = 4


@dataclass(frozen=True)
class Selector:
    """`scan` has as much of the selection as a log can apply. The filter still judges each record that is listed."""

    log: LogReader
    catalog: Catalog
    space: str
    scan: Scan
    filter: Filter | None

    def matches(self, after: Sequence[Any] | None, first: int, listed: int) -> Iterator[tuple[Record, Memory]]:
        """In the scan's order. The arguments are those of `scan_all`."""
        patience = self._patience()
        for record in scan_all(self.log, self.space, self.scan, after, first, listed):
            if memory := self._passing(with_secret_marked(self.log, self.space, record)):
                yield record, memory
            patience += _MISSES_FOR_A_MATCH if memory else -1
            if patience < 0:
                break
        else:
            return
        table, verdicts = self._verdicts(["key", "agent_id"] if self.scan.order == "key" else [])
        positions = self._in_order(table, np.flatnonzero(verdicts), sort_key(record, self.scan.order))
        for record in self._versions(table, positions, first):
            if memory := self._passing(with_secret_marked(self.log, self.space, record)):
                yield record, memory

    def count(self) -> int:
        if self.filter is None:
            return self.log.count(self.space, self.scan)
        scan = replace(self.scan, order="key") if self.scan.key_prefix else self.scan
        count, patience = 0, self._patience()
        for seen, record in enumerate(scan_all(self.log, self.space, scan, first=int(min(patience + 1, PAGE))), 1):
            if seen > patience:
                table, verdicts = self._verdicts([])
                unsure = self._versions(table, iter(np.flatnonzero(verdicts == MAYBE).tolist()), PAGE)
                return int(np.count_nonzero(verdicts == YES)) + sum(1 for each in unsure if self._passing(each))
            count += self._passing(record) is not None
        return count

    def _passing(self, record: Record) -> Memory | None:
        memory = to_memory(self.space, record)
        return memory if self.filter is None or self.filter.matches(memory) else None

    def _patience(self) -> float:
        """How many records to read in vain before the catalog is asked, which may have to be made first."""
        scan = self.scan
        if self.filter is None or scan.at.position < PART_EVENTS or (scan.key, scan.text_digest) != (None, None):
            return math.inf
        columns = [column_of(field) for field, _ in conditions_in(self.filter.spec)]
        if not (all(columns) or any(column and column.startswith("context.") for column in columns)):
            return math.inf  # it would leave much the same records to be read
        return _PATIENCE_WITH_AN_INDEX if scan.key_prefix or scan.session_id is not None else _PATIENCE

    def _verdicts(self, more_columns: list[str]) -> tuple[Table, NDArray[np.uint8]]:
        """Those of `Table.verdicts`, for the whole selection."""
        assert self.filter is not None
        scan, spec = self.scan, self.filter.spec
        among = {"agent_id": scan.agent_ids, "kind": scan.kinds}
        named = {column: names for column, names in among.items() if names is not None}
        table = self.catalog.table(self.space, scan.at.position, list({*columns_for(spec), *named, *more_columns}))
        verdicts = table.verdicts(spec)
        verdicts *= table.live(scan.at.time)
        for column, names in named.items():
            np.minimum(verdicts, table.judged(column, Condition(set(names).__contains__, list(names))), out=verdicts)
        return table, verdicts

    def _in_order(self, table: Table, positions: Numbers, after: Sequence[Any]) -> Iterator[int]:
        """Those that come after the sort key `after`."""
        is_descending = self.scan.descending
        if self.scan.order == "key":
            keys = zip(table.values_at("key", positions), table.values_at("agent_id", positions), strict=True)
            start, rows = tuple(after), zip(keys, positions.tolist(), strict=True)
            later = [(key, position) for key, position in rows if (key < start if is_descending else key > start)]
            return (position for _, position in sorted(later, reverse=is_descending))
        sign = -1 if is_descending else 1
        ranks = sign * (table.created()[positions] if self.scan.order == "created" else positions)
        is_later = ranks > sign * after[0]
        return map(int, positions[is_later][ranks[is_later].argsort()])

    def _versions(self, table: Table, positions: Iterator[int], first: int) -> Iterator[Record]:
        """Each with the expiry that it had at the moment. One that was erased a moment ago is left out."""
        for record in fetch_all(self.log, self.space, positions, first):
            if not record.erased:
                expires_at = table.expiry_of(record.position)
                yield record if expires_at == record.expires_at else record._replace(expires_at=expires_at)
