"""CrewAI."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...model.checks import brief, optional_name
from ...model.errors import InvalidInput
from ..base import Adapter
from ..common.extras import needs
from ..common.turns import PROFILE_TOKENS, Turns

if TYPE_CHECKING:
    from crewai import BaseLLM
    from crewai.memory.unified_memory import Memory

__all__ = ["CrewAIAdapter"]


class CrewAIAdapter(Adapter):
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
        """For `Crew(memory=...)`, or an agent's or a flow's, with the options of CrewAI's `Memory`.

        Each task is sent the profile and what is recalled for it, and with `save` is stored.
        It recalls the whole space, and changes only what a memory of this `name` wrote. With no name, `reset` takes
        only what this very object saved, and consolidation only that and the saving agent's own records.
        What an agent saves is kept under its role, and the rest under `agent_id`.
        """
        with needs("CrewAIAdapter.memory()", "crewai"):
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
        turns = Turns(agent_id, {"max_tokens": max_tokens, "profile_tokens": profile_tokens})
        storage = Storage(self.store, optional_name(name, "name"), turns, options.get("root_scope"), save)
        return CrewMemory(storage=storage, embedder=carry_texts, **options)
