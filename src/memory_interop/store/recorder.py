"""Who a view reads as, and the record that each of its reads leaves."""

import functools
import json
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..model.checks import MAX_QUERY_BYTES
from ..model.errors import PermissionDenied, StoreUnavailable
from ..model.json_form import plain
from ..model.read_records import Shown
from ..model.results import Memory
from ..requests.base import Engine, Scope
from ..requests.events import RecordRead

_log = logging.getLogger("memory_interop")


class Reader(NamedTuple):
    """The agent and the run that a view's read records name.

    An adapter's `is_default` reader never fails a read. It leaves out the run's own messages, which are sent at every
    turn, and the query, which is a copy of a prompt that erasing the message would not reach.
    """

    agent_id: str
    run_id: str | None = None
    is_default: bool = False

    def record(self, engine: Engine, scope: Scope, memories: Iterable[Memory], asked: Any, **fields: Any) -> None:
        """`asked` is a query or a filter. A framework's own state is not shown to an agent, so it is left out."""
        if self.is_default:
            asked, memories = None, (memory for memory in memories if not self._is_own(scope.space, memory))
        shown = [Shown(m.space, m.id, m.version, m.position) for m in memories if m.kind != "state"]
        if not shown:
            return
        query = asked if asked is None or isinstance(asked, str) else json.dumps(plain(asked))[:MAX_QUERY_BYTES]
        try:
            engine.run(
                scope, RecordRead(agent_id=self.agent_id, run_id=self.run_id, query=query, shown=shown, **fields)
            )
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
