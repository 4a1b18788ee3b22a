"""ADK's `BaseMemoryService`."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

from google.adk.events import Event
from google.adk.memory.base_memory_service import BaseMemoryService, SearchMemoryResponse
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.sessions import Session
from google.genai import types

from ...model.errors import InvalidInput
from ...model.readable import readable_text, speaker_of
from ...model.records import digest_value
from ...model.results import Memory
from ...model.secrets import mask_value
from ...model.texts import text_of
from ...store.stores import MemoryStore
from ...store.views import delete_all, framework_of, in_run, unrecorded
from ..common.concurrency import threaded
from ..common.native import append_messages, first_framework, native_of, with_native, written_through
from ..common.recall import check_recall, recall_block, shortened
from ..common.spaces import USER_SPACE, SpaceTemplate
from ..common.state import SessionState
from ..common.tools import TOOL_NAMES
from . import ADKAdapter

_KEYS = "adk/"
_NO_SESSION = "adk-no-session"
_RECALL: dict[str, Any] = {"top_k": 10, "max_tokens": 4000}
_LOAD_MEMORY = "load_memory"
_SHOWN_PARTS = {"text", "inline_data", "file_data"}
_LONGEST_ENTRY = 8000  # characters of another framework's memory


class SharedMemoryService(BaseMemoryService):
    """Each user's memories, in that user's space of a memory-interop store."""

    def __init__(self, store: MemoryStore, space: str, recall: Mapping[str, Any]) -> None:
        self._store = store
        self._spaces = SpaceTemplate(space, ("user_id", "app_name"))
        self._recall = _RECALL | check_recall(recall)

    async def add_session_to_memory(self, session: Session) -> None:
        await self.add_events_to_memory(
            app_name=session.app_name, user_id=session.user_id, events=session.events, session_id=session.id
        )

    @threaded
    def add_events_to_memory(
        self,
        *,
        app_name: str,
        user_id: str,
        events: Sequence[Event],
        session_id: str | None = None,
        custom_metadata: Mapping[str, object] | None = None,
    ) -> None:
        view = unrecorded(in_run(self.view(app_name, user_id), app_name, session_id))
        _add_events(SessionState(view, app_name, session_id or _NO_SESSION), list(events), custom_metadata or {})

    @threaded
    def add_memory(
        self,
        *,
        app_name: str,
        user_id: str,
        memories: Sequence[MemoryEntry],
        custom_metadata: Mapping[str, object] | None = None,
    ) -> None:
        view = unrecorded(self.view(app_name, user_id))
        with view.batch() as batch:
            for entry in memories:
                if not (text := content_text(entry.content)):
                    raise InvalidInput("A MemoryEntry with no text could never be found. Add a text part to it.")
                metadata = {**(custom_metadata or {}), **entry.custom_metadata}
                native = _dump(entry.model_copy(update={"custom_metadata": metadata}))
                if message := with_native({"role": "user", "content": text}, native, view):
                    key = _KEYS + (entry.id or digest_value(native))
                    context = {**native.get("custom_metadata", {}), "native": message["native"]}
                    old = view.get(app_name, key)
                    if old is None or old.context != context:
                        batch.put(app_name, key, message["content"], context)

    @threaded
    def search_memory(self, *, app_name: str, user_id: str, query: str) -> SearchMemoryResponse:
        view = in_run(self.view(app_name, user_id), app_name, None)
        found = recall_block(view, query, **self._recall).memories
        return SearchMemoryResponse(memories=[_to_entry(memory, view) for memory in found])

    @threaded
    def delete_memory(self, *, app_name: str, user_id: str, memory_id: str | None = None) -> None:
        """Deletes the entry that `search_memory` gave this id. As in ADK's own service, no id deletes nothing."""
        if memory_id:
            view = unrecorded(self.view(app_name, user_id))
            memory = view.get(app_name, _KEYS + memory_id) or view.get(id=memory_id)
            found = [memory] if memory else view.query({**written_through(view), "context.native.item.id": memory_id})
            delete_all(view, (memory for memory in found if memory.kind != "state"))

    def view(self, app_name: str, user_id: str) -> MemoryStore:
        return self._spaces.view(self._store, app_name=app_name, user_id=user_id)


class MemoryServiceFromUri(SharedMemoryService):
    """For `services.yaml`: `SCHEME://[LOCATION][?space=TEMPLATE]`. With no location, the configured store."""

    def __init__(self, uri: str, **_: Any) -> None:
        location, _mark, query = uri.partition("://")[2].partition("?")
        pairs = [pair for pair in query.split("&") if pair]
        spaces = [unquote(pair.removeprefix("space=")) for pair in pairs if pair.startswith("space=")]
        if others := [pair for pair in pairs if not pair.startswith("space=")]:
            if "://" not in location:
                raise InvalidInput(f"Unknown option {others[0].partition('=')[0]!r} in the URI. It takes only space=.")
            location += f"?{'&'.join(others)}"  # the server's own
        store = MemoryStore(location or None, space=None)
        super().__init__(ADKAdapter(store).store, spaces[-1] if spaces else USER_SPACE, {})


def _add_events(session: SessionState, events: list[Event], metadata: Mapping[str, object]) -> None:
    view, own = session.store, {"context.session_id": session.session_id}
    rewinds = {event.id: event.actions.rewind_before_invocation_id for event in events}
    stored = view.query(own, agent_ids=[session.agent_id]) if any(rewinds.values()) else []
    # Stored events that are not in `events` came before them.
    turns = {m.context.get("message_id"): m.context.get("invocation_id") for m in stored}
    turns = {id: turn for id, turn in turns.items() if id not in rewinds} | {e.id: e.invocation_id for e in events}
    undone = _rewound(turns, rewinds)
    kept = (event for event in events if event.id not in undone and not event.partial)
    append_messages(session, filter(None, (_to_message(event, metadata) for event in kept)))
    ours = (memory for memory in stored if first_framework(memory) == framework_of(view))
    delete_all(view, (memory for memory in ours if memory.context.get("message_id") in undone))


def _rewound(turns: Mapping[Any, Any], rewinds: Mapping[str, str | None]) -> set[str]:
    """The ids of the events that a rewind took back. `turns` has each event's invocation, in order."""
    ids, invocations = list(turns), list(turns.values())
    return {
        id
        for rewind, invocation in rewinds.items()
        if invocation and invocation in invocations
        for id in ids[invocations.index(invocation) : ids.index(rewind)]
    }


def _to_message(event: Event, metadata: Mapping[str, object]) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The message and its native form. None if nothing of the event is kept."""
    if event.content is None or not (parts := list(filter(None, map(_kept, event.content.parts or ())))):
        return None
    time = datetime.fromtimestamp(event.timestamp, UTC)
    shown = event.content.model_copy(update={"parts": parts})
    entry = MemoryEntry(
        id=event.id,
        content=shown,
        author=event.author,
        timestamp=time.isoformat(),
        custom_metadata={**metadata, **(event.custom_metadata or {})},
    )
    role, text = "user" if event.author == "user" else "assistant", content_text(shown)
    if not text and any(part.function_call or part.function_response for part in parts):
        role, text = "tool", "\n".join(filter(None, map(_tool_text, _dump(entry)["content"]["parts"])))
    message = {"role": role, "content": text, "name": event.author}
    return message | {"id": event.id, "timestamp": time, "invocation_id": event.invocation_id}, _dump(entry)


def _kept(part: types.Part) -> types.Part | None:
    """Leaves out thoughts, recalled memories, and ADK's own requests, which can hold credentials."""
    tool = part.function_call or part.function_response
    name = (tool and tool.name) or ""
    if part.thought or name.startswith("adk_request_") or not any(part.model_dump(exclude_none=True).values()):
        return None
    if part.function_response and name == _LOAD_MEMORY:
        return part.model_copy(update={"function_response": part.function_response.model_copy(update={"response": {}})})
    return part


def _tool_text(part: Mapping[str, Any]) -> str:
    """Memory tools' calls and results get no text, or a search would find them even after the memory is forgotten."""
    tool = part.get("function_call") or part.get("function_response")
    if not tool or tool.get("name") in (_LOAD_MEMORY, *TOOL_NAMES):
        return ""
    return f"{tool.get('name')}: {text_of(tool.get('args') or tool.get('response'))}".strip()


def _to_entry(memory: Memory, view: MemoryStore) -> MemoryEntry:
    if (native := native_of(memory, view)) is not None:
        # JSON mode decodes the bytes.
        return MemoryEntry.model_validate_json(json.dumps({"id": memory.id, **_readable(native, memory)}))
    author = speaker_of(memory) or memory.agent_id
    role = "model" if memory.context.get("role") == "assistant" else "user"
    return MemoryEntry(
        id=memory.id,
        content=types.Content(role=role, parts=[types.Part(text=shortened(readable_text(memory), _LONGEST_ENTRY))]),
        # Of all an entry's fields, PreloadMemoryTool shows a model only the author, the time and the text.
        author=f"{author} (via {memory.source_framework})" if memory.source_framework else author,
        timestamp=memory.valid_from.isoformat(),
        custom_metadata={"source_framework": memory.source_framework, "agent_id": memory.agent_id},
    )


def _readable(entry: dict[str, Any], memory: Memory) -> dict[str, Any]:
    """`load_memory` shows a model all of an entry, so its secrets are masked and its tool traffic is left out."""
    parts = [part for part in entry["content"]["parts"] if part.keys() & _SHOWN_PARTS]
    if (text := readable_text(memory)) != memory.text or not parts:
        parts = [{"text": text}, *(part for part in parts if "text" not in part)]
    metadata = mask_value(entry.get("custom_metadata", {}))
    return {**entry, "content": {**entry["content"], "parts": parts}, "custom_metadata": metadata}


def content_text(content: types.Content) -> str:
    return "\n".join(part.text for part in content.parts or () if part.text and not part.thought)


def _dump(entry: MemoryEntry) -> dict[str, Any]:
    # A tool may return an object with no JSON form, which must not stop the turn from being saved.
    return entry.model_dump(mode="json", exclude_none=True, fallback=str)
