"""Runs the application under uvicorn."""

import asyncio
import errno
import os
import socket
import time
from types import FrameType

import uvicorn
from fastapi import FastAPI

from ..model.errors import StoreUnavailable
from .problems import logger

_KEEP_ALIVE_SECONDS = 75  # longer than clients and load balancers keep one, so that none reuses a closing connection
_SECONDS_TO_FINISH = 20
_SECONDS_FOR_ABANDONED = 2


class Server(uvicorn.Server):
    """Listens from the moment that it is made, so `url` is known also for port 0."""

    def __init__(self, app: FastAPI, host: str = "127.0.0.1", port: int = 0) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH + _SECONDS_FOR_ABANDONED,
        )
        super().__init__(config)
        self._service = app.state.service
        self._was_signalled = False
        self._socket = _listen(host, port, config.backlog)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"

    def run_until_stopped(self) -> None:
        with self._socket:
            self.run([self._socket])

    def stop(self) -> None:
        self.should_exit = True

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._was_signalled = True
        super().handle_exit(sig, frame)

    async def main_loop(self) -> None:
        await super().main_loop()
        self._service.stop()  # uvicorn would wait for the open feeds
        if self._was_signalled:
            self._ending = asyncio.create_task(self._cut_off_work())

    async def _cut_off_work(self) -> None:
        """A thread cannot be stopped, and would keep the process. To end it is safe: the log is made for a crash."""
        deadline = time.monotonic() + _SECONDS_TO_FINISH
        while self.server_state.tasks and not self.force_exit and time.monotonic() < deadline:
            if not self.server_state.connections:
                deadline = min(deadline, time.monotonic() + _SECONDS_FOR_ABANDONED)
            await asyncio.sleep(0.05)
        if unfinished := len(self.server_state.tasks):
            logger.warning("Stopped with %d unfinished request(s). Each commit is whole or absent.", unfinished)
            os._exit(0)


def _listen(host: str, port: int, backlog: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=backlog
        )
    except (OSError, OverflowError) as error:
        fix = "another --port" if getattr(error, "errno", None) == errno.EADDRINUSE else "another --host or --port"
        raise StoreUnavailable(f"Cannot listen on {host}:{port}: {error}. Choose {fix}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
