"""What an index does only at size, with the limits made small."""

import random
import tempfile
from collections import Counter

import numpy as np
import pytest

from memory_interop import StoreUnavailable
from memory_interop.recall import allowance
from memory_interop.recall.index import matrices, postings
from memory_interop.recall.ranking import shortlist
from memory_interop.testing import FakeEmbedder

WORDS = [f"word{letter}{other}" for letter in "abcdefghij" for other in "abcdefghij"]


def test_postings_are_found_across_full_and_open_runs(monkeypatch):
    monkeypatch.setattr(postings, "RUN_ROWS", 50)
    chance, index, rows = random.Random(1), postings.Postings(allowance.Allowance()), []
    terms = [0, 7, 8, 2**40 - 1]
    for size in (1, 50, 3, 3, 40, 20, 1, 1, 49, 2):
        new = [Counter(chance.choices(terms, k=chance.randrange(4))) for _ in range(size)]
        index.add(len(rows), len(rows) + size, postings.pack(new))
        rows += new
        for upto in (len(rows), len(rows) // 2):
            for term, (found, counts) in zip([*terms, 5], index.find([*terms, 5], upto), strict=True):
                expected = [(row, held[term]) for row, held in enumerate(rows[:upto]) if held[term]]
                assert list(zip(found.tolist(), counts.tolist(), strict=True)) == expected


def test_a_split_scan_gives_the_same_scores(monkeypatch):
    monkeypatch.setattr(matrices, "_SPLIT_BYTES", 1)
    monkeypatch.setattr(matrices, "usable_cores", lambda: 2)
    matrix = np.arange(21, dtype=np.float32).reshape(7, 3)
    assert matrices._scan(lambda part: part.sum(1), matrix).tolist() == matrix.sum(1).tolist()


@pytest.fixture
def large(open_store, monkeypatch):
    """600 messages, of which every fiftieth has several passages."""
    monkeypatch.setattr(shortlist, "CLOSER", 128)
    monkeypatch.setattr(shortlist, "EXACT", 48)
    store, chance = open_store(embedder=FakeEmbedder(256)), random.Random(2)
    for session in range(12):
        texts = [" ".join(chance.choices(WORDS, k=5 if turn else 300)) for turn in range(50)]
        said = [{"role": "user", "content": text, "topic": place % 10} for place, text in enumerate(texts)]
        store.add_messages(said, session_id=str(session), mode="append")
    return store


@pytest.mark.parametrize("asking", ["words", "filter", "vector"])
def test_a_coarse_search_keeps_the_exact_best(large, monkeypatch, asking):
    def best():
        for query in (" ".join(WORDS[start::33]) for start in range(10)):
            vector = {"vector": FakeEmbedder(256).embed([query])[0], "vector_model": "fake"}
            options = {"words": {"query": query}, "filter": {"query": query, "filter": {"context.topic": 0}}}
            yield from (
                (query, hit.id, round(hit.score, 1)) for hit in large.search(top_k=5, **options.get(asking, vector))
            )

    exact = set(best())
    monkeypatch.setattr(matrices, "MOST_WHOLE", 100)
    assert len(exact & set(best())) >= 47
    assert large.engine.projections[0].states("default")[0].vectors is None


def test_the_past_ranks_as_it_did_on_either_side_of_the_limit(large, open_store, monkeypatch):
    monkeypatch.setattr(matrices, "MOST_WHOLE", 610)
    then = {}
    for round in range(3):
        then[large.head()] = [(hit.id, hit.score) for hit in large.search("wordaa wordbc")]
        large.put_many({"agent_id": "a", "key": f"{round} {n}", "value": f"wordaa {WORDS[n]}"} for n in range(20))
    for store in (large, open_store(embedder=FakeEmbedder(256))):
        assert {at: [(hit.id, hit.score) for hit in store.search("wordaa wordbc", as_of=at)] for at in then} == then
    assert "wordaa" in large.prompt_block("Where is my wordaa?")


@pytest.mark.parametrize("most_whole", [100, 1000], ids=["coarse", "whole"])
def test_a_space_larger_than_the_cache_stays_within_it_and_ranks_the_same(large, open_store, monkeypatch, most_whole):
    monkeypatch.setattr(allowance, "SMALL", 64)
    monkeypatch.setattr(matrices, "MOST_WHOLE", most_whole)
    monkeypatch.setattr(postings, "RUN_ROWS", 620)
    bounded = open_store(embedder=FakeEmbedder(256), cache_bytes=56_000)
    for round in range(3):
        hits = [(hit.id, hit.score) for hit in large.search("wordaa wordbc")]
        assert [(hit.id, hit.score) for hit in bounded.search("wordaa wordbc")] == hits
        assert 0 < bounded.engine.projections[0].size <= 56_000 < large.engine.projections[0].size / 2
        large.erase(id=hits[0][0])
        large.put_many({"agent_id": "a", "key": f"{round} {n}", "value": f"wordaa {WORDS[n]}"} for n in range(50))


def test_a_temporary_folder_with_no_room_is_named_and_spoils_no_later_search(large, open_store, monkeypatch, tmp_path):
    monkeypatch.setattr(allowance, "SMALL", 64)
    bounded = open_store(embedder=FakeEmbedder(256), cache_bytes=56_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "later"))
    with pytest.raises(StoreUnavailable, match="Raise cache_bytes, or set TMPDIR"):
        bounded.search("wordaa")
    (tmp_path / "later").mkdir()
    assert [hit.id for hit in bounded.search("wordaa")] == [hit.id for hit in large.search("wordaa")]
    assert list((tmp_path / "later").iterdir()) == []
