"""What one turn of a real agent costs a server and its PostgreSQL. The model answers at once, and all else is real."""

import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean

import psutil

from memory_interop import MemoryStore
from memory_interop.adapters import LangGraphAdapter
from memory_interop.server import create_app
from memory_interop.server.access import Access
from memory_interop.server.process import Server
from tests.log.postgresql.server import PostgresServer

from . import datasets
from .measuring import print_table
from .turns import agent_turns

USERS, TURNS = 10, 60
_SIZES = """
    SELECT c.relname, pg_total_relation_size(c.oid) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = 'memory_interop' AND c.relkind = 'r' ORDER BY 2 DESC
"""


def run(data: Path, work: Path) -> None:
    texts = [message["content"] for each in datasets.locomo(data) for message in each.messages]
    print(f"\n{USERS} users, {TURNS} turns each. A message has {mean(map(len, texts)):.0f} characters.")
    rows = zip(_costs(texts, has_checkpoints=False), _costs(texts, has_checkpoints=True), strict=True)
    print_table(
        ("For each turn", "Middleware", "With the checkpointer"),
        ([name, f"{plain:,.1f}", f"{saved:,.1f}"] for (name, plain), (_, saved) in rows),
    )


def _costs(texts: list[str], has_checkpoints: bool) -> Iterator[tuple[str, float]]:
    with PostgresServer() as database, _served(database.url()) as (remote, server):
        agents = []
        for number in range(USERS):
            adapter = LangGraphAdapter(remote.space(f"user-{number:031x}"))
            saver = adapter.checkpointer() if has_checkpoints else None
            own = texts[number * 3 * (TURNS + 1) :]
            agents.append(agent_turns(own, False, middleware=[adapter.middleware()], checkpointer=saver))

        def take_turns(count: int) -> dict[str, float]:
            """Users take turns, as in real use: filling one space at a time would pack the indexes more tightly."""
            for turn in agents * count:
                turn()
            time.sleep(3)  # for the server to embed the last ones
            return {
                "Server's processor time, ms": 1000 * sum(server.cpu_times()[:2]),
                "Database's processor time, ms": 1000 * _processor_seconds(database),
                "Commits that write": database.sql("SELECT pg_snapshot_xmax(pg_current_snapshot())::text::int")[0][0],
                "Write-ahead log, kB": int(database.sql("SELECT pg_current_wal_lsn() - '0/0'")[0][0]) / 1000,
                "Server's cache, kB": int(remote.health()["backend"]["detail"].split()[0].replace(",", "")) / 1000,
                "Database, kB": sum(size for _, size in database.sql(_SIZES)) / 1000,
            }

        before, after = take_turns(1), take_turns(TURNS)
    return ((name, (after[name] - before[name]) / (USERS * TURNS)) for name in after)


def _processor_seconds(database: PostgresServer) -> float:
    """Of the postmaster, its living children and those that have ended."""
    [(pid,)] = database.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
    postmaster = psutil.Process(pid).parent()
    return sum(postmaster.cpu_times()[:4]) + sum(sum(child.cpu_times()[:2]) for child in postmaster.children())


def _serve(location: str, urls: "multiprocessing.Queue[str]") -> None:
    server = Server(create_app(MemoryStore(location)))
    urls.put(server.url)
    server.run_until_stopped()


@contextmanager
def _served(location: str) -> Iterator[tuple[MemoryStore, psutil.Process]]:
    with MemoryStore(location, embedder="none") as store:
        token = Access(store).create_token("*:admin").secret
    spawning = multiprocessing.get_context("spawn")
    process = spawning.Process(target=_serve, args=(location, urls := spawning.Queue()))
    process.start()
    try:
        with MemoryStore(urls.get(timeout=120), token=token) as remote:
            yield remote, psutil.Process(process.pid)
    finally:
        process.kill()
        process.join()
