import asyncio

import pytest
from google.adk.cli.fast_api import get_fast_api_app
from google.adk.events import Event
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.tools import load_memory
from google.genai import types
from starlette.testclient import TestClient

from memory_interop import InvalidInput
from memory_interop.adapters import ADKAdapter, AutoGenAdapter
from memory_interop.adapters.adk import MemoryServiceFromUri
from memory_interop.audit import reads
from tests.adapters.drivers.adk import Scripted, runner_of, say

FACT = "The dog is called Biscuit"
ALICE = {"app_name": "app", "user_id": "alice"}


@pytest.fixture
def clock():
    """ADK stamps its events with the real time."""


@pytest.fixture
def service(store):
    return ADKAdapter(store).memory_service()


def content(text, *parts):
    return types.Content(role="user", parts=[types.Part(text=text), *parts])


async def found(service, query="dog", **who):
    return (await service.search_memory(**ALICE | who, query=query)).memories


async def test_each_turn_is_stored_once_and_recalled_text_is_not(store, service):
    store.space("alice").remember(FACT)
    model = Scripted(calls=[("load_memory", {"query": "dog"})])
    runner = runner_of(service, model, tools=[load_memory], after_agent_callback=ADKAdapter.save_turn)
    for text in ("Which dog?", "Which dog?"):
        await say(runner, "alice", text, "s")
    assert FACT in model.sent
    await service.add_session_to_memory(await runner.session_service.get_session(**ALICE, session_id="s"))
    messages = store.space("alice").query(kinds=["episodic"])
    assert [memory.value for memory in messages] == ["Which dog?", "", "", "Noted.", "Which dog?", "Noted."]
    assert FACT not in repr(messages)


@pytest.mark.usefixtures("off_the_loop")
async def test_an_event_returns_as_it_was_and_stays_deleted(service):
    said = content(FACT, types.Part.from_bytes(data=b"\xff\xfe", mime_type="image/png"))
    thinking = Event(author="helper", content=types.Content(parts=[types.Part(text="dog", thought=True)]))
    events = [Event(author="user", content=said), thinking, Event(author="a", content=content("dog"), partial=True)]
    await service.add_events_to_memory(**ALICE, events=events, custom_metadata={"a": 1})
    (entry,) = await found(service)
    assert (entry.content, entry.id, entry.author, entry.custom_metadata) == (said, events[0].id, "user", {"a": 1})
    await service.delete_memory(**ALICE)
    await service.delete_memory(app_name="app", user_id="bob", memory_id=entry.id)
    assert await found(service) == [entry]
    await service.delete_memory(**ALICE, memory_id=entry.id)
    await service.add_events_to_memory(**ALICE, events=events)
    assert await found(service) == []


async def test_entries_return_as_they_were(store, service):
    entry = MemoryEntry(content=content(FACT), id="mine", author="vet", timestamp="May", custom_metadata={"a": None})
    for _ in range(2):
        await service.add_memory(**ALICE, memories=[entry, MemoryEntry(content=content("The cat sleeps"))])
    assert store.space("alice").head() == 2
    assert (await found(service, "Biscuit dog"))[0] == entry
    for id in ("mine", (await found(service, "cat sleeps"))[0].id):
        await service.delete_memory(**ALICE, memory_id=id)
    with pytest.raises(InvalidInput, match="no text"):
        await service.add_memory(**ALICE, memories=[entry, MemoryEntry(content=content(""))])
    assert store.space("alice").count() == 0


async def test_another_frameworks_memory_names_its_source(store, service):
    memory = AutoGenAdapter(store.space("alice")).remember(FACT, agent_id="vet")
    (entry,) = await found(service)
    assert (entry.id, entry.author, entry.content) == (memory.id, "vet (via autogen)", content(FACT))


@pytest.mark.parametrize("whole_session", [True, False])
async def test_a_rewound_turn_is_forgotten(store, service, whole_session):
    runner = runner_of(service, after_agent_callback=ADKAdapter.save_turn)
    turns = [(await say(runner, "alice", text, "s"))[0].invocation_id for text in ("one", "two", "three")]
    await runner.rewind_async(user_id="alice", session_id="s", rewind_before_invocation_id=turns[1])
    if not whole_session:
        session = await runner.session_service.get_session(**ALICE, session_id="s")
        await service.add_events_to_memory(**ALICE, session_id="s", events=session.events[-1:])
        assert store.space("alice").count() == 2
    await say(runner, "alice", "four", "s")
    assert [memory.value for memory in store.space("alice").query()] == ["one", "Noted.", "four", "Noted."]


async def test_users_of_one_agent_are_never_mixed(store, service):
    users = ["alice", "bob@x.org", "carol"]
    model = Scripted()
    runner = runner_of(service, model, tools=ADKAdapter(store).tools(), after_agent_callback=ADKAdapter.save_turn)
    await asyncio.gather(*(say(runner, user, f"I am {user}", "s") for user in users))
    for user in users:
        model.calls.append(("remember", {"text": f"The dog of {user}"}))
        await say(runner, user, "Note it.")
        assert [entry.content.parts[0].text for entry in await found(service, user_id=user)] == [f"The dog of {user}"]
        assert [m.value for m in store.space(user).query({"text": {"$contains": "I am"}})] == [f"I am {user}"]
    with pytest.raises(InvalidInput, match="user_id"):
        await found(service, user_id="")


async def test_a_template_keeps_apps_apart(store):
    store.space("team").remember("The dog policy")
    service = ADKAdapter(store.space("default", also_read=["team"])).memory_service(space="{app_name}/{user_id}")
    await service.add_memory(**ALICE, memories=[MemoryEntry(content=content(FACT))])
    assert store.spaces() == ["app/alice", "team"]
    assert [len(await found(service, app_name=app)) for app in ("app", "other")] == [2, 1]


def test_the_server_of_adk_web_loads_it_by_uri(store, location, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMORY_INTEROP_EMBEDDER", "none")
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/services.yaml").write_text(
        "services:\n- scheme: memory-interop\n  type: memory\n  class: memory_interop.adapters.adk.MemoryServiceFromUri"
    )
    uri = f"memory-interop://{location}?space={{app_name}}/{{user_id}}"
    app = get_fast_api_app(
        agents_dir=str(tmp_path / "agents"), memory_service_uri=uri, session_service_uri="memory://", web=False
    )
    event = Event(author="user", content=content(FACT)).model_dump(mode="json", by_alias=True, exclude_none=True)
    with TestClient(app, base_url="http://127.0.0.1") as client:
        session = client.post("/apps/app/users/alice/sessions", json={"events": [event]}).raise_for_status().json()
        client.patch("/apps/app/users/alice/memory", json={"session_id": session["id"]}).raise_for_status()
    assert [memory.value for memory in store.space("app/alice").query()] == [FACT]
    with pytest.raises(InvalidInput, match="Unknown option 'spaces'"):
        MemoryServiceFromUri("memory-interop://?spaces=x")


async def test_tool_calls_and_results_are_stored_and_not_recalled(store, service):
    def weather(city: str) -> dict:
        """Gives the weather."""
        return {"sky": "drizzle"}

    model = Scripted(calls=[("weather", {"city": "Oslo"})])
    runner = runner_of(service, model, tools=[weather], after_agent_callback=ADKAdapter.save_turn)
    await say(runner, "alice", "Go.")
    assert "drizzle" in store.space("alice").search("weather sky drizzle")[0].text
    assert "drizzle" not in repr(await found(service, "weather sky drizzle"))
    assert [m.context["role"] for m in store.space("alice").query()] == ["user", "tool", "tool", "assistant"]


async def test_bare_media_is_kept_and_credentials_are_not(store, service):
    parts = [
        types.Part.from_bytes(data=b"\xff", mime_type="image/png"),
        types.Part.from_function_response(name="adk_request_credential", response={"token": "hush"}),
        types.Part(text=""),
    ]
    events = [Event(author="user", content=types.Content(role="user", parts=[part])) for part in parts]
    await service.add_events_to_memory(**ALICE, events=events)
    (memory,) = store.space("alice").query()
    assert "image/png" in repr(memory.context["native"])


async def test_saving_and_deleting_record_no_read(store):
    service = ADKAdapter(store, acting_as="vet").memory_service()
    for _ in range(2):
        await service.add_memory(**ALICE, memories=[MemoryEntry(content=content(FACT), id="mine")])
    await service.delete_memory(**ALICE, memory_id="mine")
    assert list(reads(store.space("alice"), "vet")) == []


async def test_an_odd_result_or_a_huge_file_does_not_stop_the_save(store, service):
    odd = types.Part.from_function_response(name="f", response={"mean": float("nan"), "file": object()})
    huge = content("A film", types.Part.from_bytes(data=bytes(13 * 2**20), mime_type="video/mp4"))
    said = [types.Content(role="user", parts=[odd]), huge, content(FACT)]
    await service.add_events_to_memory(**ALICE, events=[Event(author="user", content=each) for each in said])
    assert [memory.text for memory in store.space("alice").query(kinds=["episodic"])][1:] == ["A film", FACT]
    film = next(each for each in await found(service, "A film") if each.content.parts[0].text == "A film")
    assert film.content == huge


async def test_an_erased_memory_leaves_no_copy_in_a_search_result(store, service):
    alice, model = store.space("alice"), Scripted(calls=[("search_memory", {"query": "dog"})])
    fact = alice.remember(f'{FACT}, or "Bé"')
    runner = runner_of(service, model, tools=ADKAdapter(store).tools(), after_agent_callback=ADKAdapter.save_turn)
    await say(runner, "alice", "Which one?")
    assert FACT in model.sent
    alice.erase(id=fact.id)
    assert (alice.count(), FACT in repr(list(alice.replay()))) == (4, False)
