import os
import shutil
import socket
import subprocess
import sys

import pytest

from memory_interop import BackendUnavailable, DegradedWarning, InvalidInput, MemoryStore
from memory_interop.recall.embedders.interface import split
from memory_interop.recall.embedders.onnx import DEFAULT_MODEL, OnnxEmbedder
from memory_interop.testing import FakeEmbedder


class Spy(FakeEmbedder):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.seen, self.rejects = [], lambda text: False

    def embed(self, texts):
        if any(map(self.rejects, texts)):
            raise RuntimeError("the model said no")
        self.seen += texts
        return super().embed(texts)


def test_writes_need_no_model_and_the_backlog_is_caught_up(open_store):
    spy = Spy()
    store = open_store(embedder=spy)
    spy.rejects = lambda text: True
    for text in ("walrus one", "walrus two", "otter three"):
        store.remember(text)
    with pytest.warns(DegradedWarning, match="the model said no"):
        hits = store.search("walrus", with_vector=True)
    assert store.get(id=hits[0].id, with_vector=True).vector is None
    assert (len(hits), hits.degraded, store.prompt_block("walrus").degraded) == (2, True, True)
    assert (store.health()["ok"], store.health()["degraded"]) == (True, True)
    spy.rejects = lambda text: False
    hits = store.search("walrus")
    assert (len(hits), hits.degraded, store.health()["degraded"]) == (3, False, False)


def test_one_rejected_text_holds_back_no_other(open_store):
    spy = Spy()
    store = open_store(embedder=spy)
    spy.rejects = lambda text: text == "item two"
    store.put_many({"agent_id": "a", "key": word, "value": f"item {word}"} for word in ("one", "two", "three"))
    with pytest.warns(DegradedWarning):
        assert store.search("two")[0].key == "two"
    assert {"item one", "item three"} <= set(spy.seen)
    with pytest.raises(BackendUnavailable, match="the model said no"):
        store.reindex()


@pytest.mark.parametrize("output", [[], [[float("nan")]], "text", None, [1.0]])
def test_an_embedder_that_returns_nonsense_only_degrades(open_store, output):
    broken = FakeEmbedder()
    broken.embed = lambda texts: output
    store = open_store(embedder=broken)
    store.remember("a walrus")
    with pytest.warns(DegradedWarning):
        assert len(store.search("walrus")) == 1


@pytest.mark.parametrize(("width", "name"), [(64, "another"), (1024, "fake")])
def test_another_embedder_never_meets_the_old_vectors(store, open_store, width, name):
    fresh = MemoryStore(":memory:", embedder=FakeEmbedder(width, name))
    for text in ("walrus tusk", "otter den", "seal pup"):
        store.remember(text)
        fresh.remember(text)
    store.reindex()
    reopened = open_store(embedder=FakeEmbedder(width, name))
    assert [(h.text, h.score) for h in reopened.search("otter")] == [(h.text, h.score) for h in fresh.search("otter")]


def test_a_text_is_embedded_once_whatever_the_cache_holds(open_store):
    spy = Spy()
    store = open_store(embedder=spy, cache_bytes=0)
    for space in "ab":
        store.space(space).remember(f"text of {space}")
    for reader in (store, store, open_store(embedder=spy)):
        assert [reader.space(space).search("query")[0].text for space in "ab"] == ["text of a", "text of b"]
    assert [text for text in spy.seen if text != "query"] == ["text of a", "text of b"]
    assert [space for space, _ in store.engine._searcher._cache._entries] == ["b"]


def test_the_real_model_finds_meaning_far_past_its_window(open_store):
    store = open_store(embedder="default")
    filler = "The quarterly report covers revenue, costs and the hiring plan. " * 60
    store.put("a", "plain", filler)
    store.put(
        "a", "long", filler + "My puppy loves chasing squirrels in the park. He barks at every one of them. " * 12
    )
    store.put("a", "other", "The train to Lyon leaves at noon.")
    hits = store.search("pet dog", explain=True)
    assert (hits[0].key, "keywords" in hits[0].explanation) == ("long", False)
    assert hits[0].score > 2 * hits[1].score


def test_the_real_model_gives_a_text_one_vector_in_any_batch():
    embedder = OnnxEmbedder.default()
    assert (embedder.embed(["a walrus"])[0] == embedder.embed(["something much longer " * 9, "a walrus"])[1]).all()


@pytest.mark.parametrize("text", ["One sentence here. " * 200, "word " * 900, "漢字" * 700, "a-" * 2000])
def test_passages_fit_the_window_and_leave_nothing_out(text):
    embedder = OnnxEmbedder.default()
    passages = split(text, embedder.count_tokens, embedder.window)
    assert max(map(embedder.count_tokens, passages)) <= embedder.window
    assert "".join(passages).replace(" ", "") == text.replace(" ", "")


def test_a_model_folder(open_store, tmp_path):
    with pytest.raises(InvalidInput, match=r"tokenizer\.json"):
        open_store(embedder=tmp_path)
    shutil.copy(DEFAULT_MODEL.file("tokenizer.json"), tmp_path)
    shutil.copy(DEFAULT_MODEL.file("onnx/model_quantized.onnx"), tmp_path / "model.onnx")
    store = open_store(embedder=tmp_path)
    for text in ("The train leaves at noon", "My puppy barks"):
        store.remember(text)
    assert store.search("dog")[0].text == "My puppy barks"


def test_a_model_by_its_name_on_the_hub(open_store):
    store = open_store(embedder=f"{DEFAULT_MODEL.repository}@{DEFAULT_MODEL.revision}")
    for text in ("The train leaves at noon", "My puppy barks"):
        store.remember(text)
    assert store.search("dog")[0].text == "My puppy barks"


def test_offline_with_no_model_keywords_work_and_it_says_so(store, location, tmp_path):
    store.remember("a walrus")
    refusing = socket.socket()
    refusing.bind(("127.0.0.1", 0))  # and never listens
    hub = f"http://127.0.0.1:{refusing.getsockname()[1]}"
    offline = os.environ | {"HF_ENDPOINT": hub, "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = [sys.executable, "-m", "memory_interop", "--location", location, "search", "walrus"]
    result = subprocess.run(command, env=offline, capture_output=True, text=True, check=True)
    refusing.close()
    assert "a walrus" in result.stdout
    assert "Retrying" not in result.stderr
    assert "keywords" in result.stderr
    assert "could not be downloaded" in result.stderr
