"""What fails in one space holds back the server's background work in no other."""

from memory_interop import MemoryStore
from memory_interop.server import upkeep
from memory_interop.server.service import Service
from memory_interop.testing import FakeClock, FakeEmbedder
from tests.server.live import wait_until


class Picky(FakeEmbedder):
    def __init__(self):
        super().__init__()
        self.seen = []

    def embed(self, texts):
        if "POISON" in texts:
            raise ValueError("This text is refused.")
        self.seen += texts
        return super().embed(texts)


def test_a_rejected_text_holds_back_no_other_space(tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "_SECONDS_AFTER_FAILURE", 3600)
    embedder, clock = Picky(), FakeClock()
    with MemoryStore(tmp_path / "memory.db", embedder=embedder, clock=clock) as store:
        store.space("a").remember("POISON")
        store.space("b").remember("written before")
        store.space("b").put("agent", "short", "lived", ttl=1)
        clock.advance(2)
        with (work := Service(store).upkeep).running(sweep_every=3600):
            wait_until(lambda: "written before" in embedder.seen)
            assert list(store.space("b").replay())[-1].operation == "expire"
            store.space("b").remember("written meanwhile")
            work.note_change("a")
            work.note_change("b")
            wait_until(lambda: "written meanwhile" in embedder.seen)
