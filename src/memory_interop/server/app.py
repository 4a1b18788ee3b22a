"""The application."""

import pkgutil
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache
from importlib import import_module

from anyio import to_thread
from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware

from .. import __version__
from ..model.checks import check_count
from ..store.stores import MemoryStore
from . import routes
from .gate import Gate
from .oidc import Oidc
from .openapi import describe_access_and_errors
from .problems import answer_with_problems
from .service import Service
from .turns import PER_SPACE

_DESCRIPTION = (
    "One memory that agents of every framework share. Addresses name spaces and ids; keys, queries and filters "
    "travel only in bodies, so that no proxy logs them."
)


def create_app(
    store: MemoryStore,
    *,
    max_body_bytes: int = 64 << 20,
    rate_limit: float = 1000,
    sweep_every: float | None = 600,
    allow_origins: Sequence[str] = (),
    requests_per_space: int = PER_SPACE,
    max_space_bytes: int | None = None,
    max_model_calls: int | None = None,
    oidc: Oidc | None = None,
    public_url: str | None = None,
) -> FastAPI:
    """Returns an ASGI application that serves `store`. The caller still closes the store.

    Args:
        max_body_bytes: A larger request gets 413.
        rate_limit: Requests a second for each subject. 0 lifts the limit.
        sweep_every: Seconds between sweeps. With None, nothing is swept or indexed in the background.
        allow_origins: The origins of web pages that may call it. They need a token too.
        requests_per_space: How many requests of one space run at once. The others wait their turn.
        max_space_bytes: The most that writes through the server may make one space hold.
        max_model_calls: Calls to the chat model for each subject in a day.
        oidc: An issuer whose tokens are accepted beside the store's own.
        public_url: The address that clients use, if their requests' headers do not tell it.

    Raises:
        InvalidInput: The store is itself a client of a server.
    """
    turns = check_count(requests_per_space, "requests_per_space", 1)
    service = Service(store, turns, max_space_bytes, max_model_calls, oidc, public_url)
    modules = [import_module(f"{routes.__name__}.{found.name}") for found in pkgutil.iter_modules(routes.__path__)]

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        threads = to_thread.current_default_thread_limiter()
        threads.total_tokens = max(threads.total_tokens, service.turns.threads)
        async with AsyncExitStack() as running:
            if sweep_every is not None:
                running.enter_context(service.upkeep.running(sweep_every))
            for context in lifespans:
                await running.enter_async_context(context)
            yield

    app = FastAPI(
        title="memory-interop",
        version=__version__,
        description=_DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,  # those pages load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # FastAPI's own records error texts
    )
    app.state.service = service
    app.state.origins = origins = [origin.rstrip("/") for origin in allow_origins]
    for module in modules:
        if hasattr(module, "router"):
            app.router.routes += module.router.routes
    lifespans = [context for module in modules if hasattr(module, "mount") and (context := module.mount(app))]
    open_paths = ["/openapi.json", *(path for module in modules for path in getattr(module, "OPEN_PATHS", ()))]
    waiting_paths = [path for module in modules for path in getattr(module, "WAITING_PATHS", ())]
    app.add_middleware(Gate, service, open_paths, waiting_paths, max_body_bytes, rate_limit)
    if allow_origins:  # outside the gate, since a preflight request has no token
        app.add_middleware(CORSMiddleware, origins, ["*"], ["*"], expose_headers=["Retry-After", "WWW-Authenticate"])
    answer_with_problems(app)
    generate = app.openapi
    app.openapi = cache(lambda: describe_access_and_errors(generate(), open_paths))  # type: ignore[method-assign]
    return app
