"""Going on with a SQLite store that refuses to open because its last writes may be lost."""

import os
from dataclasses import dataclass

from ..log.sqlite.setup import recover_file
from ..model.errors import InvalidInput
from .backups import backup_path, check_exists, open_log_only
from .verification import Problem, verify_store


@dataclass(frozen=True)
class RecoveryReport:
    """`lost_events` is None if the -ack file is lost too. `problems` are what `verify` finds afterwards."""

    lost_events: int | None
    problems: tuple[Problem, ...]


def recover_store(path: str | os.PathLike[str]) -> RecoveryReport:
    """Accepts the SQLite store at `path` as it stood after its last whole commit, and verifies it.

    Nothing else may have it open. Returns what was lost and found. Raises InvalidInput if `path` names no such file.
    """
    if "://" in os.fspath(path):
        raise InvalidInput("Only a SQLite store is recovered this way. Give the path of its file.")
    check_exists(file := backup_path(path))
    lost = recover_file(str(file))
    with open_log_only(file) as store:
        return RecoveryReport(lost, verify_store(store).problems)
