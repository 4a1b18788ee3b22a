"""LangGraph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..common.extras import BuiltInAdapter
from ..common.runs import Users
from ..common.spaces import USER_SPACE, id_text
from ..common.tools import RunTools
from ..common.turns import Turns

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.tools import BaseTool
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.checkpoint.serde.base import SerializerProtocol
    from langgraph.store.base import BaseStore, TTLConfig


class LangGraphAdapter(BuiltInAdapter):
    """A store for LangGraph, LangChain's agents and LangMem.

    Each method raises FrameworkMissing if the framework is not installed, and InvalidInput for a wrong argument.
    """

    framework = "langgraph"

    def middleware(
        self,
        space_key: str | None = None,
        *,
        agent_id: str = "langgraph",
        space: str = USER_SPACE,
        save: bool = True,
        **recall: Any,
    ) -> AgentMiddleware[Any, Any]:
        """Returns middleware for `create_agent(middleware=[...])`.

        It stores each turn, and sends the model the profile and what it recalls.

        Args:
            space_key: Where the run's context, or `config["configurable"]`, has the user's id.
            agent_id: The agent that its writes belong to.
            space: The template that makes a space's name of the user's id.
            save: False stores no message.
            recall: `profile_tokens`, and options of `prompt_block`.
        """
        from .middleware import MemoryMiddleware

        return MemoryMiddleware(self.store, Users(space_key, space), Turns(agent_id, recall, save))

    def base_store(
        self,
        namespace: Sequence[str] | None = None,
        *,
        agent_id: str = "langgraph",
        shared: bool = True,
        index: Sequence[str] | None = None,
        ttl: TTLConfig | None = None,
    ) -> BaseStore:
        """Returns a `BaseStore` for `compile(store=...)`.

        Args:
            namespace: Labels such as `("memories", "{space}")`, of which that one names the space. With none, every
                namespace is in the adapter's space.
            agent_id: Stores with different ids keep separate items.
            shared: False leaves out other frameworks' memories.
            index: The paths of the fields that search reads. By default the whole value.
            ttl: LangGraph's `{"default_ttl": minutes, "refresh_on_read": True}`.
        """
        from .namespaces import Router
        from .store import Store

        return Store(Router(self.store, namespace), agent_id, shared, index, ttl)

    def checkpointer(
        self,
        space_key: str | None = None,
        *,
        agent_id: str = "langgraph",
        space: str = USER_SPACE,
        expose: Iterable[str] | bool | None = None,
        serde: SerializerProtocol | None = None,
    ) -> BaseCheckpointSaver[int]:
        """Returns a checkpointer for `compile(checkpointer=...)`.

        Args:
            space_key: Where `config["configurable"]` has the user's id. With none, the adapter's space is used.
            agent_id: Checkpointers with different ids keep separate threads.
            space: The template that makes a space's name of the user's id.
            expose: The channels that other agents can recall. By default all, or none if `serde` encrypts.
            serde: By default a serializer that builds only safe types and data classes that have been imported.
        """
        from .saver import Saver

        return Saver(self.store, Users(space_key, space), agent_id, expose, serde)

    def tools(
        self,
        *,
        agent_id: str = "langgraph",
        space_key: str | None = None,
        space: str = USER_SPACE,
        fixed: bool = False,
    ) -> list[BaseTool]:
        """Returns the tools remember, search_memory, correct_memory and forget_memory, for an agent or a `ToolNode`.

        Args:
            agent_id: The agent that its writes belong to.
            space_key: With `space`, as for `middleware`. By default they follow the middleware or the checkpointer.
            fixed: Keeps them in this adapter's space, whoever the run's user is.
        """
        from langchain_core.tools import StructuredTool

        from .runs import current_run

        users = Users(space_key, space)
        tools = RunTools(self.store, agent_id, fixed).plain(lambda _: current_run(users, fixed=fixed))
        # On an async run, LangChain calls a plain function on a thread.
        return [StructuredTool.from_function(tool, parse_docstring=True) for tool in tools]

    @staticmethod
    def label(id: object) -> str:
        """Any id, such as an e-mail address, as a legal namespace label. As `"{space}"`, it names that id's space."""
        label = id_text(id, "The id").replace("%", "%25").replace(".", "%2E")
        return "%2A" if label == "*" else label  # alone, it is a wildcard
