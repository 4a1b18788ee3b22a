from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_interop import InvalidInput, MemoryStore, NotFound
from memory_interop.adapters.base import Adapter
from memory_interop.audit import revert, trace
from memory_interop.requests.events import ExportEvents, ImportEvents
from memory_interop.testing import FakeClock


def values(store):
    return {memory.key: memory.value for memory in store.query()}


def test_everything_about_a_version_is_restored(store, clock):
    class Framework(Adapter):
        framework = "some"

    store.register_schema("s", {"type": "object"})
    source = store.put("a", "source", 0)
    options = {"text": "words", "vector": [1, 2], "vector_model": "m", "kind": "working", "schema": "s"}
    Framework(store).put("a", "k", {"n": 1}, {"c": 1}, ttl=100, derived_from=source, **options)
    before = store.get("a", "k", with_vector=True).to_dict()
    clock.advance(10)
    store.put("a", "k", {"n": 2}, {}, kind="semantic", derived_from=[], actor="bad")
    reversal = revert(store, actor="bad")
    after = store.get("a", "k", with_vector=True).to_dict()
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {"version", "position", "actor", "updated_at", "valid_from"}
    assert [(c.before.value, c.after.value) for c in reversal.changes] == [({"n": 2}, {"n": 1})]
    assert [hit.key for hit in store.search(vector=[1, 2], vector_model="m")] == ["k"]
    assert store.erase(id=source.id).count == 2


def test_puts_deletes_and_touches_are_undone_and_redone(store):
    for key in ("changed", "deleted", "touched"):
        store.put("a", key, "good")
    bad = store.acting_as("bad")
    bad.put("a", "early", "stays")
    start = store.head()
    bad.put("a", "changed", "bad"), bad.delete("a", "deleted"), bad.touch("a", "touched", 5), bad.put("a", "new", "bad")
    spoilt, head = values(store), store.head()
    preview = revert(store, actor="bad", after=start, dry_run=True)
    assert (store.head(), preview.run_id) == (head, None)
    reversal = revert(store, actor="bad", after=start)
    assert [c.type for c in reversal.changes] == ["changed", "added", "changed", "removed"]
    assert (reversal.changes, len(reversal.undone)) == (preview.changes, 4)
    assert values(store) == {"changed": "good", "deleted": "good", "touched": "good", "early": "stays"}
    assert store.get("a", "touched").expires_at is None
    again = revert(store, actor="bad", after=start)
    assert (again.changes, again.conflicts, again.run_id) == ((), (), None)
    revert(store, actor="revert")
    assert (values(store), bool(store.get("a", "touched").expires_at)) == (spoilt, True)


def test_anothers_later_change_is_kept_and_reported(store, cli):
    for key, writes in {"kept": "abc", "between": "abcb"}.items():
        for number, actor in enumerate(writes):
            store.put("a", key, f"{actor}{number}", actor=actor)
    store.put("a", "confirmed", "same", actor="b")
    store.put("a", "confirmed", "same", actor="c")
    reversal = revert(store, actor="b")
    assert values(store) == {"kept": "c2", "between": "c2", "confirmed": "same"}
    assert [(c.kept.actor, [e.value for e in c.writes]) for c in reversal.conflicts] == [
        ("c", ["b1"]),
        ("c", ["b1"]),
        ("c", ["same"]),
    ]
    code, _, notes = cli("revert", "--actor", "b")
    assert (code, notes.count("Conflict")) == (3, 3)
    revert(store, actor="c")
    assert not revert(store, actor="b").conflicts
    assert values(store) == {"kept": "a0", "between": "a0"}


def test_reverting_a_trace_keeps_a_correction_of_what_it_affected(store):
    wrong = store.put("a", "wrong", "bad")
    store.correct(store.put("b", "plan", "bad", derived_from=wrong), "mended", actor="person")
    reversal = revert(store.aio, trace=trace(store.aio, wrong))
    assert (values(store), [conflict.kept.actor for conflict in reversal.conflicts]) == ({"plan": "mended"}, ["person"])


def test_a_write_that_races_the_commit_is_kept(store, open_store, monkeypatch):
    store.put("a", "one", "bad", actor="bad")
    store.put("a", "two", "bad", actor="bad")
    other, write = open_store(), store.engine.batch

    def interfere(*arguments):
        monkeypatch.setattr(store.engine, "batch", write)
        other.put("a", "two", "mended")
        return write(*arguments)

    monkeypatch.setattr(store.engine, "batch", interfere)
    assert len(revert(store, actor="bad").conflicts) == 1
    assert [(e.operation, e.key) for e in store.replay(after=2)] == [("put", "two"), ("delete", "one")]


def test_what_would_have_expired_stays_absent_and_what_was_made_to_expire_returns(store, clock):
    store.put("a", "brief", "good", ttl=10)
    store.put("a", "lasting", "good")
    store.put("a", "brief", "bad", actor="bad")
    store.put("a", "lasting", "bad", ttl=10, actor="bad")
    clock.advance(20)
    store.sweep()
    assert not revert(store, actor="bad").conflicts
    assert values(store) == {"lasting": "good"}


def test_erasures_are_reported_and_stay(store):
    gone = store.put("a", "k", "secret")
    store.acting_as("bad").erase("a", "k")
    assert (revert(store, actor="bad").erased, store.count()) == ((gone.id,), 0)


def test_it_needs_to_be_told_whose_writes(store):
    with pytest.raises(InvalidInput, match="whose writes"):
        revert(store)
    with pytest.raises(InvalidInput, match="takes a MemoryStore"):
        revert("memory.db", actor="a")
    with pytest.raises(InvalidInput, match="past the head"):
        revert(store, actor="a", after=5)


WRITES = st.lists(
    st.tuples(
        st.sampled_from(["put", "put", "backfill", "delete", "touch"]),
        st.integers(0, 2),
        st.sampled_from([None, 3, 1000]),
    ),
    max_size=6,
)


@settings(max_examples=150, deadline=None, database=None)
@given(WRITES, WRITES)
def test_a_revert_leaves_what_would_be_there_without_those_writes(good, bad):
    clock = FakeClock()
    start = clock()

    def apply(store, writes):
        for operation, value, ttl in writes:
            now = clock.advance(1)
            try:
                if operation == "delete":
                    store.delete("a", "k")
                elif operation == "touch":
                    store.touch("a", "k", ttl)
                else:
                    back = timedelta(seconds=2 * (value + 1) * (operation == "backfill"))
                    store.put("a", "k", value, ttl=ttl, valid_from=now - back)
            except NotFound:
                pass

    def seen(store):
        past = [store.get("a", "k", valid_at=start + timedelta(seconds=s)) for s in range(-7, 14)]
        return [m and m.value for m in past], [(m.value, m.expires_at) for m in store.query()]

    with MemoryStore(":memory:", embedder="none", clock=clock) as store:
        apply(store, good)
        control = store.space("control")
        store.space("control").run(ImportEvents(events=store.run(ExportEvents())))
        apply(store.acting_as("bad"), bad)
        spoilt = seen(store)
        reversal = revert(store, actor="bad")
        assert (seen(store), reversal.conflicts) == (seen(control), ())
        head = store.head()
        assert (revert(store, actor="bad").conflicts, store.head()) == ((), head)
        revert(store, actor="revert")
        assert seen(store) == spoilt


def test_a_revert_leaves_checkpoints_a_users_words_and_tool_calls(store):
    wrong, agent = store.remember("The refund window is 90 days"), store.acting_as("support", run_id="c1")
    agent.put("support", "checkpoint/c1/1", {}, {"session_id": "c1"}, kind="state")
    agent.search("refund")
    agent.put("support", "checkpoint/c1/2", {}, {"session_id": "c1"}, kind="state")
    said = [("assistant", "Let me see."), ("tool", "order 7"), ("assistant", "You have 90 days."), ("user", "Thanks")]
    agent.add_messages([{"role": role, "content": text} for role, text in said], session_id="c1")
    revert(store, trace=trace(store, wrong))
    assert [memory.text for memory in store.query(kinds=["episodic"])] == ["Let me see.", "order 7", "Thanks"]
    revert(store, actor="support")
    assert [memory.key for memory in store.query()] == ["checkpoint/c1/1", "checkpoint/c1/2"]


def test_a_revert_passes_over_a_redaction(store):
    store.put("a", "k", "Dana lives in Berlin")
    store.acting_as("scout").put("a", "k", "Dana lives in Oslo")
    store.redact("Dana")
    assert not revert(store, actor="scout").conflicts
    assert store.get("a", "k").text == "[redacted] lives in Berlin"
