"""Terms for what a memory is rather than what it says, so that filters and ranking can look rows up."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...model.checks import MAX_NAME_BYTES, MAX_QUERY_BYTES
from ...model.filters import allowed_values
from ...model.records import Record
from ..arrays import Mask
from ..text.words import exact_form, plain_words, term

_MAX_FIELDS = 48
_MAX_TEXT = 256
_RECORD_FIELDS = ("agent_id", "actor", "kind")
_CONTENT_FIELDS = ("schema", "source_framework")
_JSON_FIELDS = ("context", "value")
UNINDEXED = term("", "unindexed")  # a memory with too many fields, which any filter may match


@functools.lru_cache(maxsize=4096, typed=True)  # roles, names and sessions recur from one memory to the next
def equals(field: str, value: Any) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return term("", "field", field, repr(value))


def speaker(word: str) -> int:
    return term("", "speaker", word)


def day(ordinal: int) -> int:
    """A day that the text means by words such as "yesterday"."""
    return term("", "day", str(ordinal))


def rule(weight: float) -> int:
    """A user's message that states a rule or a decision for a project."""
    return term("", "rule", str(weight))


def exact(text: str) -> tuple[int, int]:
    """The text to the letter, and but for case, spacing and a closing mark."""
    return term("", "verbatim", text), term("", "exact", exact_form(text))


def own_vector(model: str | None, width: int) -> int:
    return term("", "vector", model or "", str(width))


def named_vector(width: int) -> int:
    """An own vector of any model that has a name."""
    return term("", "named vector", str(width))


def speaker_name(context: dict[str, Any]) -> str | None:
    name = context.get("name")
    return name if "role" in context and isinstance(name, str) else None


def is_message(record: Record) -> bool:
    return record.kind == "episodic" and record.session_id is not None


def facets_of(record: Record, content: dict[str, Any], text: str) -> Iterator[int]:
    yield from exact(text) if len(text) <= MAX_QUERY_BYTES else ()
    if is_message(record):
        yield from map(speaker, _name_words(content["context"]))
    if "vector" in content:
        yield own_vector(content.get("vector_model"), len(content["vector"]))
        if "vector_model" in content:
            yield named_vector(len(content["vector"]))
    fields = [(name, getattr(record, name)) for name in _RECORD_FIELDS]
    fields += [(name, content.get(name)) for name in _CONTENT_FIELDS + _JSON_FIELDS]
    for count, (field, value) in enumerate(fields):  # grows as it is read
        if count > _MAX_FIELDS:
            yield UNINDEXED
            return
        if isinstance(value, dict):
            fields += [(f"{field}.{name}", item) for name, item in value.items()]
        elif _is_indexed(field, value):
            yield equals(field, value)


def narrow(spec: dict[str, Any], holding: Callable[[Sequence[int]], Mask]) -> Mask | None:
    """Rows among which are all that match a filter, or None if the index cannot tell."""
    masks = []
    for name, condition in spec.items():
        if name == "$and":
            masks += [narrow(part, holding) for part in condition]
        elif name == "$or":
            branches = [narrow(part, holding) for part in condition]
            if branches and all(branch is not None for branch in branches):
                masks.append(np.logical_or.reduce(branches))  # type: ignore[arg-type]
        elif (values := allowed_values(condition)) is not None and all(_is_indexed(name, value) for value in values):
            masks.append(holding([UNINDEXED, *(equals(name, value) for value in values)]))
    known = [mask for mask in masks if mask is not None]
    return np.logical_and.reduce(known) if known else None


def _name_words(context: dict[str, Any]) -> list[str]:
    """The words by which a query may name a message's speaker. Those of a tool or a `travel_agent` are only topics."""
    name = speaker_name(context) or ""
    words = plain_words(name)
    return words if context.get("role") not in ("tool", "function") and (len(words) == 1 or name.istitle()) else []


def _is_indexed(field: str, value: Any) -> bool:
    plain = len(value) <= _MAX_TEXT if isinstance(value, str) else isinstance(value, int | float)
    return plain and len(field) <= MAX_NAME_BYTES and _is_indexed_field(field)


@functools.lru_cache(maxsize=1024)
def _is_indexed_field(field: str) -> bool:
    root, *path = field.split(".")
    named = bool(path) if root in _JSON_FIELDS else root in _RECORD_FIELDS + _CONTENT_FIELDS
    return named and not any(step.isdecimal() for step in path)
