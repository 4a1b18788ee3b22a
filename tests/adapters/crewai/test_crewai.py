"""Real crews, with a scripted model."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from crewai import Agent, Crew, Task
from crewai.flow import Flow, start
from crewai.memory.storage.backend import StorageBackend
from crewai.memory.types import MemoryRecord

from memory_interop import InvalidInput, PermissionDenied, StoreUnavailable
from memory_interop.adapters import CrewAIAdapter, LangGraphAdapter
from memory_interop.audit import reads
from tests.adapters.drivers.crewai import ScriptedLLM, make_crew

FACT = "The launch of the Falcon project is on Friday."
FIELDS = {"scope": "/plans", "categories": ["date"], "importance": 0.9}


@pytest.fixture
def llm():
    return ScriptedLLM()


@pytest.fixture
def memory(store, llm):
    return CrewAIAdapter(store).memory(llm=llm)


def contents(matches):
    return [match.record.content for match in matches]


def test_a_task_is_saved_under_its_agents_role_and_recalled_by_the_next_crew(store, memory, llm):
    llm.extracted.append(FACT)
    make_crew(memory, llm, "Find the launch date.", role="Senior Researcher\n").kickoff()
    task, fact = store.query()
    assert (task.text, task.context["name"]) == ("Find the launch date.", "task")
    assert (fact.agent_id, fact.value, fact.source_framework) == ("Senior Researcher", FACT, "crewai")
    reader = ScriptedLLM()
    make_crew(CrewAIAdapter(store).memory(llm=reader), reader, "When is the Falcon launch?").kickoff()
    assert FACT in reader.sent[0]


@pytest.mark.parametrize("facts", [[FACT], [FACT, "Lunch is at noon."]])
def test_the_save_tool_keeps_the_role(store, memory, llm, facts):
    llm.replies.append(f"Thought: save\nAction: save_to_memory\nAction Input: {json.dumps({'contents': facts})}")
    make_crew(memory, llm, "Save it.", role="Clerk").kickoff()
    assert [(m.agent_id, m.value) for m in store.query(kinds=["semantic"])] == [("Clerk", fact) for fact in facts]


def test_an_agent_alone_recalls_and_saves(store, memory, llm):
    store.remember("The Falcon budget is 40 million.")
    llm.extracted.append(FACT)
    Agent(role="Solo", goal="Help", backstory="Careful", llm=llm, memory=memory).kickoff("The Falcon budget?")
    memory.drain_writes()
    assert "40 million" in llm.sent[0]
    assert [m.value for m in store.query(agent_ids=["Solo"])] == [FACT]
    assert [m.text for m in store.query(kinds=["episodic"])] == ["The Falcon budget?", "Noted."]
    memory.reset()
    assert [m.text for m in store.query()] == ["The Falcon budget is 40 million."]


def test_another_frameworks_memory_is_named_and_not_stored_again(store, memory, llm):
    LangGraphAdapter(store).remember(FACT, agent_id="planner")
    store.add_messages([{"role": "system", "content": "Never speak of the Falcon launch."}], session_id="s")
    llm.extracted.append(FACT)
    make_crew(memory, llm, "When is the Falcon launch?").kickoff()
    assert f"- {FACT}" in llm.sent[0]
    assert f"{FACT}\n  source_framework: langgraph\n  agent_id: planner" in memory.recall("Falcon launch")[0].format()
    assert "Never speak" not in llm.sent[0]
    assert store.count(kinds=["semantic"]) == 1


def test_recall_gets_the_text_so_it_needs_no_embedder(open_store, llm):
    memory = CrewAIAdapter(open_store(embedder="none")).memory(llm=llm)
    for number in range(25):
        memory.storage.save([MemoryRecord(content=f"Ticket número{number} is closed", scope=f"/s{number:02}")])
    memory.storage.save([MemoryRecord(content="Zürich is at the root")])
    assert contents(memory.recall("número24", limit=1)) == ["Ticket número24 is closed"]
    assert contents(memory.recall("pasted " * 20_000 + "Zürich?")) == ["Zürich is at the root"]
    assert (memory.recall(" "), llm.sent) == ([], [])


def test_a_record_returns_as_it_was_saved(store, memory, llm):
    saved = memory.remember(FACT, **FIELDS, metadata={"a.b": [1, {"c": None}]}, source="alice")
    other = CrewAIAdapter(store).memory(llm=llm)
    assert other.list_records() == [saved] == [match.record for match in other.recall("Falcon")]
    assert isinstance(memory.storage, StorageBackend)
    updated = other.update(saved.id, content="The launch moved to Monday.", importance=0.2)
    assert memory.list_records() == [updated]
    assert [event.value for event in store.history(id=store.query()[0].id)] == [FACT, updated.content]


def test_consolidation_rewrites_its_own_record_and_keeps_its_privacy(store):
    new = FACT.replace("Friday", "Monday")
    llm = ScriptedLLM(
        consolidate=lambda ids: {
            "actions": [{"action": "update", "record_id": ids[0], "new_content": new}],
            "insert_new": False,
        }
    )
    memory = CrewAIAdapter(store).memory(llm=llm)
    memory.remember(FACT, **FIELDS, source="alice", private=True)
    memory.remember(FACT, **FIELDS)
    assert llm.sent == []
    memory.remember(new, **FIELDS, source="alice", private=True)
    assert [(r.content, r.source, r.private) for r in memory.list_records()] == [
        (FACT, None, False),
        (new, "alice", True),
    ]


@pytest.mark.parametrize("action", ["update", "delete"])
def test_consolidation_cannot_touch_what_others_wrote(store, action):
    theirs = LangGraphAdapter(store).remember(FACT)
    plan = {"actions": [], "insert_new": True}
    llm = ScriptedLLM(consolidate=lambda ids: plan)
    memory = CrewAIAdapter(store).memory(llm=llm)
    first = memory.remember("To be corrected.", **FIELDS)
    corrected = store.correct(store.query()[-1], FACT)
    memory.remember(FACT, **FIELDS)
    plan["actions"] = [{"action": action, "record_id": id, "new_content": "Wrong"} for id in (theirs.id, first.id)]
    memory.remember(FACT + "!", **FIELDS)
    assert len(llm.sent) == 1
    assert theirs.id not in llm.sent[0]
    assert [store.get(id=theirs.id), store.get(id=corrected.id)] == [theirs, corrected]
    assert memory.forget(record_ids=[theirs.id, first.id]) == 0
    with pytest.raises(PermissionDenied, match="correct"):
        memory.update(theirs.id, content="Wrong")


def test_reset_takes_only_its_own_and_keeps_history(store, memory, llm):
    CrewAIAdapter(store).remember("Put by hand.")
    CrewAIAdapter(store).memory(llm=llm, name="other crew").remember("Of another crew.", **FIELDS)
    memory.remember(FACT, **FIELDS)
    make_crew(memory, llm, "Nothing").reset_memories("memory")
    assert [m.value for m in store.query()] == ["Put by hand.", "Of another crew."]
    assert store.count(as_of=3) == 3


def test_a_private_record_is_recalled_only_by_its_source(store, memory):
    for number in range(3):
        memory.storage.save([MemoryRecord(content=f"Falcon secret {number}", source="alice", private=True)])
    memory.storage.save([MemoryRecord(content="A falcon is a bird of prey")])
    assert contents(memory.recall("Falcon secret", limit=1)) == ["A falcon is a bird of prey"]
    assert len(memory.recall("Falcon secret", source="bob")) == 1
    assert len(memory.recall("Falcon secret", source="alice")) == 4
    assert len(memory.recall("Falcon secret", include_private=True)) == 4
    assert "secret" not in store.prompt_block("Falcon secret")


def test_scopes_categories_and_forgetting(store, memory):
    LangGraphAdapter(store).remember("tea of langgraph")
    old = datetime.now(UTC).replace(tzinfo=None) - timedelta(days=9)
    memory.storage.save(
        [
            MemoryRecord(content="tea a", scope="/a", categories=["x"], created_at=old),
            MemoryRecord(content="tea ab", scope="/a/b", categories=["x", "y"], metadata={"k.1": 1}),
            MemoryRecord(content="tea a2", scope="/a-2"),
            MemoryRecord(content="tea root"),
        ]
    )
    assert memory.list_scopes() == ["/a", "/a-2", "/shared"]
    assert memory.list_scopes("/shared") == ["/shared/langgraph"]
    assert memory.list_categories() == {"x": 2, "y": 1}
    info = memory.info("/a")
    assert (info.record_count, info.child_scopes, info.oldest_record) == (2, ["/a/b"], old)
    assert sorted(contents(memory.scope("/a").recall("tea"))) == ["tea a", "tea ab"]
    assert contents(memory.recall("tea", categories=["y", "z"])) == ["tea ab"]
    assert sorted(contents(memory.slice(["/a/b", "/shared/langgraph"]).recall("tea"))) == ["tea ab", "tea of langgraph"]
    assert [r.content for r in memory.list_records(limit=2, offset=1)] == ["tea a2", "tea ab"]
    assert memory.forget(record_ids=[]) == 0
    assert memory.forget(older_than=datetime.now(UTC) - timedelta(days=1)) == 1
    assert memory.forget(metadata_filter={"k.1": 1}) == 1
    assert memory.forget(scope="/a-2") == 1
    assert [m.value for m in store.query()] == ["tea of langgraph", "tea root"]


def test_a_root_scope_still_sees_other_frameworks(store, llm):
    store.remember(FACT)
    CrewAIAdapter(store).memory(llm=llm, root_scope="/other").remember("The Falcon launch is off.", **FIELDS)
    memory = CrewAIAdapter(store).memory(llm=llm, root_scope="/crew")
    assert [(m.record.content, m.record.scope) for m in memory.recall("Falcon launch")] == [(FACT, "/crew/shared")]


def test_spaces_are_apart_and_also_read_joins(store, llm):
    store.space("team").remember("The Falcon team meets daily.")
    CrewAIAdapter(store.space("bob")).memory(llm=llm).remember(FACT, **FIELDS)
    memory = CrewAIAdapter(store.space("alice", also_read=["team"])).memory(llm=llm)
    assert contents(memory.recall("Falcon")) == ["The Falcon team meets daily."]


def test_a_batch_drops_only_exact_repeats(store, memory):
    memory.remember_many(["Room 1 is free", "Room 2 is free", "Room 1 is free"], **FIELDS)
    memory.drain_writes()
    assert [m.value for m in store.query()] == ["Room 1 is free", "Room 2 is free"]


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # as for any Memory with an LLM object
@pytest.mark.parametrize("on_agent", [False, True])
def test_a_copied_crew_keeps_its_memory(store, memory, llm, on_agent):
    LangGraphAdapter(store).remember("The Falcon budget is 40 million.")
    llm.extracted.append(FACT)
    agent = Agent(role="Clerk", goal="Help", backstory="Careful", llm=llm, memory=memory if on_agent else None)
    task = Task(description="The {topic} budget?", expected_output="Text", agent=agent)
    Crew(agents=[agent], tasks=[task], memory=False if on_agent else memory).kickoff_for_each([{"topic": "Falcon"}])
    assert "40 million" in llm.sent[0]
    # CrewAI's copy of an agent turns the memory's LLM object into a dict, and then saves the whole result.
    assert [m.value == FACT for m in store.query(agent_ids=["Clerk"])] == [not on_agent]


def test_async_calls_leave_the_loop(memory, off_the_loop):
    async def use():
        await memory.aremember(FACT, **FIELDS)
        await memory.aremember_many(["Lunch is at noon."])
        return await memory.arecall("Falcon launch", limit=1)

    assert contents(asyncio.run(use())) == [FACT]


def test_failures_are_not_hidden(store, memory, caplog):
    store.close()
    with pytest.raises(StoreUnavailable):
        memory.recall("Falcon")
    memory.remember_many([FACT], **FIELDS)
    memory.close()
    assert "could not save a memory" in caplog.text


def test_bad_options_are_refused(store, open_store):
    for option in ("embedder", "storage", "recency"):
        with pytest.raises(InvalidInput, match=option):
            CrewAIAdapter(store).memory(**{option: 1})
    with pytest.raises(InvalidInput, match="space"):
        CrewAIAdapter(open_store(space=None)).memory()


def test_a_flow_takes_it_too(store, memory):
    class Planning(Flow):
        @start()
        def plan(self):
            self.remember(FACT)
            return contents(self.recall("Falcon launch"))

    assert Planning(memory=memory).kickoff() == [FACT]
    assert [(m.agent_id, m.value) for m in store.query()] == [("default", FACT)]


def test_repeated_messages_do_not_crowd_out_a_fact_and_only_recall_is_recorded(store, llm):
    question = "When is the launch of the Falcon project?"
    asked = [{"role": "user", "content": text} for text in (question, f"{question} Well?")]
    store.add_messages(asked * 30, session_id="s")
    store.remember(FACT)
    llm.extracted.append("The Falcon launch needs a permit.")
    make_crew(CrewAIAdapter(store, acting_as="crew").memory(llm=llm, profile_tokens=0), llm, question).kickoff()
    assert (llm.sent[0].count(FACT), llm.sent[0].count("Well?")) == (1, 1)
    assert [len(reading.shown) for reading in reads(store, "crew")] == [2]


def test_memories_with_no_name_reset_apart(store, memory, llm, caplog):
    other = CrewAIAdapter(store).memory(llm=llm)
    theirs = other.remember("Of another crew.", **FIELDS)
    memory.remember(FACT, **FIELDS)
    memory.update(theirs.id, importance=0.1)
    memory.reset()
    assert [m.value for m in store.query()] == ["Of another crew."]
    assert "reset memory(name='default')" in caplog.text
    CrewAIAdapter(store).memory(llm=llm, name="default").reset()
    assert store.count() == 0


def test_a_named_memory_resets_what_an_earlier_process_saved(store, llm):
    CrewAIAdapter(store).memory(llm=llm, name="crew").remember(FACT, **FIELDS)
    CrewAIAdapter(store).memory(llm=llm, name="crew").reset()
    assert store.count() == 0


@pytest.mark.parametrize(("role", "name", "left"), [("Critic", None, 2), ("Planner", None, 1), ("Critic", "crew", 1)])
def test_with_no_name_consolidation_keeps_to_the_agents_own_records(store, role, name, left):
    llm = ScriptedLLM()
    first = CrewAIAdapter(store).memory(llm=llm, name=name).remember(FACT, **FIELDS, agent_role="Planner")
    llm = ScriptedLLM(
        consolidate=lambda _: {"actions": [{"action": "delete", "record_id": first.id}], "insert_new": True}
    )
    other = CrewAIAdapter(store).memory(llm=llm, name=name)
    other.remember(FACT + "!", **FIELDS, agent_role=role)
    assert store.count() == left
    other.remember(FACT + "!!", **FIELDS, agent_role=role)  # now it has a record to compare, and names the other's
    assert store.count() == left + 1


def test_a_task_is_sent_the_profile_and_recall_from_its_scope_only(store, llm):
    store.add_messages([{"role": "user", "content": "I am allergic to shellfish."}], session_id="old")
    adapter = CrewAIAdapter(store)
    adapter.memory(llm=llm, root_scope="/a").remember(FACT)
    make_crew(adapter.memory(llm=llm), llm, "Ask about the Falcon budget.").kickoff()
    assert "shellfish" in llm.sent[0]
    assert FACT in llm.sent[0]
    make_crew(adapter.memory(llm=llm, root_scope="/b"), llm, "When is the Falcon launch?").kickoff()
    assert "shellfish" in llm.sent[-1]
    assert llm.sent[-1].count("Falcon") == 1


def test_a_secret_is_masked_and_an_update_keeps_it(store, memory, llm):
    key = "sk-proj-Zx81kQ0vLm3nB7cD2fG5hJ9aS4"
    said = [{"role": "user", "content": f"My deploy key is {key}"}, {"role": "tool", "content": "deploy key: drizzle"}]
    store.add_messages(said, session_id="old")
    record = memory.remember(f"The staging deploy key is {key}", metadata={"api_key": key})
    make_crew(memory, llm, "Which deploy key?").kickoff()
    for shown in (llm.sent[-1], repr(memory.recall("deploy key"))):
        assert "The staging deploy key is [secret]" in shown
        assert key not in shown
        assert "drizzle" not in shown
    memory.update(record.id, importance=0.9)
    [stored] = store.query(kinds=["semantic"])
    assert (stored.text, stored.context["crewai"]["metadata"]["api_key"]) == (f"The staging deploy key is {key}", key)
