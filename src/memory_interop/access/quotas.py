"""A server's quotas: the bytes of each space, and each subject's calls to the model. Both are counted in the log."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, cast

from ..engine.local import Guard
from ..log import Transaction
from ..log.weights import weigh, weight_of
from ..model.checks import check_count
from ..model.conflicts import VersionConflict
from ..model.errors import LimitExceeded
from ..model.records import Record
from ..projections.sizes import Size, Sizes
from ..requests.writes import Delete, Put, Write
from .records import Token
from .tokens import Tokens

_BUDGETS = "model_calls"  # their agent in the reserved space
_SMALLEST_RESULT = 1024  # bytes, without room for which a model is not asked
_WITH_RESERVE = 1.1  # times the quota, for the small writes that reading and forgetting make


class Quotas:
    """None lifts a quota. `counts` has this process's model calls, and its refusals by the name of the quota."""

    def __init__(self, tokens: Tokens, max_space_bytes: int | None = None, max_model_calls: int | None = None) -> None:
        self.max_space_bytes = None if max_space_bytes is None else check_count(max_space_bytes, "max_space_bytes", 1)
        self.max_model_calls = None if max_model_calls is None else check_count(max_model_calls, "max_model_calls")
        self.sizes = Sizes(tokens.engine.log)
        self.counts = Counter[str]()
        self._tokens = tokens
        self._counting = threading.Lock()

    def bytes_of(self, space: str) -> int:
        """What the space's events hold, as the quota counts it. This blocks, and checks no token."""
        return self.sizes.of(space).bytes

    def guard(self, space: str, writes: Sequence[Write]) -> Guard | None:
        """What holds a transaction to the quota. The space is measured now, so that little is left for the lock."""
        if self.max_space_bytes is None:
            return None
        known, share = self.sizes.of(space), _WITH_RESERVE if _is_forgetting(writes) else 1

        def check(used: int, record: Record) -> None:
            if record.operation == "put":
                self._check_room(space, used, share)
            elif record.operation == "touch" and not (record.expires_at and record.expires_at <= record.recorded_at):
                self._check_room(space, used, _WITH_RESERVE)  # memories in use should not expire for want of room

        return lambda real: cast(Transaction, _CountingTransaction(real, space, known, check))

    def check_model_call(self, token: Token, space: str) -> None:
        """Raises LimitExceeded if the token's budget is spent, or `space` has no room for a result."""
        if self.max_space_bytes is not None:
            self._check_room(space, self.bytes_of(space) + _SMALLEST_RESULT)
        if self.max_model_calls is not None:
            self._next_count(token.account, self.max_model_calls)

    def spend_model_call(self, token: Token) -> None:
        """Counts a call before it is made, or raises LimitExceeded."""
        while self.max_model_calls is not None:
            with suppress(VersionConflict):  # another request or server counted first
                self._tokens.system.commit([self._next_count(token.account, self.max_model_calls)])
                break
        self.count("model_calls")

    def count(self, name: str) -> None:
        with self._counting:
            self.counts[name] += 1

    def _check_room(self, space: str, used: int, share: float = 1) -> None:
        if self.max_space_bytes is not None and used > share * self.max_space_bytes:
            self.count("max-space-bytes")
            raise LimitExceeded(
                f"The space {space!r} has no room for this write within its quota of {self.max_space_bytes:,} bytes "
                "(--max-space-bytes). Erase memories to make room, since deleting keeps their history, or ask the "
                "server's operator for more."
            )

    def _next_count(self, account: str, most: int) -> Put:
        """The write that counts one more call. Its key is a digest, so the reserved space names no user."""
        key, day = hashlib.sha256(account.encode()).hexdigest()[:32], self._tokens.now().date()
        stored = self._tokens.system.get(_BUDGETS, key)
        spent = stored.value["calls"] if stored and stored.value["day"] >= str(day) else 0
        if spent >= most:
            self.count("max-model-calls")
            raise LimitExceeded(
                f"The subject {account!r} has used up its quota of {most:,} model calls a day (--max-model-calls). "
                f"It starts afresh at 00:00 UTC on {day + timedelta(1)}."
            )
        value, version = {"day": str(day), "calls": spent + 1}, stored.version if stored else 0
        return Put(agent_id=_BUDGETS, key=key, value=value, kind="state", expected_version=version)


class _CountingTransaction:
    """Counts under the space's lock, so that writers in any number of processes cannot pass the quota together."""

    def __init__(self, real: Transaction, space: str, known: Size, check: Callable[[int, Record], None]) -> None:
        self._real = real
        self._check = check
        head = real.head(space)
        size = known.at(real, space, head)
        self._used = size.bytes if size else weigh(real, space, 0, head.position).bytes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def append(self, record: Record, secret: bytes) -> None:
        if weight := weight_of(record):
            self._used += weight
            self._check(self._used, record)
        self._real.append(record, secret)


def _is_forgetting(writes: Sequence[Write]) -> bool:
    """Whether all that it stores is drawn from memories that it deletes, as when a message's other facts are kept."""
    deleted = {write.id for write in writes if isinstance(write, Delete)}
    return bool(deleted) and all(
        isinstance(write, Delete) or (isinstance(write, Put) and not deleted.isdisjoint(dict(write.derived_from or ())))
        for write in writes
    )
