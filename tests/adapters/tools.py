"""The four tools as plain functions, with no framework."""

from memory_interop.adapters.common.runs import Run
from memory_interop.adapters.common.tools import RunTools


def memory_tools(store, agent_id="default", *, session_id=None):
    return RunTools(store, agent_id, fixed=True).plain(lambda _: Run(session_id=session_id))
