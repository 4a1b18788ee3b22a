from memory_interop import MemoryStore
from memory_interop.log import Derived


def test_scattered_entries_come_in_order(postgres):
    with MemoryStore(postgres.new_location(), embedder="none") as store:
        store.remember("The space exists")
        log, entries = store.engine.log, [Derived(n, n, b"%d" % n) for n in (900, 1, 50)]
        log.save_derived("default", "test", entries, 1)
        assert log.load_derived_at("default", "test", [1, 2, 900]) == [(1, 1, b"1"), (900, 900, b"900")]
