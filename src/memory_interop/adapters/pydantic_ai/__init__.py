"""Pydantic AI."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...model.errors import InvalidInput
from ..common.extras import BuiltInAdapter
from ..common.spaces import USER_SPACE, SpaceTemplate
from ..common.turns import PROFILE_TOKENS, Turns

if TYPE_CHECKING:
    from pydantic_ai import RunContext
    from pydantic_ai_harness.memory import Memory, MemoryStore


class PydanticAIAdapter(BuiltInAdapter):
    """A store for Pydantic AI and its harness.

    Each method raises FrameworkMissing if the framework is not installed, and InvalidInput for a wrong argument.
    """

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
        """Returns the harness's `Memory` capability, for `Agent(capabilities=[...])`.

        It stores each turn, and sends the model the profile and what it recalls.

        Args:
            namespace: A user's id, or a function from the run to one. With none, the adapter's space is used.
            space: The template that makes a space's name of the user's id.
            save: False stores no message.
            profile_tokens: The profile's budget. 0 sends none.
            options: Those of the harness's `Memory`, except `store` and `store_resolver`.
        """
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
        memory.turns = Turns(memory.agent_name, {"profile_tokens": profile_tokens}, save)
        return memory

    def memory_store(self, *, space: str = USER_SPACE) -> MemoryStore:
        """Returns a file store for the harness's `Memory(store, namespace=...)`.

        The namespace is the user's id in the `space` template. With no namespace, the adapter's space is used.
        """
        from .file_store import FileStore

        return FileStore(self.store, space)
