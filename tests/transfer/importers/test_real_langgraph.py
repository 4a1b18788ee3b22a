"""A file that LangGraph's SqliteStore wrote must read back through the adapter as if it had been written there."""

import pytest
from langgraph.store.sqlite import SqliteStore

from memory_interop import InvalidInput, MemoryStore
from memory_interop.adapters import LangGraphAdapter
from memory_interop.transfer import import_file

TEMPLATE = ("memories", "{space}")
ITEMS = [
    (("memories", "ana"), "a..b", {"kind": "Memory", "content": {"content": "Zoë keeps bees"}}, None),
    (("memories", "ana", "food"), "tea", {"likes": ["rooibos"], "cups": 2}, None),
    (("memories", LangGraphAdapter.label("bo@x.org")), "trip", {"to": "Faro"}, 90),
]


@pytest.fixture
def clock():
    return None  # LangGraph stamps the real time


@pytest.fixture
def file(tmp_path):
    return tmp_path / "langgraph.sqlite"


@pytest.fixture
def theirs(file):
    with SqliteStore.from_conn_string(str(file)) as theirs:
        theirs.setup()
        for namespace, key, value, ttl in ITEMS:
            theirs.put(namespace, key, value, ttl=ttl)
        theirs.conn.execute("UPDATE store SET updated_at = '2024-03-25 09:30:00' WHERE key = 'tea'")
        yield theirs


def stored(store):
    return sorted(
        (m.space, m.agent_id, m.key, m.text, m.kind, m.source_framework, bool(m.expires_at), m.value, m.context)
        for space in store.spaces()
        for m in store.space(space).query()
    )


@pytest.mark.parametrize("template", [None, TEMPLATE])
def test_the_adapter_reads_back_what_it_would_have_written(store, file, theirs, template):
    assert [import_file(store, file, namespace=template).added for _ in range(2)] == [3, 0]
    ours, direct = LangGraphAdapter(store).base_store(template), MemoryStore(":memory:", embedder="none")
    for namespace, key, value, ttl in ITEMS:
        assert ours.get(namespace, key).value == theirs.get(namespace, key).value
        LangGraphAdapter(direct).base_store(template).put(namespace, key, value, ttl=ttl)
    assert (stored(store), ours.list_namespaces()) == (stored(direct), theirs.list_namespaces())
    assert ours.search(("memories", "ana"), query="bees")[0].key == "a..b"


def test_times_are_kept_changes_follow_and_erasures_hold(store, file, theirs):
    import_file(store, file)
    assert str(store.get("langgraph", "memories.ana.food..tea").valid_from) == "2024-03-25 09:30:00+00:00"
    store.erase("langgraph", "memories.ana..a..b")
    for namespace, key, _, _ in ITEMS[:2]:
        theirs.put(namespace, key, {"changed": True})
    assert (import_file(store, file).added, store.count()) == (1, 2)


def test_a_namespace_outside_the_template_stops_it_all(store, file, theirs):
    theirs.put(("settings",), "theme", {"dark": True})
    with pytest.raises(InvalidInput, match=r"'theme' of 'settings'.*memories\.\{space\}"):
        import_file(store, file, namespace=TEMPLATE)
    assert store.spaces() == []
