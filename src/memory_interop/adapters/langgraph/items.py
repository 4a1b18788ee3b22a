"""Memories in the shape of LangGraph's items, and its filters in the store's language."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langgraph.store.base import get_text_at_path
from pydantic_core import to_jsonable_python

from ...model.checks import brief, check_json, check_names
from ...model.errors import InvalidInput
from ...model.filters import FilterSpec, check_filter
from ...model.readable import readable_text, speaker_of
from ...model.results import Memory
from ...model.secrets import mask_value
from ...model.texts import text_of

CHANNEL = "langgraph_channel"
"""In the context of every memory that shows a thread's channel."""

_KIND = "Memory"  # LangMem's default schema, whose one field is `content`
_FIELDS = {"source_framework": "source_framework", "agent_id": "agent_id", "content.content": "text"}
_ALWAYS: FilterSpec = {"version": {"$exists": True}}


def stored_value(value: Any) -> dict[str, Any]:
    """Times, UUIDs and models become JSON, as in LangGraph's own database stores."""
    try:
        plain = to_jsonable_python(dict(value) if isinstance(value, Mapping) else value)
    except ValueError as error:
        raise InvalidInput(f"The item's value has no JSON form: {error}.") from None
    if not isinstance(plain, dict):
        raise InvalidInput(f"An item's value must be a dict, not {brief(value)}.")
    mended: dict[str, Any] = check_json(plain, "The item's value", mend=True)
    return mended


def shared_value(memory: Memory) -> dict[str, Any]:
    """Another framework's memory as LangMem's manager writes one, beside any fields of its own."""
    fields = mask_value(memory.value) if isinstance(memory.value, dict) and "role" not in memory.context else {}
    speaker = {"speaker": name} if (name := speaker_of(memory)) else {}
    source = {"source_framework": memory.source_framework, "agent_id": memory.agent_id}
    return {**fields, "kind": _KIND, "content": {"content": readable_text(memory)}, **source, **speaker}


def is_shared_value(value: Any) -> bool:
    return isinstance(value, dict) and value.get("kind") == _KIND and value.keys() >= {"source_framework", "agent_id"}


def searched_texts(value: dict[str, Any], paths: Sequence[str] | None) -> list[str]:
    if paths is not None and "$" not in paths:
        return [text for path in check_names(paths, "index") or () for text in get_text_at_path(value, path)]
    # LangMem wraps a memory in {"content": ...} or {"kind": ..., "content": ...}, and its default schema does so again.
    inner: Any = value
    while isinstance(inner, dict) and "content" in inner and inner.keys() <= {"kind", "content"}:
        inner = inner["content"]
    return [text_of(inner)]


def own_filter(filter: Mapping[str, Any] | None) -> list[FilterSpec]:
    return [_term(f"value.{path}", operator, operand) for path, operator, operand in _conditions(filter or {})]


def shared_filter(filter: Mapping[str, Any] | None) -> list[FilterSpec]:
    """Judges a memory as `shared_value` shows it."""
    return [
        _fixed_kind(operator, operand)
        if path == "kind"
        else _term(_FIELDS.get(path, f"value.{path}"), operator, operand)
        for path, operator, operand in _conditions(filter or {})
    ]


def _conditions(filter: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, str, Any]]:
    """A nested dict, like a dotted name, asks for those fields and allows others."""
    if not isinstance(filter, Mapping):
        raise InvalidInput(f"A filter must be a dict like {{'topic': 'db'}}, not {brief(filter)}.")
    for name, wanted in filter.items():
        if str(name).startswith("$"):
            if not above:
                raise InvalidInput(f"The operator {brief(name)} needs a field, as in {{'score': {{'$gt': 1}}}}.")
            yield above.removesuffix("."), name, wanted
        elif isinstance(wanted, Mapping) and wanted:
            yield from _conditions(wanted, f"{above}{name}.")
        else:
            yield f"{above}{name}", "$eq", wanted


def _term(field: str, operator: str, operand: Any) -> FilterSpec:
    if operand is None and operator in ("$eq", "$ne"):
        # For LangGraph, a missing field is None.
        is_none = {"$or": [{field: None}, {field: {"$exists": False}}]}
        return is_none if operator == "$eq" else {"$not": is_none}
    if isinstance(operand, float) and math.isinf(operand):
        # Every stored number is finite, so it compares with infinity as 0 does.
        is_number = {"$or": [{field: {"$gte": 0}}, {field: {"$lt": 0}}]}
        if operator in ("$lt", "$lte", "$gt", "$gte"):
            return is_number if operator.startswith("$lt") == (operand > 0) else {"$not": _ALWAYS}
        if operator in ("$eq", "$ne"):
            return _ALWAYS if operator == "$ne" else {"$not": _ALWAYS}
    return {field: {operator: operand}}


def _fixed_kind(operator: str, operand: Any) -> FilterSpec:
    check_filter({"value.kind": {operator: operand}})
    named = _KIND in operand if operator in ("$in", "$nin") else operand == _KIND
    fits = operand if operator == "$exists" else named != (operator in ("$ne", "$nin"))
    return _ALWAYS if fits else {"$not": _ALWAYS}
