"""The JSON form of requests and results, in both directions. It follows from their annotations."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Self, Union, get_args, get_origin, get_type_hints

from .times import check_time, to_iso

Reader = Callable[[Any], Any]


class JsonForm:
    """The form has the annotated fields, and the properties that `json_properties` names."""

    __slots__ = ()
    json_properties: ClassVar[tuple[str, ...]] = ()

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, with times as ISO 8601 text."""
        cls: Any = type(self)
        data = {name: getattr(self, name) for name in fields_of(cls)}
        data.update({name: plain(data[name]) for name in _readers(cls)})
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`. Fields that a later release added are ignored."""
        built: Self = _build(cls, data)
        return built


@functools.cache
def fields_of(cls: Any) -> dict[str, Any]:
    """The type of each field of a class's JSON form."""
    hints = get_type_hints(cls, include_extras=True)
    properties = {
        name: get_type_hints(getattr(cls, name).fget)["return"] for name in getattr(cls, "json_properties", ())
    }
    return {name: kind for name, kind in hints.items() if get_origin(kind) is not ClassVar} | properties


def plain(item: Any) -> Any:
    """Anything as JSON data."""
    if item is None or isinstance(item, int | float):
        return item
    if hasattr(item, "to_dict"):
        return item.to_dict()
    if hasattr(item, "_asdict"):
        return plain(item._asdict())
    if isinstance(item, dict):
        return {name: plain(part) for name, part in item.items()}
    if isinstance(item, list | tuple | set | frozenset):
        return [plain(part) for part in item]
    return to_iso(item) if isinstance(item, datetime) else str(item)


def typed(kind: Any, data: Any) -> Any:
    """The reverse of `plain`, for a value of this type."""
    read = _reader(kind)
    return data if read is None or data is None else read(data)


def choices_of(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or else the type alone."""
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _build(cls: Any, data: Mapping[str, Any]) -> Any:
    given = {name: data[name] for name in _parameters(cls) if name in data}
    given.update({name: read(given[name]) for name, read in _readers(cls).items() if given.get(name) is not None})
    return cls(**given)


@functools.cache
def _parameters(cls: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(cls).parameters)


@functools.cache
def _readers(cls: Any) -> dict[str, Reader]:
    return {name: read for name, kind in fields_of(cls).items() if (read := _reader(kind))}


@functools.cache
def _reader(kind: Any) -> Reader | None:
    """None for a type that is JSON data already."""
    origin, parts = get_origin(kind), get_args(kind)
    if kind is NoneType:
        return lambda _: None
    if origin is Annotated:
        return _reader(parts[0])
    if origin in (Union, UnionType):
        return next(filter(None, (_reader(part) for part in parts if part is not NoneType)), None)
    if origin is dict:
        return _reader(parts[1]) and (lambda data: {name: typed(parts[1], item) for name, item in data.items()})
    if origin in (list, tuple, Sequence):
        collect = list if origin is list else tuple
        is_plain = origin is list and _reader(parts[0]) is None
        return None if is_plain else lambda data: collect(typed(parts[0], item) for item in data)
    if kind is datetime:
        return lambda text: check_time(text, "A time")
    return getattr(kind, "from_dict", functools.partial(_build, kind) if hasattr(kind, "_fields") else None)
