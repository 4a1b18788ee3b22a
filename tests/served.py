"""A server in a process of its own, for tests whose environment cannot hold the server's packages.

`python -m tests.served LOCATION WIDTH OPTIONS` prints its address and a token, and serves until its input closes.
"""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

TOP = Path(__file__).parents[1]


@contextmanager
def served(location, width=64, **options):
    """Gives the address and an admin token. The embedder is `FakeEmbedder(width)`; `options` are `create_app`'s."""
    command = [TOP / ".venv" / "bin" / "python", "-m", "tests.served", location, str(width), json.dumps(options)]
    with subprocess.Popen(command, cwd=TOP, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        url, token = process.stdout.readline().split()
        yield url, token


def main(location, width, options):
    from memory_interop import MemoryStore
    from memory_interop.testing import FakeEmbedder
    from tests.server.live import serving

    with (
        MemoryStore(location, embedder=FakeEmbedder(int(width))) as store,
        serving(store, **json.loads(options)) as server,
    ):
        print(server.url, server.admin, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
