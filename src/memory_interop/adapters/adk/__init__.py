"""Google's Agent Development Kit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..base import Adapter
from ..common.extras import lazy_exports, needs
from ..common.spaces import USER_SPACE

if TYPE_CHECKING:
    from google.adk.agents.context import Context
    from google.adk.plugins.base_plugin import BasePlugin
    from google.adk.tools.base_toolset import BaseToolset

    from .service import MemoryServiceFromUri, SharedMemoryService

_FIELDS = ("user_id", "app_name")

__all__ = ["ADKAdapter", "MemoryServiceFromUri"]
__getattr__ = lazy_exports(__name__, lambda name: needs(name, "adk"), MemoryServiceFromUri="service")


class ADKAdapter(Adapter):
    framework = "adk"

    def plugin(self, *, space: str = USER_SPACE, save: bool = True, **recall: Any) -> BasePlugin:
        """For `App(plugins=[...])`: stores each turn, and sends the model the profile and what it recalls.

        `space` may hold `{user_id}` and `{app_name}`. `recall` holds `profile_tokens` and options of `prompt_block`.
        """
        with needs("ADKAdapter.plugin()", "adk"):
            from .plugin import MemoryPlugin
        return MemoryPlugin(self.store, space, recall, save)

    def memory_service(self, *, space: str = USER_SPACE, **recall: Any) -> SharedMemoryService:
        """For `Runner(memory_service=...)`. `space` may hold `{user_id}` and `{app_name}`."""
        with needs("ADKAdapter.memory_service()", "adk"):
            from .service import SharedMemoryService
        return SharedMemoryService(self.store, space, recall)

    def tools(self, *, agent_id: str = "default", space: str | None = None) -> list[BaseToolset]:
        """For `Agent(tools=...)`: remember, search, correct and forget, in the space of the run's user.

        Unless `space` is given, it is named as by the app's plugin or memory service.
        """
        with needs("ADKAdapter.tools()", "adk"):
            from .toolset import MemoryToolset
        return [MemoryToolset(self.store, space, agent_id)]

    @staticmethod
    async def save_turn(callback_context: Context) -> None:
        """For `Agent(after_agent_callback=...)`: hands each turn to the runner's memory service."""
        await callback_context.add_session_to_memory()
