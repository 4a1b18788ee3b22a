"""What every framework's automatic form sends a model and stores. CrewAI's is in crewai/."""

import re

import pytest

from memory_interop.adapters.common.discovery import _BUILT_IN
from memory_interop.audit import reads
from tests.adapters.drivers import converse

FRAMEWORKS = sorted(_BUILT_IN.keys() - {"crewai"})

ALLERGY = "I am allergic to shellfish."
TIP = "The restaurant Cervejaria is closed on Mondays."
FIRST, SECOND = "Which restaurant is closed?", "Tell me more of the restaurant Cervejaria."
SEARCH = ("search_memory", {"query": "zebra"})
KEY = "sk-proj-Zx81kQ0vLm3nB7cD2fG5hJ9aS4"
BLOCK = re.compile(r"<recalled_memories>.*?</recalled_memories>", re.DOTALL)


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture
def store(open_store):
    store = open_store(space=None, clock=None)  # ADK dates its events by the real one
    said = [{"role": "user", "content": ALLERGY}, {"role": "user", "content": TIP}]
    store.space("ann").add_messages(said, session_id="old")
    return store


def spoken(store):
    said = {"context.role": {"$in": ["user", "assistant"]}, "text": {"$ne": ""}, "context.session_id": {"$ne": "old"}}
    return store.space("ann").query(said)


def remember(framework, text):
    return ("write_memory", {"content": text}) if framework == "pydantic_ai" else ("remember", {"text": text})


def test_the_profile_comes_first_and_recall_with_the_last_message(framework, store, off_the_loop):
    first, *steps = converse(framework, store, "ann", FIRST, (SECOND, SEARCH))
    profile = BLOCK.findall(first)[0]
    assert ALLERGY in profile
    assert len(steps) == 2
    for sent in steps:
        same, recalled = BLOCK.findall(sent)
        assert same == profile
        assert sent.index(profile) < sent.index(FIRST) < sent.index("Noted.") < sent.rindex(recalled)
        assert TIP in recalled
        assert (sent.count(FIRST), sent.count(SECOND)) == (1, 1)


def test_a_conversation_is_stored_once_and_without_what_was_recalled(framework, store):
    converse(framework, store, "ann", FIRST, ("Yes", SEARCH), "Yes")
    assert [memory.text for memory in spoken(store)] == [FIRST, "Noted.", "Yes", "Noted.", "Yes", "Noted."]
    assert len({memory.context["session_id"] for memory in spoken(store)}) == 1
    assert "recalled_memories" not in repr([(each.value, each.context) for each in store.space("ann").query()])


def test_a_first_turn_that_is_said_again_is_stored_again(framework, store):
    converse(framework, store, "ann", "Yes", "Yes", "Yes")
    assert [memory.text for memory in spoken(store)] == ["Yes", "Noted."] * 3


def test_it_recalls_once_for_each_message_with_the_history(framework, store, monkeypatch):
    asked, ask = [], store.engine.prompt_block

    def spy(scope, request):
        assert scope.space == "ann"
        asked.append((request.query, [turn.content for turn in request.history or ()], request.exclude_session))
        return ask(scope, request)

    monkeypatch.setattr(store.engine, "prompt_block", spy)
    converse(framework, store, "ann", FIRST, (SECOND, SEARCH, SEARCH))
    session_id = spoken(store)[0].context["session_id"]
    first, second = (each for each in asked if each[0] in (FIRST, SECOND))
    assert first == (FIRST, [], session_id)
    assert (second[0], second[1][0].removeprefix("Your task: "), second[1][1:]) == (SECOND, FIRST, ["Noted."])
    assert second[2] == session_id


def test_reads_are_recorded_with_the_conversation_as_the_run(framework, store):
    converse(framework, store, "ann", FIRST)
    session_id = spoken(store)[0].context["session_id"]
    recorded = {(reading.verb, reading.run_id) for reading in reads(store.space("ann"))}
    assert {("profile", session_id), ("prompt_block", session_id)} <= recorded


def test_the_tools_follow_the_user(framework, store):
    converse(framework, store, "ann", ("Keep this", remember(framework, "Ann takes sertraline daily")))
    search = ("search_memory", {"query": "takes sertraline daily"})
    assert "Ann takes" in converse(framework, store, "ann", ("Go on", search))[-1]
    assert not re.search("Ann takes|shellfish", converse(framework, store, "bob", ("What do I take?", search))[-1])
    assert store.spaces() == ["ann", "bob"]


def test_a_saved_fact_names_its_session_and_leaves_the_profile_as_it_was(framework, store):
    sent = converse(framework, store, "ann", ("I row on Sundays", remember(framework, "Ann rows on Sundays")), FIRST)
    assert len({BLOCK.findall(each)[0] for each in sent}) == 1
    if framework != "pydantic_ai":  # its notes are files
        [fact] = store.space("ann").query(kinds=["semantic"])
        assert fact.context["session_id"] == spoken(store)[0].context["session_id"]


# Pydantic AI's tools change only its own files.
@pytest.mark.parametrize("framework", [name for name in FRAMEWORKS if name != "pydantic_ai"])
def test_what_is_forgotten_in_a_turn_leaves_that_turns_notes(framework, store):
    fact = store.space("ann").remember("Ann lives on Rua Augusta")
    before, after = converse(
        framework, store, "ann", ("Where does Ann live?", ("forget_memory", {"memory_id": fact.id}))
    )
    assert "Augusta" in "".join(BLOCK.findall(before))
    if framework != "agent_framework":  # which asks its providers once for a whole run
        assert "Augusta" not in "".join(BLOCK.findall(after))


def test_no_secret_or_tool_output_of_another_conversation_is_sent(framework, store):
    output = {"role": "tool", "content": "The deploy key is rotated by drizzle", "tool_call_id": "1"}
    store.space("ann").add_messages([output], session_id="old", mode="append")
    assert KEY in converse(framework, store, "ann", f"My deploy key is {KEY}")[0]
    sent = converse(framework, store, "ann", ("What is my deploy key?", ("search_memory", {"query": "deploy key"})))[-1]
    assert "My deploy key is [secret]" in sent
    assert KEY not in sent
    assert "drizzle" not in sent
