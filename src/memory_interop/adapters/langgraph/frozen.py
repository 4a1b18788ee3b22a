"""A list's items as bytes, to compare and to build again in a tenth of a serializer's time. None is ever stored.

A graph may change a message in place, so it can be given no object that a cache keeps.
"""

import marshal
from typing import Any, TypeAlias

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage

Frozen: TypeAlias = tuple[Any, bytes]
"""A message's or a document's class and its fields, or None and plain data."""

_NO_BACK_REFERENCES = 2  # the version of marshal that writes the same data as the same bytes
_MODELS = (BaseMessage, Document)
_set = object.__setattr__


def freeze(item: Any) -> Frozen | None:
    """None unless it holds only built-in types. Any buffer, such as an array, becomes bytes."""
    try:
        if isinstance(item, _MODELS):
            return type(item), marshal.dumps((item.__dict__, item.__pydantic_extra__), _NO_BACK_REFERENCES)
        return None, marshal.dumps(item, _NO_BACK_REFERENCES)
    except ValueError:
        return None


def thaw(frozen: Frozen) -> Any:
    cls, data = frozen
    if cls is None:
        return marshal.loads(data)
    item, (fields, extra) = object.__new__(cls), marshal.loads(data)
    # As pydantic copies a model.
    _set(item, "__dict__", fields)
    _set(item, "__pydantic_extra__", extra)
    _set(item, "__pydantic_fields_set__", {*fields, *(extra or ())})
    _set(item, "__pydantic_private__", None)
    return item


def frozen_exactly(items: list[Any]) -> list[Frozen] | None:
    """None unless thawing gives all of them back."""
    frozen = list(filter(None, map(freeze, items)))
    thawed = list(map(thaw, frozen))
    return frozen if len(frozen) == len(items) and all(map(_is_same, thawed, items)) else None


def _is_same(thawed: Any, item: Any) -> bool:
    if type(thawed) is not type(item):
        return False
    if isinstance(item, _MODELS):
        state = (thawed.__dict__, thawed.__pydantic_extra__), (item.__dict__, item.__pydantic_extra__)
        return item.__pydantic_private__ is None and _is_same(*state)
    if isinstance(item, dict):
        return all(map(_is_same, thawed.values(), item.values()))
    return all(map(_is_same, thawed, item)) if isinstance(item, (list, tuple)) else True
