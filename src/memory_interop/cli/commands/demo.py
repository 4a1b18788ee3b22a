"""The main job, shown on a store of its own."""

import tempfile
from pathlib import Path

import typer

from ...store.stores import MemoryStore
from ..app import Run, command

_FIRST = ("I live in Berlin.", "I'm allergic to peanuts.", "Why is the sky blue?")
_CHANGE = "I moved to Lisbon last week."
_PROMPT = "Find me a restaurant near where I live."


@command(panel="Look after")
def demo(run: Run) -> None:
    """Show what a model is sent after a fact changes, on a temporary store."""
    from ...adapters import CrewAIAdapter, LangGraphAdapter

    chosen = {"embedder": run.settings["embedder"]} if "embedder" in run.settings else {}
    with (
        tempfile.TemporaryDirectory() as folder,
        MemoryStore(Path(folder, "demo.db"), backend="native", **chosen) as store,
    ):
        LangGraphAdapter(store).add_messages(_said("2025-01-08", *_FIRST), session_id="january")
        before = store.head()
        [change] = CrewAIAdapter(store).add_messages(_said("2025-06-11", _CHANGE), session_id="june")
        now, then = (store.prompt_block(_PROMPT, as_of=as_of) for as_of in (None, before))
        receipt = store.erase(id=change.id)
        found = store.count({"text": {"$contains": "Lisbon"}}, as_of=change.position)

    def tell() -> None:
        _step("1. In January, a user tells a LangGraph agent:", *_FIRST)
        _step("2. In June, they tell a CrewAI agent:", _CHANGE)
        _step(f"3. They ask any agent: {_PROMPT!r} Its model is also sent:", *now.splitlines())
        _step(f"4. Nothing was overwritten. This is the same block as_of position {before}:", *then.splitlines())
        _step(
            "5. They ask to have the move erased.",
            f"Erased: {receipt.count}. Copies left: {len(receipt.pending)}. Found in the past: {found}.",
        )

    run.show({"prompt": _PROMPT, "now": now, "as_of": before, "then": then, "receipt": receipt}, tell)


def _said(day: str, *texts: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": text, "timestamp": day} for text in texts]


def _step(title: str, *lines: str) -> None:
    typer.secho(title, bold=True)
    typer.echo("".join(f"   {line}\n" for line in lines))
