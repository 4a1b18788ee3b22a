"""Pydantic AI."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...model.errors import InvalidInput
from ..base import Adapter
from ..common.extras import needs
from ..common.spaces import USER_SPACE, SpaceTemplate
from ..common.turns import PROFILE_TOKENS, Turns

if TYPE_CHECKING:
    from pydantic_ai import RunContext
    from pydantic_ai_harness.memory import Memory, MemoryStore

__all__ = ["PydanticAIAdapter"]


class PydanticAIAdapter(Adapter):
    framework = "pydantic_ai"

    def memory(
        self,
        *,
        namespace: object | Callable[[RunContext[Any]], object] = None,
        space: str = USER_SPACE,
        save: bool = True,
        profile_tokens: int = PROFILE_TOKENS,
        **options: Any,
    ) -> Memory[Any]:
        """For `Agent(capabilities=[...])`: stores each turn, and sends the model the profile and what it recalls.

        It is the harness's `Memory`, with its options. `namespace` is a user's id, or a function from the run to one.
        Without it the adapter's space is used.
        """
        with needs("PydanticAIAdapter.memory()", "pydantic-ai"):
            from .capability import RecallingMemory
            from .file_store import FileStore

        if options.keys() & {"store", "store_resolver"}:
            raise InvalidInput("The adapter is the store. To choose a user for each run, pass a function as namespace.")
        if namespace is None and space != USER_SPACE:
            raise InvalidInput("A space template needs a namespace. For one fixed space, use adapter.space(name).")
        template = SpaceTemplate(space)
        options.setdefault("injection_errors", "raise")
        if callable(namespace):
            options["store_resolver"] = lambda ctx: FileStore(template.view(self.store, user_id=namespace(ctx)), None)
        else:
            view = self.store if namespace is None else template.view(self.store, user_id=namespace)
            view.require_space()
            options["store"] = FileStore(view, None)
        memory = RecallingMemory(**options)
        memory.turns, memory.save = Turns(memory.agent_name, {"profile_tokens": profile_tokens}), save
        return memory

    def memory_store(self, *, space: str = USER_SPACE) -> MemoryStore:
        """For the harness's `Memory(store)`. Its `namespace` is a user's id; with none, the adapter's space serves."""
        with needs("PydanticAIAdapter.memory_store()", "pydantic-ai"):
            from .file_store import FileStore

        return FileStore(self.store, space)
