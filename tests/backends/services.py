"""Every way to run every backend. MEMORY_INTEROP_TEST_<NAME>, a JSON object of options, points one at your service."""

import json
import os
import uuid
from pathlib import Path

import pytest

from memory_interop.backends import open_backend
from tests.log.postgresql.server import PostgresServer

from .servers import Server
from .stand_ins import embeddings, mem0, pinecone, weaviate
from .stand_ins.rest import KEY

REFERENCE_SERVER = Path(__file__).parent / "node_modules/@modelcontextprotocol/server-memory/dist/index.js"
REFERENCE_TOOLS = {
    "store": {
        "tool": "create_entities",
        "arguments": {"entities": [{"name": "{name}", "entityType": "memory", "observations": ["{text}"]}]},
    },
    "retrieve": {"tool": "search_nodes", "arguments": {"query": "{word}"}},
    "remove": {"tool": "delete_entities", "arguments": {"entityNames": ["{name}"]}},
}
EMBEDDED = ["qdrant", "chroma", "milvus", "lancedb", "sqlite-vec", "faiss", "duckdb"]
SERVERS = ["pgvector", "redis", "mongodb", "chroma server", "milvus server"]
STAND_INS = ["weaviate", "pinecone"]
MEMORY_SYSTEMS = ["causal-memory", "causal-memory server", "mem0", "mem0 server", "mem0 platform", "mcp"]

_PROGRAMS = {
    "redis": ("redis://{}", "redis-server", "--bind 127.0.0.1 --port {port} --dir {data}"),
    "mongodb": (
        "mongodb://{}",
        "mongod",
        "--bind_ip 127.0.0.1 --port {port} --dbpath {data} --nounixsocket "
        "--setParameter diagnosticDataCollectionEnabled=false",
    ),
    "chroma server": ("http://{}", "chroma", "run --host 127.0.0.1 --port {port} --path {data}/data"),
    "milvus server": ("http://{}", "milvus-lite", "server --host 127.0.0.1 --port {port} --data-dir {data}/data"),
    "causal-memory server": ("http://{}/mcp", "causal-memory", "http --host 127.0.0.1 --port {port}"),
}


class Services:
    """Starts each server when a test first needs it."""

    def __init__(self, running, new_folder):
        self._running, self._new_folder = running, new_folder
        self._started = {}

    def server(self, way, width=64):
        key = (way, width) if way == "pinecone" else way
        if key not in self._started:
            self._started[key] = self._running.enter_context(self._make(way, width))
        return self._started[key]

    def options(self, way, width=64):
        """Those of a new, empty collection."""
        # A loaded machine is no outage.
        options = {"collection": f"test-{uuid.uuid4().hex[:12]}", "timeout": 120}
        if own := os.environ.get(f"MEMORY_INTEROP_TEST_{way.upper().replace(' ', '_').replace('-', '_')}"):
            return options | json.loads(own)
        return options | self._place(way, width)

    def open(self, way, width=64, **options):
        return open_backend(way.split()[0], self.options(way, width) | options)

    def _place(self, way, width):
        if way in (*EMBEDDED, "causal-memory"):
            return {"path": self._new_folder("data") / "index"}
        if way in _PROGRAMS:
            return {"url": _PROGRAMS[way][0].format(f"127.0.0.1:{self.server(way).port}")}
        if way == "pgvector":
            return {"url": self.server(way).url()}
        if way == "mem0":
            model = {"openai_base_url": f"{self.server('embeddings').url}/v1", "api_key": KEY, "embedding_dims": 64}
            return {"path": self._new_folder("data"), "config": {"embedder": {"provider": "openai", "config": model}}}
        if way == "mcp":
            if not REFERENCE_SERVER.exists():
                pytest.skip("Run `npm ci` in tests/backends.")
            env = {"MEMORY_FILE_PATH": str(self._new_folder("data") / "graph.jsonl")}
            return {"command": ["node", str(REFERENCE_SERVER)], "env": env, "tools": REFERENCE_TOOLS}
        server = self.server(way, width)
        more = {"grpc_port": server.grpc_port} if way == "weaviate" else {}
        return {"url": server.url, "api_key": KEY, **more} | ({"hosted": True} if way == "mem0 platform" else {})

    def _make(self, way, width):
        if way in _PROGRAMS:
            folder = self._new_folder("server")
            return Server(folder, *_PROGRAMS[way][1:], env={"CAUSAL_MEMORY_DB": str(folder / "causal.db")})
        return {
            "pgvector": lambda: PostgresServer(fsync="off"),
            "weaviate": weaviate.WeaviateStandIn,
            "pinecone": lambda: pinecone.PineconeStandIn(width),
            "mem0 server": mem0.SelfHostedStandIn,
            "mem0 platform": mem0.PlatformStandIn,
            "embeddings": embeddings.EmbeddingsStandIn,
        }[way]()
