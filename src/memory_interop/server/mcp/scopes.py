"""The one or two spaces that a client's tools work on."""

from dataclasses import dataclass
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
        return [self.writing(name) for name in ((scope,) if scope else self.names)]

    def scope_of(self, space: str) -> Scope:
        return "global" if space == self.store.require_space() else "workspace"

    def holder(self, id: str) -> MemoryStore:
        """The view whose space has events of this memory, live or not. A framework's own checkpoints are left alone."""
        for store in self.reading(None):
            events = store.history(id=id)
            if events and all(event.kind != "state" for event in events):
                return store
        raise NotFound(f"No memory has the id {brief(id)}. Take the id from a result of search.")
