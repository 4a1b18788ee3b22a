"""Gives a session to each conversation that has no id, wherever in the file it has moved to."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import Any

from ..model.errors import PermissionDenied
from ..model.messages import message_text
from ..store.stores import MemoryStore
from .identities import Tally
from .pages import pages

Turn = tuple[Any, Any]
"""A role and a content."""


class UnnamedSessions:
    """One pass over those of one space. They are called `stem`, `stem-2` and so on."""

    def __init__(self, view: MemoryStore, stem: str, tally: Tally) -> None:
        self._stem, self._tally, self._free = stem, tally.part("unnamed", view.require_space()), 1
        with suppress(PermissionDenied):
            stored = pages(view, {"key_prefix": stem}, kinds=["episodic"], order_by="key")
            for session_id, memories in groupby(stored, lambda memory: str(memory.context.get("session_id"))):
                if found := re.fullmatch(rf"{re.escape(stem)}(?:-([1-9]\d{{0,17}}))?", session_id):
                    self._note(int(found[1] or 1), _spoken((m.context.get("role"), m.value) for m in memories))

    def session_for(self, place: int, turns: Iterable[Turn]) -> str:
        """The stored one that it equals, or else the one of its place unless that is another conversation."""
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
            self._tally.set(1, "telling", number, max(spoken, key=lambda turn: (turn[0] == "user", len(turn[1]))))

    def _next_free(self, least: int) -> int:
        self._free = max(self._free, least)
        while self._tally.get("stored", self._free) or self._tally.get("taken", self._free):
            self._free += 1
        return self._free


def _spoken(turns: Iterable[Turn]) -> list[Turn]:
    return [
        (role, text) for role, content in turns if role in ("user", "assistant") and (text := message_text(content))
    ]
