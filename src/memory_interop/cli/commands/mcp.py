"""The command that an MCP client starts."""

import os
from typing import Annotated

import typer

from ...config import load_settings
from ...model.checks import check_name
from ...model.errors import StoreUnavailable, missing_extra
from ..app import Run, command
from ..output import note


@command(panel="Serve")
def mcp(
    run: Run,
    workspace: Annotated[
        str | None, typer.Option(help="A project's folder, such as '.', or a space's name: a second scope.")
    ] = None,
    agent: Annotated[str, typer.Option(help="The agent that new memories belong to.")] = "default",
    read_only: Annotated[bool, typer.Option("--read-only", help="Offer only the tools that read.")] = False,
    record_reads: Annotated[
        bool, typer.Option("--record-reads", help="Record what the agent is shown, and make this session one run.")
    ] = False,
    learning: Annotated[
        bool, typer.Option("--learning", help="Also offer the tools for outcomes, lessons and tracing.")
    ] = False,
) -> None:
    """Serve memory to an MCP client on standard input and output. --space is the global scope."""
    try:
        from ...server.mcp.tools import build_server
    except ImportError as error:  # also MCP 1.x, which CrewAI holds
        raise StoreUnavailable(missing_extra("The MCP server", "mcp")) from error
    from ...server.mcp.scopes import Scopes
    from ...server.mcp.workspace import workspace_space

    own = run.store.require_space()
    project = None if workspace is None else workspace_space(workspace, own)
    agent = check_name(agent, "--agent")
    store = run.store.acting_as(agent, f"mcp-{os.urandom(6).hex()}") if record_reads else run.store
    scopes = Scopes(store, project, agent)
    about = f"The store is {_place(load_settings(run.settings).location)}. The global scope is the space {own!r}"
    about += f", the workspace {project!r}." if project else "."
    note(f"Serving MCP. {about}")
    if record_reads:
        note(f"Reads are recorded under the run {store.scope.stamp.run_id}.")
    build_server(lambda _: scopes, read_only=read_only, learning=learning, about=about).run("stdio")


def _place(location: str) -> str:
    """A URL may hold a password."""
    scheme, is_url, _ = location.partition("://")
    return f"on a server ({scheme})" if is_url else location
