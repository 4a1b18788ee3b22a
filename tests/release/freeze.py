"""Freezes a store of today's format: `python -m tests.release.freeze NAME`, in the environment that tests it.

NAME is sqlite, postgresql, kurrentdb, frameworks, or manual for the docs' examples.
"""

import gzip
import io
import json
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import tests.conftest  # noqa: F401  (turns third parties' telemetry off)
from memory_interop.log.sql import MIGRATIONS
from memory_interop.transfer import export_log
from tests.adapters.drivers import drive
from tests.docs import manuals
from tests.release import history

FORMATS = Path(__file__).with_name("formats")
TOLD = "The locker code is 4417."


def thaw(format, name):
    return gzip.decompress((FORMATS / format / f"{name}.gz").read_bytes())


def _keep(name, data):
    file = FORMATS / str(len(MIGRATIONS)) / f"{name}.gz"
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("xb") as out:  # what is frozen is never replaced
        out.write(gzip.compress(data if isinstance(data, bytes) else data.encode(), mtime=0))


@contextmanager
def sqlite(folder):
    yield folder / "memory.db"
    _keep("sqlite.db", (folder / "memory.db").read_bytes())
    with history.opened(folder / "memory.db") as (store, _):
        export_log(store, out := io.StringIO())
    _keep("sqlite.export.jsonl", out.getvalue())


@contextmanager
def postgresql(_):
    from tests.log.postgresql.server import PostgresServer

    with PostgresServer() as server:
        yield (url := server.new_database())
        _keep("postgresql.sql", server.dump(url))


@contextmanager
def kurrentdb(_):
    from tests.log.kurrentdb.stand_in import StandIn

    with StandIn() as stand_in:
        yield f"{stand_in.url}&replica=:memory:"
        _keep("kurrentdb.jsonl", stand_in.dump())


def _freeze_log(log, folder):
    with log(folder) as location, history.opened(location) as (store, clock):
        secrets = history.live_through(store, clock, folder)
        answers = history.answers(store)
    _keep(f"{log.__name__}.answers.json", json.dumps({"answers": answers, "secrets": secrets}, indent=1))


def _freeze_frameworks(file):
    """Each framework's agent is told one thing, in a space of the framework's name."""
    with history.opened(file) as (store, _):
        for name in ("langgraph", "openai_agents", "autogen", "llamaindex", "beeai", "agent_framework", "pydantic_ai"):
            drive(name, "write", store, name, TOLD)
    _keep("frameworks.db", file.read_bytes())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1] == "manual":
            _keep("manual.json", json.dumps(manuals.present(), indent=1))
        elif sys.argv[1] == "frameworks":
            _freeze_frameworks(Path(scratch, "memory.db"))
        else:
            _freeze_log({log.__name__: log for log in (sqlite, postgresql, kurrentdb)}[sys.argv[1]], Path(scratch))
