"""A commit by a token that cannot both read and write the whole space."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

from ..engine.local import Guard, LocalEngine
from ..log import Transaction
from ..model.conflicts import VersionConflict
from ..model.errors import PermissionDenied
from ..model.results import Memory
from ..model.texts import text_of
from ..model.times import to_datetime
from ..requests.base import Scope
from ..requests.reads import Get
from ..requests.writes import RETRY_KEY_PREFIX, AddMessages, Commit, Delete, Put, Write
from .grants import Reach
from .transaction import NarrowedTransaction

_CANNOT_MERGE = "on_conflict reads the stored value, which the token cannot. Write without it."


def commit_narrowed(
    engine: LocalEngine,
    scope: Scope,
    request: Commit,
    readable: Reach,
    writable: Reach,
    if_readable: Callable[[Memory | None], Memory | None],
    quota: Guard | None,
) -> list[list[Memory]]:
    def guard(real: Transaction) -> Transaction:
        return cast(Transaction, NarrowedTransaction(quota(real) if quota else real, scope.space, readable, writable))

    own, writes = partial(_own_key, scope.stamp.subject), []
    for write in request.writes:
        if isinstance(write, Put):
            if write.on_conflict:  # an error in merging would describe the stored value
                address = Get.unchecked(agent_id=write.agent_id, key=write.key, id=write.id)
                current = None if write.is_remembered else engine.get(scope, address)
                if not readable or (current and not readable.covers(current)):
                    raise PermissionDenied(_CANNOT_MERGE)
            write = write.but(idempotency_key=own(write.idempotency_key), import_id=own(write.import_id))
        writes.append(write)
    scope = scope._replace(stamp=scope.stamp._replace(import_ids=tuple(str(own(id)) for id in scope.stamp.import_ids)))
    try:
        results = engine.batch(scope, request.but(writes=writes, idempotency_key=own(request.idempotency_key)), guard)
    except VersionConflict as conflict:
        shown = if_readable(conflict.current)
        if conflict.current and not shown and getattr(writes[conflict.index], "fingerprint", None):
            raise PermissionDenied(_CANNOT_MERGE) from None
        conflict.current = shown
        raise
    pairs = zip(writes, results, strict=True)
    return [[if_readable(memory) or _echo(memory, write) for memory in memories] for write, memories in pairs]


def _own_key(subject: str | None, key: str | None) -> str | None:
    """A key that differs from every other subject's. Else a token could fetch their results, or block their writes."""
    own = key and hashlib.sha256(f"{subject} {key}".encode()).hexdigest()
    return f"{RETRY_KEY_PREFIX}{own}" if key and key.startswith(RETRY_KEY_PREFIX) else own


def _echo(memory: Memory, write: Write) -> Memory:
    """A result that the token cannot read holds no content but what its caller sent."""
    if isinstance(write, AddMessages):
        return memory
    if isinstance(write, Put):
        value, context = write.value, write.context
    else:  # the version is another write's
        value, context, unknown = None, None, to_datetime(0)
        expires_at = None if isinstance(write, Delete) else memory.expires_at
        memory = replace(memory, actor="", source_framework=None, created_at=unknown, updated_at=unknown)
        memory = replace(memory, valid_from=unknown, expires_at=expires_at)
    return replace(memory, value=value, text=text_of(value), context=context or {}, schema=None, derived_from=())
