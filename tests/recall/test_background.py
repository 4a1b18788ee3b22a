"""Indexing in the background, and searches that do not wait for it."""

import subprocess
import sys
import threading

import pytest

from memory_interop import DegradedWarning
from memory_interop.engine import worker
from memory_interop.log import open_log
from memory_interop.recall.index import vectors
from memory_interop.requests.upkeep import Reindex
from memory_interop.testing import FakeEmbedder
from tests.server.live import wait_until


class Gated(FakeEmbedder):
    """Its background work stands still until the gate opens."""

    def __init__(self, is_open=True):
        super().__init__()
        self.seen, self.gate = [], threading.Event()
        if is_open:
            self.gate.set()

    def embed(self, texts):
        if threading.current_thread().name == "memory-interop-index":
            assert self.gate.wait(60)
        self.seen += [text for text in texts if "note" in text]
        return super().embed(texts)


def fill(store, count, word="note"):
    store.put_many({"agent_id": "a", "key": f"{word}{n}", "value": f"{word} item{n}"} for n in range(count))


def is_idle(store):
    return store.engine._worker._thread is None


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(vectors, "PATIENCE", 0)
    monkeypatch.setattr(vectors, "_SHORT_WAIT", 1e-3)


def test_a_search_leaves_a_backlog_to_the_background_and_finds_it_by_keywords(open_store, hurried):
    store = open_store(embedder=(embedder := Gated(is_open=False)))
    fill(store, 600)
    with pytest.warns(DegradedWarning, match="of 600 memories are embedded"):
        hits = store.search("item3", explain=True)
    assert (hits.degraded, hits[0].key, "meaning" in hits[0].explanation) == (True, "note3", False)
    assert "item3" in store.prompt_block("Where is my item3?")
    store.remember("fresh words")
    assert "meaning" in store.search("fresh", explain=True)[0].explanation
    assert len(embedder.seen) < 300
    embedder.gate.set()
    wait_until(lambda: len(set(embedder.seen)) == 600 and not store.search("item3").degraded)


def test_writes_are_indexed_unasked_and_only_what_changed_is_read(open_store, monkeypatch):
    monkeypatch.setattr(worker, "QUIET_SECONDS", 0.01)
    store = open_store(embedder=(embedder := Gated()))
    with store.batch() as batch:
        for number in range(300):
            batch.put("a", "rewritten", f"note version{number}")
        batch.put("a", "checkpoint", "note of a framework", kind="state")
    wait_until(lambda: is_idle(store))
    assert embedder.seen == ["rewritten: note version299"]
    assert any(name.startswith("words") for name in store.engine.log.derived_names("default"))

    later, read = open_store(embedder=embedder), []
    load = later.engine.log.load_derived
    monkeypatch.setattr(later.engine.log, "load_derived", lambda *given: read.append(given[2]) or load(*given))
    monkeypatch.setattr(later.engine.log, "read", None)
    later.remember("note two")
    wait_until(lambda: is_idle(later))
    assert (embedder.seen[1:], set(read)) == (["note two"], {0, 302})


def test_a_small_space_is_not_behind_a_large_one(open_store):
    store = open_store(embedder=(embedder := Gated(is_open=False)))
    fill(store.space("large"), 1000)
    store.space("small").remember("note of the small one")
    for space in ("large", "small"):
        store.space(space).run(Reindex(background=True))
    embedder.gate.set()
    wait_until(lambda: len(embedder.seen) == 1001)
    assert embedder.seen.index("note of the small one") < 500


def test_two_processes_share_a_backlog(open_store):
    one, other = (open_store(embedder=Gated()) for _ in range(2))
    fill(one, 700)
    steps = [store.engine.projections[0].apply("default", one.engine.log.head("default")) for store in (one, other)]
    while [step for step in steps if next(step, None) is not None]:
        pass
    seen = [store.engine._searcher._embedder.seen for store in (one, other)]
    assert (len(seen[0]) + len(seen[1]), min(map(len, seen)) > 100) == (700, True)


def test_a_process_ends_in_the_middle_of_a_backlog(location):
    code = """if 1:
        import sys, time
        from memory_interop import MemoryStore
        from memory_interop.testing import FakeEmbedder

        class Slow(FakeEmbedder):
            def embed(self, texts):
                time.sleep(0.005 * len(texts))
                return super().embed(texts)

        store = MemoryStore(sys.argv[1], embedder=Slow())
        store.put_many({"agent_id": "a", "key": str(n), "value": f"item{n}"} for n in range(2000))
        print(store.search("item7").degraded)
    """
    done = subprocess.run([sys.executable, "-c", code, location], capture_output=True, text=True)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (0, "True\n", False)
    log = open_log(location)
    [name] = (name for name in log.derived_names("default") if name.startswith("vectors"))
    assert len(log.load_derived("default", name, 1, 2000)) < 2000
    log.close()
