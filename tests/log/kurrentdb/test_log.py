"""What is particular to this log. The tests that ask for `stand_in` need its hooks, and never use a real server."""

import json
import os
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from kurrentdbclient import KurrentDBClient, NewEvent, StreamState

from memory_interop import (
    IncompatibleStore,
    InvalidInput,
    LimitExceeded,
    MemoryInteropError,
    MemoryStore,
    StoreUnavailable,
)
from memory_interop.log import open_log
from memory_interop.log.kurrentdb import log as log_module
from memory_interop.log.kurrentdb import streams
from memory_interop.log.kurrentdb.replica import Draft
from memory_interop.transfer import copy_store, verify_store
from tests.log.kurrentdb.stand_in import Lost
from tests.transfer.sample import contents, fill

SECRET = "tangerine"
LARGE = [{"agent_id": "a", "key": str(n), "value": str(n) * 300_000, "kind": "state"} for n in range(8)]


@pytest.fixture
def connect(stand_in):
    stores = []

    def connect(replica=":memory:", patience=60):
        stores.append(MemoryStore(f"{stand_in.url}&replica={replica}&reconnect_timeout={patience}", embedder="none"))
        return stores[-1]

    yield connect
    for store in stores:
        store.close()


@pytest.fixture
def client(stand_in):
    with KurrentDBClient(stand_in.url) as client:
        yield client


def once(stand_in, hook, marker, action):
    """Runs `action` at the next append that holds `marker`."""

    def run(stream, events):
        if any(marker.encode() in event.data + event.metadata["type"].encode() for event in events):
            setattr(stand_in, hook, lambda *_: None)
            action()

    setattr(stand_in, hook, run)


def lose():
    raise Lost


def values(store):
    return [event.value for event in store.replay()]


def stream_of(store):
    return store.engine.log._streams.of("default")


def in_files(folder, text):
    return any(text.encode() in file.read_bytes() for file in Path(folder).glob("*.db*"))


def test_a_deleted_replica_is_rebuilt_from_the_streams(location, tmp_path, clock):
    location = location.replace(":memory:", str(tmp_path))
    with MemoryStore(location, embedder="none", clock=clock) as store:
        fill(store, clock, notes=20)
        before = contents(store)
    (replica,) = tmp_path.glob("*.db")
    replica.write_bytes(b"damaged" * 1000)
    with pytest.raises(StoreUnavailable, match="delete it"):
        open_log(location)
    replica.unlink()
    with MemoryStore(location, embedder="none") as store:
        assert contents(store) == before
        assert verify_store(store).ok


def test_the_limit_is_on_one_event_and_not_on_a_commit(store, open_store):
    assert store.engine.log.max_event_bytes == 1_000_000
    with pytest.raises(LimitExceeded, match="limit of 1,000,000"), store.batch() as batch:  # noqa: PT012
        batch.put("a", "small", 1)
        batch.put("a", "large", "x" * 1_000_000)
    assert store.head() == 0
    store.put("a", "large", "x" * 999_000)
    assert store.put_many(LARGE) == 8
    assert store.erase("a", "3").count == 1
    assert [memory.key for memory in open_store().query()] == ["large", *"0124567"]


def test_a_copy_names_the_event_that_is_too_large(store):
    with MemoryStore(":memory:", embedder="none") as source:
        for value in (1, "x" * 2_000_000, 3):
            source.put("a", "k", value)
        with pytest.raises(LimitExceeded, match="Position 2 of 'default'"):
            copy_store(source, store)


def test_a_servers_lower_limit_is_explained(connect, stand_in):
    store = connect()
    stand_in.max_append_bytes = 5000
    with pytest.raises(LimitExceeded, match="Lower"):
        store.put("a", "k", "x" * 6000)


def test_writers_and_erasers_on_many_replicas_lose_nothing(open_store):
    def work(number):
        store = open_store(embedder="none")
        for turn in range(6):
            store.put("a", "list", [[number, turn]], on_conflict="append")
            store.put("a", f"secret{number}", SECRET)
            store.erase("a", f"secret{number}")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    store = open_store()
    assert sorted(store.get("a", "list").value) == [[number, turn] for number in range(3) for turn in range(6)]
    assert (store.count(), store.head(), verify_store(store).problems) == (1, 54, ())


def test_a_writer_that_came_second_decides_again(connect, stand_in):
    store, rival = connect(), connect()
    once(stand_in, "before_append", "mine", lambda: rival.put("a", "k", ["theirs"]))
    assert store.put("a", "k", ["mine"], on_conflict="append").value == ["theirs", "mine"]


@pytest.mark.parametrize("hook", ["before_append", "after_append"])
def test_an_append_whose_answer_is_lost_is_stored_once(connect, stand_in, hook):
    store = connect()
    once(stand_in, hook, "marker", lose)
    store.put("a", "k", "marker")
    assert values(connect()) == ["marker"]


def test_a_lost_answer_is_not_doubled_when_a_rewrite_and_a_scavenge_come_between(connect, stand_in):
    store, other = connect(), connect()
    other.put("a", "secret", SECRET)
    once(stand_in, "after_append", "marker", lambda: (other.erase("a", "secret"), stand_in.scavenge(), lose()))
    store.put("a", "k", "marker")
    assert values(connect()) == [None, "marker", None]


@pytest.mark.parametrize(("theirs", "is_lost"), [("mine", False), ("theirs", False), ("theirs", True)])
def test_a_rivals_write_at_the_same_instant_is_not_taken_for_ones_own(stand_in, clock, theirs, is_lost):
    def come_first():
        rival.put("a", "k", [theirs], on_conflict="append")
        rival.erase("a", "secret")
        if is_lost:
            lose()

    location = f"{stand_in.url}&replica=:memory:"
    with MemoryStore(location, clock=clock) as store, MemoryStore(location, clock=clock) as rival:
        store.put("a", "secret", SECRET)
        store.put("a", "k", [])
        once(stand_in, "before_append", "mine", come_first)
        store.put("a", "k", ["mine"], on_conflict="append")
        assert store.get("a", "k").value == [theirs, "mine"]


def test_an_append_that_is_never_answered_is_reported_as_unknown(connect, stand_in):
    store = connect(patience=0)
    store.put("a", "k", 1)
    stand_in.before_append = lambda *_: lose()
    with pytest.raises(StoreUnavailable, match="may or may not be stored"):
        store.put("a", "k", 2)


def test_a_commit_of_several_appends_counts_whole_or_not_at_all(connect, stand_in, monkeypatch):
    monkeypatch.setattr(log_module, "_ABANDONED_SECONDS", 0.1)
    store, reader, heads = connect(patience=0), connect(), []
    store.put("a", "first", 1)
    stand_in.before_append = lambda _, events: b"3333" in events[0].data and lose()
    with pytest.raises(StoreUnavailable):
        store.put_many(LARGE)
    assert stand_in.holds("2222")
    assert values(reader) == values(connect()) == [1]
    stand_in.before_append = lambda *_: heads.append(reader.head())
    store.put_many(LARGE)
    assert (heads, reader.head(), connect().head()) == ([1, 1, 1], 9, 9)


def test_a_replica_never_answers_for_a_server_that_is_down(connect, stand_in):
    store, patient = connect(patience=0), connect()
    store.put("a", "k", "kept")
    assert store.search("kept")
    stand_in.stop()
    for call in (lambda: store.get("a", "k"), lambda: store.search("kept"), store.spaces, connect):
        with pytest.raises(StoreUnavailable, match="server is up"):
            call()
    assert store.health()["ok"] is False
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(patient.put, "a", "k", "later")
        stand_in.start()
        assert writing.result().version == 2


def test_erasure_reaches_the_stream_and_every_replica_and_is_complete_after_the_scavenge(
    connect, stand_in, client, tmp_path, monkeypatch
):
    monkeypatch.setattr(streams, "_ERASURE_CHECK_SECONDS", 0)
    store, elsewhere, stopped = (connect(tmp_path / name) for name in "abc")
    store.put("a", "kept", "something else")
    store.put("a", f"{SECRET}-key", f"{SECRET} value", {"note": SECRET})
    store.acting_as("b").search(SECRET)
    assert elsewhere.search(SECRET)
    assert stopped.search(SECRET)
    stopped.close()

    receipt = store.erase("a", f"{SECRET}-key")
    assert (receipt.count, receipt.complete, "scavenge" in receipt.pending[0]) == (1, False, True)
    assert not any(SECRET.encode() in event.data + event.metadata for event in client.get_stream(stream_of(store)))
    assert [in_files(tmp_path / name, SECRET) for name in "abc"] == [False, True, True]
    elsewhere.space("another").head()
    connect(tmp_path / "c").space("another").head()
    assert not any(in_files(tmp_path / name, SECRET) for name in "abc")

    assert stand_in.holds(SECRET)
    assert not store.erase("a", f"{SECRET}-key").complete
    stand_in.scavenge()
    assert not stand_in.holds(SECRET)
    assert store.erase("a", f"{SECRET}-key").complete
    assert contents(connect()) == contents(elsewhere) == contents(store)


@pytest.mark.parametrize("step", ["SpaceErasedFrom", "StreamRewritten", "$metadata"])
def test_an_interrupted_erasure_says_so_and_erasing_again_finishes_it(connect, stand_in, step):
    store = connect(patience=0)
    store.put("a", "k", SECRET)
    stand_in.before_append = lambda _, events: events[0].metadata["type"] == step and lose()
    assert "erase again" in store.erase("a", "k").pending[0]
    assert connect().get("a", "k", as_of=1) is None
    stand_in.before_append = lambda *_: None
    connect().erase("a", "k")
    stand_in.scavenge()
    assert not stand_in.holds(SECRET)


def test_an_interrupted_erasure_names_the_space_that_keeps_a_query(connect, stand_in):
    store = connect(patience=0)
    memory = store.space("team").remember("a walrus")
    assert store.space("alice", also_read=["team"]).acting_as("b").search(f"walrus {SECRET}")
    stand_in.before_append = lambda _, events: events[0].metadata["type"] == "StreamRewritten" and lose()
    assert "erase again in the space 'alice'" in " ".join(store.space("team").erase(id=memory.id).pending)
    stand_in.before_append = lambda *_: None
    assert stand_in.holds(SECRET)
    connect().space("alice").erase_where(ids=[])
    stand_in.scavenge()
    assert not stand_in.holds(SECRET)


def test_a_busy_writer_waits_for_a_rewrite_rather_than_starve_it(connect, monkeypatch):
    monkeypatch.setattr(log_module, "_ABANDONED_SECONDS", 120)
    store, rival, rewrite, writes = connect(), connect(), Draft.restate, []
    store.put("a", "k", SECRET)

    def slowly(draft):
        writes.append(pool.submit(rival.put, "a", "rival", 1))
        wait(writes, timeout=0.5)
        rewrite(draft)

    monkeypatch.setattr(Draft, "restate", slowly)
    with ThreadPoolExecutor(1) as pool:
        assert "scavenge" in store.erase("a", "k").pending[0]
    assert [write.result().position for write in writes] == [3]


def test_a_stream_that_someone_cut_is_an_error_and_not_a_shorter_history(connect, client):
    store = connect()
    for value in range(3):
        store.put("a", "k", value)
    client.set_stream_metadata(stream_of(store), metadata={"$tb": 2})
    with pytest.raises(StoreUnavailable, match="lacks events"):
        connect().get("a", "k")


@pytest.mark.parametrize("written_since", [0, 1, 2])
def test_a_replica_that_is_ahead_of_a_restored_server_is_refused(connect, stand_in, written_since):
    store = connect()
    for value in range(2):
        store.put("a", "k", value)
    assert store.head() == 2
    stand_in.roll_back(1)
    for _ in range(written_since):
        connect().put("a", "k", "another history")
    with pytest.raises(StoreUnavailable, match="delete its replica"):
        store.get("a", "k")


@pytest.mark.parametrize(
    ("type", "data", "said"),
    [("Theirs", {}, "not a memory-interop"), ("StoreCreated", {"identity": "00", "format": 3}, "Upgrade")],
)
def test_a_foreign_or_newer_store_is_refused_untouched(connect, client, stand_in, type, data, said):
    event = NewEvent(type, json.dumps(data).encode())
    client.append_to_stream("MemoryInterop_default.store", events=event, current_version=StreamState.NO_STREAM)
    with pytest.raises(IncompatibleStore, match=said):
        connect()
    assert len(stand_in.all) == 1


def test_another_writers_event_in_a_spaces_stream_is_not_passed_over(connect, client):
    store = connect()
    client.append_to_stream(stream_of(store), events=NewEvent("Theirs", b"{}"), current_version=StreamState.ANY)
    with pytest.raises(IncompatibleStore, match="nothing else write"):
        store.head()


def test_a_forked_child_is_told_to_open_its_own_store(store, monkeypatch):
    with monkeypatch.context() as child:
        child.setattr(os, "getpid", lambda: -1)
        with pytest.raises(StoreUnavailable, match="fork"):
            store.put("a", "k", 1)


@pytest.mark.parametrize(
    "form",
    [
        "admin:hunter2@{host}?reconnect_timeout=0",
        "admin:x@hunter2@{host}?tls=false",
        "admin:hunter2/x@{host}?tls=false",
        "admin:1?hunter2@{host}?tls=false",
        ":hunter2@{host}",
        "admin:hunter2@{host}?nonsense=1",
    ],
)
def test_no_error_shows_the_password(stand_in, form):
    location = "kurrentdb://" + form.format(host=f"127.0.0.1:{stand_in.port}")
    with pytest.raises(MemoryInteropError) as raised:
        open_log(location)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("option", ["store=a-b", "max_event_bytes=1", "reconnect_timeout=x", "NodePreference=follower"])
def test_a_bad_option_is_named(stand_in, option):
    with pytest.raises(InvalidInput, match=option.partition("=")[0]):
        open_log(f"{stand_in.url}&{option}")
