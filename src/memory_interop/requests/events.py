"""The requests about a space's log itself, and about its read records."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from ..model.checks import Rule, check_count, check_name
from ..model.dumps import check_line
from ..model.errors import InvalidInput
from ..model.read_records import Reading, Shown, check_shown
from ..model.results import Event, EventPage, SpaceHead
from ..model.times import Moment
from .arguments import LARGEST_PAGE, AsOf, Kinds, Name, Names, Number, Position, QueryText, Time, Whole, each
from .base import Request

MOST_FOUND = 100_000

NameOrEmpty = Annotated[str, Rule(lambda name, what: "" if name in (None, "") else check_name(name, what))]


class GetHead(Request[SpaceHead], route="GET /head", rights=["read"], for_narrowed=True):
    """Where the space's log ends."""


class GetHeads(Request[dict[str, Moment]], route="POST /heads", space="none", answer="heads"):
    """The last position of each of these spaces, and its time. One request tells which of many have new events."""

    spaces: Names


class GetCursor(Request[str], route="GET /cursor", rights=["read"], for_narrowed=True, answer="cursor"):
    """A position, by default the head, that also names its event. Resuming from it fails if the log has gone back."""

    position: Position | None = None


class GetMoment(Request[Moment], route="GET /moment", rights=["read"], for_narrowed=True):
    """The position and the time that an `as_of` stands for. By default now, on the store's clock."""

    as_of: AsOf | None = None


class ListEvents(Request[EventPage], route="GET /events", rights=["read"]):
    """A page of the events past a position. It waits up to `wait` seconds for the first."""

    after: Position = 0
    wait: Number = 0


class FindEvents(Request[list[int]], route="POST /events/find", rights=["read"], answer="positions", is_slow=True):
    """The positions, past `after`, of the first 100,000 events of one sort, in order.

    Give `actors`, `run_id` or both, where an empty `run_id` stands for no run. Or give `derived_from`, an id, for the
    versions that name it as a source. Or give a `memory_id` and a `version`, for the event that wrote that one.
    """

    after: Position = 0
    actors: Names | None = None
    run_id: NameOrEmpty | None = None
    derived_from: Name | None = None
    memory_id: Name | None = None
    version: Whole | None = None

    def check(self) -> None:
        sorts = [(self.actors, self.run_id), (self.derived_from,), (self.memory_id, self.version)]
        asked = sum(any(field is not None for field in fields) for fields in sorts)
        if asked != 1 or (self.memory_id is None) != (self.version is None):
            raise InvalidInput("Give only one of: actors or a run_id; derived_from; a memory_id with a version.")


class GetEvents(Request[list[Event]], route="POST /events/at", rights=["read"], answer="events"):
    """The events at these positions, in order. If they are large, only the first: ask again for the others."""

    positions: Annotated[Sequence[Position], Rule(each(check_count), limits={"max_length": LARGEST_PAGE})]


class Tallied(NamedTuple):
    """How far one of the counts of `stats` changed, for one actor and framework, in the hour or day from `start`."""

    start: datetime
    actor: str
    framework: str | None
    name: str
    change: int


class Tallies(NamedTuple):
    """The changes up to `position`."""

    position: int
    changes: list[Tallied]


class GetTallies(Request[Tallies], route="POST /tallies", rights=["read"], is_slow=True):
    """What `stats` adds up, by UTC day or else `by_hour`."""

    kinds: Kinds
    by_hour: bool = False
    as_of: AsOf | None = None


class ExportEvents(Request[list[dict[str, Any]]], route="GET /export", rights=["read"], answer="events"):
    """A page of the events past a position, as lines of the export format. It is empty at the end."""

    after: Position = 0


class ImportEvents(Request[int], route="POST /import", rights=["admin"], answer="count"):
    """Appends exported events, and then read records, as they were. Counts those that were new."""

    events: Annotated[Sequence[dict[str, Any]], Rule(each(check_line), "Lines of the export format, in order.")] = ()
    reads: Annotated[
        Sequence[Reading], Rule(each(lambda read, _: read if isinstance(read, Reading) else Reading.from_dict(read)))
    ] = ()


class RecordRead(Request[None], route="POST /reads", rights=["read"]):
    """Records what was shown to an agent, unless some of it has been erased. `position` is the head that it saw."""

    agent_id: Name
    run_id: Name | None = None
    verb: Name
    query: QueryText | None = None
    as_of: AsOf | None = None
    shown: Annotated[Sequence[Shown], Rule(check_shown)]
    position: Whole | None = None


class ListReads(Request[list[Reading]], route="GET /reads", rights=["read"], answer="reads"):
    """A page of the read records past the one whose id is `after`. It is empty only at the end.

    An empty `run_id` stands for no run.
    """

    agent_id: Name | None = None
    run_id: NameOrEmpty | None = None
    memory_id: Name | None = None
    after: NameOrEmpty = ""


class DropReads(Request[int], route="DELETE /reads", rights=["erase"], answer="count", is_slow=True):
    """Removes the read records that were made before a time, or all. Counts them."""

    before: Time | None = None
