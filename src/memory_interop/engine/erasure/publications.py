"""Where each space has been published, so that an erasure's receipt can name those copies."""

from ...log import LogReader, Scan
from ...model.checks import SYSTEM_SPACE
from ...model.names import PUBLICATIONS
from ...model.records import digest_text
from ...model.times import Moment
from ..listings import scan_all


def published_copies(log: LogReader, space: str) -> list[str]:
    """A sentence for each place."""
    head = log.head(SYSTEM_SPACE)
    scan = Scan(Moment(head.position, head.recorded_at), agent_ids=[PUBLICATIONS], key_prefix=f"{digest_text(space)}/")
    return [
        f"{record.content()['value']}: this space was published there. Publish it again to take out what was erased."
        for record in scan_all(log, SYSTEM_SPACE, scan)
    ]
