"""Settings. Arguments override environment variables, which override the TOML config file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .model.checks import brief, check_count
from .model.errors import InvalidInput

APP = "memory-interop"
FALLBACKS = ("native", "off", "error")

_DEFAULTS: dict[str, Any] = {
    "location": None,
    "space": "default",
    "backend": "native",
    "embedder": "default",
    "token": None,
    "fallback": "native",
    "cache_bytes": 2 * 1024**3,
}
_TABLES = ("backend_options", "learning")

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)\}|(?<![^/\\])(?:\$([A-Za-z_]\w*)|%([A-Za-z_]\w*)%)(?![^/\\])")
# As a path, each of these would make a new, empty store, perhaps in a folder named after a password.
_MISTYPED_URL = re.compile(
    r"(?i)\s*(?:postgres(?:ql)?|https?|kurrentdb)(?::(?!//)|;?//)|[\w.-]+:\d{2,5}(?:/|$)|[\w.-]+:[^/@]+@[\w.-]+"
)


class Default(str):
    """An argument's default value, which the environment and the config file may override."""

    __slots__ = ()


@dataclass(frozen=True)
class Settings:
    location: Any
    space: str | None
    backend: Any
    embedder: Any
    token: str | None = field(repr=False)
    fallback: str
    cache_bytes: int
    backend_options: dict[str, Any] = field(repr=False)


def config_path() -> Path:
    import platformdirs

    chosen = os.environ.get("MEMORY_INTEROP_CONFIG")
    return Path(chosen).expanduser() if chosen else platformdirs.user_config_path(APP, appauthor=False) / "config.toml"


def read_config() -> dict[str, Any]:
    """The config file's content, or {} if the default file is absent. Raises `InvalidInput` if it is invalid."""
    path = config_path()
    if not os.environ.get("MEMORY_INTEROP_CONFIG") and not os.path.exists(path):
        return {}
    import tomllib

    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InvalidInput(f"Cannot read the config file {path}: {error}. Fix it or remove it.") from None
    _check_names(config, path)
    location = _checked_location(config.get("location"), path.parent)
    if isinstance(location, str) and "://" not in location and location not in ("", ":memory:"):
        # Agents start in many folders, and must all find the same file.
        location = str(path.parent / os.path.expanduser(location))
    config["location"] = location
    return config


def load_settings(arguments: Mapping[str, Any]) -> Settings:
    """Merges the caller's `arguments` with the environment, the config file and the defaults.

    Arguments that are not settings become the backend's options. Raises `InvalidInput` for a bad value.
    """
    config = read_config()
    given = {name: value for name, value in arguments.items() if not isinstance(value, Default)}
    values = {}
    for name, default in _DEFAULTS.items():
        # space=None is a choice: it makes every unscoped verb raise.
        if given.get(name) is not None or (name == "space" and name in given):
            values[name] = given[name]
        else:
            values[name] = os.environ.get(f"MEMORY_INTEROP_{name.upper()}") or config.get(name, default)
    if values["fallback"] not in FALLBACKS:
        raise InvalidInput(f"fallback must be one of {', '.join(FALLBACKS)}, not {brief(values['fallback'])}.")
    size = values["cache_bytes"]
    values["cache_bytes"] = check_count(
        int(size) if isinstance(size, str) and size.isdecimal() else size, "cache_bytes"
    )
    values["location"] = _checked_location(values["location"], Path())
    if values["location"] is None:
        import platformdirs

        values["location"] = str(platformdirs.user_data_path(APP, appauthor=False) / "memory.db")
    options = config.get("backend_options", {}) if values["backend"] == config.get("backend", values["backend"]) else {}
    options = options | {name: value for name, value in given.items() if name not in _DEFAULTS}
    return Settings(**values, backend_options=options)


def _check_names(config: Mapping[str, Any], path: Path) -> None:
    above = "Settings go at the top of the file, above the first table."
    for name, value in config.items():
        if isinstance(value, dict) and name not in _TABLES:
            raise InvalidInput(f"Unknown table [{name}] in {path}. The tables are: {', '.join(_TABLES)}. {above}")
        if not isinstance(value, dict) and name not in _DEFAULTS:
            raise InvalidInput(f"Unknown setting {name!r} in {path}. The settings are: {', '.join(_DEFAULTS)}.")
    # Most programs never read this table, so a misplaced setting would silently open another store.
    if misplaced := sorted(config.get("learning", {}).keys() & _DEFAULTS.keys()):
        raise InvalidInput(f"The setting {misplaced[0]!r} is under [learning] in {path}. {above}")


def _variable(found: re.Match[str]) -> str:
    if not (value := os.environ.get(name := found[1] or found[2] or found[3])):
        raise InvalidInput(f"The location uses the variable {name}, which is not set. Set it, or write the path out.")
    return value


def _checked_location(location: object, folder: Path) -> object:
    """Expands the variables in a path, and rejects a mistyped URL. Errors never quote it, as it may hold a password."""
    if isinstance(location, str) and "://" not in location and not _MISTYPED_URL.match(location):
        is_literal = os.path.exists(folder / os.path.expanduser(location))
        location = location if is_literal else _VARIABLE.sub(_variable, location)
    if not isinstance(location, str | os.PathLike):
        return location
    text = os.fsdecode(location)
    if text.lower().startswith("sqlite:"):
        raise InvalidInput("A SQLite store's location is the path of its file. Leave out 'sqlite://'.")
    if "://" not in text and _MISTYPED_URL.match(text) and not os.path.exists(folder / text):
        raise InvalidInput(
            "The location looks like a mistyped URL. Write it like http://host:8765 or postgresql://user@host/db, "
            "or put ./ in front of a file of that name."
        )
    return location
