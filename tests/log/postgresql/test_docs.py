import re
from pathlib import Path

from memory_interop import MemoryStore


def test_the_example(location, monkeypatch):
    monkeypatch.setenv("MEMORY_INTEROP_LOCATION", location)
    monkeypatch.setenv("MEMORY_INTEROP_EMBEDDER", "none")
    page = (Path(__file__).parents[3] / "docs/postgresql.md").read_text()
    (block,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(block, {})
    with MemoryStore(location) as store:
        assert store.spaces() == ["alice"]
