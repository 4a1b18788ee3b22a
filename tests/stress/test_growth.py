"""Each verb at ten times a usual size: its results are right, and its cost grows about in proportion.

A scenario sets its store up, and yields the work to measure. Quadratic growth would be a hundredfold.
"""

import pytest

from memory_interop.audit import knew, revert, stats, trace
from tests.stress.capped import LEAST_MIB, LEAST_SECONDS, MOST_GROWTH, capped, measured, opened
from tests.stress.effort import LONG, effort

SIZE = effort(150, 800)

SCENARIOS = {}


def scenario(over_http=False, times=1):
    """`over_http` marks the verbs that a server pages or splits up. `times` scales the size."""

    def register(function):
        SCENARIOS[function.__name__] = function, ("local", "http") if over_http else ("local",), times
        return function

    return register


def items(n, **fields):
    return ({"agent_id": "a", "key": f"k{i}", "value": f"walrus {i}", **fields} for i in range(n))


def versions(n, **fields):
    return ({"agent_id": "a", "key": "k", "value": i, **fields} for i in range(n))


def chat(*contents):
    return [{"role": ("user", "assistant")[i % 2], "content": content} for i, content in enumerate(contents)]


def numbered(n, stem="turn"):
    return [f"{stem} {i}" for i in range(n)]


def paged(store, filter=None, **options):
    page = store.query(filter, limit=20, **options)
    yield from page
    while page.cursor:
        page = store.query(filter, limit=20, cursor=page.cursor)
        yield from page


def chain(store, n):
    first = last = store.put("a", "k0", "walrus")
    for i in range(1, n):
        last = store.put("a", f"k{i}", i, derived_from=last)
    return first, last


@scenario(over_http=True)
def put_many(store, local, clock, n):
    yield
    assert store.put_many(items(n)) == local.head() == n


@scenario(times=0.5)
def versions_from_one_source(store, local, clock, n):
    """Each chunk of 500 still reads all that its source gave before, which outgrows the rest at about 10,000."""
    yield
    assert [store.put_many(versions(n, import_id="source")) for _ in range(2)] == [n, 0]


@scenario(over_http=True)
def batch(store, local, clock, n):
    yield
    with store.batch(idempotency_key="once") as writes:
        for i in range(n):
            writes.put("a", f"k{i // 2}", i)
    assert [memory.version for memory in writes.results] == [1, 2] * (n // 2)


@scenario()
def batch_of_conflicts(store, local, clock, n):
    local.put_many(items(n))
    yield
    with store.batch() as writes:
        for i in range(n):
            writes.put("a", f"k{i}", "!", on_conflict=lambda current, incoming: current.value + incoming)
    assert [memory.value for memory in writes.results] == [f"walrus {i}!" for i in range(n)]


@scenario(over_http=True)
def transcript_and_its_resend(store, local, clock, n):
    messages = chat(*numbered(n + 1))
    yield
    assert len(store.add_messages(messages[:n], session_id="s")) == n
    assert [memory.value for memory in store.add_messages(messages, session_id="s")] == [f"turn {n}"]
    assert store.add_messages(messages[n // 2 :], session_id="s") == []


@scenario()
def identical_messages(store, local, clock, n):
    local.add_messages(chat(*["ok"] * n, *numbered(n)), session_id="s")
    yield
    assert len(store.add_messages(chat(*["ok"] * n, *numbered(n, "other")), session_id="s")) == n


@scenario()
def identical_messages_with_ids(store, local, clock, n):
    local.add_messages([{"role": "user", "content": "ok", "id": f"old {i}"} for i in range(n)], session_id="s")
    messages = [{"role": "user", "content": "ok", "id": f"new {i}"} for i in range(n)] + chat("and one without")
    yield
    assert len(store.add_messages(messages, session_id="s")) == n + 1


@scenario()
def resend_after_erasure(store, local, clock, n):
    messages = chat(*numbered(n))
    local.add_messages(messages, session_id="s")
    local.erase_where(session_id="s")
    yield
    assert len(store.add_messages([*messages, *chat("new")], session_id="s")) == 1


@scenario()
def other_transcript_after_erasure(store, local, clock, n):
    said = local.add_messages(chat(*numbered(n)), session_id="s")
    local.erase_where(ids=[memory.id for memory in said[:-1]])
    yield
    assert len(store.add_messages(chat(*numbered(n, "other")), session_id="s")) == n


@scenario()
def one_message_between_others(store, local, clock, n):
    local.add_messages(
        chat("start", "here", *(text for i in range(n) for text in ("go on", f"old {i}"))), session_id="t"
    )
    messages = chat("start", "here", "edited", "too", *(text for i in range(n) for text in ("go on", f"new {i}")))
    yield
    assert len(store.add_messages(messages, session_id="t")) == 2 * n + 2


@scenario(over_http=True, times=3)
def history(store, local, clock, n):
    local.put_many(versions(n))
    yield
    assert [event.value for event in store.history("a", "k")] == list(range(n))
    assert store.get("a", "k", valid_at=clock.now).value == store.query()[0].value == n - 1


@scenario(over_http=True)
def paging(store, local, clock, n):
    local.put_many(items(n))
    yield
    assert len(store.query()) == n
    for order in ("created", "-updated", "key"):
        assert len({memory.key for memory in paged(store, order_by=order)}) == n


@scenario(times=2)
def paging_a_prefix_and_a_session(store, local, clock, n):
    local.put_many(items(n, context={"session_id": "s"}))
    yield
    assert [memory.key for memory in paged(store, {"key_prefix": "k"})] == [f"k{i}" for i in range(n)]
    assert len({memory.key for memory in paged(store, {"context.session_id": "s"}, order_by="-key")}) == n


@scenario()
def count(store, local, clock, n):
    local.put_many(items(n))
    yield
    assert store.count() == store.count({"key_prefix": "k"}) == store.count({"value": {"$contains": "walrus"}}) == n


@scenario(over_http=True)
def diff(store, local, clock, n):
    local.put_many(items(n))
    local.put_many(items(n // 2, value=0))
    yield
    assert [change.type for change in store.diff(n // 2)] == ["changed"] * (n // 2) + ["added"] * (n // 2)


@scenario(over_http=True)
def replay_and_subscribe(store, local, clock, n):
    local.put_many(items(n))
    yield
    for events in (store.replay(), store.subscribe(after=0, timeout=0)):
        assert [event.position for event in events] == list(range(1, n + 1))


@scenario()
def erase_where(store, local, clock, n):
    local.put_many(items(n))
    local.acting_as("reader").query()
    local.search("walrus")
    yield
    assert store.erase_where({"key_regex": ".*[02468]"}).count == len(store.query()) == n // 2


@scenario(over_http=True)
def erase_space(store, local, clock, n):
    local.put_many(items(n))
    local.put_many(versions(n))
    yield
    assert (store.erase_space().count, store.count()) == (n + 1, 0)


@scenario()
def long_derivation(store, local, clock, n):
    first, last = chain(local, n)
    yield
    assert len(trace(store, first).affected) == len(trace(store, last).sources) == n - 1
    assert store.erase(id=first.id).count == n


@scenario()
def wide_derivation(store, local, clock, n):
    source = local.remember("source")
    yield
    store.put_many(items(n, derived_from=[source]))
    assert len(trace(store, source).affected) == n
    assert store.erase(id=source.id).count == n + 1


@scenario()
def sweep(store, local, clock, n):
    local.put_many(items(n, ttl=1))
    clock.advance(1)
    yield
    assert (store.sweep(), store.sweep()) == (n, 0)


@scenario(over_http=True)
def spaces(store, local, clock, n):
    names = [f"user {i:06}" for i in range(n)]
    for name in names:
        local.space(name).put("a", "k", 1)
    yield
    assert store.spaces() == store.spaces("user") == names


@scenario()
def search_and_prompt_block(store, local, clock, n):
    local.put_many(items(n))
    yield
    assert store.search(f"walrus {n - 1}")[0].key == f"k{n - 1}"
    assert [hit.key for hit in store.search("walrus", filter={"key_regex": "k7"})] == ["k7"]
    assert "k7" in [memory.key for memory in store.prompt_block("walrus 7").memories]
    assert store.prompt_block().memories[-1].key == f"k{n - 1}"


@scenario()
def search_among_corrected_facts(store, local, clock, n):
    said = local.add_messages(chat(*numbered(n, "walrus")), session_id="s")
    local.put_many(item | {"derived_from": source} for item, source in zip(items(n), said, strict=True))
    local.put_many(item | {"value": f"otter {item['key']}"} for item in items(n))
    local.search("walrus")
    yield
    assert store.search("otter k7")[0].key == "k7"


@scenario(over_http=True)
def audit_stats_and_knew(store, local, clock, n):
    local.put_many(items(n))
    assert len(list(paged(local.acting_as("reader")))) == n
    yield
    assert stats(store).total.retained == len(knew(store, "reader")) == n


@scenario()
def audit_trace_of_many_versions(store, local, clock, n):
    reader = local.acting_as("reader")
    for i in range(n):
        local.put("a", "k", i)
        memory = reader.get("a", "k")
    yield
    found = trace(store, memory.id)
    assert len(found.origin) == len(found.shown_to) == n


@scenario()
def audit_trace_after_a_wide_read(store, local, clock, n):
    source = local.remember("source")
    local.put_many(items(n, derived_from=[source]))
    local.acting_as("reader").query()
    yield
    assert len(trace(store, source).shown_to) == n + 1


@scenario()
def audit_revert(store, local, clock, n):
    local.put_many(items(n))
    local.put("a", "k", "right")
    local.put_many(items(n, value="wrong", actor="scout"))
    for item in versions(n, actor="scout"):
        clock.advance(1)
        local.put(**item)
    yield
    assert len(revert(store, actor="scout").undone) == 2 * n
    assert (store.count({"value": "wrong"}), store.get("a", "k").value) == (0, "right")


def cost_of(name, way, n):
    with opened(way) as handles:
        steps = SCENARIOS[name][0](*handles, n)
        next(steps)
        with measured() as cost:
            next(steps, None)
    return cost


@pytest.mark.parametrize(
    ("name", "way"), [(name, way) for name, (_, ways, _) in SCENARIOS.items() for way in (ways if LONG else ways[-1:])]
)
def test_ten_times_the_size_costs_about_ten_times_as_much(name, way, record_property):
    size = int(SIZE * SCENARIOS[name][2])
    usual, tenfold = (capped(cost_of, name, way, n, seconds=effort(20, 60)) for n in (size, 10 * size))
    record_property("sizes", f"{size:,} and {10 * size:,}")
    record_property("processor seconds", f"{usual.seconds} and {tenfold.seconds}")
    record_property("MiB", f"{usual.mib} and {tenfold.mib}")
    assert tenfold.seconds < MOST_GROWTH * max(usual.seconds, LEAST_SECONDS)
    assert tenfold.mib < MOST_GROWTH * max(usual.mib, LEAST_MIB)
