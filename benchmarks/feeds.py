"""What a thousand idle subscribers cost, each on a space of its own, beside one."""

import asyncio
import tempfile
import time
from pathlib import Path

from memory_interop import MemoryStore

from .measuring import RATIO_HEADERS, Ratio, print_table

_SECONDS = 5


async def _idle_cost(store: MemoryStore, count: int) -> float:
    """Milliseconds of processor time in each second."""
    feeds = [await store.space(f"user/{number}").aio.subscribe() for number in range(count)]
    for number in range(count):  # so that each has been served once, and is past its start
        store.space(f"user/{number}").put("agent", "key", number)
    await asyncio.gather(*map(anext, feeds))
    waits = [asyncio.ensure_future(anext(feed, None)) for feed in feeds]
    await asyncio.sleep(_SECONDS)
    start = time.process_time()
    await asyncio.sleep(_SECONDS)
    used = time.process_time() - start
    await asyncio.gather(*(feed.aclose() for feed in feeds), *waits)
    return 1000 * used / _SECONDS


def run(data: Path, work: Path) -> None:
    with tempfile.TemporaryDirectory(dir=work) as folder, MemoryStore(f"{folder}/m.db", embedder="none") as store:
        one, many = (asyncio.run(_idle_cost(store, count)) for count in (1, 1000))
    ratio = Ratio("Processor time a second, 1,000 idle subscribers", "One", many, one, 3)
    print_table(RATIO_HEADERS, [ratio.row()])
