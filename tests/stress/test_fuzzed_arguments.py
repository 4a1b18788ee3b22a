"""Generated filters, times, dates and cursors: each is understood, or refused with `InvalidInput`."""

import base64
import inspect
import itertools
import json
import operator
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from memory_interop import InvalidInput, MemoryInteropError, MemoryStore
from memory_interop.cli import app
from memory_interop.model.filters import check_filter
from memory_interop.model.times import check_as_of, check_time, position_or_time, to_datetime, to_iso, to_micros
from memory_interop.recall.text.dates import periods_in
from memory_interop.testing import FakeClock, FakeEmbedder
from tests.server.live import serving
from tests.stress.effort import SEED, effort

ABSENT = object()
START = FakeClock().now
ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
OPERATORS = ["$eq", "$ne", "$in", "$nin", "$exists", "$contains", "$not", *ORDERINGS]
PLAIN = [None, True, False, 0, -0.0, 1, 1.0, 1.5, 2**53 + 1, float(2**53), "", "1", "a", "ab", "a\0", "s", "x" * 300]
VALUES = [*PLAIN, [], [1], [True, "a"], [[1]], {}, {"a": 1}, {"a": None}, {"0": 1}, {"a.b": 1}, {"a": {"b": 1.0}}]
KEYS = ["a", "ab", "a%", "a_", "A", "b", "\ud7ff", "\ud7ffa", "\ue000", "\U0010ffff", "\U0010ffffa", "a\nb"]
JSON_FIELDS = ["value", "value.a", "value.0", "value.a.b", "value.a.0", "context.a", "context.session_id", "context"]
OWN_FIELDS = ["key", "agent_id", "kind", "actor", "schema", "version", "text"]
TIME_FIELDS = ["created_at", "expires_at"]


def fuzz(quick, long, *strategies):
    """Seeded. The number of examples is among the figures."""
    examples = effort(quick, long)
    options = settings(max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck))

    def decorate(test):
        return pytest.mark.parametrize("examples", [examples], indirect=True, ids=["seeded"])(
            pytest.mark.usefixtures("examples")(seed(SEED)(options(given(*strategies)(test))))
        )

    return decorate


@pytest.fixture
def examples(request, record_property):
    record_property("examples", request.param)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return str(tmp_path_factory.mktemp("fuzzed") / "memory.db")


@pytest.fixture(scope="module")
def stores(path):
    """One store of mixed memories, local and over HTTP."""
    clock = FakeClock()
    with MemoryStore(path, embedder=FakeEmbedder(), clock=clock) as store, serving(store) as server:
        for n, value in enumerate([*VALUES, *({"a": value} for value in VALUES)]):
            context = {"a": VALUES[n * 7 % len(VALUES)], "session_id": PLAIN[n % 8 + 9]} if n % 5 else {}
            context |= {f"field {i}": i for i in range(60)} if n % 11 == 0 else {}  # more than the index takes
            address, kind = ("abcdes"[n // len(KEYS)], KEYS[n % len(KEYS)]), ("semantic", "episodic")[n % 2]
            store.put(*address, "replaced", {"a": 1})
            store.put(*address, value, context, kind=kind, text=f"walrus {n}", ttl=1000 if n % 3 else None)
            clock.advance(1)
        yield store, server.connect()


def is_same(left, right):
    def tagged(item):
        if isinstance(item, list):
            return list(map(tagged, item))
        if isinstance(item, dict):
            return {name: tagged(part) for name, part in item.items()}
        return isinstance(item, bool), item

    return tagged(left) == tagged(right)


def passes(found, condition, absent):
    """The manual's rules, as plainly as they can be written."""
    if not (isinstance(condition, dict) and any(name.startswith("$") for name in condition)):
        return is_same(found, condition)

    def holds(name, wanted):
        if name in ORDERINGS:
            kinds = {float if type(side) is int else type(side) for side in (found, wanted)}
            return len(kinds) == 1 and ORDERINGS[name](found, wanted)
        if name == "$contains" and isinstance(found, str):
            return isinstance(wanted, str) and wanted in found
        return {
            "$eq": lambda: is_same(found, wanted),
            "$ne": lambda: not is_same(found, wanted),
            "$in": lambda: any(is_same(found, option) for option in wanted),
            "$nin": lambda: not any(is_same(found, option) for option in wanted),
            "$exists": lambda: (found is not absent) == wanted,
            "$contains": lambda: isinstance(found, list) and any(is_same(item, wanted) for item in found),
            "$not": lambda: not passes(found, wanted, absent),
        }[name]()

    return all(holds(*pair) for pair in condition.items())


def fits(memory, filter):
    def holds(name, item):
        if name in ("$and", "$or"):
            return (all if name == "$and" else any)(fits(memory, part) for part in item)
        if name == "$not":
            return not fits(memory, item)
        if name in ("key_prefix", "key_regex"):
            return re.fullmatch(item if name == "key_regex" else f"{re.escape(item)}.*", memory.key, re.DOTALL)
        root, *steps = name.split(".")
        found = getattr(memory, root)
        for step in steps:
            if isinstance(found, list):
                found = {str(place): part for place, part in enumerate(found)}
            found = found.get(step, ABSENT) if isinstance(found, dict) else ABSENT
        return passes(found, item, ABSENT if name in JSON_FIELDS else None)

    return all(holds(*pair) for pair in filter.items())


def conditions(operands, ordered):
    one = st.one_of(
        st.tuples(st.sampled_from(["$eq", "$ne", "$contains"]), operands),
        st.tuples(st.sampled_from(["$in", "$nin"]), st.lists(operands, max_size=3)),
        st.tuples(st.sampled_from(list(ORDERINGS)), ordered),
        st.tuples(st.just("$exists"), st.booleans()),
    )
    plain = operands | st.lists(one, min_size=1, max_size=2).map(dict)
    return plain | st.fixed_dictionaries({"$not": plain})


ORDERED = st.sampled_from([item for item in PLAIN if type(item) in (int, float, str)])
NAMES = st.sampled_from([*KEYS, "semantic", "episodic", "walrus", "", 2, 2.0, True, None])
MOMENTS = st.sampled_from([0, 3, 20, 1001, 1020]).map(lambda seconds: START + timedelta(seconds=seconds))
TERMS = st.one_of(
    st.tuples(st.sampled_from(JSON_FIELDS), conditions(st.sampled_from(VALUES), ORDERED)),
    st.tuples(st.sampled_from(OWN_FIELDS), conditions(NAMES, ORDERED)),
    st.tuples(st.sampled_from(TIME_FIELDS), conditions(MOMENTS | st.none(), MOMENTS)),
    st.tuples(st.just("key_prefix"), st.sampled_from(["", "a\0", *KEYS])),
    st.tuples(st.just("key_regex"), st.sampled_from(["", "a", "a.", "a.*", "a|b", "[^a].?", "."])),
)
FILTERS = st.recursive(
    st.lists(TERMS, max_size=2).map(dict),
    lambda inner: st.one_of(
        st.dictionaries(st.sampled_from(["$and", "$or"]), st.lists(inner, max_size=3), min_size=1),
        st.tuples(inner, inner).map(lambda pair: pair[0] | {"$not": pair[1]}),
    ),
    max_leaves=4,
)
ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=12)
WORDS = st.sampled_from([*OPERATORS, *JSON_FIELDS, *OWN_FIELDS, *TIME_FIELDS, "$and", "$or", "key_prefix", "key_regex"])
PATHS = st.tuples(st.sampled_from(["value.", "context.", "key."]), ANY_TEXT | st.sampled_from("\u0663\xb2")).map(
    "".join
)
ANY_JSON = st.recursive(
    st.one_of(st.sampled_from(VALUES), st.integers(), st.floats(), ANY_TEXT, st.text(r"a(|)[]{9},*+?\pC^", max_size=9)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | WORDS | PATHS | ANY_TEXT, inner, max_size=2),
    max_leaves=6,
)


def selected(stores, filter):
    """The ids that each verb finds, which must be the same."""
    ids = [memory.id for memory in stores[0].query(filter)]
    for store in stores:
        page = store.query(filter, limit=20, order_by="-updated")
        assert [memory.id for memory in page + (store.query(filter, cursor=page.cursor) if page.cursor else [])] == ids[
            ::-1
        ]
        assert store.count(filter) == len(ids)
        assert {hit.id for hit in store.search("walrus", filter=filter, top_k=1000)} == set(ids)
    return ids


@fuzz(80, 1000, FILTERS)
def test_every_verb_selects_what_the_manual_says(stores, filter):
    assert selected(stores, filter) == [memory.id for memory in stores[0].query() if fits(memory, filter)]


@fuzz(200, 4000, ANY_JSON | st.dictionaries(WORDS | PATHS, ANY_JSON, min_size=1, max_size=2))
def test_any_json_is_a_filter_or_is_refused(stores, filter):
    try:
        checked = check_filter(filter)
    except InvalidInput as error:
        assert str(error).encode()  # noqa: PT017 (it can be printed)
        return
    if checked:
        assert check_filter(json.loads(json.dumps(checked.spec))).spec == checked.spec
    selected(stores[:1], filter)


def joined(*parts):
    return st.tuples(*(st.sampled_from(part.split("|")) for part in parts)).map("".join)


TIME_TEXTS = st.one_of(
    ANY_TEXT,
    st.text("0123456789\u0663\xb2-+:.TZW ", max_size=26),
    joined(
        "0000|0001|1969|2025|9999",
        "|-01-01|-12-31|-02-29|-W53-7|0101|-13-01",
        "|T00:00|t23:59:59.9999999|T24:00| 23:59:60|\ud80001|\x0001",
        "|Z|z|+23:59|-23:59:59.999999|+24:00",
    ),
    st.integers(-1, 10**21).map(str),
)
ZONES = st.integers(-86_399, 86_399).map(lambda seconds: timezone(timedelta(seconds=seconds)))


@fuzz(100, 3000, st.datetimes(datetime(1, 1, 2), datetime(9999, 12, 30), timezones=ZONES))  # noqa: DTZ001
def test_a_time_survives_each_of_its_forms(moment):
    checked = check_time(moment.isoformat(), "It")
    assert checked == moment == check_time(to_iso(checked), "It") == to_datetime(to_micros(moment, "It"))
    assert checked.tzinfo is UTC


@fuzz(100, 2000, TIME_TEXTS)
def test_any_text_is_a_time_for_every_verb_or_is_refused(stores, text):
    try:
        as_of = check_as_of(position_or_time(text))
    except InvalidInput:
        return
    outcomes = []
    for store in stores:
        with suppress(InvalidInput):  # a position past the head
            hits = store.search("walrus in May", as_of=as_of, valid_at=text if isinstance(as_of, datetime) else None)
            outcomes.append((store.count(as_of=as_of), len(store.diff(0, as_of)), len(hits)))
    assert outcomes[::-1] == outcomes
    assert len(outcomes) == (0 if isinstance(as_of, int) and as_of > stores[0].head() else 2)


COMMANDS = [
    ["list", "--as-of"],
    ["search", "walrus", "--valid-at"],
    ["get", "a", "a", "--as-of"],
    ["diff", "--"],
    ["stats", "--as-of"],
    ["knew", "a", "--as-of"],
    ["revert", "--actor", "nobody", "--dry-run", "--after"],
    ["put", "a", "timed", "1", "--valid-from"],
    ["put", "a", "timed", "1", "--ttl"],
]


@fuzz(30, 300, st.sampled_from(COMMANDS), TIME_TEXTS | st.sampled_from(["nan", "inf", "1e400", "-0", "1e-400"]))
def test_the_command_takes_any_text_as_a_time_without_a_traceback(tmp_path, command, text):
    settings = ["--location", str(tmp_path / "memory.db"), "--embedder", "none"]
    result = CliRunner().invoke(app, [command[0], *settings, *command[1:], text])
    assert result.exception is None or isinstance(result.exception, SystemExit), result.exception
    assert "No such option" not in result.output
    assert "No such command" not in result.output


DATE_WORDS = (
    "0 00 13 1st 29 31 39th \u0663 2\u0663 1900 2099 20\u0662\u0664 "
    "of in mid last May feb FEB. sept \u017fep Apr\u0131l"
)
DATE_QUERIES = st.lists(
    st.tuples(st.sampled_from(DATE_WORDS.split()) | ANY_TEXT, st.sampled_from([" ", " ", "", ", ", *"-/\u5e74\u6708"])),
    max_size=7,
).map(lambda pairs: "".join(map("".join, pairs)))


@fuzz(200, 3000, DATE_QUERIES, st.integers(1, 9999))
def test_any_query_names_real_days_or_none(stores, query, year):
    with suppress(InvalidInput):  # a lone surrogate
        assert stores[0].search(f"walrus {query}", top_k=1)[0].score <= 1
        for period in periods_in(query):
            start, end = period.seconds(year)
            assert (end - start) / 86_400 in (1, 28, 29, 30, 31, 365, 366)


@fuzz(100, 2000, st.dates(datetime(1900, 1, 1).date(), datetime(2099, 12, 31).date()))  # noqa: DTZ001
def test_a_day_is_found_however_it_is_written(day):
    for form in ("%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%B %d, %Y", "%b %dth %Y", "%Y\u5e74%m\u6708%d\u65e5"):
        assert [period[:3] for period in periods_in(f"What of {day:{form}}?")] == [(day.year, day.month, day.day)]


CHANGES = st.dictionaries(
    st.integers(0, 6), ANY_JSON | st.sampled_from([2**63 - 1, 2**63, -(2**63), "key"]), max_size=2
)


@fuzz(150, 2000, st.sampled_from(["created", "-updated", "key"]), CHANGES, st.integers(0, 3), ANY_TEXT)
def test_a_changed_cursor_lists_stored_memories_or_is_refused(stores, order, changes, cut, noise):
    state = json.loads(base64.urlsafe_b64decode(stores[0].query(order_by=order, limit=1).cursor))
    cursor = base64.urlsafe_b64encode(
        json.dumps([changes.get(n, part) for n, part in enumerate(state)]).encode()
    ).decode()
    stored = {event.id for event in stores[0].replay()}
    for text in (cursor, cursor[: len(cursor) - cut] + noise):
        with suppress(InvalidInput):
            assert {memory.id for memory in stores[0].query(cursor=text, limit=3)} <= stored


ODD_ARGUMENTS = [
    *(None, True, -1, 0, 2.5, 10**5000, float("nan"), Decimal("sNaN"), 1j, "", " ", "x", "\0", "\ud800", b"x"),
    *([], [None], [[]], [{}], {}, {1: 1}, {10**5000: 1}, {"x"}, object(), START.date(), START.replace(tzinfo=None)),
    *(timedelta(0), timedelta.min, np.zeros((1, 1)), np.ones(1), np.int64(1), np.float32(1), np.str_("x")),
]
USUAL_ARGUMENTS = {
    "put": {"agent_id": "a", "key": "k", "value": 1},
    "put_many": {"items": []},
    "remember": {"text": "walrus"},
    "correct": {"memory_or_id": "x", "value": 1},
    "add_messages": {"messages": [{"role": "user", "content": "hi"}], "session_id": "s"},
    "touch": {"agent_id": "a", "key": "k", "ttl": 1},
    "search": {"query": "walrus"},
    "prompt_block": {"query": "walrus"},
    "erase_where": {"session_id": "s"},
    "subscribe": {"after": 0, "timeout": 0},
    "diff": {"start": 0},
    "space": {"name": "a"},
    "acting_as": {"agent_id": "a"},
    "register_schema": {"name": "s", "schema": {}},
    **{verb: {"agent_id": "a", "key": "k"} for verb in ("get", "delete", "erase", "history")},
    **{verb: {} for verb in ("query", "count", "replay", "spaces", "erase_space", "batch", "reindex")},
}


@pytest.mark.parametrize("verb", USUAL_ARGUMENTS)
def test_an_argument_of_any_type_works_or_raises_one_of_our_errors(verb):
    parameters = list(inspect.signature(getattr(MemoryStore, verb)).parameters.values())[1:]
    names = [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]
    escaped = []
    with MemoryStore(":memory:", embedder=FakeEmbedder()) as store:
        for name, (place, odd) in itertools.product(names, enumerate(ODD_ARGUMENTS)):
            store.put("a", "k", "walrus", {})
            try:
                getattr(store, verb)(**USUAL_ARGUMENTS[verb] | {name: odd})
            except MemoryInteropError:
                pass
            except Exception as error:
                escaped.append(f"{name}=ODD_ARGUMENTS[{place}]: {error!r}")
    assert not escaped, "\n".join(escaped)
