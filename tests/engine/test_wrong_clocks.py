"""One writer's clock is a year ahead."""

import time

import pytest

from memory_interop import InvalidInput, MemoryStore
from memory_interop.learning import Retention, apply_retention
from memory_interop.testing import FakeClock

DAY = 86_400
RULES = [Retention("semantic", max_age=90 * DAY, action="erase"), Retention("reads", max_age=90 * DAY)]


@pytest.fixture
def store(location):
    with MemoryStore(location, embedder="none") as store:
        store.put("a", "k", "a walrus", ttl=30 * DAY)
        store.acting_as("reader").get("a", "k")
        yield store


@pytest.mark.parametrize(
    "harm",
    [
        lambda store: store.put("b", "k", 1),
        lambda store: store.space("new").put("b", "k", 1),
        lambda store: store.sweep(),
        lambda store: store.register_schema("any", {}),
        lambda store: apply_retention(store, RULES[:1]),
        lambda store: apply_retention(store, RULES[1:]),
    ],
)
def test_a_given_clock_that_is_ahead_changes_nothing(store, location, harm):
    with MemoryStore(location, embedder="none", clock=lambda: time.time() + 365 * DAY) as ahead:
        with pytest.raises(InvalidInput, match="in the future"):
            harm(ahead)
        assert ahead.get("a", "k") is None  # it can still read, by its own time
    assert (store.head(), store.count(), store.spaces()) == (1, 1, ["default"])


def test_a_tests_clock_may_go_anywhere_in_its_own_store(location):
    clock = FakeClock()
    for version in (1, 2):
        with MemoryStore(location, embedder="none", clock=clock) as store:
            clock.advance(36_500 * DAY)
            assert store.put("a", "k", 1).version == version


def test_a_write_while_the_machines_clock_was_ahead_expires_nothing(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda real=time.time_ns: real() + 365 * DAY * 10**9)
        store.put("b", "k", "early")
    assert (store.sweep(), [hit.key for hit in store.search("walrus")]) == (0, ["k"])
    assert apply_retention(store, RULES)[0].erased == ()
    code = store.put("a", "code", 1234, ttl=60)
    assert code.expires_at.timestamp() < time.time() + DAY > code.valid_from.timestamp()
    assert store.put("b", "k", "later") == store.get("b", "k")
    times = [event.recorded_at for event in store.replay()]
    assert times == sorted(times)
