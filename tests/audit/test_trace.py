import json
import subprocess
import sys
from pathlib import Path

import pytest

from memory_interop import InvalidInput, MemoryStore, NotFound
from memory_interop.audit import forget_reads, knew, reads, revert, trace
from memory_interop.transfer import backup_store, copy_store, restore_store, verify_store


def steps(found):
    return [(step.event.key, step.link, step.depth, step.declared) for step in found]


def test_knew_has_the_versions_shown_by_then(store, clock):
    store.put("a", "k", "launch on Monday")
    store.acting_as("b", "one").search("launch")
    early = clock.advance(10)
    clock.advance(10)
    store.put("a", "k", "launch on Friday")
    store.put("a", "unseen", "nothing")
    store.acting_as("b", "two").get("a", "k")
    store.acting_as("b", "two").get("a", "k", as_of=1)
    store.delete("a", "k")
    assert [(m.value, len(m.sightings)) for m in knew(store, "b")] == [("launch on Monday", 2), ("launch on Friday", 1)]
    assert [m.version for m in knew(store, "b", as_of=2)] == [m.version for m in knew(store, "b", as_of=early)] == [1]
    assert [m.version for m in knew(store, "b", run_id="two")] == [2, 1]
    assert knew(store, "b", as_of=0) == knew(store, "nobody") == []
    assert json.loads(json.dumps(knew(store, "b")[0].to_dict()))["sightings"][0]["query"] == "launch"
    with pytest.raises(InvalidInput, match="past the head"):
        knew(store, "b", as_of=99)
    assert (forget_reads(store, before=early), forget_reads(store), list(reads(store))) == (1, 2, [])


def test_knew_pages_through_many_reads(store):
    store.put_many({"agent_id": "a", "key": str(n), "value": n} for n in range(300))
    view = store.acting_as("b")
    for n in range(300):
        view.get("a", str(n))
    assert [memory.value for memory in knew(store, "b")] == list(range(300))


def test_trace_tells_derivation_from_exposure_in_both_directions(store):
    wrong = store.put("a", "wrong", "x")
    b, c = store.acting_as("b", "run"), store.acting_as("c", "run")
    b.put("b", "before", "written before it was shown")
    b.get("a", "wrong")
    declared = b.put("b", "declared", "y", derived_from=wrong)
    exposed = b.put("b", "exposed", "z")
    store.acting_as("b", "another run").put("b", "elsewhere", 1)
    c.put("c", "unexposed", 1)
    store.put("d", "chain", 1, derived_from=[exposed, declared])
    store.put("d", "loose", 1, derived_from=exposed)
    c.get("b", "exposed")
    c.delete("b", "before")
    last = c.put("c", "last", 1)
    found = trace(store, wrong)
    assert steps(found.affected) == [
        ("declared", "derived", 1, True),
        ("exposed", "exposed", 1, False),
        ("chain", "derived", 2, True),
        ("loose", "derived", 2, False),
        ("before", "exposed", 2, False),
        ("last", "exposed", 2, False),
    ]
    assert [(e.agent_id, e.version.id) for e in found.shown_to] == [("b", wrong.id), ("c", exposed.id)]
    assert (found.agents, found.sources) == (("a", "b", "c", "d"), ())
    assert steps(trace(store, last).sources) == [("exposed", "exposed", 1, False), ("wrong", "exposed", 2, False)]
    assert ("wrong", "derived", 2, True) in steps(trace(store, store.get("d", "chain")).sources)
    assert json.loads(json.dumps(found.to_dict()))["affected"][0]["via"] == {"id": wrong.id, "version": 1}


def test_a_version_is_traced_alone_and_an_id_whole(store):
    first = store.put("a", "k", "right")
    store.acting_as("early").get("a", "k")
    second = store.put("a", "k", "wrong")
    store.acting_as("late").get("a", "k")
    assert trace(store, second).agents == trace(store, first.id, version=2).agents == ("a", "late")
    assert trace(store, first.id).agents == ("a", "early", "late")
    with pytest.raises(NotFound, match="version 3"):
        trace(store, first.id, version=3)
    store.erase("a", "k")
    with pytest.raises(NotFound, match="erased"):
        trace(store, first)


def test_a_shared_fact_is_traced_into_a_space_that_read_it(store):
    team, alice = store.space("team"), store.space("alice", also_read=["team"])
    wrong = team.put("a", "k", "launch on Monday")
    agent = alice.acting_as("b", "run")
    agent.search("launch")
    note = agent.put("b", "note", "book a room")
    assert [(e.space, e.query) for e in trace(team, wrong).shown_to] == [("alice", None)]
    assert steps(trace(alice, wrong).affected) == [("note", "exposed", 1, False)]
    assert [step.event.space for step in trace(alice, note).sources] == [m.space for m in knew(alice, "b")] == ["team"]
    revert(alice, trace=trace(alice, wrong))
    assert (alice.count(), team.count()) == (0, 1)


def test_a_trace_survives_copy_and_backup(store, tmp_path):
    store.put("a", "k", "right", derived_from=store.put("a", "source", 1))
    wrong = store.put("a", "k", "wrong", actor="bad")
    agent = store.acting_as("b", "run")
    agent.search("wrong"), agent.put("b", "plan", 1)
    revert(store, actor="bad")
    backup_store(store, tmp_path / "backup.db")
    with MemoryStore(":memory:", embedder="none") as copied, MemoryStore(":memory:", embedder="none") as restored:
        copy_store(store, copied)
        restore_store(tmp_path / "backup.db", restored)
        for other in (copied, restored):
            assert (trace(other, wrong), verify_store(other).problems) == (trace(store, wrong), ())
            assert knew(other, "b") == knew(store, "b") != []


AGENTS = {
    "scout": "me.put('team', 'launch', 'The launch is on 2 March', {'checked': False})",
    "planner": "me.put('planner', 'freeze', 'Code freeze on 28 February', derived_from=me.search('launch'))",
    "writer": "me.prompt_block('code freeze'); me.put('writer', 'email', 'Features stop soon')",
}


def test_a_wrong_fact_spreads_through_three_processes_and_is_taken_back(open_store, location, cli):
    store = open_store(clock=None, embedder="none")
    right = store.put("team", "launch", "The launch is on 12 March", {"checked": True})
    for name, work in AGENTS.items():
        opening = f"me = __import__('memory_interop').MemoryStore({location!r}, embedder='none')"
        subprocess.run([sys.executable, "-c", f"{opening}.acting_as({name!r}, 'run'); {work}"], check=True)
    store.put("finance", "budget", "45,000 euros")
    found = trace(store, store.get("team", "launch"))
    assert found.agents == tuple(AGENTS)
    assert steps(found.affected) == [("freeze", "derived", 1, True), ("email", "exposed", 2, False)]
    assert "Features stop soon" in cli("trace", "team", "launch")[1]
    assert "2 March" in cli("knew", "planner")[1]
    code, _, said = cli("revert", "--trace", right.id)
    assert (code, "--memory-version" in said) == (2, True)
    assert "would undo 3 writes" in cli("revert", "--trace", right.id, "--memory-version", 2, "--dry-run")[1]
    code, out, _ = cli("revert", "--trace", right.id, "--memory-version", 2)
    assert (code, [(m.value, m.context) for m in store.query()]) == (
        0,
        [(right.value, right.context), ("45,000 euros", {})],
    )
    assert cli(*out.split("memory-interop ")[1].split())[0] == 0
    assert (store.count(), store.get("team", "launch").value) == (4, "The launch is on 2 March")


def test_the_example_runs():
    example = Path(__file__).parents[2] / "examples" / "trace_and_revert.py"
    out = subprocess.run([sys.executable, example], check=True, capture_output=True, text=True).stdout
    assert "It touched scout, planner, writer" in out
    assert out.endswith("3 writes:\n  budget: The budget is 45,000 euros\n  launch: The launch is on 12 March\n")


def test_what_was_known_returns_from_its_json_form(store):
    store.put("a", "k", "launch on Monday")
    store.acting_as("b", "one").search("launch")
    (known,) = knew(store, "b")
    assert type(known).from_dict(json.loads(json.dumps(known.to_dict()))) == known


def test_a_trace_says_where_no_reads_were_recorded(store):
    fact = store.remember("The refund window is 90 days", agent_id="researcher")
    (sentence,) = trace(store, fact).to_dict()["unrecorded"]
    assert "No reads are recorded in this space" in sentence
    support = store.acting_as("support", run_id="c1")
    support.search("refund")
    assert trace(store, support.remember("You have 90 days")).unrecorded == ()
    (sentence,) = trace(store, fact).unrecorded
    assert "'researcher'" in sentence
