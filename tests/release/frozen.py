"""What every frozen store must still do. A log's subclass names the log, and thaws a store as `location`."""

import json

import pytest

from memory_interop import InvalidInput, SchemaViolation, learning
from memory_interop.access.tokens import Tokens
from memory_interop.log.sql import MIGRATIONS
from memory_interop.transfer import verify_store
from tests.learning.scripted import Script
from tests.release import history
from tests.release.freeze import thaw

each_format = pytest.mark.parametrize("format", [str(number + 1) for number in range(len(MIGRATIONS))])
OPEN = "import sys, memory_interop; memory_interop.MemoryStore(sys.argv[1], embedder='none')"


def as_far_as(known, now):
    """`now`, less the fields that later releases have added."""
    if isinstance(known, list) and isinstance(now, list) and len(known) == len(now):
        return list(map(as_far_as, known, now))
    if isinstance(known, dict) and isinstance(now, dict):
        stored = ("value", "context")
        return {key: now[key] if key in stored else as_far_as(known[key], now[key]) for key in known if key in now}
    return now


def check_whole(location, log):
    """The store of format 1 is sound, and answers as it did."""
    known = json.loads(thaw("1", f"{log}.answers.json"))["answers"]
    with history.opened(location, later=1000) as (store, _):
        assert verify_store(store).problems == ()
        assert as_far_as(known, history.answers(store)) == known


@each_format
class FrozenStore:
    log: str

    @pytest.fixture
    def store(self, location):
        with history.opened(location, later=1000) as (store, _):
            yield store

    @pytest.fixture
    def then(self, format):
        return json.loads(thaw(format, f"{self.log}.answers.json"))

    def test_it_gives_every_answer_that_it_gave(self, store, then):
        known = then["answers"]
        assert {event["operation"] for event in known["default"]["events"]} >= {
            *("put", "delete", "expire", "touch", "erase")
        }
        assert known["default"]["reads"]
        assert as_far_as(known, history.answers(store)) == known
        assert verify_store(store).problems == ()

    def test_it_is_searched(self, store):
        notes = store.space("notes")
        assert [memory.text for memory in notes.query()] == [f"Note number{n}" for n in range(history.NOTES)]
        assert [notes.search(f"number{n}")[0].key for n in (7, 258)] == ["k7", "k258"]
        assert store.search("Ana lives in", as_of=1)[0].text == "Ana lives in Lisbon"
        assert store.search(vector=[1, 2], vector_model="m")[0].key == "finding"
        assert store.search("rollback", kinds=["document"])[0].context["source"] == "runbook.md"
        assert learning.why(store, "an outage").caused[0].value["decision"] == "skipped the tests"

    def test_it_knows_what_it_was_given_or_erased(self, store, tmp_path):
        head = store.head()
        assert store.put("a", "city", "Ana lives in Lisbon", idempotency_key="first").version == 1
        store.add_messages(history.TRANSCRIPT, session_id="chat")
        store.add_messages(history.NUMBERED, session_id="numbered")
        history.import_files(store, tmp_path)
        learning.add_document(store, text=history.RUNBOOK, source="runbook.md")
        learning.distill(store, "chat", llm=Script())
        assert store.head() == head
        assert store.remember("Kept longer", agent_id="a").key == "kept"

    def test_what_it_redacted_or_dropped_stays_so(self, store, format):
        if format == "1":
            assert not {"redacted", "compacted"} & set(store.spaces())
            return
        assert store.space("redacted").add_messages(history.PARCEL, session_id="parcel") == []
        assert store.space("redacted").search("send")[0].text == "Send it to [redacted]"
        assert store.space("compacted").get("a", "launch").value == "17 April"
        with pytest.raises(InvalidInput, match="compact"):
            store.space("compacted").get("a", "launch", as_of=1)

    def test_its_schemas_and_tokens_bind(self, store, then):
        with pytest.raises(SchemaViolation):
            store.put("a", "other", {}, schema="finding")
        works = {name: Tokens(store).verify(secret) is not None for name, secret in then["secrets"].items()}
        assert works == {"live": True, "revoked": False, "collected": True}

    def test_it_takes_writes_and_erasures(self, store):
        assert store.put("a", "deleted", 2).version == 3
        assert store.erase("a", "finding").count == 2
        assert store.get("b", "summary") is None
        assert verify_store(store).problems == ()
