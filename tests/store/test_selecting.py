"""Listings, counts, sweeps, statistics and traces give what a plain reading of the log gives."""

import random

import pytest

from memory_interop import PermissionDenied
from memory_interop.audit import lookups, revert, stats, trace
from memory_interop.model.filters import check_filter
from memory_interop.requests.events import FindEvents, GetTallies
from memory_interop.requests.reads import ORDERS
from tests.projections.histories import AGENTS, KEYS, VALUES, use_small_parts, write_history

SORT_KEYS = {
    "created": lambda memory: memory.id[22:],
    "updated": lambda memory: memory.position,
    "key": lambda memory: (memory.key, memory.agent_id),
}


@pytest.fixture
def written(store, clock, monkeypatch):
    use_small_parts(monkeypatch)
    return write_history(store, clock, seed=7, steps=90)


def random_filter(chance, depth=0):
    if depth < 2 and chance.random() < 0.3:
        parts = [random_filter(chance, depth + 1) for _ in range(2)]
        return chance.choice([{"$and": parts}, {"$or": parts}, {"$not": parts[0]}])
    bounds = [value for value in VALUES if type(value) in (int, float, str)]
    condition = chance.choice(
        [
            chance.choice(VALUES),
            {name: chance.choice(bounds) for name in chance.sample(["$gt", "$gte", "$lt", "$lte"], 1)},
            {"$gte": 0, "$not": {"$gt": chance.choice(bounds)}},
            {chance.choice(["$in", "$nin"]): chance.sample(VALUES, 3)},
            {chance.choice(["$ne", "$contains"]): chance.choice(VALUES)},
            {"$exists": chance.random() < 0.5},
        ]
    )
    field = chance.choice(["n", "n", "n", "m", "z", "n.b", "n.0"])
    others = [{}, {}, {"key_prefix": "p/"}, {"context.session_id": "s1"}, {"value": "one"}, {"expires_at": None}]
    return {f"context.{field}": condition} | chance.choice([*others, {"key": "p/1"}, {"key_regex": ".*[12]"}])


def check_selections(store, chance, rounds):
    for as_of in (None, chance.randrange(store.head())):
        found = (store.get(agent, key, as_of=as_of) for agent in AGENTS for key in KEYS)
        live = [memory for memory in found if memory]
        for _ in range(rounds):
            filter, order = chance.choice([random_filter(chance)] * 5 + [None]), chance.choice(ORDERS)
            agents, kinds = chance.choice([None, None, AGENTS[1:3]]), chance.choice([None, None, ["working"]])
            wanted = [
                memory
                for memory in sorted(live, key=SORT_KEYS[order.lstrip("-")], reverse=order[0] == "-")
                if memory.agent_id in (agents or AGENTS) and memory.kind in (kinds or [memory.kind])
                if filter is None or check_filter(filter).matches(memory)
            ]
            asked = {"agent_ids": agents, "kinds": kinds, "as_of": as_of}
            first = store.query(filter, order_by=order, limit=2, **asked)
            rest = store.query(filter, cursor=first.cursor, **asked) if first.cursor else []
            assert [*first, *rest] == wanted, (filter, order, asked)
            assert store.count(filter, **asked) == len(wanted), (filter, asked)


def test_queries_and_counts(store, open_store, written):
    chance, other = random.Random(1), open_store()
    check_selections(store, chance, 12)
    other.erase(id=store.query(limit=1)[0].id)
    other.put("a", "p/1", "one", {"n": 1})
    check_selections(store, chance, 6)


def refusing(store, monkeypatch, kind):
    """As for a narrowed token, which leaves only a reading of the whole log."""
    run = type(store).run

    def limited(self, request):
        if isinstance(request, kind):
            raise PermissionDenied("narrowed")
        return run(self, request)

    monkeypatch.setattr(type(store), "run", limited)


def test_statistics(store, written, monkeypatch):
    questions = [{}, {"interval": "hour", "kinds": ["working", "state"]}, {"as_of": 0}, {"as_of": store.head() // 2}]
    found = [stats(store, **asked) for asked in questions]
    assert found[0].total.expiries
    refusing(store, monkeypatch, GetTallies)
    assert found == [stats(store, **asked) for asked in questions]


def test_traces_and_reverts(store, written, monkeypatch):
    traced = [memory for memory in written[:12] if not store.history(id=memory.id)[0].erased]
    choices = [{"run_id": "r1"}, {"actor": ["x", "y"], "after": 50}, {"actor": "x", "run_id": "r2"}]

    def answers():
        return [trace(store, each) for each in traced], [revert(store, dry_run=True, **each) for each in choices]

    found = answers()
    assert {step.link for each in found[0] for step in each.affected} == {"derived", "exposed"}
    monkeypatch.setattr(lookups, "_FEW", -(10**6))
    monkeypatch.setattr(lookups, "_FEW_RUNS", 0)
    refusing(store, monkeypatch, FindEvents)
    assert found == answers()


def test_a_sweep_misses_nothing_that_came_after_the_last(store, open_store, clock, monkeypatch):
    use_small_parts(monkeypatch)
    other = open_store()
    store.put_many({"agent_id": "a", "key": str(n), "value": n, "ttl": 100 if n < 2 else None} for n in range(20))
    assert store.sweep() == 0
    other.touch("a", "0", None)
    other.touch("a", "5", 10)
    other.put("a", "new", 1, ttl=20)
    for seconds, due in ((9, 0), (1, 1), (0, 0), (10, 1), (0, 0), (79, 0), (1, 1), (10**6, 0)):
        clock.advance(seconds)
        assert (store.sweep(), other.sweep()) == (due, 0)
    assert [event.key for event in store.replay() if event.operation == "expire"] == ["5", "new", "1"]
