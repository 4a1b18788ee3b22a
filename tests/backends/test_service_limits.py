"""What hosted services ration or refuse, and what an approximate index misses."""

import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from memory_interop.backends import Entry, Question, open_backend
from memory_interop.backends.connected import digest
from memory_interop.backends.vector_store import Row
from memory_interop.testing import FakeEmbedder

from .services import EMBEDDED, SERVERS, STAND_INS


def entry(memory, passages=1):
    return Entry(memory, FakeEmbedder().embed([f"walrus {n}" for n in range(passages)]).tolist())


def test_chroma_finds_a_spaces_entry_among_many_with_the_same_vector(services):
    backend, random, rows = services.open("chroma"), np.random.default_rng(0), []
    spaces = [f"user{number}" for number in range(400)]
    for space in spaces:  # its search misses some only where other vectors lie between them
        rows += [Row("other", digest(space), n, f"b:1:{n}", random.normal(size=64).tolist()) for n in range(2)]
        rows.append(Row(digest(space), digest(space, "a"), 0, "a:1:0", [1.0] + [0.0] * 63))
    backend._use(lambda client: backend._create(client, 64))
    for start in range(0, len(rows), 50):
        backend._use(partial(backend._upsert, rows=rows[start : start + 50]))
    assert [space for space in spaces[::8] if not backend.retrieve(space, Question("", None, 32))] == []
    backend.close()


def test_chroma_is_asked_nothing_beyond_its_clouds_quotas(services, open_store, monkeypatch):
    from chromadb.api.models.Collection import Collection

    sizes = []

    def held_to_quota(real):
        def call(self, ids=(), *more, where=None, **options):
            assert all(isinstance(condition, str) for condition in (where or {}).values())  # eight values at most
            sizes.extend([len(ids), options.get("n_results", 0), options.get("limit", 0)])
            return real(self, *([ids, *more] if len(ids) else []), **options, **({"where": where} if where else {}))

        return call

    for name in ("get", "query", "upsert", "delete"):
        monkeypatch.setattr(Collection, name, held_to_quota(getattr(Collection, name)))
    backend = services.open("chroma server")
    store = open_store(backend=backend, fallback="error")
    store.put_many({"agent_id": "a", "key": str(n), "value": f"walrus {n}"} for n in range(400))
    store.reindex()
    assert len(store.search("walrus", top_k=400)) == 400
    store.erase_space()
    assert backend.retrieve("default", Question("", None, 500)) == []
    assert max(sizes) == 300


@pytest.mark.parametrize("way", [*EMBEDDED, *SERVERS, *STAND_INS])
def test_a_shorter_version_and_a_removal_leave_no_passage_behind(way, services, store):
    backend, first = services.open(way), store.remember("walrus")
    second = store.correct(first, "otter")
    for memory, passages in ((first, 9), (second, 3)):
        backend.store("default", [entry(memory, passages)])
        found = backend.retrieve("default", Question("", None, 50))
        assert sorted((row.version, row.passage) for row in found) == [(memory.version, n) for n in range(passages)]
    backend.remove("default", [first.id])
    assert backend.retrieve("default", Question("", None, 50)) == []
    backend.close()


def test_ten_users_search_pinecone_at_once(services, open_store):
    store = open_store(backend=services.open("pinecone"), fallback="error")
    store.remember("otter")
    store.reindex()

    def converse(user):
        for turn in range(3):
            memory = store.space(user).put("a", f"k{turn % 2}", f"walrus {turn}")
            assert store.space(user).search(memory.text)[0].id == memory.id
        store.space(user).erase(id=memory.id)
        return len(store.space(user).search("walrus"))

    with ThreadPoolExecutor(10) as threads:
        assert list(threads.map(converse, "abcdefghij")) == [1] * 10


def test_a_failed_call_does_not_close_the_client_under_another(services):
    backend, started, failed, closed = services.open("pinecone"), threading.Event(), threading.Event(), []
    backend._disconnect = closed.append

    def slow(client):
        started.set()
        assert failed.wait(60)
        return client, client in closed

    with ThreadPoolExecutor() as threads:
        other = threads.submit(backend._use, slow)
        assert started.wait(60)
        with pytest.raises(ZeroDivisionError):
            backend._use(lambda client: 1 / 0)
        failed.set()
        client, was_closed = other.result()
    assert (was_closed, client in closed) == (False, True)


class StrictQdrant:
    """The client's local mode behind the rules of strict mode. Making an index fails at first."""

    def __init__(self, failures):
        from qdrant_client import QdrantClient

        self._local = QdrantClient(":memory:", force_disable_check_same_thread=True)
        self.failures, self.indexed = failures, {}

    def __getattr__(self, name):
        return getattr(self._local, name)

    def close(self):
        """Its data outlasts a connection."""

    def create_payload_index(self, collection, field, schema):
        self.failures -= 1
        if self.failures >= 0:
            raise TimeoutError
        self.indexed[field] = schema

    def get_collection(self, name):
        found = self._local.get_collection(name)
        found.payload_schema = self.indexed
        found.config.strict_mode_config = SimpleNamespace(enabled=True, max_query_limit=20)
        return found

    def query_points(self, *arguments, limit, **options):
        assert "space" in self.indexed
        assert limit <= 20
        return self._local.query_points(*arguments, limit=limit, **options)


@pytest.mark.filterwarnings("ignore::memory_interop.DegradedWarning")
def test_qdrant_gets_an_index_that_it_failed_to_make_and_is_held_to_its_limit(open_store):
    backend, server = open_backend("qdrant", {"url": "http://127.0.0.1:1"}), StrictQdrant(failures=3)
    backend._connect = lambda: server
    store = open_store(backend=backend)
    store.put_many({"agent_id": "a", "key": str(n), "value": f"walrus {n}"} for n in range(30))
    *_, hits = [store.search("walrus", top_k=30) for _ in range(4)]
    assert (len(hits), hits.degraded, set(server.indexed)) == (30, False, {"space", "memory"})


@pytest.mark.parametrize(
    ("url", "port"), [("https://127.0.0.1", 443), ("https://127.0.0.1:6333", 6333), ("http://127.0.0.1", 6333)]
)
def test_qdrants_port(url, port):
    client = open_backend("qdrant", {"url": url})._connect()  # which sends nothing
    assert client._client.rest_uri.endswith(f":{port}")


@pytest.mark.parametrize("way", [*EMBEDDED, "causal-memory", "mem0"])
def test_an_engines_files_are_the_owners_alone(way, services, open_store, tmp_path):
    backend, umask = services.open(way, path=tmp_path / "engine/index"), os.umask(0o022)
    try:
        with open_store(backend=backend) as store:
            store.remember("walrus")
            store.reindex()
    finally:
        os.umask(umask)
    modes = {stat.S_IMODE(made.stat().st_mode) for made in os.scandir(os.path.dirname(backend.path))}
    assert modes in ({0o600}, {0o700}, {0o600, 0o700})
