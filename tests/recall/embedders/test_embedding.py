"""What an embedder is sent, how a model's own files are followed, and why a download failed."""

import base64
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from memory_interop import BackendUnavailable, InvalidInput
from memory_interop.recall.embedders.interface import (
    MAX_PASSAGES,
    embed_passages,
    embed_query,
    filing_name,
    open_embedder,
)
from memory_interop.recall.embedders.onnx import DEFAULT_MODEL
from memory_interop.recall.embedders.vectors import unit
from memory_interop.testing import FakeEmbedder


class Spy(FakeEmbedder):
    def __init__(self):
        super().__init__()
        self.passages, self.queries, self.counted = [], [], 0

    def embed(self, texts):
        self.passages += texts
        return super().embed(texts)

    def embed_queries(self, texts):
        self.queries += texts
        return super().embed(texts)

    def count_tokens(self, text):
        self.counted += len(text)
        return len(text) // 4


@pytest.fixture
def folder(tmp_path):
    """Makes a folder of the default model's weights, with the given JSON files."""

    def make(files, name="model"):
        path = tmp_path / str(len(list(tmp_path.iterdir()))) / name
        (path / "1_Pooling").mkdir(parents=True)
        (path / "tokenizer.json").symlink_to(DEFAULT_MODEL.file("tokenizer.json"))
        (path / "model.onnx").symlink_to(DEFAULT_MODEL.file("onnx/model_quantized.onnx"))
        for file, content in files.items():
            (path / file).write_text(json.dumps(content))
        return open_embedder(path)

    return make


def test_an_embedder_gets_no_secret_and_no_blob():
    spy, text = Spy(), f"the password is Tr0ub4dor&3 {base64.b64encode(bytes(range(256)) * 800).decode()}"
    embed_passages(spy, [text])
    embed_query(spy, text)
    assert spy.passages == spy.queries == ["the password is [secret] [data]"]


def test_a_search_embeds_its_query_as_one(open_store):
    store = open_store(embedder=(spy := Spy()))
    store.remember("walrus tusks")
    store.search("which tusks?", with_vector=True)
    assert (spy.queries, set(spy.passages)) == (["which tusks?"], {"walrus tusks"})


def test_a_store_never_meets_the_vectors_of_another_variant(open_store):
    spies = Spy(), Spy()
    spies[1].variant = "another"
    open_store().remember("walrus tusks")
    for spy in spies:
        open_store(embedder=spy).search("tusks")
        assert "walrus tusks" in spy.passages


@pytest.mark.parametrize("sentences", [500, 10_000, 40_000])
def test_a_huge_text_costs_a_few_passages_from_its_start_to_its_end(sentences):
    spy = Spy()
    embed_passages(spy, [" ".join(f"This is line {number}." for number in range(sentences))])
    assert len(spy.passages) == MAX_PASSAGES
    assert spy.passages[0].startswith("This is line 0.")
    assert spy.passages[-1].endswith(f"line {sentences - 1}.")
    assert spy.counted < 30_000


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode": "cls"}, lambda states: states[0]),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode": ["max", "mean"]}, lambda states: np.append(states.max(0), states.mean(0))),
    ],
)
def test_pooling_follows_the_models_files(folder, config, pool):
    plain, embedder = folder({}), folder({"1_Pooling/config.json": config})
    model = plain._load()
    assert np.allclose(embedder.embed(["a walrus"])[0], pool(model.network(model.tokenizer.ids("a walrus"))))
    assert filing_name(embedder) != filing_name(plain) == plain.name


@pytest.mark.parametrize(
    ("name", "prompts", "expected"),
    [
        ("model", {"query": "ask: ", "document": "tell: "}, ("ask: ", "tell: ")),
        ("e5-small-v2", {}, ("query: ", "passage: ")),
    ],
)
def test_prefixes_follow_the_models_files_or_its_family(folder, name, prompts, expected):
    plain, embedder = folder({}), folder({"config_sentence_transformers.json": {"prompts": prompts}}, name)
    made = embed_query(embedder, "a walrus"), embed_passages(embedder, ["a walrus"])[0][0]
    assert np.allclose(made, unit(plain.embed([f"{prefix}a walrus" for prefix in expected])))
    assert (embedder.window, plain.window) == (252, 254)


def test_a_model_that_cannot_be_followed_is_refused(folder):
    with pytest.raises(InvalidInput, match=r"'median'.*sentence-transformers:"):
        folder({"1_Pooling/config.json": {"pooling_mode": "median"}})
    with pytest.raises(BackendUnavailable, match=r"dense layer.*sentence-transformers:"):
        embed_query(folder({"modules.json": [{"type": "models.Dense", "path": "2_Dense"}]}), "a walrus")


def test_only_the_default_is_marked_as_english():
    assert [open_embedder(name).english_only for name in ("default", "multilingual")] == [True, False]


class Hub(BaseHTTPRequestHandler):
    """Has every file, but for the models of the owner `nobody`."""

    def do_HEAD(self):
        self.send_response(401 if self.path.startswith("/nobody") else 200)
        for name, value in {"X-Repo-Commit": DEFAULT_MODEL.revision, "ETag": '"1"', "Content-Length": "2"}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("embedder", "settings", "advice"),
    [
        ("default", {"HF_HOME": "{}/file/home"}, "cannot be written"),
        ("default", {"HF_HUB_OFFLINE": "1"}, "HF_HUB_OFFLINE is set"),
        ("nobody/nothing", {}, "Check the name"),
    ],
)
def test_a_failed_download_names_its_cause(tmp_path, embedder, settings, advice):
    (tmp_path / "file").touch()
    code = f"import memory_interop as m; print(m.MemoryStore(':memory:', embedder={embedder!r}).health())"
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        env |= {name: value.format(tmp_path) for name, value in settings.items()}
        result = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True)
        hub.shutdown()
    assert advice in result.stdout
