"""The `memory-interop` command."""

from importlib import import_module

from .app import app
from .output import take_any_character

# Importing a module registers its commands. This is their order in --help.
for _name in ("writes", "reads", "audit", "files", "coding", "upkeep", "demo", "server", "access", "learning"):
    import_module(f"{__name__}.commands.{_name}")


def main() -> None:
    take_any_character()
    app(prog_name="memory-interop")
