"""What an erasure costs other tenants, and how its time grows with the log."""

import multiprocessing
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from memory_interop import MemoryStore

from .measuring import RATIO_HEADERS, Ratio, medians, print_table
from .speed import _bare_commit

SIZE = 200_000
_SESSION = 20  # messages
_PAUSE_SECONDS = 0.005


def run(data: Path, work: Path, size: int = SIZE) -> None:
    with tempfile.TemporaryDirectory(dir=work) as folder:
        print_table(RATIO_HEADERS, (ratio.row() for ratio in _ratios(Path(folder), size)))


def _ratios(scratch: Path, size: int) -> Iterator[Ratio]:
    with _filled(scratch / "large.db", size) as large, _filled(scratch / "small.db", size // 10) as small:
        times = medians(
            20, lambda n: large.erase_where(session_id=f"s{n}"), lambda n: small.erase_where(session_id=f"s{n}")
        )
    yield Ratio(f"erasing a session of {size:,} events", "the same at a tenth", *times, 2)

    # One erasure serves for both: a thread of its own process writes, and so does this process.
    path, spawning = scratch / "large.db", multiprocessing.get_context("spawn")
    begun, beside = spawning.Event(), spawning.Value("d")
    eraser = spawning.Process(target=_erase, args=(path, begun, beside))
    with MemoryStore(path, embedder="none", space="other") as store:
        store.put("agent", "first", 0)
        eraser.start()
        begun.wait(60)
        apart = _slowest_put(store, eraser)
        assert eraser.exitcode == 0
        assert store.space("default").count() == 0
    (bare,) = medians(1000, _bare_commit(scratch / "bare.db", ["a short text"] * 1100), burst=100)
    for where, slowest in (("another process", apart), ("the same process", beside.value)):
        yield Ratio(f"slowest `put` of {where} during `erase_space` of {size:,}", "a bare commit", slowest, bare, 500)


def _filled(path: Path, size: int) -> MemoryStore:
    store = MemoryStore(path, embedder="none")
    for first in range(0, size, _SESSION):
        said = (f"Message {n} is about the launch, its budget and who is to travel." for n in range(first, size))
        messages = [{"role": "user", "content": next(said)} for _ in range(_SESSION)]
        store.add_messages(messages, session_id=f"s{first // _SESSION}", context={"checkpointed": True})
    return store


def _erase(path: Path, begun, slowest) -> None:
    with MemoryStore(path, embedder="none") as store:
        store.space("beside").put("agent", "first", 0)
        eraser = threading.Thread(target=store.erase_space)
        begun.set()
        eraser.start()
        slowest.value = _slowest_put(store.space("beside"), eraser)


def _slowest_put(store: MemoryStore, eraser: threading.Thread | multiprocessing.process.BaseProcess) -> float:
    slowest, number = 0.0, 0
    while eraser.is_alive():
        start = time.perf_counter()
        store.put("agent", f"key-{(number := number + 1)}", number)
        slowest = max(slowest, time.perf_counter() - start)
        time.sleep(_PAUSE_SECONDS)
    return 1000 * slowest
