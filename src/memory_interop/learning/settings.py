"""The `[learning]` table of the config file. Environment variables override it, and arguments override those."""

import os
from typing import Any

from ..config import config_path, read_config
from ..model.checks import brief
from ..model.errors import InvalidInput

_DEFAULTS: dict[str, Any] = {"llm": None, "capture": "all", "every": 10, "idle": 300, "retention": []}
_FROM_THE_ENVIRONMENT = ("llm", "capture")


def setting(name: str, given: Any) -> Any:
    """`given`, unless it is None; otherwise the value from the environment, the config file or the defaults."""
    if given is not None:
        return given
    if name in _FROM_THE_ENVIRONMENT and (value := os.environ.get(f"MEMORY_INTEROP_{name.upper()}")):
        return value
    table = read_config().get("learning", {})
    if unknown := sorted(table.keys() - _DEFAULTS.keys()):
        raise InvalidInput(
            f"Unknown setting {unknown[0]!r} under [learning] in {config_path()}. They are: {', '.join(_DEFAULTS)}."
        )
    return table.get(name, _DEFAULTS[name])


def capture_policy(given: str | None) -> str:
    policy = setting("capture", given)
    if policy not in ("all", "explicit"):
        raise InvalidInput(f"capture must be 'all' or 'explicit', not {brief(policy)}.")
    return str(policy)
