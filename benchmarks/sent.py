"""What `prompt_block` sends a model in 1,000 tokens, beside mem0 and a plain cosine."""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from memory_interop import MemoryStore
from memory_interop.recall.embedders.model_files import HubModel, Tokenizer, required_file
from memory_interop.recall.embedders.onnx import OnnxEmbedder
from memory_interop.recall.embedders.vectors import unit

from . import scenarios
from .datasets import Conversation
from .measuring import print_table
from .peers import Mem0, RememberingEmbedder, spoken
from .scenarios import Scenario, is_sent

BUDGET = 1000
_PEERS_TOP = 20

System = Callable[[Conversation], AbstractContextManager[Callable[[str], str]]]
"""Stores a conversation, and gives the function from a prompt to its block."""


class Figures(NamedTuple):
    all_sent: float  # the share of prompts for which all that is needed is sent
    share_sent: float
    only_outdated: int
    tokens: float
    most_tokens: int


def run(data: Path, work: Path) -> None:
    embedder = RememberingEmbedder(OnnxEmbedder.default())
    sets = {
        "changes": scenarios.changes(data),
        "crowded": scenarios.changes(data, crowded=True),
        "preferences": scenarios.preferences(data),
        "locomo": scenarios.locomo(data),
        "idle": scenarios.idle(data),
        "unseen": scenarios.changes(data, file=scenarios.UNSEEN),
        "unseen crowded": scenarios.changes(data, crowded=True, file=scenarios.UNSEEN),
    }
    with MemoryStore(work / "sent.db", embedder=embedder) as store:
        systems = {
            "memory-interop": ours(store),
            "mem0 2.2.1": _mem0(embedder, work),
            "Plain cosine": _cosine(embedder),
        }
        measured = [{name: measure(system, cases) for name, cases in sets.items()} for system in systems.values()]

    def row(title: str, name: str, figure: str, least: float | None = None, most: float | None = None) -> list[str]:
        own, *_ = found = [getattr(figures[name], figure) for figures in measured]
        target = "" if least is most is None else f"at least {least}" if most is None else f"at most {most}"
        verdict = target and (" met" if (least or 0) <= own <= (most or own) else " MISSED")
        return [title, *(f"{n:.3f}" if figure.endswith("sent") else f"{n:.0f}" for n in found), target + verdict]

    print_table(
        (f"Sent in {BUDGET:,} tokens", *systems, "Target"),
        [
            row("A changed fact's current value", "changes", "all_sent", least=0.88),
            row("Only its outdated value, of 40", "changes", "only_outdated", most=4),
            row("The current value among 200 other statements", "crowded", "all_sent", least=0.83),
            row("A standing preference, when it matters", "preferences", "all_sent", least=0.97),
            row("LoCoMo's evidence", "locomo", "share_sent", least=0.855),
            row("Tokens for a prompt that needs no memory", "idle", "tokens", most=190),
            row("Tokens of the longest block for LoCoMo", "locomo", "most_tokens", most=BUDGET),
            row("The current value, in changes that nothing was fitted on", "unseen", "all_sent"),
            row("The same among 200 other statements", "unseen crowded", "all_sent"),
        ],
    )


def measure(system: System, cases: Iterable[Scenario]) -> Figures:
    shares, tokens, only_outdated = [], [], 0
    for case in cases:
        with system(case.conversation) as block_for:
            for prompt in case.prompts:
                block = block_for(prompt.text)
                tokens.append(gpt2_tokens(block))
                shares.append(mean([is_sent(text, block) for text in prompt.needed] or [1]))
                only_outdated += bool(prompt.outdated and shares[-1] < 1 and is_sent(prompt.outdated, block))
    return Figures(mean(share == 1 for share in shares), mean(shares), only_outdated, mean(tokens), max(tokens))


def ours(store: MemoryStore) -> System:
    @contextmanager
    def system(conversation: Conversation) -> Iterator[Callable[[str], str]]:
        space = store.space(conversation.name)
        conversation.store_in(space)
        yield functools.partial(space.prompt_block, max_tokens=BUDGET)

    return system


def gpt2_tokens(text: str) -> int:
    return len(_gpt2().ids(text, special=False))


@functools.cache
def _gpt2() -> Tokenizer:
    return Tokenizer(required_file(HubModel("openai-community/gpt2", "main"), "tokenizer.json"))


def _mem0(embedder: Any, work: Path) -> System:
    @contextmanager
    def system(conversation: Conversation) -> Iterator[Callable[[str], str]]:
        by_id = {message["id"]: message for message in conversation.messages}
        with closing(Mem0(conversation, embedder, work)) as peer:
            yield lambda prompt: _packed(by_id[id] for id in peer.search(prompt, _PEERS_TOP))

    return system


def _cosine(embedder: Any) -> System:
    @contextmanager
    def system(conversation: Conversation) -> Iterator[Callable[[str], str]]:
        turns = [message for message in conversation.messages if message["role"] == "user"]
        vectors = unit(embedder.embed([spoken(turn) if turn.get("name") else turn["content"] for turn in turns]))
        yield lambda prompt: _packed(turns[n] for n in np.argsort(-vectors @ embedder.embed([prompt])[0])[:_PEERS_TOP])

    return system


def _packed(messages: Iterable[dict[str, Any]]) -> str:
    """Each message that still fits, best first, with its date and speaker."""
    lines, room = [], BUDGET
    for message in messages:
        line = f"- [{message['timestamp'][:10]}] {spoken(message)}\n"
        if (tokens := gpt2_tokens(line)) <= room:
            lines.append(line)
            room -= tokens
    return "".join(lines)
