"""LangGraph's BaseStore, alone and under LangMem."""

import asyncio
import json
import random
from datetime import UTC, datetime
from uuid import UUID

import pytest
from langgraph.store.base import GetOp, InvalidNamespaceError, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from langmem import create_manage_memory_tool, create_memory_store_manager, create_search_memory_tool

from memory_interop import InvalidInput, LimitExceeded
from memory_interop.adapters import CrewAIAdapter, LangGraphAdapter
from memory_interop.adapters.langgraph import store as store_module
from memory_interop.audit import reads
from memory_interop.model.checks import SEARCHED_KINDS
from tests.adapters.drivers import langgraph as driver

NS = ("memories", "ann")


@pytest.fixture
def items(store):
    return LangGraphAdapter(store).base_store()


@pytest.fixture
def theirs(store):
    return CrewAIAdapter(store).remember("Ann lives in Paris", agent_id="researcher")


def keys(found):
    return [item.key for item in found]


def test_an_item_is_an_ordinary_memory_with_history(store, items, clock):
    items.put(NS, "k", {"content": "likes tea"})
    first = clock.now
    clock.advance(5)
    items.put(NS, "k", {"content": "likes coffee", "since": datetime(2024, 1, 1, tzinfo=UTC)})
    item = items.get(NS, "k")
    assert item.value == {"content": "likes coffee", "since": "2024-01-01T00:00:00Z"}
    assert (item.namespace, item.key, item.created_at, item.updated_at) == (NS, "k", first, clock.now)
    items.delete(NS, "k")
    assert (items.get(NS, "k"), items.list_namespaces()) == (None, [])
    events = store.history("langgraph", "memories.ann..k")
    assert [(event.operation, event.source_framework) for event in events][1:] == [
        ("put", "langgraph"),
        ("delete", "langgraph"),
    ]
    assert events[0].text == "likes tea"


def test_random_calls_agree_with_the_stock_store(items):
    chance, stock = random.Random(4), InMemoryStore()
    labels, names = ["u", "1", "10", "a/b", "é %"], ["k", "", ".", "a..b", "1"]
    filters = [None, {"n": 1}, {"n": {"$gt": 0, "$lte": 2}}, {"d": {"x": 1}}, {"tags": ["a"]}, {"gone": None}]
    filters += [{"gone": {"$ne": None}}, {"n": {"$ne": 1}, "d": {"x": {"$gte": 1}}}]
    for _ in range(150):
        namespace, key = tuple(chance.choices(labels, k=chance.randint(1, 3))), chance.choice(names)
        value = {
            "n": chance.randint(0, 3),
            "d": {"x": chance.randint(0, 1), "y": 2},
            "tags": ["a"][: chance.randint(0, 1)],
        }
        value |= chance.choice([{}, {"gone": None}, {"gone": 1}])
        prefix, filter = namespace[: chance.randint(0, 2)], chance.choice(filters)
        paths = {side: tuple(chance.choices([*labels, "*"], k=chance.randint(0, 2))) for side in ("prefix", "suffix")}
        window = {"max_depth": chance.choice([None, 1, 2]), "limit": 7, "offset": chance.randint(0, 2)}
        answers = []
        for each in (items, stock):
            each.put(namespace, key, value)
            found = {(item.namespace, item.key): item.value for item in each.search(prefix, filter=filter, limit=999)}
            answers.append((each.get(namespace, key).value, found, each.list_namespaces(**paths, **window)))
        assert answers[0] == answers[1]


def test_a_listing_is_newest_first_and_pages(items):
    for key in "abcda":
        items.put(NS, key, {"d": {"x": key}})
    assert keys(items.search(NS)) == list("adcb")
    assert keys(items.search(NS, limit=2, offset=1)) == list("dc")
    assert items.search(NS, limit=0) == []
    assert keys(items.search(NS, filter={"d.x": {"$in": ["b", "c"]}})) == list("cb")


def test_a_query_ranks_what_is_indexed(store, items):
    items.put(NS, "tea", {"text": "green tea at noon", "topic": "drink"})
    items.put(NS, "bike", {"text": "a red bicycle", "topic": "travel"})
    items.put(NS, "off", {"text": "green tea"}, index=False)
    items.put(NS, "title", {"title": "mountains", "body": "green tea"}, index=["title"])
    items.put(("memories", "anna"), "other", {"text": "green tea"})
    found = items.search(NS, query="green tea")
    assert (keys(found)[0], set(keys(found))) == ("tea", {"tea", "bike", "title"})
    assert 1 >= found[0].score > found[1].score
    assert keys(items.search(NS, query="green tea", offset=1, limit=1)) == keys(found)[1:2]
    assert keys(items.search(NS, query="green tea", filter={"topic": "travel"}, limit=1)) == ["bike"]
    assert keys(items.search(NS, query="green tea " * 20_000, limit=5000))[0] == "tea"
    LangGraphAdapter(store).base_store(index=["notes[*].text"]).put(NS, "n", {"notes": [{"text": "a"}, {"text": "b"}]})
    assert store.query()[-1].text == "a\nb"


def test_a_query_past_the_limit_raises_rather_than_end_early(items, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_TOP_K", 3)
    items.batch([PutOp(NS, key, {"text": "tea"}) for key in "abcd"])
    with pytest.raises(LimitExceeded, match="smaller offset"):
        items.search(NS, query="tea", limit=4)


def test_ttl_is_in_minutes_and_reads_renew_it(store, clock):
    items = LangGraphAdapter(store).base_store(ttl={"default_ttl": 1})
    for key in ("got", "found", "peeked"):
        items.put(NS, key, {"name": key})
    items.put(NS, "kept", {}, ttl=None)
    clock.advance(50)
    items.get(NS, "got")
    items.search(NS, filter={"name": "found"})
    items.get(NS, "peeked", refresh_ttl=False)
    clock.advance(50)
    assert set(keys(items.search(NS, refresh_ttl=False))) == {"got", "found", "kept"}
    clock.advance(11)
    head = store.head()
    assert keys(items.search(NS)) == ["kept"]
    assert store.head() == head


def test_a_batch_reads_first_and_writes_all_or_nothing(store, items, off_the_loop):
    ops = [PutOp(NS, "k", {"n": 1}), GetOp(NS, "k"), PutOp(NS, "k", {"n": 2}), SearchOp(NS)]
    assert asyncio.run(items.abatch(ops)) == [None, None, None, []]
    assert (items.get(NS, "k").value, store.head()) == ({"n": 2}, 1)
    for bad in (
        PutOp(NS, "b", {"n": object()}),
        PutOp(("a.b",), "b", {}),
        PutOp((), "b", {}),
        PutOp(NS, "b", [1]),
        ListNamespacesOp((MatchCondition("suffix", ("a.b",)),)),
        "x",
    ):
        with pytest.raises(InvalidInput):
            items.batch([PutOp(NS, "a", {}), bad])
    for filter in ({"n": {"$like": 1}}, {"$or": []}):
        with pytest.raises(ValueError, match="operator"):
            items.search(NS, filter=filter)
    assert store.head() == 1


def test_other_frameworks_memories_come_in_langmems_shape(store, items, theirs):
    CrewAIAdapter(store).put("analyst", "f", {"topic": "db", "finding": "use indexes"})
    store.add_messages([{"role": "system", "content": "Paris rules"}], session_id="s")
    item, finding = items.search(NS, query="Ann lives in Paris")
    shape = {
        "kind": "Memory",
        "content": {"content": theirs.text},
        "source_framework": "crewai",
        "agent_id": "researcher",
    }
    assert (item.value, item.namespace, UUID(item.key).hex) == (shape, NS, theirs.id)
    assert items.get(NS, item.key).value == shape
    assert finding.value["topic"] == "db"
    for filter, count in [
        ({"topic": "db"}, 1),
        ({"source_framework": "crewai"}, 2),
        ({"kind": "Memory"}, 2),
        ({"kind": "X"}, 0),
    ]:
        assert len(items.search(NS, query="Paris", filter=filter)) == count
    assert (len(items.search(("memories",))), items.search(NS), items.list_namespaces()) == (2, [], [("memories",)])
    apart = LangGraphAdapter(store).base_store(shared=False)
    assert (apart.search((), query="Paris"), apart.get(NS, item.key), apart.list_namespaces()) == ([], None, [])


def test_earlier_askings_of_a_question_do_not_crowd_out_its_answer(store, items, theirs):
    for session in "abc":
        store.add_messages([{"role": "user", "content": "Who lives in Paris?"}], session_id=session)
    assert items.search(NS, query="Who lives in Paris?", limit=1)[0].value["content"] == {"content": theirs.text}


def test_one_space_does_not_leak_between_namespaces_or_from_threads(store, items):
    items.put(("memories", "bob"), "k", {"content": "Bob likes tea"})
    agent = driver.create_agent(driver.scripted("Noted."), [], checkpointer=LangGraphAdapter(store).checkpointer())
    agent.invoke({"messages": [("user", "Bob likes tea")]}, {"configurable": {"thread_id": "bob"}})
    assert items.search(NS, query="Bob likes tea") == []
    assert [items.get(NS, memory.id) for memory in store.query()] == [None] * store.count()


def test_changing_a_shared_memory_only_covers_it(store, items, theirs):
    key = items.search(NS, query="Paris")[0].key
    items.put(NS, key, {"content": "Ann lives in Berlin"})
    assert [item.value for item in items.search(NS, query="Paris")] == [{"content": "Ann lives in Berlin"}]
    items.delete(NS, key)
    assert (items.get(NS, key), items.search(NS, query="Paris")) == (None, [])
    assert store.get(id=theirs.id) == theirs
    store.correct(theirs, "Ann lives in Rome")
    assert items.get(NS, key).value["content"] == {"content": "Ann lives in Rome"}
    store.erase(id=theirs.id)
    assert "Berlin" not in repr(list(store.replay()))


def test_an_item_corrected_elsewhere_keeps_its_place(store, items):
    items.put(NS, "k", {"content": "likes tea"})
    CrewAIAdapter(store).correct(store.query()[0], "likes coffee")
    [item] = items.search(NS)
    assert (item.key, item.value["content"], item.value["source_framework"]) == (
        "k",
        {"content": "likes coffee"},
        "crewai",
    )


def test_langmems_tools(store, items, theirs):
    manage, search = create_manage_memory_tool(NS, store=items), create_search_memory_tool(NS, store=items)
    id = manage.invoke({"content": "Ann likes tea"}).split()[-1]
    asyncio.run(manage.ainvoke({"content": "Ann likes coffee", "action": "update", "id": id}))
    assert store.search("coffee")[0].text == "Ann likes coffee"
    own, shared = json.loads(search.invoke({"query": "likes coffee"}))
    assert (own["value"], shared["value"]["source_framework"]) == ({"content": "Ann likes coffee"}, "crewai")
    for item in (own, shared):
        manage.invoke({"action": "delete", "id": item["key"]})
    assert json.loads(search.invoke({"query": "Ann"})) == []
    assert store.query(kinds=["semantic"]) == [theirs]


def test_langmems_manager_reads_shared_memories_and_writes_its_own(store, items, theirs):
    model = driver.scripted(driver.call("Memory", content="Ann cycles to work"))
    create_memory_store_manager(model, namespace=NS, store=items).invoke({"messages": [("user", "I cycle in Paris")]})
    assert theirs.text in "".join(message.text for message in model.sent[0])
    assert [(m.text, m.version) for m in store.query()] == [(theirs.text, 1), ("Ann cycles to work", 1)]


def test_the_shared_tools_in_an_async_agent(store, theirs, off_the_loop):
    adapter = LangGraphAdapter(store, acting_as="planner")
    calls = [driver.call("search_memory", query="Where does Ann live?"), driver.call("remember", text="Ann rows")]
    model = driver.scripted(*calls, "Noted.")
    agent = driver.create_agent(model, adapter.tools(), checkpointer=adapter.checkpointer())
    asyncio.run(agent.ainvoke({"messages": [("user", "Go")]}, {"configurable": {"thread_id": "t"}}))
    assert f"via crewai] {theirs.text}" in model.sent[1][-1].text
    # LangGraph writes checkpoints in the background, so a tool's write can overtake them.
    assert sorted(m.text for m in store.query(kinds=SEARCHED_KINDS)) == sorted(
        [theirs.text, "Go", "Ann rows", "Noted."]
    )
    assert [reading.verb for reading in reads(store)] == ["prompt_block"]


class TestUsers:
    @pytest.fixture
    def store(self, open_store):
        return open_store(space=None)

    @pytest.fixture
    def items(self, store):
        return LangGraphAdapter(store).base_store(("memories", "{space}"))

    def test_each_user_has_a_space(self, store, items):
        users = ["ann", "bob@x.org", "bob@x%2Eorg", "*", "100%"]
        homes = [("memories", LangGraphAdapter.label(user)) for user in users]
        items.batch([PutOp((*home, "notes"), "k", {"content": user}) for user, home in zip(users, homes, strict=True)])
        CrewAIAdapter(store.space("bob@x.org")).remember("Bob rows")
        assert [store.space(user).query()[0].text for user in users] == users
        assert [len(items.search(home)) for home in homes] == [1, 2, 1, 1, 1]
        assert [len(items.search(home, query="Bob rows")) for home in homes] == [1, 2, 1, 1, 1]
        assert items.list_namespaces(prefix=homes[1]) == [homes[1], (*homes[1], "notes")]
        assert items.list_namespaces(max_depth=2) == sorted(homes)

    @pytest.mark.parametrize("namespace", [("memories",), ("notes", "ann"), ("memories", "100%"), ("memories", "*")])
    def test_a_namespace_that_does_not_fit_is_refused(self, store, items, namespace):
        for attempt in (
            lambda: items.put(namespace, "k", {}),
            lambda: items.search(namespace),
            lambda: items.get(namespace, "k"),
        ):
            with pytest.raises(InvalidNamespaceError):
                attempt()
        assert store.spaces() == []

    @pytest.mark.parametrize("template", [None, "{space}", ("memories", "{user_id}"), ("{space}", "{space}"), ()])
    def test_a_bad_template_is_refused(self, store, template):
        with pytest.raises(InvalidInput):
            LangGraphAdapter(store).base_store(template)

    def test_a_bad_value_stops_the_whole_batch(self, store, items):
        with pytest.raises(InvalidInput):
            items.batch([PutOp(NS, "k", {}), PutOp(("memories", "bob"), "k", {"n": float("nan")})])
        assert store.spaces() == []

    def test_a_team_space_joins_every_users_queries(self, store):
        items = LangGraphAdapter(store.space("nobody", also_read=["team"])).base_store(("{space}", "memories"))
        items.put(("team", "memories"), "k", {"content": "The office is in Oslo"})
        [item] = items.search(("ann",), query="office")
        assert (item.namespace, items.get(item.namespace, item.key).value) == (("ann", "memories"), item.value)
        items.delete(item.namespace, item.key)
        assert [len(items.search((user,), query="office")) for user in ("ann", "bob", "team")] == [0, 1, 1]

    def test_an_agent_recalls_in_a_new_thread(self, store):
        driver.write(store, "ann", "The locker code is 4417.")
        assert "4417" in driver.read(store, "ann", "What is the locker code?")
        assert "4417" not in driver.read(store, "bob", "What is the locker code?")


def test_only_the_page_that_is_returned_is_recorded(store):
    base = LangGraphAdapter(store, acting_as="planner").base_store()
    for key in "abc":
        base.put(("notes",), key, {"text": f"tea {key}"})
    for query in ("tea", None):
        assert len(base.search(("notes",), query=query, offset=2)) == 1
    assert base.get(("notes",), "a")
    assert [len(reading.shown) for reading in reads(store, "planner")] == [1, 1, 1]
