"""What every automatic form does in a turn: it stores what was said, and gives the model the profile and recall.

Every call blocks, so async callers use a thread. A message is a dict with role, content (its text) and perhaps an id.
"""

import os
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...model.checks import check_count, check_name, mended
from ...model.filters import FilterSpec, all_of
from ...model.records import digest_value
from ...model.results import Memory, PromptBlock
from ...store.stores import MemoryStore
from ...store.views import in_run, unrecorded
from .recall import LONGEST_PROMPT, check_recall, recall_block, without_recall

Message = dict[str, Any]

PROFILE_TOKENS = 300
INSTRUCTIONS = ("system", "developer")

_SPOKEN = {"context.role": {"$in": ["user", "assistant"]}, "text": {"$ne": ""}}
SELECTION = ("filter", "agent_ids", "kinds", "as_of")  # the options that bound the profile as they bound recall
_UNNAMED = "conversation-"
_OPEN_TURNS = 256
_LATEST = 500  # messages; a filter has room for no more than twice that


class Notes(NamedTuple):
    """Either may be empty. The profile goes before the history, and `recalled` after the user's last message."""

    profile: PromptBlock = PromptBlock()
    recalled: PromptBlock = PromptBlock()

    def insertions(self, roles: Sequence[object]) -> Iterator[tuple[int, str]]:
        """The index and the text of each note, to insert in this order into a request whose messages have `roles`."""
        start = next((place for place, role in enumerate(roles) if role not in INSTRUCTIONS), 0)
        if self.recalled:
            yield after_prompt(roles) or start, str(self.recalled)
        if self.profile:
            yield start, str(self.profile)


class Turns:
    """One automatic form's settings. It serves any number of users and conversations, from any thread."""

    def __init__(self, agent_id: str, options: Mapping[str, Any], saves: bool = True) -> None:
        """`options` are `profile_tokens` and those of `prompt_block`. Unless it `saves`, no message is stored."""
        recall = dict(options)
        self.agent_id = check_name(agent_id, "agent_id")
        self.saves = saves
        self._profile_tokens = check_count(recall.pop("profile_tokens", PROFILE_TOKENS), "profile_tokens")
        self._recall = check_recall(recall)
        self._open: OrderedDict[str, Notes] = OrderedDict()
        self._lock = threading.Lock()

    def notes(
        self,
        store: MemoryStore,
        session_id: str | None,
        said: Sequence[Message],
        *,
        again: bool = False,
        has_history: bool = False,
        filter: FilterSpec | None = None,
    ) -> Notes:
        """For the last user message of `said`, the conversation as the model has it.

        `again` is for a later step of the same turn, which gets the same notes unless one has been changed or
        forgotten. `has_history` says that the model has all of the session, whatever `said` holds. `filter`
        narrows both notes.
        """
        said = said[: after_prompt([each["role"] for each in said])]
        key = digest_value([store.require_space(), session_id, repr(filter), [message["content"] for message in said]])
        with self._lock:
            notes = self._open.get(key) if again else None
        if notes is None or not _are_current(store, [*notes.profile.memories, *notes.recalled.memories]):
            reader = in_run(store, self.agent_id, session_id)
            options = self._recall | ({"filter": all_of(self._recall.get("filter"), filter)} if filter else {})
            profile = self._profile(reader, session_id, options)
            notes = Notes(profile, _recalled(reader, session_id, said, has_history, options))
        with self._lock:
            self._open[key] = notes
            self._open.move_to_end(key)
            if len(self._open) > _OPEN_TURNS:
                self._open.popitem(last=False)
        return notes

    def save(self, store: MemoryStore, session_id: str, said: Sequence[Message]) -> None:
        """Appends the messages to the session, except those whose ids it already has."""
        if said and self.saves:
            writer = in_run(store, self.agent_id, session_id)
            writer.add_messages(said, session_id=session_id, agent_id=self.agent_id, mode="append")

    def find_session(self, store: MemoryStore, said: Sequence[Message], *, is_saved: bool = False) -> str:
        """For a framework that names no conversation: the one that `said` continues, or a new one.

        It goes by the user's last messages. `is_saved` says that those of this turn are stored already.
        """
        asked = [message for message in said if message["role"] == "user"]
        new = [] if is_saved else [message for message in this_turn(said) if message["role"] == "user"]
        earlier = [message["content"] for message in asked[: len(asked) - len(new)]][-3:]
        prompt_id = asked[-1].get("id") if asked else None
        sessions: defaultdict[str, list[Memory]] = defaultdict(list)
        if earlier or prompt_id:
            mine = {"context.role": "user", "key_prefix": _UNNAMED}
            look = unrecorded(store)
            for memory in look.query(mine, agent_ids=[self.agent_id], order_by="-created", limit=_LATEST):
                if prompt_id and memory.context["message_id"] == prompt_id:
                    return str(memory.context["session_id"])
                sessions[memory.context["session_id"]].insert(0, memory)
        for session_id, memories in sessions.items():
            if earlier and [memory.text for memory in memories[-len(earlier) :]] == earlier:
                return session_id
        return _UNNAMED + (digest_value(prompt_id) if prompt_id else os.urandom(12).hex())

    def _profile(self, store: MemoryStore, session_id: str | None, options: Mapping[str, Any]) -> PromptBlock:
        if not self._profile_tokens:
            return PromptBlock()
        selection = {name: options[name] for name in SELECTION if name in options}
        return store.profile(self._profile_tokens, exclude_session=session_id, **selection)


def spoken_only(messages: Iterable[Mapping[str, Any] | None]) -> list[Message]:
    """The text of users and assistants, without instructions, tool traffic and recalled text."""
    said = (message for message in messages if message and message["role"] in ("user", "assistant"))
    texts = ({**each, "content": without_recall(mended(each["content"]))} for each in said)
    return [message for message in texts if message["content"].strip()]


def after_prompt(roles: Sequence[object]) -> int:
    """The index just past the user's last message, or 0."""
    return max((place for place, role in enumerate(roles, 1) if role == "user"), default=0)


def this_turn(said: Sequence[Message]) -> Sequence[Message]:
    """The user's last messages in a row, and all that follows them."""
    roles = [each["role"] for each in said]
    before = roles[: after_prompt(roles)]
    return said[max((place for place, role in enumerate(before, 1) if role != "user"), default=0) :]


def overlap(before: Sequence[object], after: Sequence[object]) -> int:
    """The length of the longest end of `before` that `after` starts with."""
    return next((size for size in range(min(len(before), len(after)), 0, -1) if before[-size:] == after[:size]), 0)


def _recalled(
    store: MemoryStore, session_id: str | None, said: Sequence[Message], has_history: bool, options: dict[str, Any]
) -> PromptBlock:
    if not said:
        return PromptBlock()
    options = options | {"history": said[-_LATEST:-1]}
    own, look = {"context.session_id": session_id}, unrecorded(store)
    if session_id and not has_history and look.count(own | _SPOKEN, kinds=["episodic"]) > len(said):
        # The history has been trimmed or summarised. What has left it can be recalled.
        texts, prompt = {message["content"] for message in said}, said[-1]["content"]
        latest = look.query(own | _SPOKEN, kinds=["episodic"], order_by="-created", limit=_LATEST)
        held: list[Any] = [{"id": {"$in": [memory.id for memory in latest if memory.text in texts]}}]
        held.append({"kind": "episodic", "text": prompt[:LONGEST_PROMPT]})  # another thread may be storing it
        options["filter"], session_id = all_of(options.get("filter"), {"$not": {**own, "$or": held}}), None
    return recall_block(store, said[-1]["content"], session_id=session_id, **options)


def _are_current(store: MemoryStore, shown: Sequence[Memory]) -> bool:
    for space in {memory.space for memory in shown}:
        wanted = {(memory.id, memory.version, memory.text) for memory in shown if memory.space == space}
        now = unrecorded(store).space(space).query({"id": {"$in": [id for id, _, _ in wanted]}})
        if not wanted <= {(memory.id, memory.version, memory.text) for memory in now}:
            return False
    return True
