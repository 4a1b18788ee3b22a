import json

import pytest

from memory_interop import InvalidInput
from memory_interop.adapters.base import Adapter
from memory_interop.audit import Counts, stats

DAY = 86_400


class Framework(Adapter):
    framework = "some"


def test_counts_over_time_by_agent_and_framework(store, clock, cli):
    for key in ("corrected", "deleted", "erased"):
        store.put("a", key, 1)
    Framework(store).put("b", "expires", 1, ttl=2.5 * DAY)
    store.put("b", "renewed", 1, ttl=DAY)
    store.touch("b", "renewed", None)
    store.put("b", "checkpoint", {}, kind="state")
    clock.advance(DAY)
    store.put("a", "corrected", 2, actor="b")
    store.delete("a", "deleted")
    store.erase("a", "erased")
    clock.advance(9 * DAY)
    found = stats(store)
    assert found.total == Counts(writes=5, corrections=1, deletions=1, expiries=1, erasures=1, retained=2)
    assert found.by_agent == {"a": Counts(2, 0, 1, 0, 1, 0), "b": Counts(3, 1, 0, 1, 0, 2)}
    assert found.by_framework["some"] == Counts(writes=1, expiries=1)
    assert [(p.start.day, p.total.writes, p.total.retained) for p in found.periods] == [(1, 4, 4), (2, 1, 3), (3, 0, 2)]
    assert found.periods[2].by_agent == {"b": Counts(expiries=1, retained=2)}
    store.sweep()
    assert stats(store).periods == found.periods
    assert stats(store, as_of=7).total.retained == 4
    assert stats(store, kinds=["state"]).total.writes == 1
    assert [str(stats(store, interval=i).periods[0].start.date()) for i in ("week", "month")] == [
        "2024-12-30",
        "2025-01-01",
    ]
    assert json.loads(cli("stats", "--json")[1])["by_agent"]["b"]["corrections"] == 1
    assert "2025-01-03" in cli("stats")[1]


def test_an_empty_space_and_a_wrong_interval(store):
    assert (stats(store).total, stats(store).periods) == (Counts(), ())
    with pytest.raises(InvalidInput, match="interval"):
        stats(store, interval="year")
