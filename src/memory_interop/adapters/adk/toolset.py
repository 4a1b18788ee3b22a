"""The memory tools, for an agent that serves many users."""

from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool

from ...store.stores import MemoryStore
from ..common.runs import Run, RunTools
from ..common.spaces import USER_SPACE
from .plugin import MemoryPlugin, outermost, owner_of
from .service import SharedMemoryService


class MemoryToolset(BaseToolset):
    """With no `space` template, it takes that of the app's plugin or memory service."""

    def __init__(self, store: MemoryStore, space: str | None, agent_id: str) -> None:
        # ADK keeps a toolset's last answer by invocation id, which a caller may choose. These tools hold a user.
        super().__init__(disable_invocation_cache=True)
        self._tools = RunTools(store, agent_id, fixed=False)
        self._own = SharedMemoryService(store, USER_SPACE if space is None else space, {})
        self._follows = space is None

    async def get_tools(self, readonly_context: ReadonlyContext | None = None) -> list[BaseTool]:
        if readonly_context is None:
            return []  # outside a run there is no user
        invocation = outermost(readonly_context._invocation_context)
        plugins = [each.service for each in invocation.plugin_manager.plugins if isinstance(each, MemoryPlugin)]
        services = [each for each in (*plugins, invocation.memory_service) if isinstance(each, SharedMemoryService)]
        service = services[0] if services and self._follows else self._own
        run = Run(service.view(*owner_of(invocation)).space_name, True, invocation.session.id)
        return [FunctionTool(tool) for tool in self._tools.threaded(lambda _: run)]
