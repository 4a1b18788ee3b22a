"""FastAPI parses and checks a body on the event loop, where a large one would stop every other request."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from ..model import json_pieces


class Route(APIRoute):
    """Handles a request that has a large body on a thread, with an event loop of its own."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_any_size(request: Request) -> Response:
            if self.body_field is None or len(body := await request.body()) <= json_pieces.PIECE:
                return await handle(request)
            return await run_in_threadpool(lambda: asyncio.run(handle(_LargeRequest(request, body))))

        return handle_any_size


class _LargeRequest(Request):
    def __init__(self, request: Request, content: bytes) -> None:
        super().__init__(request.scope)
        self._content = content

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return json_pieces.loads(self._content)
