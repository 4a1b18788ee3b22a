"""A local model loads on a thread, while the first search loads its indexes."""

import threading

import numpy as np
import pytest

from memory_interop import DegradedWarning
from memory_interop.recall.embedders import local
from memory_interop.recall.embedders.model_files import FolderModel
from memory_interop.recall.embedders.recipes import Recipe
from memory_interop.recall.index.space_index import Index


class Letters:
    def __init__(self, path):
        self.ids = lambda text, special=True: [0, *text.encode(), 0]


def network(weights, recipe):
    return lambda ids: np.bincount(ids, minlength=256).astype(np.float32)


@pytest.fixture
def open_with(open_store, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "Tokenizer", Letters)
    for name in ("tokenizer.json", "weights"):
        (tmp_path / name).touch()

    def opened(open_network):
        source = FolderModel(tmp_path)
        store = open_store(embedder=local.LocalEmbedder("m", source, ("weights",), open_network, Recipe(), "", True))
        store.remember("I like the walrus")
        store.space("team").remember("We keep an otter")
        return store.space("default", also_read=["team"])

    return opened


@pytest.mark.parametrize(("verb", "arguments"), [("search", ["walrus"]), ("prompt_block", ["walrus"]), ("profile", [])])
def test_every_index_loads_meanwhile_and_no_thread_stays(open_with, monkeypatch, verb, arguments):
    last_began, catch_up = threading.Event(), Index.catch_up

    def noting(index, head):
        if index.space == "team":
            last_began.set()
        catch_up(index, head)

    def waiting(*files):
        assert last_began.wait(30)
        return network(*files)

    monkeypatch.setattr(Index, "catch_up", noting)
    assert not getattr(open_with(waiting), verb)(*arguments).degraded
    assert "memory-interop-model" not in [thread.name for thread in threading.enumerate()]


def test_what_needs_no_model_loads_none(open_with):
    loads = []
    store = open_with(lambda *files: loads.append(files))
    store.space("empty").search("walrus")
    store.search("\u6d77\u8c61")
    store.prompt_block("thanks")
    assert loads == []


def test_a_failure_on_the_thread_is_reported(open_with):
    def broken(*_):
        raise ValueError("bad weights")

    with pytest.warns(DegradedWarning, match="bad weights"):
        hits = open_with(broken).search("walrus")
    assert (len(hits), hits.degraded) == (1, True)


def test_it_loads_where_no_thread_can_start(open_with, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    store = open_with(network)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert not store.search("walrus").degraded
