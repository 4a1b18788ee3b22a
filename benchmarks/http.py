"""The throughput of `get` over HTTP, beside that of an empty FastAPI route: python -m benchmarks.http

Each runs in one uvicorn process with the same settings, and they take turns under the same client. The empty route
is `async`, has no parameters and returns null. `get` checks a token and its rate, and reads one of 10,000 memories.
"""

import argparse
import itertools
import json
import multiprocessing
import re
import selectors
import socket
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

from fastapi import FastAPI

from memory_interop import MemoryStore
from memory_interop.server import create_app
from memory_interop.server.access import Access
from memory_interop.server.process import Server

TARGET = 0.4
MEMORIES = 10_000
CONNECTIONS = 16

_LENGTH = re.compile(rb"content-length: (\d+)\r\n(?:.+\r\n)*\r\n")


def empty_app():
    app = FastAPI()
    app.state.service = SimpleNamespace()

    @app.get("/empty")
    async def empty():
        return None

    return app


def serve(location, ports):
    # The rate is checked, but never reached.
    app = (
        create_app(MemoryStore(location, embedder="none"), rate_limit=1e9, sweep_every=None)
        if location
        else empty_app()
    )
    server = Server(app)
    ports.put(int(server.url.rpartition(":")[2]))
    server.run_until_stopped()


@contextmanager
def running(location):
    context = multiprocessing.get_context("spawn")
    ports = context.Queue()
    process = context.Process(target=serve, args=(location, ports))
    process.start()
    try:
        yield ports.get(timeout=120)
    finally:
        process.kill()
        process.join()


def get_requests(token):
    for number in range(MEMORIES):
        body = json.dumps({"agent_id": "agent", "key": f"key-{number * 7919 % MEMORIES}"})
        head = f"Authorization: Bearer {token}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        yield f"POST /v1/get?space=default HTTP/1.1\r\nHost: bench\r\n{head}\r\n\r\n{body}".encode()


def throughput(port, requests, expected, seconds):
    """Answers a second. The client is bare sockets, so that it is not what is measured."""
    requests, answered = itertools.cycle(requests), 0
    with selectors.DefaultSelector() as selector, ExitStack() as connections:
        for _ in range(CONNECTIONS):
            connection = connections.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(connection, selectors.EVENT_READ, bytearray())
            connection.sendall(next(requests))
        started = time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            for (connection, _, _, answer), _ in selector.select(1):
                answer += connection.recv(65536)
                if (length := _LENGTH.search(answer)) and len(answer) == length.end() + int(length[1]):
                    if not (answer.startswith(b"HTTP/1.1 200") and expected in answer):
                        raise RuntimeError(f"A wrong answer: {bytes(answer)!r}")
                    answered += 1
                    answer.clear()
                    connection.sendall(next(requests))
    return answered / elapsed


def measure(location, rounds=5, seconds=2.0):
    with MemoryStore(location, embedder="none") as store:
        store.put_many(
            {
                "agent_id": "agent",
                "key": f"key-{n}",
                "value": f"Fact {n}: the user likes green tea",
                "context": {"n": n},
            }
            for n in range(MEMORIES)
        )
        token = Access(store).create_token("default:read").secret
    with running(None) as empty_port, running(location) as port:
        sides = [
            (empty_port, [b"GET /empty HTTP/1.1\r\nHost: bench\r\n\r\n"], b"null"),
            (port, list(get_requests(token)), b"green tea"),
        ]
        rates = [[throughput(*side, seconds) for side in sides] for _ in range(rounds + 1)][1:]  # the first warms up
    ratios = [get / empty for empty, get in rates]
    empty, get = map(statistics.median, zip(*rates, strict=True))
    return {"empty": empty, "get": get, "ratio": statistics.median(ratios), "range": [min(ratios), max(ratios)]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--location", help="An empty store to fill. By default a temporary SQLite file.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2.0, help="Of each side in each round.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        location = arguments.location or str(Path(folder, "memory.db"))
        result = measure(location, arguments.rounds, arguments.seconds)
    met, (lowest, highest) = result["ratio"] >= TARGET, result["range"]
    print(f"empty FastAPI route  {result['empty']:8,.0f} requests a second")
    print(f"get                  {result['get']:8,.0f} requests a second")
    print(f"ratio                {result['ratio']:8.0%} ({lowest:.0%} to {highest:.0%} over the rounds)")
    print(f"target               {TARGET:8.0%} {'met' if met else 'MISSED'}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
