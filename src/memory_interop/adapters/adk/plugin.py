"""The plugin and the toolset, which serve every agent of an app and find the user in each run."""

import asyncio
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools._forwarding_artifact_service import ForwardingArtifactService
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.genai import types

from ...store.stores import MemoryStore
from ..common.runs import Run
from ..common.spaces import USER_SPACE
from ..common.tools import RunTools
from ..common.turns import Message, Turns, spoken_only
from .service import SharedMemoryService, content_text


class MemoryPlugin(BasePlugin):
    def __init__(self, store: MemoryStore, space: str, recall: Mapping[str, Any], save: bool) -> None:
        super().__init__("memory_interop")
        self.service = SharedMemoryService(store, space, {})
        Turns("any", recall)  # to refuse a bad option now
        self._turns = functools.cache(lambda app_name: Turns(app_name, recall))
        self._save = save

    async def before_model_callback(self, *, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        invocation, session = callback_context.get_invocation_context(), callback_context.session
        view = self.service.view(*_owner_of(invocation))
        turn = [event for event in session.events if event.invocation_id == callback_context.invocation_id]
        again = any(event.author != "user" and event.content for event in turn)
        if self._saves(invocation) and not again:
            await self.service.add_events_to_memory(
                app_name=session.app_name, user_id=session.user_id, events=turn, session_id=session.id
            )
        contents, said = llm_request.contents, _said(session.events)
        sent = "\n".join(map(content_text, contents))
        # Compaction, a rewind or include_contents="none" leaves some of the session's messages out of the request.
        said = [each for each in said if each["id"] in {event.id for event in turn} or each["content"] in sent]
        notes = await asyncio.to_thread(self._turns(session.app_name).notes, view, session.id, said, again=again)
        for place, text in notes.insertions(list(map(_role, contents))):
            contents.insert(place, types.Content(role="user", parts=[types.Part(text=text)]))

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if self._saves(invocation_context):
            await self.service.add_session_to_memory(invocation_context.session)

    def _saves(self, invocation: InvocationContext) -> bool:
        # When a tool runs an agent, a model wrote the prompt, so it is not stored as the user's.
        return self._save and _outermost(invocation) is invocation


class MemoryToolset(BaseToolset):
    """With no `space` template, it takes that of the app's plugin or memory service."""

    def __init__(self, store: MemoryStore, space: str | None, agent_id: str) -> None:
        # ADK caches tools by invocation id, which a caller may choose, and these tools are bound to one user.
        super().__init__(disable_invocation_cache=True)
        self._tools = RunTools(store, agent_id, fixed=False)
        self._own = SharedMemoryService(store, USER_SPACE if space is None else space, {})
        self._follows = space is None

    async def get_tools(self, readonly_context: ReadonlyContext | None = None) -> list[BaseTool]:
        if readonly_context is None:
            return []  # outside a run there is no user
        invocation = _outermost(readonly_context._invocation_context)  # noqa: SLF001  (only Context has a getter)
        plugins = [each.service for each in invocation.plugin_manager.plugins if isinstance(each, MemoryPlugin)]
        services = [each for each in (*plugins, invocation.memory_service) if isinstance(each, SharedMemoryService)]
        service = services[0] if services and self._follows else self._own
        run = Run(service.view(*_owner_of(invocation)).space_name, True, invocation.session.id)
        return [FunctionTool(tool) for tool in self._tools.threaded(lambda _: run)]


def _outermost(invocation: InvocationContext) -> InvocationContext:
    """The top-level run. `AgentTool` starts a nested one, which links to its caller only by the artifact service."""
    while isinstance(invocation.artifact_service, ForwardingArtifactService):
        invocation = invocation.artifact_service.tool_context.get_invocation_context()
    return invocation


def _owner_of(invocation: InvocationContext) -> tuple[str, str]:
    session = _outermost(invocation).session
    return session.app_name, session.user_id


def _said(events: Sequence[Event]) -> list[Message]:
    return spoken_only(
        {"role": "user" if event.author == "user" else "assistant", "content": content_text(content), "id": event.id}
        for event in events
        if (content := event.content) and not event.partial
    )


def _role(content: types.Content) -> str:
    """A tool's result also has the role "user"."""
    is_prompt = content.role == "user" and not any(part.function_response for part in content.parts or ())
    return "user" if is_prompt else "other"
