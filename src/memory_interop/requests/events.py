"""The requests about a space's log itself, and about its read records."""

from collections.abc import Sequence
from typing import Annotated, Any

from ..model.checks import Rule, check_name
from ..model.dumps import check_line
from ..model.read_records import Reading, Shown, check_shown
from ..model.results import EventPage, SpaceHead
from ..model.times import Moment
from .arguments import AsOf, Name, Names, Number, Position, QueryText, Time, Whole, each
from .base import Request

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
    """A page of the read records past the one whose id is `after`. It is empty only at the end."""

    agent_id: Name | None = None
    memory_id: Name | None = None
    after: NameOrEmpty = ""


class DropReads(Request[int], route="DELETE /reads", rights=["erase"], answer="count", is_slow=True):
    """Removes the read records that were made before a time, or all. Counts them."""

    before: Time | None = None
