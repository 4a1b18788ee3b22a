"""LangGraph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..base import Adapter
from ..common.extras import needs
from ..common.runs import RunTools, Users
from ..common.spaces import USER_SPACE
from ..common.turns import Turns
from .labels import to_label

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.tools import BaseTool
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.checkpoint.serde.base import SerializerProtocol
    from langgraph.store.base import BaseStore, TTLConfig

__all__ = ["LangGraphAdapter"]


class LangGraphAdapter(Adapter):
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
        """For `create_agent(middleware=[...])`: stores each turn, and sends the model the profile and what it recalls.

        The user's id is under `space_key` in the run's context or in `config["configurable"]`. `recall` holds
        `profile_tokens` and options of `prompt_block`.
        """
        with needs("LangGraphAdapter.middleware()", "langgraph"):
            from .middleware import MemoryMiddleware

        return MemoryMiddleware(self.store, Users(space_key, space), Turns(agent_id, recall), save)

    def base_store(
        self,
        namespace: Sequence[str] | None = None,
        *,
        agent_id: str = "langgraph",
        shared: bool = True,
        index: Sequence[str] | None = None,
        ttl: TTLConfig | None = None,
    ) -> BaseStore:
        """For `compile(store=...)`. With a `namespace` like `("memories", "{space}")`, that label names the space.

        `shared=False` leaves other frameworks' memories out. `index` has the paths of the fields that search reads.
        """
        with needs("LangGraphAdapter.base_store()", "langgraph"):
            from .store import Store

        return Store(self.store, namespace, agent_id, shared, index, ttl)

    def checkpointer(
        self,
        space_key: str | None = None,
        *,
        agent_id: str = "langgraph",
        space: str = USER_SPACE,
        expose: Iterable[str] | bool | None = None,
        serde: SerializerProtocol | None = None,
    ) -> BaseCheckpointSaver[int]:
        """For `compile(checkpointer=...)`. `config["configurable"][space_key]` is the user id in the `space` template.

        `expose` names the channels that other agents can read: by default all, or none if `serde` encrypts.
        """
        with needs("LangGraphAdapter.checkpointer()", "langgraph"):
            from .saver import Saver

        return Saver(self.store, space_key, space, agent_id, expose, serde)

    def tools(
        self,
        *,
        agent_id: str = "langgraph",
        space_key: str | None = None,
        space: str = USER_SPACE,
        fixed: bool = False,
    ) -> list[BaseTool]:
        """Tools with which a model remembers, searches, corrects and forgets.

        They follow the user that the middleware or the checkpointer names, or else their own `space_key`.
        With `fixed`, they stay in this adapter's space for every user.
        """
        with needs("LangGraphAdapter.tools()", "langgraph"):
            from langchain_core.tools import StructuredTool

            from .runs import current_run

        users = Users(space_key, space)
        tools = RunTools(self.store, agent_id, fixed).plain(lambda _: current_run(users, fixed=fixed))
        # On an async run, LangChain calls a plain function on a thread.
        return [StructuredTool.from_function(tool, parse_docstring=True) for tool in tools]

    @staticmethod
    def label(id: object) -> str:
        """Any id, such as an e-mail address, as a legal namespace label. As `"{space}"`, it names that id's space."""
        return to_label(id)
