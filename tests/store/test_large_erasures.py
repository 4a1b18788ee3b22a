"""An erasure of many memories takes several commits. Here "many" is 3, and a commit takes 2."""

import itertools
import random
from contextlib import suppress

import pytest

from memory_interop import MemoryStore, StoreUnavailable
from memory_interop.engine.erasure import pace, removal
from memory_interop.log.sql import SqlReader
from memory_interop.model.copies import FACT, ORIGINALS, copy_key
from memory_interop.transfer import verify_store


@pytest.fixture
def between(monkeypatch):
    """Makes the steps small. The function that is put in the list runs before each, with the number of those done."""
    hooks, step, numbers = [], pace.Pace.step, itertools.count()

    def hooked(self, work):
        for hook in hooks:
            hook(next(numbers))
        return step(self, work)

    for module, name, value in ((pace, "AT_ONCE", 3), (removal, "AT_ONCE", 3), (pace, "_LEAST", 2)):
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(pace, "_STEP_SECONDS", 1e-9)
    monkeypatch.setattr(pace, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(pace.Pace, "step", hooked)
    return hooks


def stop_at(number):
    def hook(done):
        if done == number:
            raise StoreUnavailable("The disk is full.")

    return hook


def fill(store):
    old = store.put("a", "old", "an old summary")
    said = [{"role": "user", "content": f"SECRET {n}"} for n in range(4)]
    messages = store.add_messages(said, session_id="s")
    other = store.put("a", "other", "unrelated")
    fact = store.put("a", "fact", "SECRET fact", derived_from=[messages[0]])
    old = store.put("a", "old", "SECRET summary", derived_from=[fact])
    store.put("a", "fact", "SECRET fact again", derived_from=[old])  # a circle
    store.put("a", "far", "SECRET from afar", derived_from=[old])
    store.put("a", "home", "SECRET Berlin", derived_from=[messages[1]])
    home = store.put("a", "home", "Lisbon", derived_from=[other])
    store.put("a", "trip", "To Lisbon", derived_from=[home])
    context = {"session_id": "t", ORIGINALS: ["SECRET fact"]}
    store.put("a", copy_key("t", FACT * 32), "SECRET fact", context, kind="state")


def left(store):
    return [(event.key, event.value) for event in store.replay() if event.operation == "put" and not event.erased]


def test_steps_end_as_one_commit_would(store, between):
    fill(store)
    preview, receipt = store.erase_where(session_id="s", dry_run=True), store.erase_where(session_id="s")
    assert (sorted(receipt.ids), receipt.trimmed, receipt.count) == (sorted(preview.ids), preview.trimmed, 7)
    assert left(store) == [("other", "unrelated"), ("home", "Lisbon"), ("trip", "To Lisbon")]


@pytest.mark.parametrize("number", range(1, 4))
@pytest.mark.parametrize("whole", [False, True])
def test_a_repeat_finishes_one_that_was_stopped(number, whole, between):
    with MemoryStore(":memory:", embedder="none") as store:
        fill(store)
        erase = store.erase_space if whole else lambda: store.erase_where(session_id="s")
        between.append(stop_at(number))
        with pytest.raises(StoreUnavailable, match="disk is full") as raised:
            erase()
        assert ("It stopped after" in str(raised.value)) == (whole or number > 1)  # the copies go first
        assert verify_store(store).ok
        versions = [event for event in store.replay() if event.operation == "put"]
        gone = {(event.id, event.version) for event in versions if event.erased}
        assert gone
        assert not [event for event in versions if not event.erased and gone.intersection(event.derived_from)]
        assert erase().complete
        assert left(store) == ([] if whole else [("other", "unrelated"), ("home", "Lisbon"), ("trip", "To Lisbon")])


@pytest.mark.parametrize("whole", [False, True])
def test_what_is_written_before_the_last_commit_is_covered(store, whole, between):
    [first] = store.add_messages([{"role": "user", "content": "SECRET first"}], session_id="s")
    fact = store.put("a", "first fact", "SECRET early", {"session_id": "s"})
    fill(store)

    def write(done):
        if done == 1:
            store.add_messages([{"role": "user", "content": "SECRET late"}], session_id="s", mode="append")
            store.put("a", "late", "SECRET derived late", derived_from=[first])
            store.put("a", copy_key("u", FACT * 32), fact.text, {ORIGINALS: [fact.text]}, kind="state")
            store.put("a", "harmless", "kept")

    between.append(write)
    store.erase_space() if whole else store.erase_where(session_id="s")
    assert [key for key, _ in left(store)] == ([] if whole else ["other", "home", "trip", "harmless"])


def test_it_ends_though_a_writer_adds_more_than_a_step_takes(between):
    with MemoryStore(":memory:", embedder="none") as store:
        fill(store)

        def write(done):
            assert done < 20
            store.put_many({"agent_id": "a", "key": f"{done}-{n}", "value": n} for n in range(10))

        between.append(write)
        assert store.erase_space().complete
        assert left(store) == []


def test_a_resent_history_stays_out_across_steps(store, between):
    said = [{"role": role, "content": f"SECRET {n}"} for n in range(4) for role in ("user", "assistant")]
    store.add_messages(said, session_id="s")
    assert store.erase_space().count == 8
    assert store.add_messages(said, session_id="s") == []


def test_a_repeat_names_the_checkpoints_of_the_first_steps(store, between):
    for session in "stuvw":
        context = {"checkpointed": True, "user": "ann"}
        store.add_messages([{"role": "user", "content": "SECRET"}], session_id=session, context=context)
        store.put("a", f"checkpoint-{session}", "SECRET", {"session_id": session}, kind="state")
    between.append(stop_at(1))
    with pytest.raises(StoreUnavailable):
        store.erase_where({"context.user": "ann"})
    receipt = store.erase_where({"context.user": "ann"})
    assert (receipt.count, receipt.pending_kinds.count("checkpoints")) == (3, 5)


def test_a_redaction_in_steps_is_finished_by_a_repeat_and_covers_late_writes(store, between):
    store.put_many({"agent_id": "a", "key": str(n), "value": "a SECRET word"} for n in range(7))
    between += stop_at(2), lambda done: done == 4 and store.put("a", "late", "a SECRET word")
    with pytest.raises(StoreUnavailable, match="stopped after 2 memories"):
        store.redact("secret")
    assert store.redact("secret").count == 6
    assert {value for _, value in left(store)} == {"a [redacted] word"}


def test_erasing_a_session_reads_no_more_of_a_longer_log(monkeypatch):
    read, real = [], SqlReader.read
    monkeypatch.setattr(SqlReader, "read", lambda *arguments: read.extend(found := real(*arguments)) or found)
    with MemoryStore(":memory:", embedder="none") as store:
        store.put_many({"agent_id": "a", "key": str(n), "value": n, "context": {"session_id": "t"}} for n in range(50))
        store.put("a", "moved", 1, {"session_id": "s"})
        store.put("a", "moved", 2, {"session_id": "t"})
        store.put("a", "deleted", 1, {"session_id": "s"}, kind="state")
        store.delete("a", "deleted")
        said = [{"role": "user", "content": word} for word in ("one", "two")]
        store.add_messages(said, session_id="s", context={"checkpointed": True})
        receipt = store.erase_where(session_id="s")
        assert (receipt.count, receipt.complete, read) == (4, True, [])


@pytest.mark.parametrize("seed", range(4))
def test_any_web_of_sources_ends_the_same_in_steps_and_after_a_stop(seed, between, monkeypatch):
    def erased(at_once):
        chance, made = random.Random(seed), []
        monkeypatch.setattr(removal, "AT_ONCE", at_once)
        with MemoryStore(":memory:", embedder="none") as store:
            for number in range(40):
                sources = chance.sample(made, min(len(made), chance.choice([0, 0, 1, 1, 2]))) or None
                context = {"goes": chance.random() < 0.2}
                made.append(store.put("a", str(chance.randrange(25)), f"<{number}>", context, derived_from=sources))
            with suppress(StoreUnavailable):
                store.erase_where({"context.goes": True})
            between.clear()
            store.erase_where({"context.goes": True})
            return left(store)

    expected = erased(100)
    assert erased(0) == expected
    steps = itertools.count()
    between.append(lambda _: stop_at(1 + seed % 3)(next(steps)))
    assert erased(0) == expected
