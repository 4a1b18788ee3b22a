from memory_interop import MemoryStore
from tests.docs.manuals import blocks, each_version


@each_version("docs/postgresql.md", having=lambda page: blocks(page, "python"))
def test_the_example(location, monkeypatch, page):
    monkeypatch.setenv("MEMORY_INTEROP_LOCATION", location)
    monkeypatch.setenv("MEMORY_INTEROP_EMBEDDER", "none")
    (block,) = blocks(page, "python")
    exec(block, {})
    with MemoryStore(location) as store:
        assert store.spaces() == ["alice"]
