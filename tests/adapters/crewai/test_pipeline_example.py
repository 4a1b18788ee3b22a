"""The research pipeline, run as a user runs it. It needs CrewAI, so it runs in that environment."""

import os
import subprocess
import sys
from pathlib import Path

from memory_interop import MemoryStore

EXAMPLE = Path(__file__).parents[3] / "examples" / "research_pipeline.py"


def test_three_frameworks_pass_on_what_they_know(location, tmp_path):
    no_keys = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    run = subprocess.run(
        [sys.executable, EXAMPLE, location], cwd=tmp_path, env=no_keys, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stderr
    drafts, timeline, researcher, early, late = run.stdout.strip().split("\n\n")
    for text, cost, other in zip([*drafts.splitlines(), early, late], ["48", "61"] * 2, ["61", "48"] * 2, strict=True):
        assert f"{cost} million" in text
        assert f"{other} million" not in text
        assert "1,200 metres" in text
    assert "colour" not in run.stdout, "the plan did not ask for it"
    assert "find the cost of the Harbour Bridge. (from the planner)" in researcher
    assert "million" not in researcher
    assert timeline.index("researcher was shown") < timeline.index("researcher wrote") < timeline.index("writer was")
    with MemoryStore(location, space="harbour-bridge", embedder="none") as store:
        writers = {(event.actor, event.source_framework) for event in store.replay()}
    assert writers == {("planner", "langgraph"), ("researcher", "crewai"), ("editor", None)}
