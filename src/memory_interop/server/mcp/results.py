"""What the tools return: small, since every field costs a model's context."""

import json
from collections.abc import Callable
from typing import Annotated, Any, NotRequired, TypeVar

from pydantic import Field, WithJsonSchema
from typing_extensions import TypedDict  # pydantic reads no other before Python 3.12

from ...model.checks import to_json
from ...model.readable import readable_text, readable_value, speaker_of
from ...model.results import Event, Hit, Memory
from ...model.secrets import mask_secrets
from ...model.times import to_iso
from ..showing import readable_context
from .scopes import Scope, Scopes

EXCERPT = 2_000
PAGE = 20_000
BUDGET = 24_000  # bytes in one result. Clients cut a longer one short, or refuse it

_SHORTEST_EXCERPT = 250

# Some clients refuse a schema that names no type, or an array with no items.
_FLAT = [{"type": name} for name in ("object", "string", "number", "boolean", "null")]
_ITEM = {"anyOf": [*_FLAT, {"not": {"anyOf": _FLAT}}]}  # the last is a further array, of any depth
Json = Annotated[Any, WithJsonSchema({"anyOf": [*_FLAT, {"type": "array", "items": _ITEM}]})]

Omitted = Annotated[int, Field(description="How many more were found than fit in one result.")]
Degraded = Annotated[bool, Field(description="Search ran without its model or backend, and may have missed some.")]


class Content(TypedDict, total=False):
    text: str
    next_offset: Annotated[int, Field(description="The text was cut here. Pass this to get, as offset, to read on.")]
    value: Annotated[Json, Field(description="The stored JSON, when it is not plain text and is short enough.")]
    speaker: Annotated[str, Field(description="Who said a message. A tool's output is never the user's words.")]


C = TypeVar("C", bound=Content)
R = TypeVar("R")


class Shown(Content):
    id: str
    scope: Scope
    version: int
    position: Annotated[int, Field(description="Its place in the scope's log, usable as as_of.")]
    kind: str
    agent_id: str
    key: str
    actor: Annotated[str, Field(description="Who wrote this version.")]
    valid_from: str
    expires_at: NotRequired[str]
    source_framework: NotRequired[str]
    context: NotRequired[dict[str, Any]]
    superseded_by: NotRequired[Annotated[str, Field(description="It is out of date: the newer fact's id and text.")]]
    score: NotRequired[Annotated[float, Field(description="Relevance, from 0 to 1.")]]


class Found(TypedDict):
    memories: list[Shown]
    degraded: Degraded
    omitted: NotRequired[Omitted]
    note: NotRequired[str]


class Step(Content):
    operation: str
    version: int
    position: int
    recorded_at: str
    actor: str
    valid_from: NotRequired[str]
    erased: NotRequired[bool]
    dropped: NotRequired[bool]


class History(TypedDict):
    id: str
    scope: Scope
    events: Annotated[list[Step], Field(description="Oldest first.")]
    earlier: Annotated[int, Field(description="How many events came before these. Page back with before.")]


class Forgotten(TypedDict):
    count: Annotated[int, Field(description="How many memories went. 0: it was gone already.")]
    erased: bool
    pending: Annotated[list[str], Field(description="Places where an erased copy may remain. Tell the user.")]
    done: Annotated[str, Field(description="What was done, to tell the user.")]


def show(scopes: Scopes, memory: Memory, limit: int = EXCERPT, offset: int = 0, newer: Memory | None = None) -> Shown:
    shown: Shown = {
        "id": memory.id,
        "scope": scopes.scope_of(memory.space),
        "version": memory.version,
        "position": memory.position,
        "kind": memory.kind,
        "agent_id": memory.agent_id,
        "key": mask_secrets(memory.key),
        "actor": memory.actor,
        "valid_from": to_iso(memory.valid_from),
    }
    _add_content(shown, memory, limit, offset)
    if newer:
        shown["superseded_by"] = f"{newer.id}: {readable_text(newer)[:_SHORTEST_EXCERPT]}"
    if memory.expires_at:
        shown["expires_at"] = to_iso(memory.expires_at)
    if memory.source_framework:
        shown["source_framework"] = memory.source_framework
    context = readable_context(memory)
    if context and len(to_json(context)) <= limit:
        shown["context"] = context
    if isinstance(memory, Hit):
        shown["score"] = round(memory.score, 3)
    # The text gives way first: it can be read on, and the rest cannot.
    while _size(shown) > BUDGET and len(shown["text"]) > EXCERPT:
        _cut_text(shown, len(shown["text"]) * 3 // 4, offset)
    while _size(shown) > BUDGET and (limit := limit // 2):
        _cut_json(shown, limit)
    return shown


def show_event(event: Event) -> Step:
    step: Step = {
        "operation": event.operation,
        "version": event.version,
        "position": event.position,
        "recorded_at": to_iso(event.recorded_at),
        "actor": event.actor,
    }
    if event.text is not None:
        _add_content(step, event, EXCERPT, 0)
    if event.valid_from:
        step["valid_from"] = to_iso(event.valid_from)
    if event.erased:
        step["erased"] = True
    if event.dropped:
        step["dropped"] = True
    return step


def within_budget(items: list[C], result_of: Callable[[list[C]], R]) -> R:
    """Shortens every text, and if that is not enough, leaves out the last items."""
    limit = EXCERPT
    while _size(result := result_of(items)) > BUDGET and items:
        if limit > _SHORTEST_EXCERPT:
            limit //= 2
            for item in items:
                _cut_text(item, limit)
                _cut_json(item, limit)
        else:
            items = items[:-1]
    return result


def _add_content(content: Content, memory: Memory | Event, limit: int, offset: int) -> None:
    # Masked before it is cut, as half a secret may no longer look like one.
    content["text"] = readable_text(memory)[offset:]
    _cut_text(content, limit, offset)
    if speaker := speaker_of(memory):
        content["speaker"] = mask_secrets(speaker)[:_SHORTEST_EXCERPT]
    # A message's parts say its text again, with any tool's output among them.
    is_parts = speaker and memory.kind == "episodic"
    if not is_parts and memory.value != memory.text and len(to_json(memory.value)) <= limit:
        content["value"] = readable_value(memory)


def _cut_text(content: Content, limit: int, offset: int = 0) -> None:
    if len(content.get("text", "")) > limit:
        content["text"], content["next_offset"] = content["text"][:limit], offset + limit


def _cut_json(content: Any, limit: int) -> None:
    for name in ("value", "context"):
        if name in content and _size(content[name]) > limit:
            del content[name]


def _size(result: Any) -> int:
    """As the SDK writes it."""
    return len(json.dumps(result, indent=2, ensure_ascii=False).encode(errors="replace"))
