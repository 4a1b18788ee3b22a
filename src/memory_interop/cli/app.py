"""What all commands share: their common options, the store, and how errors end a run."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from .. import __version__
from ..config import load_settings
from ..model import errors
from ..model.conflicts import VersionConflict
from ..model.results import Residue
from ..store.stores import MemoryStore
from .output import note, print_json, printable
from .parsing import LeanCommand, LeanGroup

Command = TypeVar("Command", bound=Callable[..., None])

FAILED, CONFLICT, UNUSABLE = 1, 3, 4
_EXIT_CODES = (
    (errors.NotFound, FAILED),
    (errors.InvalidInput, 2),
    (VersionConflict, CONFLICT),
    (errors.PermissionDenied, 5),
    (errors.MemoryInteropError, UNUSABLE),
    (OSError, UNUSABLE),
)
_PANEL = "Store"

app = typer.Typer(cls=LeanGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@dataclass
class Run:
    """One run of a command. `settings` has only what was given on the command line."""

    json: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    may_make_store: bool = False

    @property
    def location(self) -> str:
        """From the command line, or else from the environment or the config file."""
        return str(load_settings(self.settings).location)

    @property
    def is_missing(self) -> bool:
        """Whether the location names a file that is not there yet."""
        location = self.location
        return location != ":memory:" and "://" not in location and not os.path.exists(os.path.expanduser(location))

    @cached_property
    def store(self) -> MemoryStore:
        missing = self.is_missing and self.location
        # A location from the settings is meant to last, and a first search may well come before a first write.
        if missing and "location" in self.settings and not self.may_make_store:
            raise errors.InvalidInput(f"There is no store at {missing}. Check the path, or store something first.")
        store = MemoryStore(**self.settings)
        if missing:
            note(f"There was no store at {missing}, so a new one was made.")
        return store

    @property
    def named_spaces(self) -> list[str] | None:
        """For a command that covers every space unless --space names one."""
        return [self.settings["space"]] if "space" in self.settings else None

    def refuse_space(self, fix: str) -> None:
        if self.named_spaces:
            raise errors.InvalidInput(f"This command takes no --space. {fix}")

    def show(self, data: Any, for_people: Callable[[], None] | str) -> None:
        """Prints a command's result: `data` with --json, and else a text or what a function prints."""
        if self.json:
            print_json(data)
        elif isinstance(for_people, str):
            typer.echo(printable(for_people))
        else:
            for_people()


def report_pending(pending: Sequence[Residue], *, strict: bool = False) -> None:
    """Names each place where an erasure may have left a copy, and fails if the user can do something about one."""
    for place in pending:
        note(f"A copy may remain. {place}")
    if any(strict or place.is_clearable for place in pending):
        raise typer.Exit(FAILED)


def _common_options(
    context: typer.Context,
    location: Annotated[str | None, typer.Option(help="A SQLite file, or a URL.", rich_help_panel=_PANEL)] = None,
    space: Annotated[
        str | None, typer.Option(help="A user or team; . for this project.", rich_help_panel=_PANEL)
    ] = None,
    embedder: Annotated[str | None, typer.Option(help="default, none, or a model.", rich_help_panel=_PANEL)] = None,
    backend: Annotated[str | None, typer.Option(help="native, or another.", rich_help_panel=_PANEL)] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.", rich_help_panel=_PANEL)] = False,
) -> None:
    run = context.ensure_object(Run)
    run.json |= json
    chosen = {"location": location, "space": space, "embedder": embedder, "backend": backend}
    run.settings |= {name: value for name, value in chosen.items() if value is not None}


def _with_common_options(function: Callable[..., None], makes_store: bool = False) -> Callable[..., None]:
    """`function` takes a `Run` first. The common options are accepted both before and after a command's name."""
    common = inspect.signature(_common_options).parameters
    own = list(inspect.signature(function).parameters.values())[1:]
    parameters = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in (*own, *common.values())]

    def call(**arguments: Any) -> None:
        context = arguments["context"]
        _common_options(**{name: arguments.pop(name) for name in common})
        context.obj.may_make_store = makes_store

        def work() -> None:
            _name_project(context.obj.settings)
            function(context.obj, **arguments)

        _guarded(work, context.obj)

    call.__name__, call.__doc__, call.__module__ = function.__name__, function.__doc__, function.__module__
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def _name_project(settings: dict[str, Any]) -> None:
    if settings.get("space") == ".":
        from ..projects import project_at

        settings["space"] = project_at(Path()).space(str(load_settings({}).space))


def _guarded(work: Callable[[], None], run: Run) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", errors.DegradedWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            work()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (errors.MemoryInteropError, OSError) as error:
        note(f"Error: {error}")
        raise typer.Exit(next(code for kind, code in _EXIT_CODES if isinstance(error, kind))) from None
    finally:
        if "store" in vars(run):  # it was opened
            run.store.close()


def command(
    name: str | None = None, *, panel: str | None = None, group: typer.Typer = app, makes_store: bool = False
) -> Callable[[Command], Command]:
    """Registers a function of a `Run` and its own options as a command.

    Unless it `makes_store`, a --location with no store is an error, since a typo would pass for an empty store.
    """

    def register(function: Command) -> Command:
        group.command(name, cls=LeanCommand, rich_help_panel=panel)(_with_common_options(function, makes_store))
        return function

    return register


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"memory-interop {__version__}")
        raise typer.Exit


_Version = Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")]


def _root(run: Run, version: _Version = False) -> None:
    """One memory that agents of every framework share. Try `demo`; `doctor` shows where the store is."""


app.callback()(_with_common_options(_root))
