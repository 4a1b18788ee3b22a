"""Each real engine against the native search, on LoCoMo's first conversation with the default model."""

import os
from functools import cache
from pathlib import Path
from statistics import mean

import pytest

from benchmarks.datasets import locomo
from memory_interop import MemoryStore
from memory_interop.recall.embedders.interface import open_embedder
from memory_interop.recall.ranking import proposals

from .services import EMBEDDED


class Remembering:
    """The default model, which embeds each question once for all the engines."""

    def __init__(self):
        self._model = open_embedder("default")
        self._embed = cache(lambda texts: self._model.embed(list(texts)))

    def __getattr__(self, name):
        return getattr(self._model, name)

    def embed(self, texts):
        return self._embed(tuple(texts))


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    if not (data := os.environ.get("MEMORY_INTEROP_TEST_DATA")):
        pytest.skip("Set MEMORY_INTEROP_TEST_DATA to the folder that has LoCoMo.")
    conversation, embedder = locomo(Path(data))[0], Remembering()
    location = tmp_path_factory.mktemp("locomo") / "memory.db"
    with MemoryStore(location, space="default", backend="native", embedder=embedder) as store:
        conversation.store_in(store)
        return conversation, location, embedder, mean(conversation.recall_in(store))


@pytest.mark.parametrize("way", [*EMBEDDED, "pgvector", "redis", "mongodb"])
def test_recall_at_10_is_within_0_02_of_native(way, native, services, monkeypatch):
    conversation, location, embedder, expected = native
    unit, scored_here = proposals.unit, []
    monkeypatch.setattr(proposals, "unit", lambda vectors: scored_here.append(len(vectors)) or unit(vectors))
    with MemoryStore(location, backend=services.open(way), embedder=embedder, fallback="error") as store:
        store.reindex()
        recall = mean(conversation.recall_in(store))
    print(f"\nrecall@10 on {len(conversation.questions)} questions: {way} {recall:.3f}, native {expected:.3f}")
    assert sum(scored_here) == 0  # every cosine was the engine's
    assert abs(recall - expected) <= 0.02
