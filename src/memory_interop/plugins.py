"""Finds a log, backend or adapter by its entry point or its dotted path."""

from importlib import import_module
from typing import Any

from .model.errors import InvalidInput


def plugin_names(group: str) -> list[str]:
    """The sorted names of the entry points of `memory_interop.<group>`."""
    from importlib.metadata import entry_points

    return sorted(entry_points(group=f"memory_interop.{group}").names)


def load_plugin(group: str, name: str) -> Any:
    """Returns the object that `name` names: an entry point of `memory_interop.<group>`, or `package.module:Class`.

    Raises `InvalidInput` if there is none. An ImportError inside the plugin propagates, so that the caller can name the
    missing extra.
    """
    from importlib.metadata import entry_points

    for entry in entry_points(group=f"memory_interop.{group}", name=name):
        return entry.load()
    module, _, attribute = name.rpartition(":" if ":" in name else ".")
    if module and not module.startswith("."):
        try:
            found = getattr(import_module(module), attribute, None)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
        else:
            if found is not None:
                return found
    known = "".join(f"{known}, " for known in plugin_names(group))
    raise InvalidInput(
        f"Unknown name {name!r} among the {group}. Use {known}a plugin's name, or 'package.module:Class'."
    )
