"""Registered schemas, kept as memories so that their revisions are in the log.

The whole store's are in the reserved space. A tenant's are in its own space, so no other tenant meets them.
"""

import functools
import json
from collections.abc import Callable
from typing import Any

from ..log import LogReader, Record
from ..model.checks import SYSTEM_SPACE, brief, check_object
from ..model.errors import NotFound
from ..model.names import OWN_SCHEMA_AGENT
from ..model.schemas import compile_schema
from ..requests.base import Scope
from .appender import current_version

SHARED = Scope(SYSTEM_SPACE)


def agent_in(space: str) -> str:
    return "schemas" if space == SYSTEM_SPACE else OWN_SCHEMA_AGENT


def registered(log: LogReader, home: str, name: str) -> Record | None:
    return current_version(log, home, log.latest(home, (agent_in(home), name)), 0)


def validate(log: LogReader, space: str, name: str, value: Any) -> None:
    """The whole store's schema of that name comes first, so that no tenant can loosen it."""
    for home in (SYSTEM_SPACE, space):
        if (record := registered(log, home, name)) and record.body:
            return _validator(name, record.body)(value)
    raise NotFound(f"No schema is named {brief(name)}. Register it first with register_schema().")


@functools.lru_cache(maxsize=256)
def _validator(name: str, body: bytes) -> Callable[[Any], None]:
    return compile_schema(name, check_object(json.loads(body)["value"], "A schema"))
