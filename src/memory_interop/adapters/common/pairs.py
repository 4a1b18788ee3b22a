"""Providers refuse a tool call without its result, or the reverse. A deletion or an erasure can leave either."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from ...model.results import Memory
from ...store.stores import MemoryStore
from ...store.views import last_erasure, unrecorded
from .native import CALL_IDS

T = TypeVar("T")


def paired(
    entries: Sequence[tuple[Memory, T]], store: MemoryStore, as_text: Callable[[Memory], T]
) -> list[tuple[Memory, T]]:
    """A whole history without the halves of pairs. What was said beside a lone call stays, `as_text`."""
    memories = [memory for memory, _ in entries]
    answered = {id for memory in memories if _is_result(memory) for id in _ids(memory)}
    last_said = max((place for place, m in enumerate(memories) if m.text and not _is_result(m)), default=0)
    kept, is_sent = [], dict[str, bool]()
    for place, (memory, item) in enumerate(entries):
        ids = _ids(memory)
        if _is_result(memory):
            if all(is_sent[id] if id in is_sent else not _lost_its_call(memory, id, store) for id in ids):
                kept.append((memory, item))
            continue
        is_whole = ids <= answered or place >= last_said  # the last calls' results may be yet to come
        is_sent |= dict.fromkeys(ids, is_whole)
        if is_whole or memory.text:
            kept.append((memory, item if is_whole else as_text(memory)))
    return kept


def _is_result(memory: Memory) -> bool:
    return memory.context.get("role") == "tool"


def _ids(memory: Memory) -> set[str]:
    """The calls that a message makes or answers. None, once a correction has replaced its native form."""
    is_native = memory.version == 1 and memory.context.get("role") in ("assistant", "tool")
    return set(_ids_in(memory.context.get("native"))) if is_native else set()


def _ids_in(data: Any) -> Iterator[str]:
    if isinstance(data, list):
        for item in data:
            yield from _ids_in(item)
    elif isinstance(data, dict):
        names = (*CALL_IDS, "id") if data.keys() & {"tool_name", "function", "arguments"} else CALL_IDS
        if id := next((data[name] for name in names if isinstance(data.get(name), str)), None):
            yield id
        else:
            yield from _ids_in(list(data.values()))


def _lost_its_call(result: Memory, id: str, store: MemoryStore) -> bool:
    """A result that was added with no call is returned as it was given."""
    if last_erasure(store) > result.position:
        return True
    then = unrecorded(store).query({"context.session_id": result.context["session_id"]}, as_of=result.position)
    return any(id in _ids(memory) for memory in then if not _is_result(memory))
