"""Schemas for values. Every form becomes JSON Schema, which any language can check."""

import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from .checks import brief, check_object
from .errors import InvalidInput, SchemaViolation
from .schema_costs import check_cost, for_explaining

_JSON_TYPES: dict[Any, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    None: "null",
    type(None): "null",
}


@dataclass(frozen=True)
class Field:
    """One field of a `MemorySchema`. `type` is a type such as `str`, `list[str]` or `int | None`.

    `ge`, `le`, `gt` and `lt` bound a number. `min_length` and `max_length` bound a text or a list. `pattern` is a
    regular expression that a text must match, and `choices` lists the allowed values.
    """

    type: Any
    _: KW_ONLY
    required: bool = False
    ge: float | None = None
    le: float | None = None
    gt: float | None = None
    lt: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    choices: Sequence[Any] | None = None
    description: str | None = None


@dataclass(frozen=True)
class MemorySchema:
    """The shape of an object value: its `fields` by name. Fields that it does not name are allowed."""

    name: str
    fields: Mapping[str, Field]

    def to_json_schema(self) -> dict[str, Any]:
        """Returns the equivalent JSON Schema. Raises `InvalidInput` for an invalid field or an unsupported type."""
        if not isinstance(self.fields, Mapping) or not all(isinstance(item, Field) for item in self.fields.values()):
            raise InvalidInput("A MemorySchema's fields must be a dict like {'topic': Field(str)}.")
        return {
            "title": self.name,
            "type": "object",
            "properties": {name: _field_schema(field) for name, field in self.fields.items()},
            "required": [name for name, field in self.fields.items() if field.required],
        }


def to_json_schema(schema: Any) -> dict[str, Any]:
    """Converts a `MemorySchema`, a pydantic model or a JSON Schema to JSON Schema, or raises `InvalidInput`."""
    try:
        if isinstance(schema, MemorySchema):
            schema = schema.to_json_schema()
        elif hasattr(schema, "model_json_schema"):
            schema = schema.model_json_schema()
    except (TypeError, RuntimeError) as error:
        raise InvalidInput(f"The schema has no JSON Schema form: {error}. Use JSON's types in it.") from None
    if not isinstance(schema, Mapping):
        raise InvalidInput(f"A schema must be a MemorySchema, a pydantic model or JSON Schema, not {brief(schema)}.")
    return check_object(schema, "The schema")


def _refuse(uri: str) -> Any:
    """Stops a `$ref` from opening a URL or a file. The jsonschema-rs that LangGraph's server pins has no `offline`."""
    raise ValueError("it is outside the schema")


def compile_schema(name: str, definition: dict[str, Any]) -> Callable[[Any], None]:
    """Returns a function that raises `SchemaViolation` for a value that does not fit `definition`.

    `name` appears in errors. Raises `InvalidInput` for an invalid schema, and `LimitExceeded` for a too costly one.
    """
    import jsonschema_rs

    check_cost(name, definition)
    # This regex engine runs in linear time.
    build = partial(jsonschema_rs.validator_for, retriever=_refuse, pattern_options=jsonschema_rs.RegexOptions())
    try:
        validator = build(definition)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InvalidInput(
            f"The schema {name!r} is not usable JSON Schema: {str(error).splitlines()[0][-200:]}. "
            "References must point inside it, and patterns cannot use look-around."
        ) from None

    def cause(value: Any) -> str:
        try:
            explainer = build(for_explaining(definition))
        except (ValueError, jsonschema_rs.ReferencingError):  # a reference points into a union
            return ""
        try:
            explainer.validate(value)
        except jsonschema_rs.ValidationError as error:
            return f" at {'.'.join(['value', *map(str, error.instance_path)])}: {error.message[-200:]}"
        return ""

    def validate(value: Any) -> None:
        if not validator.is_valid(value):
            raise SchemaViolation(
                f"The value does not fit the schema {name!r}{cause(value)}. "
                "Change the value, or register a new revision of the schema."
            )

    return validate


def _field_schema(field: Field) -> dict[str, Any]:
    keywords = {
        "minimum": field.ge,
        "maximum": field.le,
        "exclusiveMinimum": field.gt,
        "exclusiveMaximum": field.lt,
        "minLength": field.min_length,
        "minItems": field.min_length,
        "maxLength": field.max_length,
        "maxItems": field.max_length,
        "pattern": field.pattern,
        "enum": None if field.choices is None else list(field.choices),
        "description": field.description,
    }
    return _type_schema(field.type) | {name: value for name, value in keywords.items() if value is not None}


def _type_schema(annotation: Any) -> dict[str, Any]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any or annotation is object:
        return {}
    if isinstance(annotation, MemorySchema):
        return annotation.to_json_schema()
    if origin is typing.Literal:
        return {"enum": list(arguments)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_type_schema(argument) for argument in arguments]}
    if origin is list and arguments:
        return {"type": "array", "items": _type_schema(arguments[0])}
    if origin is dict and arguments:
        return {"type": "object", "additionalProperties": _type_schema(arguments[1])}
    if isinstance(annotation, type | None) and annotation in _JSON_TYPES:
        return {"type": _JSON_TYPES[annotation]}
    raise InvalidInput(f"A Field cannot have the type {annotation!r}. Use str, int, float, bool, list or dict.")
