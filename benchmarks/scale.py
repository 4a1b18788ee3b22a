"""Time and memory as a space grows to a million memories, and as a store grows to a thousand spaces."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import numpy as np
import psutil

from memory_interop import MemoryStore
from memory_interop.recall.index import matrices

from .corpus import Corpus
from .measuring import RATIO_HEADERS, Ratio, medians, print_table
from .peers import chroma_collection


def run(data: Path, work: Path) -> None:
    print_table(RATIO_HEADERS, (ratio.row() for ratio in _ratios(Corpus(data, work), work)))


def _ratios(corpus: Corpus, work: Path) -> Iterator[Ratio]:
    paths = corpus.store(1_000_000), corpus.store(100_000)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        huge, large = (fresh.submit(_resident_bytes, corpus, path, corpus.store(100)).result() for path in paths)
        bounded = fresh.submit(_resident_bytes, corpus, paths[0], corpus.store(100), 128_000_000).result()
    yield Ratio("resident bytes a memory, of 100,000", "the allowance", large / 100_000, 1200, 1, "B")
    yield Ratio("resident memory at 1,000,000", "at 100,000", huge / 1e6, large / 1e6, 12, "MB")
    yield Ratio("resident memory at 1,000,000", "the allowance", huge / 1e6, 400, 1, "MB")
    yield Ratio("resident memory at 1,000,000, `cache_bytes` 128 MB", "that bound", bounded / 1e6, 128, 1.5, "MB")
    yield from _against_a_scan(corpus, paths[0])
    yield _against_chroma(corpus, paths[0], work)
    yield Ratio(
        "search of 1,000,000",
        "of 100,000",
        *_search_times(corpus, *(MemoryStore(path, embedder=corpus) for path in paths)),
        12,
    )

    crowded = MemoryStore(corpus.store(1000, spaces=1000), embedder=corpus)
    for space in crowded.spaces():
        crowded.space(space).search(corpus.question(0))
    alone = MemoryStore(corpus.store(1000), embedder=corpus)
    yield Ratio(
        "search of 1,000 among 1,000 such spaces", "that space alone", *_search_times(corpus, crowded, alone), 1.3
    )


def _against_a_scan(corpus: Corpus, path: Path) -> Iterator[Ratio]:
    """A scan takes as long whatever its numbers are. It also prints how much of the exact top ten a search keeps."""
    vectors = np.random.default_rng(0).random((1_000_000, 384), np.float32)
    queries = corpus.embed(corpus.questions)
    with MemoryStore(path, embedder=corpus) as store:

        def search(n: int) -> set[str]:
            return {hit.id for hit in store.search(corpus.question(n))}

        times = medians(
            190, search, lambda n: np.argpartition(vectors @ queries[n % len(queries)], -10)[-10:], burst=38
        )
        found = list(map(search, range(len(queries))))
        with patch.object(matrices, "MOST_WHOLE", 1_000_000):
            kept = mean(len(ids & search(n)) / 10 for n, ids in enumerate(found))
    yield Ratio("hybrid search of 1,000,000", "a NumPy float32 scan", *times, 0.4)
    yield Ratio("share of the exact top ten that it misses", "the allowance", 100 * (1 - kept), 1, 1, "%")


def _against_chroma(corpus: Corpus, path: Path, work: Path) -> Ratio:
    theirs, queries = chroma_collection(corpus, 1_000_000, work), corpus.embed(corpus.questions)
    with MemoryStore(path, embedder=corpus) as store:
        times = medians(
            50,
            lambda n: store.search(corpus.question(n), filter={"context.topic": n % 10}),
            lambda n: theirs.query(queries[n], n_results=10, where={"topic": n % 10}),
            burst=10,
        )
    return Ratio("search of 1,000,000 with a filter", "Chroma's approximate index", *times, 1)


def _search_times(corpus: Corpus, *stores: MemoryStore) -> list[float]:
    searches = (lambda n, store=store: store.search(corpus.question(n)) for store in stores)
    return medians(len(corpus.questions), *searches, burst=10)


def _resident_bytes(corpus: Corpus, path: Path, tiny: Path, cache_bytes: int | None = None) -> int:
    """What searching a store adds to a process that has searched a tiny one."""
    MemoryStore(tiny, embedder=corpus).search(corpus.question(0))
    before = psutil.Process().memory_info().rss
    store = MemoryStore(path, embedder=corpus, cache_bytes=cache_bytes)
    for number in range(20):
        store.search(corpus.question(number))
    return psutil.Process().memory_info().rss - before
