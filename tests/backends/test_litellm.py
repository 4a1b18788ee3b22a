"""The real LiteLLM, against a loopback endpoint."""

import socket

import numpy as np
import pytest

from memory_interop import DegradedWarning, InvalidInput
from memory_interop.recall.embedders.interface import embed_passages, embed_query, filing_name
from memory_interop.recall.embedders.litellm import LitellmEmbedder
from memory_interop.testing import FakeEmbedder

from .stand_ins.embeddings import EmbeddingsStandIn
from .stand_ins.rest import KEY

TEXTS = [f"walrus {number}" for number in range(5)]
OPENAI = "openai/text-embedding-3-small"


@pytest.fixture
def endpoint(monkeypatch):
    with EmbeddingsStandIn() as endpoint:
        monkeypatch.setenv("OPENAI_API_BASE", f"{endpoint.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield endpoint


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (OPENAI, {}),
        ("azure/mine", {"api_base": "{}", "api_key": KEY, "api_version": "2024-10-21"}),
        ("ollama/all-minilm", {"api_base": "{}"}),
        ("vertex_ai/text-embedding-005", {"api_base": "{}/model", "vertex_project": "p", "vertex_location": "l"}),
    ],
)
def test_each_provider_gets_batches_and_vectors_keep_their_order(model, options, endpoint, monkeypatch):
    from litellm.llms.vertex_ai.vertex_llm_base import VertexBase

    monkeypatch.setattr(VertexBase, "_ensure_access_token", lambda *_, **__: (KEY, "p"))  # no sign-in to Google
    options = {name: value.format(endpoint.url) for name, value in options.items()}
    vectors = LitellmEmbedder(model, batch_size=2, **options).embed(TEXTS)
    assert np.allclose(vectors, FakeEmbedder().embed(TEXTS))
    assert endpoint.batches == [TEXTS[:2], TEXTS[2:4], TEXTS[4:]]


@pytest.mark.parametrize(
    ("model", "path", "options", "types"),
    [
        (OPENAI, "/v1", {}, [None, None]),
        ("cohere/embed-v4.0", "/v2/embed", {}, ["search_query", "search_document"]),
        ("cohere/embed-v4.0", "/v2/embed", {"input_type": "clustering"}, ["clustering", "clustering"]),
        ("voyage/voyage-3", "/v1", {}, ["query", "document"]),
        ("nvidia_nim/nvidia/nv-embedqa-e5-v5", "/v1", {}, ["query", "passage"]),
        ("jina_ai/jina-embeddings-v3", "/v1", {}, ["retrieval.query", "retrieval.passage"]),
        (
            "vertex_ai/text-embedding-005",
            "/model",
            {"vertex_project": "p", "vertex_location": "l"},
            ["RETRIEVAL_QUERY", "RETRIEVAL_DOCUMENT"],
        ),
    ],
)
def test_a_provider_is_told_what_is_a_query(model, path, options, types, endpoint, monkeypatch):
    from litellm.llms.vertex_ai.vertex_llm_base import VertexBase

    monkeypatch.setattr(VertexBase, "_ensure_access_token", lambda *_, **__: (KEY, "p"))  # no sign-in to Google
    embedder = LitellmEmbedder(model, api_base=endpoint.url + path, api_key=KEY, **options)
    embed_query(embedder, "walrus")
    embed_passages(embedder, ["otter"])
    assert (endpoint.input_types, endpoint.batches) == (types, [["walrus"], ["otter"]])
    assert (filing_name(embedder) == embedder.name) == (types[0] == types[1])


def test_a_model_that_needs_prefixes_gets_them(endpoint):
    embedder = LitellmEmbedder("ollama/nomic-embed-text", api_base=endpoint.url)
    embed_query(embedder, "walrus")
    embed_passages(embedder, ["otter"])
    assert endpoint.batches == [["search_query: walrus"], ["search_document: otter"]]


def test_a_store_takes_it_by_name(endpoint, open_store):
    store = open_store(embedder=f"litellm:{OPENAI}")
    store.remember("otter dens")
    store.remember("walrus tusks")
    assert endpoint.batches == []
    assert store.search("walrus", explain=True)[0].explanation["meaning"] > 0
    assert store.health()["embedder"] == {"name": f"litellm:{OPENAI}", "ok": True, "detail": "64 dimensions"}


def test_its_name_can_ask_for_a_width(endpoint, open_store):
    assert open_store(embedder=f"litellm:{OPENAI}?dimensions=24").health()["embedder"]["detail"] == "24 dimensions"
    with pytest.raises(InvalidInput, match="dimensions"):
        open_store(embedder=f"litellm:{OPENAI}?dimensions=few")


@pytest.mark.parametrize(("model", "path"), [(OPENAI, "/v1"), ("ollama/all-minilm", "")])
def test_passing_failures_are_retried_twice(model, path, endpoint):
    embedder = LitellmEmbedder(model, api_base=endpoint.url + path)
    endpoint.failures = [429, 503]
    assert len(embedder.embed(TEXTS)) == 5
    endpoint.failures = [500] * 4
    with pytest.raises(Exception, match="litellm"):
        embedder.embed(TEXTS)
    assert endpoint.failures == [500]


@pytest.mark.parametrize("status", [400, 401])
def test_a_refusal_is_not_retried(status, endpoint):
    endpoint.failures = [status] * 2
    with pytest.raises(Exception, match="Not now"):
        LitellmEmbedder(OPENAI).embed(TEXTS)
    assert endpoint.failures == [status]


def test_an_endpoint_that_never_answers_degrades_the_search(open_store, capsys):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        store = open_store(embedder=LitellmEmbedder(OPENAI, api_base=address, api_key=KEY, timeout=0.2, retries=1))
        store.remember("walrus")
        with pytest.warns(DegradedWarning, match="Timeout"):
            hits = store.search("walrus")
    assert ([hit.text for hit in hits], hits.degraded, capsys.readouterr().out) == (["walrus"], True, "")
