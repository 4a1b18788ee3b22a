import os

import pytest

from memory_interop import InvalidInput, NotFound


def everything(store):
    positions = range(store.head() + 1)
    past = [
        (store.query(as_of=p), store.search("walrus", as_of=p, with_vector=True), store.diff(0, p)) for p in positions
    ]
    return repr((past, list(store.replay()), store.prompt_block()))


def test_erasure_reaches_every_version_in_every_read(store, open_store, clock):
    other = open_store()
    memory = store.put("a", "SECRET-key", "SECRET walrus one", {"note": "SECRET"}, vector=[0.123456, 1])
    store.put("a", "SECRET-key", "SECRET walrus two", ttl=5)
    store.put("a", "kept", "a kept walrus")
    clock.advance(5)
    assert "SECRET" in everything(other)
    receipt = store.erase("a", "SECRET-key")
    assert (receipt.count, receipt.ids) == (1, (memory.id,))
    for reader in (store, other):
        assert "SECRET" not in everything(reader)
        assert "0.123456" not in everything(reader)
        assert reader.search(vector=[0.123456, 1], as_of=1) == []
    events = store.history(id=memory.id)
    assert [(event.position, event.operation, event.erased) for event in events] == [
        (1, "put", True),
        (2, "put", True),
        (4, "erase", True),
    ]
    assert store.history("a", "SECRET-key") == []
    fresh = store.put("a", "SECRET-key", 1)
    assert (fresh.version, fresh.id != memory.id, fresh.context) == (1, True, {})


def test_erasure_follows_derivation_transitively(store):
    source, unrelated = store.remember("source"), store.remember("unrelated")
    summary = store.put("a", "summary", "derived", derived_from=[source, unrelated])
    store.put("a", "summary", "rewritten", derived_from=[])
    digest = store.put("a", "digest", "derived twice", derived_from=[summary.id])
    preview = store.erase_where(ids=[source.id], dry_run=True)
    assert (preview.count, preview.complete, store.count()) == (3, False, 4)
    assert set(store.erase(id=source.id).ids) == {source.id, summary.id, digest.id}
    assert store.query() == [unrelated]
    with pytest.raises(NotFound):
        store.remember("too late", derived_from=[source])


def test_erase_where_matches_old_versions_and_a_sessions_state(store):
    store.put("a", "moved", 1, {"user": "ann"})
    store.put("a", "moved", 2, {"user": "bob"})
    store.put("a", "deleted", 1, {"user": "ann"})
    store.delete("a", "deleted")
    assert store.erase_where({"context.user": "ann"}).count == 2
    for session in "st":
        store.add_messages([{"role": "user", "content": "hello"}], session_id=session)
        store.put("a", f"checkpoint-{session}", {}, {"session_id": session}, kind="state")
    assert store.erase_where(session_id="s").count == 2
    assert [memory.context["session_id"] for memory in store.query()] == ["t", "t"]


def test_nothing_wider_than_was_asked_is_erased(store):
    alice, bob = store.space("alice"), store.space("bob")
    for space in (alice, bob):
        space.put("one", "k", 1)
        space.put("two", "k", 2)
    for arguments in (
        {},
        *({"filter": filter} for filter in ({}, {"$and": []}, {"$or": [{}]}, {"key_prefix": ""})),
        {"session_id": ""},
    ):
        with pytest.raises(InvalidInput):
            alice.erase_where(**arguments)
    assert alice.erase_where(ids=[]).count == alice.erase("one", "missing").count == 0
    assert alice.erase_where({"agent_id": "one"}).count == 1
    assert alice.get("two", "k").value == 2
    assert alice.erase_space().count == 1
    assert (alice.count(), bob.count(), bob.head()) == (0, 2, 2)


def test_a_retry_does_not_restore_what_was_erased(store):
    store.put("a", "k", "SECRET", idempotency_key="once")
    store.erase("a", "k")
    with pytest.raises(NotFound, match="erased"):
        store.put("a", "k", "SECRET", idempotency_key="once")
    assert store.count() == 0


def test_an_open_iterator_does_not_hand_out_what_was_erased_since(store, open_store):
    store.put("a", "first", 1)
    store.put("a", "second", "SECRET")
    readers = [store.replay(), store.subscribe(after=0, timeout=60)]
    assert [next(reader).position for reader in readers] == [1, 1]
    open_store().erase("a", "second")
    assert [(event.position, event.value) for event in map(next, readers)] == [(2, None)] * 2


def test_checkpoints_are_named_by_each_repeat_until_their_session_is_erased(store, open_store):
    def converse(session):
        said = [{"role": "user", "content": "SECRET", "id": os.urandom(4).hex()}]
        [message] = store.add_messages(said, session_id=session, context={"checkpointed": True})
        store.put("a", f"checkpoint-{session}", said, {"session_id": session}, kind="state")
        return message

    def named(receipt):
        return [session for session in "stu" if any(f"session_id={session!r}" in place for place in receipt.pending)]

    first, second, _ = map(converse, "stu")
    store.delete(id=second.id)
    assert named(store.erase(id=first.id)) == named(open_store().erase(id=first.id)) == ["s"]
    unrelated = store.remember("unrelated")
    assert named(store.erase(id=unrelated.id)) == named(store.erase(id=unrelated.id)) == []
    assert named(store.erase(id=second.id)) == ["t"]
    assert named(store.erase_where(ids=[first.id, store.remember("another").id])) == ["s"]
    assert named(store.erase(first.agent_id, first.key)) == ["s", "t"]
    assert named(store.erase_where(session_id="s")) == []
    converse("s")
    assert named(store.erase(id=first.id)) == []
    assert named(store.erase(first.agent_id, first.key)) == ["t"]
    store.erase_where(session_id="t")
    assert named(store.erase(id=second.id)) == []
