"""Google's Agent Development Kit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..common.extras import BuiltInAdapter, lazy_exports
from ..common.spaces import USER_SPACE

if TYPE_CHECKING:
    from google.adk.agents.context import Context
    from google.adk.plugins.base_plugin import BasePlugin
    from google.adk.tools.base_toolset import BaseToolset

    from .service import MemoryServiceFromUri, SharedMemoryService


__all__ = ["ADKAdapter", "MemoryServiceFromUri"]


class ADKAdapter(BuiltInAdapter):
    """A store for Google's Agent Development Kit. Each user's memories are in that user's space.

    Each method raises FrameworkMissing if the framework is not installed, and InvalidInput for a wrong argument.
    """

    framework = "adk"

    def plugin(self, *, space: str = USER_SPACE, save: bool = True, **recall: Any) -> BasePlugin:
        """Returns a plugin for `App(plugins=[...])`.

        It stores each turn, and sends the model the profile and what it recalls. The app's name is the agent id.

        Args:
            space: The template that names a run's space. It may hold `{user_id}` and `{app_name}`.
            save: False stores no message.
            recall: `profile_tokens`, and options of `prompt_block`.
        """
        from .plugin import MemoryPlugin

        return MemoryPlugin(self.store, space, recall, save)

    def memory_service(self, *, space: str = USER_SPACE, **recall: Any) -> SharedMemoryService:
        """Returns a service for `Runner(memory_service=...)`, which ADK's own memory tools read.

        Args:
            space: The template that names a run's space. It may hold `{user_id}` and `{app_name}`.
            recall: Options of `prompt_block`.
        """
        from .service import SharedMemoryService

        return SharedMemoryService(self.store, space, recall)

    def tools(self, *, agent_id: str = "default", space: str | None = None) -> list[BaseToolset]:
        """Returns the tools remember, search_memory, correct_memory and forget_memory, for `Agent(tools=...)`.

        Args:
            agent_id: The agent that its writes belong to.
            space: A template as for `plugin`. By default that of the app's plugin or memory service.
        """
        from .plugin import MemoryToolset

        return [MemoryToolset(self.store, space, agent_id)]

    @staticmethod
    async def save_turn(callback_context: Context) -> None:
        """For `Agent(after_agent_callback=...)`: hands each turn to the runner's memory service."""
        await callback_context.add_session_to_memory()


__getattr__ = lazy_exports(ADKAdapter, MemoryServiceFromUri="service")
