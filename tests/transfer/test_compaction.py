"""What a store answers once the bodies of old versions are dropped. The files' sizes are tested beside each log."""

import io
import json
from datetime import timedelta

import pytest

from memory_interop import InvalidInput, MemoryStore, audit
from memory_interop.model.copies import FACT, ORIGINALS, copy_key
from memory_interop.testing import FakeEmbedder
from memory_interop.transfer import (
    backup_store,
    compact_store,
    copy_store,
    export_log,
    exports,
    import_file,
    restore_store,
    verify_store,
)

DAY = 86_400


@pytest.fixture
def aged(store, clock):
    """The versions that say OLD ended ten days ago."""
    writer = store.acting_as("writer", run_id="first")
    first = writer.put("a", "home", "OLD walrus in Berlin", {"user": "ann"}, idempotency_key="once", vector=[1, 0])
    store.put("a", "summary", "a walrus lives somewhere", derived_from=[first])
    store.put("a", "checkpoint", "OLD state", {"session_id": "s"}, kind="state")
    store.put("a", "deleted", "a deleted walrus")
    [said] = store.add_messages([{"role": "user", "content": "a walrus said", "id": "m"}], session_id="s")
    store.acting_as("reader").get("a", "home")
    clock.advance(DAY)
    store.put(said.agent_id, said.key, "a walrus corrected")
    store.delete("a", "deleted")
    store.delete("a", "checkpoint")
    store.acting_as("mover").put("a", "home", "a walrus in Lisbon", {"user": "bob"})  # position 9
    clock.advance(10 * DAY)
    store.put("a", "home", "a walrus in Porto", {"user": "bob"})
    return store


def drop(store, **options):
    return compact_store(store, drop_older_than=timedelta(days=5), **options)


def exported(store):
    export_log(store, out := io.StringIO())
    return out.getvalue()


def present(store):
    return [(store.query(as_of=at), store.search("walrus", as_of=at), store.diff(9, at)) for at in (9, 10, None)]


def assert_compacted(store):
    assert "OLD" not in exported(store)
    assert [event.position for event in store.replay() if event.dropped] == [1, 3]
    with pytest.raises(InvalidInput, match="before position 9"):
        store.search("walrus", as_of=8)
    assert verify_store(store).problems == ()


def test_old_bodies_go_and_all_from_the_horizon_on_is_as_it_was(aged, open_store):
    other = open_store()
    before, counts = present(other), audit.stats(aged).total
    assert (drop(aged, dry_run=True).versions, aged.head()) == (2, 10)
    report = drop(aged)
    assert (report.versions, report.horizons) == (2, {"default": 9})
    assert_compacted(other)
    assert present(other) == present(open_store()) == before
    assert audit.stats(aged).total == counts
    assert aged.count(kinds=["state"]) == 0
    head = aged.head()
    assert (drop(aged).versions, aged.head()) == (0, head)
    assert aged.add_messages([{"role": "user", "content": "a walrus said", "id": "m"}], session_id="s") == []


def test_each_read_before_the_horizon_raises_or_says_so(aged):
    first, cursor = aged.history("a", "home")[0], aged.query(as_of=5, limit=1, order_by="-created").cursor
    drop(aged)
    then = first.recorded_at
    for read in (
        *(lambda at=at: aged.get("a", "home", as_of=at) for at in (1, 8, then)),
        lambda: aged.get("a", "home", valid_at=then),
        lambda: aged.search("walrus", as_of=then),
        lambda: aged.search("walrus", valid_at=then),
        lambda: aged.prompt_block("walrus", as_of=8),
        lambda: aged.query(as_of=8),
        lambda: aged.query(cursor=cursor),
        lambda: aged.count(as_of=8),
        lambda: aged.diff(1),
        lambda: aged.diff(0, 8),
        lambda: audit.knew(aged, "reader"),
        lambda: audit.revert(aged, actor=["mover", "a"], after=8),
        lambda: aged.put("a", "home", "OLD walrus in Berlin", {"user": "ann"}, idempotency_key="once", vector=[1, 0]),
    ):
        with pytest.raises(InvalidInput, match="compact"):
            read()
    trace = audit.trace(aged, first)
    for event in (aged.history("a", "home")[0], next(aged.subscribe(after=0, timeout=1)), trace.origin[0]):
        assert (event.dropped, event.value, event.text, event.vector, event.run_id) == (True, None, None, None, "first")
    assert [step.event.key for step in trace.affected] == ["summary"]
    audit.revert(aged, actor="a", after=9)
    assert aged.get("a", "home").value == "a walrus in Lisbon"


def test_the_horizon_outlives_an_erasure_of_its_record(aged):
    drop(aged)
    aged.erase_where({"kind": "state"})
    with pytest.raises(InvalidInput, match="before position 9"):
        aged.search("walrus", as_of=1)


def test_exports_copies_and_backups_carry_it(aged, clock, tmp_path):
    def new(name):
        return MemoryStore(tmp_path / f"{name}.db", embedder=FakeEmbedder(), clock=clock)

    with new("earlier") as earlier, new("imported") as imported, new("restored") as restored:
        copy_store(aged, earlier)
        drop(aged)
        copy_store(aged, earlier)
        (file := tmp_path / "export.jsonl").write_text(exported(aged))
        import_file(imported, file)
        backup_store(aged, tmp_path / "backup.db")
        restore_store(tmp_path / "backup.db", restored)
        for store in (earlier, imported, restored):
            assert_compacted(store)
            assert present(store) == present(aged)
            assert list(map(json.loads, exported(store).splitlines())) == list(map(json.loads, file.open()))


def test_an_export_that_a_compaction_overtakes_fails(aged, monkeypatch):
    pages = exports.exported_pages
    monkeypatch.setattr(exports, "exported_pages", lambda *arguments: drop(aged) and pages(*arguments))
    with pytest.raises(exports.StoreUnavailable, match="Export it again"):
        exported(aged)


def test_a_restore_keeps_what_its_backup_needs_and_says_what_it_could_not_redact(aged, clock, tmp_path):
    backup_store(aged, tmp_path / "backup.db")
    aged.put("a", "home", "a walrus in Faro")
    clock.advance(10 * DAY)
    drop(aged)
    aged.redact("Faro")
    with MemoryStore(tmp_path / "new.db", embedder="none", clock=clock) as restored:
        report = restore_store(tmp_path / "backup.db", restored, replaces=aged)
        assert restored.get("a", "home").value == "a walrus in Porto"
        assert [place.kind for place in report.pending] == ["compacted"]


def test_an_erasure_finds_a_dropped_version_by_its_context_with_what_was_derived_and_copied(aged):
    copy = aged.put("a", copy_key("t", FACT * 32), "copied", {ORIGINALS: ["OLD walrus in Berlin"]}, kind="state")
    drop(aged)
    assert aged.erase_where({"context.user": "ann"}).count == 2
    assert [aged.get("a", key) for key in ("home", "summary", copy.key)] == [None] * 3
    assert aged.erase_where(session_id="s").count == 2
    assert verify_store(aged).ok


def test_an_erasure_by_a_dropped_text_says_that_it_cannot_tell(aged):
    drop(aged)
    home = aged.get("a", "home")
    for filter in ({"text": {"$contains": "Berlin"}}, {"$not": {"value": {"$contains": "walrus"}}, "kind": "semantic"}):
        for dry_run in (True, False):
            receipt = aged.erase_where(filter, dry_run=dry_run)
            [place] = [place for place in receipt.pending if place.kind == "compacted"]
            assert (receipt.count, receipt.complete, home.id in place) == (0, False, True)
    for filter in ({"text": "Berlin", "context.user": "eve"}, {"text": {"$contains": "Porto"}}):
        assert "compacted" not in aged.erase_where(filter).pending_kinds


def test_what_an_erasure_would_spare_or_a_framework_reads_back_is_kept(store, clock):
    berlin, lisbon = store.remember("I live in Berlin"), store.remember("I moved to Lisbon")
    store.put("a", "home", "Lives in Berlin", derived_from=[berlin])
    store.put("a", "home", "Lives in Lisbon", derived_from=[lisbon])
    for text in ("Likes Berlin", "Likes Berlin a lot"):
        store.put("a", "taste", text, derived_from=[berlin])
    with store.batch() as batch:
        batch.put("a", "note", "read from the history", kind="state")
        batch.delete("a", "note")
    clock.advance(10 * DAY)
    assert drop(store).versions == 1
    store.put("a", "taste", "Likes Berlin, and Lisbon", derived_from=[lisbon])
    store.erase(id=berlin.id)
    assert [memory.value for memory in store.query()] == ["I moved to Lisbon", "Lives in Lisbon"]


def test_a_redaction_reaches_what_is_left_of_a_dropped_version(aged):
    drop(aged)
    assert aged.redact("ann").count == 1
    assert aged.history("a", "home")[0].context == {"user": "[redacted]"}
    assert_compacted(aged)


@pytest.mark.parametrize("options", [{"drop_older_than": 0}, {"drop_older_than": "old"}, {"spaces": ["default"]}])
def test_wrong_arguments_drop_nothing(aged, options):
    with pytest.raises(InvalidInput):
        compact_store(aged, **options)
    assert aged.head() == 10
