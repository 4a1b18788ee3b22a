import asyncio
import threading

import pytest
from pydantic import BaseModel

from memory_interop import InvalidInput, LimitExceeded, SchemaViolation, StoreUnavailable
from memory_interop.adapters import AutoGenAdapter, CrewAIAdapter, LangGraphAdapter
from memory_interop.schemas import Field, MemorySchema

FILTERS = [
    ({"context.confidence": {"$gte": 0.8}}, "findings_1"),
    ({"context.confidence": {"$gt": 0, "$lt": 0.9}}, "findings_2"),
    ({"context.confidence": {"$lte": 1}}, "findings_1 findings_2"),
    ({"value.topic": "db"}, "findings_1"),
    ({"value.topic": {"$ne": "db"}}, "findings_2 note"),
    ({"value.topic": {"$in": ["db", "ui"]}}, "findings_1 findings_2"),
    ({"value.topic": {"$nin": ["db"]}}, "findings_2 note"),
    ({"value.topic": {"$in": []}}, ""),
    ({"value.tags": {"$contains": "x"}}, "findings_1"),
    ({"value.tags.0": "x"}, "findings_1"),
    ({"value.tags": ["x"]}, "findings_1"),
    ({"value.n": 1.0}, "findings_1"),
    ({"value.n": True}, "findings_2"),
    ({"value.deep.er": "z"}, "findings_2"),
    ({"context.f59": 59}, "note"),
    ({"text": {"$contains": "plain"}}, "note"),
    ({"context.confidence": {"$exists": False}}, "note"),
    ({"context.empty": None}, "findings_2"),
    ({"expires_at": {"$exists": True}}, "note"),
    ({"valid_from": {"$lt": "2021-01-01"}}, "findings_1"),
    ({"key_regex": "findings_.*"}, "findings_1 findings_2"),
    ({"key_regex": "findings"}, ""),
    ({"key_prefix": "no"}, "note"),
    ({"agent_id": "b", "kind": "working"}, "note"),
    ({"$or": [{"value.topic": "nothing"}, {"key": "note"}]}, "note"),
    ({"$or": [{"value.topic": "db"}, {"agent_id": "b"}]}, "findings_1 note"),
    ({"$and": [{"agent_id": "a"}, {"$not": {"value.topic": "db"}}]}, "findings_2"),
    ({"version": {"$not": {"$eq": 1}}}, ""),
]


@pytest.mark.parametrize("order", ["created", "-created", "-updated", "key"])
def test_paging_a_prefix_or_a_session_misses_nothing_where_it_thins_out(store, order):
    wanted = [n for n in range(600) if n < 150 or n % 70 == 0 or n > 450]
    stems = ["in" if n in wanted else "out" for n in range(600)]
    store.put_many(
        {"agent_id": "a", "key": f"{stem} {n:03}", "value": n, "context": {"session_id": stem}}
        for n, stem in enumerate(stems)
    )
    for filter in ({"key_prefix": "in"}, {"context.session_id": "in"}):
        page = store.query(filter, order_by=order, limit=7)
        values = [memory.value for memory in page]
        while page.cursor:
            page = store.query(filter, limit=7, cursor=page.cursor)
            values += [memory.value for memory in page]
        assert values == sorted(wanted, reverse=order[0] == "-")


def test_a_filter_means_the_same_in_every_verb(store):
    store.put("a", "findings_1", {"topic": "db", "tags": ["x"], "n": 1}, {"confidence": 0.9}, valid_from="2020-01-01")
    store.put("a", "findings_2", {"topic": "ui", "n": True, "deep": {"er": "z"}}, {"confidence": 0.5, "empty": None})
    store.put("b", "note", "a plain topic", {f"f{n}": n for n in range(60)}, kind="working", ttl=60)
    for filter, keys in FILTERS:
        assert [memory.key for memory in store.query(filter)] == keys.split(), filter
        assert sorted(hit.key for hit in store.search("topic", filter=filter)) == keys.split(), filter
        assert store.count(filter) == store.erase_where(filter, dry_run=True).count == len(keys.split()), filter


@pytest.mark.parametrize(
    "filter",
    [
        {"topic": "db"},
        {"value.a": {"$like": "x"}},
        {"value.a": {"gte": 1}},
        {"$nor": []},
        {"$or": {}},
        {"key_regex": "(?=a)"},
        {"key.a": 1},
        [],
        "a",
    ],
)
def test_a_wrong_filter_raises_even_on_an_empty_store(store, filter):
    for verb in (store.query, store.count, store.erase_where, lambda filter: store.search("x", filter=filter)):
        with pytest.raises(InvalidInput):
            verb(filter)


def test_read_limits(store):
    store.put("a", "a" * 1000, 1)
    assert store.count({"value": {"$in": list(range(1000))}}) == 1
    assert store.count({"key_regex": "(a+)+b"}) == 0
    assert len(store.search("x " * 32768, top_k=1000)) == 1
    for call in (
        lambda: store.count({"value": {"$in": list(range(1001))}}),
        lambda: store.search("x" * 65537),
        lambda: store.search("x", top_k=1001),
    ):
        with pytest.raises(LimitExceeded):
            call()


@pytest.mark.parametrize(
    ("order_by", "keys"),
    [
        ("created", "b \xe9 B a"),
        ("updated", "\xe9 B a b"),
        ("key", "B a b \xe9"),
        ("-key", "\xe9 b a B"),
        ("-updated", "b a B \xe9"),
    ],
)
def test_a_cursor_pins_its_moment(store, order_by, keys):
    for key in ("b", "\xe9", "B", "a", "b"):
        store.put("a", key, 1, kind="state")
    assert [memory.key for memory in store.query(order_by=order_by, offset=1, limit=2)] == keys.split()[1:3]
    first = store.query(order_by=order_by, limit=2)
    store.put("a", "aa", 1)
    store.delete("a", keys.split()[-1])
    second = store.query(order_by=order_by, limit=2, offset=1, cursor=first.cursor)
    assert [memory.key for memory in first + second] == keys.split()
    assert second.cursor is None
    for cursor in ("nonsense", first.cursor):
        with pytest.raises(InvalidInput, match="cursor"):
            store.space("other").query(cursor=cursor)


def test_as_of_takes_a_position_a_datetime_or_text(store, clock):
    start = clock.now
    store.put("a", "k", "first walrus", ttl=100)
    between = clock.advance(10)
    clock.advance(10)
    store.put("a", "k", "second walrus")
    clock.advance(1000)
    for as_of in (1, start, between, between.isoformat()):
        found = [store.get("a", "k", as_of=as_of), *store.query(as_of=as_of), *store.search("walrus", as_of=as_of)]
        assert [memory.value for memory in found] == ["first walrus"] * 3
    assert (store.count(as_of=0), store.count(as_of="2001-01-01")) == (0, 0)
    for wrong in (3, -1, True, 1.5, "soon", start.replace(tzinfo=None)):
        with pytest.raises(InvalidInput):
            store.get("a", "k", as_of=wrong)


def test_diff(store, clock):
    for key in ("same", "changed", "deleted"):
        store.put("a", key, 1)
    store.put("a", "expired", 1, ttl=5)
    store.put("a", "changed", 2)
    store.delete("a", "deleted")
    store.put("a", "added", 1)
    clock.advance(5)
    changes = {change.memory.key: change for change in store.diff(4)}
    assert {key: change.type for key, change in changes.items()} == {
        "changed": "changed",
        "deleted": "removed",
        "expired": "removed",
        "added": "added",
    }
    assert (changes["changed"].before.value, changes["changed"].after.value) == (1, 2)
    assert [change.type for change in store.diff(7, 6)] == ["removed"]


def test_replay(store):
    for agent, value in (("a", 1), ("b", 2), ("a", 3)):
        store.put(agent, "k", value)
    assert [event.position for event in store.replay()] == [1, 2, 3]
    assert [event.value for event in store.replay(agent_id="a")] == [1, 3]
    assert (
        [event.value for event in store.replay(from_version=2)]
        == [event.value for event in store.replay(after=2)]
        == [3]
    )


def test_subscribe_catches_up_follows_and_resumes(store, open_store):
    store.put("a", "k", 1)
    from_start, from_now = store.subscribe(after=0, agent_ids=["a"], timeout=60), store.subscribe(timeout=60)
    assert next(from_start).value == 1
    writer = threading.Timer(
        0.05, open_store().put_many, [[{"agent_id": agent, "key": "k", "value": agent} for agent in "ba"]]
    )
    writer.start()
    assert (next(from_start).position, next(from_now).position) == (3, 2)
    writer.join()
    assert [event.position for event in store.subscribe(after=1, timeout=0)] == [2, 3]


def test_spaces_are_views_that_never_mix(open_store):
    store = open_store(space=None)
    alice, bob = store.space("acme/alice@x.org"), store.space("bob")
    alice.put("a", "k", "of Alice")
    bob.put("a", "k", "of Bob")
    assert (alice.get("a", "k").value, alice.head()) == ("of Alice", 1)
    assert bob.get(id=alice.get("a", "k").id) is None
    assert (store.spaces(), store.spaces("acme/")) == (["acme/alice@x.org", "bob"], ["acme/alice@x.org"])
    for call in (
        store.head,
        store.query,
        store.replay,
        store.batch,
        store.erase_space,
        lambda: store.prompt_block("hi"),
    ):
        with pytest.raises(InvalidInput, match="space=None"):
            call()
    for name in (None, "", "$system"):
        with pytest.raises(InvalidInput):
            store.space(name)


class Finding(BaseModel):
    topic: str
    confidence: float = 0


@pytest.mark.parametrize(
    "schema",
    [
        MemorySchema(
            name="finding",
            fields={
                "topic": Field(str, required=True),
                "confidence": Field(float, ge=0.0, le=1.0),
                "sources": Field(list[str]),
            },
        ),
        Finding,
        {"type": "object", "required": ["topic"], "properties": {"confidence": {"type": "number"}}},
    ],
)
def test_a_schema_binds_every_process_and_space(store, open_store, schema):
    assert store.register_schema("finding", schema) == store.register_schema("finding", schema) == 1
    other = open_store().space("other")
    memory = other.put("a", "k", {"topic": "db", "confidence": 1}, schema="finding")
    with pytest.raises(SchemaViolation, match="topic"):
        other.put("a", "k", {"confidence": 0.5})
    with pytest.raises(SchemaViolation, match="confidence"):
        other.correct(memory, {"topic": "db", "confidence": "high"})
    assert store.register_schema("finding", {"type": "string"}) == 2
    assert other.put("a", "k", "text now").schema == "finding"
    assert next(other.replay()).value == memory.value
    assert store.spaces() == ["other"]


def test_a_schema_object_registers_itself_and_a_bad_one_is_refused(store):
    assert store.put("a", "k", Finding(topic="db"), schema=Finding).value == {"topic": "db", "confidence": 0}
    with pytest.raises(InvalidInput, match="Another schema"):
        store.put("a", "k", {}, schema=MemorySchema("Finding", {}))
    for wrong in (
        MemorySchema("m", {"f": Field(str, choices=3)}),
        {"type": "nonsense"},
        {"$ref": "other.json"},
        "text",
    ):
        with pytest.raises(InvalidInput):
            store.register_schema("wrong", wrong)


def test_adapters_share_the_store_and_stamp_their_writes(store):
    adapters = [LangGraphAdapter(store), CrewAIAdapter(store), AutoGenAdapter(store.aio)]
    for adapter in adapters:
        with adapter:
            adapter.space("team").put("a", type(adapter).__name__, 1)
    assert [memory.source_framework for memory in store.space("team").query()] == ["langgraph", "crewai", "autogen"]
    assert store.put("a", "k", 1).source_framework is None


def test_async_verbs_share_the_store(store):
    async def main():
        shared = store.aio.space("default")
        feed = shared.subscribe()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(feed), 0.01)
        await asyncio.gather(*(shared.put("a", f"k{n}", f"walrus {n}") for n in range(5)))
        async with shared.batch() as batch:
            batch.put("a", "queued", 1)
            await batch.delete("a", "k0")
        assert [(await anext(feed)).position for _ in range(7)] == [event.position async for event in shared.replay()]
        assert (await shared.search("walrus 3"))[0] == store.search("walrus 3")[0]

    asyncio.run(main())
    assert store.count() == 5


def test_a_closed_store_raises_rather_than_look_empty(store):
    assert store.health()["ok"]
    store.close()
    store.close()
    for call in (store.query, lambda: store.search("x"), lambda: store.get("a", "k"), lambda: store.remember("x")):
        with pytest.raises(StoreUnavailable):
            call()
    assert not store.health()["ok"]


def test_a_text_is_listed_whatever_its_kind(store):
    for kind in ("semantic", "working", "state"):
        store.put("a", kind, "the same words", kind=kind)
    store.put("a", "other", "other words")
    for kinds in (["semantic"], ["semantic", "state"], ["semantic", "working", "state"]):
        assert [memory.key for memory in store.query({"text": "the same words"}, kinds=kinds)] == kinds
    assert store.count({"text": "the same words"}) == 3
