"""What the writer of a memory had been shown: the read records of that actor and run, from before the write."""

from collections.abc import Callable
from functools import cache
from typing import Any

from ...model.checks import brief
from ...model.errors import NotFound
from ...model.json_form import plain
from ...model.read_records import Reading
from ...model.records import created_position
from ...model.results import Event, Memory
from ...requests.events import ListReads
from ...requests.reads import GetVersions, History
from ...store.stores import MemoryStore
from .conversations import Conversations
from .previews import preview, session_of, side_of

_MOST_SHOWN = 50  # of one read
_LONGEST_TURN = 200  # messages
_TEXT, _QUESTION = 400, 4000  # characters
_FIRST_STRETCH, _GROWTH = 64, 8  # positions


def shown_before(store: MemoryStore, conversations: Conversations, id: str, limit: int) -> dict[str, Any]:
    """The last `limit` reads, newest first. For a message, `is_earlier` marks those of the turns before its own."""
    event = _write_of(store, id)
    if event is None or not (found := store.run(GetVersions(positions=[event.position]))):
        raise NotFound(f"The space has no memory with the id {brief(id)}, or it was erased.")
    question, turn_start = _turn_of(conversations, found[0])
    readings = _last_reads(store, event, limit + 1)
    current = cache(lambda space, id: store.space(space).get(id=id))
    return {
        "memory": preview(found[0], _QUESTION),
        "run_id": event.run_id,
        "question": question and preview(question, _QUESTION),
        "reads": [_read(store, r, current) | {"is_earlier": r.position < turn_start} for r in readings[:limit]],
        "has_more": len(readings) > limit,
    }


def _write_of(store: MemoryStore, id: str) -> Event | None:
    """That of the current version. Of a message it is the first, since whoever corrected an answer did not give it."""
    current = store.get(id=id)
    cursor = str(current.position - 1) if current and not session_of(current) else None
    while True:
        events, cursor = store.run(History(id=id, cursor=cursor, limit=16))
        if (found := next((e for e in events if e.operation == "put" and not e.erased), None)) or not cursor:
            return found


def _turn_of(conversations: Conversations, answer: Memory) -> tuple[Memory | None, int]:
    """The user's last message before it, and the position at which the turn before that one ended."""
    positions = conversations.messages(session) if (session := session_of(answer)) else []
    before = positions[: conversations.index_of(positions, created_position(answer.id))]
    question = None
    for message in conversations.versions(reversed(before[-_LONGEST_TURN:])):
        if side_of(message) == "user":
            question = question or message
        elif question:
            return question, created_position(message.id) if side_of(message) != "instruction" else 0
    return question, 0


def _last_reads(store: MemoryStore, event: Event, count: int) -> list[Reading]:
    """Records are listed oldest first, by ids that start with a position. So it goes back in growing stretches."""
    found, end, stretch = list[Reading](), event.position, _FIRST_STRETCH
    while end > 0 and len(found) < count:
        start, part = max(0, end - stretch), list[Reading]()
        asked = ListReads(agent_id=event.actor, run_id=event.run_id or "", after=f"{start:010x}")
        while within := [reading for reading in store.run(asked) if reading.position < end]:
            part, asked = (part + within)[-count:], asked.but(after=within[-1].id)
        found += reversed(part)
        end, stretch = start, stretch * _GROWTH
    return found[:count]


def _read(store: MemoryStore, reading: Reading, current: Callable[[str, str], Memory | None]) -> dict[str, Any]:
    shown, versions = reading.shown[:_MOST_SHOWN], dict[tuple[str, int], Memory]()
    for space in {each.space for each in shown}:
        found = store.space(space).run(GetVersions(positions=[each.position for each in shown if each.space == space]))
        versions |= {(space, memory.position): memory for memory in found}
    memories = []
    for memory in filter(None, (versions.get((each.space, each.position)) for each in shown)):
        now = current(memory.space, memory.id)
        memories.append(preview(memory, _TEXT) | {"version_now": now and now.version})
    told = {name: plain(getattr(reading, name)) for name in ("id", "verb", "position", "recorded_at", "as_of")}
    query = reading.query and reading.query[:_TEXT]
    return told | {"query": query, "memories": memories, "count": len(reading.shown)}
