"""kagent's own client against a real server. Its embedding provider is a local stand-in."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from google.adk.events import Event
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.sessions import Session
from google.genai.types import Content, Part
from kagent.adk._memory_service import KagentMemoryService
from kagent.adk.types import EmbeddingConfig

from memory_interop.testing import FakeEmbedder
from tests.served import served


class Embeddings(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        vectors = FakeEmbedder(asked["dimensions"]).embed(asked["input"]).tolist()
        body = json.dumps({"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture
def embeddings(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with ThreadingHTTPServer(("127.0.0.1", 0), Embeddings) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield EmbeddingConfig(provider="openai", model="fake", base_url=f"http://127.0.0.1:{server.server_port}/v1")
        server.shutdown()


@asynccontextmanager
async def kagent_on(location, width, embeddings):
    """The client turns failures into empty results, so every answer's status is checked here."""
    statuses = []

    async def note(response):
        statuses.append(response.status_code)

    with served(location, width) as (url, token):
        settings = {"headers": {"Authorization": f"Bearer {token}"}, "event_hooks": {"response": [note]}}
        async with httpx.AsyncClient(base_url=url, timeout=60, **settings) as http:
            yield KagentMemoryService("helper", http, embeddings, ttl_days=30)
    assert statuses
    assert set(statuses) <= {200, 201}


async def recalled(service, query, user="alice"):
    found = await service.search_memory(app_name="app", user_id=user, query=query)
    return [memory.content.parts[0].text for memory in found.memories]


def said(text):
    return Content(role="user", parts=[Part(text=text)])


def test_what_it_writes_is_found_by_itself_and_by_text(location, embeddings, store):
    async def use():
        async with kagent_on(location, 64, embeddings) as service:
            fact = MemoryEntry(content=said("the cluster runs in Frankfurt"), custom_metadata={"topic": "infra"})
            await service.add_memory(app_name="app", user_id="alice", memories=[fact])
            events = [Event(author="user", content=said("page me about disk alerts"))]
            for _ in range(2):  # it sends a conversation again and again
                before = asyncio.all_tasks()
                await service.add_session_to_memory(Session(id="s", app_name="app", user_id="alice", events=events))
                await asyncio.gather(*asyncio.all_tasks() - before)
            assert await recalled(service, "cluster Frankfurt") == ["the cluster runs in Frankfurt"]
            assert await recalled(service, "disk alerts") == ["user: page me about disk alerts"]
            assert await recalled(service, "disk alerts", user="bob") == []

    asyncio.run(use())
    hit = store.space("alice").search("Which city does the cluster run in?")[0]
    assert (hit.text, hit.context, hit.source_framework) == (
        "the cluster runs in Frankfurt",
        {"topic": "infra"},
        "kagent",
    )
    assert (hit.expires_at - hit.created_at).days == 30
    assert store.space("alice").count() == 2


def test_with_the_same_embedder_it_finds_what_others_wrote(location, embeddings, store):
    store.space("alice").remember("deploys are frozen on Fridays", agent_id="crew")

    async def use():
        async with kagent_on(location, 768, embeddings) as service:
            await service.add_memory(app_name="app", user_id="alice", memories=[MemoryEntry(content=said("likes tea"))])
            return await recalled(service, "deploys frozen")

    assert asyncio.run(use()) == ["deploys are frozen on Fridays"]
