"""AutoGen's `Memory`."""

import asyncio
import base64
import contextlib
import logging
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from autogen_core import CancellationToken, Component, Image
from autogen_core.memory import Memory, MemoryContent, MemoryMimeType, MemoryQueryResult, UpdateContextResult
from autogen_core.model_context import ChatCompletionContext
from autogen_core.models import UserMessage
from pydantic import BaseModel

from ...model import results as stored
from ...model.checks import SEARCHED_KINDS, check_json, optional_name
from ...model.conflicts import VersionConflict
from ...model.readable import is_tool_output, readable_text
from ...model.records import digest_value
from ...model.secrets import mask_value
from ...model.texts import text_of
from ...store.stores import MemoryStore
from ...store.views import delete_all, unrecorded
from ..common.concurrency import threaded
from ..common.recall import as_query, check_recall, is_recall, without_recall
from ..common.runs import is_same_store
from ..common.turns import SELECTION, Turns, spoken_only
from .context import Conversation, SharedContext, StoreConfig, to_message

T = TypeVar("T")

_log = logging.getLogger("memory_interop")
_KEYS = "autogen/"
_FORM = "autogen_form"  # in the context: what it takes to rebuild the MemoryContent


class SharedMemoryConfig(BaseModel):
    store: StoreConfig
    agent_id: str | None = None
    recall: dict[str, Any] = {}


class SharedMemory(Memory, Component[SharedMemoryConfig]):
    """Recalls what agents of any framework have put in a memory-interop store."""

    component_config_schema = SharedMemoryConfig
    component_provider_override = "memory_interop.adapters.autogen.SharedMemory"

    def __init__(self, store: MemoryStore, agent_id: str | None, recall: Mapping[str, Any]) -> None:
        self._store = store
        self._name = optional_name(agent_id, "agent_id")
        self._agent_id = self._name or "default"
        self._added: set[str] = set()  # the keys that this object added, for `clear` when it has no agent_id
        self._recall = check_recall(recall)
        self._turns = Turns(self._agent_id, {**recall, "profile_tokens": 0})
        # An agent may have several of these, and each replaces only its own block.
        identity = [store.require_space(), store.scope.also_read, self._agent_id, repr(self._recall)]
        self._source = f"memory_{digest_value(identity)[:6]}"
        self._opened: MemoryStore | None = None

    async def update_context(self, model_context: ChatCompletionContext) -> UpdateContextResult:
        await self._drop_last_block(model_context)
        if isinstance(model_context, Conversation) and is_same_store(model_context.store, self._store):
            return UpdateContextResult(memories=MemoryQueryResult(results=[]))  # it recalls by itself
        said = spoken_only(map(to_message, await model_context.get_messages()))
        session_id = model_context.session_id if isinstance(model_context, SharedContext) else None
        block = (await asyncio.to_thread(self._turns.notes, self._store, session_id, said)).recalled
        if block:
            # Not a system message: several of AutoGen's clients refuse one that comes after the history.
            await model_context.add_message(UserMessage(content=str(block), source=self._source))
        return UpdateContextResult(memories=MemoryQueryResult(results=list(map(_to_content, block.memories))))

    async def query(
        self, query: str | MemoryContent = "", cancellation_token: CancellationToken | None = None, **kwargs: Any
    ) -> MemoryQueryResult:
        """`kwargs` are options of `search`. An empty query gives the newest memories."""
        text = as_query(query if isinstance(query, str) else _to_item(query)["text"])
        options = {name: item for name, item in self._recall.items() if name != "max_tokens"} | kwargs
        found = await _cancellable(lambda: self._find(text, options), cancellation_token)
        return MemoryQueryResult(results=list(map(_to_content, found)))

    async def add(self, content: MemoryContent, cancellation_token: CancellationToken | None = None) -> None:
        if not is_recall(content.content):
            await _cancellable(lambda: self._add(content), cancellation_token)

    @threaded
    def clear(self) -> None:
        """Deletes what `add` stored, here or under the same explicit `agent_id`, and keeps its history."""
        memories = unrecorded(self._store).query({"key_prefix": _KEYS}, agent_ids=[self._agent_id])
        mine = [memory for memory in memories if self._name or memory.key in self._added]
        delete_all(self._store, mine)
        self._added.difference_update(memory.key for memory in mine)
        if len(mine) < len(memories):
            _log.warning(
                "clear() left what other AutoGen memories with no agent_id added (%d). "
                "To take that too, clear memory(agent_id='default').",
                len(memories) - len(mine),
            )

    async def close(self) -> None:
        """Closes the store only if `load_component` opened it."""
        if self._opened:
            await asyncio.to_thread(self._opened.close)

    def _find(self, text: str, options: dict[str, Any]) -> list[stored.Memory]:
        if text:
            return list(self._store.search(text, **{"tool_output": False, **options}))
        selection = {name: options[name] for name in SELECTION if name in options}
        selection.setdefault("kinds", SEARCHED_KINDS)
        limit, found, cursor = options.get("top_k", 10), list[stored.Memory](), None
        while True:
            page = unrecorded(self._store).query(order_by="-updated", limit=limit, cursor=cursor, **selection)
            found += (
                each for each in page if options.get("tool_output") or not is_tool_output(each.value, each.context)
            )
            if len(found) >= limit or (cursor := page.cursor) is None:
                self._store.record_read("query", found[:limit], selection.get("filter"), selection.get("as_of"))
                return found[:limit]

    def _add(self, content: MemoryContent) -> None:
        item = _to_item(content)
        self._added.add(key := _KEYS + digest_value(item))
        # An application adds the same content at each start. That must not undo a correction of it.
        with contextlib.suppress(VersionConflict):
            self._store.put(self._agent_id, key, **item, expected_version=0)

    async def _drop_last_block(self, context: ChatCompletionContext) -> None:
        if isinstance(context, SharedContext):
            context.drop_recalled(self._source)
            return
        state = await context.save_state()
        messages = state.get("messages", [])
        kept = [message for message in messages if message.get("source") != self._source]
        if len(kept) < len(messages):
            await context.load_state({**state, "messages": kept})

    def _to_config(self) -> SharedMemoryConfig:
        return SharedMemoryConfig(store=StoreConfig.of(self._store), agent_id=self._name, recall=self._recall)

    @classmethod
    def _from_config(cls, config: SharedMemoryConfig) -> Self:
        opened, view = config.store.open()
        memory = cls(view, config.agent_id, config.recall)
        memory._opened = opened
        return memory


async def _cancellable(work: Callable[[], T], token: CancellationToken | None) -> T:
    future = asyncio.ensure_future(asyncio.to_thread(work))
    if token:
        token.link_future(future)
    return await future


def _to_item(content: MemoryContent) -> dict[str, Any]:
    """The value, context and text to store. An image or a file is found by its metadata."""
    body, metadata = content.content, check_json(content.metadata or {}, "metadata")
    form = {"mime_type": content.serialize_mime_type(content.mime_type)}
    if isinstance(body, Image | bytes):
        form["holds"] = "image" if isinstance(body, Image) else "bytes"
        value: Any = {"base64": body.to_base64() if isinstance(body, Image) else base64.b64encode(body).decode()}
        text = text_of(metadata)
    else:
        value = without_recall(body) if isinstance(body, str) else check_json(body, "content")
        text = text_of(value)
    return {"value": value, "context": {**metadata, _FORM: form}, "text": text}


def _to_content(memory: stored.Memory) -> MemoryContent:
    form = memory.context.get(_FORM, {})
    body: Any = (
        memory.value if isinstance(memory.value, dict) and "role" not in memory.context else readable_text(memory)
    )
    if "holds" in form and isinstance(body, dict) and "base64" in body:
        body = Image.from_base64(body["base64"]) if form["holds"] == "image" else base64.b64decode(body["base64"])
    else:
        body = mask_value(body)
        form = {} if "holds" in form else form  # it has been corrected to something else
    mime_type = form.get("mime_type") or ("application/json" if isinstance(body, dict) else "text/plain")
    origin = {"id": memory.id, "agent_id": memory.agent_id, "source_framework": memory.source_framework}
    score = {"score": memory.score} if isinstance(memory, stored.Hit) else {}
    context = {name: item for name, item in memory.context.items() if name not in (_FORM, "native")}
    known = next((each for each in MemoryMimeType if each.value == mime_type), mime_type)
    return MemoryContent(content=body, mime_type=known, metadata=origin | score | mask_value(context))
