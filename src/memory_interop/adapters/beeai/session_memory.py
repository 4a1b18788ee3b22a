"""BeeAI's `BaseMemory`. Its agents reset it and add the whole history again after each run."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from beeai_framework.backend import AnyMessage, ChatModelStartEvent
from beeai_framework.context import RunContext, storage
from beeai_framework.emitter import EmitterOptions, EventMeta
from beeai_framework.memory import BaseMemory, UnconstrainedMemory

from ...model.records import digest_value
from ...store.stores import MemoryStore
from ..common.transcript import Entry, Transcript
from .codec import CODEC

AWAITED = EmitterOptions(match_nested=True, is_blocking=True)


class SessionMemory(BaseMemory):
    """`messages` and `reset` are called on the event loop and cannot wait, so they use a copy of the session."""

    def __init__(self, store: MemoryStore, session_id: str, agent_id: str) -> None:
        self.transcript = Transcript(store, session_id, CODEC, agent_id)
        self._entries: list[Entry[AnyMessage]] = []
        self._is_reset_pending = False
        self._lock = threading.Lock()
        self._head = 0  # when the copy was read
        self._watched: str | None = None  # the last run that took the copy
        self._read()

    @property
    def messages(self) -> list[AnyMessage]:
        self._watch_run()
        return [] if self._is_reset_pending else [entry.item for entry in self._entries]

    async def add(self, message: AnyMessage, index: int | None = None) -> None:
        await self.add_many([message], index)

    async def add_many(self, messages: Iterable[AnyMessage], start: int | None = None) -> None:
        added = list(messages)
        rewriting, self._is_reset_pending = self._is_reset_pending, False
        await asyncio.to_thread(self._add, added, start, rewriting)

    async def delete(self, message: AnyMessage) -> bool:
        return not self._is_reset_pending and await asyncio.to_thread(self._delete, message)

    def reset(self) -> None:
        self._is_reset_pending = True
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            self._finish_reset()
        else:
            # An agent's `add_many` starts before the loop's next turn, and takes the reset into its own write.
            loop.call_soon(lambda: self._is_reset_pending and loop.run_in_executor(None, self._finish_reset))

    async def refresh(self) -> None:
        """Reads the session again, to see what others have since added, corrected or erased."""
        await asyncio.to_thread(self._finish_reset)
        await asyncio.to_thread(self._add, [], None, False)

    async def clone(self) -> UnconstrainedMemory:  # type: ignore[override]
        """A copy that is not stored: BeeAI uses a clone as scratch, and a handoff resets it."""
        copy = UnconstrainedMemory()
        await copy.add_many(self.messages)
        return copy

    def _watch_run(self) -> None:
        """The copy may be older than an erasure or a correction, so it is checked before a model reads it."""
        run = storage.get(None)
        if run is None or run.run_id == self._watched or getattr(run.instance, "memory", None) is not self:
            return
        self._watched, head = run.run_id, self._head
        taken = {id(entry.item): entry for entry in self._entries}

        async def update(event: ChatModelStartEvent, _: EventMeta) -> None:
            if (now := await asyncio.to_thread(self._items_if_changed, head)) is None:
                return
            for place, message in reversed(list(enumerate(event.input.messages))):
                if entry := taken.get(id(message)):
                    splice(event, place, place + 1, [now[entry.memory.id]] if entry.memory.id in now else [])

        before_model(run, update)

    def _items_if_changed(self, head: int) -> dict[str, AnyMessage] | None:
        store = self.transcript.store
        if store.head() == head and not store.scope.also_read:  # a search's result may show another space
            return None
        # A second transcript, because reading through ours would reset its record of what the agent holds.
        other = Transcript(store, self.transcript.session_id, CODEC, self.transcript.agent_id)
        return {memory.id: item for memory, item, _ in other.paired(other.entries())}

    def _add(self, added: list[AnyMessage], start: int | None, rewriting: bool) -> None:
        with self._lock:
            held = [entry.item for entry in self._entries]
            if rewriting and (not added or added[: len(held)] != held):
                self.transcript.replace(added)
            elif rewriting:
                self.transcript.append(added[len(held) :])  # which spares what others added during the run
            elif start is None or start >= len(held):
                self.transcript.append(added)
            else:
                start = max(start, 0)
                self.transcript.replace([*held[:start], *added, *held[start:]], may_be_resent=False)
            self._read(added)

    def _delete(self, message: AnyMessage) -> bool:
        with self._lock:
            self._read([message])
            found = [entry.memory for entry in self._entries if entry.item is message][:1]
            self.transcript.remove(found)
            self._entries = [entry for entry in self._entries if entry.memory not in found]
            return bool(found)

    def _finish_reset(self) -> None:
        with self._lock:
            if self._is_reset_pending:
                self.transcript.clear()
                self._entries, self._is_reset_pending = [], False

    def _read(self, given: Sequence[AnyMessage] = ()) -> None:
        """BeeAI compares messages by identity, so each that is unchanged stays the same object."""
        known = {digest_value(CODEC.dump(item)): item for item in (*(entry.item for entry in self._entries), *given)}
        self._head = self.transcript.store.head()
        entries = self.transcript.paired(self.transcript.entries())
        self._entries = [e._replace(item=known.get(digest_value(CODEC.dump(e.item)), e.item)) for e in entries]


def before_model(ctx: RunContext, change: Callable[[ChatModelStartEvent, EventMeta], Awaitable[None]]) -> None:
    """Awaits `change` before each of the run's own model calls, but not those of the agents that it runs."""

    def is_own_model(event: EventMeta) -> bool:
        is_start = event.name == "start" and event.data_type is ChatModelStartEvent
        return is_start and event.trace is not None and event.trace.parent_run_id == ctx.run_id

    ctx.emitter.on(is_own_model, change, AWAITED)


def splice(event: ChatModelStartEvent, start: int, end: int, messages: Sequence[AnyMessage]) -> None:
    """Replaces a slice of the messages that the model is about to be sent. The agent's memory stays as it is."""
    request = event.input
    request.messages = [*request.messages[:start], *messages, *request.messages[end:]]
    points: list[Any] = getattr(request, "cache_control_injection_points", None) or []
    for point in points:  # they name messages by their place
        if point.get("index", -1) >= start:
            point["index"] = max(point["index"] + len(messages) - (end - start), 0)
