"""The `memory-interop` command. Each module in `commands` adds its own."""

import pkgutil
from importlib import import_module

from . import commands
from .app import app
from .output import take_any_character

_FIRST_IN_HELP = ("writes", "reads")

for _name in (*_FIRST_IN_HELP, *(module.name for module in pkgutil.iter_modules(commands.__path__))):
    import_module(f"{commands.__name__}.{_name}")


def main() -> None:
    take_any_character()
    app(prog_name="memory-interop")
