"""Options, and what only one backend does."""

import json
import os
import subprocess
import sys

import pytest

from memory_interop import BackendUnavailable, InvalidInput, MemoryStore
from memory_interop.backends import Question, open_backend
from memory_interop.testing import FakeEmbedder

from .services import EMBEDDED, REFERENCE_TOOLS

URL = "http://127.0.0.1:1"  # never connected to: these options are refused, and a constructor reaches nothing


def mapped(**changes):
    return {"command": ["server"], "tools": REFERENCE_TOOLS | changes}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("qdrant", {}, "Give it a url or a path"),
        ("qdrant", {"url": URL, "path": "x"}, "not both"),
        ("qdrant", {"url": "localhost:6333"}, "scheme://host:port"),
        ("qdrant", {"url": URL, "collection": 'a"; DROP'}, "collection must be"),
        ("qdrant", {"url": URL, "timeout": 0}, "timeout must be"),
        ("qdrant", {"url": URL, "colection": "team"}, "Its options are: url, path, collection, api_key, timeout"),
        ("faiss", {"url": URL}, "Its options are: path, collection, timeout"),
        ("faiss", {"path": 3}, "path must name"),
        ("redis", {}, "needs to know where its data is. Give it a url."),
        ("pinecone", {"url": URL}, "needs an api_key"),
        ("mem0", {}, "needs a path, a config, a url"),
        ("mem0", {"config": {}}, "needs a path for its data"),
        ("mem0", {"path": "x", "api_key": "k"}, "Choose one"),
        ("mcp", {"tools": REFERENCE_TOOLS}, "either a url or a command"),
        ("mcp", {"command": "server", "tools": {}}, "must map 'store' and 'retrieve'"),
        ("mcp", mapped(store={"tool": "add"}), "must have 'tool'"),
        ("mcp", mapped(store={"tool": "add", "arguments": {"a": "{txet}"}}), "uses {txet}"),
        ("mcp", mapped(store={"tool": "add", "arguments": {"a": "{name}"}}), "must use {text}"),
        ("mcp", mapped(store={"tool": "add", "arguments": {"a": "{text}"}}), "must use {name}"),
    ],
)
def test_wrong_options_are_explained(name, options, message, monkeypatch):
    for variable in ("PINECONE_API_KEY", "MEM0_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(InvalidInput) as error:
        open_backend(name, options)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("url", "place"),
    [
        ("postgresql://me:p%40ss@db.example/main?password=x", "postgresql://db.example/main"),
        ("postgresql://me:p@ss/word@db.example:5432/", "postgresql://db.example:5432"),
        ("postgresql://me@db.example:5432/main", "postgresql://db.example:5432/main"),
        ("postgresql://db.example:5432/main?user=me@example", "postgresql://db.example:5432/main"),
    ],
)
def test_a_name_has_no_secret(url, place):
    assert open_backend("pgvector", {"url": url, "collection": "team"}).name == f"pgvector:{place}#team"


@pytest.mark.parametrize("name", [*EMBEDDED, "causal-memory"])
def test_with_no_place_given_its_files_are_beside_the_log(name, location):
    assert open_backend(name, {}, location).path.startswith(f"{location}.{name}")
    assert open_backend(name, {}, ":memory:").path != open_backend(name, {}, ":memory:").path


@pytest.mark.parametrize("way", ["weaviate", "pinecone", "mem0 server", "mem0 platform"])
def test_a_wrong_key_shows_in_health(way, services, open_store):
    health = open_store(backend=services.open(way, api_key="wrong-key")).health()["backend"]
    assert (health["ok"], "401" in health["detail"], "wrong-key" in health["detail"]) == (False, True, False)


def test_a_pinecone_index_of_another_width_is_explained(services, open_store):
    store = open_store(backend=services.open("pinecone"), embedder=FakeEmbedder(32))
    store.remember("walrus")
    with pytest.raises(BackendUnavailable, match=r"gives 32 dimensions\. Make an index of that width"):
        store.reindex()


def test_pgvector_takes_vectors_too_wide_for_its_index(services, open_store):
    store = open_store(backend=services.open("pgvector"), embedder=FakeEmbedder(3072), fallback="error")
    memory = store.remember("walrus")
    assert ([hit.id for hit in store.search("walrus")], store.health()["lag"]) == ([memory.id], 0)


def test_mongodb_scores_alike_on_servers_before_its_cosine_operator(services, open_store):
    backend = services.open("mongodb")
    store, question = open_store(backend=backend), Question("", FakeEmbedder().embed(["walrus"])[0].tolist(), 5)
    store.remember("walrus tusks")
    store.reindex()
    [new] = backend.retrieve("default", question)
    backend._version = [7, 0]
    assert [old.score for old in backend.retrieve("default", question)] == [pytest.approx(new.score, abs=1e-5)]


def test_an_addition_that_mem0s_platform_fails_is_no_success(services, open_store, monkeypatch):
    store = open_store(backend=services.open("mem0 platform"))
    store.remember("walrus")
    monkeypatch.setattr(services.server("mem0 platform"), "outcome", "FAILED")
    with pytest.raises(BackendUnavailable, match="FAILED"):
        store.reindex()
    assert store.health()["lag"] == 1


@pytest.mark.parametrize("way", ["causal-memory", "causal-memory server"])
def test_causal_memory_gets_a_causal_record_as_a_decision(way, services, open_store):
    backend = services.open(way)
    store = open_store(backend=backend, embedder="none")
    value = {"decision": "cache the walrus feed", "outcome": "pages loaded faster", "relation": "caused"}
    record = store.put("a", "k", value, {"type": "outcome"}, kind="procedural")
    store.put("a", "odd", value | {"decision": "otter", "relation": "hoped"}, {"type": "outcome"}, kind="procedural")
    store.reindex()
    traced = backend._use(lambda session: session.call("trace_cause", {"outcome_description": "pages loaded faster"}))
    assert "cache the walrus feed" in traced
    assert backend.retrieve("default", Question("walrus feed", None, 5))[0].id == record.id
    assert backend.retrieve("other", Question("walrus feed", None, 5)) == []


def test_causal_memorys_failures_in_prose_are_errors(services):
    from memory_interop.backends.causal_memory import _call

    backend = services.open("causal-memory")
    with pytest.raises(RuntimeError, match="the tool record_fact answered"):
        backend._use(lambda session: _call(session, "record_fact", key="k", value="v", scope="alice"))
    backend.close()


def test_mcp_fits_a_second_server_over_http_with_no_removal(services, open_store):
    tools = {
        "store": {"tool": "record_fact", "arguments": {"key": "{name}", "value": "{text}"}},
        "retrieve": {"tool": "search_facts", "arguments": {"query": "{query}", "limit": "{limit}"}},
    }
    backend = open_backend("mcp", services.options("causal-memory server") | {"tools": tools})
    store = open_store(backend=backend, embedder="none")
    memory = store.correct(store.remember("otter"), "walrus")
    store.reindex()
    assert [found[:2] for found in backend.retrieve("default", Question("walrus", None, 5))] == [(memory.id, 2)]
    assert "cannot delete" in store.erase(id=memory.id).pending[0]


def test_a_tool_that_the_server_lacks_shows_in_health(services, open_store):
    tools = REFERENCE_TOOLS | {"retrieve": {"tool": "find", "arguments": {"query": "{query}"}}}
    detail = open_store(backend=services.open("mcp", tools=tools)).health()["backend"]["detail"]
    assert ("no tool 'find'" in detail, "search_nodes" in detail) == (True, True)


def test_a_server_that_cannot_be_started_is_an_outage(open_store, tmp_path):
    store = open_store(backend="mcp", command=[str(tmp_path / "missing")], tools=REFERENCE_TOOLS)
    assert "No such file" in store.health()["backend"]["detail"]


def test_doctor_shows_the_lag_and_reindex_moves_to_the_backend_in_the_config(location, open_store, services, tmp_path):
    open_store().remember("walrus")
    options = services.options("mcp")
    (tmp_path / "config.toml").write_text(
        f"""
        backend = "mcp"
        [backend_options]
        command = {json.dumps(options["command"])}
        env.MEMORY_FILE_PATH = "{tmp_path}/graph.jsonl"
        timeout = 120
        tools.store = {{ tool = "create_entities", arguments.entities = [
            {{ name = "{{name}}", entityType = "memory", observations = ["{{text}}"] }}] }}
        tools.retrieve = {{ tool = "search_nodes", arguments.query = "{{word}}" }}
        """
    )

    def run(command):
        settings = {"CONFIG": str(tmp_path / "config.toml"), "LOCATION": location, "EMBEDDER": "none"}
        env = os.environ | {f"MEMORY_INTEROP_{name}": value for name, value in settings.items()}
        done = subprocess.run([sys.executable, "-m", "memory_interop", command, "--json"], env=env, capture_output=True)
        return json.loads(done.stdout)

    assert [run("doctor")["lag"], run("reindex"), run("doctor")["lag"]] == [1, {"indexed": {"default": 1}}, 0]
    assert "walrus" in (tmp_path / "graph.jsonl").read_text()


def test_a_program_that_never_closes_its_store_still_ends(services, location):
    options = json.dumps(services.options("causal-memory"), default=str)
    script = (
        "import json, sys; from memory_interop import MemoryStore\n"
        "store = MemoryStore(sys.argv[1], backend='causal-memory', embedder='none', **json.loads(sys.argv[2]))\n"
        "store.remember('walrus'); print(store.search('walrus').degraded)"
    )
    done = subprocess.run([sys.executable, "-c", script, location, options], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, b"Traceback" in done.stderr) == (0, b"False\n", False)


def test_a_store_needs_nothing_but_the_backends_name(open_store, location):
    store = open_store(backend="faiss", fallback="error")
    memory = store.remember("walrus")
    assert ([hit.id for hit in store.search("walrus")], os.path.exists(f"{location}.faiss")) == ([memory.id], True)


def test_pgvector_uses_the_server_of_a_postgresql_log(services):
    location = f"{services.server('pgvector').new_location()}&pool_size=2&application_name=team"
    with MemoryStore(location, backend="pgvector", embedder=FakeEmbedder(), fallback="error", timeout=120) as store:
        kept, gone = store.remember("walrus"), store.remember("walrus herds")
        store.reindex()
        assert any("VACUUM" in sentence and "pgvector" in sentence for sentence in store.erase(id=gone.id).pending)
        assert ([hit.id for hit in store.search("walrus")], store.health()["lag"]) == ([kept.id], 0)
