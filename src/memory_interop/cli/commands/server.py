"""Commands that serve a store: over HTTP, in the console, and to an MCP client."""

import logging
import os
import re
import signal
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from ...model.checks import brief, check_name
from ...model.errors import InvalidInput, StoreUnavailable, missing_extra
from ...store.stores import MemoryStore
from ..app import Run, command
from ..arguments import AsClient, seconds
from ..output import note, print_json

# A request gives up the interpreter's lock dozens of times, and beside a busy thread waits this long to get it back.
_SWITCH_SECONDS = 0.0005


def _quota(help: str, **options: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Quotas", **options)


def _sign_in(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Sign-in")


@command(panel="Serve", makes_store=True)
def ui(
    run: Run,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the link, besides printing it.")] = True,
) -> None:
    """Open the console on the store, already signed in. Only this machine can reach it."""
    with _importing("The console", "server"):
        from ...server.app import create_app
        from ...server.console.sign_in import LINK_SECONDS, LocalTokens
        from ...server.process import Server
    if run.store.engine.log is None:
        raise InvalidInput("The location is a server, which has the console itself. Open /console/ at its address.")
    app = create_app(run.store, sweep_every=None)  # looking at a log must not add to it
    tokens = app.state.service.tokens = LocalTokens(run.store)
    server = Server(app, "127.0.0.1", port)
    is_chosen = run.named_spaces or run.store.space_name in run.store.spaces()
    space = {"space": run.store.space_name} if is_chosen else {}
    link = f"{server.url}/console/#{urlencode({**space, 'code': tokens.code})}"
    _on_signals(server.stop)
    note(f"The console for {tokens.engine.location} runs until Ctrl+C.")
    note(f"This link signs in once, within {LINK_SECONDS // 60} minutes:")
    run.show({"url": link}, link)
    if browser:  # some browsers do not return until they are closed
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
    server.run_until_stopped()


@command(panel="Serve", makes_store=True)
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
    client: AsClient = None,
) -> None:
    """Serve memory to an MCP client on standard input and output. --space is the global scope."""
    with _importing("The MCP server", "mcp"):  # also fails on MCP 1.x, which CrewAI pins
        from ...server.mcp.tools import build_server
    from ...server.mcp.scopes import Scopes
    from ...server.mcp.workspace import workspace_spaces

    if client:
        from ...coding.clients import client_named
        from ...coding.environment import restore_environment

        restore_environment(client_named(client).name, Path(workspace or ".").expanduser())
    own = run.store.require_space()
    spaces = [] if workspace is None else workspace_spaces(workspace, own)
    project = spaces[0] if spaces else None
    agent = check_name(agent, "--agent")
    store = run.store.acting_as(agent, f"mcp-{os.urandom(6).hex()}") if record_reads else run.store
    scopes = Scopes(store, project, agent, older=spaces[1:])
    about = f"The store is {_place(run.location)}. The global scope is the space {own!r}"
    about += f", the workspace {project!r}." if project else "."
    note(f"Serving MCP. {about}")
    if record_reads:
        note(f"Reads are recorded under the run {store.scope.stamp.run_id}.")
    build_server(lambda _: scopes, read_only=read_only, learning=learning, about=about).run("stdio")


@command(panel="Serve", makes_store=True)
def serve(
    run: Run,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    max_body_mib: Annotated[int, typer.Option(min=1, help="The largest request.")] = 64,
    rate_limit: Annotated[float, _quota("Requests a second for each subject; 0: any.", min=0)] = 1000,
    max_space_bytes: Annotated[str | None, _quota("The most that one space holds, such as 500MB.")] = None,
    max_model_calls: Annotated[int | None, _quota("Calls to the model for each subject in a day.", min=0)] = None,
    oidc_issuer: Annotated[str | None, _sign_in("Also accept the JWTs of this OpenID Connect issuer.")] = None,
    oidc_audience: Annotated[list[str] | None, _sign_in("What they must name in aud. Repeatable.")] = None,
    oidc_grant: Annotated[list[str] | None, _sign_in("A rule like 'groups=ops => *:admin'. Repeatable.")] = None,
    oidc_scope: Annotated[list[str] | None, _sign_in("A scope that they must have. Repeatable.")] = None,
    oidc_user_claim: Annotated[str | None, _sign_in("The claim that names a user's space; by default sub.")] = None,
    oidc_space_prefix: Annotated[str | None, _sign_in("What users' spaces start with, such as users/.")] = None,
    oidc_client_id: Annotated[str | None, _sign_in("The console's client at the issuer.")] = None,
    public_url: Annotated[str | None, _sign_in("The server's address, if a proxy changes the host or path.")] = None,
    requests_per_space: Annotated[int, typer.Option(min=1, help="How many of one space run at once.")] = 8,
    sweep_every: Annotated[str, typer.Option(help="The time between sweeps; 0: none.")] = "10m",
    origins: Annotated[
        list[str] | None, typer.Option("--allow-origin", help="Let web pages from this origin call it. Repeatable.")
    ] = None,
    access_log: Annotated[bool, typer.Option("--access-log", help="Log each request's route and status.")] = False,
    admin_token: Annotated[bool, typer.Option(help="Make and print an admin token at the first start.")] = True,
    print_openapi: Annotated[bool, typer.Option("--print-openapi", help="Print the OpenAPI file, and end.")] = False,
) -> None:
    """Serve the store over HTTP. The first start prints an admin token, unless MEMORY_INTEROP_ADMIN_TOKEN has one."""
    with _importing("A server", "server"):
        from ...server.app import create_app
        from ...server.oidc import Oidc
        from ...server.process import Server
        from ...server.telemetry import access_logger, export_spans_if_asked
    if print_openapi:
        with MemoryStore(":memory:", backend="native", embedder="none") as empty:
            print_json(create_app(empty).openapi())
        return
    chosen_for_oidc: dict[str, Any] = {
        "grants": oidc_grant,
        "scopes": oidc_scope,
        "user_claim": oidc_user_claim,
        "space_prefix": oidc_space_prefix,
        "client_id": oidc_client_id,
    }
    given, oidc = {name: value for name, value in chosen_for_oidc.items() if value is not None}, None
    if oidc_issuer is not None:
        secret = os.environ.get("MEMORY_INTEROP_OIDC_CLIENT_SECRET", "").strip() or None
        oidc = Oidc(oidc_issuer, oidc_audience or (), client_secret=secret, **given)
    elif given or oidc_audience:
        raise InvalidInput("The options for signing in need --oidc-issuer. Give it, or leave them out.")
    most_bytes = None if max_space_bytes is None else _byte_count(max_space_bytes)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    access_logger.setLevel(logging.INFO if access_log else logging.WARNING)
    export_spans_if_asked()
    app = create_app(
        run.store,
        max_body_bytes=max_body_mib << 20,
        rate_limit=rate_limit,
        sweep_every=seconds(sweep_every) or None,
        allow_origins=origins or (),
        requests_per_space=requests_per_space,
        max_space_bytes=most_bytes,
        max_model_calls=max_model_calls,
        oidc=oidc,
        public_url=public_url,
    )
    sys.setswitchinterval(_SWITCH_SECONDS)
    server = Server(app, host, port)
    chosen = os.environ.get("MEMORY_INTEROP_ADMIN_TOKEN", "").strip() or None
    if (chosen or admin_token) and (admin := app.state.service.tokens.first_admin(chosen)) and not chosen:
        note("This is the admin token. Keep it: it is stored only as a hash, and is not shown again.")
        typer.echo(admin.secret)
    # Not revoked here, since every token that it minted would end with it.
    for id in app.state.service.tokens.earlier_admins(chosen) if chosen else ():
        note(f"Warning: an earlier admin token still works. End it with `memory-interop token revoke {id}`.")
    note(f"Serving {app.state.service.tokens.engine.location} at {server.url}")
    note(f"The console is at {server.url}/console/, and MCP at {server.url}/mcp")
    if oidc:
        note(f"Tokens of {oidc.issuer} are accepted.")
        if not oidc.client_id:
            note("The console cannot sign in through it until you give --oidc-client-id.")
    _on_signals(server.stop)
    server.run_until_stopped()


def _byte_count(text: str) -> int:
    parts = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMGT])(I?)B?|B?)", text.strip().upper())
    count = parts and int(float(parts[1]) * (1024 if parts[3] else 1000) ** " KMGT".index(parts[2] or " "))
    if not count:
        raise InvalidInput(f"{brief(text)} is not a size above 0. Write it like 5000000, 500MB or 2GiB.")
    return count


@contextmanager
def _importing(what: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise StoreUnavailable(missing_extra(what, extra)) from error


def _on_signals(stop: Callable[[], None]) -> None:
    """uvicorn raises a signal again as it ends, which must not kill the process before the store is closed."""
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda *_: stop())


def _place(location: str) -> str:
    """A URL may hold a password."""
    scheme, is_url, _ = location.partition("://")
    return f"on a server ({scheme})" if is_url else location
