"""On SQLite alone: a network client's own reference cycles may hold its callers' frames."""

import gc
import weakref


class Value(dict):
    """A plain dict cannot be referred to weakly."""


def test_a_written_value_is_not_held_until_a_collection(store):
    value = Value(text="large")
    held = weakref.ref(value)
    gc.disable()
    try:
        store.put("a", "k", value)
        del value
        assert held() is None
    finally:
        gc.enable()
