import asyncio
from pathlib import Path

import pytest

from memory_interop import InvalidInput, StoreUnavailable, adapters
from memory_interop.adapters.base import Adapter
from memory_interop.model.read_records import Reading
from memory_interop.requests.events import DropReads, ImportEvents, ListReads


def reads(store, space="default"):
    return store.space(space).run(ListReads())


def stored_bytes(location):
    return b"".join(path.read_bytes() for path in Path(location).parent.glob("memory.db*"))


def test_each_read_is_recorded_and_takes_no_position(store):
    fact = store.put("a", "k", "the launch is on Friday")
    view = store.acting_as("b", "run")
    view.get("a", "k"), view.search("launch"), view.query({"key": "k"}), view.prompt_block("launch Friday")
    view.prompt_block(), asyncio.run(store.aio.acting_as("b", "run").get(id=fact.id))
    assert [(r.verb, r.query) for r in reads(store)] == [
        ("get", None),
        ("search", "launch"),
        ("query", '{"key": "k"}'),
        ("prompt_block", "launch Friday"),
        ("prompt_block", None),
        ("get", None),
    ]
    assert {(r.agent_id, r.run_id, r.position, r.shown) for r in reads(store)} == {
        ("b", "run", 1, (("default", fact.id, 1, 1),))
    }
    assert store.head() == 1


def test_what_was_not_shown_is_not_recorded(store):
    store.put("a", "k", "the launch is on Friday")
    store.put("a", "checkpoint", {}, kind="state")
    view = store.acting_as("b")
    store.search("launch"), view.get("a", "absent"), view.get("a", "checkpoint")
    assert view.prompt_block("launch Friday", max_tokens=1) == ""
    assert reads(store) == []


def test_a_search_costs_one_commit_however_much_it_shows(store, monkeypatch):
    store.put_many({"agent_id": "a", "key": str(n), "value": f"launch {n}"} for n in range(20))
    store.reindex()
    log, commits = store.engine.log, []
    monkeypatch.setattr(log, "_commit", lambda *arguments, real=log._commit: commits.append(1) or real(*arguments))
    assert (len(store.search("launch")), commits) == (10, [])
    assert (len(store.acting_as("b").search("launch")), commits) == (10, [1])


@pytest.mark.parametrize("name", [name for name in adapters.__all__ if name.endswith("Adapter")])
def test_every_adapter_takes_the_option(store, name):
    store.put("a", "k", 1)
    getattr(adapters, name)(store, acting_as="b").get("a", "k")
    assert [r.agent_id for r in reads(store)] == ["b"]


def test_writes_carry_the_actor_and_the_run(store):
    store.acting_as("b", "run").put("a", "k", 1)
    adapter = Adapter(store, acting_as="c")
    adapter.put("a", "k", adapter.get("a", "k").value + 1)
    assert [(event.actor, event.run_id) for event in store.replay()] == [("b", "run"), ("c", None)]
    assert [r.agent_id for r in reads(store)] == ["c"]
    with pytest.raises(InvalidInput, match="agent_id"):
        store.acting_as("")


@pytest.mark.parametrize("space", ["default", "alice"])
@pytest.mark.parametrize("racing", [False, True])
def test_a_record_goes_with_a_memory_that_it_showed(store, open_store, location, monkeypatch, space, racing):
    store.put("a", "k", "the launch is on Friday")
    other, save = open_store(), store.engine.log.save_reads

    def erase_then_save(to_space, *arguments):
        if to_space == "default":
            other.erase("a", "k")
        return save(to_space, *arguments)

    if racing:
        monkeypatch.setattr(store.engine.log, "save_reads", erase_then_save)
    assert store.space(space, also_read=["default"]).acting_as("b").search("launch zanzibar")
    if not racing:
        assert b"zanzibar" in stored_bytes(location)
        assert other.erase("a", "k").complete
    assert reads(store) == reads(store, space) == []
    assert b"zanzibar" not in stored_bytes(location)


def test_a_shared_space_does_not_learn_a_private_query(store, location):
    store.put("a", "k", "the launch is on Friday")
    alice = store.space("alice", also_read=["default"])
    alice.acting_as("b").search("launch zanzibar")
    assert [(r.query, r.origin_space) for r in reads(store)] == [(None, "alice")]
    alice.erase_space()
    assert b"zanzibar" not in stored_bytes(location)


def test_a_query_does_not_outlive_an_erasure_in_a_space_that_forgot_its_reads(store, location):
    store.put("a", "k", "the launch is on Friday")
    alice = store.space("alice", also_read=["default"])
    alice.acting_as("b").search("launch zanzibar")
    assert store.run(DropReads()) == 1
    assert [(r.query, len(r.shown)) for r in reads(store, "alice")] == [(None, 1)]
    assert store.erase("a", "k").complete
    assert b"zanzibar" not in stored_bytes(location)


def test_a_record_that_a_shared_space_could_not_note_is_not_kept(store, location, monkeypatch):
    store.put("a", "k", "the launch is on Friday")
    log, save = store.engine.log, store.engine.log.save_reads

    def fail_there(space, *rest):
        if space == "default":
            raise StoreUnavailable("busy")
        return save(space, *rest)

    monkeypatch.setattr(log, "save_reads", fail_there)
    with pytest.raises(StoreUnavailable):
        store.space("alice", also_read=["default"]).acting_as("b").search("launch zanzibar")
    assert b"zanzibar" not in stored_bytes(location)


def test_records_are_restored_once_and_dropped_by_age(store, clock):
    store.put("a", "k", "one")
    store.acting_as("b").get("a", "k")
    clock.advance(60)
    store.acting_as("b").get("a", "k", as_of=clock())
    dumped = [Reading.from_dict(r.to_dict()) for r in reads(store)]
    assert store.run(DropReads(before=clock())) == 1
    assert (store.run(ImportEvents(reads=dumped)), reads(store)) == (1, dumped)
    with pytest.raises(InvalidInput, match="events first"):
        store.space("empty").run(ImportEvents(reads=dumped))
    store.erase("a", "k")
    assert store.run(ImportEvents(reads=dumped)) == 0
