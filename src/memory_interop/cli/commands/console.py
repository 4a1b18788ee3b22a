"""The command that opens the console."""

import signal
import threading
import webbrowser
from typing import Annotated
from urllib.parse import urlencode

import typer

from ...model.errors import InvalidInput, StoreUnavailable, missing_extra
from ..app import Run, command
from ..output import note


@command(panel="Serve")
def ui(
    run: Run,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the link, besides printing it.")] = True,
) -> None:
    """Open the console on the store, already signed in. Only this machine can reach it."""
    try:
        from ...server.app import create_app
        from ...server.console.sign_in import LINK_SECONDS, LocalTokens
        from ...server.process import Server
    except ImportError as error:
        raise StoreUnavailable(missing_extra("The console", "server")) from error
    if run.store.engine.log is None:
        raise InvalidInput("The location is a server, which has the console itself. Open /console/ at its address.")
    app = create_app(run.store, sweep_every=None)  # looking at a log must not add to it
    tokens = app.state.service.tokens = LocalTokens(run.store)
    server = Server(app, "127.0.0.1", port)
    space = (
        {"space": run.store.space_name} if run.store.space_name in run.store.spaces() or "space" in run.settings else {}
    )
    link = f"{server.url}/console/#{urlencode({**space, 'code': tokens.code})}"
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda *_: server.stop())
    note(f"The console for {tokens.engine.location} runs until Ctrl+C.")
    note(f"This link signs in once, within {LINK_SECONDS // 60} minutes:")
    run.show({"url": link}, link)
    if browser:  # some browsers do not return until they are closed
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
    server.run_until_stopped()
