"""All of the DeerFlow adapter that needs no DeerFlow. deerflow_checkout.py has the rest."""

import asyncio
from importlib.util import find_spec

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from memory_interop import InvalidInput, VersionConflict
from memory_interop.adapters import CrewAIAdapter, DeerFlowAdapter, deerflow
from memory_interop.adapters.deerflow.conversation import add_thread
from memory_interop.adapters.deerflow.document import Document
from memory_interop.adapters.deerflow.events import RunEvents
from memory_interop.audit import reads


@pytest.fixture
def document(store):
    return Document(DeerFlowAdapter(store), None)


@pytest.fixture
def theirs(store):
    return CrewAIAdapter(store).remember("Ann lives in Paris", agent_id="researcher", ttl=99)


def contents(facts):
    return [fact["content"] for fact in facts]


def test_without_deerflow_the_error_says_where_to_install(store):
    assert find_spec("deerflow") is None
    for ask in (lambda: deerflow.MemoryManager, lambda: deerflow.MemoryStorage, DeerFlowAdapter(store).run_event_store):
        with pytest.raises(ImportError, match="DeerFlow checkout"):
            ask()


def test_a_thread_is_stored_once_without_deerflows_own_messages(store, document):
    thread = [
        SystemMessage("The date"),
        HumanMessage("<memory>old</memory>", id="0", additional_kwargs={"hide_from_ui": True}),
        HumanMessage("<uploaded_files>a.pdf</uploaded_files>\nSum it up", id="1"),
        AIMessage("Let me look", id="2", tool_calls=[{"name": "read", "args": {}, "id": "c"}]),
        ToolMessage("text", tool_call_id="c", id="3"),
        HumanMessage("In French", id="4", additional_kwargs={"hide_from_ui": True, "answer": True}),
        AIMessage([{"type": "thinking", "text": "hm"}, {"type": "text", "text": "Voila"}], id="5"),
    ]
    for end in (3, 7, 7):
        add_thread(document, "t", thread[:end], lambda extra: extra.get("answer"))
    assert [(m.text, m.context["role"], m.source_framework) for m in store.query()] == [
        ("Sum it up", "user", "deerflow"),
        ("In French", "user", "deerflow"),
        ("Voila", "assistant", "deerflow"),
    ]


def test_a_document_returns_as_written_and_only_changes_are_stored(store, document):
    written = document.read()
    assert written["lastUpdated"]
    written["user"]["workContext"] = {"summary": "Builds bridges", "updatedAt": "2025-01-01T00:00:00Z"}
    fact = {"id": "a/1", "content": "Likes tea", "category": "preference", "confidence": 0.9, "createdAt": "x"}
    written["facts"] = [{**fact, "source": {"type": "manual"}}, {**fact, "id": "b", "content": "Rows"}]
    document.write(written, expected_revision=0)
    loaded, head = document.read(), store.head()
    assert [loaded[part] for part in ("user", "history", "facts")] == [written[p] for p in ("user", "history", "facts")]
    assert store.search("bridges")[0].text == "Builds bridges"
    document.write(loaded, expected_revision=1)
    assert store.head() == head
    document.write({**loaded, "facts": loaded["facts"][:1]}, expected_revision=1)
    assert (store.head(), contents(document.read()["facts"])) == (head + 2, ["Likes tea"])
    with pytest.raises(VersionConflict):
        document.write(loaded, expected_revision=1)


def test_a_stale_save_does_not_undo_an_erasure(store, document):
    document.create_fact("A secret", "context", 0.5)
    loaded = document.read()
    store.erase(id=store.query()[0].id)
    with pytest.raises(VersionConflict):
        document.write(loaded, expected_revision=loaded["revision"])
    assert document.read()["facts"] == []


@pytest.mark.parametrize(
    "bad", [[], {}, {"facts": [1]}, {"facts": [{"content": " "}]}, {"facts": [], "user": {"a": "b"}},
            {"facts": [{"id": "a", "content": "x"}] * 2}],
)  # fmt: skip
def test_a_bad_document_changes_nothing(store, document, bad):
    document.create_fact("Stays", "context", 0.5)
    with pytest.raises(InvalidInput):
        document.write(bad)
    assert store.head() == 1


def test_shared_facts_are_read_but_never_saved_or_cleared(store, document, theirs):
    [fact] = (loaded := document.read())["facts"]
    assert (fact["content"], fact["source"], fact["createdAt"]) == (theirs.text, "crewai", "2025-01-01T00:00:00Z")
    assert document.read(lambda own: 0)["facts"] == []
    for facts in ([], [{**fact, "content": "changed"}]):
        document.write({**loaded, "facts": facts})
    document.clear(every_agent=True)
    assert store.query(kinds=["semantic"]) == [theirs]
    elsewhere = Document(DeerFlowAdapter(store).space("other"), None)
    elsewhere.write(loaded)
    assert elsewhere.read()["facts"] == [fact]
    store.erase(id=theirs.id)
    document.write(loaded)
    assert document.read()["facts"] == []


def test_facts_are_changed_by_id(store, document, theirs):
    id = document.create_fact(" Likes tea ", "preference", 0.8)
    document.update_fact(id, None, None, 0.9)
    own, shared = document.read()["facts"]
    assert (own["id"], own["content"], own["category"], own["confidence"]) == (id, "Likes tea", "preference", 0.9)
    document.update_fact(shared["id"], "Ann lives in Rome", "context", 0.5)
    now = store.get(id=theirs.id)
    assert (now.value, now.actor, now.expires_at) == ("Ann lives in Rome", "deerflow", theirs.expires_at)
    for refused in ((shared["id"], None, "goal", None), (id, "", None, None), (id, None, None, 2)):
        with pytest.raises(InvalidInput):
            document.update_fact(*refused)
    for each in (id, shared["id"]):
        document.delete_fact(each)
        with pytest.raises(KeyError):
            document.delete_fact(each)


def test_agents_keep_their_own_facts_and_share_the_rest(store, document, theirs):
    coder = Document(DeerFlowAdapter(store), "Coder")
    document.write({"facts": [{"content": "Paris trip"}], "user": {"topOfMind": {"summary": "Moving"}}})
    coder.create_fact("Paris office uses Rust", "work", 0.9)
    add_thread(coder, "t", [HumanMessage("Paris is far")], None)
    assert set(contents(coder.search("Paris", 9, None))) == {
        "Paris office uses Rust",
        "user: Paris is far",
        theirs.text,
    }
    assert contents(coder.search("Paris", 1, "work")) == ["Paris office uses Rust"]
    assert set(contents(document.search("Paris", 9, "context"))) == {"Paris trip", theirs.text}
    coder.clear(every_agent=False)
    assert [m.text for m in store.query(kinds=["semantic", "episodic"])] == [theirs.text, "Moving", "Paris trip"]


def test_injected_context_has_facts_first_and_is_not_stored_again(store, theirs):
    document = Document(DeerFlowAdapter(store, acting_as="lead"), None)
    add_thread(document, "old", [HumanMessage(f"Message {number}") for number in range(99)], None)
    add_thread(document, "now", [HumanMessage("Already in the prompt")], None)
    block = document.context(300, "now")
    assert "- Ann lives in Paris" in block.partition("</recalled_memories>")[0]
    assert "Message 98" in block
    assert "Already" not in block
    assert sum(len(reading.shown) for reading in reads(store)) == block.count("\n- ")
    head = store.head()
    add_thread(document, "new", [HumanMessage(block)], None)
    assert store.head() == head


class TestRunEvents:
    @pytest.fixture
    def store(self, open_store):
        return open_store(space=None)

    @staticmethod
    def events(store, user="ann"):
        return RunEvents(DeerFlowAdapter(store), "{user_id}", lambda: user)

    @staticmethod
    def event(run="r", type="ai_message", category="message", **more):
        return {"thread_id": "t", "run_id": run, "event_type": type, "category": category, **more}

    @staticmethod
    def seqs(call):
        return [event["seq"] for event in asyncio.run(call)]

    def test_listing_and_paging(self, store, off_the_loop):
        events, event, seqs = self.events(store), self.event, self.seqs
        traced = event(type="llm", category="trace", content={"at": {1}}, metadata={"task_id": "x"})
        batch = [event(), traced, event(), event("s"), event("s", metadata={"caller": "middleware:title"})]
        assert seqs(events.put_batch(batch)) == [1, 2, 3, 4, 5]
        assert seqs(events.list_messages("t", limit=2)) == [4, 5]
        assert seqs(events.list_messages("t", limit=2, before_seq=5)) == [3, 4]
        assert seqs(events.list_messages("t", limit=2, after_seq=0)) == [1, 3]
        assert seqs(events.list_messages_by_run("t", "r")) == [1, 3]
        assert seqs(events.list_events("t", "r", limit=2)) == [1, 2]
        assert seqs(events.list_events("t", "r", event_types=["ai_message"], after_seq=1)) == [3]
        assert asyncio.run(events.list_events("t", "r", task_id="x"))[0]["content"] == {"at": "{1}"}
        assert asyncio.run(events.get_last_visible_ai_seq_by_run("t", {"r", "s", "none"})) == {"r": 3, "s": 4}
        assert asyncio.run(events.count_messages("t")) == 4

    def test_deletion_is_one_appended_marker(self, store):
        events, space = self.events(store), store.space("ann")
        asyncio.run(events.put_batch([self.event(), self.event("s"), self.event()]))
        assert [asyncio.run(events.delete_by_run("t", "r")) for _ in range(2)] == [2, 0]
        assert [each.operation for each in space.replay()] == ["put"] * 4
        asyncio.run(events.put(**self.event()))
        assert self.seqs(events.list_messages("t")) == [2, 5]
        assert asyncio.run(events.delete_by_thread("t")) == 2
        assert self.seqs(events.list_messages("t")) == []
        assert space.erase_where(session_id="t").count == 6

    def test_writers_on_other_handles_share_one_sequence(self, store, open_store):
        handles = [self.events(open_store(space=None)) for _ in range(4)]

        async def write():
            puts = await asyncio.gather(*(each.put(**self.event()) for each in handles * 5))
            once = await asyncio.gather(*(each.put_if_absent(**self.event(type="receipt")) for each in handles))
            return sorted(event["seq"] for event in puts), sorted((event["seq"], new) for event, new in once)

        assert asyncio.run(write()) == (list(range(1, 21)), [(21, False)] * 3 + [(21, True)])

    def test_users_stay_apart_and_recovery_finds_the_owner(self, store, off_the_loop):
        ann, bob, nobody = (self.events(store, user) for user in ("ann", "bob", None))
        asyncio.run(ann.put(**self.event()))
        assert asyncio.run(nobody.put_if_absent(**self.event(type="receipt")))[0]["seq"] == 2
        assert (self.seqs(bob.list_messages("t")), self.seqs(bob.list_messages("t", user_id="ann"))) == ([], [1, 2])
        asyncio.run(bob.put(**self.event()))
        with pytest.raises(InvalidInput, match="Pass user_id"):
            asyncio.run(nobody.list_messages("t"))
        with pytest.raises(InvalidInput, match="one thread"):
            asyncio.run(ann.put_batch([self.event(), self.event(thread_id="u")]))


def test_the_receipt_names_run_events_that_keep_a_copy(store, document):
    add_thread(document, "t", [HumanMessage("one", id="1"), HumanMessage("two", id="2")], None)
    assert store.erase_where({"text": "one"}).complete
    event = {"thread_id": "t", "run_id": "r", "event_type": "human_message", "content": "two"}
    asyncio.run(RunEvents(DeerFlowAdapter(store), "{user_id}", lambda: "default").put(**event))
    assert "session_id='t'" in store.erase_where({"text": "two"}).pending[0]
