"""The spaces that a client's tools work on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ...model.checks import brief
from ...model.errors import InvalidInput, NotFound
from ...store.stores import MemoryStore

Scope = Literal["workspace", "global"]


@dataclass(frozen=True)
class Scopes:
    """`store` is a view of the person's own space. `workspace` names the project's, and `agent_id` who writes."""

    store: MemoryStore
    workspace: str | None = None
    agent_id: str = "default"
    is_local: bool = True  # the client is on this machine, and so in its time zone
    older: Sequence[str] = ()  # the spaces of the project's other names, which are part of the workspace

    @property
    def names(self) -> tuple[Scope, ...]:
        """The narrowest first, which is where a write goes by default."""
        return ("global",) if self.workspace in (None, self.store.require_space()) else ("workspace", "global")

    def writing(self, scope: Scope | None) -> MemoryStore:
        if (scope or self.names[0]) == "global":
            return self.store.space(self.store.require_space())
        if self.workspace is None:
            raise InvalidInput(
                "This connection has no workspace. Use the scope 'global', or set the server up with a workspace."
            )
        return self.store.space(self.workspace)

    def reading(self, scope: Scope | None) -> list[MemoryStore]:
        return [store for name in ((scope,) if scope else self.names) for store in self.parts(name)]

    def parts(self, scope: Scope | None) -> list[MemoryStore]:
        """The spaces of the scope that a write goes to, with the one for new memories first."""
        return [self.writing(scope), *(self._older_in_use if (scope or self.names[0]) == "workspace" else ())]

    @cached_property
    def _older_in_use(self) -> list[MemoryStore]:
        """Most projects have none. A server lists only those that the token may read."""
        return [self.store.space(name) for name in self.older if name in self.store.spaces(name)]

    def scope_of(self, space: str) -> Scope:
        return "global" if space == self.store.require_space() else "workspace"

    def holder(self, id: str) -> MemoryStore:
        """The view whose space has events of this memory, live or not. A framework's own checkpoints are left alone."""
        for store in self.reading(None):
            events = store.history(id=id)
            if events and all(event.kind != "state" for event in events):
                return store
        raise NotFound(f"No memory has the id {brief(id)}. Take the id from a result of search.")
