"""The `memory-interop` command."""

import sys
from collections.abc import Iterable
from importlib import import_module

import typer

from .app import app
from .output import take_any_character
from .process import tune_process

# Importing a module registers its commands. This is their order in --help.
_MODULES = {
    "writes": "remember put correct delete erase redact",
    "reads": "search get list spaces history log diff",
    "audit": "knew trace revert stats",
    "files": "import export publish import-events",
    "coding": "setup hook",
    "upkeep": "copy backup restore verify compact retire-backend recover reindex doctor",
    "cluster": "distribute",
    "demo": "demo",
    "server": "ui mcp serve",
    "access": "token consent",
    "learning": "distill learn lessons record-outcome why what-if sweep",
}

_app = app
del app  # so that whoever imports it from here gets it with every command


def __getattr__(name: str) -> typer.Typer:
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _app_with(_MODULES)


def main() -> None:
    tune_process()
    take_any_character()
    _app_with(_modules_for(sys.argv[1:]))(prog_name="memory-interop")


def _modules_for(arguments: list[str]) -> Iterable[str]:
    """A run pays only for its own command. Any that the table lacks is found among them all."""
    # Every option before the command takes a value, but for --json and those that end the run.
    words = iter(argument for argument in arguments if argument != "--json")
    for word in words:
        if word == "--help" or not word.startswith("-"):
            return [module for module, commands in _MODULES.items() if word in commands.split()] or _MODULES
        if "=" not in word:
            next(words, None)
    return _MODULES


def _app_with(modules: Iterable[str]) -> typer.Typer:
    for module in modules:
        import_module(f"{__name__}.commands.{module}")
    return _app
