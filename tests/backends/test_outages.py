"""Real engines that die, lose their data, or belong to someone else."""

import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

from memory_interop import BackendUnavailable, DegradedWarning
from memory_interop.backends import Question, open_backend
from memory_interop.testing import FakeEmbedder
from tests.log.postgresql.server import free_port

from .services import EMBEDDED, MEMORY_SYSTEMS, SERVERS, STAND_INS


def held(backend):
    vector = FakeEmbedder().embed(["walrus"])[0].tolist() if backend.capabilities.vectors else None
    return {candidate.id for candidate in backend.retrieve("default", Question("walrus", vector, 500))}


def found(store):
    hits = store.search("walrus", top_k=500)
    return {hit.id for hit in hits}, hits.degraded


@pytest.mark.parametrize("way", [*SERVERS, "causal-memory server"])
def test_a_server_killed_in_mid_write_loses_nothing(way, services, open_store):
    backend, server = (
        services.open(way, timeout=5 if way in ("mongodb", "milvus server") else 120),
        services.server(way),
    )
    store, store_entries = open_store(backend=backend), backend.store
    ids = {store.remember(f"walrus {number}").id for number in range(4)}
    store.reindex()
    ids |= {store.remember(f"walrus {number}").id for number in range(4, 8)}

    def die_halfway(space, entries):
        backend.store = store_entries
        store_entries(space, entries[:2])
        server.stop(crash=True)
        store_entries(space, entries[2:])

    backend.store = die_halfway
    try:
        with pytest.warns(DegradedWarning):
            assert found(store) == (ids, True)
        ids.add(store.remember("walrus 8").id)
        assert found(store) == (ids, True)
    finally:
        server.start()
    deadline = time.monotonic() + 120
    while not (health := store.health())["backend"]["ok"] or health["lag"] or found(store)[1]:
        assert time.monotonic() < deadline, health
        found(store)
    assert (found(store), held(backend)) == ((ids, False), ids)


@pytest.mark.parametrize("way", [*SERVERS, "qdrant", *STAND_INS, *(way for way in MEMORY_SYSTEMS if " " in way)])
def test_a_store_opens_and_works_while_its_server_is_down(way, open_store):
    scheme = {"pgvector": "postgresql", "redis": "redis", "mongodb": "mongodb"}.get(way, "http")
    port = free_port()
    options = (
        {"url": f"{scheme}://user:sesame@127.0.0.1:{port}"} if scheme != "http" else {"url": f"http://127.0.0.1:{port}"}
    )
    options |= {"api_key": "sesame"} if scheme == "http" else {}
    options |= {"grpc_port": port} if way == "weaviate" else {"hosted": True} if way == "mem0 platform" else {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        store = open_store(backend=way.split()[0], collection="team", timeout=1, **options)
        memory = store.remember("walrus")
        assert found(store) == found(store) == ({memory.id}, True)
    assert sum("Several machines need a shared location" in str(warning.message) for warning in caught) == 1
    [degraded] = [str(warning.message) for warning in caught if warning.category is DegradedWarning]
    health = store.health()
    assert (health["ok"], health["degraded"], health["lag"]) == (True, True, 1)
    assert "sesame" not in f"{degraded}{health}"


@pytest.mark.parametrize("way", [*EMBEDDED, *SERVERS, "weaviate"])
def test_a_dropped_collection_is_made_and_fed_again(way, services, open_store):
    backend = services.open(way)
    store = open_store(backend=backend)
    ids = {store.remember("walrus").id}
    store.reindex()
    backend._use(backend._drop)
    ids.add(store.remember("walrus herds").id)
    assert (found(store), held(backend)) == ((ids, False), ids)


def _their_qdrant(client, name):
    from qdrant_client import models

    client.create_collection(name, models.VectorParams(size=64, distance=models.Distance.COSINE))


def _their_table(client, name):
    client.execute(f"CREATE TABLE {name} (title text)")


THEIRS = {
    **dict.fromkeys(["pgvector", "sqlite-vec", "faiss", "duckdb"], _their_table),
    "qdrant": _their_qdrant,
    "chroma": lambda client, name: client.create_collection(name, embedding_function=None),
    "milvus": lambda client, name: client.create_collection(name, 64),
    "lancedb": lambda client, name: client.create_table(name, [{"title": "theirs"}]),
    "mongodb": lambda client, name: client.memory_interop[name].insert_one({"title": "theirs"}),
}


@pytest.mark.parametrize("way", THEIRS)
def test_another_programs_collection_is_never_touched(way, services, open_store):
    backend = services.open(way, collection="theirs")
    backend._use(lambda client: THEIRS[way](client, "theirs"))
    store = open_store(backend=backend)
    store.remember("walrus")
    for _ in range(2):
        with pytest.raises(BackendUnavailable, match="another program made that collection"):
            store.reindex(rebuild=True)


@pytest.mark.parametrize("way", [*EMBEDDED, "causal-memory", "mem0", "mcp"])
def test_what_is_stored_outlasts_the_store(way, services, open_store):
    options = services.options(way)
    with open_store(backend=way, **options) as store:
        memory = store.remember("walrus")
        store.reindex()
    backend = open_backend(way, options)
    assert (open_store(backend=backend).health()["lag"], held(backend)) == (0, {memory.id})


@pytest.mark.parametrize("way", ["sqlite-vec", "faiss"])
def test_a_complete_receipt_means_that_no_byte_of_the_vector_is_left(way, services, open_store):
    backend = services.open(way)
    store, sent, store_entries = open_store(backend=backend), [], backend.store
    backend.store = lambda space, entries: (sent.extend(entries), store_entries(space, entries))
    memories = [store.remember(f"walrus {number}") for number in range(100)]
    store.reindex()
    [vector] = next(entry.vectors for entry in sent if entry.memory == memories[50])

    def is_on_disk():
        files = Path(backend.path).parent.iterdir()
        return any(np.array(vector[8:16], "<f4").tobytes() in file.read_bytes() for file in files)

    assert is_on_disk()
    assert store.erase(id=memories[50].id).complete
    assert not is_on_disk()


WRITER = """
import json, sys
from memory_interop import MemoryStore
from memory_interop.testing import FakeEmbedder
with MemoryStore(sys.argv[1], embedder=FakeEmbedder(), fallback="error", **json.loads(sys.argv[2])) as store:
    for number in range(12):
        store.put("a", f"k{number % 4}", f"walrus {number} {sys.argv[3]}")
        store.search("walrus")
        if number % 5 == 0:
            store.erase("a", f"k{number % 4}")
"""


@pytest.mark.parametrize("way", ["sqlite-vec", "faiss", "pgvector", "redis", "mongodb"])
def test_processes_that_feed_one_collection_at_once_leave_it_as_the_log_is(way, services, open_store, location):
    options = services.options(way)
    backend = open_backend(way, options)
    store = open_store(backend=backend)
    settings = json.dumps(options | {"backend": way}, default=os.fspath)
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, location, settings, name]) for name in "xyz"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    store.reindex()
    candidates = backend.retrieve("default", Question("", None, 100))
    assert {candidate[:2] for candidate in candidates} == {(memory.id, memory.version) for memory in store.query()}
