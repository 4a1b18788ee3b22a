"""Makes a store smaller."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..log.protocol import Shrinkage
from ..model.checks import check_names, check_space
from ..model.errors import InvalidInput
from ..model.results import Residue
from ..model.times import Duration, check_ttl
from ..requests.upkeep import DropBodies
from ..store.stores import MemoryStore
from ..store.views import log_of


@dataclass(frozen=True)
class CompactionReport:
    """`versions` lost their bodies, of `dropped_bytes`. `horizons` has the first position left to read in each space.

    The store's sizes are None after a dry run, and where the log cannot tell. `pending` names what was not returned.
    """

    versions: int
    dropped_bytes: int
    horizons: dict[str, int]
    bytes_before: int | None
    bytes_after: int | None
    pending: tuple[Residue, ...]
    dry_run: bool


def compact_store(
    store: MemoryStore,
    *,
    drop_older_than: Duration | None = None,
    spaces: Iterable[str] | None = None,
    dry_run: bool = False,
) -> CompactionReport:
    """Returns erased and freed space to the disk. Writers wait while the files are rewritten.

    Args:
        drop_older_than: First drops for good the bodies of the versions that were superseded, and of the checkpoints
            that were deleted, longer ago than this. Reads before that horizon then raise InvalidInput.
        spaces: Where to drop them. By default, in all.
        dry_run: Only counts what would be dropped.

    Raises:
        InvalidInput: The store is a server, or `spaces` is given without an age.
    """
    log, names = log_of(store), check_names(spaces, "spaces")
    check_ttl(drop_older_than, "drop_older_than")
    if drop_older_than is None and names is not None:
        raise InvalidInput("The files are rewritten for the whole store. Leave out the space, or give an age to drop.")
    dropped, pending = {}, list[str]()
    if drop_older_than is not None:
        request = DropBodies(older_than=drop_older_than, dry_run=dry_run)
        for space in store.spaces() if names is None else list(map(check_space, names)):
            dropped[space] = store.space(space).run(request)
            if not dry_run:  # also if an earlier run was stopped before this
                pending += log.scrub(space) if dropped[space].versions or not log.is_local else ()
    shrunk = Shrinkage()
    if not dry_run:
        unable = Residue(f"{log.name}: this kind of log cannot return space to the disk.", "log", log.name)
        shrunk = log.shrink() if hasattr(log, "shrink") else Shrinkage(pending=[unable])
    # What a scrub of one file leaves, its rewrite reports again. A server's own logs are no matter of size.
    places = (each if isinstance(each, Residue) else Residue(each) for each in (() if log.is_local else pending))
    return CompactionReport(
        sum(each.versions for each in dropped.values()),
        sum(each.size for each in dropped.values()),
        {space: each.horizon for space, each in dropped.items() if each.versions},
        shrunk.before,
        shrunk.after,
        tuple(dict.fromkeys([*(place for place in places if place.is_clearable), *shrunk.pending])),
        bool(dry_run),
    )
