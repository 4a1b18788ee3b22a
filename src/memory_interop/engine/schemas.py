"""Schemas, kept as memories so that their revisions are in the log.

The whole store's are in the reserved space. A tenant's are in its own space, so no other tenant meets them.
"""

from collections.abc import Callable

from ..log import Log, Transaction
from ..model.checks import SYSTEM_SPACE, to_canonical_json
from ..model.schemas import compile_schema
from ..requests.base import Scope
from ..requests.reads import Query
from ..requests.upkeep import RegisterSchema
from ..requests.writes import Put
from .appender import Appender, current_version
from .validation import agent_in
from .writer import Writer

SHARED = Scope(SYSTEM_SPACE)


def listing(home: str) -> Query:
    return Query(agent_ids=[agent_in(home)], order_by="key", limit=None)


def register(log: Log, home: Scope, request: RegisterSchema, now: Callable[[], int]) -> int:
    """Returns the revision."""
    space, agent_id, definition = home.space, agent_in(home.space), request.definition
    compile_schema(request.name, definition)

    def work(log: Transaction) -> int:
        live = current_version(log, space, log.latest(space, (agent_id, request.name)), 0)
        is_same = live and to_canonical_json(live.content()["value"]) == to_canonical_json(definition)
        if live and (is_same or not request.replace):
            return live.version
        put = Put(agent_id=agent_id, key=request.name, value=definition, context={}, kind="state")
        return Writer(Appender(log, space, now(), home.stamp)).run([put], None)[0][0].version

    return log.transact(space, work)
