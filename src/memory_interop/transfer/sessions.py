"""Chooses and checks the sessions of messages for which the file names none."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import Any

from ..model.checks import brief, to_canonical_json
from ..model.errors import InvalidInput, PermissionDenied
from ..model.messages import Message
from ..model.phrases import REDACTED
from ..model.readable import spoken_text
from ..model.redaction import could_be
from ..model.secrets import mask_secrets
from ..store.stores import MemoryStore
from .identities import Tally
from .pages import original_messages, pages
from .suspect_texts import Doubts

RUN_PREFIX = "import-"

Turn = tuple[Any, Any]
"""A role and a content."""


class UnnamedSessions:
    """Calls a space's conversations with no id `stem`, `stem-2` and so on, and recognises them when they move."""

    def __init__(self, view: MemoryStore, stem: str, tally: Tally) -> None:
        self._stem, self._tally, self._free = stem, tally.part("unnamed", view.require_space()), 1
        with suppress(PermissionDenied):
            stored = pages(view, {"key_prefix": stem}, kinds=["episodic"], order_by="key")
            for session_id, memories in groupby(stored, lambda memory: str(memory.context.get("session_id"))):
                if found := re.fullmatch(rf"{re.escape(stem)}(?:-([1-9]\d{{0,17}}))?", session_id):
                    self._note(int(found[1] or 1), _spoken((m.context.get("role"), m.value) for m in memories))

    def session_for(self, place: int, turns: Iterable[Turn]) -> str:
        """An equal stored session, or else the one numbered `place`, unless that holds another conversation."""
        spoken, tally = _spoken(turns), self._tally
        number = tally.get("whole", spoken, tally.add("met", spoken))
        if number is None or tally.get("taken", number):
            is_alike = not tally.get("stored", place) or any(tally.get("telling", place, each) for each in spoken)
            number = place if is_alike and not tally.get("taken", place) else self._next_free(place)
        tally.set(1, "taken", number)
        return self._stem if number == 1 else f"{self._stem}-{number}"

    def _note(self, number: int, spoken: list[Turn]) -> None:
        if spoken:
            self._tally.set(1, "stored", number)
            self._tally.set(number, "whole", spoken, self._tally.add("copies", spoken))
            # Greetings and closing words recur from one conversation to the next.
            role, text = max(spoken, key=lambda turn: (turn[0] == "user", len(turn[1])))
            for form in (text, mask_secrets(text)):  # some formats mask what the session may have as written
                self._tally.set(1, "telling", number, (role, form))

    def _next_free(self, least: int) -> int:
        self._free = max(self._free, least)
        while self._tally.get("stored", self._free) or self._tally.get("taken", self._free):
            self._free += 1
        return self._free


def _spoken(turns: Iterable[Turn]) -> list[Turn]:
    return [(role, text) for role, content in turns if role in ("user", "assistant") and (text := spoken_text(content))]


class LooseMessages:
    """Keeps messages with no session out of one that another file of the same name has filled."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._without_ids = defaultdict[str, list[Message]](list)
        self._ids = Tally()

    def add(self, space: str, message: Message) -> None:
        if message.id is None:
            self._without_ids[space].append(message)
        else:
            self._ids.set(1, space, message.id)

    def check(self, store: MemoryStore, session_id: str, doubts: Doubts) -> None:
        """Raises InvalidInput if the file seems not to be the one that the stored session came from."""
        for space, messages in self._without_ids.items():
            view = store.space(space)
            stored = [event for event in original_messages(view) if event.context.get("session_id") == session_id]
            had = [event.value for event in stored if not self._ids.get(space, event.context["message_id"])]
            runs = {event.run_id for event in stored if event.run_id and event.run_id.startswith(RUN_PREFIX)}
            adds, lacks = _differences(messages, had)
            # After an erasure the file has more than the session, and `doubts` names each such line.
            adds = adds and not doubts.doubts(view)
            # A file at another path must be equal: a longer or shorter one may merely start the same way.
            is_elsewhere = self._run_id.startswith(RUN_PREFIX) and runs and self._run_id not in runs
            if (adds or lacks) if is_elsewhere else (adds and lacks):
                name = brief(session_id)
                raise InvalidInput(
                    f"The messages have no ids or session, so they would join the session {name}, named after the "
                    f"file. In the space {space!r} it holds other messages, or those of a file elsewhere, so new ones "
                    "could be taken for repeats. Nothing was stored. Give --session (session_id= in Python): a new "
                    f"name for another conversation, or {name} if this is the same one."
                )


def _differences(messages: list[Message], had: list[Any]) -> tuple[bool, bool]:
    """Whether the file has a message that the session lacks, and the reverse. New lines may be anywhere in a file."""
    contents = {to_canonical_json(message.content): message.content for message in messages}
    left, lacks = Counter(to_canonical_json(message.content) for message in messages), False
    # A redacted message may match several, so those are matched last.
    for value in sorted(had, key=lambda value: REDACTED in to_canonical_json(value)):
        said = to_canonical_json(value)
        if not left[said] and REDACTED in said:
            said = next((each for each in left if left[each] and could_be(value, contents[each])), said)
        if left[said]:
            left[said] -= 1
        else:
            lacks = True
    return left.total() > 0, lacks
