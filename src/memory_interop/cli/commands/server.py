"""The command that runs a server."""

import logging
import os
import signal
from typing import Annotated

import typer

from ...model.errors import StoreUnavailable, missing_extra
from ...store.stores import MemoryStore
from ..app import Run, command
from ..arguments import seconds
from ..output import note, print_json


@command(panel="Serve")
def serve(
    run: Run,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    max_body_mib: Annotated[int, typer.Option(min=1, help="The largest request.")] = 64,
    rate_limit: Annotated[float, typer.Option(min=0, help="Requests a second for each token; 0: any.")] = 1000,
    sweep_every: Annotated[str, typer.Option(help="The time between sweeps; 0: no background work.")] = "10m",
    origins: Annotated[
        list[str] | None, typer.Option("--allow-origin", help="Let web pages from this origin call it. Repeatable.")
    ] = None,
    access_log: Annotated[bool, typer.Option("--access-log", help="Log each request's route and status.")] = False,
    admin_token: Annotated[bool, typer.Option(help="Make and print an admin token at the first start.")] = True,
    print_openapi: Annotated[bool, typer.Option("--print-openapi", help="Print the OpenAPI file, and end.")] = False,
) -> None:
    """Serve the store over HTTP. The first start prints an admin token, unless MEMORY_INTEROP_ADMIN_TOKEN has one."""
    try:
        from ...server.app import create_app
        from ...server.process import Server
        from ...server.telemetry import access_logger, export_spans_if_asked
    except ImportError as error:
        raise StoreUnavailable(missing_extra("A server", "server")) from error
    if print_openapi:
        with MemoryStore(":memory:", backend="native", embedder="none") as empty:
            print_json(create_app(empty).openapi())
        return
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    access_logger.setLevel(logging.INFO if access_log else logging.WARNING)
    export_spans_if_asked()
    app = create_app(
        run.store,
        max_body_bytes=max_body_mib << 20,
        rate_limit=rate_limit,
        sweep_every=seconds(sweep_every) or None,
        allow_origins=origins or (),
    )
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
    for ending in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises it again at its end, before the store is closed
        signal.signal(ending, lambda *_: server.stop())
    server.run_until_stopped()
