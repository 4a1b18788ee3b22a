"""These use `location` for one end of each copy, so that the other logs' tests can run them too."""

from contextlib import ExitStack

import pytest

from memory_interop import InvalidInput, MemoryStore, SchemaViolation
from memory_interop.testing import FakeEmbedder
from memory_interop.transfer import backup_store, copy_store, restore_store, verify_store
from memory_interop.transfer.store_copy import CopyReport
from tests.transfer.sample import answers, contents, fill


class Interrupted(Exception):
    pass


class CountingEmbedder(FakeEmbedder):
    def __init__(self):
        super().__init__()
        self.texts = []

    def embed(self, texts):
        self.texts += texts
        return super().embed(texts)


@pytest.fixture(params=["from it", "into it"])
def ends(request, location, tmp_path, clock):
    places = [location, tmp_path / "other.db"][:: 1 if request.param == "from it" else -1]
    with ExitStack() as stack:
        yield [stack.enter_context(MemoryStore(at, embedder=CountingEmbedder(), clock=clock)) for at in places]


def test_a_copy_is_the_same_store(ends, clock):
    source, target = ends
    fill(source, clock)
    report = copy_store(source, target)
    assert report == CopyReport(spaces=3, added=source.head() + 3, skipped=0, read_records=3)
    assert contents(target) == contents(source)
    assert answers(target) == answers(source)
    assert verify_store(target).problems == ()
    assert target.put("a", "city", "Ana lives in Lisbon", idempotency_key="first").position == 1
    assert target.add_messages([{"role": "user", "content": "hello", "id": "m1"}], session_id="s") == []
    with pytest.raises(SchemaViolation):
        target.put("a", "finding", {})


def test_a_copy_embeds_nothing_again(ends, clock):
    source, target = ends
    fill(source, clock, notes=20)
    copy_store(source, target)
    assert target.search("topic 3")
    assert not [text for text in target.engine._searcher._embedder.texts if text.startswith("note")]


def test_a_stopped_copy_resumes_and_brings_erasures_along(ends, clock):
    source, target = ends
    fill(source, clock)

    def stop(done, total):
        if done > 100:
            raise Interrupted

    with pytest.raises(Interrupted):
        copy_store(source, target, progress=stop)
    assert 0 < target.head() < source.head()
    source.erase("a", "city")
    assert copy_store(source, target).skipped > 100
    assert contents(target) == contents(source)
    assert verify_store(target).problems == ()
    assert copy_store(source, target).added == 0


def test_a_copy_of_a_busy_store_ends_at_a_commit_past_every_erasure(ends, clock):
    source, target = ends
    fill(source, clock)

    def meddle(done, total):
        if done > 100 and source.get("n", "k0"):
            source.erase_where({"key": {"$in": ["k0", "k299"]}})  # one copied already, one not yet
        with source.batch() as batch:
            batch.put("pair", "left", done)
            batch.put("pair", "right", done)

    copy_store(source, target, progress=meddle)
    assert target.get("n", "k0") is target.get("n", "k299") is None
    assert target.get("pair", "left").value == target.get("pair", "right").value
    assert verify_store(target).problems == ()


@pytest.mark.parametrize("history", ["another", "longer", "forked"])
def test_a_target_with_events_of_its_own_is_left_untouched(ends, history):
    source, target = ends
    source.space("z").put("a", "k", 1)
    if history != "another":
        copy_store(source, target)
    if history == "forked":
        source.space("z").put("a", "k", 3)
    source.space("a").put("a", "k", 1)
    target.space("z").put("a", "k", 2)
    before = contents(target)
    with pytest.raises(InvalidInput, match=r"space 'z'.*Nothing was copied"):
        copy_store(source, target)
    assert contents(target) == before


def test_a_store_is_not_copied_onto_itself(open_store):
    with pytest.raises(InvalidInput, match="another target"):
        copy_store(open_store(), open_store())


def test_a_backup_restores_to_the_same_store(ends, clock, tmp_path):
    source, target = ends
    fill(source, clock, notes=20)
    assert backup_store(source, tmp_path / "backup.db") == restore_store(tmp_path / "backup.db", target)
    assert contents(target) == contents(source)
