from memory_interop import MemoryStore
from tests.docs.manuals import blocks, each_version


@each_version("docs/service.md", "docs/access.md", having=lambda page: blocks(page, "python"))
def test_the_examples_run(server, monkeypatch, page):
    monkeypatch.setenv("MEMORY_INTEROP_TOKEN", server.token("*:admin"))
    names = {}
    for block in blocks(page, "python"):
        exec(block.replace("http://127.0.0.1:8765", server.url), names)
    server.opened += [store for store in names.values() if isinstance(store, MemoryStore)]
