import os

import pytest

from memory_interop import InvalidInput, MemoryStore
from memory_interop.audit import reads, revert, stats, trace
from memory_interop.engine import read_audit
from memory_interop.log import Derived
from memory_interop.model.filters import check_filter
from memory_interop.projections.catalog.cache import Catalog
from memory_interop.projections.catalog.parts import NAME
from memory_interop.requests.events import FindEvents
from tests.projections.histories import use_small_parts

LAST_FEW = {"context.n": {"$gte": 97}}


def fill(store, count, start=0):
    store.put_many({"agent_id": "a", "key": f"k{n}", "value": n, "context": {"n": n}} for n in range(start, count))


def rows_read(store, monkeypatch, work):
    log, counts = store.engine.log, []
    with monkeypatch.context() as patch:
        for name in ("read", "fetch", "scan", "trail", "marked", "reads"):

            def counted(*arguments, real=getattr(log, name)):  # noqa: B008
                counts.append(len(found := real(*arguments)))
                return found

            patch.setattr(log, name, counted)
        work()
    return sum(counts)


def stored(store):
    return store.engine.log.load_derived("default", NAME, 0, 10**6)


@pytest.fixture
def filled(store, monkeypatch):
    use_small_parts(monkeypatch, 16)
    fill(store, 100)
    return store


@pytest.mark.parametrize(
    "work",
    [
        lambda store: store.query(LAST_FEW | {"key_prefix": "k"}, order_by="key", limit=2),
        lambda store: store.query({"context.n": 98}),
        lambda store: store.count({"context.n": {"$gt": 5}}),
        lambda store: store.sweep(),
        lambda store: stats(store),
        lambda store: trace(store, store.get("a", "k1")),
        lambda store: revert(store, run_id="run", dry_run=True),
    ],
)
def test_a_fresh_handle_reads_no_more_of_a_longer_log(filled, open_store, monkeypatch, work):
    view = filled.acting_as("b", "run")
    view.put("b", "note", "seen", derived_from=[view.get("a", "k1").id])
    counts = []
    for start, end in ((100, 1100), (1100, 1900)):
        fill(filled, end, start)
        fill(filled, end + -filled.head() % 16, end)
        work(filled)
        fresh = open_store()
        counts.append(rows_read(fresh, monkeypatch, lambda: work(fresh)))  # noqa: B023
    assert counts[1] <= counts[0] < 600


def test_an_erasure_takes_only_its_part_and_what_was_held(filled, open_store):
    other = open_store()
    assert filled.count(LAST_FEW) == other.count(LAST_FEW) == 3
    assert filled.count({"context.n": 20}) == 1
    filled.erase("a", "k20")
    assert [first for first, _, _ in stored(filled)] == [1, 33, 49, 65, 81]
    assert filled.engine.projections[-1].states("default") == []
    assert filled.count({"context.n": 20}) == other.count({"context.n": 20}) == 0


def test_a_redaction_reaches_it(filled):
    filled.put("a", "secret", 1, {"place": "Lisbon"})
    fill(filled, 130, 100)
    assert filled.count({"context.place": "Lisbon"}) == 1
    filled.redact("Lisbon")
    assert filled.count({"context.place": "Lisbon"}) == 0


def test_reindex_stores_it_and_a_damaged_or_misplaced_part_is_made_again(filled, open_store):
    filled.reindex()
    sound = stored(filled)
    assert len(sound) == 6
    damaged = [Derived(1, 16, b""), Derived(17, 32, os.urandom(99)), Derived(33, 48, sound[0][2])]
    filled.engine.log.save_derived("default", NAME, damaged, 100)
    assert open_store().count({"context.n": {"$lt": 40}}) == 40
    assert stored(filled) == sound


def test_it_holds_nothing_beyond_its_bound(filled):
    catalog = Catalog(filled.engine.log, 0)
    assert catalog.table("default", 100, ["context.n"]).position == 100
    assert (catalog.size, catalog.states("default")) == (0, [])


def test_ranges_narrow_a_search_to_versions_current_or_not(filled):
    catalog = Catalog(filled.engine.log, 10**6)
    filled.put("a", "k99", "again", {"n": 0})
    assert catalog.within_ranges("default", 101, check_filter(LAST_FEW)).nonzero()[0].tolist() == [98, 99, 100]
    assert len(catalog.within_ranges("default", 50, check_filter(LAST_FEW))) == 51
    for filter in (None, {"context.n": 1}, {"value": {"$gt": 1}}):
        assert catalog.within_ranges("default", 101, check_filter(filter)) is None


def test_a_runs_reads_are_found_among_those_of_format_1(store, monkeypatch):
    monkeypatch.setattr(read_audit, "_PAGE", 4)
    store.put("a", "k", 1)

    def read_in(runs):
        for run in runs:
            store.acting_as("b", run).get("a", "k")

    with monkeypatch.context() as old:
        tagged = read_audit.ReadRecord
        old.setattr(read_audit, "ReadRecord", lambda *fields: tagged(*fields[:3], fields[3][1:], fields[4]))
        read_in(["one", "two"] * 5)
    read_in(["one", "three"] * 5)
    assert list(reads(store, "b", run_id="one")) == [each for each in reads(store) if each.run_id == "one"]
    before = rows_read(store, monkeypatch, lambda: list(reads(store, "b", run_id="one")))
    read_in(["four"] * 20)
    assert rows_read(store, monkeypatch, lambda: list(reads(store, "b", run_id="one"))) == before


def test_one_version_of_a_long_history_is_traced_without_the_others(store, monkeypatch):
    store.put_many({"agent_id": "a", "key": "k", "value": n} for n in range(400))
    versions, found = store.history("a", "k"), []
    assert rows_read(store, monkeypatch, lambda: found.append(trace(store, versions[-1].id, version=400))) < 200
    assert [event.value for event in found[0].origin + trace(store, versions[250]).origin] == [399, 250]


@pytest.mark.parametrize("asked", [{}, {"actors": ["a"], "derived_from": "x"}, {"version": 1}, {"memory_id": "x"}])
def test_finding_events_takes_one_sort_of_question(asked):
    with MemoryStore(":memory:", embedder="none") as store, pytest.raises(InvalidInput, match="only one"):
        store.run(FindEvents(**asked))
