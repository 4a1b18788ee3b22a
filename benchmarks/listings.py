"""What listings, sweeps and audits cost as a log grows, and what a filter on context costs in a large space."""

import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from memory_interop import MemoryStore
from memory_interop.audit import revert, stats, trace
from memory_interop.model.filters import check_filter

from .measuring import RATIO_HEADERS, Ratio, medians, print_table

EVENTS = 200_000

Work = Callable[[MemoryStore], object]


def run(data: Path, work: Path, events: int = EVENTS) -> None:
    with tempfile.TemporaryDirectory(dir=work) as folder:
        scratch = Path(folder)
        small, large = (_busy_space(scratch / f"busy-{size}.db", size) for size in (events // 10, events))
        parts = _audits(small, large), _rewritten(scratch, events // 2), _filters(large, events)
        print_table(RATIO_HEADERS, (ratio.row() for part in parts for ratio in part))


def _open(path: Path) -> MemoryStore:
    return MemoryStore(path, embedder="none")


def _busy_space(path: Path, size: int) -> Path:
    """Runs of 100 writes, each after a recorded read. One memory in ten expires, and one run uses a wrong fact."""
    chance = random.Random(0)
    with _open(path) as store:
        store.put("team", "plan", "The plan")
        store.acting_as("agent", "scouting").put("team", "launch", "The launch is on 2 March")
        for first in range(0, size, 100):
            view = store.acting_as("agent", f"run-{first}")
            view.get("team", "launch" if first == 100 else "plan")
            view.put_many(
                {
                    "agent_id": "agent",
                    "key": f"note-{n}",
                    "value": f"Note {n} is about the launch",
                    "context": {"ticket": f"T-{n}", "topic": n % 10, "score": chance.random()},
                    "ttl": None if n % 10 else 10**8,
                }
                for n in range(first, first + 100)
            )
        store.reindex()
    return path


def _tenfold(small: Path, large: Path, works: dict[str, Work]) -> Iterator[Ratio]:
    with _open(small) as short, _open(large) as long:
        for name, work in works.items():
            times = medians(30, lambda _, work=work: work(long), lambda _, work=work: work(short), burst=5)
            yield Ratio(f"{name}, {long.head():,} events", "a tenth of the log", *times, 2)


def _audits(small: Path, large: Path) -> Iterator[Ratio]:
    works: dict[str, Work] = {
        "`trace`": lambda store: trace(store, store.get("team", "launch")),
        "`revert` of a run, dry": lambda store: revert(store, run_id="run-100", dry_run=True),
        "`sweep` with nothing due": lambda store: store.sweep(),
    }
    return _tenfold(small, large, works)


def _rewritten(scratch: Path, times: int) -> Iterator[Ratio]:
    paths = [scratch / f"rewritten-{count}.db" for count in (times // 10, times)]
    for path, count in zip(paths, (times // 10, times), strict=True):
        with _open(path) as store:
            store.put_many({"agent_id": "a", "key": str(n), "value": n, "context": {"n": n}} for n in range(200))
            for _ in range(count // 100):
                store.put_many({"agent_id": "a", "key": "counter", "value": n} for n in range(100))
    works: dict[str, Work] = {
        "`count`": lambda store: store.count(),
        "`count` with a filter": lambda store: store.count({"context.n": 7}),
        **{f"`query` by {by}": partial(MemoryStore.query, order_by=by) for by in ("created", "-updated", "key")},
    }
    yield from _tenfold(*paths, {f"{name} beside a rewritten key": work for name, work in works.items()})


def _filters(path: Path, events: int) -> Iterator[Ratio]:
    equality, within = {"context.ticket": f"T-{events - 1}"}, {"context.score": {"$gte": 0.5, "$lt": 0.5001}}

    def newly_opened(work: Work) -> object:
        with _open(path) as store:
            return work(store)

    def by_reading_all(store: MemoryStore, spec: dict[str, Any]) -> object:
        return list(filter(check_filter(spec).matches, store.query()))

    works: dict[str, Work] = {
        "`query` with an equality": lambda store: store.query(equality),
        "`query` with a range": lambda store: store.query(within),
        "`query` with a range and `as_of`": lambda store: store.query(within, as_of=events // 2),
        "`count` of a tenth": lambda store: store.count({"context.topic": 3}),
        "`stats`": stats,
    }
    with _open(path) as store:
        (reading,) = medians(2, lambda _: by_reading_all(store, within))
        for name, work in works.items():
            warm, cold = medians(7, lambda _, work=work: work(store), lambda _, work=work: newly_opened(work))
            yield Ratio(f"{name}, {events:,}", "reading every memory", warm, reading, 1 / 20)
            yield Ratio("the same in a store just opened", "reading every memory", cold, reading, 1 / 20)
        (search,) = medians(7, lambda _: store.search("launch", filter=within))
        yield Ratio(f"`search` with a range, {events:,}", "reading every memory", search, reading, 1 / 20)
