"""A thread's channels as ordinary memories: messages once each, and any other value as `<thread>/<channel>`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from pydantic_core import to_jsonable_python

from ...model.checks import check_json, to_json
from ...model.copies import COPIES
from ...model.messages import BLOCK_END, check_messages
from ...model.names import CHECKPOINTED
from ...model.readable import without_blobs
from ...model.results import Memory
from ...model.texts import text_of
from ...requests.writes import AddMessages, Delete, Put, Write
from ..common.copies import LARGE
from ..common.langchain import all_spoken, content_of, is_message, spoken
from ..common.revisions import name_turn
from ..common.state import key_part
from ..common.tools import FOUND, saved_ids
from ..common.turns import overlap
from .items import CHANNEL
from .references import MESSAGES, shown
from .thread import Thread, delta_channels, run_of
from .values import Reference

_PAGE_CHARACTERS = 2000


def show_checkpoint(
    thread: Thread,
    parent: Memory | None,
    checkpoint: Checkpoint,
    references: Mapping[str, Reference],
    metadata: Mapping[str, Any],
    exposed: Sequence[str] | None,
) -> None:
    """Brings the `exposed` channels (None: all) up to a checkpoint that is about to be stored."""
    before, deltas, run = parent.value["channels"] if parent else {}, delta_channels(metadata), run_of(metadata)
    # What is shown now is the latest checkpoint's, which after a fork is not the parent.
    latest = thread.find("", None) if parent and exposed != () else None
    current = latest.value["channels"] if latest else {}
    for name in dict.fromkeys([*references, *current, *deltas]):
        if not (_is_public(name) if exposed is None else name in exposed):
            continue
        channel, value = _Channel(thread, name, run), _whole(checkpoint["channel_values"].get(name))
        if name in deltas and value is None:
            for _, _, written in thread.writes(parent, [name]) if parent else ():
                messages = written if isinstance(written, list) else [written]
                messages = [("user", m) if isinstance(m, str) and name == MESSAGES else m for m in messages]
                if _is_conversation(messages):
                    channel.show_messages(messages, earlier=[])
        elif references.get(name) == current.get(name):
            continue
        elif _is_conversation(value):
            known = thread.values.kept(before.get(name), references[name])
            old: Any = _whole(thread.values.load(before[name])) if not known and name in before else None
            earlier = old if _is_conversation(old) else []
            channel.show_edits(earlier, value)
            channel.show_messages(value, known, earlier if parent else None)
        else:
            channel.show_value(value)


def show_copy(source: Thread, target: Thread) -> None:
    """A copied thread's messages are memories of their own, and so can be found and erased."""
    said = [
        {
            **{name: item for name, item in memory.context.items() if name not in ("session_id", "message_id")},
            "content": memory.value,
            "id": memory.context.get("message_id"),
            "timestamp": memory.valid_from,
        }
        for memory in shown(source, kinds=["episodic"])
    ]
    target.store.add_messages(said, session_id=target.session_id, agent_id=target.agent_id, mode="append")


class _Channel:
    def __init__(self, thread: Thread, name: str, run: str | None) -> None:
        self._thread = thread
        self._store = thread.store
        self._agent_id = thread.agent_id
        self._name = name
        self._context = {"session_id": thread.session_id, CHANNEL: name} | ({"run_id": run} if run else {})

    def show_value(self, value: Any) -> None:
        """Writes only what has changed. An empty value removes it."""
        key = f"{key_part(self._thread.session_id)}/{key_part(self._name)}"
        pages = {key if number == 1 else f"{key}/{number}": page for number, page in enumerate(_pages(value), 1)}
        stored = {m.key: m.value for m in self._thread.working(key) if m.context.get(CHANNEL) == self._name}
        writes: list[Write] = [Delete(agent_id=self._agent_id, key=gone) for gone in stored.keys() - pages.keys()]
        for key, page in pages.items():
            if key not in stored or to_json(stored[key]) != to_json(page):
                text, context = f"{self._name}: {without_blobs(text_of(page))}", self._context | {CHECKPOINTED: True}
                writes.append(
                    Put(agent_id=self._agent_id, key=key, value=page, context=context, kind="working", text=text)
                )
        self._thread.write(writes)

    def show_messages(self, messages: Sequence[Any], known: int = 0, earlier: Sequence[Any] | None = None) -> None:
        """Stores the messages but the first `known` and the `earlier` ones. With None, the store finds the new ones."""
        said = self._said(messages[known:])
        if earlier and not all(message["id"] for message in said):
            is_kept = self._thread.values.references.is_kept
            # A run that is under way still holds what has been erased meanwhile.
            said = [m for m in _added(all_spoken(earlier), said) if all(map(is_kept, m.get(COPIES, ())))]
        if said:
            add = AddMessages(
                messages=check_messages(said),
                session_id=self._thread.session_id,
                agent_id=self._agent_id,
                mode="transcript" if earlier is None else "append",
                context=self._context,
            )
            self._thread.write([add])
        self._name_turns(messages, known)

    def show_edits(self, before: Any, after: Sequence[Any]) -> None:
        """A message that the graph rewrote, to redact it for example, is corrected here too."""
        old = {m["id"]: m["content"] for m in all_spoken(before) if m["id"]}
        if not old:
            return
        changed = (m for m in after if (now := spoken(m)) and old.get(now["id"], now["content"]) != now["content"])
        edited = {str(message["id"]): message for message in self._said(changed)}
        for memory in shown(self._thread) if edited else ():
            if message := edited.get(memory.context.get("message_id", "")):
                held = {name: message[name] for name in (COPIES, CHECKPOINTED) if name in message}
                context = memory.context | held
                self._thread.write(
                    [Put(agent_id=self._agent_id, key=memory.key, value=message["content"], context=context)]
                )

    def _said(self, messages: Iterable[Any]) -> list[dict[str, Any]]:
        """Each with the name of its copy, or else with a note that the checkpoint has its text."""
        said = []
        for message in messages:
            if plain := spoken(message):
                name = self._thread.values.references.name_of(message)
                held = {COPIES: [name]} if name else {CHECKPOINTED: True}
                said.append({**plain, "content": plain["content"][:LARGE], **held})
        return said

    def _name_turns(self, messages: Sequence[Any], known: int) -> None:
        """A tool can save a fact before the checkpoint that has the user's message is stored."""
        for place, message in enumerate(messages[known:], known):
            content = content_of(message)
            if not (getattr(message, "type", None) == "tool" and isinstance(content, str) and saved_ids(content)):
                continue
            asked = next((m for m in reversed(messages[:place]) if getattr(m, "type", None) == "human"), None)
            if prompt := spoken(asked):
                self._thread.require_unguarded()  # the message must be stored before it is looked up
                turn = {"context.session_id": self._thread.session_id, "context.message_id": prompt["id"]}
                for memory in self._store.query({**turn, "text": prompt["content"][:LARGE]}, kinds=["episodic"])[-1:]:
                    name_turn(self._store, saved_ids(content)[0], memory)


def _is_public(channel: str) -> bool:
    """LangGraph's own channels start with an underscore or hold a colon. `__root__` is a state that has no fields."""
    return channel == "__root__" or not (channel.startswith("_") or ":" in channel or channel == "jump_to")


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(is_message, value))


def _whole(value: Any) -> Any:
    return value.value if isinstance(value, _DeltaSnapshot) else value


def _added(before: list[dict[str, Any]], after: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """What a list has gained. It may also have lost its start, or have been rewritten."""
    old, new = ([(m["role"], m["content"], m["id"]) for m in messages] for messages in (before, after))
    if kept := overlap(old, new):
        return after[kept:]
    added, left = [], Counter(old)
    for message, mark in zip(after, new, strict=True):
        left[mark] -= 1
        if left[mark] < 0:
            added.append(message)
    return added


def _pages(value: Any) -> Iterator[Any]:
    """A long list goes in pages, so that adding to it rewrites only the last."""
    try:
        plain = to_jsonable_python(value)
        items = [check_json(item, "The value") for item in (plain if isinstance(plain, list) else [plain])]
    except (ValueError, TypeError):
        return  # it has no JSON form, or is too large: only the checkpoint has it
    page, size = list[Any](), 0
    for item in items:
        text = to_json(item)
        if BLOCK_END in text or FOUND in text:
            continue  # recalled text is not stored again
        if not isinstance(plain, list):
            yield from [] if item in (None, "", {}) else [item]
            return
        if page and size + len(text) > _PAGE_CHARACTERS:
            yield page
            page, size = [], 0
        page.append(item)
        size += len(text)
    if page:
        yield page
