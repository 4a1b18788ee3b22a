"""Bytes for each memory in PostgreSQL and in a server's cache: `python -m benchmarks.footprint`.

It starts its own PostgreSQL; see tests/log/postgresql/server.py. Sizes do not depend on the machine's speed or load.
"""

import argparse
import random

from memory_interop import MemoryStore
from memory_interop.testing import FakeEmbedder
from tests.log.postgresql.server import PostgresServer

TEXT_BYTES = 200
WIDTH = 384  # the default model's. A stored vector's size depends on nothing else.
SIZES = """
    SELECT c.relname, pg_table_size(c.oid), pg_indexes_size(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = 'memory_interop' AND c.relkind = 'r' ORDER BY 1
"""


def texts(seed: int = 1):
    """Made-up words whose frequencies fall off as a language's do."""
    chance = random.Random(seed)
    words = ["".join(chance.choices("etaoinshrdlucmfwyp", k=min(2 + n.bit_length() // 2, 9))) for n in range(20_000)]
    while True:
        yield " ".join(words[int(len(words) ** chance.random()) - 1] for _ in range(80))[:TEXT_BYTES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spaces", type=int, default=25)
    parser.add_argument("--memories", type=int, default=200, help="in each space")
    options = parser.parse_args()
    total, text = options.spaces * options.memories, texts()
    with PostgresServer(fsync="off") as server, MemoryStore(server.url(), embedder=FakeEmbedder(WIDTH)) as store:
        spaces = [store.space(f"user-{random.Random(n).getrandbits(124):031x}") for n in range(options.spaces)]
        # Users take turns, as in real use: filling one space at a time would pack the indexes more tightly.
        for number in range(options.memories):
            for space in spaces:
                context = {"session_id": f"session-{number // 20}"}
                space.remember(next(text), agent_id="assistant", context=context, idempotency_key=f"request-{number}")
            if number % 20 == 19 or number == options.memories - 1:
                for space in spaces:
                    space.search("anything")
        server.sql("VACUUM")
        sizes = server.sql(SIZES)
        cached = store.engine._searcher._cache.size
        print(f"PostgreSQL {server.sql('SHOW server_version')[0][0]}: {total:,} memories of {TEXT_BYTES} bytes")
    print(f"{'Bytes for each memory':<24}{'rows':>8}{'indexes':>9}")
    for name, rows, indexes in sizes:
        print(f"{name:<24}{rows / total:>8,.0f}{indexes / total:>9,.0f}")
    print(f"{'all tables':<24}{sum(rows + indexes for _, rows, indexes in sizes) / total:>17,.0f}")
    print(f"{'cache of a server':<24}{cached / total:>17,.0f}")


if __name__ == "__main__":
    main()
