"""Commands for coding agents."""

import difflib
import os
import shlex
import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...model.errors import InvalidInput, missing_extra
from ...model.secrets import mask_secrets
from ...projects import project_at
from ..app import FAILED, Run, command
from ..arguments import DryRun
from ..output import ask, counted, is_terminal, note, print_table, printable
from .files import import_

if TYPE_CHECKING:
    from ...coding.clients import Client
    from ...coding.setup import Setup

_PANEL = "Coding agents"
_CLIENTS = "claude-code, codex, gemini, cursor or codewhale."


@command(panel=_PANEL, makes_store=True)
def setup(
    run: Run,
    name: Annotated[str | None, typer.Argument(metavar="[CLIENT]", help=f"{_CLIENTS} Without it, a list.")] = None,
    project: Annotated[bool, typer.Option("--project", help="For this folder's project, not for the user.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take it out again. The memories stay.")] = False,
    history: Annotated[
        bool | None, typer.Option("--import/--no-import", help="Import the client's past sessions. Default: ask.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Give a coding agent a memory: add the hooks and the MCP server to its settings."""
    from ...coding.clients import client_named
    from ...coding.environment import with_kept_options
    from ...coding.setup import Setup

    if name is None:
        if project or remove or history:
            raise InvalidInput(f"Name the client: {_CLIENTS}")
        states = client_states()
        run.show(states, lambda: print_clients(states))
        return
    root = project_at(Path()).root if project else None
    if root == Path.home().resolve():
        raise InvalidInput("The home folder is no project. Run this in the project's folder, or leave out --project.")
    plan = Setup(client := client_named(name), root)
    if remove:
        plan.remove()
    else:
        run.settings = with_kept_options(client.name, root, run.settings)
        plan.add(run.settings, with_server=_has_mcp(plan))
    health = None if remove or dry_run else _checked_health(run)
    changes = {str(file.path): _difference(file.original, file.text) for file in plan.changed}
    if not dry_run:
        plan.save()
    lines = [f"{path}\n{difference}\n" for path, difference in changes.items()]
    done = ("Would change" if dry_run else "Changed") + f" {counted(len(changes), 'file')}."
    run.show(
        {"changes": changes, "notes": plan.notes},
        "\n".join([*lines, done if changes else "The client's files need no change."]),
    )
    for text in plan.notes:
        note(text)
    if health:
        _confirm(run, plan, client, health)
        _offer_history(run, client, history, root)
        if client.next_step and (project or client.name != "codewhale"):
            note(client.next_step)


@command(panel=_PANEL)
def hook(run: Run, name: Annotated[str, typer.Argument(metavar="CLIENT", help=_CLIENTS)]) -> None:
    """Handle one event of a coding agent, from standard input. `setup` has the client run this. It always exits 0."""
    from ...coding.hooks import run_hook

    run_hook(name, run.settings)


def client_states() -> list[dict[str, Any]]:
    from ...coding.clients import CLIENTS
    from ...coding.state import status_of

    return [{"client": name, "state": _state(each), **status_of(name)._asdict()} for name, each in CLIENTS.items()]


def print_clients(states: list[dict[str, Any]]) -> None:
    def when(moment: float | None) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment)) if moment else "none"

    rows = ((each["client"], when(each["captured_at"]), when(each["failed_at"]), each["state"]) for each in states)
    print_table(("Client", "Last capture", "Last failure", "State"), rows)
    for each in states:
        if each["failure"]:
            typer.echo(printable(f"The last failure of {each['client']}: {each['failure']}"))


def _state(client: "Client") -> str:
    from ...coding.setup import Setup

    places, root = [], project_at(Path()).root
    for place, folder in (("the user", None), ("this project", root))[: 1 if root == Path.home().resolve() else 2]:
        try:
            plan = Setup(client, folder)
        except (InvalidInput, OSError) as error:
            return str(error)
        for program in {shlex.split(each)[0] for each in plan.commands}:
            if not shutil.which(os.path.expanduser(program)):
                return f"{program} is gone: run `memory-interop setup {client.name}{' --project' * bool(folder)}`"
        places += [f"{place}{' by the plugin' * plan.has_plugin}"] * bool(plan.commands or plan.has_plugin)
    if places:
        return f"set up for {' and '.join(places)}"
    return f"found: run `memory-interop setup {client.name}`" if client.is_found else "not found"


def _has_mcp(plan: "Setup") -> bool:
    try:
        from ...server.mcp import tools  # noqa: F401
    except ImportError:
        plan.notes.append(f"Only the hooks were added. {missing_extra('The MCP server', 'mcp')}")
        return False
    return True


def _checked_health(run: Run) -> Any:
    """Raises if a hook could not use the store. Checking the embedder downloads its model."""
    note("Opening the store, and fetching the model if it is missing.")
    run.store.space(project_at(Path()).space(run.store.require_space())).head()
    return run.store.health()


def _difference(before: str, after: str) -> str:
    """The changed lines only, and masked, since these files hold other programs' keys."""
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))[2:]
    return "\n".join(mask_secrets(line) for line in lines if not line.startswith("@@"))


def _confirm(run: Run, plan: "Setup", client: "Client", health: Any) -> None:
    if failed := [part for part in ("log", "backend", "embedder") if not health[part]["ok"]]:
        note(f"Error: The settings are in place, but the {failed[0]} failed: {health[failed[0]]['detail']}")
        raise typer.Exit(FAILED)
    theirs, store = plan.bare_report(), (run.store.engine.location, run.store.space_name)
    if isinstance(theirs, str) or (theirs["location"], theirs["space"]) != store or not theirs["log"]["ok"]:
        cause = theirs if isinstance(theirs, str) else f"It gets {theirs['location']}: {theirs['log']['detail']}"
        note(f"Error: Without this shell's variables, {client.title} does not open the same store. {cause}")
        note("Choose the store with --location, or in the config file without variables.")
        raise typer.Exit(FAILED)
    for part in ("backend", "embedder"):
        if not theirs[part]["ok"]:
            note(f"Warning: The {part} needs a variable of this shell, so start {client.title} from it.")
    note(f"{client.title} now remembers in {store[0]}, with a space for each project below {store[1]!r}.")


def _offer_history(run: Run, client: "Client", wanted: bool | None, project: Path | None) -> None:
    from ...transfer.folders import transcript_paths

    if not client.history or not any(transcript_paths(folder := client.home / client.history)):
        if wanted:
            note(f"There are no sessions of {client.title} that can be imported.")
        return
    if wanted is None and is_terminal() and not run.json:
        scope = ", of all projects" * bool(project)
        wanted = ask(f"Import the past sessions of {client.title}{scope}? [y/N]: ").lower().startswith("y")
    if wanted:
        run.settings.pop("space", None)  # the open store has it. To `import`, it means one space for all projects.
        import_(run, folder, format="transcripts")
    else:
        note(
            f"To bring in its past sessions: memory-interop setup {client.name}{' --project' * bool(project)} --import"
        )
