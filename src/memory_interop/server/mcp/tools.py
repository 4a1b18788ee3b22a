"""The tools. Their names, arguments and docstrings are what a model sees."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field, WithJsonSchema

from ...adapters.common import revisions
from ...adapters.common.corrections import corrections, with_secrets_of
from ...adapters.common.recall import SHAREABLE
from ...model.checks import SEARCHED_KINDS
from ...model.conflicts import VersionConflict
from ...model.errors import InvalidInput, LimitExceeded, NotFound
from ...model.filters import all_of
from ...model.readable import is_tool_output
from ...model.results import ErasureReceipt, Memory
from ...requests.writes import Delete
from ...store.stores import MemoryStore
from ...store.views import unrecorded
from . import duplicates
from .arguments import Id
from .days import known_at, true_at, true_from, whole_days
from .learning import add_tools
from .results import PAGE, Forgotten, Found, History, Shown, Step, show, show_event, within_budget
from .scopes import Scope, Scopes
from .server import FindScopes, MemoryServer

# Free text is `str` and never `str | None`, which version 2.3 of the SDK would parse as JSON.
AsOf = Annotated[
    str, Field(description="Only for the past. What was known at an ISO 8601 time, or at a result's position.")
]
ValidAt = Annotated[str, Field(description="Only for another time than now. What was true at this ISO 8601 time.")]
Kind = Literal["semantic", "episodic", "working", "procedural", "document"]

_KINDS = "semantic: facts. episodic: messages. working: scratch notes. procedural: lessons. document: reference text."
_FACTS = ("semantic", "working", "procedural")  # where `remember` looks for a text that has no kind
_PAST = "This is how it was at the given time. For the present, leave out as_of and valid_at."


def build_server(
    find_scopes: FindScopes, *, read_only: bool = False, learning: bool = False, about: str = ""
) -> MemoryServer:
    """`about` is added to the instructions that a model gets."""
    server = MemoryServer(find_scopes, read_only=read_only, about=about)
    server.offer(remember, "Remember", "adds", idempotent=False)
    server.offer(search, "Search memory", "reads")
    server.offer(get, "Read a memory", "reads")
    server.offer(correct, "Correct a memory", "changes", idempotent=False)
    server.offer(forget, "Forget a memory", "changes")
    server.offer(history, "History of a memory", "reads")
    if learning:
        add_tools(server)
    return server


def remember(
    scopes: Scopes,
    text: Annotated[str, Field(description="One fact, in words that make sense without this conversation.")],
    scope: Annotated[
        Scope | None,
        Field(description="workspace: about this project (the default, if there is one). global: true in all."),
    ] = None,
    key: Annotated[
        str, Field(description="A name for a fact that changes. The same key again adds a version of it.")
    ] = "",
    kind: Annotated[Kind | None, Field(description=f"{_KINDS} Default: semantic.")] = None,
    context: Annotated[dict[str, Any] | None, Field(description="Labels to filter by, such as a topic.")] = None,
    valid_from: Annotated[
        str, Field(description="The ISO 8601 time when it became true. An older fact displaces no newer one.")
    ] = "",
    ttl: Annotated[float | None, Field(description="Seconds until it expires. Default: never.")] = None,
) -> Shown:
    """Save something that will matter in a later session: a decision and its reason, a preference, a fix that took
    work to find. Saving the same text twice keeps one memory. To update what is already stored, use correct."""
    options: dict[str, Any] = {"kind": kind, "context": context, "ttl": ttl}
    options["valid_from"] = true_from(scopes, valid_from)
    if not key:
        store = duplicates.home_of(scopes, scope, {"text": text}, [kind] if kind else _FACTS)
        return show(scopes, store.remember(text, agent_id=scopes.agent_id, **options))
    if earlier := duplicates.current(scopes, scope, key):
        text = with_secrets_of(earlier[0], text)
    return show(scopes, duplicates.put_over(scopes, scopes.writing(scope), earlier, key, _not_blank(text), options))


def search(
    scopes: Scopes,
    query: Annotated[str, Field(description="A question or keywords. Leave out to list the newest.")] = "",
    scope: Annotated[Scope | None, Field(description="Only this scope. Default: both.")] = None,
    top_k: Annotated[int, Field(ge=1, le=50, description="The most memories to return.")] = 8,
    as_of: AsOf = "",
    valid_at: ValidAt = "",
    kinds: Annotated[list[Kind] | None, Field(description=f"{_KINDS} Default: all but document.")] = None,
    agent_ids: Annotated[list[str] | None, Field(description="Only what these agents wrote.")] = None,
    filter: Annotated[
        dict[str, Any] | None,
        Field(description='Such as {"context.topic": "db"} or {"updated_at": {"$gte": "2025-03-01"}}.'),
    ] = None,
    tool_output: Annotated[bool, Field(description="Also what tools returned in earlier conversations.")] = False,
) -> Found:
    """Find memories by meaning and by keywords, best first, among those of all the user's agents. Use it when you
    start a task, and before you ask the user what they may have said before. The nearest are returned even when none
    is relevant, so read them. With as_of, it answers as it would have then."""
    stores, moment, valid = scopes.reading(scope), known_at(scopes, as_of), true_at(scopes, valid_at)
    if isinstance(moment, int) and len(stores) > 1:
        fix = "This workspace has several, so" if scope else "Give the scope too, or"
        raise InvalidInput(f"A position belongs to one space. {fix} give as_of as a time.")
    options: dict[str, Any] = {
        "filter": all_of(whole_days(scopes, filter or {}), SHAREABLE),
        "agent_ids": agent_ids or None,
        "kinds": kinds or SEARCHED_KINDS,
        "as_of": moment,
    }
    found: list[Memory]
    if query.strip():
        together = stores[0].space(stores[0].require_space(), also_read=[store.require_space() for store in stores])
        hits = together.search(query, top_k=top_k, valid_at=valid, tool_output=tool_output, **options)
        found, degraded = list(hits), hits.degraded
    elif valid is None:
        found = [memory for store in stores for memory in islice(_newest(store, tool_output, options), top_k)]
        found, degraded = sorted(found, key=lambda memory: memory.updated_at, reverse=True)[:top_k], False
        for store in stores:
            store.record_read("query", [memory for memory in found if memory.space == store.space_name], as_of=moment)
    else:
        raise InvalidInput("valid_at needs a query. Give one, or use as_of.")
    found = [memory for memory in found if not duplicates.is_replaced(scopes, memory, moment)]
    newer = {id: fact for store in stores for id, fact in corrections(store, found, moment).items()}

    def result_of(shown: list[Shown]) -> Found:
        result = Found(memories=shown, degraded=degraded)
        if len(shown) < len(found):
            result["omitted"] = len(found) - len(shown)
        if moment or valid:
            result["note"] = _PAST
        return result

    return within_budget([show(scopes, memory, newer=newer.get(memory.id)) for memory in found], result_of)


def get(
    scopes: Scopes,
    id: Id,
    as_of: AsOf = "",
    valid_at: ValidAt = "",
    offset: Annotated[int, Field(ge=0, description="Where to read on in a long text: a result's next_offset.")] = 0,
) -> Shown:
    """Read one memory in full, as it is now or as it was. Use it when search cut a text short."""
    store, moment = scopes.holder(id), known_at(scopes, as_of)
    memory = store.get(id=id, as_of=moment, valid_at=true_at(scopes, valid_at))
    if memory is None:
        raise NotFound("That memory is absent at that moment: forgotten, expired or not yet written. See its history.")
    return show(scopes, memory, PAGE, offset, corrections(store, [memory], moment).get(id))


def correct(
    scopes: Scopes,
    id: Id,
    text: Annotated[str, Field(description="The whole new text. Beside value, the words to find it by.")] = "",
    value: Annotated[
        dict[str, Any] | list[Any] | None,
        WithJsonSchema({"type": "string"}),  # no one type fits both, and the SDK reads JSON in a string
        Field(description="Only for a memory that holds JSON: the whole new object or list, as JSON."),
    ] = None,
    expected_version: Annotated[
        int | None, Field(ge=1, description="The version you read. The call fails if someone changed it since.")
    ] = None,
) -> Shown:
    """Replace a memory that is wrong or out of date. Search then finds only the new version, and the old one stays
    in its history. A message stays as it was said, and you get a new fact that supersedes it."""
    value = None if text and not value else value
    if not text and value is None:
        raise InvalidInput("Give the new text, or for a memory that holds JSON the new value.")
    store = scopes.holder(id)
    memory = unrecorded(store).get(id=id)  # the model is not shown it
    if memory is None:
        raise NotFound("That memory is forgotten or has expired. Use remember to save the new text.")
    if revisions.is_message(memory):
        if expected_version not in (None, memory.version):
            raise VersionConflict(f"The message is at version {memory.version}. Read it again.")
        return show(scopes, revisions.correct(store, memory, _not_blank(text), agent_id=scopes.agent_id))
    if isinstance(memory.value, int | float) and value is None:
        return show(scopes, store.correct(id, _like(memory.value, text), expected_version=expected_version))
    holds_json = isinstance(memory.value, dict | list)
    if holds_json and value is None:
        raise InvalidInput(
            "That memory holds JSON, whose shape another program may rely on. Read it with get, and pass the whole "
            "corrected JSON as value."
        )
    if text and value is not None and not holds_json:
        raise InvalidInput("That memory holds text. Give the new text, and leave out value.")
    words = with_secrets_of(memory, text) if text else None
    new, own_text = (words, None) if value is None else (with_secrets_of(memory, value), words)
    return show(scopes, store.correct(id, new, text=own_text, expected_version=expected_version))


def forget(
    scopes: Scopes,
    id: Id,
    erase: Annotated[
        bool,
        Field(description="Also destroy its history and all derived from it, for good. Only if the user asks for it."),
    ] = False,
) -> Forgotten:
    """Remove a memory and the messages that it came from, so that no agent recalls them. Their history stays, unless
    you erase it."""
    store = scopes.holder(id)
    # Earlier values go first: after a failure, the same call still finds them.
    earlier = [_forget(*each, erase) for each in duplicates.namesakes(scopes, store, id)]
    result = _forget(store, id, erase)
    for each in earlier:
        result["count"] += each["count"]
        result["pending"] += each["pending"]
    return result


def history(
    scopes: Scopes,
    id: Id,
    limit: Annotated[int, Field(ge=1, le=50, description="How many of the latest events to return.")] = 20,
    before: Annotated[int | None, Field(ge=1, description="Only events before this position.")] = None,
) -> History:
    """See how a memory changed: each version, who wrote it and when. It also works on a forgotten memory."""
    store = scopes.holder(id)
    events = [event for event in store.history(id=id) if before is None or event.position < before]

    def result_of(latest: list[Step]) -> History:
        scope = scopes.scope_of(store.require_space())
        return History(id=id, scope=scope, events=latest[::-1], earlier=len(events) - len(latest))

    return within_budget([show_event(event) for event in reversed(events[-limit:])], result_of)


def _forget(store: MemoryStore, id: str, erase: bool) -> Forgotten:
    if erase:
        memory, messages = _with_messages(store, id)
        receipt = store.erase(id=id)
        done = "Erased for good, with its history and all that was derived from it"
        done += f", and so are the messages that it came from ({len(messages)})." if messages else "."
        if memory and messages:
            # Their other facts stay: the user asked to forget only this one.
            if not _keep_other_facts(store, memory, [each for each in messages if unrecorded(store).get(id=each.id)]):
                done += " The space is past its quota, so other things that they said could not be kept."
            ids = [message.id for message in messages]
            if others := sorted(set(store.erase_where(ids=ids, dry_run=True).ids) - set(ids)):
                done += f" Other facts from those messages stay: {', '.join(others)}."
            receipt = ErasureReceipt.of([receipt, store.erase_where(ids=ids, keep_derived=True)])
        return Forgotten(count=receipt.count, erased=True, pending=list(receipt.pending), done=done)
    if (memory := unrecorded(store).get(id=id)) is None:
        return Forgotten(count=0, erased=False, pending=[], done="It was gone already.")
    gone = revisions.forget(store, memory)
    return Forgotten(count=1 + len(gone.messages), erased=False, pending=[], done=str(gone))


def _keep_other_facts(store: MemoryStore, memory: Memory, messages: list[Memory]) -> bool:
    """A full space must not stop the erasure. It has a reserve for a commit that deletes the facts' sources too."""
    facts = revisions.other_facts(memory, messages)
    for deletes in ([], [Delete(id=message.id) for message in messages]):
        with suppress(LimitExceeded):
            store.commit([*facts, *deletes])
            return True
    return False


def _like(old: float, text: str) -> Any:
    """A program that stored a number, or true or false, expects one back."""
    is_flag = isinstance(old, bool)
    with suppress(ValueError):
        if type(new := json.loads(text.lower())) in ((bool,) if is_flag else (int, float)):
            return new
    raise InvalidInput(f"That memory holds {'true or false' if is_flag else 'a number'}. Give only that as the text.")


def _with_messages(store: MemoryStore, id: str) -> tuple[Memory | None, list[Memory]]:
    """A memory and the messages behind it, even if they were forgotten before."""
    look = unrecorded(store)
    memory, as_of = look.get(id=id), None
    if memory is None:
        last = look.history(id=id)[-1]
        as_of = last.position - 1 if last.operation == "delete" else last.position
        memory = look.get(id=id, as_of=as_of)
    return memory, revisions.messages_behind(look, memory, as_of) if memory else []


def _newest(store: MemoryStore, tool_output: bool, options: dict[str, Any]) -> Iterator[Memory]:
    cursor = None
    while True:
        page = unrecorded(store).query(order_by="-updated", limit=50, cursor=cursor, **options)
        yield from (memory for memory in page if tool_output or not is_tool_output(memory.value, memory.context))
        if (cursor := page.cursor) is None:
            return


def _not_blank(text: str) -> str:
    if not text.strip():
        raise InvalidInput("The text is empty. Say what to store, or use forget to remove a memory.")
    return text
