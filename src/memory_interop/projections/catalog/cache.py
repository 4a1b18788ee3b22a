"""The catalog as a projection: its parts in the log's derived data, and the columns in use in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...log import Derived, Head, Log
from ...log.pages import read_between
from ...model.filters import Filter, conditions_in, to_condition
from ...model.results import Residue
from ..base import Erasure
from ..cached import CachedProjection
from ..stored import load_if_sound, save_if_possible
from .columns import NO, Mask
from .parts import NAME, PART_EVENTS, Draft, Part, column_of, unpack
from .table import Table, columns_for

_PARTS_AT_ONCE = 16


class _Held:
    def __init__(self) -> None:
        self.parts: list[Part] = []  # the whole ones, from the start of the log
        self.loaded: dict[str, int] = {}  # how many of them have each column
        self.nbytes = 1024
        self.draft = Draft(0)  # the events after them


class Catalog(CachedProjection[_Held]):
    """A part is made when it is first needed, or by `reindex`. So no write pays for it.

    The log drops the stored parts that an erasure touches, and the others are loaded again.
    """

    def __init__(self, log: Log, max_bytes: int) -> None:
        super().__init__(log, max_bytes)
        self._max_bytes = max_bytes

    def table(self, space: str, position: int, fields: Sequence[str] = ()) -> Table:
        """The catalog up to `position`, with the columns of `fields`."""
        head = self._log.head(space)
        position = min(position, head.position)
        with self.use(space, head, _Held) as held:
            whole = min(-(-position // PART_EVENTS), max(len(held.parts), head.position // PART_EVENTS))
            self._load(space, held, whole, fields, head.position)
            parts = held.parts[:whole]
            if whole * PART_EVENTS < position:
                self._extend(space, held.draft, position)
                parts.append(held.draft.part(fields))
            is_too_large = self.size_of(held) > self._max_bytes
        if is_too_large:
            self.reset(space)
        return Table(parts, position)

    def within_ranges(self, space: str, position: int, filter: Filter | None) -> Mask | None:
        """By position up to `position`, the versions that may pass a filter, current or not.

        None unless the filter has a range on a field that the catalog has. The search index narrows equalities itself.
        """
        conditions = conditions_in(filter.spec) if filter else ()
        if filter and any(column_of(field) and to_condition(field, each).is_range for field, each in conditions):
            may_pass: Mask = self.table(space, position, columns_for(filter.spec)).verdicts(filter.spec) != NO
            return may_pass
        return None

    def size_of(self, state: _Held) -> int:
        return state.nbytes + state.draft.nbytes

    def is_automatic(self) -> bool:
        return True

    def apply(self, space: str, head: Head) -> Iterator[int]:
        whole, done = head.position // PART_EVENTS, 0
        while done < whole:
            with self.use(space, head, _Held) as held:
                done = min(whole, max(done, len(held.parts)) + _PARTS_AT_ONCE)
                self._load(space, held, done, (), head.position)
            yield done * PART_EVENTS
        yield head.position

    def erase(self, erasure: Erasure) -> list[Residue]:
        self.reset(erasure.space)
        return []

    def _load(self, space: str, held: _Held, count: int, fields: Sequence[str], seen: int) -> None:
        """Sees that the first `count` parts are held, with these columns."""
        lacking = [field for field in fields if held.loaded.get(field, 0) < count]
        first = min([len(held.parts), *(held.loaded.get(field, 0) for field in lacking)])
        for start in range(first, count, _PARTS_AT_ONCE):
            numbers = range(start, min(count, start + _PARTS_AT_ONCE))
            for number, part in zip(numbers, self._parts(space, held, numbers, lacking, seen), strict=True):
                if number == len(held.parts):
                    held.parts.append(replace(part, columns={}))
                    held.nbytes += 3 * part.changes.nbytes // 2 + part.size + 1000  # with its outcome
                columns = held.parts[number].columns
                new = {field: column for field, column in part.columns.items() if field not in columns}
                columns.update(new)
                held.nbytes += sum(column.nbytes for column in new.values())
            if held.draft.before != len(held.parts) * PART_EVENTS:
                held.draft = Draft(len(held.parts) * PART_EVENTS)
        held.loaded.update(dict.fromkeys(lacking, count))

    def _parts(self, space: str, held: _Held, numbers: range, fields: Sequence[str], seen: int) -> list[Part]:
        """Each that is not stored, or is damaged, is made from the log and stored."""
        entries = load_if_sound(self._log, space, NAME, numbers.start * PART_EVENTS + 1, numbers.stop * PART_EVENTS)
        stored, parts, made = {first - 1: data for first, _, data in entries}, [], []
        for before in (number * PART_EVENTS for number in numbers):
            if (part := unpack(stored.get(before, b""), before, fields)) is None:
                draft = held.draft if held.draft.before == before else Draft(before)
                self._extend(space, draft, before + PART_EVENTS)
                made.append(Derived(before + 1, before + PART_EVENTS, draft.pack()))
                part = unpack(made[-1].data, before, fields)
                assert part is not None
            parts.append(part)
        save_if_possible(self._log, space, NAME, made, seen)
        return parts

    def _extend(self, space: str, draft: Draft, upto: int) -> None:
        for record in read_between(self._log, space, draft.position, upto):
            draft.add(record)
