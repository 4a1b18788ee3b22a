"""What an orchestrator and a metrics collector ask. None of it tells anything about a space."""

from anyio import to_thread
from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...model.errors import StoreUnavailable
from ..dependencies import reply, service_of
from ..shapes import Done
from . import make_router

router = make_router("Probes", prefix="")
OPEN_PATHS = ("/healthz", "/readyz", "/metrics")


@router.get("/healthz", response_model=Done)
async def check_alive() -> Response:
    """The process answers."""
    return reply({"status": "ok"})


@router.get("/readyz", response_model=Done)
async def check_ready(request: Request) -> Response:
    """The log answers too. A failed embedder or backend leaves the server ready, as search falls back."""
    service = service_of(request)
    if service.is_stopping:
        raise StoreUnavailable("The server is stopping.")
    await to_thread.run_sync(service.tokens.system.head, limiter=service.probe_threads)
    return reply({"status": "ok"})


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(request: Request) -> Response:
    """This server's metrics, for Prometheus."""
    return Response(generate_latest(service_of(request).telemetry.registry), media_type=CONTENT_TYPE_LATEST)
