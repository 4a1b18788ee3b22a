"""The main job, shown on a store of its own."""

import tempfile
from pathlib import Path

import typer

from ...model.results import Hits
from ...store.stores import MemoryStore
from ..app import Run, command

_QUESTION = "When do we ship the new version?"


@command(panel="Look after")
def demo(run: Run) -> None:
    """Show two agents sharing a memory, on a temporary store."""
    from ...adapters import CrewAIAdapter, LangGraphAdapter

    chosen = {"embedder": run.settings["embedder"]} if "embedder" in run.settings else {}
    with (
        tempfile.TemporaryDirectory() as folder,
        MemoryStore(Path(folder, "demo.db"), backend="native", **chosen) as store,
    ):
        planner, researcher = LangGraphAdapter(store), CrewAIAdapter(store)
        notes = [
            "The team stores its data in PostgreSQL.",
            "Dana is allergic to peanuts.",
            "The product launch is on 3 March.",
        ]
        stored = [planner.remember(text, agent_id="planner") for text in notes]
        before = store.head()
        corrected = researcher.correct(stored[-1], "The product launch moved to 17 April.", actor="researcher")
        now, then = (store.search(_QUESTION, top_k=1, as_of=as_of) for as_of in (None, before))
        history = store.history(id=corrected.id)

    def tell() -> None:
        _step("1. A LangGraph agent, the planner, remembers three things.", *notes)
        _step("2. A CrewAI agent, the researcher, corrects one of them.", corrected.text)
        _step(f"3. A search by meaning: {_QUESTION!r}", _best(now))
        _step(f"4. The same search as_of position {before}, before the correction.", _best(then))
        _step(
            "5. Nothing was overwritten.",
            *(f"v{e.version} by {e.actor} ({e.source_framework}): {e.text}" for e in history),
        )

    run.show({"question": _QUESTION, "now": now, "as_of": before, "then": then, "history": history}, tell)


def _best(hits: Hits) -> str:
    if not hits:
        return "No hit: the question shares no word with the answer, so it takes an embedding model."
    return f"{hits[0].text}  (version {hits[0].version}, score {hits[0].score:.2f})"


def _step(title: str, *lines: str) -> None:
    typer.secho(title, bold=True)
    typer.echo("".join(f"   {line}\n" for line in lines))
