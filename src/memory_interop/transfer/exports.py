"""The export format: a header with the schemas, then each space's events and read records, a JSON object a line."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Self, TextIO

from ..model.checks import check_count, check_name, check_object, check_space, to_json
from ..model.dumps import from_dump, other_history
from ..model.errors import InvalidInput, PermissionDenied, StoreUnavailable
from ..model.read_records import Reading
from ..model.records import DROPPED, Record, created_position
from ..model.results import Holdings, Residue
from ..model.schemas import compile_schema
from ..requests.erasures import GetHoldings
from ..requests.events import ExportEvents, ImportEvents
from ..requests.upkeep import ListSchemas, Progress, RegisterSchema
from ..store.pages import all_reads, exported_pages
from ..store.stores import AnyStore, MemoryStore, sync_store
from ..store.views import in_any_space
from .identities import Tally
from .lines import at, json_lines, line_of

HEADER = "memory_interop_export"

_FORMAT = 2  # 1 had no redactions and no read records
_EVENTS_PER_COMMIT = 256
_READS_PER_PIECE = 256
_LIVE, _BLANK, _ERASED = range(3)  # a blank memory may go on with a version that was spared


def export_log(store: AnyStore, out: TextIO, *, spaces: Iterable[str] | None = None) -> int:
    """Writes the whole log of `spaces` (by default, of all), with its read records, to the text file `out`.

    Returns the number of events. `import_file` reads it back. Through a server, it raises PermissionDenied unless the
    token may read all of each space.
    """
    store = sync_store(store)
    return ExportText(store, store.spaces() if spaces is None else spaces).write(out)


def export_user(store: AnyStore, out: TextIO) -> int:
    """As `export_log`, for the store's space and those below it, with their consents and their tokens' grants."""
    return ExportText.of_user(sync_store(store)).write(out)


def left_out(store: MemoryStore) -> list[Residue]:
    """What `export_user` would add to an export of the store's space alone, as far as the caller can see."""
    try:
        held = store.run(GetHoldings())
    except PermissionDenied:
        held = Holdings(store.spaces(f"{store.require_space()}/"), [], [])
    return held._replace(tokens=[]).left_over("export")  # a grant holds nothing that the user said


class ExportText:
    """The export of some spaces, up to where they end now. `done` counts the events given so far, of `total`."""

    def __init__(self, store: MemoryStore, spaces: Iterable[str], **access: Any) -> None:
        self._store = store
        self._access = access
        self._heads = {space: store.space(space).head() for space in spaces}
        self.done, self.total = 0, sum(self._heads.values())

    @classmethod
    def of_user(cls, store: MemoryStore) -> Self:
        held = store.run(GetHoldings())
        return cls(store, [store.require_space(), *held.workspaces], consents=held.consents, tokens=held.tokens)

    def write(self, out: TextIO) -> int:
        out.writelines(self.pieces())
        return self.total

    def pieces(self) -> Iterator[str]:
        """Whole lines, a page at a time."""
        store, heads = self._store, self._heads
        schemas = in_any_space(store, "").run(ListSchemas())
        yield _line({HEADER: _FORMAT, "heads": heads, "schemas": schemas, **self._access})
        for space, head in heads.items():
            for events in exported_pages(store.space(space), 0, head):
                if any(event.get(DROPPED, 0) > head for event in events):  # its horizon would be missing
                    raise StoreUnavailable(f"The space {space!r} was compacted during the export. Export it again.")
                self.done += len(events)
                yield "".join(map(_line, events))
        for space, head in heads.items():
            readings = (reading for reading in all_reads(store.space(space)) if reading.position <= head)
            while page := list(islice(readings, _READS_PER_PIECE)):
                yield "".join(_line({"space": space, "read": reading.to_dict()}) for reading in page)


class Export:
    """An export file, checked whole against the store that is to take it."""

    def __init__(self, store: MemoryStore, path: Path, into: str | None) -> None:
        self._store = store
        self._path = path
        number, header = next(json_lines(path))
        with at(line_of(path, number)):
            if header.get(HEADER) not in (1, _FORMAT):
                raise InvalidInput("This export is in a newer format. Upgrade memory-interop.")
            heads = check_object(header.get("heads"), "The header's heads")
            self._heads = {check_space(space): check_count(head, "A head") for space, head in heads.items()}
            self._schemas = check_object(header.get("schemas"), "The header's schemas")
            for name, definition in self._schemas.items():
                compile_schema(check_name(name, "A schema's name"), check_object(definition, "A schema"))
        if into is not None and len(self._heads) > 1:
            raise InvalidInput(f"{path.name} holds several spaces, which cannot become one. Import it without a space.")
        self.targets = {space: into or space for space in self._heads}
        self.totals = Counter({self.targets[space]: head for space, head in self._heads.items()})
        self._check_events()
        for _ in self._readings():  # checks them
            pass

    def restore(self, store: MemoryStore, progress: Progress | None) -> Counter[str]:
        """Returns how many events were new in each space."""
        done, added = 0, Counter[str]()
        for name, definition in self._schemas.items():
            in_any_space(store, "").run(RegisterSchema(name=name, definition=definition, replace=False))
        for space, lines in groupby((line for _, line in self._events()), lambda line: line["space"]):
            while chunk := list(islice(lines, _EVENTS_PER_COMMIT)):
                added[self.targets[space]] += store.space(self.targets[space]).run(ImportEvents(events=chunk))
                done += len(chunk)
                if progress:
                    progress(done, self.totals.total())
        for space, pairs in groupby(self._readings(), lambda pair: pair[0]):
            while part := [reading for _, reading in islice(pairs, _EVENTS_PER_COMMIT)]:
                store.space(space).run(ImportEvents(reads=part))
        return added

    def _events(self) -> Iterator[tuple[int, dict[str, Any]]]:
        return ((number, line) for number, line in islice(json_lines(self._path), 1, None) if "read" not in line)

    def _readings(self) -> Iterator[tuple[str, Reading]]:
        """Each with its new space. One that showed a space outside the export stays out: no erasure would find it."""
        for number, line in json_lines(self._path):
            if "read" not in line:
                continue
            with at(line_of(self._path, number)):
                space, reading = check_space(line.get("space")), Reading.from_dict(line["read"])
                if reading.position > self._heads.get(space, -1):
                    raise InvalidInput("This read record is past its space's last event. Export the store again.")
            if all(shown.position <= self._heads.get(shown.space, 0) for shown in reading.shown):
                shown = tuple(version._replace(space=self.targets[version.space]) for version in reading.shown)
                yield self.targets[space], replace(reading, shown=shown)

    def _check_events(self) -> None:
        views = {space: self._store.space(target) for space, target in self.targets.items()}
        reached = dict.fromkeys(self._heads, 0)
        last_shared = {space: min(head, views[space].head()) for space, head in self._heads.items()}
        order = _Order()
        for number, line in self._events():
            with at(line_of(self._path, number)):
                event, _ = from_dump(line)
                space = check_space(line.get("space"))
                if event.position - 1 != reached.get(space):
                    raise InvalidInput("An event before this one is missing. Export the store again.")
                if not order.takes(space, event):
                    raise InvalidInput("This event does not follow from those before it. Export the store again.")
                reached[space] = event.position
                if event.position == last_shared[space]:
                    stored, _ = from_dump(views[space].run(ExportEvents(after=event.position - 1))[0])
                    if not stored.is_same_event(event):
                        raise other_history(self.targets[space], event.position)
        if reached != self._heads:
            raise InvalidInput(
                f"{self._path.name} is cut short: it ends before its last event. Export the store again."
            )


class _Order:
    """Checks that each event of an export follows from those before it, so that an import never stops halfway."""

    def __init__(self) -> None:
        self._tally = Tally()
        self._times: dict[str, int] = {}

    def takes(self, space: str, event: Record) -> bool:
        """It is at least as strict as the engine's import."""
        memory, address = (space, "id", event.agent_id, event.id), (space, "key", event.agent_id, event.key)
        version, owner, created = self._tally.get(*memory), self._tally.get(*address), created_position(event.id)
        state = self._tally.get(space, "state", created)
        if version is None:
            fits = may_take_key = created == event.position and event.operation == "put"
        else:
            fits = event.version == version + 1 if event.operation in ("put", "delete") else event.version <= version
            # The first version that an erasure spared, or a key that was redacted while the export was written.
            may_take_key = (state == _BLANK and event.operation == "put") or (state == _LIVE and event.is_redacted)
        if not event.erased and not (owner == created and state == _LIVE):
            fits = fits and may_take_key and (owner is None or self._tally.get(space, "state", owner) != _LIVE)
            self._tally.set(created, *address)
        state = _ERASED if state == _ERASED or event.operation == "erase" else _BLANK if event.erased else _LIVE
        self._tally.set(state, space, "state", created)
        self._tally.set(max(version or 0, event.version), *memory)
        earlier, self._times[space] = self._times.get(space, event.recorded_at), event.recorded_at
        return fits and earlier <= event.recorded_at


def _line(item: dict[str, Any]) -> str:
    # Some readers split lines at these, which JSON leaves unescaped.
    return to_json(item).translate({0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}) + "\n"
