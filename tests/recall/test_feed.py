"""How a store behaves with any backend, shown on fakes."""

import shutil
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_interop import BackendUnavailable, DegradedWarning, InvalidInput, MemoryStore, StoreUnavailable
from memory_interop.backends import LABEL_SPACE, Candidate, CausalRecord
from memory_interop.recall.feed import feeder, state
from memory_interop.testing import FakeBackend, FakeEmbedder


class Watched(FakeBackend):
    """Counts its calls, and runs `before_store` and `after_store` once, around the next batch of memories."""

    def __init__(self, **capabilities):
        super().__init__(**capabilities)
        self.stored, self.limits = [], []
        self.before_store = self.after_store = None

    def store(self, space, entries):
        before = after = None
        if not space.startswith(LABEL_SPACE):
            before, after, self.before_store, self.after_store = self.before_store, self.after_store, None, None
            self.stored += [entry.memory.text for entry in entries]
        if before:
            before()
        super().store(space, entries)
        if after:
            after()

    def retrieve(self, space, question):
        if not space.startswith(LABEL_SPACE):
            self.limits.append(question.limit)
        return super().retrieve(space, question)

    def snapshot(self):
        return dict(self.entries), dict(self.labels)

    def restore(self, snapshot=({}, {})):
        self.entries, self.labels = map(dict, snapshot)

    def texts(self, space="default"):
        return sorted(entry.memory.text for entry in self.held(space))


class Gate:
    """Holds a call until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, *_):
        self.reached.set()
        assert self.opened.wait(60)


class Synonyms(FakeEmbedder):
    """A query for "odobenus" finds "walrus" by meaning alone."""

    rejected = None

    def embed(self, texts):
        if self.rejected is not None and any(self.rejected in text for text in texts):
            raise ValueError("refused")
        return super().embed([text.replace("odobenus", "walrus") for text in texts])


def fail():
    raise ConnectionError("killed")


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def texts(store, query="odobenus", **options):
    hits = store.search(query, **options)
    assert not hits.degraded
    return [hit.text for hit in hits]


def fill(store, count, text="otter {}"):
    store.put_many({"agent_id": "a", "key": text.format(n), "value": text.format(n)} for n in range(count))


@pytest.fixture
def backend():
    return Watched()


@pytest.fixture
def store(open_store, backend):
    return open_store(backend=backend, embedder=Synonyms())


class TestCandidates:
    def test_they_decide_the_meaning_and_the_process_keeps_no_vectors(self, store, backend, open_store):
        fill(store, 300)
        store.remember("walrus")
        native = open_store(embedder=Synonyms())
        assert texts(store)[0] == texts(native)[0] == "walrus"
        cached = [next(iter(s.engine._searcher._cache._entries.values())).state.vectors for s in (store, native)]
        assert [vectors is None for vectors in cached] == [True, False]
        backend.entries = {key: entry for key, entry in backend.entries.items() if entry.memory.text != "walrus"}
        assert "walrus" not in texts(store)

    def test_scores_are_the_native_ones_with_repeats_held_back(self, store, open_store):
        for ending in ("", " too", " now", " here"):
            store.remember(f"the walrus has two long white tusks and a thick brown hide{ending}")
        store.remember("otter dens. " * 200 + "A walrus has tusks.")
        fill(store, 50)
        found, native = (s.search("odobenus tusks", explain=True) for s in (store, open_store(embedder=Synonyms())))
        assert {hit.id: hit.score for hit in found[:5]} == pytest.approx({h.id: h.score for h in native[:5]}, abs=0.01)
        assert any("repeat" in hit.explanation for hit in found)

    def test_stale_foreign_and_broken_ones_are_ignored(self, store, backend, monkeypatch):
        fill(store, 3)
        old, foreign = store.remember("walrus"), store.space("other").remember("walrus")
        new = store.correct(old, "seal")
        expected = texts(store)
        honest = backend.retrieve
        lies = [Candidate(old.id, 1, 1.0), Candidate(foreign.id, 1, 1.0), Candidate(new.id, 2, float("nan"))]
        monkeypatch.setattr(backend, "retrieve", lambda space, q: lies * (space == "default") + honest(space, q))
        assert texts(store) == expected

    @pytest.mark.parametrize("condition", [1, {"$gte": 1}], ids=["known to the index", "known to the log"])
    def test_a_selective_filter_still_ranks_by_meaning(self, store, backend, condition):
        fill(store, 400, "walrus {}")
        for text in ("seal one", "seal two", "a seal by a walrus in the cold grey northern sea", "seal three"):
            store.remember(text, context={"rare": 1})
        found = texts(store, filter={"context.rare": condition}, top_k=3)
        assert (len(found), "walrus" in found[0], backend.limits) == (3, True, [200])

    def test_it_asks_for_more_when_that_is_less_than_scoring_all(self, store, backend):
        fill(store, 250, "walrus {}")
        store.put_many({"agent_id": "b", "key": str(n), "value": f"otter {n}"} for n in range(900))
        store.reindex()
        assert len(texts(store, agent_ids=["b"])) == 10
        assert backend.limits == [200, 800]

    def test_dead_entries_do_not_crowd_out_live_ones(self, open_store):
        store = open_store(backend=Watched(removal=False), embedder=Synonyms())
        fill(store, 250, "walrus {}")
        store.remember("otter")
        kept = store.remember("an old grey walrus on the ice")
        store.reindex()
        store.erase_where({"agent_id": "a"})
        assert texts(store) == [kept.text, "otter"]

    def test_a_text_backend_needs_no_embedder(self, open_store):
        backend = Watched(vectors=False)
        store = open_store(backend=backend, embedder="none")
        fill(store, 20)
        store.remember("walrus")
        store.put("a", "checkpoint", "walrus", kind="state")
        assert (texts(store, "walrus"), len(backend.held())) == (["walrus"], 21)

    @pytest.mark.parametrize("vectors", [True, False])
    def test_a_backend_gets_no_secret_in_an_entry_or_a_question(self, open_store, monkeypatch, vectors):
        key, asked = "ghp_" + "Zx81Qm4Tk7Lp" * 3, []
        backend = Watched(vectors=vectors, causal=True)
        store, retrieve = open_store(backend=backend), backend.retrieve
        monkeypatch.setattr(backend, "retrieve", lambda space, q: asked.append(q.text) or retrieve(space, q))
        memory = store.remember(f"The walrus token is {key}", context={"note": key})
        value = {"decision": f"use {key}", "outcome": "it worked", "relation": "caused"}
        store.put("a", "record", value, {"type": "outcome"}, kind="procedural")
        assert store.search(f"walrus {key}")[0].text == memory.text
        assert [key in repr(sent) for sent in (*backend.held(), asked)] == [False] * 3
        assert "walrus" in backend.held()[0].memory.text

    def test_a_vector_backend_needs_one(self, open_store, backend):
        with pytest.raises(InvalidInput, match="Choose an embedder"):
            open_store(backend=backend, embedder="none")

    @pytest.mark.parametrize("causal", [True, False])
    def test_causal_records_go_as_such_to_a_backend_that_declares_them(self, open_store, causal):
        backend = Watched(vectors=False, causal=causal)
        store, value = open_store(backend=backend), {"decision": "cache", "outcome": "fast", "relation": "caused"}
        store.put("a", "record", value, {"type": "outcome"}, kind="procedural")
        store.put("a", "lesson", value, kind="procedural")
        store.put("a", "odd", {"decision": 1}, {"type": "outcome"}, kind="procedural")
        store.reindex()
        assert [entry.causal for entry in backend.held()] == [CausalRecord(**value) if causal else None, None, None]


class TestOutages:
    @pytest.mark.parametrize(("fallback", "expected"), [("native", ["walrus"]), ("off", [])])
    def test_writes_succeed_search_falls_back_and_the_backend_catches_up(self, open_store, backend, fallback, expected):
        backend.down = True
        store = open_store(backend=backend, embedder=Synonyms(), fallback=fallback)
        store.remember("walrus")
        with pytest.warns(DegradedWarning, match="is down") as caught:
            results = [store.search("odobenus") for _ in range(2)]
        assert len(caught) == 1
        assert [([hit.text for hit in hits], hits.degraded) for hits in results] == [(expected, True)] * 2
        health = store.health()
        assert (health["ok"], health["degraded"], health["lag"]) == (True, True, 1)
        backend.down = False
        assert (texts(store), backend.texts(), store.health()["lag"]) == (["walrus"], ["walrus"], 0)

    def test_fallback_error_raises(self, open_store, backend):
        backend.down = True
        store = open_store(backend=backend, fallback="error")
        store.remember("walrus")
        with pytest.raises(BackendUnavailable, match="ConnectionError: the fake backend is down"):
            store.search("walrus")

    def test_a_slow_backend_is_waited_for_once_and_used_again_when_it_answers(self, open_store):
        backend = Watched(timeout=2)
        store, gate = open_store(backend=backend, embedder=Synonyms()), Gate()
        backend.before_store = gate
        store.remember("walrus")
        with pytest.warns(DegradedWarning, match="did not answer within 2 seconds"):
            results = [store.search("odobenus") for _ in range(3)]
        assert [(hits[0].text, hits.degraded) for hits in results] == [("walrus", True)] * 3
        assert (backend.stored, backend.limits) == (["walrus"], [])
        gate.opened.set()
        until(lambda: not store.search("odobenus").degraded)
        assert backend.stored == ["walrus"]

    def test_a_slow_failure_is_not_paid_for_twice(self, store, backend):
        store.remember("walrus")
        backend.before_store = lambda: time.sleep(0.6) or fail()
        with pytest.warns(DegradedWarning, match="killed"):
            assert all(store.search("walrus").degraded for _ in range(3))
        assert backend.stored == ["walrus"]
        assert store.health()["backend"]["ok"]  # which always asks, and so ends the pause
        assert texts(store) == ["walrus"]

    def test_reindex_resumes_after_a_failure_in_mid_write_and_shows_progress(self, store, backend, open_store):
        fill(store, 300)
        steps = []

        def progress(done, total):
            steps.append((done, total))
            backend.after_store = fail if done == 128 else None

        with pytest.raises(BackendUnavailable, match="killed"):
            store.reindex(progress=progress)
        assert store.health()["lag"] == 172
        backend.stored.clear()
        assert open_store(backend=backend, embedder=Synonyms()).reindex(progress=lambda *at: steps.append(at)) == 300
        assert (len(backend.stored), len(backend.held()), store.health()["lag"]) == (172, 300, 0)
        assert [step for step in dict.fromkeys(steps) if step[0] in (128, 256, 300)] == [
            (128, 300),
            (256, 300),
            (300, 300),
        ]

    def test_what_is_not_fed_yet_is_searched_natively(self, store, backend, monkeypatch):
        monkeypatch.setattr(feeder, "_LONG_BACKLOG", 100)
        monkeypatch.setattr(feeder, "_LONG_BACKLOG_SECONDS", 0)
        fill(store, 300)
        store.remember("walrus")
        assert (texts(store)[0], store.health()["lag"]) == ("walrus", 173)

    def test_search_goes_on_during_a_reindex(self, store, backend):
        fill(store, 200)
        store.remember("walrus")
        backend.before_store = gate = Gate()
        with ThreadPoolExecutor() as threads:
            reindexed = threads.submit(store.reindex)
            assert gate.reached.wait(60)
            assert texts(store)[0] == "walrus"
            gate.opened.set()
            assert reindexed.result() == 201

    def test_a_text_that_the_embedder_rejects_holds_nothing_back(self, open_store, backend):
        embedder = Synonyms()
        embedder.rejected = "poison"
        store = open_store(backend=backend, embedder=embedder, fallback="error")
        store.remember("poison ivy")
        fill(store, 200)
        with pytest.warns(DegradedWarning, match="refused"):
            assert store.search("ivy")[0].text == "poison ivy"
        assert (len(backend.held()), store.health()["lag"]) == (200, 1)
        with pytest.raises(BackendUnavailable, match="refused"):
            store.reindex()
        embedder.rejected = None
        assert (texts(store, "ivy")[0], len(backend.held()), store.health()["lag"]) == ("poison ivy", 201, 0)

    def test_a_log_that_takes_no_checkpoint_is_still_searched(self, store, monkeypatch):
        def refuse(*_):
            raise StoreUnavailable("read-only")

        store.remember("walrus")
        monkeypatch.setattr(store.engine.log, "save_derived", refuse)
        assert texts(store) == ["walrus"]


class TestTwoFeeders:
    @pytest.fixture
    def other(self, open_store, backend):
        return open_store(backend=backend, embedder=Synonyms())

    @pytest.mark.parametrize("dies", [False, True])
    def test_an_old_version_sent_late_is_replaced(self, store, other, backend, dies):
        memory = store.remember("otter")
        backend.before_store = lambda: (other.correct(memory, "walrus"), other.reindex())
        backend.after_store = fail if dies else None
        with warnings.catch_warnings(action="ignore"):
            store.search("otter")
        assert (texts(other), backend.texts()) == (["walrus"], ["walrus"])

    def test_an_erasure_waits_for_a_batch_that_holds_its_memory(self, store, other, backend):
        memory = store.remember("walrus")
        backend.before_store = gate = Gate()
        with ThreadPoolExecutor() as threads:
            reindexed = threads.submit(store.reindex)
            assert gate.reached.wait(60)
            receipt = threads.submit(other.erase, id=memory.id)
            until(lambda: other.head() == 2)
            gate.opened.set()
            assert (receipt.result().complete, backend.held()) == (True, [])
            reindexed.result()

    def test_an_erasure_between_reading_and_sending_is_seen(self, open_store, other, backend):
        class Erasing(Synonyms):
            def embed(self, texts):
                if texts == ["walrus"]:
                    assert other.erase(id=memory.id).complete
                return super().embed(texts)

        memory = other.remember("walrus")
        open_store(backend=backend, embedder=Erasing()).reindex()
        assert backend.stored == []

    def test_a_feeder_that_was_killed_is_cleaned_up_after(self, open_store, location, monkeypatch):
        backend = Watched(timeout=2)
        backend.name = "shared"
        store = open_store(backend=backend, embedder=FakeEmbedder(), fallback="error")
        memory = store.remember("walrus")
        script = (
            "import os, sys\n"
            "from memory_interop import MemoryStore, testing\n"
            "class Dying(testing.FakeBackend):\n"
            "    def store(self, space, entries):\n"
            "        os._exit(9) if space == 'default' else super().store(space, entries)\n"
            "backend = Dying()\n"
            "backend.name = 'shared'\n"
            "MemoryStore(sys.argv[1], backend=backend, embedder=testing.FakeEmbedder()).reindex()\n"
        )
        assert subprocess.run([sys.executable, "-c", script, location]).returncode == 9
        assert "another process was sending" in store.erase(id=memory.id).pending[0]
        backend.store("default", [(SimpleNamespace(memory=memory))])  # its request arrives late
        monkeypatch.setattr(state, "time", SimpleNamespace(time=lambda: time.time() + 61))
        assert (store.erase(id=memory.id).complete, backend.held()) == (True, [])


class TestErasure:
    @pytest.mark.parametrize("finish", ["erase", "search", "reindex"])
    def test_one_that_missed_the_backend_is_pending_until_it_is_finished(self, store, backend, open_store, finish):
        gone, kept = store.remember("walrus"), store.remember("otter")
        store.reindex()
        backend.down = True
        for receipt in (store.erase(id=gone.id), store.erase(id=gone.id)):
            assert not receipt.complete
            assert backend.name in receipt.pending[0]
        backend.down = False
        later = open_store(backend=backend, embedder=Synonyms())
        {"erase": lambda: later.erase(id=gone.id), "search": lambda: texts(later), "reindex": later.reindex}[finish]()
        assert backend.texts() == [kept.text]
        backend.down = True
        assert later.erase(id=gone.id).complete

    def test_a_backend_used_earlier_is_named_only_for_what_it_may_hold(self, store, backend, open_store):
        fed = store.remember("walrus")
        store.reindex()
        native = open_store()
        native.reindex(rebuild=True)
        assert native.erase(id=native.remember("otter").id).complete
        for _ in range(2):
            [sentence] = native.erase(id=fed.id).pending
            assert f"The backend {backend.name}, which this store also fed" in sentence
        assert (store.erase(id=fed.id).complete, backend.held()) == (True, [])
        assert native.erase(id=fed.id).complete

    def test_a_backend_that_cannot_delete_stays_named(self, open_store):
        store = open_store(backend=Watched(removal=False))
        memory = store.remember("walrus")
        store.reindex()
        assert "cannot delete" in store.erase(id=memory.id).pending[0]
        assert texts(store, "walrus") == []
        assert not open_store().erase(id=memory.id).complete

    def test_a_large_one_goes_in_batches_that_each_get_the_timeout(self, store, backend, monkeypatch):
        fill(store, 300)
        store.reindex()
        remove, sizes = backend.remove, []
        monkeypatch.setattr(backend, "remove", lambda space, ids: (sizes.append(len(ids)), remove(space, ids)))
        assert (store.erase_space().complete, sizes, backend.held()) == (True, [128, 128, 44], [])

    def test_its_residue_is_named(self, open_store):
        store = open_store(backend=Watched(residue="it keeps a journal"))
        assert store.erase(id=store.remember("walrus").id).pending[0].endswith(": it keeps a journal.")


class TestCollections:
    def test_one_that_another_log_feeds_is_refused_and_left_alone(self, store, backend, tmp_path):
        store.remember("walrus")
        store.reindex()
        before = backend.snapshot()
        with MemoryStore(tmp_path / "other.db", backend=backend, embedder=Synonyms()) as other:
            other.remember("walrus herds")
            with pytest.warns(DegradedWarning, match="another log feeds that collection"):
                assert [hit.text for hit in other.search("odobenus")] == ["walrus herds"]
            assert "Choose another collection" in other.health()["backend"]["detail"]
        assert backend.snapshot() == before

    @pytest.mark.parametrize("capabilities", [{}, {"removal": False}, {"vectors": False}], ids=str)
    def test_one_that_was_emptied_is_fed_again(self, open_store, capabilities):
        backend = Watched(**capabilities)
        store = open_store(backend=backend)
        for space in ("a", "b"):
            store.space(space).remember("walrus")
            store.space(space).reindex()
        backend.restore()
        for space in ("a", "b"):
            view = store.space(space)
            assert (view.health()["backend"]["ok"], view.health()["lag"]) == (True, 1)
            assert texts(view, "walrus") == backend.texts(space) == ["walrus"]

    def test_one_that_went_back_to_a_snapshot_gets_what_it_lost(self, store, backend):
        erased = store.remember("seal")
        fill(store, 3)
        store.reindex()
        snapshot = backend.snapshot()
        store.erase(id=erased.id)
        store.remember("walrus")
        store.reindex()
        backend.restore(snapshot)
        backend.stored.clear()
        assert (texts(store)[0], backend.stored, len(backend.held())) == ("walrus", ["walrus"], 4)

    def test_one_ahead_of_a_log_that_went_back_and_grew_is_fed_again(self, store, backend, location, tmp_path):
        memory = store.remember("walrus")
        store.reindex()
        for file in Path(location).parent.glob(f"{Path(location).name}*"):
            if not file.name.endswith("-shm"):
                shutil.copy(file, tmp_path / file.name.replace(Path(location).name, "replica.db"))
        store.correct(memory, "seal")
        store.reindex()
        with MemoryStore(tmp_path / "replica.db", backend=backend, embedder=Synonyms()) as promoted:
            fill(promoted, 2)
            assert (texts(promoted)[0], backend.texts()) == ("walrus", ["otter 0", "otter 1", "walrus"])

    @pytest.mark.parametrize("moment", ["before_store", "after_store"])
    def test_a_restart_from_a_snapshot_while_a_batch_is_on_its_way_loses_nothing(self, open_store, moment):
        backend = Watched(lookup=True)
        store = open_store(backend=backend, embedder=Synonyms())
        for text in ("otter", "seal"):
            snapshot = backend.snapshot()
            store.remember(text)
            store.reindex()
        store.remember("walrus")
        setattr(backend, moment, lambda: backend.restore(snapshot))
        with warnings.catch_warnings(action="ignore"):
            assert store.search("odobenus")[0].text == "walrus"
        assert (texts(store)[0], backend.texts()) == ("walrus", ["otter", "seal", "walrus"])

    def test_a_batch_does_not_cover_a_loss_that_another_process_noticed_meanwhile(self, store, backend):
        for text in ("otter", "seal"):
            snapshot = backend.snapshot()
            store.remember(text)
            store.reindex()
        store.remember("walrus")
        book = state.FeedState(store.engine.log, "default", backend.name)
        backend.before_store = lambda: (backend.restore(snapshot), book.save(book.checkpoint().back_to(1)))
        assert (texts(store)[0], backend.texts()) == ("walrus", ["otter", "seal", "walrus"])

    @pytest.mark.parametrize("width", [64, 32])
    @pytest.mark.parametrize("removal", [True, False])
    def test_another_embedder_searches_natively_until_reindex_hands_it_over(self, open_store, width, removal):
        backend = Watched(removal=removal)
        old, new = (open_store(backend=backend, embedder=e) for e in (Synonyms(), Synonyms(width, "new")))
        fill(old, 60)
        old.remember("walrus")
        old.reindex()
        assert (texts(new)[0], backend.limits, new.health()["lag"]) == ("walrus", [], 61)
        assert "Run reindex" in new.health()["backend"]["detail"]
        assert (new.reindex(), new.health()["lag"], old.health()["lag"]) == (61, 0, 61)
        assert (texts(old)[0], backend.limits) == ("walrus", [])
        assert (texts(new)[0], backend.limits) == ("walrus", [200])

    def test_rebuild_sends_everything_again_but_nothing_superseded(self, store, backend):
        for number in range(300):
            store.put("a", f"k{number % 150}", f"otter {number}")
        for rebuild in (False, True):
            backend.stored.clear()
            store.reindex(rebuild=rebuild)
            assert backend.stored == [f"otter {number}" for number in range(150, 300)]

    def test_a_backend_that_returns_nothing_is_an_outage(self, open_store, backend, monkeypatch):
        monkeypatch.setattr(backend, "retrieve", lambda *_: [])
        store = open_store(backend=backend, fallback="error")
        store.remember("walrus")
        for _ in range(2):
            with pytest.raises(BackendUnavailable, match="does not return what it was given"):
                store.search("walrus")
        assert len(backend.labels) == 1


def test_off_recalls_nothing_and_says_so(open_store):
    store = open_store(backend="off", embedder="none")
    memory = store.remember("walrus")
    assert texts(store, "walrus") == texts(store, "walrus", as_of=1) == []
    assert (store.prompt_block("walrus"), store.reindex(), store.get(id=memory.id)) == ("", 0, memory)
    health = store.health()
    assert (health["backend"]["name"], health["degraded"], health["lag"]) == ("off", False, 0)
    assert "Recall is off" in health["backend"]["detail"]
    assert store.erase(id=memory.id).complete


ACTIONS = ["put", "put", "delete", "erase", "search", "search", "fail before", "fail after", "snapshot", "restore"]


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([*ACTIONS, "empty"]), st.sampled_from("abc")), max_size=25))
def test_whatever_fails_the_backend_ends_up_as_the_log_is(actions):
    backend, snapshot = Watched(), ({}, {})
    with (
        MemoryStore(":memory:", space="default", backend=backend, embedder=FakeEmbedder()) as store,
        warnings.catch_warnings(action="ignore"),
    ):
        for number, (action, key) in enumerate([*actions, ("mend", "a"), ("search", "a")]):
            match action:
                case "put":
                    store.put("a", key, f"walrus {number}")
                case "delete" | "erase":
                    getattr(store, action)("a", key)
                case "search":
                    assert {hit.text for hit in store.search("walrus")} == {memory.text for memory in store.query()}
                case "fail before" | "fail after":
                    setattr(backend, f"{action.split()[1]}_store", fail)
                case "mend":
                    backend.before_store = backend.after_store = None
                case "snapshot":
                    snapshot = backend.snapshot()
                case "restore":
                    backend.restore(snapshot)
                case "empty":
                    backend.restore()
        assert backend.texts() == sorted(memory.text for memory in store.query())
