"""What a view that acts as an agent does with the result of each read."""

import functools
import json
import logging
from collections.abc import Iterable, Set
from datetime import datetime
from typing import Any, NamedTuple

from ..engine.protocol import Engine
from ..model.checks import MAX_QUERY_BYTES
from ..model.errors import PermissionDenied, StoreUnavailable
from ..model.read_records import Showing, Shown
from ..model.results import Memory

_log = logging.getLogger("memory_interop")


class Recorder(NamedTuple):
    """An adapter's `is_default` recorder never fails a read. It leaves out the run's own messages, which are sent at
    every turn, and the query, which is a copy of a prompt that erasing the message would not reach.
    """

    engine: Engine
    agent_id: str
    run_id: str | None
    is_default: bool = False

    def record(
        self,
        space: str,
        verb: str,
        memories: Iterable[Memory],
        asked: Any,
        as_of: int | datetime | None,
        position: int | None = None,
    ) -> None:
        """`asked` is a query or a filter. A framework's own state is not shown to an agent, so it is left out."""
        if self.is_default:
            asked, memories = None, (memory for memory in memories if not self._is_own(space, memory))
        shown = tuple(Shown(m.space, m.id, m.version, m.position) for m in memories if m.kind != "state")
        if not shown:
            return
        if not (asked is None or isinstance(asked, str)):
            asked = json.dumps(asked, default=lambda item: list(item) if isinstance(item, Set) else str(item))[
                :MAX_QUERY_BYTES
            ]
        head = position if as_of is None else None
        try:
            self.engine.record_read(space, Showing(self.agent_id, self.run_id, verb, asked, as_of, shown, head))
        except (PermissionDenied, StoreUnavailable) as error:
            if not self.is_default:
                raise
            _warn_once(str(error))

    def _is_own(self, space: str, memory: Memory) -> bool:
        said_here = memory.space == space and memory.context.get("session_id") == self.run_id
        return self.run_id is not None and said_here and memory.kind == "episodic" and memory.actor == self.agent_id


@functools.lru_cache(64)
def _warn_once(cause: str) -> None:
    _log.warning("Reads are not being recorded, so trace will not show them: %s", cause)
