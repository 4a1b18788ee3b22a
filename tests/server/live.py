"""A real server on a thread of the test's process."""

import threading
import time
from contextlib import contextmanager

import httpx

from memory_interop import MemoryStore
from memory_interop.server import create_app
from memory_interop.server.access import Access
from memory_interop.server.process import Server
from memory_interop.testing import FakeEmbedder


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.005)
    return result


class LiveServer:
    """`store` is the local store behind it. `admin` is a token with no subject, so actors stay as they are given."""

    def __init__(self, app, url):
        self.app = app
        self.url = url
        self.service = app.state.service
        self.store = self.service.store
        self.admin = self.token("*:admin", subject="")
        self.opened = []

    def token(self, *grants, subject=None, ttl=None):
        """A new token's secret. A grant is a `Grant`, or text such as 'alice:read,write'."""
        return Access(self.store).create_token(grants, subject=subject, ttl=ttl).secret

    def http(self, token=None):
        """An httpx client, by default the admin's. An empty token sends none."""
        token = self.admin if token is None else token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.opened.append(httpx.Client(base_url=self.url, headers=headers, timeout=60, verify=False, trust_env=False))
        return self.opened[-1]

    def connect(self, token=None, **settings):
        """A remote store, by default the admin's."""
        self.opened.append(MemoryStore(self.url, token=token or self.admin, **settings))
        return self.opened[-1]


@contextmanager
def serving(store, **options):
    """`options` are `create_app`'s. Background work is off unless asked for, since a sweep takes positions."""
    app = create_app(store, **{"sweep_every": None, "rate_limit": 0} | options)
    server = Server(app)
    live = LiveServer(app, server.url)
    thread = threading.Thread(target=server.run_until_stopped, daemon=True)
    thread.start()
    wait_until(lambda: server.started or not thread.is_alive())
    assert server.started
    try:
        yield live
    finally:
        for client in live.opened:
            client.close()
        server.stop()
        if options.get("sweep_every"):  # else it is idle now, and uvicorn takes 0.2 s to end
            thread.join()


@contextmanager
def remote_opener(location, clock):
    """What the store's own tests need as `open_store`."""
    with MemoryStore(location, embedder=FakeEmbedder(), clock=clock) as local, serving(local) as server:
        yield server.connect
