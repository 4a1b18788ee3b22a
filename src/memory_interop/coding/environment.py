"""The settings that `setup` saw, kept for clients that start without the shell's variables."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config import load_settings
from ..model.errors import InvalidInput
from ..projects import project_at
from .state import own_folder

_OURS = ("CONFIG", "LOCATION", "TOKEN", "SPACE", "EMBEDDER", "BACKEND", "FALLBACK", "CACHE_BYTES")
_FOLDERS = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE")
_POSTGRESQL = ("PGHOST", "PGPORT", "PGUSER", "PGPASSWORD", "PGPASSFILE", "PGDATABASE", "PGSERVICE", "PGSSLMODE")
VARIABLES = (*(f"MEMORY_INTEROP_{name}" for name in _OURS), *_FOLDERS, *_POSTGRESQL)
_LOCATION, _TOKEN, _CONFIG = (f"MEMORY_INTEROP_{name}" for name in ("LOCATION", "TOKEN", "CONFIG"))


def settings_file() -> Path:
    return own_folder() / "clients.json"


def entry_name(client: str, project: Path | None) -> str:
    return client if project is None else f"{client} in {project_at(project).name}"


def saved_entries() -> dict[str, Any]:
    try:
        return dict(json.loads(settings_file().read_bytes())) if settings_file().exists() else {}
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"{settings_file()} is damaged ({error}). Remove it, and run `setup` again.") from None


def current_entry(options: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """This shell's variables, and the command's options. Paths are made absolute."""
    shell = {name: os.environ[name] for name in VARIABLES if os.environ.get(name)}
    chosen = {f"MEMORY_INTEROP_{name.upper()}": value for name, value in options.items()}
    for variables, given in ((shell, {}), (chosen, options)):
        if _LOCATION in variables and "://" not in variables[_LOCATION]:
            variables[_LOCATION] = str(load_settings(given).location)
        for name in variables.keys() & {_LOCATION, _CONFIG, *_FOLDERS}:
            if "://" not in variables[name]:
                variables[name] = os.path.abspath(os.path.expanduser(variables[name]))
    if _LOCATION in chosen and _TOKEN in shell:
        chosen[_TOKEN] = shell.pop(_TOKEN)
    return {"shell": shell, "options": chosen}


def with_kept_options(client: str, project: Path | None, given: Mapping[str, str]) -> dict[str, str]:
    """The options of an earlier `setup` hold until others are given. With its location comes its token."""
    entries = saved_entries()
    kept = dict((entries.get(entry_name(client, project)) or entries.get(client, {})).get("options", {}))
    if (token := kept.pop(_TOKEN, None)) and "location" not in given:
        os.environ.setdefault(_TOKEN, token)
    return {name.removeprefix("MEMORY_INTEROP_").lower(): value for name, value in kept.items()} | dict(given)


def restore_environment(client: str, folder: Path | None) -> None:
    """A variable that the client has comes before the saved one, and an option of `setup` before both."""
    entries = saved_entries()
    entry = entries.get(entry_name(client, folder)) or entries.get(client, {})
    shell, options = dict(entry.get("shell", {})), entry.get("options", {})
    given = os.environ.get(_LOCATION)
    # A token goes only to the server that it was saved with.
    if given and given != shell.get(_LOCATION):
        shell.pop(_TOKEN, None)
    if _LOCATION in options and given != options[_LOCATION]:
        shell.pop(_TOKEN, None)
        os.environ.pop(_TOKEN, None)
    os.environ.update({name: value for name, value in shell.items() if not os.environ.get(name)} | options)
