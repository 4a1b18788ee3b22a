"""Writers take the database's time."""

import time

from memory_interop import MemoryStore
from memory_interop.learning import Retention, apply_retention

DAY = 86_400


def test_a_machine_whose_clock_is_a_year_ahead_harms_nothing(location, monkeypatch):
    with MemoryStore(location, embedder="none") as opened_before:
        opened_before.put("a", "k", 1, ttl=30 * DAY)
        monkeypatch.setattr(time, "time_ns", lambda real=time.time_ns: real() + 365 * DAY * 10**9)
        with MemoryStore(location, embedder="none") as opened_after:
            for store in (opened_before, opened_after):
                assert store.put("b", "k", 2).updated_at.timestamp() < time.time() + DAY
                assert apply_retention(store, [Retention("semantic", max_age=90 * DAY, action="erase")])[0].erased == ()
                assert (store.sweep(), store.count()) == (0, 2)
