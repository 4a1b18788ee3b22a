"""What is forgotten or erased reaches no model, and the conversation goes on."""

import random
import re
from base64 import b64decode

import apsw
import pytest
from langmem import create_manage_memory_tool, create_search_memory_tool

from memory_interop import StoreUnavailable
from memory_interop.adapters import OpenAIAgentsAdapter
from memory_interop.audit import reads, trace
from tests.adapters.histories import TURNS, langgraph, openai_agents
from tests.adapters.tools import memory_tools
from tests.release import history
from tests.release.freeze import TOLD, thaw

SEARCH = "search_memory", {"query": "locker code"}

each_framework = pytest.mark.parametrize("turn", TURNS.values(), ids=TURNS)


def stored(store):
    """All that the log holds, with checkpoints' values decoded."""
    text = repr([(event.key, event.value, event.text, event.context) for event in store.replay()])
    return text + repr([b64decode(packed) for packed in re.findall(r"'msgpack', '([^']*)'", text)] + list(reads(store)))


def fact_with(store, word):
    return next(memory for memory in store.query(kinds=["semantic"]) if word in memory.text)


@pytest.mark.parametrize("seed", range(2))
@each_framework
async def test_a_complete_erasure_leaves_the_text_in_no_model_input(store, turn, seed):
    chance, live, erased, found = random.Random(f"{turn.__name__} {seed}"), [], [], 0
    for step in range(10):
        said, saved = f"said{step}x", f"saved{step}x"
        text = chance.choice(["The locker code is {}", 'Zoë\'s "locker code":\n\t{} \\ \N{KEY}']).format
        facts = store.query(kinds=["semantic"])
        calls = [SEARCH] * chance.randrange(2)
        if facts and chance.random() < 0.3:
            calls.append(("correct_memory", {"memory_id": chance.choice(facts).id, "text": text(saved)}))
        else:
            calls.append(("remember", {"text": text(saved)}))
        sent = await turn(store, chance.choice("ab"), text(said), *calls)
        assert not [word for word in erased if word in sent]
        found += sum(word in sent for word in live)
        live += [said, saved]
        if chance.random() < 0.6:
            word = live.pop(chance.randrange(len(live)))
            ids = {e.id for e in store.replay() if e.kind in ("semantic", "episodic") and word in e.text}
            assert store.erase_where(ids=ids or ["none"]).complete
            erased.append(word)
    assert erased
    assert found
    last = [await turn(store, session, "Hello again", SEARCH) for session in "ab"]
    assert not [word for word in erased if word in "".join(last) + stored(store)]
    assert all("Hello again" in sent and "Noted." in sent for sent in last)


@each_framework
async def test_a_history_shows_what_was_saved_until_it_is_erased(store, turn):
    await turn(store, "s", "Keep this", ("remember", {"text": "The locker code is 4417"}))
    await turn(store, "s", "Thanks")
    [prompt] = store.query({"context.role": "user"}, kinds=["episodic"], limit=1)
    fact = fact_with(store, "4417")
    assert ([source.id for source in fact.derived_from], fact.context["session_id"]) == ([prompt.id], "s")
    assert "The locker code is 4417" in await turn(store, "s", "Thanks again")
    assert store.erase(id=fact.id).complete
    sent = await turn(store, "s", "And now?")
    assert ("code is 4417" in sent, "[erased]" in sent, "Keep this" in sent) == (False, True, True)


@each_framework
async def test_forgetting_a_fact_takes_its_turn_out_of_recall(store, turn):
    await turn(store, "1", "I like tea")
    await turn(store, "1", "My locker code is 4417x", ("remember", {"text": "Ann's locker code is 4417x"}))
    await turn(store, "1", "I like cake")
    answer = await turn(store, "2", "Forget that", ("forget_memory", {"memory_id": fact_with(store, "4417x").id}))
    assert "Forgotten, with 2 messages" in answer
    assert "4417x" not in await turn(store, "3", "What is my locker code?", SEARCH)
    sent = await turn(store, "1", "Hello")
    assert ("I like tea" in sent, "I like cake" in sent) == (True, True)


@pytest.mark.parametrize("name", ["openai_agents", "autogen", "beeai", "llamaindex", "agent_framework", "strands"])
@pytest.mark.parametrize("half", ["assistant", "tool"])
async def test_half_of_a_tool_call_is_never_sent(store, name, half):
    await TURNS[name](store, "s", "Look it up", SEARCH)
    call, result = [m for m in store.query(kinds=["episodic"]) if m.context["role"] != "user"][:2]
    store.erase(id=(call if half == "assistant" else result).id)
    sent = await TURNS[name](store, "s", "Hello")
    assert ("Look it up" in sent, "locker code" in sent, "Nothing was found" in sent) == (True, False, False)


async def test_a_resent_history_does_not_bring_back_what_was_saved(store):
    await openai_agents(store, "s", "Keep this", ("remember", {"text": "The locker code is 4417x"}))
    items = await OpenAIAgentsAdapter(store).session("s").get_items()
    store.erase(id=fact_with(store, "4417x").id)
    await OpenAIAgentsAdapter(store).session("s").add_items([*items, {"role": "user", "content": "More"}])
    assert "4417x" not in stored(store)
    assert len(await OpenAIAgentsAdapter(store).session("s").get_items()) == len(items) + 1


async def test_langmems_tools_leave_no_copy(store):
    tools = [create_manage_memory_tool(("memories",)), create_search_memory_tool(("memories",))]
    team = store.space("team").remember("The team's locker code is 9001x")
    ann = store.space("ann", also_read=["team"])
    await langgraph(ann, "t", "Keep it", ("manage_memory", {"content": "My locker code is 4417x"}), SEARCH, tools=tools)
    before = await langgraph(ann, "t", "Thanks", tools=tools)
    assert (before.count("4417x"), before.count("9001x")) == (2, 1)
    assert store.space("team").erase(id=team.id).complete
    assert "9001x" not in await langgraph(ann, "t", "Again", tools=tools) + stored(ann)
    assert ann.erase(id=fact_with(ann, "4417x").id).complete
    assert "4417x" not in await langgraph(ann, "t", "Once more", tools=tools) + stored(ann)


async def test_correcting_a_message_leaves_the_transcript(store):
    await openai_agents(store, "jan", "I live in Berlin and have a shellfish allergy.")
    [said] = store.query({"context.role": "user"})
    await openai_agents(store, "may", "Moved", ("correct_memory", {"memory_id": said.id, "text": "Ann is in Lisbon."}))
    assert store.get(id=said.id) == said
    fact = fact_with(store, "Lisbon")
    assert (fact.context["supersedes"], store.get(id=fact.derived_from[0].id).text) == (said.id, "Moved")
    assert f"replaces {said.id}] Ann is in Lisbon." in memory_tools(store)[1]("live in Berlin shellfish allergy")


def test_a_search_shows_no_secret_and_no_tools_output(store):
    key = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xY1zA2"
    said = [
        {"role": "user", "content": f"The locker token is {key}"},
        {"role": "tool", "content": "locker token: sudo"},
    ]
    store.add_messages(said, session_id="s")
    _, search, correct, _ = memory_tools(store)
    assert [word in search("locker token") for word in ("The locker token is", key, "sudo")] == [True, False, False]
    fact = store.remember(f"The deploy token is {key}")
    assert correct(fact.id, "The release token is [secret]").startswith("Failed")
    assert store.get(id=fact.id) == fact


@each_framework
async def test_trace_says_why_it_said_that(store, turn):
    fact = store.remember("The locker code is 4417", agent_id="researcher")
    await turn(store, "other", "Hello")
    await turn(store, "s", "Which locker code?", SEARCH)
    elsewhere, answer = store.query({"text": "Noted."}, kinds=["episodic"])
    assert fact.id in [step.event.id for step in trace(store, answer).sources]
    assert fact.id not in [step.event.id for step in trace(store, elsewhere).sources]
    assert {reading.query for reading in reads(store)} == {None}


def test_recording_can_be_turned_off_and_a_read_only_store_reads(store, open_store, monkeypatch, caplog):
    store.remember("The locker code is 4417")
    assert OpenAIAgentsAdapter(store, record_reads=False).search("locker")
    assert not list(reads(store))
    store.close()
    connection = apsw.Connection  # file modes do not bind root, who runs the tests in a container
    monkeypatch.setattr(apsw, "Connection", lambda path, flags: connection(path, apsw.SQLITE_OPEN_READONLY))
    adapter = OpenAIAgentsAdapter(open_store())
    assert "4417" in memory_tools(adapter)[1]("locker code")
    assert "not being recorded" in caplog.text
    with pytest.raises(StoreUnavailable):
        adapter.remember("It is read-only")


async def test_the_receipt_names_a_thread_of_format_1(tmp_path):
    (file := tmp_path / "memory.db").write_bytes(thaw("1", "frameworks.db"))
    with history.opened(file, later=1000) as (store, _):
        space = store.space("langgraph")
        said = space.query({"text": TOLD}, kinds=["episodic"])[0]
        session = said.context["session_id"]
        assert TOLD in await langgraph(space, session, "Hello again")
        assert space.erase_where({"text": "Hello again"}).complete
        assert f"erase_where(session_id={session!r})" in space.erase(id=said.id).pending[0]
