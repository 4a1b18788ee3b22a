"""The store against a plain dict, in the present and at every past position."""

import copy
import itertools
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from memory_interop import NotFound, VersionConflict

KEYS = st.sampled_from(["a", "b", "c"])
TTLS = st.sampled_from([None, 2, 5])


class Machine(RuleBasedStateMachine):
    def __init__(self, store, clock):
        super().__init__()
        self.store, self.clock = store, clock
        self.current = {}  # key: {"value", "version", "valid_from", "expires_at"}
        self.versions = {}
        self.past = [({}, clock.now)]

    def live(self, state=None, now=None):
        state, now = self.current if state is None else state, now or self.clock.now
        return {key: m for key, m in state.items() if m["expires_at"] is None or m["expires_at"] > now}

    def logged(self):
        self.past.append((copy.deepcopy(self.current), self.clock.now))

    def expiry(self, ttl):
        return ttl and self.clock.now + timedelta(seconds=ttl)

    @rule(
        key=KEYS,
        value=st.integers(0, 9),
        ttl=TTLS,
        age=st.sampled_from([0, 0, 3, 100]),
        expected=st.none() | st.integers(0, 2),
    )
    def put(self, key, value, ttl, age, expected):
        live, valid_from = self.live().get(key), self.clock.now - timedelta(seconds=age)
        options = {"ttl": ttl, "valid_from": valid_from, "expected_version": None if age else expected}
        if options["expected_version"] not in (None, live["version"] if live else 0):
            with pytest.raises(VersionConflict):
                self.store.put("agent", key, f"word {value}", **options)
            return
        version = self.versions[key] = self.versions.get(key, 0) + 1
        assert self.store.put("agent", key, f"word {value}", **options).version == version
        if not live or valid_from >= live["valid_from"]:
            self.current[key] = {
                "value": f"word {value}",
                "version": version,
                "valid_from": valid_from,
                "expires_at": self.expiry(ttl),
            }
        self.logged()

    @rule(key=KEYS)
    def delete(self, key):
        assert self.store.delete("agent", key) == (key in self.live())
        if key in self.live():
            del self.current[key]
            self.versions[key] += 1
            self.logged()

    @rule(key=KEYS, ttl=TTLS)
    def touch(self, key, ttl):
        if key not in self.live():
            with pytest.raises(NotFound):
                self.store.touch("agent", key, ttl)
            return
        self.store.touch("agent", key, ttl)
        self.current[key]["expires_at"] = self.expiry(ttl)
        self.logged()

    @rule(key=KEYS)
    def erase(self, key):
        assert self.store.erase("agent", key).count == (key in self.versions)
        if self.versions.pop(key, None):
            for state in (self.current, *(state for state, _ in self.past)):
                state.pop(key, None)
            self.logged()

    @rule()
    def sweep(self):
        expired = self.current.keys() - self.live().keys()
        assert self.store.sweep() == len(expired)
        for key in expired:
            del self.current[key]
            self.logged()

    @rule(seconds=st.integers(1, 3))
    def wait(self, seconds):
        self.clock.advance(seconds)

    @rule(place=st.integers(0, 1000))
    def look_back(self, place):
        position = place % len(self.past)
        self.check(self.live(*self.past[position]), position)

    @invariant()
    def the_present_agrees(self):
        assert self.store.head() == len(self.past) - 1
        self.check(self.live(), None)

    def check(self, expected, as_of):
        got = filter(None, (self.store.get("agent", key, as_of=as_of) for key in "abc"))
        for memories in (got, self.store.query(as_of=as_of), self.store.search("word", as_of=as_of)):
            found = [
                (m.key, {name: getattr(m, name) for name in ("value", "version", "valid_from", "expires_at")})
                for m in memories
            ]
            assert sorted(found) == sorted(expected.items())
        assert self.store.count(as_of=as_of) == len(expected)


def test_the_store_behaves_as_a_dict_with_a_past(store, clock):
    spaces = (store.space(f"run-{number}") for number in itertools.count())

    @seed(20250101)
    def machine():
        return Machine(next(spaces), clock)

    limits = settings(
        max_examples=25, stateful_step_count=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(machine, settings=limits)
