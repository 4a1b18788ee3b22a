"""The SDK reads a request in one call on the event loop. So the arguments of a large one are passed around it."""

from contextlib import suppress
from typing import Any

from ...model.checks import too_large
from ...model.errors import InvalidInput
from ...model.json_pieces import PIECE, encoder, loads
from .arguments import Schema, as_meant

SET_ASIDE = "large_arguments"
"""Where an HTTP request's scope has them."""

_LARGEST_REST = 16 * PIECE
_write = encoder()


def without_arguments(body: bytes) -> tuple[bytes, dict[str, Any] | None]:
    """The request less a tool's arguments, and those."""
    arguments: dict[str, Any] | None = None
    try:
        match message := loads(body):
            case {"method": "tools/call", "params": {"arguments": dict() as given}}:
                arguments, message["params"]["arguments"] = given, {}
                body = _write(message).encode()
    except (ValueError, RecursionError):
        raise InvalidInput("The request cannot be read as JSON in UTF-8. Check the client.") from None
    if len(body) > _LARGEST_REST:
        raise too_large("Apart from a tool's arguments, the request", _LARGEST_REST)
    return body, arguments


def read_arguments(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """`as_meant`, and with the JSON in strings read as the SDK would."""
    meant = as_meant(arguments, schema)
    for name, given in meant.items():
        takes_json = name == "value" or schema["properties"].get(name, {}).get("type") in ("object", "array")
        if takes_json and isinstance(given, str):
            with suppress(ValueError, RecursionError):
                meant[name] = read if isinstance(read := loads(given.encode()), dict | list) else given
    return meant
