"""Requests and results as types that pydantic checks and describes. They follow from the classes' annotations."""

import functools
import inspect
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Union, cast, get_args, get_origin

from pydantic import AfterValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from ..model.checks import Rule
from ..model.json_form import fields_of
from ..model.messages import Message
from ..model.results import Memory, Residue
from ..requests.base import REQUIRED, Arguments
from ..requests.writes import WRITES, Write

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


@with_config(ConfigDict(extra="allow", strict=True))
class MessageRequest(TypedDict):
    """Further fields, such as `tool_calls`, are kept in the memory's context."""

    role: str
    content: NotRequired[str | list[Any] | dict[str, Any] | None]
    name: NotRequired[str | None]
    id: NotRequired[str | None]
    timestamp: NotRequired[Time | None]


class Done(TypedDict):
    status: Literal["ok"]


_READABLE = {  # what a memory also has in a block, and where a request asks for `readable`
    "readable": NotRequired[Annotated[str, Field(description="The text as a model may read it, with secrets masked.")]],
    "readable_value": NotRequired[Annotated[Any, Field(description="The value with secrets masked.")]],
    "speaker": NotRequired[Annotated[str, Field(description="Who said a message. Empty for other memories.")]],
    "is_tool_output": NotRequired[bool],
}
_STRICT = ConfigDict(extra="forbid", strict=True)
_WRITTEN_OUT = {datetime: Time, Message: MessageRequest, Residue: str}


def shape_of(kind: Any, is_input: bool = False) -> Any:
    """The type of the JSON form of `kind`. An input refuses unknown fields, and may leave out those with defaults."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated and isinstance(rule := parts[-1], Rule):
        limits = (is_input and rule.limits) or {}
        return Annotated[shape_of(rule.wire or parts[0], is_input), Field(description=rule.description, **limits)]
    if origin in (Union, UnionType):
        return Union[tuple(shape_of(part, is_input) for part in parts)]  # noqa: UP007
    if origin in (list, tuple, Sequence):
        items = list[_item_shape(parts[0], is_input)]  # type: ignore[misc,valid-type]
        return Annotated[items, Field(fail_fast=True)] if is_input else items
    if origin in (dict, Mapping):
        return dict[str, _item_shape(parts[1], is_input)]  # type: ignore[misc]
    if kind is Write:
        writes = tuple(_write_shape(operation) for operation in WRITES)
        return Annotated[Union[writes], Field(discriminator="operation")]  # noqa: UP007
    if origin or not kind.__module__.startswith("memory_interop") or kind in _WRITTEN_OUT:
        return _WRITTEN_OUT.get(kind, kind)
    return _object_shape(kind, is_input)


def answer_shape(name: str, **fields: Any) -> Any:
    """An answer that holds results under these names."""
    return _typed_dict(name, None, {field: shape_of(kind) for field, kind in fields.items()})


def body_shape(name: str, *kinds: type[Arguments], but: Collection[str] = (), **own: Any) -> Any:
    """A request's body, with the fields of these classes less those in `but`, and then its `own`."""
    fields = {
        field: input_field(declared.kind, declared.default)
        for kind in kinds
        for field, declared in kind.fields.items()
        if not (declared.rule.is_local or field in but)
    }
    return _typed_dict(name, None, fields | own, _STRICT)


def input_field(kind: Any, default: Any) -> Any:
    shape = shape_of(kind, is_input=True)
    if default is REQUIRED:
        return shape
    # Only described: the request's class applies it.
    return NotRequired[
        shape if default in (None, ()) else Annotated[shape, Field(json_schema_extra={"default": default})]
    ]


def _item_shape(kind: Any, is_input: bool) -> Any:
    """pydantic keeps the interpreter's lock until it calls Python, which for a long input must not be at its end."""
    shape = shape_of(kind, is_input)
    return Annotated[shape, AfterValidator(lambda item: item)] if is_input else shape


@functools.cache
def _write_shape(operation: str) -> Any:
    kind = WRITES[operation]
    shape = body_shape(f"{kind.__name__}Write", kind, operation=Literal[operation])
    shape.__doc__ = kind.__doc__
    return shape


@functools.cache
def _object_shape(kind: Any, is_input: bool) -> Any:
    if is_input:
        defaults = {name: each.default for name, each in inspect.signature(kind).parameters.items()}
        fields = {
            name: input_field(each, REQUIRED if defaults[name] is inspect.Parameter.empty else defaults[name])
            for name, each in fields_of(kind).items()
        }
        return _typed_dict(f"{kind.__name__}Request", kind, fields, _STRICT)
    fields = {name: _output_field(each) for name, each in fields_of(kind).items()}
    return _typed_dict(kind.__name__, kind, fields | _READABLE if issubclass(kind, Memory) else fields)


def _output_field(kind: Any) -> Any:
    is_omitted = any(isinstance(rule, Rule) and rule.is_omitted for rule in get_args(kind))
    return NotRequired[shape_of(kind)] if is_omitted else shape_of(kind)


def _typed_dict(name: str, source: Any, fields: dict[str, Any], config: ConfigDict | None = None) -> Any:
    made = cast(Any, TypedDict)(name, fields)
    made.__doc__ = source and source.__doc__
    return with_config(config or ConfigDict())(made)
