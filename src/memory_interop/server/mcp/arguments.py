"""Schemas that every provider takes, and arguments as models really send them."""

from typing import Annotated, Any

from pydantic import Field

Schema = dict[str, Any]
Id = Annotated[str, Field(description="The memory's id, from a result of search or remember.")]

_NOTHING = ("", "null", "none", "nil", "undefined")
_EVERY_SCOPE = ("all", "any", "both")


def portable(schema: Schema) -> Schema:
    """One type for each argument. Google's SDK refuses `additionalProperties: true`, and some APIs a union."""
    if choices := schema.get("anyOf"):  # the first is what a model should send
        schema = choices[0] | {name: item for name, item in schema.items() if name != "anyOf"}
    kept = {name: item for name, item in schema.items() if name not in ("title", "additionalProperties")}
    if kept.get("default") is None:
        kept.pop("default", None)
    if "properties" in kept:
        kept["properties"] = {name: portable(item) for name, item in kept["properties"].items()}
    return kept


def as_meant(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Many models fill in every optional argument. What stands for nothing is left out."""
    meant = {}
    for name, given in arguments.items():
        expected = schema["properties"].get(name, {})
        if name in schema.get("required", ()) or not _is_left_out(name, given, expected):
            meant[name] = _converted(given, expected)
    return meant


def is_blank(given: Any) -> bool:
    return given.strip().lower() in _NOTHING if isinstance(given, str) else given in (None, [], {})


def _is_left_out(name: str, given: Any, expected: Schema) -> bool:
    word = given.strip().lower() if isinstance(given, str) else None
    if name == "query":  # "null" is a word that programmers search for
        return not given
    if name == "value" and given in ([], {}, "[]", "{}"):  # it may be the new value
        return False
    if name == "scope" and word in _EVERY_SCOPE:
        return True
    is_text = name in ("text", "key")
    return is_blank(given) or given == 0 or (not is_text and word in ("0", "[]", "{}"))


def _converted(given: Any, expected: Schema) -> Any:
    match expected.get("type"), given:
        case "array", str() if not given.lstrip().startswith("["):  # the SDK reads JSON itself
            return _converted(given.split(",") if "enum" in expected["items"] else [given], expected)
        case "array", list():
            return [_converted(item, expected["items"]) for item in given if not is_blank(item)]
        case "string", str() if "enum" in expected:
            return given.strip().lower()
        case "string", int() | float() if not isinstance(given, bool):
            return str(given)
        case "integer", int() | float() if "maximum" in expected:
            return min(given, expected["maximum"])
    return given
