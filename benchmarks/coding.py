"""What hooks send a coding agent, on model-written sessions."""

import json
from collections.abc import Callable
from pathlib import Path
from statistics import mean

from memory_interop import MemoryStore
from memory_interop.context.tokens import count_tokens
from memory_interop.requests.reads import Briefing

from .measuring import print_table

_SETS = {"Fitted": "coding.json", "Held out": "unseen_coding.json"}
_SYSTEMS: dict[str, Callable[[MemoryStore, str | None], str]] = {
    "Hooks": lambda store, prompt: (
        store.prompt_block(prompt, max_tokens=800, for_work=True) if prompt else store.run(Briefing())
    ),
    "Blocks for a chat": lambda store, prompt: (
        store.prompt_block(prompt, max_tokens=800) if prompt else store.profile(600)
    ),
}


def run(data: Path, work: Path) -> None:
    headers = ("Set", "System", "Rules in the briefing", "Needed turn sent", "Tokens if needed", "Tokens if not")
    print_table(headers, (row for name, file in _SETS.items() for row in _rows(name, file)))


def _rows(name: str, file: str) -> list[list[str]]:
    projects = json.loads((Path(__file__).parent / "data" / file).read_bytes())
    with MemoryStore(":memory:") as store:
        for project in projects:
            for number, turns in enumerate(project["sessions"]):
                said = [
                    {"role": role, "content": text, "timestamp": f"2025-03-{number + 1:02}"}
                    for turn in turns
                    for role, text in zip(("user", "assistant"), turn, strict=True)
                ]
                store.space(project["name"]).add_messages(said, session_id=str(number), mode="append")
            store.space(project["name"]).reindex()
        return [[name, system, *_figures(store, projects, send)] for system, send in _SYSTEMS.items()]


def _figures(store: MemoryStore, projects: list[dict], send: Callable[[MemoryStore, str | None], str]) -> list[str]:
    rules, found, tokens = list[bool](), list[bool](), {True: list[float](), False: list[float]()}
    for project in projects:
        view = store.space(project["name"])
        briefing = send(view, None)
        rules += [rule in briefing for rule in project["rules"]]
        for prompt, evidence in project["probes"]:
            block = send(view, prompt).replace("&lt;", "<")
            found += [any(words in block for words in evidence)] * bool(evidence)
            tokens[bool(evidence)].append(count_tokens(block, None))
    return [
        f"{sum(rules)} of {len(rules)}",
        f"{sum(found)} of {len(found)}",
        *(f"{mean(each):.0f}" for each in tokens.values()),
    ]
