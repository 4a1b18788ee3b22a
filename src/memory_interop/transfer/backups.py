"""A backup is a store in one SQLite file, whatever log it was taken from."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import overload

from ..log.pages import read_between
from ..log.protocol import Log
from ..log.sqlite.setup import is_older
from ..model.errors import InvalidInput, StoreUnavailable
from ..model.results import Residue
from ..requests.base import Scope, Stamp
from ..requests.erasures import RepeatErasures
from ..requests.upkeep import Progress
from ..store.stores import MemoryStore
from ..store.views import log_of
from .store_copy import CopyReport, copy_store, is_same_log, share_event
from .verification import verify_store

_UNFINISHED = "memory-interop-unfinished-backup-"

_RESTORER = Stamp(actor="$restore")


def backup_store(store: MemoryStore, path: str | os.PathLike[str], *, progress: Progress | None = None) -> CopyReport:
    """Writes a new file at `path`, whole or not at all, with every write that returned before the call.

    Writers carry on. `progress` and the result are as for `copy_store`. Raises InvalidInput if the file exists or its
    folder does not, and StoreUnavailable if it cannot be written.
    """
    file = backup_path(path)
    if os.path.lexists(file):
        raise InvalidInput(f"{file} exists. Name a new file, or bring that backup up to date with `copy`.")
    if not file.parent.is_dir():
        raise InvalidInput(f"Cannot write {file}. Name a file in a folder that exists.")
    try:
        with _temporary_folder(file.parent) as folder:
            partial = Path(folder, file.name)
            partial.touch(0o600)
            with open_log_only(partial) as backup:
                report = copy_store(store, backup, progress=progress)
            # Closing merges these into the main file, and is silent if that fails.
            if Path(f"{partial}-wal").exists() or Path(f"{partial}-ack").exists():
                raise StoreUnavailable(f"Cannot finish {file}. Free some disk space and try again.")
            os.replace(partial, file)
            _flush(file.parent)
    except OSError as error:
        raise StoreUnavailable(f"Cannot write {file}: {error.strerror}. Check the folder and the disk space.") from None
    return report


@dataclass(frozen=True)
class RestoreReport(CopyReport):
    """`erased` and `redacted` count the memories whose erasure or redaction was repeated. `pending` is a receipt's."""

    erased: int = 0
    redacted: int = 0
    pending: tuple[Residue, ...] = ()


@overload
def restore_store(
    path: str | os.PathLike[str], store: MemoryStore, *, replaces: None = None, progress: Progress | None = None
) -> CopyReport: ...
@overload
def restore_store(
    path: str | os.PathLike[str], store: MemoryStore, *, replaces: MemoryStore, progress: Progress | None = None
) -> RestoreReport: ...
def restore_store(
    path: str | os.PathLike[str],
    store: MemoryStore,
    *,
    replaces: MemoryStore | None = None,
    progress: Progress | None = None,
) -> CopyReport:
    """Verifies a backup, then copies it into a store that is empty or holds an earlier part of it.

    `replaces` is the store that the backup was taken from: its later erasures, redactions and revocations are
    repeated. `progress` is as for `copy_store`. Returns the counts of what was copied and repeated. Raises
    StoreUnavailable if the backup is damaged, and InvalidInput if `store` has other events.
    """
    with _opened(backup_path(path)) as backup:
        if damage := [problem for problem in verify_store(backup).problems if not problem.rebuildable]:
            raise StoreUnavailable(f"The backup {path} is damaged, and nothing was restored. {damage[0]} Use another.")
        if replaces is None:
            return copy_store(backup, store, progress=progress)
        old, saved, new = log_of(replaces), log_of(backup), log_of(store)
        _check_replaced(old, saved, new)
        heads = {space: saved.head(space).position for space in saved.spaces("")}
        if _has_begun(saved, new, heads):
            copied = CopyReport(len(backup.spaces()), added=0, skipped=sum(heads.values()), read_records=0)
        else:
            copied = copy_store(backup, store, progress=progress)
    try:
        receipt, redacted = store.view(scope=Scope(stamp=_RESTORER)).run(RepeatErasures(replaced=old))
    except StoreUnavailable as error:
        raise StoreUnavailable(
            f"The backup is restored, but not all of the erasures of {old.name} are repeated. {error} "
            "Run this again, or repeat them from your own list before anyone uses the store."
        ) from None
    return RestoreReport(**vars(copied), erased=receipt.count, redacted=redacted, pending=receipt.pending)


def _check_replaced(replaced: Log, backup: Log, target: Log) -> None:
    """An unrelated store has no erasures to repeat, so naming the wrong one would seem to succeed."""
    if is_same_log(replaced, target):
        raise InvalidInput("The replaced store and the target are the same. Restore to an empty location.")
    if (spaces := backup.spaces("")) and not any(share_event(backup, replaced, space, 1) for space in spaces):
        raise InvalidInput(f"The backup was not taken from {replaced.name}. Nothing was restored. Check both.")


def _has_begun(backup: Log, target: Log, heads: dict[str, int]) -> bool:
    """Whether an earlier run finished the copy, and went on to repeat erasures."""
    if not all(share_event(backup, target, space, head) for space, head in heads.items()):
        return False
    later = (read_between(target, space, head, target.head(space).position) for space, head in heads.items())
    return {event.actor for events in later for event in events} == {_RESTORER.actor}


def open_log_only(location: str | os.PathLike[str] | None) -> MemoryStore:
    """A store that loads no model and reaches no backend."""
    return MemoryStore(location, embedder="none", backend="native")


def check_exists(file: Path) -> None:
    """Opening a mistyped path would make an empty store there."""
    if not file.is_file() or not file.stat().st_size:
        raise InvalidInput(f"There is no store at {file}. Check the path.")


def backup_path(path: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(path):
        raise InvalidInput("A backup is a file, not a URL. Between two logs, use `copy`.")
    return Path(path).expanduser().absolute()


@contextmanager
def _opened(file: Path) -> Iterator[MemoryStore]:
    check_exists(file)
    with ExitStack() as stack:
        # Open a copy if SQLite cannot make its files beside it, or if opening would upgrade the backup's format.
        if not os.access(file.parent, os.W_OK) or is_older(file):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            for part in (file, Path(f"{file}-wal"), Path(f"{file}-ack")):
                if part.exists():
                    shutil.copyfile(part, Path(folder, part.name))
            file = Path(folder, file.name)
        yield stack.enter_context(open_log_only(file))


@contextmanager
def _temporary_folder(parent: Path) -> Iterator[str]:
    """A new folder, locked while in use. Those of killed backups go first: no erasure would reach what they hold."""
    for other in parent.glob(f"{_UNFINISHED}*"):
        # An empty one may be about to be locked.
        with suppress(OSError), ExitStack() as stack:
            if any(other.iterdir()) and _lock(other, stack):
                shutil.rmtree(other)
    with ExitStack() as stack, tempfile.TemporaryDirectory(dir=parent, prefix=_UNFINISHED) as folder:
        _lock(folder, stack)
        yield folder


def _lock(folder: str | Path, stack: ExitStack) -> bool:
    """False if another has it, or the system has no such locks."""
    try:
        import fcntl

        stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (ImportError, OSError):
        return False
    return True


def _flush(folder: Path) -> None:
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
