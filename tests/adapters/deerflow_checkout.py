"""The adapter inside the real DeerFlow, which no registry has, so pytest collects this file only when it is named.

Run it with the Python of a DeerFlow checkout, with that checkout's `backend` folder on PYTHONPATH. That folder and
the environment's site-packages each have a `tests` package, which would hide ours: use a copy without them.
"""

import asyncio
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from app.gateway.routers import memory as memory_routes
from deerflow.agents.memory import MemoryManagerError, get_memory_manager, reset_memory_manager
from deerflow.agents.memory.tools import get_memory_tools
from deerflow.agents.middlewares.configured_extensions import load_configured_extension_middlewares
from deerflow.agents.middlewares.dynamic_context_middleware import DynamicContextMiddleware
from deerflow.agents.middlewares.memory_middleware import MemoryMiddleware
from deerflow.config.memory_config import MemoryConfig, get_memory_config, set_memory_config
from deerflow.runtime.events.store.base import RunEventStore
from deerflow.runtime.journal import RunJournal
from deerflow.runtime.user_context import reset_current_user, set_current_user
from fastapi import FastAPI
from fastapi.testclient import TestClient
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage

from memory_interop.adapters import CrewAIAdapter, DeerFlowAdapter, LangGraphAdapter

PAGE = (Path(__file__).parents[2] / "docs/frameworks/deerflow.md").read_text()
CONFIGS = [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", PAGE, re.S)]
MANAGER, STORAGE = (config["memory"] for config in CONFIGS)
FACT = "The locker code of Kestrel is 4417."


class Model(GenericFakeChatModel):
    sent: list = []  # noqa: RUF012  (pydantic copies it)

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        self.sent.append("\n".join(message.text for message in messages))
        return super()._generate(messages, *args, **options)


@pytest.fixture
def store(open_store, location, tmp_path, monkeypatch):
    monkeypatch.setenv("DEER_FLOW_HOME", str(tmp_path))
    monkeypatch.setenv("MEMORY_INTEROP_LOCATION", location)
    monkeypatch.setenv("MEMORY_INTEROP_EMBEDDER", "none")
    before = get_memory_config()
    yield open_store(space=None, clock=None, embedder="none")
    reset_memory_manager()
    set_memory_config(before)


def configure(settings, mode="middleware", **backend):
    backend = settings.get("backend_config", {}) | backend
    set_memory_config(MemoryConfig(**settings | {"mode": mode, "backend_config": backend}))
    reset_memory_manager()
    return get_memory_manager()


def run(user, thread, text, *replies, tools=(), checkpointer=None, extensions=()):
    model = Model(messages=iter(replies or ["Noted."]))
    injection = DynamicContextMiddleware(app_config=SimpleNamespace(memory=get_memory_config()))
    middleware = [injection, MemoryMiddleware(), *extensions]
    agent = create_agent(model, tools, middleware=middleware, checkpointer=checkpointer)
    config = {"configurable": {"thread_id": thread, "user_id": user}}
    asyncio.run(agent.ainvoke({"messages": [HumanMessage(text)]}, config, context={"user_id": user}))
    return "\n".join(model.sent)


def test_the_middleware_recalls_for_each_message_and_stores_it_once(store):
    manager, config = configure(MANAGER, max_tokens=100), SimpleNamespace(**CONFIGS[0]["extensions"])
    ours = load_configured_extension_middlewares(SimpleNamespace(extensions=config))
    store.space("ann").add_messages([{"role": "user", "content": FACT}], session_id="old")
    for number in range(30):
        store.space("ann").remember(f"Ann has read volume {number}")
    question = "What is the locker code of Kestrel?"
    assert FACT not in run("ann", "plain", question)
    assert FACT in run("ann", "t", question, extensions=ours)
    assert FACT not in run("bob", "t", question, extensions=ours)
    assert manager.shutdown_flush(60)
    assert [memory.text for memory in store.space("ann").query({"context.session_id": "t"})] == [question, "Noted."]


def test_the_manager_shares_both_ways_and_keeps_users_apart(store):
    configure(MANAGER)
    CrewAIAdapter(store.space("ann")).remember(FACT)
    saver = LangGraphAdapter(store).checkpointer("user_id", expose=False)
    assert FACT in run("ann", "t", "I row on Sundays", checkpointer=saver)
    run("ann", "t", "And on Mondays", checkpointer=saver)
    stored = store.space("ann").query(kinds=["episodic"])
    assert [memory.text for memory in stored] == ["I row on Sundays", "Noted.", "And on Mondays", "Noted."]
    assert "I row on Sundays" in store.space("ann").prompt_block("When do I row?")
    assert "Sundays" in run("ann", "u", "Hello")
    assert not re.search("4417|Sundays", run("bob", "t", "Hello"))


def test_tool_mode(store):
    configure(MANAGER, "tool")
    CrewAIAdapter(store.space("ann")).remember(FACT)
    calls = [("memory_add", {"content": "Ann rows"}), ("memory_search", {"query": "locker code"})]
    calls += [("memory_delete", {"fact_id": "nothing"})]
    replies = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": name}]) for name, args in calls]
    sent = run("ann", "t", "Go", *replies, "Done.", tools=get_memory_tools())
    assert '"source": "crewai"' in sent
    assert "Fact not found: nothing" in sent
    assert store.space("ann").search("rows")[0].text == "Ann rows"


def test_a_failing_store_raises_deerflows_error(store):
    manager = configure(MANAGER)
    manager.close()
    with pytest.raises(MemoryManagerError):
        manager.get_context("ann")


@pytest.mark.parametrize("settings", [MANAGER, STORAGE], ids=["manager", "storage"])
def test_the_gateways_memory_routes(store, settings):
    configure(settings)
    theirs = CrewAIAdapter(store.space("default")).remember(FACT)
    app = FastAPI()
    app.include_router(memory_routes.router)
    client = TestClient(app)
    created = client.post("/api/memory/facts", json={"content": "Likes tea", "confidence": 0.9})
    own, shared = sorted(created.json()["facts"], key=lambda fact: fact["id"])
    assert (shared["content"], shared["source"]) == (FACT, "crewai")
    changed = client.patch(f"/api/memory/facts/{own['id']}", json={"content": "Likes coffee"}).json()["facts"][0]
    assert (changed["content"], changed["confidence"]) == ("Likes coffee", 0.9)
    exported = client.get("/api/memory/export").json()
    assert [fact["content"] for fact in client.delete("/api/memory").json()["facts"]] == [FACT]
    assert client.delete(f"/api/memory/facts/{own['id']}").status_code == 404
    assert [fact["content"] for fact in client.post("/api/memory/import", json=exported).json()["facts"]] == [
        "Likes coffee",
        FACT,
    ]
    assert len(client.delete(f"/api/memory/facts/{own['id']}").json()["facts"]) == 1
    assert client.post("/api/memory/reload").json()["lastUpdated"]
    assert store.space("default").get(id=theirs.id) == theirs


def test_deerflows_own_extraction_lands_in_the_store(store):
    labels = {"scope": "user", "authority": "descriptive"}
    fact = {"content": "Ann rows on Sundays", "category": "behavior", "confidence": 0.95, "durability": "durable"}
    work = {"summary": "Builds bridges", "shouldUpdate": True, **labels}
    update = {"user": {"workContext": work}, "history": {}, "newFacts": [fact | labels], "factsToRemove": []}
    manager = configure(STORAGE, host_llm=Model(messages=iter([json.dumps(update)])), token_counting="char")
    CrewAIAdapter(store.space("ann")).remember(FACT)
    assert FACT in run("ann", "t", "I build bridges, and I row on Sundays")
    assert manager.shutdown_flush(60)
    ours = store.space("ann").query({"source_framework": "deerflow"}, kinds=["semantic"])
    assert [memory.text for memory in ours] == ["Builds bridges", "Ann rows on Sundays"]
    assert [found["content"] for found in manager.search("code for the locker", user_id="ann")] == [FACT]


def test_a_runs_journal_goes_to_its_users_space(store):
    names = {"app": SimpleNamespace(state=SimpleNamespace())}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], names)
    events = names["app"].state.run_event_store
    assert isinstance(events, RunEventStore)

    async def journalled():
        token = set_current_user(SimpleNamespace(id="ann"))
        journal = RunJournal("r", "t", events)
        agent = create_agent(Model(messages=iter(["Hello."])), [])
        await agent.ainvoke({"messages": [HumanMessage("Hi")]}, {"callbacks": [journal]})
        await journal.flush()
        reset_current_user(token)
        return await DeerFlowAdapter(store).run_event_store().list_messages("t", user_id="ann")

    assert [event["content"]["content"] for event in asyncio.run(journalled())] == ["Hi", "Hello."]
    assert store.spaces() == ["ann"]
