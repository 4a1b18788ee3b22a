"""A server's quotas: the bytes of each space, and each subject's calls to the model. Both are counted in the log."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from typing import Any, cast

from ..log import Transaction
from ..log.weights import weigh, weight_of
from ..model.checks import check_count
from ..model.conflicts import VersionConflict
from ..model.errors import LimitExceeded
from ..model.records import Record
from ..projections.sizes import Size, Sizes
from .records import Token
from .tokens import Tokens

Guard = Callable[[Transaction], Transaction]

_BUDGETS = "model_calls"  # their agent in the reserved space
_SMALLEST_RESULT = 1024  # bytes, without room for which a model is not asked
_ROOM_FOR_RENEWALS = 1.1  # some reads renew a lifetime, and memories in use should not expire because a space is full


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

    def guard(self, space: str) -> Guard | None:
        """What holds a transaction to the quota. The space is measured now, so that little is left for the lock."""
        if self.max_space_bytes is None:
            return None
        known = self.sizes.of(space)
        return lambda real: cast(Transaction, _BoundedTransaction(real, space, known, self._check_room))

    def spend_model_call(self, token: Token, space: str) -> None:
        """Counts a call whose result goes to `space`. Raises LimitExceeded if either quota forbids it."""
        if self.max_space_bytes is not None:
            self._check_room(space, self.bytes_of(space), _SMALLEST_RESULT)
        if self.max_model_calls is not None:
            self._spend(token.account, self.max_model_calls)
        self.count("model_calls")

    def count(self, name: str) -> None:
        with self._counting:
            self.counts[name] += 1

    def _check_room(self, space: str, used: int, wanted: int, share: float = 1) -> None:
        if self.max_space_bytes is not None and used + wanted > share * self.max_space_bytes:
            self.count("max-space-bytes")
            raise LimitExceeded(
                f"The space {space!r} holds {used:,} bytes, and this write would take it past its quota of "
                f"{self.max_space_bytes:,} (--max-space-bytes). Erase memories to make room: deleting keeps their "
                "history. Or ask the server's operator for more."
            )

    def _spend(self, account: str, most: int) -> None:
        system, key = self._tokens.system, hashlib.sha256(account.encode()).hexdigest()[:32]
        while True:
            day, stored = self._tokens.now().date(), system.get(_BUDGETS, key)
            spent = stored.value["calls"] if stored and stored.value["day"] >= str(day) else 0
            if spent >= most:
                self.count("max-model-calls")
                raise LimitExceeded(
                    f"{account!r} has used up its quota of {most:,} model calls a day (--max-model-calls). "
                    f"It starts afresh at 00:00 UTC on {day + timedelta(1)}."
                )
            value, version = {"day": str(day), "calls": spent + 1}, stored.version if stored else 0
            try:
                system.put(_BUDGETS, key, value, kind="state", expected_version=version)
            except VersionConflict:  # another request or server counted first
                continue
            return


class _BoundedTransaction:
    """Counts under the space's lock, so that writers in any number of processes cannot pass the quota together."""

    def __init__(self, real: Transaction, space: str, known: Size, check: Callable[[str, int, int, float], None]):
        self._real = real
        self._space = space
        self._check = check
        head = real.head(space)
        size = known.at(real, space, head)
        self._used = size.bytes if size else weigh(real, space, 0, head.position).bytes
        self._added = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def append(self, record: Record, secret: bytes) -> None:
        self._added += (weight := weight_of(record))
        if weight and record.operation in ("put", "touch"):  # the others take something away
            self._check(self._space, self._used, self._added, _ROOM_FOR_RENEWALS if record.operation == "touch" else 1)
        self._real.append(record, secret)
