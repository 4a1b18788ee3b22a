"""Where many spaces end, for those who wait for their next events."""

from collections.abc import Sequence

from ..model.times import Moment
from .protocol import LogReader
from .scans import placeholders
from .sql import SqlReader

_MOST_SPACES = 1024  # in one statement


def read_heads(log: LogReader, spaces: Sequence[str]) -> dict[str, Moment]:
    """Each space's last position and its time. They only say where to look, so their checksums are not read."""
    if own := getattr(log, "heads", None):  # a cluster's log asks each shard by itself
        return dict(own(spaces))
    if not isinstance(log, SqlReader):
        return {space: log.head(space).moment for space in spaces}
    heads = dict.fromkeys(spaces, Moment(0, 0))
    for start in range(0, len(spaces), _MOST_SPACES):
        part = list(spaces[start : start + _MOST_SPACES])
        part += part[-1:] * (2 ** (len(part) - 1).bit_length() - len(part))  # so that few statements are prepared
        sql = f"SELECT space, position, recorded_at FROM spaces WHERE space IN ({placeholders(part)})"
        heads.update({space: Moment(position, time) for space, position, time in log.rows(sql, part)})
    return heads
