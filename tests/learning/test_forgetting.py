import json
import os
from pathlib import Path

import pytest

from memory_interop import InvalidInput
from memory_interop.audit import reads, revert
from memory_interop.learning import Retention, Sweeper, apply_retention, distill
from tests.learning.scripted import Script, known, parrot, say
from tests.server.live import wait_until


def keys(store):
    return [memory.key for memory in store.query()]


def test_age_expires_one_kind_and_can_be_reverted(store, clock):
    old = store.put("a", "old", 1, kind="working")
    for key in ("rewritten", "touched"):
        store.put("a", key, 1, kind="working")
    store.put("a", "fact", 1)
    clock.advance(60)
    store.put("a", "rewritten", 2), store.touch("a", "touched", None)
    rule, head = Retention("working", max_age=60), store.head()
    assert (apply_retention(store, rule, dry_run=True)[0].expired, store.head()) == ((old.id,), head)
    assert apply_retention(store, rule)[0].expired == (old.id,)
    assert (keys(store), store.history("a", "old")[-1].operation) == (["rewritten", "touched", "fact"], "expire")
    assert apply_retention(store, rule)[0].expired == ()
    revert(store, actor="retention")
    assert (store.get("a", "old").expires_at, apply_retention(store, rule)[0].expired) == (None, ())


@pytest.mark.parametrize(("renew", "kept"), [(False, ["b", "c"]), (True, ["a", "c"])])
@pytest.mark.parametrize("limit", [{"max_count": 2}, {"max_age": 25}])
def test_use_renews_a_memory_if_the_rule_says_so(store, clock, renew, kept, limit):
    for key in "abc":
        store.put("x", key, 1)
        clock.advance(10)
    store.acting_as("reader").get("x", "a")
    clock.advance(5 * renew)
    apply_retention(store, Retention("semantic", renew_on_use=renew, **limit))
    assert keys(store) == kept


def test_erasing_covers_deleted_memories_and_what_was_derived(store, clock, location):
    _, deleted = say(store, "zanzibar one", "zanzibar two")
    distill(store, "s", llm=parrot)
    store.delete(id=deleted.id)
    clock.advance(60)
    say(store, "new")
    (report,) = apply_retention(store, {"kind": "episodic", "max_age": 60, "action": "erase", "with_derived": True})
    assert (len(report.erased), report.pending, store.count(kinds=["episodic"]), known(store)) == (4, (), 1, [])
    assert all(b"zanzibar" not in path.read_bytes() for path in Path(location).parent.iterdir())


def test_a_rule_for_state_leaves_the_progress_of_distillation(store):
    say(store, "one")
    distill(store, "s", llm=parrot)
    apply_retention(store, Retention("state", max_count=0))
    assert distill(store, "s", llm=Script()).turns == 0


@pytest.mark.parametrize("action", ["expire", "erase"])
@pytest.mark.parametrize("limit", [{"max_count": 1}, {"max_age": 25}])
def test_a_threads_checkpoints_stay_or_go_together(store, clock, limit, action):
    for key in ("busy/1", "idle/1", "idle/2", "busy/2"):
        clock.advance(30)
        store.put("graph", key, 1, {"session_id": key[:4]}, kind="state")
    apply_retention(store, Retention("state", action=action, **limit))
    assert keys(store) == ["busy/1", "busy/2"]


def test_a_thread_that_is_resumed_during_the_sweep_stays_whole(store, open_store, clock, monkeypatch):
    store.put("graph", "1", 1, {"session_id": "s"}, kind="state")
    clock.advance(60)
    other, events = open_store(), store.engine.list_events

    def interfere(*arguments):
        monkeypatch.setattr(store.engine, "list_events", events)
        other.put("graph", "2", 1, {"session_id": "s"}, kind="state")
        return events(*arguments)

    monkeypatch.setattr(store.engine, "list_events", interfere)
    apply_retention(store, Retention("state", max_age=30, action="erase"))
    assert keys(store) == ["1", "2"]


def test_a_memory_written_during_the_sweep_stays(store, open_store, monkeypatch):
    store.put("a", "one", 1), store.put("a", "two", 1)
    other, write = open_store(), store.engine.batch

    def interfere(*arguments):
        monkeypatch.setattr(store.engine, "batch", write)
        other.put("a", "two", 2)
        return write(*arguments)

    monkeypatch.setattr(store.engine, "batch", interfere)
    assert (len(apply_retention(store, Retention("semantic", max_count=0))[0].expired), keys(store)) == (1, ["two"])


@pytest.mark.parametrize(("limit", "left"), [({"max_age": 20}, 1), ({"max_count": 2}, 2), ({"max_count": 0}, 0)])
def test_read_records_have_their_own_retention(store, clock, limit, left):
    store.put("a", "k", 1)
    for _ in range(3):
        store.acting_as("b").get("a", "k")
        clock.advance(10)
    rule = Retention("reads", **limit)
    assert apply_retention(store, rule, dry_run=True)[0].reads == apply_retention(store, rule)[0].reads == 3 - left
    assert (len(list(reads(store))), keys(store)) == (left, ["k"])


def test_the_sweeper_and_the_command_follow_the_config_file(store, cli):
    rule = '[[learning.retention]]\nkind = "semantic"\nspace = "trial[1]/*"\nmax_count = 1'
    Path(os.environ["MEMORY_INTEROP_CONFIG"]).write_text(rule)
    trial, paying = store.space("trial[1]/alice"), store.space("trial1/bob")
    for view in (trial, paying):
        view.put("a", "one", 1), view.put("a", "two", 2)
    assert [len(r["expired"]) for r in json.loads(cli("sweep", "--all-spaces", "--dry-run", "--json")[1])] == [0, 1]
    with Sweeper(store, all_spaces=True):
        wait_until(lambda: keys(trial) == ["two"])
    assert (paying.count(), cli("sweep", "--erase")[0]) == (2, 2)
    assert cli("sweep", "--space", "trial1/bob", "--kind", "semantic", "--max-count", 0, "--erase")[0] == 0
    assert paying.count(as_of=2) == 0


@pytest.mark.parametrize(
    "rule",
    [
        {"kind": "facts", "max_age": 1},
        {"kind": "semantic"},
        {"max_age": 1},
        {"kind": "semantic", "max_days": 1},
        {"kind": "semantic", "max_age": "30d"},
        {"kind": "semantic", "max_count": -1},
        {"kind": "semantic", "max_age": 1, "action": "drop"},
        "semantic",
    ],
)
def test_a_wrong_rule_stops_all_of_them(store, rule):
    store.put("a", "k", 1)
    with pytest.raises(InvalidInput):
        apply_retention(store, [Retention("semantic", max_count=0), rule])
    assert keys(store) == ["k"]


def test_the_sweeper_reports_a_remaining_copy_once_while_it_stays(store, monkeypatch):
    errors = []
    sweeper = Sweeper(store, Retention("semantic", max_count=0, action="erase"), on_error=errors.append)
    for places, reported in ((["Files."], 1), (["Files."], 1), (["Files.", "Index."], 2), ([], 2), (["Files."], 3)):
        monkeypatch.setattr(store.engine.log, "scrub", lambda _, places=places: list(places))
        store.remember("old")
        assert (list(sweeper.run_once()[0].pending), len(errors)) == (places, reported)
    assert str(errors[1]).endswith("may remain. Index.")


def test_a_worker_can_be_stopped_by_its_error_handler_and_started_again(store, caplog):
    errors = []
    sweeper = Sweeper(store, [], interval=0.001, on_error=lambda error: (sweeper.stop(), errors.append(error)))
    store.close()
    for count in (1, 2):
        sweeper.start()
        wait_until(lambda count=count: len(errors) == count)
    sweeper.stop()
    assert (len(errors), caplog.text) == (2, "")
