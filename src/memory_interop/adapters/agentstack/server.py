"""The agent's side."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from agentstack_sdk.a2a.extensions.base import BaseExtensionServer

from ...model.checks import brief
from ...model.errors import InvalidInput, PermissionDenied
from ...store.stores import AsyncMemoryStore, MemoryStore
from ...store.views import stamped
from .spec import MemoryExtensionMetadata, MemoryExtensionSpec, MemoryFulfillment


class MemoryExtensionServer(BaseExtensionServer[MemoryExtensionSpec, MemoryExtensionMetadata]):  # type: ignore[no-untyped-call]
    """A parameter of an agent's function. It is false if the caller fulfilled nothing.

    Further items of its `Annotated` are the only servers that a caller may name.
    """

    def __init__(self, spec: MemoryExtensionSpec, *servers: str) -> None:
        super().__init__(spec, *servers)
        self._servers = [server.rstrip("/") for server in servers]
        self._stores: dict[str, MemoryStore] = {}
        self._open = ExitStack()

    def __bool__(self) -> bool:
        return bool(self.data and self.data.memory_fulfillments)

    def fulfillment(self, name: str = "default") -> MemoryFulfillment:
        """Returns the caller's answer to the demand `name`.

        Raises InvalidInput if the agent declares no such demand, and PermissionDenied if the caller did not fulfil it.
        """
        if name not in self.spec.params.memory_demands:
            raise InvalidInput(f"No demand is named {brief(name)}. Use: {', '.join(self.spec.params.memory_demands)}.")
        found: MemoryFulfillment | None = self.data and self.data.memory_fulfillments.get(name)
        if found is None:
            raise PermissionDenied(f"The caller did not fulfil the memory demand {name!r}. Go on without memory.")
        return found

    def store(self, name: str = "default") -> AsyncMemoryStore:
        """Returns the user's space, as far as the token reaches. It closes when the run ends. Give adapters its `sync`.

        Raises as `fulfillment` does, and PermissionDenied if the caller names a server that the agent does not allow.
        """
        if name not in self._stores:
            given = self.fulfillment(name)
            if self._servers and given.api_base.rstrip("/") not in self._servers:
                raise PermissionDenied("The caller named a memory server that this agent does not use. Name another.")
            store = MemoryStore(given.api_base, token=given.api_key.get_secret_value(), space=given.space)
            self._open.enter_context(store)
            self._stores[name] = stamped(store, source_framework="agentstack")
        return self._stores[name].aio

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        with self._open:
            yield
