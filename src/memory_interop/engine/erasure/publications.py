"""Where each space has been published, so that an erasure's receipt can name those copies."""

from ...log import LogReader, Scan
from ...model.checks import SYSTEM_SPACE
from ...model.reads import Moment
from ...model.records import digest_text
from ...model.writes import Put, Stamp
from ..listings import scan_all
from ..protocol import Engine

_AGENT = "publications"


def note_publication(engine: Engine, space: str, place: str) -> None:
    address = _AGENT, f"{digest_text(space)}/{digest_text(place)}"
    if engine.get(SYSTEM_SPACE, address, None, None, False) is None:
        engine.write(SYSTEM_SPACE, [Put(address, place, kind="state")], Stamp(), None)


def published_copies(log: LogReader, space: str) -> list[str]:
    """A sentence for each place."""
    head = log.head(SYSTEM_SPACE)
    scan = Scan(Moment(head.position, head.recorded_at), agent_ids=[_AGENT], key_prefix=f"{digest_text(space)}/")
    return [
        f"{record.content()['value']}: this space was published there. Publish it again to take out what was erased."
        for record in scan_all(log, SYSTEM_SPACE, scan)
    ]
