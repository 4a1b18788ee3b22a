"""Finds all that an erasure covers, and blanks it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...log import LogReader
from ...model.records import BLANK, Record, make_mark, text_in
from ...model.results import Residue
from ...projections.base import Projection
from ...requests.erasures import Erase
from ..appender import Appender, find_latest
from .matching import WHOLE, versions_in
from .rewrites import rewrite_and_log

_OTHER_KINDS = Residue(
    "Memories of kinds that the token may not erase hold these or were derived from them. "
    "Ask the space's owner to erase the same ids.",
    "derived",
)


class Plan:
    """What goes with some versions: their memories, and all that was derived from them, however indirectly.

    A later version that has a source of its own is spared. Its memory is then `trimmed`: it loses only what came
    before that version. The current version is also spared from a back-fill that goes, by being written again.

    With `ids`, it is the part of the plan `foreseen` that starts from those memories.
    """

    def __init__(
        self,
        log: LogReader,
        space: str,
        request: Erase,
        matched: Mapping[str, int],
        kinds: frozenset[str] | None = None,
        ids: Iterable[str] | None = None,
        foreseen: "Plan | None" = None,
    ) -> None:
        self._kinds = kinds  # if given, memories of other kinds stay
        self.whole: dict[str, Record] = {}  # each one's last record
        self.trimmed: dict[str, Record] = {}  # each one's first version that stays
        self.rewritten: set[str] = set()  # those in which that version has to be written again
        self.pending: list[Residue] = []
        self._log, self._space, self._request, self._matched = log, space, request, matched
        self._gone: dict[str, int] = {}  # each memory's highest version that goes
        self._foreseen = foreseen
        secret, queue = log.head(space).secret, list(matched if ids is None else ids)
        for id in queue:  # grows as it is read
            if (gone := self._gone.get(id, 0)) < WHOLE and (version := self._decide(id)) > gone:
                self._gone[id] = version
                queue += dict.fromkeys(record.id for record in log.marked(space, make_mark(secret, "source", id)))

    @property
    def ids(self) -> list[str]:
        return [*self.whole, *self.trimmed]

    def versions(self) -> Iterator[Record]:
        """The versions that go."""
        return (
            version
            for id, record in (self.whole | self.trimmed).items()
            for version in versions_in(self._log.trail(self._space, record.created))
            if id in self.whole or (version.version <= self._gone[id] and version.position != record.position)
        )

    def _decide(self, id: str) -> int:
        """The highest version of a memory that goes, by what is known to go so far."""
        latest, kinds = find_latest(self._log, self._space, id), self._kinds
        if latest is None or latest.erased:
            return WHOLE if id in self._matched else 0
        spared, last = None, self._matched.get(id, 0)
        if last < latest.position or kinds is not None:
            versions = list(versions_in(self._log.trail(self._space, latest.created)))
            doomed = [version for version in versions if version.position <= last or self._lost_its_source(version)]
            if not doomed:
                return 0
            spared, last = _first_spared(versions, doomed, latest.current), doomed[-1].position
            end = spared.position if spared and spared.position > last else WHOLE
            going = (version for version in versions if version.position < end and version is not spared)
            if kinds is not None and any(version.kind not in kinds for version in going):
                self.pending = [_OTHER_KINDS]
                return 0
        if spared:
            self.trimmed[id] = spared
            if spared.position > last:
                return spared.version - 1
            self.rewritten.add(id)
            return latest.last_version
        self.trimmed.pop(id, None)
        self.whole[id] = latest
        return WHOLE

    def _lost_its_source(self, version: Record) -> bool:
        if self._request.keep_derived and version.kind != "state":  # derived state is a copy, so it always goes
            return False
        plans = (self, self._foreseen) if self._foreseen else (self,)
        return any(plan.takes(id, number, plan is self) for id, number in _sources(version) for plan in plans)

    def takes(self, id: str, version: int, is_fresh: bool) -> bool:
        """Whether this version goes. A plan that `is_fresh` was made under the present lock."""
        if id in self.rewritten and id in self.trimmed and version == self.trimmed[id].version:
            return False
        if not is_fresh and id in self.whole:  # a version that came since may be spared
            return version <= self.whole[id].last_version
        return version <= self._gone.get(id, 0)


def copies_of(log: LogReader, space: str, plan: Plan, projections: Sequence[Projection]) -> list[str]:
    """The `projections`' copies of what goes, less those that go anyway. Each comes before those that it names."""
    found = [id for each in projections for id in each.copies(log, space, plan.versions()) if id not in plan.whole]
    return list(dict.fromkeys(reversed(found)))[::-1]


def erase_copies(appender: Appender, ids: Iterable[str]) -> None:
    for id in ids:
        if (copy := find_latest(appender.log, appender.space, id)) and not copy.erased:
            appender.log.blank(copy.created)
            appender.append_to(copy, "erase", copy.last_version)


def carry_out(
    appender: Appender, plan: Plan, marks: Mapping[str, bytes], projections: Sequence[Projection] = ()
) -> list[Record]:
    """Erases what was planned. Returns the events of its whole memories, which carry the `marks` for their ids."""
    log, space, events = appender.log, appender.space, []
    for latest in plan.whole.values():
        own = b"".join(each.marks(log, space, latest) for each in projections) + marks.get(latest.id, b"")
        log.blank(latest.created)
        events.append(appender.append_to(latest, "erase", latest.last_version, marks=own))
    for spared in plan.trimmed.values():
        trail = log.trail(space, spared.created)
        if spared.id in plan.rewritten:
            trail.append(spared := appender.append_copy(trail[-1], spared, expires_at=trail[-1].current_until))
        earlier = [record._replace(**BLANK) for record in trail if record.position < spared.position]
        rewrite_and_log(appender, trail, earlier)
    return events


def _first_spared(versions: Sequence[Record], doomed: Sequence[Record], current: int) -> Record | None:
    """The first later version that took over with a new source, or else the `current` one if it has its own."""
    if any(version.is_dropped for version in versions):  # it cannot be told which of them repeat what goes
        return None
    texts = {text for version in doomed if (text := text_in(version.content()).strip())}

    def builds_on_one(version: Record) -> bool:
        own = text_in(version.content()).strip()
        return version.position > doomed[0].position and any(text in own and text != own for text in texts)

    going = {version.position: version for version in (*doomed, *filter(builds_on_one, versions))}
    sources = set().union(*map(_sources, going.values()))
    own = [v for v in versions if v.position == v.current and v.position not in going and _sources(v) - sources]
    last = max(going)
    later = next((version for version in own if version.position > last), None)
    return later or next((v for v in own if v.position == current and last == doomed[-1].position), None)


def _sources(version: Record) -> set[tuple[str, int]]:
    return {(id, number) for id, number in version.content().get("derived_from", ())}
