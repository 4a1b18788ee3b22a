"""Evidence recall@10 by message, through plain `add_messages` and `search`."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import numpy as np

from memory_interop import MemoryStore
from memory_interop.recall import weights
from memory_interop.recall.embedders.interface import embed_passages, embed_whole
from memory_interop.recall.embedders.onnx import OnnxEmbedder
from memory_interop.recall.index.matrices import NativeVectors
from memory_interop.recall.ranking import scores

from . import datasets
from .datasets import Conversation
from .measuring import print_table
from .peers import Mem0

_TARGETS = {"memory-interop": (0.82, 0.65), "memory-interop, rerank=True": (0.80, 0.66)}


def run(data: Path, work: Path) -> None:
    sets = {"LoCoMo": datasets.locomo(data), "BEAM 100K": datasets.beam(data)}
    store, keywords = MemoryStore(work / "quality.db"), MemoryStore(work / "quality.db", embedder="none")
    for conversations in sets.values():
        for conversation in conversations:
            conversation.store_in(store.space(conversation.name))

    def mem0(conversation: Conversation) -> list[float]:
        with closing(Mem0(conversation, OnnxEmbedder.default(), work)) as peer:
            return conversation.recall([peer.search(question) for question, _ in conversation.questions])

    systems: dict[str, Callable[[Conversation], list[float]]] = {
        "mem0 2.2.1": mem0,
        'memory-interop, embedder="none"': lambda c: c.recall_in(keywords.space(c.name)),
        "memory-interop": lambda c: c.recall_in(store.space(c.name)),
        "memory-interop, rerank=True": lambda c: c.recall_in(store.space(c.name), rerank=True),
    }
    results: dict[str, list[float]] = {}

    def rows() -> Iterator[list[str]]:
        for name, system in systems.items():
            results[name] = [
                mean(score for c in conversations for score in system(c)) for conversations in sets.values()
            ]
            verdict = ""
            if targets := _TARGETS.get(name):
                least = max(targets[0], results["memory-interop"][0]) if "rerank" in name else targets[0], targets[1]
                verdict = ", ".join(
                    f"{t:.3f} {'met' if r >= t else 'MISSED'}" for r, t in zip(results[name], least, strict=True)
                )
            yield [name, *(f"{recall:.3f}" for recall in results[name]), verdict]

    print_table(("Recall@10", *sets, "Targets"), rows())
    kept = mean(
        share for c in (sets["LoCoMo"][0], sets["BEAM 100K"][0]) for share in _kept_of_exact(store.space(c.name), c)
    )
    print(f"\nShare of the exact top ten that search keeps: {kept:.4f} (target 0.99)")
    _chart(results, list(sets), work / "recall.svg")


def _kept_of_exact(store: MemoryStore, conversation: Conversation) -> Iterator[float]:
    """Against the same ranking with float32 vectors, and with every message lending to its neighbours."""
    embedder = OnnxEmbedder.default()
    texts = [f"{m['name']}: {m['content']}" if m.get("name") else m["content"] for m in conversation.messages]
    passages = embed_passages(embedder, texts)
    for question, _ in conversation.questions:
        vector = embed_whole(embedder, question)
        cosines = np.array(
            [max(found[0], *(found[1:] * weights.LATER_PASSAGE), -1) for found in (p @ vector for p in passages)],
            np.float32,
        )
        quick = {hit.id for hit in store.search(question)}
        with patch.object(NativeVectors, "cosines", return_value=cosines), patch.object(scores, "LENDERS", len(texts)):
            yield len(quick & {hit.id for hit in store.search(question)}) / 10


def _chart(results: dict[str, list[float]], sets: list[str], path: Path) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "recall"})
    figure = Figure(figsize=(8, 2.2), layout="constrained")
    for place, axes in enumerate(figure.subplots(1, len(sets), sharey=True)):
        colours = ["#2563eb" if name.startswith("memory") else "#9ca3af" for name in results]
        bars = axes.barh(list(results), [recalls[place] for recalls in results.values()], color=colours)
        axes.bar_label(bars, fmt="%.3f", padding=3)
        axes.set(title=f"{sets[place]}: recall@10", xlim=(0, 1), ylim=(len(results) - 0.5, -0.5))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
