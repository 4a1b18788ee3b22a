"""Parses YAML within limits on size and aliases. PyYAML is imported on first use."""

import json
from importlib import import_module
from typing import Any

from ..model.checks import check_object
from ..model.errors import InvalidInput, LimitExceeded
from .lines import parse_json

_MAX_CHARS = 64 * 1024
_MAX_ALIASES = 12  # nested aliases expand exponentially


def parse_yaml(text: str) -> Any:
    if len(text) > _MAX_CHARS:
        raise LimitExceeded(f"Its YAML is longer than {_MAX_CHARS:,} characters. Shorten it.")
    yaml = import_module("yaml")
    loader, aliases = None, 0

    def counted_event() -> Any:
        """Counts while loading. A separate pass has no recursion limit, and is very slow on deeply nested input."""
        nonlocal aliases
        event = yaml.SafeLoader.get_event(loader)
        aliases += isinstance(event, yaml.AliasEvent)
        if aliases > _MAX_ALIASES:
            raise LimitExceeded(f"Its YAML has more than {_MAX_ALIASES} aliases. Write their values out.")
        return event

    try:
        loader = yaml.SafeLoader(text)
        loader.get_event = counted_event
        return loader.get_single_data()
    except LimitExceeded:
        raise
    except Exception as error:  # a bad tagged value, such as `!!bool maybe`, raises a built-in error
        # PyYAML's message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        raise InvalidInput(f"It is not YAML{f' (line {mark.line + 1})' if mark else ''}. Mend it.") from None


def parse_front_matter(text: str) -> dict[str, Any]:
    """Parses a YAML mapping into plain JSON data. Dates and times become strings."""
    fields = parse_yaml(text)
    try:
        plain = parse_json(json.dumps(fields, default=str))
    except (RecursionError, TypeError, ValueError):
        raise InvalidInput("Its front matter is not plain data. Give each field a name and a value.") from None
    return check_object(plain, "Its front matter")
