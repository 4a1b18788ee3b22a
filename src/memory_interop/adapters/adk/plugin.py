"""ADK's `BasePlugin`: capture, the profile and recall, for every agent of an app."""

import asyncio
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools._forwarding_artifact_service import ForwardingArtifactService
from google.genai import types

from ...store.stores import MemoryStore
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
        invocation, session = callback_context._invocation_context, callback_context.session
        view = self.service.view(*owner_of(invocation))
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
        if notes.recalled:
            contents.insert(_after_prompt(contents), _from_user(notes.recalled))
        if notes.profile:
            contents.insert(0, _from_user(notes.profile))

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if self._saves(invocation_context):
            await self.service.add_session_to_memory(invocation_context.session)

    def _saves(self, invocation: InvocationContext) -> bool:
        # The prompt of an agent that a tool runs is a model's, and must not pass for the user's.
        return self._save and outermost(invocation) is invocation


def outermost(invocation: InvocationContext) -> InvocationContext:
    """`AgentTool` starts a run of its own, which has the caller's only in its artifact service."""
    while isinstance(invocation.artifact_service, ForwardingArtifactService):
        invocation = invocation.artifact_service.tool_context._invocation_context
    return invocation


def owner_of(invocation: InvocationContext) -> tuple[str, str]:
    session = outermost(invocation).session
    return session.app_name, session.user_id


def _said(events: Sequence[Event]) -> list[Message]:
    return spoken_only(
        {"role": "user" if event.author == "user" else "assistant", "content": content_text(content), "id": event.id}
        for event in events
        if (content := event.content) and not event.partial
    )


def _after_prompt(contents: Sequence[types.Content]) -> int:
    def is_prompt(content: types.Content) -> bool:
        return content.role == "user" and not any(part.function_response for part in content.parts or ())

    return max((place for place, content in enumerate(contents, 1) if is_prompt(content)), default=0)


def _from_user(text: str) -> types.Content:
    return types.Content(role="user", parts=[types.Part(text=str(text))])
