"""CrewAI."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...model.checks import brief, optional_name
from ...model.errors import InvalidInput
from ..common.extras import BuiltInAdapter
from ..common.turns import PROFILE_TOKENS, Turns

if TYPE_CHECKING:
    from crewai import BaseLLM
    from crewai.memory.unified_memory import Memory


class CrewAIAdapter(BuiltInAdapter):
    """A store for CrewAI. A crew names no user, so make its memory from `adapter.space(user_id)`.

    Each method raises FrameworkMissing if the framework is not installed, and InvalidInput for a wrong argument.
    """

    framework = "crewai"

    def memory(
        self,
        llm: BaseLLM | str | None = None,
        *,
        agent_id: str = "default",
        name: str | None = None,
        save: bool = True,
        max_tokens: int = 1000,
        profile_tokens: int = PROFILE_TOKENS,
        **options: Any,
    ) -> Memory:
        """Returns a memory for `Crew(memory=...)`, or for an agent or a flow.

        Each task is sent the profile and what is recalled for it, from the whole space.

        Args:
            llm: The model that extracts and consolidates memories. By default CrewAI's.
            agent_id: For what no agent saves. What an agent saves is kept under its role.
            name: It changes only what a memory of this name wrote. With none, `reset` takes only what this object
                saved, and consolidation only that and the saving agent's own records.
            save: False does not store the tasks as messages.
            max_tokens: The budget of what is recalled. `profile_tokens` is the profile's.
            options: Those of CrewAI's `Memory`, except `storage` and `embedder`.
        """
        from .crew_memory import CrewMemory
        from .storage import Storage, carry_texts

        self.require_space()
        known = CrewMemory.model_fields.keys() - {"llm", "storage", "embedder", "memory_kind"}
        if unknown := sorted(options.keys() - known):
            raise InvalidInput(
                f"Unknown option {brief(unknown[0])}. The store does the storing and embedding, and the other "
                f"options are: {', '.join(sorted(known))}."
            )
        if llm is not None:
            options["llm"] = llm
        turns = Turns(agent_id, {"max_tokens": max_tokens, "profile_tokens": profile_tokens}, save)
        storage = Storage(self.store, optional_name(name, "name"), turns, options.get("root_scope"))
        return CrewMemory(storage=storage, embedder=carry_texts, **options)
