"""Clocks that go backwards. A space's time is its clock's or its last event's, whichever is later."""

import random
import time
from datetime import timedelta

import pytest

from memory_interop import InvalidInput
from memory_interop.recall.feed.state import FeedState
from memory_interop.testing import FakeBackend, FakeClock
from tests.stress.children import run, say
from tests.stress.effort import SEED, effort
from tests.stress.stores import check_sound, opened, sentence

DAY = 86_400


def test_clocks_that_jump_about_never_reorder_the_log_or_change_the_past(location, record_property):
    chance, clocks = random.Random(SEED), [FakeClock() for _ in range(3)]
    stores = [opened(location, clock=clock) for clock in clocks]
    seen, steps, jumps_back = {}, effort(300, 3000), 0
    for number in range(steps):
        clock, store = chance.choice(list(zip(clocks, stores, strict=True)))
        clock.advance(jump := chance.choice([-DAY, -60, -1e-6, 0, 1, 60, DAY]))
        jumps_back += jump < 0
        key, verb = f"k{chance.randrange(12)}", chance.choice(["put", "put", "touch", "delete", "sweep"])
        if verb == "touch" and store.get("a", key):
            store.touch("a", key, 90)
        elif verb == "delete":
            store.delete("a", key)
        elif verb == "sweep":
            store.sweep()
        else:
            written = store.put("a", key, sentence(number), ttl=chance.choice([None, 30, DAY]))
            assert [store.get("a", key), store.search(written.text)[0].id] == [written, written.id]
            assert written.expires_at is None or written.expires_at > written.updated_at
        seen.setdefault(store.head(), store.query(as_of=store.head()))
    events = list(store.replay())
    assert [event.recorded_at for event in events] == sorted(event.recorded_at for event in events)
    last_at = {event.recorded_at: event.position for event in events}
    for store in stores:
        assert all(store.query(as_of=position) == memories for position, memories in seen.items())
        assert all(store.query(as_of=moment) == store.query(as_of=position) for moment, position in last_at.items())
        check_sound(store)
        store.close()
    record_property("steps", steps)
    record_property("jumps back", jumps_back)


@pytest.mark.parametrize("witness", [lambda store: store.sweep(), lambda store: store.put("a", "other", 1)])
def test_an_expiry_is_final_once_any_event_follows_it(store, clock, witness):
    store.put("a", "k", "a walrus", ttl=60)
    clock.advance(61)
    witness(store)
    clock.advance(-DAY)
    assert (store.get("a", "k"), store.count({"key": "k"})) == (None, 0)
    assert "k" not in [hit.key for hit in store.search("walrus")]
    assert store.put("a", "k", "again", expected_version=0).version == 2


def test_a_write_under_a_slow_clock_is_current_and_valid_from_the_logs_time(store, clock):
    first = store.put("a", "k", "first")
    clock.advance(-DAY)
    assert store.put("a", "k", "second").valid_from == first.valid_from
    assert store.put("a", "k", "third", valid_from=first.valid_from) == store.get("a", "k")
    store.put("a", "k", "back-filled", valid_from=clock())
    assert [store.get("a", "k", valid_at=at).value for at in (clock(), first.valid_from)] == ["back-filled", "third"]
    with pytest.raises(InvalidInput, match="future"):
        store.put("a", "k", "early", valid_from=first.valid_from + timedelta(days=1))


def write_with_the_system_clock_off(location, seconds):
    real = time.time_ns
    time.time_ns = lambda: real() + seconds * 10**9
    with opened(location) as store:
        store.sweep()
        say(store.put("a", "k", seconds, ttl=3600).position, store.get("a", "k").value, store.count())


def test_processes_whose_clocks_disagree_read_their_own_writes(location):
    for position, seconds in enumerate([0, -DAY, 60, -365 * DAY], 1):
        assert run(write_with_the_system_clock_off, location, seconds) == [[position, seconds, 1]]
    with opened(location) as store:
        check_sound(store)


def test_a_feeder_that_died_before_the_clock_went_back_does_not_hold_up_erasure(open_store, monkeypatch):
    store = open_store(backend=(backend := FakeBackend(timeout=2)))
    memory = store.remember("a walrus")
    store.search("walrus")
    FeedState(store.engine.log, "default", backend.name).open_shipment([memory.id], 12, store.head())
    monkeypatch.setattr(time, "time", lambda real=time.time: real() - DAY)
    assert store.erase(id=memory.id).pending == ()
    assert backend.held() == []
