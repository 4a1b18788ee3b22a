"""What a store holds of a user beside their own space: the workspaces below it, and the tokens and consents."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...log import Log, LogReader, Scan
from ...log.pages import read_between, scan_all
from ...model.checks import SYSTEM_SPACE
from ...model.names import DEMANDS, TOKENS
from ...model.records import Record
from ...model.results import Holdings
from ...model.times import Moment
from .. import read_audit


def is_theirs(user: str, space: str) -> bool:
    return space == user or space.startswith(f"{user}/")


def is_their_grant(user: str, grant: Mapping[str, Any]) -> bool:
    """Whether it reaches the user's spaces and no others."""
    return is_theirs(re.sub(r"[\\*]", r"\\\g<0>", user), grant["space"])


def access_records(
    log: LogReader, user: str, after: int, upto: int, earlier: Mapping[str, Record]
) -> dict[str, Record]:
    """By id, the last version of each consent and token that has named the user's spaces, ended ones too.

    `earlier` is the result for the log up to `after`.
    """
    found = dict(earlier)
    for record in read_between(log, SYSTEM_SPACE, after, upto):
        if record.operation == "put" and not record.erased and (record.id in found or _names(record, user)):
            found[record.id] = record
    return found


def holdings(log: Log, user: str, now: int) -> Holdings:
    scan = Scan(Moment(log.head(SYSTEM_SPACE).position, now), agent_ids=[TOKENS, DEMANDS])
    live = [record for record in scan_all(log, SYSTEM_SPACE, scan) if _names(record, user)]

    def values(agent_id: str) -> Iterator[dict[str, Any]]:
        return (record.content()["value"] for record in live if record.agent_id == agent_id)

    tokens = [
        {name: item for name, item in token.items() if name != "sha256"}
        | {"grants": [grant for grant in token["grants"] if is_their_grant(user, grant)]}
        for token in values(TOKENS)
    ]
    # A workspace that has only read the user's own space has read records, and no events to be listed by.
    readers = {space for space in read_audit.origin_spaces(log, user) if is_theirs(user, space)}
    workspaces = [space for space in sorted({*log.spaces(f"{user}/"), *readers}) if _holds_anything(log, space)]
    return Holdings(workspaces, list(values(DEMANDS)), tokens)


def _names(record: Record, user: str) -> bool:
    if record.agent_id == DEMANDS:
        return is_theirs(user, record.content()["value"]["space"])
    return record.agent_id == TOKENS and any(is_their_grant(user, g) for g in record.content()["value"]["grants"])


def _holds_anything(log: LogReader, space: str) -> bool:
    records = read_between(log, space, 0, log.head(space).position)
    return bool(log.reads(space, None, None, "", 1)) or not all(record.erased for record in records)
