"""The tests that every backend must pass."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

import pytest

from ..backends import LABEL_SPACE, Backend, Entry, Question
from ..backends.protocol import Lookup
from ..model.errors import BackendUnavailable
from ..model.results import Memory
from ..store.stores import MemoryStore
from .fakes import FakeClock, FakeEmbedder

_EMBEDDER = FakeEmbedder()

Opener = Callable[..., MemoryStore]


def _entry(memory: Memory, *passages: str) -> Entry:
    return Entry(memory, _EMBEDDER.embed(list(passages or [memory.text])).tolist())


def _retrieved(
    backend: Backend, space: str, text: str, limit: int = 10, embedder: FakeEmbedder = _EMBEDDER
) -> list[tuple[str, int]]:
    vector = embedder.embed([text])[0].tolist() if backend.capabilities.vectors else None
    return [(candidate.id, candidate.version) for candidate in backend.retrieve(space, Question(text, vector, limit))]


def _texts(store: MemoryStore, query: str) -> list[str]:
    hits = store.search(query)
    assert not hits.degraded
    return [hit.text for hit in hits]


class BackendContract:
    """Subclass it as `TestMyBackend`, with a fixture `backend`: a new, empty one. Vectors have 64 dimensions."""

    other_width = 32
    """What the embedder changes to. Set it to 64 if a collection's width cannot change."""

    @pytest.fixture
    def clock(self) -> FakeClock:
        return FakeClock()

    @pytest.fixture
    def open_on(self, backend: Backend, clock: FakeClock, tmp_path: Path) -> Iterator[Opener]:
        with ExitStack() as stores:

            def open_on(log: str = "log.db", embedder: Any = _EMBEDDER) -> MemoryStore:
                store = MemoryStore(tmp_path / log, backend=backend, embedder=embedder, clock=clock, fallback="error")
                return stores.enter_context(store)

            yield open_on

    @pytest.fixture
    def store(self, open_on: Opener) -> MemoryStore:
        return open_on()

    def test_it_is_healthy_and_empty(self, backend: Backend, store: MemoryStore) -> None:
        assert store.health()["backend"]["ok"]
        assert _retrieved(backend, "default", "walrus") == []
        if backend.capabilities.removal:
            backend.remove("default", ["0" * 32])

    def test_it_retrieves_what_it_stored_within_the_limit(self, backend: Backend, store: MemoryStore) -> None:
        memories = [store.remember(text) for text in ("otter dens", "walrus tusks", "otter pups")]
        backend.store("default", list(map(_entry, memories)))
        assert _retrieved(backend, "default", "walrus tusks")[0] == (memories[1].id, 1)
        assert len(_retrieved(backend, "default", "otter", limit=1)) == 1

    def test_its_scores_are_cosines_or_from_0_to_1(self, backend: Backend, store: MemoryStore) -> None:
        entry, vector = _entry(store.remember("walrus tusks grow long")), _EMBEDDER.embed(["walrus"])[0]
        backend.store("default", [entry])
        if backend.capabilities.vectors:
            [found] = backend.retrieve("default", Question("walrus", vector.tolist(), 5))
            assert found.score == pytest.approx(float(vector @ entry.vectors[0]), abs=0.01)
            assert [found.id for found in backend.retrieve("default", Question("", None, 5))] == [entry.memory.id]
        else:
            [found] = backend.retrieve("default", Question("walrus", None, 5))
            assert 0 < found.score <= 1

    def test_it_keeps_spaces_apart(self, backend: Backend, store: MemoryStore) -> None:
        spaces = ["alice", "Alice", "alice/x", 'o\'neil "q" \\ %*{}@\xe9\u65e5', "a" * 1024]
        memories = {space: store.space(space).remember("walrus tusks") for space in spaces}
        for space, memory in memories.items():
            backend.store(space, [_entry(memory)])
        if backend.capabilities.removal:
            backend.remove("Alice", [memories["alice"].id])
        for space, memory in memories.items():
            assert _retrieved(backend, space, "walrus") == [(memory.id, 1)]

    def test_it_takes_an_entry_twice_and_a_new_version(self, backend: Backend, store: MemoryStore) -> None:
        first = store.remember("walrus tusks")
        second = store.correct(first, "otter dens")
        for memory in (first, first, second):
            backend.store("default", [_entry(memory)])
        assert (first.id, 2) in _retrieved(backend, "default", "otter dens")

    def test_it_finds_and_removes_every_passage(self, backend: Backend, store: MemoryStore) -> None:
        passages = "walrus tusks", "otter dens", "seal pups"
        long, other = store.remember(". ".join(passages)), store.remember("whale songs")
        backend.store("default", [_entry(long, *passages), _entry(other)])
        assert _retrieved(backend, "default", "seal pups")[0] == (long.id, 1)
        if backend.capabilities.removal:
            backend.remove("default", [long.id])
            assert (long.id, 1) not in _retrieved(backend, "default", "seal pups")

    def test_its_lookup_is_exact_if_it_declares_one(self, backend: Backend, store: MemoryStore) -> None:
        long, other = store.remember("walrus tusks"), store.remember("whale songs")
        for passages in (5, 2):
            backend.store("default", [_entry(long, *[f"walrus {n}" for n in range(passages)]), _entry(other)])
            if backend.capabilities.lookup:
                held = cast(Lookup, backend).lookup("default", [long.id, "0" * 32])
                assert sorted((c.id, c.version, c.passage) for c in held) == [(long.id, 1, n) for n in range(passages)]
        assert (long.id, 1) in _retrieved(backend, "default", "walrus")

    def test_it_takes_any_text_and_any_query(self, store: MemoryStore) -> None:
        odd = "walrus '\"\\ {text} {0} %s \0 \u274c\n\u65e5\u672c \U0001f9ad"
        store.put_many(
            {"agent_id": "a", "key": str(n), "value": text} for n, text in enumerate([odd, " ", "x " * 9999])
        )
        assert _texts(store, odd)[0] == odd
        assert len(_texts(store, "?!")) == len(_texts(store, "y " * 9999))
        assert store.health()["lag"] == 0

    def test_removal_is_as_declared(self, backend: Backend, store: MemoryStore) -> None:
        gone, kept = store.remember("walrus tusks"), store.remember("walrus herds")
        store.reindex()
        receipt = store.erase(id=gone.id)
        assert receipt.complete == (backend.capabilities.removal and not backend.capabilities.residue)
        if backend.capabilities.removal:
            assert _retrieved(backend, "default", "walrus") == [(kept.id, 1)]
            backend.remove("default", [gone.id])
        assert _texts(store, "walrus tusks") == ["walrus herds"]

    def test_a_search_finds_a_write_and_feeds_the_backend(self, backend: Backend, store: MemoryStore) -> None:
        store.remember("otter dens")
        memory = store.remember("walrus tusks")
        assert store.health()["lag"] == 2
        assert _texts(store, "walrus")[0] == "walrus tusks"
        assert (memory.id, 1) in _retrieved(backend, "default", "walrus")
        assert store.health()["lag"] == 0

    def test_nothing_stale_comes_back(self, store: MemoryStore, clock: FakeClock) -> None:
        corrected, deleted = store.remember("walrus one"), store.remember("walrus two")
        store.remember("walrus three", ttl=10)
        before = store.search("walrus")
        store.correct(corrected, "walrus four")
        store.delete(id=deleted.id)
        clock.advance(10)
        assert _texts(store, "walrus") == ["walrus four"]
        assert {hit.id for hit in store.search("walrus", as_of=3)} == {hit.id for hit in before}

    def test_a_selective_filter_and_a_small_space_fill_top_k(self, backend: Backend, store: MemoryStore) -> None:
        store.put_many(
            {"agent_id": "a", "key": f"k{n}", "value": f"walrus {n}", "context": {"rare": n % 50 == 0}}
            for n in range(250)
        )
        store.reindex()
        small = store.space("small")
        small.put_many({"agent_id": "a", "key": f"k{n}", "value": f"walrus pup number {n}"} for n in range(5))
        rare = store.search("walrus", filter={"context.rare": True}, top_k=5)
        assert [hit.context for hit in rare] == [{"rare": True}] * 5
        assert [hit.space for hit in small.search("walrus", top_k=5)] == ["small"] * 5
        assert len(_retrieved(backend, "small", "walrus", limit=5)) == 5
        assert len(_retrieved(backend, "default", "walrus", limit=200)) >= 190  # an approximate index may miss a few

    def test_another_log_is_refused(self, backend: Backend, store: MemoryStore, open_on: Opener) -> None:
        memory = store.remember("walrus tusks")
        store.reindex()
        other = open_on("other.db", FakeEmbedder(self.other_width))
        other.remember("walrus herds")
        with pytest.raises(BackendUnavailable, match="another log"):
            other.search("walrus")
        with pytest.raises(BackendUnavailable, match="another log"):
            other.reindex(rebuild=True)
        assert _retrieved(backend, "default", "walrus") == [(memory.id, 1)]

    def test_reindex_changes_the_embedder(self, backend: Backend, store: MemoryStore, open_on: Opener) -> None:
        memories = [store.remember(text) for text in ("otter dens", "walrus tusks", "seal pups")]
        store.reindex()
        embedder = FakeEmbedder(self.other_width, "other")
        changed = open_on(embedder=embedder)
        assert _texts(changed, "walrus")[0] == "walrus tusks"
        assert (changed.reindex(), changed.health()["lag"]) == (3, 0)
        assert _retrieved(backend, "default", "walrus", embedder=embedder)[0] == (memories[1].id, 1)
        assert _texts(changed, "walrus")[0] == _texts(store, "walrus")[0] == "walrus tusks"

    def test_the_label_is_an_entry_like_any_other(self, backend: Backend, store: MemoryStore) -> None:
        store.remember("walrus tusks")
        store.reindex()
        assert _retrieved(backend, LABEL_SPACE, "memoryinteroplabel") != []
        assert _retrieved(backend, "other", "memoryinteroplabel") == []

    def test_it_serves_several_threads(self, backend: Backend, store: MemoryStore) -> None:
        store.remember("otter dens")
        store.reindex()

        def write_and_search(space: str) -> None:
            for number in range(3):
                memory = store.space(space).put("a", "k", f"walrus {number}")
                assert _texts(store.space(space), "walrus") == [memory.text]
            assert (memory.id, 3) in _retrieved(backend, space, "walrus")

        with ThreadPoolExecutor(3) as threads:
            list(threads.map(write_and_search, "abc"))
