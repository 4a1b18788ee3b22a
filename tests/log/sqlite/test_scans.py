"""What scans cost, in steps of SQLite's machine."""

import pytest

from memory_interop import MemoryStore
from memory_interop.log.sqlite.log import SqliteLog
from memory_interop.requests.reads import ORDERS

FILTERS = [None, {"key": "hot"}, {"key_prefix": "h"}, {"context.session_id": "s"}, {"kind": "working"}]


@pytest.fixture
def costs(monkeypatch):
    steps, using = [], SqliteLog._using

    def counted(log, work):
        def watched(connection):
            connection.set_progress_handler(lambda: bool(steps.append(1)), 20)
            try:
                return work(connection)
            finally:
                connection.set_progress_handler(None)

        return using(log, watched)

    def cost(call, *arguments, **options):
        steps.clear()
        with monkeypatch.context() as patch:
            patch.setattr(SqliteLog, "_using", counted)
            call(*arguments, **options)
        return len(steps)

    def costs(store, filters, **options):
        return {
            (str(filter), order): cost(store.query, filter, order_by=order, **options)
            for filter in filters
            for order in ORDERS
        } | {(str(filter), "count"): cost(store.count, filter) for filter in filters if not options}

    return costs


def put(store, keys):
    store.put_many({"agent_id": "a", "key": key, "value": 1, "context": {"session_id": "s"}} for key in keys)


def test_a_key_that_is_rewritten_adds_nothing(costs):
    with MemoryStore(":memory:", embedder="none") as store:
        put(store, ["a", "ha", *["hot"] * 600, "hz", "z", *["hot"] * 300])
        before = costs(store, FILTERS)
        put(store, ["hot"] * 2000)
        assert {name: cost for name, cost in costs(store, FILTERS).items() if cost > 1.2 * before[name] + 2} == {}


def test_a_page_costs_the_same_in_a_larger_space(costs):
    with MemoryStore(":memory:", embedder="none") as store:
        put(store, map(str, range(100)))
        before = costs(store, [None], limit=5)
        put(store, map(str, range(100, 1000)))
        assert {name: cost for name, cost in costs(store, [None], limit=5).items() if cost > before[name] + 2} == {}
