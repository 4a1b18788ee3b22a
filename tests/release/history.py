"""What a frozen store was given, and what it answered then. Both go through public names alone."""

import json
from contextlib import contextmanager

from memory_interop import MemoryStore, audit, learning
from memory_interop.server.access import Access
from memory_interop.testing import FakeClock, FakeEmbedder
from memory_interop.transfer import compact_store, import_file
from tests.learning.scripted import parrot

# Frozen stores hold what these were, so a new format may add constants but not change them.
TRANSCRIPT = [
    {"role": "user", "content": "My cat is called Miso"},
    {"role": "assistant", "content": "Noted, and the door code is 4711"},
    {"role": "user", "content": [{"type": "text", "text": "She is three"}], "name": "Ana"},
]
NUMBERED = [
    {"role": "user", "content": f"Message {n}", "id": f"m{n}", "timestamp": "2024-05-01T10:00Z"} for n in (1, 2)
]
FILES = {
    "keyed.csv": "key,text\ntea,Ana drinks green tea\npin,The PIN is 1234\n",
    "ids.csv": "id,text\n1,The PIN is 1234\n2,Ana rows\n",
    "rows.csv": "text,who,date\nPaid,Ana,2024-03-25\nThe PIN is 1234,Ana,\nPaid,Bo,\n",
    "MEMORY.md": "# Notes\n- Deploy on Tuesdays\n- The PIN is 1234\n- Review in pairs\n",
    "graph.jsonl": '{"type": "entity", "name": "Ana", "entityType": "person", '
    '"observations": ["The PIN is 1234", "Swims"]}\n'
    '{"type": "relation", "from": "Ana", "relationType": "knows", "to": "Bo"}\n',
}
PARCEL = [{"role": "user", "content": "Send it to 7 Mill Lane", "id": "p1"}]
RUNBOOK = "# Runbook\n## Rollback\nDeploy the previous image."
NOTES = 260
"""Enough for the index to pack a segment."""
SPACES = ("default", "team", "acme/böb", "gone", "redacted")


@contextmanager
def opened(location, later=0):
    clock = FakeClock()
    clock.advance(later)
    with MemoryStore(location, embedder=FakeEmbedder(), clock=clock) as store:
        yield store, clock


def live_through(store, clock, folder):
    """Every operation and every kind of record. Returns the tokens' secrets."""
    _write_facts(store, clock)
    store.add_messages(NUMBERED, session_id="numbered")
    store.erase(id=store.add_messages(TRANSCRIPT, session_id="chat")[1].id)
    learning.distill(store, "chat", llm=parrot)
    import_files(store, folder)
    assert store.erase_where({"text": {"$contains": "The PIN"}}).count == len(FILES)
    learning.add_document(store, text=RUNBOOK, source="runbook.md")
    learning.record_outcome(store, "skipped the tests", "an outage")

    store.space("team").put("lead", "rule", "The team rule is to write tests")
    store.space("acme/böb").put("agent", "名前", {"text": "東京", "nul": "\0", "big": 2**70, "small": 1e-7})
    store.space("gone").remember("All of this space is erased")
    store.space("gone").erase_space()
    notes = store.space("notes")
    notes.put_many({"agent_id": "a", "key": f"k{n}", "value": f"Note number{n}"} for n in range(NOTES))
    notes.reindex()

    _redact_and_compact(store, clock)

    reader = store.space("default", also_read=["team"]).acting_as("reader", "run-1")
    reader.search("Ana lives in Porto, and the team rule")
    reader.put("a", "city", "Ana lives on the moon")
    reader.get("a", "draft")
    audit.revert(store, actor="reader")
    store.erase("a", "draft")
    return _grant_access(Access(store))


def _write_facts(store, clock):
    store.register_schema("finding", {"type": "object"})
    store.register_schema("finding", {"type": "object", "required": ["topic"]})
    store.put("a", "city", "Ana lives in Lisbon", idempotency_key="first")
    clock.advance(60)
    store.put("a", "city", "Ana lives in Porto", {"confidence": 0.5}, actor="editor")
    store.put("a", "city", "Ana lives in Faro", valid_from="2020-01-01")
    finding = store.put(
        "a", "finding", {"topic": "db"}, schema="finding", text="Indexes", vector=[1, 2], vector_model="m"
    )
    store.put("b", "summary", "About indexes", kind="working", derived_from=finding)
    secret = store.put("a", "secret", "The launch code is tangerine")
    store.put("b", "hint", "It is a fruit", derived_from=secret)
    store.erase("a", "secret")
    with store.batch() as batch:
        batch.put("a", "brief", "Soon gone", ttl=10)
        batch.put("a", "kept", "Kept longer", ttl=10)
        batch.put("a", "draft", "Read, then erased")
        batch.put("a", "checkpoint", [None, True, 1.5], kind="state")
        batch.put("a", "deleted", 1)
    store.touch("a", "kept", 10**6)
    store.delete("a", "deleted")
    clock.advance(20)
    store.sweep()


def _redact_and_compact(store, clock):
    """Since format 2."""
    store.space("redacted").add_messages(PARCEL, session_id="parcel")
    store.space("redacted").redact("7 Mill Lane")
    for day in ("3 March", "17 April"):
        store.space("compacted").put("a", "launch", day)
        clock.advance(10)
    assert compact_store(store, drop_older_than=1, spaces=["compacted"]).horizons == {"compacted": 2}


def _grant_access(access):
    live, revoked = (access.create_token("team:read", subject=name) for name in ("live", "revoked"))
    access.revoke_token(revoked.id)
    granted, denied = (
        access.demand("team", agent_id=name, purpose="Plan", rights=["read"], duration=10**6) for name in "ab"
    )
    access.grant(granted.id)
    access.deny(denied.id)
    return {"live": live.secret, "revoked": revoked.secret, "collected": access.collect(granted.id).secret}


def import_files(store, folder):
    for name, text in FILES.items():
        (folder / name).write_text(text)
        import_file(store, folder / name)


def answers(store):
    found = {"spaces": store.spaces()}
    for name in SPACES:
        space = store.space(name)
        found[name] = {
            "events": list(space.replay()),
            "memories": space.query(),
            "past": [[f"{m.key} {m.version}" for m in space.query(as_of=position)] for position in range(space.head())],
            "reads": list(audit.reads(space)),
        }
    found["compacted"] = list(store.space("compacted").replay())
    found["in 2021"] = store.get("a", "city", valid_at="2021-01-01")
    found["access"] = {"tokens": Access(store).tokens(), "demands": Access(store).demands("team")}
    return json.loads(json.dumps(found, default=lambda item: item.to_dict()))
