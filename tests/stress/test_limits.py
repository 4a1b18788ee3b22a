"""Input at each stated limit works whole, and input past one is refused at little cost, with nothing stored."""

import itertools
import json
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from memory_interop import InvalidInput, LimitExceeded, SchemaViolation
from memory_interop.requests.upkeep import ListSchemas
from tests.stress.capped import MIB, capped, measured, opened
from tests.stress.effort import LONG, SEED, effort

pytestmark = pytest.mark.parametrize("way", ["local", "http"])

VALUE = 16 * MIB
TEXT = VALUE - 2  # the quotes count
NAME = "\u8a9e" * 341 + "x"  # 1,024 bytes
NEEDLE = " walrus"


def nested(depth, inner=1, wrap=lambda inner: [inner]):
    for _ in range(depth):
        inner = wrap(inner)
    return inner


def text_of(unit, size):
    """Exactly `size` bytes that end in the needle."""
    start = (unit * (size // len(unit.encode()) + 1)).encode()[: size - len(NEEDLE)].decode(errors="ignore")
    return start + " " * (size - len(NEEDLE) - len(start.encode())) + NEEDLE


def items_of(size):
    """A million items at 16 MiB."""
    items = [{"n": 100_000_000 + n % 1000} for n in range(size // 16 - 1)]
    return [*items, text_of("x", size - 16 * len(items) - 4)]


LARGE_VALUES = {
    "words": lambda size: text_of(" ".join(f"word{n}s" for n in range(5000)) + ". ", size - 2),
    "one token": lambda size: text_of("ay", size - 2),
    "one path": lambda size: text_of("".join(f"/directory{n:09}" for n in range(size // 19)), size - 2),
    "CJK": lambda size: text_of("".join(chr(0x4E00 + n * 7919 % 20_000) for n in range(20_000)), size - 2),
    "accents": lambda size: text_of("\u20d0\u20e8", size - 2),
    "small items": items_of,
}


def use_whole(way, name, size):
    value = LARGE_VALUES[name](size)
    with opened(way) as (store, _, _), measured() as cost:
        store.put("a", "small", "an otter")
        assert store.put("a", "k", value).value == value
        assert store.get("a", "k").value == value
        assert store.search("walrus", top_k=1)[0].key == "k"
        assert store.count({"text": {"$contains": "walrus"}}) == 1
        assert store.erase("a", "k").complete
        assert [memory.key for memory in store.query()] == ["small"]
    return cost


@pytest.mark.parametrize("name", LARGE_VALUES)
def test_the_largest_value_is_written_read_searched_and_erased(way, name, record_property):
    # A server indexes with the same code, so one kind of value shows that it takes the whole size.
    size = VALUE if LONG and (way == "local" or name == "one token") else MIB // 4
    cost = capped(use_whole, way, name, size, seconds=effort(20, 200))
    record_property("KiB", size >> 10)
    record_property("processor seconds", cost.seconds)
    record_property("peak MiB", cost.mib)
    assert cost.mib < 40 + 100 * size / MIB


def largest_through_each_verb(way):
    value, state = "v" * TEXT, {"kind": "state"}
    with opened(way) as (store, _, _):
        whole = store.put("a", "k", value, {"c": "c" * (VALUE - 8)}, text="t" * VALUE, **state)
        assert store.get("a", "k") == whole
        assert store.erase("a", "k").count == 1
        if way == "http" and not LONG:
            return
        assert store.put_many({"agent_id": "a", "key": key, "value": value, **state} for key in "vwxyz") == 5
        assert store.correct(store.get("a", "v"), "c" * TEXT).version == 2
        assert store.erase_where({"key": {"$ne": "v"}}).count == 4
        assert [len(event.value) for event in store.history("a", "v")] == [TEXT] * 2
        with store.batch() as batch:
            batch.put("a", "b", value[1:], **state)
        assert store.put("a", "b", "v", on_conflict="append").value == value
        assert store.remember(value, **state).value == value
        assert store.add_messages([{"role": "user", "content": value}], session_id="s")[0].value == value
        assert store.add_messages([{"role": "user", "content": value}], session_id="s") == []
        assert [len(event.value) for event in store.replay(after=store.head() - 2)] == [TEXT] * 2


def test_each_verb_takes_the_largest_value(way):
    capped(largest_through_each_verb, way)


def deepest(store):
    for key, value in (("list", nested(100, "walrus")), ("dict", nested(100, "walrus", lambda inner: {"a": inner}))):
        context = nested(100, 1, lambda inner: {"a": inner})
        assert store.put("a", key, value, context) == store.get("a", key)
        assert store.history("a", key)[0].value == value
        assert [hit.key for hit in store.search("walrus", filter={"value": value})] == [key]
        assert store.count(nested(99, {"value": value}, lambda inner: {"$and": [inner]})) == 1
        assert store.count({"context" + ".a" * 100: 1}) == 1
        assert store.add_messages([{"role": "user", "content": value}], session_id=key)[0].value == value
        assert store.erase_where({"value": value}).count == 2


def longest_names(store):
    view = store.space(NAME, also_read=["\U0001f9ad" * 256]).acting_as(NAME, NAME)
    store.register_schema(NAME, {"type": "string"})
    options = dict.fromkeys(("schema", "vector_model", "idempotency_key", "actor"), NAME)
    memory = view.put(NAME, NAME, "walrus", vector=[1, 2], **options)
    assert (memory.space, memory.agent_id, memory.key, memory.actor, memory.schema) == (NAME,) * 5
    assert view.get(NAME, NAME) == memory
    assert view.search("walrus", agent_ids=[NAME], filter={"key_prefix": NAME, "key_regex": NAME})[0].key == NAME
    [said] = view.add_messages([{"role": NAME, "name": NAME, "id": NAME, "content": "hi"}], session_id=NAME)
    assert view.get(said.agent_id, said.key) == said
    first = view.query(order_by="-key", limit=1)
    assert {m.id for m in first + view.query(cursor=first.cursor)} == {memory.id, said.id}
    assert store.spaces(NAME) == [NAME]
    assert view.erase_where(session_id=NAME).count == view.erase(NAME, NAME).count == 1


def longest_message_keys(store):
    [said] = store.add_messages([{"role": "user", "content": "hi"}], session_id="\U0001f9ad" * 256)
    assert store.get(said.agent_id, said.key) == said


def longest_queries(store):
    store.put("a", "k", "walrus")
    store.add_messages([{"role": "user", "name": "Ann", "content": "In May 2020"}], session_id="s")
    reader = store.acting_as("reader")
    for unit in (" ".join(f"id_{n}" for n in range(9000)), "1 May 2020 ", "\u8a9e", "a", " ", "hi "):
        query = text_of(unit, 64 * 1024)
        assert "k" in [hit.key for hit in reader.search(query)]
        assert "walrus" in reader.prompt_block(query, min_score=0)


def most_hits_terms_and_sources(store):
    keys = [f"k{n}" for n in range(1000)]
    store.put_many({"agent_id": "a", "key": key, "value": f"walrus {key}"} for key in [*keys, "more"])
    assert len({hit.id for hit in store.search("walrus", top_k=1000)}) == 1000
    assert len(store.prompt_block("walrus", top_k=1000, max_tokens=2**63 - 1, min_score=0).memories) == 1000
    for filter in ({"key": {"$in": keys}}, {"$or": [{"key": key} for key in keys]}):
        assert store.count(filter) == len(store.query(filter)) == 1000
        assert {hit.key for hit in store.search("walrus", filter=filter, top_k=1000)} == set(keys)
    assert store.count({"key": "k7", "$or": [{"key_regex": f"{key}\\d*"} for key in keys[1:]]}) == 1
    assert store.count(agent_ids=["a", *map(str, range(9999))]) == 1001
    assert len(store.put("a", "sum", 1, derived_from=store.query(limit=1000)).derived_from) == 1000
    assert store.erase_where({"key": {"$in": keys}}).count == 1001


def widest_vector(store):
    vector = [float(n % 7 - 3) for n in range(65_536)]
    store.put("a", "k", "x", vector=iter(vector), vector_model="wide")
    [hit] = store.search(vector=vector, vector_model="wide", with_vector=True)
    assert (hit.vector, round(hit.score, 3)) == (vector, 1)
    for size in (3e38, 1e-44):
        store.put("a", "k", "x", vector=[size, size], vector_model="far")
        assert round(store.search(vector=[size, size], vector_model="far")[0].score, 3) == 1


def odd_values(store):
    for value in (10**4000, -(2**63) - 1, 1e308, 5e-324, "a\0b", {"\0": "\U0010ffff"}, "", None):
        assert store.put("a", "k", value, {"v": value}, text="a\0").value == value == store.get("a", "k").value
        assert len(store.search("a\0", filter={"context.v": value})) == store.count({"value": value}) == 1


def farthest_numbers_and_times(store):
    most, first, last = 2**63 - 1, datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
    assert store.put("a", "k", "walrus", valid_from=first, expires_at=last).valid_from == first
    for ttl in (1e308, timedelta.max):
        assert store.touch("a", "k", ttl).expires_at == last
    assert len(store.search("walrus in May", valid_at=last)) == len(store.query(limit=most)) == 1
    assert store.query(offset=most, limit=most) == store.query(as_of=first) == store.query(as_of=last) == []
    for follow in (store.replay, store.subscribe):
        with pytest.raises(InvalidInput, match="went back"):
            follow(after=most)
    assert next(store.subscribe(after=0, timeout=1e308)).position == 1
    assert store.diff(first, last) == []


def chained(link, last, length=60):
    links = {f"d{n + 1}": link({"$ref": f"#/$defs/d{n}"}) for n in range(length)}
    return {"$defs": {"d0": last, **links}, "$ref": f"#/$defs/d{length}"}


def costly_patterns_and_schemas(store):
    store.put("a", "a" * 1023 + "!", 1)
    assert store.count({"key_regex": "(a+)+(a|aa)*"}) == 0
    number, twice = {"type": "integer"}, chained(lambda ref: {"allOf": [ref, ref]}, {})
    branch = {"type": "array", "items": {"$ref": "#"}}
    for schema, fits, misfits in (
        ({"pattern": "^(a+)+$"}, "a" * 100_000, "a" * 100_000 + "!"),
        ({"uniqueItems": True}, [[n] for n in range(20_000)], [[n] for n in range(20_000)] + [[0]]),
        ({"anyOf": [{"items": {"type": "string"}}, number]}, 1, [1] * 200_000),
        (chained(lambda ref: {"allOf": [ref, ref]}, number), 1, "x"),
        (chained(lambda ref: {"anyOf": [ref, ref]}, number), 1, "x"),
        (chained(lambda ref: ref, number, 4999), 1, "x"),
        ({"$defs": twice["$defs"], "allOf": [{"$ref": "#/$defs/d60"}, number]}, 1, "x"),
        ({"anyOf": [branch, branch | {"maxItems": 3}]}, nested(99, []), nested(99)),
    ):
        store.register_schema("costly", schema)
        assert store.put("a", "k", fits, schema="costly").value == fits
        with pytest.raises(SchemaViolation, match="at value"):
            store.put("a", "k", misfits, schema="costly")


def run_on_a_store(way, scenario):
    with opened(way) as (store, _, _), measured() as cost:
        scenario(store)
    return cost


@pytest.mark.parametrize(
    "scenario",
    [
        deepest,
        longest_names,
        longest_message_keys,
        longest_queries,
        most_hits_terms_and_sources,
        widest_vector,
        odd_values,
        farthest_numbers_and_times,
        costly_patterns_and_schemas,
    ],
)
def test_what_is_at_a_limit_works(way, scenario):
    assert capped(run_on_a_store, way, scenario, seconds=30).mib < 300


def in_batch(store, *values):
    with store.batch() as batch:
        batch.put("a", "first", 1)
        for value in values:
            batch.put("a", "k", value)


def message(store, **fields):
    return store.add_messages(
        [{"role": "user", "content": "hi"}, {"role": "user", "content": "x"} | fields], session_id="s"
    )


VALUE_TAKERS = {
    "put": lambda s, x: s.put("a", "k", x),
    "context": lambda s, x: s.put("a", "k", 1, {"c": x}),
    "put_many": lambda s, x: s.put_many({"agent_id": "a", "key": "k", "value": value} for value in (1, x)),
    "batch": in_batch,
    "correct": lambda s, x: s.correct(s.get("a", "kept"), x),
    "on_conflict": lambda s, x: s.put("a", "kept", 1, on_conflict=lambda *_: x),
    "content": lambda s, x: message(s, content=x),
    "message field": lambda s, x: message(s, more=x),
    "filter": lambda s, x: s.count({"value": x}),
    "register_schema": lambda s, x: s.register_schema("s", {"const": x}),
}
NAME_TAKERS = {
    "agent_id": lambda s, x: s.put(x, "k", 1),
    "key": lambda s, x: s.put("a", x, 1),
    **{
        name: lambda s, x, name=name: s.put("a", "k", 1, vector=[1], **{name: x})
        for name in ("schema", "vector_model", "idempotency_key", "actor", "derived_from")
    },
    **{
        verb: lambda s, x, verb=verb: getattr(s, verb)("a", x)
        for verb in ("get", "delete", "erase", "history", "space", "acting_as")
    },
    **{field: lambda s, x, field=field: message(s, **{field: x}) for field in ("role", "name", "id")},
    "session_id": lambda s, x: s.add_messages([], session_id=x),
    "touch": lambda s, x: s.touch(id=x, ttl=1),
    "agent_ids": lambda s, x: s.search("x", agent_ids=[x]),
    "erase_where": lambda s, x: s.erase_where(session_id=x),
    "spaces": lambda s, x: s.spaces(x),
    "register_schema": lambda s, x: s.register_schema(x, {}),
}
QUERY_TAKERS = {"search": lambda s, x: s.search(x), "prompt_block": lambda s, x: s.prompt_block(x)}
TEXT_TAKERS = {"remember": lambda s, x: s.remember(x), "text": lambda s, x: s.put("a", "k", 1, text=x)}
VECTOR_TAKERS = {"put": lambda s, x: s.put("a", "k", 1, vector=x), "search": lambda s, x: s.search(vector=x)}
FILTER_TAKERS = {
    **{verb: lambda s, x, verb=verb: getattr(s, verb)(x) for verb in ("query", "count", "erase_where")},
    **{verb: lambda s, x, verb=verb: getattr(s, verb)("x", filter=x) for verb in ("search", "prompt_block")},
}
COUNT_TAKERS = {
    "top_k": lambda s, x: s.search("x", top_k=x),
    "as_of": lambda s, x: s.get("a", "kept", as_of=x),
    "limit": lambda s, x: s.query(limit=x),
    "offset": lambda s, x: s.query(offset=x),
    "after": lambda s, x: s.replay(after=x),
    "max_tokens": lambda s, x: s.prompt_block(max_tokens=x),
    "expected_version": lambda s, x: s.delete("a", "kept", expected_version=x),
}
LIST_TAKERS = {
    "agent_ids": lambda s, x: s.count(agent_ids=x("a")),
    "kinds": lambda s, x: s.query(kinds=x("state")),
    "also_read": lambda s, x: s.space("a", also_read=x("b")),
    "ids": lambda s, x: s.erase_where(ids=x("a")),
    "messages": lambda s, x: s.add_messages(x({"role": "user", "content": "hi"}), session_id="s"),
    "derived_from": lambda s, x: s.put("a", "k", 1, derived_from=x("a")),
    "vector": lambda s, x: s.put("a", "k", 1, vector=x(1.0)),
}
SCHEMA_TAKERS = {"register_schema": lambda s, x: s.register_schema("s", x)}
GROWERS = {
    "append": lambda s, _: s.put("a", "full", "x", on_conflict="append"),
    "merge": lambda s, _: s.put("a", "half", {"b": "b" * (VALUE // 2)}, on_conflict="merge"),
    "message context": lambda s, _: s.add_messages(
        [{"role": "user", "content": "x", "a": "a" * (VALUE // 2)}], session_id="s", context={"b": "b" * (VALUE // 2)}
    ),
}


def cyclic():
    value = {"a": []}
    value["a"] += [value, value]
    return value


def cyclic_filter():
    filter = {}
    filter["$not"] = filter
    return filter


def past_the_limits():
    """Those that take it, the error, and the inputs."""
    yield VALUE_TAKERS, LimitExceeded, {
        "a byte more": "v" * (TEXT + 1),
        "a byte more in UTF-8": "\xe9" * (TEXT // 2) + "v",
        "more when escaped": "\n" * (VALUE // 2),
        "a level more": nested(101),
        "far too deep": nested(100_000),
        "cyclic": cyclic(),
        "exponential": nested(90, 1, lambda inner: [inner, inner]),
        "exponential objects": nested(90, 1, lambda inner: {"a": inner, "b": inner}),
        "one wide list many times": [[0] * 10_000] * 10_000,
        "too many items": [0] * (VALUE // 2),
        "huge integer": 1 << 10_000_000,
    }  # fmt: skip
    yield VALUE_TAKERS, InvalidInput, {
        "NaN": [float("nan")],
        "infinity": [float("inf")],
        "lone surrogate": "\ud800",
        "lone surrogate in a key": {"\udfff": 1},
        "endless": itertools.count(),
        "huge integer as a key": {1 << 100_000: 1},
    }  # fmt: skip
    yield NAME_TAKERS, LimitExceeded, {"a byte more": NAME + "x", "huge": "n" * VALUE}
    yield NAME_TAKERS, InvalidInput, {"NUL": "a\0", "lone surrogate": "\ud800", "huge integer": 1 << 100_000}
    yield QUERY_TAKERS, LimitExceeded, {"a byte more": "\xe9" * 32_768 + "x"}
    yield TEXT_TAKERS, LimitExceeded, {"a byte more": "t" * (VALUE + 1)}
    yield QUERY_TAKERS | TEXT_TAKERS, InvalidInput, {"lone surrogate": "\ud800"}
    yield VECTOR_TAKERS, LimitExceeded, {"a number more": [1.0] * 65_537, "huge": range(1, 10**30)}
    yield (
        VECTOR_TAKERS,
        InvalidInput,
        {"NaN": [float("nan")], "too far": [1e39], "too near": [1e-300], "huge integer": [10**400]},
    )
    yield FILTER_TAKERS, LimitExceeded, {
        "an option more": {"key": {"$in": list(range(1001))}},
        "a branch more": {"$or": [{"key": "k"}] * 1001},
        "empty negations": {"$or": [{"$not": {}}] * 1001},
        "a level more": nested(100, {"key": "k"}, lambda inner: {"$not": inner}),
        "cyclic": cyclic_filter(),
        "exponential": nested(90, {}, lambda inner: {"$and": [inner, inner]}),
        "exponential negations": nested(90, {"$not": {}}, lambda inner: {"$and": [inner, inner]}),
        "large operands": {"value": {"$in": ["v" * MIB] * 1000}},
        "long pattern": {"key_regex": "a" * 1025},
        "costly patterns": {"$or": [{"key_regex": rf"\pL{{100}}{n}"} for n in range(1000)]},
    }  # fmt: skip
    yield COUNT_TAKERS, LimitExceeded, {"64 bits": 2**63, "huge": 1 << 100_000}
    yield {"top_k": COUNT_TAKERS["top_k"]}, LimitExceeded, {"one more": 1001}
    yield LIST_TAKERS, LimitExceeded, {"endless": itertools.repeat}
    yield {"derived_from": LIST_TAKERS["derived_from"]}, LimitExceeded, {"one more": lambda id: [id] * 1001}
    yield {"agent_ids": LIST_TAKERS["agent_ids"]}, LimitExceeded, {"one more": lambda name: [name] * 10_001}
    yield SCHEMA_TAKERS, LimitExceeded, {
        "a reference more": chained(lambda ref: ref, {}, 5000),
        "unevaluated": nested(9, {}, lambda inner: {"allOf": [inner], "unevaluatedProperties": False}),
    }  # fmt: skip
    loops = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{m}"} for m in range(30)]} for n in range(30)}
    yield SCHEMA_TAKERS, InvalidInput, {
        "endless": {"$defs": loops, "$ref": "#/$defs/d0"},
        "costly pattern": {"pattern": "((a{1000}){1000}){1000}"},
    }  # fmt: skip
    yield GROWERS, LimitExceeded, {"two parts that fit alone": None}


def faults_of(calls, costs):
    """Each call is its name, a function, and what its error must pass."""
    for name, call, is_right in calls:
        with measured() as cost:
            try:
                outcome = call()
            except Exception as error:
                outcome = error
        costs.append(cost)
        if not is_right(outcome) or cost.seconds > 3 or cost.mib > 250:
            yield f"{name}: {type(outcome).__name__} {str(outcome)[:100]} {cost}"


def verb_calls(store):
    for takers, expected, inputs in past_the_limits():
        for number, ((taker, take), (name, given)) in enumerate(itertools.product(takers.items(), inputs.items())):
            if "surrogate" in name and taker in ("content", "message field", "name"):
                continue  # a message may hold half an emoji
            if LONG or takers is not VALUE_TAKERS or taker == "put" or number % 3 == SEED % 3:
                yield (
                    f"{name} for {taker}",
                    partial(take, store, given),
                    lambda error, expected=expected: isinstance(error, expected) and len(str(error)) < 1000,
                )


def raw_calls(store):
    """The Python client checks before it sends. A server must do so for every other client."""
    put, search = '{"agent_id": "a", "key": "k", "value": %s}', '{"query": "x", "filter": %s}'
    connection = store.engine.connection
    for path, shape, part, status in (
        ("memories", put, json.dumps("v" * (TEXT + 1)), 413),
        ("memories", put, json.dumps(nested(101)), 413),
        ("memories", put, "[" * 100_000 + "]" * 100_000, 400),
        ("memories", put, "[" * 900 + "]" * 900, 413),
        ("memories", put, "9" * 4290, 413),
        ("memories", put, "9" * 1_000_000, 400),
        *(("memories", put, odd, 400) for odd in ("NaN", "1e999", r'"\ud800"', r'{"\ud800": 1}')),
        ("memories", put % '1, "vector": %s', json.dumps([1] * 65_537), 413),
        ("memories", put % '1, "actor": %s', json.dumps(NAME + "x"), 413),
        ("memories", put % '1, "actor": %s', r'"\u0000"', 400),
        ("memories", put % "1, %s: 1", r'"\ud800"', 400),
        ("remember", '{"text": %s}', json.dumps("t" * (VALUE + 1)), 413),
        (
            "messages",
            '{"session_id": "s", "messages": [{"role": "user", "content": %s}]}',
            json.dumps(nested(101)),
            413,
        ),
        ("batch", '{"writes": [{"operation": "put", "agent_id": "a", "value": %s}]}', json.dumps(nested(101)), 413),
        ("get", '{"agent_id": "a", "key": %s}', json.dumps(NAME + "x"), 413),
        ("get", '{"id": "a", "as_of": %s}', str(2**63), 413),
        ("search", '{"query": %s}', json.dumps("q" * 65_537), 413),
        ("prompt-block", '{"query": "x", "top_k": %s}', "1001", 413),
        ("search", search, json.dumps({"key": {"$in": list(range(1001))}}), 413),
        ("search", search, '{"$not": ' * 900 + "{}" + "}" * 900, 413),
        ("count", '{"agent_ids": %s}', json.dumps(list(map(str, range(10_001)))), 413),
        ("erasures", '{"filter": %s}', json.dumps({"$or": [{"key": "kept"}] * 1001}), 413),
    ):
        url, body = f"{connection.url}/v1/{path}?space=default", shape % part
        # How deep the JSON reader goes before the store's own check depends on the Python version.
        allowed = (
            (400, 413) if len(part) > 1000 and part[:2] in ("[[", '{"') and part[-2:] in ("]]", "}}") else (status,)
        )
        yield (
            f"{part[:30]} for {path}",
            partial(connection._client.post, url, content=body, timeout=600),
            lambda answer, allowed=allowed: getattr(answer, "status_code", 0) in allowed and len(answer.text) < 2000,
        )


def refuse_all(way):
    costs = []
    with opened(way) as (store, local, _):
        for key, value in (("kept", 1), ("full", "v" * TEXT), ("half", {"a": "a" * (VALUE // 2)})):
            local.put("a", key, value, kind="state")
        calls = verb_calls(store) if LONG or way == "local" else ()
        faults = list(faults_of(itertools.chain(calls, raw_calls(store) if way == "http" else ()), costs))
        assert not faults, "\n".join(faults)
        assert (local.head(), local.spaces(), local.run(ListSchemas())) == (3, ["default"], {})
    return costs


def test_what_is_past_a_limit_is_refused_quickly_and_stores_nothing(way, record_property):
    costs = capped(refuse_all, way)
    record_property("refusals", len(costs))
    record_property("most processor seconds", max(cost.seconds for cost in costs))
    record_property("most MiB", max(cost.mib for cost in costs))


def send_too_much(way):
    with opened(way) as (store, _, _):
        if way == "local":
            in_batch(store, *["v" * TEXT] * 5)
        else:
            with pytest.raises(LimitExceeded, match="Split it"):
                in_batch(store, *["v" * TEXT] * 5)
        return store.head()


def test_only_a_server_limits_the_size_of_a_batch(way):
    assert capped(send_too_much, way) == (6 if way == "local" else 0)
