"""What a model's remember, correct and forget do to a store. The frameworks' tools and MCP share it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, takewhile
from typing import Any, NamedTuple

from ...model.conflicts import VersionConflict
from ...model.errors import NotFound
from ...model.readable import ASSISTANT_ROLES, USER_ROLES, is_tool_output, readable_text
from ...model.results import Memory
from ...requests.writes import Delete, Put
from ...store.stores import MemoryStore
from ...store.views import unrecorded
from .corrections import corrections, with_secrets_of

_LONGEST_TURN = 200  # the messages, tool calls included, that are read to find where a turn starts or ends
_LONGEST_FACT = 20  # words
_NEXT_CLAUSE = re.compile(r",? (?:and|but) (?=(?:i|we|my|our)\b)", re.IGNORECASE)


class Forgotten(NamedTuple):
    """`messages` are those that held the memory. `kept` are facts for the other lasting things that they said."""

    memory: Memory
    messages: list[Memory]
    kept: list[Memory]

    def __str__(self) -> str:
        if not self.messages:
            return "Forgotten."
        count = len(self.messages)
        done = f"Forgotten, with {count} message{'s' * (count > 1)} that it came from or that repeated it."
        ids = ", ".join(fact.id for fact in self.kept)
        return f"{done} What else the user said there is kept, with the id {ids}." if ids else done


def is_message(memory: Memory) -> bool:
    return memory.kind == "episodic" and "role" in memory.context


def changeable(store: MemoryStore, id: str) -> Memory:
    memory = unrecorded(store).get(id=id)
    if memory is None or memory.kind == "state":
        raise NotFound("No memory that you can change has this id. Use search_memory to find the id.")
    return memory


def remember(store: MemoryStore, text: str, *, agent_id: str, session_id: str | None = None, **options: Any) -> Memory:
    """Saves a fact that names its session, and the user's message that is being answered there."""
    if session_id is not None:
        options["context"] = {**(options.get("context") or {}), "session_id": session_id}
        if turn := _open_turn(store, session_id):
            options.setdefault("derived_from", [turn])
    return store.remember(text, agent_id=agent_id, **options)


def correct(
    store: MemoryStore,
    memory: Memory,
    text: str,
    *,
    agent_id: str,
    session_id: str | None = None,
    actor: str | None = None,
) -> Memory:
    """Returns a fact's new version. A message stays as it was said, and a new fact supersedes it."""
    turn = None if session_id is None else _open_turn(store, session_id)
    if is_message(memory):
        earlier = corrections(store, [memory]).get(memory.id)
        if earlier is None:
            # In a conversation its source is the turn, so that erasing the outdated message spares it.
            sources = {"derived_from": [memory]} if session_id is None else {}
            supersedes = {"supersedes": memory.id}
            return remember(
                store, text, agent_id=agent_id, session_id=session_id, actor=actor, context=supersedes, **sources
            )
        memory = earlier
    text = with_secrets_of(memory, text)
    if turn is None:
        return store.correct(memory, text, expected_version=memory.version, actor=actor)
    return revise(store, memory, text, derived_from=[turn], actor=actor)


def forget(store: MemoryStore, memory: Memory, *, actor: str | None = None) -> Forgotten:
    """Deletes a memory and the messages behind it, in one commit. Other lasting things that they said become facts."""
    messages = messages_behind(store, memory)
    kept = other_facts(memory, messages, actor)
    deletes = [Delete(id=message.id, actor=actor) for message in messages]
    results = store.commit([*kept, Delete(id=memory.id, expected_version=memory.version, actor=actor), *deletes])
    return Forgotten(memory, list(chain(*results[len(kept) + 1 :])), list(chain(*results[: len(kept)])))


def other_facts(memory: Memory, messages: list[Memory], actor: str | None = None) -> list[Put]:
    """The other lasting things that the user said in the messages behind a memory."""
    return [
        Put(agent_id=said.agent_id, value=clause, derived_from=[said], valid_from=said.valid_from, actor=actor)
        for said in filter(_is_prompt, messages)
        for clause in ([] if said.expires_at else _other_clauses(said, memory))
    ]


def messages_behind(store: MemoryStore, memory: Memory, as_of: int | None = None) -> list[Memory]:
    """The messages that any version of a memory came from, and the replies, which tend to repeat them."""
    look = unrecorded(store)
    named = dict.fromkeys(source.id for event in look.history(id=memory.id) for source in event.derived_from)
    if isinstance(outdated := memory.context.get("supersedes"), str) and outdated:
        named[outdated] = None
    sources = [each for each in (memory, *(look.get(id=id, as_of=as_of) for id in named)) if each and is_message(each)]
    messages = {each.id: each for source in sources for each in (source, *_replies(look, source, as_of))}
    messages |= {echo.id: echo for echo in _echoes(look, memory, as_of)}
    return [message for message in messages.values() if message.id != memory.id]


def _echoes(store: MemoryStore, memory: Memory, as_of: int | None) -> list[Memory]:
    """The messages of any conversation in which a sentence says the same as a short memory."""
    from ...recall.text.sentences import sentences
    from ...recall.text.words import content_terms

    words = content_terms(memory.text or "")
    if not 2 <= len(words) <= _LONGEST_FACT:
        return []

    def says_it(sentence: str) -> bool:
        own = set(content_terms(sentence))
        both = own.intersection(words)
        # A fact's last word usually carries its meaning: "likes tea".
        return len(both) >= 2 and (both == own or (words[-1] in both and 2 * len(both) > len(words)))

    spoken = {"context.role": {"$in": [*USER_ROLES, *ASSISTANT_ROLES]}}
    found = store.search(memory.text, filter=spoken, kinds=["episodic"], top_k=_LONGEST_TURN, as_of=as_of)
    return [hit for hit in found if hit.space == memory.space and any(map(says_it, sentences(hit.text)))]


def _other_clauses(message: Memory, fact: Memory) -> list[str]:
    """The lasting clauses that share no word with the fact. If all are such, any may be its source, so none is kept."""
    from ...recall.text.lasting_statements import STANDING, lasting_sentences
    from ...recall.text.words import content_terms

    words = set(content_terms(fact.text or ""))
    clauses = [part for _, told in lasting_sentences(readable_text(message)) for part in _NEXT_CLAUSE.split(told)]
    others = [clause for clause in clauses if words.isdisjoint(content_terms(clause))]
    if len(others) == len(clauses):
        return []
    return [clause for clause in others if any(weight >= STANDING for weight, _ in lasting_sentences(clause))]


def name_turn(store: MemoryStore, fact_id: str, turn: Memory) -> None:
    """Adds a source to a fact whose tool ran before the framework had stored the turn."""
    fact = unrecorded(store).get(id=fact_id)
    if fact is None or is_message(fact) or any(source.id == turn.id for source in fact.derived_from):
        return
    context, sources = {"session_id": turn.context["session_id"], **fact.context}, [*fact.derived_from, turn]
    with suppress(VersionConflict):  # its new version did not come from this turn
        revise(store, fact, fact.value, context=context, text=fact.text, derived_from=sources, actor=fact.actor)


def revise(store: MemoryStore, memory: Memory, value: Any, **options: Any) -> Memory:
    """Writes the version after `memory`, with the same expiry."""
    kept: dict[str, Any] = {"expires_at": memory.expires_at, "expected_version": memory.version}
    return store.put(memory.agent_id, memory.key, value, **kept, **options)


def prompt_before(store: MemoryStore, message: Memory) -> Memory | None:
    return next(filter(_is_prompt, latest_messages(store, message.context["session_id"], message.position)), None)


def latest_messages(
    store: MemoryStore, session_id: str, as_of: int | None = None, limit: int = _LONGEST_TURN
) -> list[Memory]:
    session = {"context.session_id": session_id}
    return unrecorded(store).query(session, kinds=["episodic"], as_of=as_of, order_by="-created", limit=limit)


def _is_prompt(memory: Memory) -> bool:
    return memory.context.get("role") in USER_ROLES and not is_tool_output(memory.value, memory.context)


def _open_turn(store: MemoryStore, session_id: str) -> Memory | None:
    """The session's last prompt. None if that has been answered, since the current one is then not stored yet."""
    last = next(
        (memory for memory in latest_messages(store, session_id) if _is_prompt(memory) or _is_reply(memory)), None
    )
    return last if last and _is_prompt(last) else None


def _replies(store: MemoryStore, message: Memory, as_of: int | None) -> Iterable[Memory]:
    if not _is_prompt(message) or "session_id" not in message.context:
        return []
    session = store.query({"context.session_id": message.context["session_id"]}, kinds=["episodic"], as_of=as_of)
    start = next((place + 1 for place, each in enumerate(session) if each.id == message.id), len(session))
    return filter(_is_reply, takewhile(lambda each: not _is_prompt(each), session[start : start + _LONGEST_TURN]))


def _is_reply(memory: Memory) -> bool:
    return memory.context.get("role") in ASSISTANT_ROLES and bool(memory.text)
