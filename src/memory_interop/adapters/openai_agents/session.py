"""The SDK's `Session`."""

import asyncio
from typing import Any

from agents import SessionSettings, TResponseInputItem
from agents.memory import SessionABC, await_session_mutation
from agents.models.fake_id import FAKE_RESPONSES_ID

from ...model.checks import brief
from ...model.errors import InvalidInput
from ...model.messages import message_text
from ...model.results import Memory
from ...store.stores import MemoryStore
from ..common.transcript import Codec, Transcript
from .runs import Context, asked_in, join, said_in


def _to_message(item: Any) -> dict[str, Any]:
    if not isinstance(item, dict):
        raise InvalidInput(f"A session item must be a dict, not {brief(item)}. Convert it with to_input_item().")
    if "role" in item:
        return {"role": item["role"], "content": message_text(item.get("content"))}
    if str(item.get("type")).endswith("_output"):
        return {"role": "tool", "content": message_text(item.get("output"))}
    return {"role": "assistant", "content": ""}  # a tool call, or reasoning


def _from_memory(memory: Memory) -> Any:
    role = memory.context["role"]
    return {"role": "user" if role == "tool" else role, "content": memory.text}


def _has_id(item: Any) -> bool:
    return item.get("id") not in (None, "", FAKE_RESPONSES_ID)


_CODEC = Codec[TResponseInputItem](lambda item: item, lambda item: item, _to_message, _from_memory, _has_id)


class SharedSession(SessionABC):
    """A session kept in a memory-interop store. The SDK passes `wrapper` only if all four methods take it."""

    def __init__(
        self, store: MemoryStore, session_id: str, agent_id: str, settings: SessionSettings | dict[str, Any] | None
    ) -> None:
        self._transcript = Transcript(store, session_id, _CODEC, agent_id)
        self.store = store.view()  # a view of its own, by which a run's state tells sessions apart
        self.session_id = session_id
        self.session_settings = SessionSettings().resolve(settings)
        self._windowed_get_items = self.get_items  # so that the runner asks where the history was cut

    async def get_items(self, limit: int | None = None, *, wrapper: Context | None = None) -> list[TResponseInputItem]:
        window = self._take_history_window()  # None unless the runner is reading the model's input
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        if window is not None:
            window.limit = limit
        limit = None if isinstance(limit, int) and limit < 0 else limit  # as in the SDK's SQLiteSession
        items = await asyncio.to_thread(self._items, limit, window is not None)
        if state := join(wrapper, self.store, self.session_id):
            state.asked = asked_in(said_in(items))
        return items

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Context | None = None) -> None:
        await await_session_mutation(asyncio.to_thread(self._transcript.merge, items))
        if state := join(wrapper, self.store, self.session_id):
            state.asked += asked_in(said_in(items))

    async def pop_item(self, *, wrapper: Context | None = None) -> TResponseInputItem | None:
        return await await_session_mutation(asyncio.to_thread(self._transcript.pop))

    async def clear_session(self, *, wrapper: Context | None = None) -> None:
        await await_session_mutation(asyncio.to_thread(self._transcript.clear))

    def _items(self, limit: int | None, is_input: bool) -> list[TResponseInputItem]:
        entries = self._transcript.entries(limit, may_return=False)
        if not is_input:
            return [entry.item for entry in entries]
        # The runner leaves out a lone call itself, and a lone result if the history was cut.
        whole = {entry.memory.id for entry in self._transcript.paired(entries)}
        items: list[Any] = [i for m, i, _ in entries if limit or m.id in whole or m.context["role"] != "tool"]
        return _without_lone_reasoning(items)


def _without_lone_reasoning(items: list[Any]) -> list[Any]:
    """The Responses API refuses reasoning without the item that it led to, which may have been forgotten."""
    kept: list[Any] = []
    for item in reversed(items):
        if item.get("type") != "reasoning" or (kept and kept[-1].get("role", "assistant") == "assistant"):
            kept.append(item)
    return kept[::-1]
