import re
from pathlib import Path

import pytest

from memory_interop import MemoryStore


@pytest.mark.parametrize("page", ["service.md", "access.md"])
def test_the_examples_run(server, monkeypatch, page):
    monkeypatch.setenv("MEMORY_INTEROP_TOKEN", server.token("*:admin"))
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    blocks, names = re.findall(r"```python\n(.*?)```", text, re.DOTALL), {}
    assert blocks
    for block in blocks:
        exec(block.replace("http://127.0.0.1:8765", server.url), names)
    server.opened += [store for store in names.values() if isinstance(store, MemoryStore)]
