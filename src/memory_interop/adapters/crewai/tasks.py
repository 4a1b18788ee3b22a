"""A task as a turn: the notes that it is given, and its text as a message."""

import os
import threading
from typing import Any

from ...model.filters import FilterSpec, all_of
from ...store.stores import MemoryStore
from ..common.recall import as_query
from ..common.turns import Notes, Turns, spoken_only

TURN = "crewai_turn"
"""In the context of those messages: the memory that saved them."""

_OPEN_TASKS = 256
_RESULT = "\nResult: "


class Tasks:
    def __init__(self, store: MemoryStore, turns: Turns, saved_by: dict[str, Any]) -> None:
        self._store = store
        self._turns = turns
        self._saved_by = saved_by
        self._open: dict[str, str] = {}  # the session of each task that has no result yet, by its text
        self._lock = threading.Lock()

    def start(self, task: str, visible: FilterSpec | None, is_scoped: bool) -> Notes:
        """A message has no scope, so a task that works in one neither recalls nor saves other tasks' messages."""
        session_id = os.urandom(16).hex()
        if not is_scoped:
            visible = {"$or": [visible, {f"context.{TURN}": {"$exists": True}}]}
            with self._lock:
                self._open[task] = session_id
                if len(self._open) > _OPEN_TASKS:
                    del self._open[next(iter(self._open))]
        new = all_of(visible, {"$not": {"kind": "episodic", "text": as_query(task)}})  # not an earlier run of it
        said = spoken_only([{"role": "user", "content": task}])
        return self._turns.notes(self._store, session_id, said, filter=new)

    def finish(self, report: str) -> None:
        """`report` is what CrewAI extracts memories from: "Task: ..." or "Input: ...", the agent, and the result."""
        label, _, rest = report.partition(": ")
        with self._lock:
            task = max((each for each in self._open if rest.startswith(f"{each}\nAgent: ")), key=len, default=None)
            if task is None or not self._turns.saves:
                return
            session_id = self._open.pop(task)
        # A task's description is the application's text, and must not pass for the user's own words. Its result is
        # kept as the records that CrewAI extracts: a second copy would outlive their correction.
        said = spoken_only([{"role": "user", "content": task, "name": "task" if label == "Task" else None}])
        if label != "Task":
            said += spoken_only([{"role": "assistant", "content": rest[len(task) :].partition(_RESULT)[2]}])
        self._turns.save(self._store, session_id, [{**each, TURN: self._saved_by} for each in said])
