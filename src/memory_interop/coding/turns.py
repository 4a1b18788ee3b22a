"""What a hook does for each kind of event: it captures what was said, and gives the model a briefing or recall."""

import os
from collections.abc import Callable
from typing import Any

from ..adapters.common.recall import recall_block
from ..model.results import Memory, PromptBlock
from ..projects import project_at
from ..requests.reads import Briefing
from ..speech import Speech
from ..store.stores import MemoryStore
from ..store.views import in_run, recording, stamped, unrecorded
from .events import Event
from .repeats import unsent
from .state import hidden_in, note_capture, session_state

_RECALL_TOKENS = 800
_HISTORY = 6  # messages
_FORGETTING = ("compact", "clear")  # starts at which the model has lost what the session held


class Turn:
    """One event of one session. `place` tells the store from others that this machine's hooks use."""

    def __init__(self, store: MemoryStore, event: Event, place: str) -> None:
        self._event, self._client, self._user = event, event.client.name, store.require_space()
        if event.folder:
            project = project_at(event.folder)
            store = store.space(project.space(self._user), [*project.other_spaces(self._user), self._user])
        store = stamped(store, source_framework=self._client)
        self._store = in_run(recording(store, self._client), self._client, event.session_id)
        self._look = unrecorded(self._store)
        self._key = f"{place} {store.space_name} {event.session_id}"

    def run(self, send: Callable[[str], None]) -> None:
        """Passes on each text for the model as soon as it is ready."""
        event = self._event
        if event.kind == "start":
            if event.source in _FORGETTING:
                position = self._store.head()
                with session_state(self._key) as session:
                    session.sent, session.compacted_at = [], position
            elif event.source == "fork":  # it has its parent's turns, and does not say which session that is
                hidden = hidden_in(self._key.removesuffix(event.session_id))
                with session_state(self._key) as session:
                    session.hidden = sorted(hidden)
            send(self._briefing(event.room))
            return
        history = self._look.query(
            {"context.session_id": event.session_id}, kinds=["episodic"], order_by="-created", limit=_HISTORY
        )
        with session_state(self._key) as session:
            speech = Speech(set(session.hidden), session.is_muted and event.kind != "summary")
            asked = history[0].text if history and history[0].context.get("role") == "assistant" else ""
            text = speech.prompt(event.text, asked) if event.kind == "prompt" else speech.reply(event.text)
            session.hidden, session.is_muted = sorted(speech.hidden), speech.is_muted
        try:
            self._capture(text, history[0] if history else None)
        finally:  # a store that cannot be written can still be read
            if event.kind == "prompt" and text:
                briefing = (
                    self._briefing(event.room) if event.client.briefs_with_prompt and not session.is_briefed else ""
                )
                send(briefing)
                send(self._recall(text, history[::-1], session.compacted_at, event.room - len(briefing.encode()) - 1))

    def _capture(self, text: str, last: Memory | None) -> None:
        event = self._event
        role = "user" if event.kind == "prompt" else "assistant"
        name = "summary" if event.kind == "summary" else None
        if not text or (not event.turn and last and (last.context.get("role"), last.text) == (role, text)):
            return
        message = {
            "role": role,
            "name": name,
            "content": text,
            "id": f"{event.turn or os.urandom(8).hex()}/{name or role}",
        }
        if self._store.add_messages([message], session_id=event.session_id, agent_id=self._client, mode="append"):
            note_capture(self._client)

    def _briefing(self, room: int) -> str:
        user = self._user if self._event.folder else None
        held = None if self._event.source in _FORGETTING else self._event.session_id
        request = Briefing(exclude_session=held, user_space=user)
        return self._send("briefing", self._look.run(request), room)

    def _recall(self, prompt: str, history: list[Memory], compacted_at: int, room: int) -> str:
        said = [{"role": each.context["role"], "content": each.text} for each in history if "role" in each.context]
        options: dict[str, Any] = {"session_id": self._event.session_id}
        if compacted_at:  # what was said before then can be recalled again
            options = {
                "filter": {"$not": {"context.session_id": self._event.session_id, "position": {"$gt": compacted_at}}}
            }
        block = recall_block(self._look, prompt, history=said, max_tokens=_RECALL_TOKENS, for_work=True, **options)
        return self._send("prompt_block", block, room)

    def _send(self, verb: str, block: PromptBlock, room: int) -> str:
        with session_state(self._key) as session:
            fresh = unsent(block, set(session.sent), room)
            session.sent += fresh.marks
            session.is_briefed |= verb == "briefing" and room > 0
        self._store.record_read(verb, fresh.memories, position=block.positions.get(self._store.require_space()))
        return fresh.text
