"""A `put` on PostgreSQL beside a bare insert and commit, taking turns in one run.

    python -m benchmarks.postgresql [URL]

With no URL it starts a server from the programs in MEMORY_INTEROP_TEST_POSTGRES_BIN. It works in a new schema, which
it drops at the end.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack

import psycopg

from memory_interop import MemoryStore

TARGET = 3.0
BARE = "bare insert, then commit"

_TURN = 50
_TEXT = "The customer prefers to be reached by email, and has asked twice about the delivery date of order {}."


def measure(url: str, events: int, puts: int) -> tuple[dict[str, float], float]:
    """The median seconds of each kind of write, and the bytes that an event takes with its indexes."""
    schema = f"benchmark_{os.urandom(4).hex()}"
    with ExitStack() as stack:
        plain = stack.enter_context(psycopg.connect(url))
        single = stack.enter_context(psycopg.connect(url, autocommit=True))
        store = stack.enter_context(MemoryStore(f"{url}{'&' if '?' in url else '?'}schema={schema}", embedder="none"))
        stack.callback(single.execute, f"DROP SCHEMA {schema} CASCADE")
        stack.callback(plain.rollback)
        single.execute(f"CREATE TABLE {schema}.bare (id bigserial PRIMARY KEY, key text, value text)")
        store.put_many({"agent_id": "a", "key": f"old{n}", "value": _TEXT.format(n)} for n in range(events))
        ((size,),) = single.execute("SELECT pg_total_relation_size(%s)", [f"{schema}.events"]).fetchall()
        single.execute("CHECKPOINT")
        insert = f"INSERT INTO {schema}.bare (key, value) VALUES (%s, %s)"

        def bare(key: str, value: str) -> None:
            plain.execute(insert, (key, value))
            plain.commit()

        writes: dict[str, Callable[[str, str], object]] = {
            "put": lambda key, value: store.put("a", key, value),
            BARE: bare,
            "bare insert in autocommit": lambda key, value: single.execute(insert, (key, value)),
        }
        times: dict[str, list[float]] = {name: [] for name in writes}
        for first in range(0, puts, _TURN):
            for name, write in writes.items():
                for number in range(first, first + _TURN):
                    started = time.perf_counter()
                    write(f"new{number}", _TEXT.format(number))
                    times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds) for name, seconds in times.items()}, size / events


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url", nargs="?")
    parser.add_argument("--events", type=int, default=100_000, help="in the space before the timing starts")
    parser.add_argument("--puts", type=int, default=3000)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        if options.url is None:
            from tests.log.postgresql.server import BIN_VARIABLE, PostgresServer

            if not os.environ.get(BIN_VARIABLE):
                parser.error(f"Give a URL, or set {BIN_VARIABLE} to the folder that has initdb.")
            options.url = stack.enter_context(PostgresServer()).url()
        medians, event_bytes = measure(options.url, max(1, options.events), max(1, options.puts))
    ratio = medians["put"] / medians[BARE]
    if options.json:
        print(json.dumps({"median_seconds": medians, "ratio": ratio, "target": TARGET, "event_bytes": event_bytes}))
        return
    for name, seconds in medians.items():
        print(f"{name:28}{seconds * 1000:8.3f} ms   put is {medians['put'] / seconds:.2f}x")
    print(f"An event of {len(_TEXT)} characters takes {event_bytes:.0f} bytes, with its indexes.")
    print(f"put / {BARE} = {ratio:.2f} (target: at most {TARGET:g}): {'met' if ratio <= TARGET else 'MISSED'}")


if __name__ == "__main__":
    main()
