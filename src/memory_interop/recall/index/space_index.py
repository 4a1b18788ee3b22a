"""One space's index: a row for every version, with the range of positions in which it was current."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...log import Derived, Log
from ...log.pages import read_between
from ...model.checks import KINDS
from ...model.filters import Filter
from ...model.records import to_memory
from ...model.times import Moment
from ...projections.stored import load_if_sound, save_if_possible
from .. import weights
from ..allowance import Allowance
from ..arrays import NEVER, Column, Mask, Rows, Scores
from . import facets, segments
from .postings import RUN_ROWS, Counts, Postings
from .segments import ROW, SEGMENT_EVENTS, SEGMENT_NAME, Segment

_SEGMENTS_PER_LOAD = RUN_ROWS // SEGMENT_EVENTS
_SEGMENTS_PER_SAVE = 32
_WORDS_BY_BITS = (-64 * np.log1p(-np.arange(65) / 64.5)).astype(np.float32)
_KEPT = [name for name in ROW.names or () if name != "expires_at"]  # that one only once something can expire
_NO_ROW = np.iinfo(np.int32).max
_MOST_SKIPPED = 32  # tool calls between a question and its answer


class Index:
    """Not thread-safe. Rows are in the order of the log, so the past is a prefix of them."""

    def __init__(self, log: Log, space: str, allowance: Allowance) -> None:
        self.allowance = allowance
        self.log = log
        self.space = space
        self.position = 0
        self.postings = Postings(allowance)
        self._columns = {name: Column(allowance, ROW[name]) for name in _KEPT}
        # The rows of the neighbouring messages in the session, or _NO_ROW.
        self._columns |= {"previous": Column(allowance, np.int32), "next": Column(allowance, np.int32)}
        self._columns |= {name: Column(allowance, np.float32) for name in ("substance", "news", "unshared")}
        self._session_ends: dict[int, int] = {}
        # So that a search skips the comparisons that can rule nothing out.
        self._kinds: set[int] = set()
        self._touches = Column(allowance, np.int64, 3)  # row, position, expiry
        self.sources = Column(allowance, np.int64, 2)  # the rows of a derived version, and of a source
        self.supersessions = Column(allowance, np.int64, 2)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns[column].values

    def __len__(self) -> int:
        return len(self["position"])

    @property
    def sessions(self) -> int:
        return len(self._session_ends)

    @property
    def nbytes(self) -> int:
        links = self._touches, self.sources, self.supersessions
        columns = sum(column.nbytes for column in (*self._columns.values(), *links))
        return columns + self.postings.nbytes + 100 * len(self._session_ends) + 4096

    def catch_up(self, head: int) -> None:
        while self.position < head:
            end = min(head, self.position - self.position % SEGMENT_EVENTS + _SEGMENTS_PER_LOAD * SEGMENT_EVENTS)
            self._apply(segments.join(list(self._segments(end, head))))
            self.position = end
            for column in self._columns.values() if end < head else ():
                column.reserve(min(len(self) * head // end, 16 * len(self)))  # so that a long load seldom copies

    def view(self, at: Moment, kinds: Sequence[str], valid_at: int | None) -> "View":
        size = int(self["position"].searchsorted(at.position, "right"))
        can_expire = "expires_at" in self._columns
        expires_at = self["expires_at"][:size] if can_expire else np.broadcast_to(np.int64(NEVER), size)
        if len(touches := self._touches.values):
            touches = touches[: touches[:, 1].searchsorted(at.position, "right")][::-1]
            rows, latest = np.unique(touches[:, 0], return_index=True)
            expires_at = expires_at.copy()
            expires_at[rows] = touches[latest, 2]
        visible = self["until"][:size] > at.position
        if can_expire:
            visible &= expires_at > at.time
        if valid_at is not None:
            visible = self._valid_versions(visible, valid_at)
        for kind, name in enumerate(KINDS[:-1]):
            if name not in kinds and kind in self._kinds:
                visible &= self["kind"][:size] != kind
        return View(self, visible, expires_at)

    def _valid_versions(self, current: Mask, valid_at: int) -> Mask:
        """`records.valid_version`, for all live memories at once."""
        born, valid_from = self["born"][: len(current)], self["valid_from"][: len(current)]
        rows = np.flatnonzero(np.isin(born, born[current]) & (valid_from <= valid_at))
        rows = rows[np.lexsort((rows, valid_from[rows], born[rows]))]
        valid = np.zeros_like(current)
        valid[rows[np.diff(born[rows], append=-1) != 0]] = True
        return valid

    def _segments(self, end: int, head: int) -> Iterator[Segment]:
        """From the index's position to `end`. Each whole segment that was not stored yet is stored."""
        start = self.position
        stored = {}
        if end // SEGMENT_EVENTS > start // SEGMENT_EVENTS:
            entries = load_if_sound(self.log, self.space, SEGMENT_NAME, start - start % SEGMENT_EVENTS + 1, end)
            stored = {first: data for first, _, data in entries}
        built: list[Derived] = []
        while start < end:
            before = start - start % SEGMENT_EVENTS
            stop = min(end, before + SEGMENT_EVENTS)
            whole = None
            if (
                stop % SEGMENT_EVENTS == 0
                and (whole := segments.unpack(stored.get(before + 1, b""), before + 1)) is None
            ):
                whole = segments.build(read_between(self.log, self.space, before, stop))
                built.append(Derived(before + 1, stop, whole.pack(before + 1)))
            yield (
                whole if whole and start == before else segments.build(read_between(self.log, self.space, start, stop))
            )
            start = stop
            if len(built) == _SEGMENTS_PER_SAVE or start == end:
                save_if_possible(self.log, self.space, SEGMENT_NAME, built, head)
                built = []

    def _apply(self, segment: Segment) -> None:
        first = len(self)
        if "expires_at" not in self._columns and (len(segment.touches) or (segment.rows["expires_at"] != NEVER).any()):
            self._columns["expires_at"] = Column(self.allowance, np.int64)
            self._columns["expires_at"].extend(np.full(first, NEVER))
        for name in self._columns.keys() & (ROW.names or ()):
            self._columns[name].extend(segment.rows[name])
        self._kinds.update(np.flatnonzero(np.bincount(segment.rows["kind"])).tolist())
        self._columns["substance"].extend(weights.substance(segment.rows))
        self._columns["news"].extend(weights.news(segment.rows))
        self._columns["unshared"].extend(1 - weights.REPLY * (segment.rows["session"] != 0))
        for pairs, column in ((segment.sources, self.sources), (segment.supersessions, self.supersessions)):
            if len(pairs):
                sources, found = self._rows_at(pairs["source"])
                column.extend(np.stack([self._rows_at(pairs["position"][found])[0], sources], 1))
        self.postings.add(first, len(self), segment.postings)
        if len(segment.endings):
            rows, found = self._rows_at(segment.endings["position"])
            self["until"][rows] = segment.endings["at"][found]
        if len(segment.touches):
            rows, found = self._rows_at(segment.touches["position"])
            self._touches.extend(
                np.stack([rows, segment.touches["at"][found], segment.touches["expires_at"][found]], 1)
            )
        if len(segment.erased) and (gone := np.isin(self["memory"], segment.erased)).any():
            # From here on the index must answer as one that never saw these rows.
            for name in ("until", "born", "session"):
                self[name][gone] = 0
            self._session_ends.clear()
            first = 0
        self._link_sessions(first)

    def _rows_at(self, positions: Rows) -> tuple[Rows, Mask]:
        """The rows of those positions that have one, and which they are."""
        rows = self["position"].searchsorted(positions)
        found = rows < len(self)
        found[found] = self["position"][rows[found]] == positions[found]
        return rows[found], found

    def _link_sessions(self, first: int) -> None:
        for name in ("previous", "next"):
            self._columns[name].resize(len(self))
            self[name][first:] = _NO_ROW
        rows = first + np.flatnonzero(self["session"][first:])
        if not len(rows):
            return
        rows = rows[self["session"][rows].argsort(kind="stable")]
        sessions, previous, following = self["session"][rows], self["previous"], self["next"]
        same = sessions[1:] == sessions[:-1]
        previous[rows[1:][same]] = rows[:-1][same]
        following[rows[:-1][same]] = rows[1:][same]
        opens, closes = np.append(True, ~same), np.append(~same, True)
        for session, start, end in zip(
            sessions[opens].tolist(), rows[opens].tolist(), rows[closes].tolist(), strict=True
        ):
            if (earlier := self._session_ends.get(session)) is not None:
                previous[start], following[earlier] = earlier, start
            self._session_ends[session] = end


@dataclass(frozen=True)
class View:
    """The index at one moment. Only `visible` rows may affect a score."""

    index: Index
    visible: Mask
    expires_at: Rows

    def __len__(self) -> int:
        return len(self.visible)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.visible))

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.index[column][: len(self.visible)]

    def find(self, terms: Sequence[int]) -> list[tuple[Rows, Counts]]:
        """For each term, the visible rows that hold it, and how often each does."""
        found = self.index.postings.find(terms, len(self))
        for place, (rows, counts) in enumerate(found if self.count < len(self) else ()):
            if np.count_nonzero(visible := self.visible[rows]) < len(rows):
                found[place] = rows[visible], counts[visible]
        return found

    def within(self, limit: Filter) -> "View":
        """As if the rows that do not pass a filter of equalities did not exist."""
        mask = facets.narrow(limit.spec, self.holding)
        visible = self.visible.copy() if mask is None else mask
        unsure = np.flatnonzero(visible if mask is None else self.holding([facets.UNINDEXED]))
        space = self.index.space
        for row, record in zip(unsure, self.index.log.fetch(space, self["position"][unsure].tolist()), strict=True):
            visible[row] = not record.erased and limit.matches(to_memory(space, record))
        return replace(self, visible=visible)

    def revisions(self) -> list[tuple[int, Rows]]:
        """The visible row of each memory that corrects visible messages, with those messages.

        It says that it supersedes them, or an earlier version of it, in other words, was derived from them.
        """
        derived, sources = self._pairs(self.index.sources)
        outdated = ~self.visible[derived] & self.visible[sources] & (self["session"][sources] != 0)
        derived, sources = derived[outdated], sources[outdated]
        superseding, superseded = self._pairs(self.index.supersessions)
        if not len(derived) + len(superseding):
            return []
        born, revisions = self["born"], []
        for row in np.flatnonzero(np.isin(born, born[np.append(derived, superseding)]) & self.visible).tolist():
            reworded = [self[column][derived] != self[column][row] for column in ("wording", "figures", "length")]
            earlier = sources[(born[derived] == born[row]) & np.logical_or.reduce(reworded)]
            named = superseded[(born[superseding] == born[row]) & self.visible[superseded]]
            if len(messages := np.append(earlier, named)):
                revisions.append((row, messages))
        return revisions

    def shared_wording(self, rows: Rows, others: Rows) -> Scores:
        """For each pair of short texts, about what share of the words of either are in both. 0 for longer texts."""
        ours, theirs = (
            np.unpackbits(self["wording"][side].view(np.uint8).reshape(-1, 8), 1).astype(np.float32)
            for side in (rows, others)
        )
        sizes = ours.sum(1)[:, None], theirs.sum(1)
        # Words share bits by chance, so a number of bits stands for a somewhat greater number of words.
        left, right, either = (_WORDS_BY_BITS[bits.astype(int)] for bits in (*sizes, sum(sizes) - ours @ theirs.T))
        return ((left + right - either) / either.clip(1)).clip(0)  # type: ignore[no-any-return]

    def distilled(self) -> Rows:
        """The rows that a visible memory was derived from."""
        derived, sources = self._pairs(self.index.sources)
        return np.asarray(sources[self.visible[derived]])

    def before(self, rows: Rows) -> tuple[Rows, Mask]:
        """The row before each in its session, and whether there is such a row and it is visible."""
        previous = self["previous"][rows].astype(np.int64)
        inside = previous.clip(max=len(self) - 1)
        return inside, (previous == inside) & self.visible[inside]

    def beside(self, row: int, side: Literal["previous", "next"]) -> int | None:
        """The visible message with words that was said just before or after this one, as it reads now."""
        row = self._first_version(row)
        for _ in range(_MOST_SKIPPED):
            if (row := int(self[side][row])) >= len(self):
                return None
            if self["has_text"][row] and not self["tool"][row] and self._first_version(row) == row:
                if self.visible[row]:
                    return row
                later = np.flatnonzero((self["born"][row:] == self["born"][row]) & self.visible[row:])
                return row + int(later[0]) if len(later) else None
        return None

    def _first_version(self, row: int) -> int:
        return int(self["position"].searchsorted(self["born"][row]))

    def _pairs(self, column: Column) -> NDArray[np.int64]:
        return column.values[: column.values[:, 0].searchsorted(len(self))].T

    def holding(self, terms: Sequence[int]) -> Mask:
        """The visible rows that hold any of the terms."""
        mask = np.zeros(len(self), np.bool_)
        for rows, _ in self.index.postings.find(terms, len(self)):
            mask[rows] = True
        return mask & self.visible


def store_segments(log: Log, space: str, after: int, head: int) -> Iterator[None]:
    """Stores the missing whole segments that end after a position, with no index in memory. Yields after each."""
    for before in range(after - after % SEGMENT_EVENTS, head - SEGMENT_EVENTS + 1, SEGMENT_EVENTS):
        if not load_if_sound(log, space, SEGMENT_NAME, before + 1, before + 1):
            whole = segments.build(read_between(log, space, before, before + SEGMENT_EVENTS))
            save_if_possible(
                log, space, SEGMENT_NAME, [Derived(before + 1, before + SEGMENT_EVENTS, whole.pack(before + 1))], head
            )
            yield
