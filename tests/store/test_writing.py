import dataclasses
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from memory_interop import InvalidInput, LimitExceeded, NotFound, VersionConflict
from memory_interop.requests.writes import Put

VALUES = [
    None,
    True,
    0,
    -0.0,
    1.0,
    10**30,
    1e-300,
    "",
    "a\0b \U0001f600 \u2028",
    [],
    {},
    {"b": [1, {"a": None}], "a": ""},
]


def test_a_value_returns_as_it_was_written(open_store):
    for number, value in enumerate(VALUES):
        written = open_store().put("a", f"k{number}", value)
        read = open_store().get("a", f"k{number}")
        assert read == written
        assert repr(read.value) == repr(value)


def test_a_memory_is_frozen_and_its_own_copy(store, clock):
    value = {"tags": ["x"]}
    memory = store.put("a", "k", value, {"topic": "db"})
    value["tags"].append("y")
    assert (memory.value, memory.text, memory.kind, memory.actor) == ({"tags": ["x"]}, "tags: x", "semantic", "a")
    assert memory.created_at == memory.updated_at == memory.valid_from == clock.now
    with pytest.raises(dataclasses.FrozenInstanceError):
        memory.value = 1


def test_versions_are_never_reused_and_the_id_stays(store):
    first = store.put("a", "k", 1)
    assert store.delete("a", "k")
    assert not store.delete("a", "k")
    again = store.put("a", "k", 2)
    assert (again.id, again.version, again.position) == (first.id, 3, 3)
    assert [(event.operation, event.version) for event in store.history(id=first.id)] == [
        ("put", 1),
        ("delete", 2),
        ("put", 3),
    ]


def test_a_rewrite_keeps_its_metadata_and_renews_text_and_expiry(store):
    source = store.remember("a source")
    store.put("a", "k", "one", {"c": 1}, kind="working", text="custom", ttl=5, derived_from=[source], vector=[1, 2])
    store.put("a", "k", "two")
    memory = store.get("a", "k")
    assert (memory.context, memory.kind, memory.derived_from) == ({"c": 1}, "working", ((source.id, 1),))
    assert (memory.text, memory.expires_at) == ("two", None)
    assert store.put("a", "k", "three", {}, derived_from=[]).context == {}


def test_a_correction_keeps_the_expiry_and_both_authors(store):
    first = store.put("alice", "name", "Jon", ttl=60)
    second = store.correct(first.id, "John", actor="bob")
    assert (second.agent_id, second.actor, second.expires_at) == ("alice", "bob", first.expires_at)
    assert [(event.actor, event.value) for event in store.history("alice", "name")] == [
        ("alice", "Jon"),
        ("bob", "John"),
    ]
    assert [hit.value for hit in store.search("Jon John")] == ["John"]
    store.delete(id=first.id)
    with pytest.raises(NotFound):
        store.correct(first, "Johnny")


def test_expected_version_is_compared_with_what_get_returns(store, clock):
    store.put("a", "k", 1, expected_version=0, ttl=5)
    for write in (
        lambda: store.put("a", "k", 2, expected_version=0),
        lambda: store.delete("a", "k", expected_version=0),
    ):
        with pytest.raises(VersionConflict) as raised:
            write()
        assert (raised.value.expected, raised.value.actual) == (0, 1)
    clock.advance(5)
    with pytest.raises(VersionConflict):
        store.put("a", "k", 2, expected_version=1)
    assert store.put("a", "k", 2, expected_version=0).version == 2


@pytest.mark.parametrize(
    ("strategy", "first", "second", "result"),
    [
        ("merge", {"a": {"x": 1}, "b": 1}, {"a": {"y": 2}}, {"a": {"y": 2}, "b": 1}),
        ("append", [1], [2, 3], [1, 2, 3]),
        ("append", "ab", "c", "abc"),
        (lambda current, incoming: current.value + incoming, 2, 3, 5),
    ],
)
def test_conflict_strategies(store, strategy, first, second, result):
    assert store.put("a", "k", first, on_conflict=strategy).value == first
    assert store.put("a", "k", second, on_conflict=strategy, idempotency_key="once").value == result
    assert store.put("a", "k", second, on_conflict=strategy, idempotency_key="once").version == 2
    assert store.put("a", "k", first, on_conflict=strategy, expected_version=2).value == first
    assert store.put("a", "k", second, on_conflict=strategy, expected_version=2).value == result


@pytest.mark.parametrize("strategy", ["merge", lambda current, incoming: incoming])
def test_a_patch_does_not_recreate_what_was_deleted(store, strategy):
    store.delete(id=store.put("a", "k", {"a": 1}).id)
    with pytest.raises(VersionConflict):
        store.put("a", "k", {"b": 2}, expected_version=1, on_conflict=strategy)


def test_a_strategy_that_does_not_fit_stores_nothing(store):
    store.put("a", "k", [1])
    with pytest.raises(InvalidInput, match="two objects"):
        store.put("a", "k", {"a": 1}, on_conflict="merge")
    assert store.head() == 1


def test_a_conflict_function_loses_no_increment(open_store):
    def add(store):
        for _ in range(15):
            store.put("a", "n", 1, on_conflict=lambda current, incoming: current.value + incoming)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, [open_store(), open_store()] * 2))
    assert open_store().get("a", "n").value == 60


def test_an_idempotency_key_is_checked_before_the_version(store, clock):
    first = store.put("a", "k", 1, expected_version=0, ttl=60, idempotency_key="once")
    store.put("a", "k", 2)
    clock.advance(1)
    assert store.put("a", "k", 1, expected_version=0, ttl=60, idempotency_key="once") == first
    with pytest.raises(InvalidInput, match="idempotency"):
        store.put("a", "k", 9, idempotency_key="once")
    assert store.space("other").put("a", "k", 9, idempotency_key="once").value == 9
    assert store.delete("a", "k", idempotency_key="gone") is store.delete("a", "k", idempotency_key="gone") is True
    assert store.head() == 3


def test_a_call_that_stores_nothing_uses_up_its_idempotency_key(store):
    assert store.delete("a", "k", idempotency_key="delete") is False
    newer = store.put("a", "k", "newer")
    assert store.delete("a", "k", idempotency_key="delete") is False
    with pytest.raises(InvalidInput, match="other content"):
        store.put("a", "k", 1, idempotency_key="delete")
    first = store.remember("walrus")
    assert [store.remember("walrus", idempotency_key="remember") for _ in range(2)] == [first] * 2
    store.erase(id=first.id)
    with pytest.raises(NotFound):
        store.remember("walrus", idempotency_key="remember")
    assert store.query() == [newer]


def test_a_call_with_no_key_that_stores_nothing_logs_nothing(store):
    assert (store.delete("a", "k"), store.head()) == (False, 0)


def test_a_fact_that_becomes_true_again_is_the_newest(store, clock):
    first = store.remember("Lives in Berlin", context={"a": 1})
    clock.advance(1)
    store.remember("Lives in Lisbon")
    clock.advance(1)
    again = store.remember("Lives in Berlin", context={"b": 2})
    assert (again.id, again.version, again.valid_from, again.context) == (first.id, 2, clock.now, {"a": 1, "b": 2})
    assert [memory.text for memory in store.query(order_by="-updated")] == ["Lives in Berlin", "Lives in Lisbon"]


def test_remembering_again_takes_the_new_expiry_and_sources(store, clock):
    one, two = store.put("a", "one", 1), store.put("a", "two", 2)
    store.remember("walrus", ttl=5, derived_from=one)
    assert store.remember("walrus", ttl=60).expires_at == clock.now + timedelta(seconds=60)
    again = store.remember("walrus", derived_from=two)
    assert (again.expires_at, again.derived_from) == (None, ((one.id, 1), (two.id, 1)))
    assert again.id in store.erase(id=two.id).ids


def test_remembering_again_with_an_earlier_date_adds_to_the_past_only(store, clock):
    first = store.remember("walrus", valid_from="2020-01-01")
    for _ in range(2):
        again = store.remember("walrus", valid_from="2010-01-01", ttl=60)
    assert (again.valid_from, again.expires_at) == (first.valid_from, clock.now + timedelta(seconds=60))
    assert (store.get(id=first.id), store.head()) == (again, 3)
    assert store.get(id=first.id, valid_at="2015-01-01").text == "walrus"


def test_remembering_a_structured_memorys_text_keeps_its_value(store):
    store.put("default", "k", {"likes": "tea"}, text="Likes tea")
    assert store.remember("Likes tea", ttl=60).value == {"likes": "tea"}


def test_a_merged_value_keeps_the_sources_of_both_parts(store):
    one, two = store.put("a", "one", 1), store.put("a", "two", 2)
    store.put("a", "k", {"x": 1}, derived_from=one)
    assert store.put("a", "k", {"y": 2}, derived_from=two, on_conflict="merge").derived_from == (
        (one.id, 1),
        (two.id, 1),
    )


@pytest.mark.parametrize(
    ("value", "text", "corrected", "then"),
    [
        ("Jon", "Name: Jon", "John", "Name: John"),
        ({"body": {"note": "Jon"}, "n": 1}, "Jon", {"body": {"note": "John"}, "n": 2}, "John"),
        ({"n": 1}, "", {"n": 2}, ""),
        ({"n": 1}, "One apple", "Two apples", "Two apples"),
    ],
)
def test_a_correction_carries_a_chosen_text_along(store, value, text, corrected, then):
    assert store.correct(store.put("a", "k", value, text=text), corrected).text == then


def test_a_correction_asks_for_a_text_that_it_cannot_carry_along(store):
    memory = store.put("a", "k", {"n": 1}, text="One apple")
    with pytest.raises(InvalidInput, match="text="):
        store.correct(memory, {"n": 2})
    assert store.correct(memory, {"n": 2}, text="Two apples").text == "Two apples"


def test_a_batch_resolves_each_conflict_against_the_writes_before_it(store):
    def add(current, incoming):
        return current.value + incoming

    kept = store.put("a", "by id", 10)
    for key in "xyz":
        store.put("a", key, 10)
    with store.batch() as batch:
        batch.put("a", "x", 1, on_conflict=add)
        batch.delete("a", "y")
        for key in ("y", "z", "z", "new"):
            batch.put("a", key, 1, on_conflict=add)
        batch.delete(id=kept.id)
        batch.put("a", "by id", 1, on_conflict=add)
    assert [memory.value for memory in batch.results] == [11, 10, 1, 11, 12, 1, 10, 1]


def test_a_batch_commits_whole_or_not_at_all(store):
    store.put("a", "old", 0)
    with store.batch() as batch:
        batch.put("a", "n", 1)
        batch.put("a", "n", 2, on_conflict=lambda current, incoming: current.value + incoming)
        batch.delete("a", "old")
        assert store.head() == 1
    assert [memory.value for memory in batch.results] == [1, 3, 0]

    def attempt(last):
        with store.batch() as batch:
            batch.put("a", "x", 1)
            last(batch)

    with pytest.raises(VersionConflict):
        attempt(lambda batch: batch.put("a", "n", 9, expected_version=1))
    with pytest.raises(ZeroDivisionError):
        attempt(lambda _: 1 / 0)
    assert [(memory.key, memory.value) for memory in store.query()] == [("n", 3)]
    with pytest.raises(InvalidInput, match="inside its block"):
        batch.put("a", "late", 1)


def test_put_many_streams_and_says_where_it_stopped(store):
    items = [{"agent_id": "a", "key": f"k{n}", "value": n} for n in range(600)]
    with pytest.raises(InvalidInput, match=r"Item 601: .*'valeu'.* first 500 items are stored"):
        store.put_many(iter([*items, {**items[0], "valeu": 1}]))
    assert store.count() == 500
    assert store.put_many(items[500:]) == 100


def test_one_fact_through_two_entry_points_is_stored_once(store):
    first = store.put("default", "k", "Alice likes tea")
    assert [store.remember("Alice likes tea") for _ in range(3)] == [first] * 3
    assert store.remember("Alice likes tea", agent_id="other").id != first.id
    store.delete(id=first.id)
    store.add_messages([{"role": "user", "content": "Alice likes tea"}], session_id="s")
    again = store.remember("Alice likes tea")
    assert (again.id != first.id, again.kind) == (True, "semantic")


def test_expiry_is_immediate_and_nothing_older_resurfaces(store, clock):
    store.put("a", "k", "old walrus")
    store.put("a", "k", "new walrus", ttl=timedelta(seconds=10))
    clock.advance(9)
    assert store.touch("a", "k", 10).expires_at == clock.now + timedelta(seconds=10)
    clock.advance(9)
    assert store.get("a", "k").expires_at == store.search("walrus")[0].expires_at == store.query()[0].expires_at
    assert store.sweep() == 0
    clock.advance(1)
    assert (store.get("a", "k"), store.search("walrus"), store.count()) == (None, [], 0)
    with pytest.raises(NotFound):
        store.touch("a", "k", 10)
    assert (store.sweep(), store.sweep()) == (1, 0)
    assert [event.operation for event in store.history("a", "k")] == ["put", "put", "touch", "expire"]
    assert store.put("a", "k", "again").version == 3


def test_time_in_the_log_never_runs_backwards(store, clock):
    store.put("a", "short", 1, ttl=5)
    clock.advance(10)
    first = store.put("a", "k", 1)
    clock.advance(-3600)
    assert store.put("a", "k", 2).updated_at == first.updated_at
    assert (store.get("a", "k").value, store.get("a", "short")) == (2, None)


def test_a_back_filled_fact_does_not_displace_a_newer_one(store, clock):
    store.put("a", "city", "lives in Paris", valid_from="2024-06-01")
    assert store.put("a", "city", "lives in Rome", valid_from="2023-01-01").version == 2
    assert store.get("a", "city").value == store.search("lives")[0].value == store.query()[0].value == "lives in Paris"
    assert store.get("a", "city", valid_at="2023-07-01").value == "lives in Rome"
    assert [hit.value for hit in store.search("lives", valid_at="2023-07-01")] == ["lives in Rome"]
    assert store.get("a", "city", valid_at="2023-07-01", as_of=1) is None
    with pytest.raises(InvalidInput, match="Back-fill"):
        store.put("a", "city", "x", valid_from="2022-01-01", expected_version=1)
    with pytest.raises(InvalidInput, match="future"):
        store.put("a", "city", "x", valid_from=clock.now + timedelta(hours=1))
    assert store.put("a", "city", "x", valid_from=clock.now + timedelta(minutes=2)).valid_from == clock.now


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"key": ""}, InvalidInput),
        ({"key": None}, InvalidInput),
        ({"agent_id": "a\0"}, InvalidInput),
        ({"key": "\xe9" * 513}, LimitExceeded),
        ({"value": float("nan")}, InvalidInput),
        ({"value": {1: 2}}, InvalidInput),
        ({"value": {"a"}}, InvalidInput),
        ({"value": "\ud800"}, InvalidInput),
        ({"value": nested(101)}, LimitExceeded),
        ({"context": [1]}, InvalidInput),
        ({"kind": "fact"}, InvalidInput),
        ({"ttl": 0}, InvalidInput),
        ({"ttl": 1, "expires_at": "2030-01-01"}, InvalidInput),
        ({"valid_from": "yesterday"}, InvalidInput),
        ({"vector": [0, 0]}, InvalidInput),
        ({"expected_version": True}, InvalidInput),
        ({"on_conflict": "replace"}, InvalidInput),
        ({"derived_from": ["no such id"]}, NotFound),
        ({"schema": "no such schema"}, NotFound),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(store, arguments, error):
    with pytest.raises(error):
        store.put(**{"agent_id": "a", "key": "k", "value": 1} | arguments)
    assert store.head() == 0


def test_names_and_nesting_at_their_limits_are_taken(store):
    longest = store.space("s" * 1024)
    longest.put("a" * 1024, "k" * 1024, nested(100))
    assert longest.get("a" * 1024, "k" * 1024).value == nested(100)


def test_a_put_by_id_keeps_the_expiry_unless_it_gives_one(store):
    memory = store.put("a", "k", 1, ttl=60)
    later = memory.expires_at + timedelta(seconds=60)
    puts = [Put(id=memory.id, value=2, **expiry) for expiry in ({}, {"ttl": 120}, {"expires_at": memory.expires_at})]
    assert [each.expires_at for [each] in store.commit(puts)] == [memory.expires_at, later, memory.expires_at]
