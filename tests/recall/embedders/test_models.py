"""Real models: the multilingual one, and ours against the real sentence-transformers package."""

import json

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling

from benchmarks.languages import first_hits
from memory_interop import DegradedWarning
from memory_interop.recall.embedders import multilingual
from memory_interop.recall.embedders.interface import embed_passages, embed_query, filing_name, open_embedder
from memory_interop.recall.embedders.model_files import FolderModel
from memory_interop.recall.embedders.recipes import read_recipe
from memory_interop.recall.embedders.vectors import unit

from .centre import centre

SMALL = "sentence-transformers/all-MiniLM-L6-v2"


def test_the_multilingual_model_gives_its_makers_vectors_less_their_centre():
    texts = [
        "Спасибо",
        "我对海鲜过敏。",
        " ".join(f"Wort {number}" for number in range(70)),
    ]  # past a local layer's reach
    theirs = SentenceTransformer(
        multilingual.MODEL.repository, revision=multilingual.MODEL.revision, model_kwargs={"dtype": torch.float32}
    )
    assert np.allclose(open_embedder("multilingual").embed(texts), theirs.encode(texts) - centre(), atol=2e-4)


def test_the_multilingual_model_finds_facts_across_languages():
    assert np.mean(list(first_hits("multilingual", "German").values())) > 0.55


@pytest.mark.parametrize("mode", ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"])
@pytest.mark.parametrize("include_prompt", [True, False])
def test_pooling_is_that_of_sentence_transformers(tmp_path, mode, include_prompt):
    theirs, states = Pooling(4, pooling_mode=mode, include_prompt=include_prompt), torch.rand(1, 7, 4)
    (tmp_path / "1_Pooling").mkdir()
    theirs.save(str(tmp_path / "1_Pooling"))
    pooled = theirs({"token_embeddings": states, "attention_mask": torch.ones(1, 7, dtype=int), "prompt_length": 3})
    ours = read_recipe(FolderModel(tmp_path)).pool(states[0].numpy(), 3)
    assert np.allclose(ours, pooled["sentence_embedding"][0], atol=1e-6)


def test_a_store_takes_a_sentence_transformers_model_by_name(open_store):
    store = open_store(embedder=f"sentence-transformers:{SMALL}")
    for text in ("The train leaves at noon", "The report is late. " * 90 + "My puppy barks. " * 30):
        store.remember(text)
    assert store.search("dog")[0].text.endswith("barks. ")


def test_a_saved_models_prompts_are_used_and_a_change_files_its_vectors_apart(tmp_path):
    theirs = SentenceTransformer(SMALL, prompts={"query": "ask: ", "document": "tell: "})
    theirs.save(str(tmp_path), create_model_card=False)
    ours = open_embedder(f"sentence-transformers:{tmp_path}")
    made = embed_query(ours, "a walrus"), embed_passages(ours, ["a walrus"])[0][0]
    assert np.allclose(made, unit(theirs.encode(["ask: a walrus", "tell: a walrus"])), atol=1e-5)
    assert read_recipe(FolderModel(tmp_path))[:3] == ("ask: ", "tell: ", ("mean",))
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps({}))
    assert filing_name(open_embedder(f"sentence-transformers:{tmp_path}")) != filing_name(ours)


def test_a_model_that_does_not_load_only_degrades(open_store, tmp_path):
    (tmp_path / "empty").mkdir()
    store = open_store(embedder=f"sentence-transformers:{tmp_path / 'empty'}")
    store.remember("a walrus")
    with pytest.warns(DegradedWarning, match="could not be loaded"):
        assert len(store.search("walrus")) == 1
