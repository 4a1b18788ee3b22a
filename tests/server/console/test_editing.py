"""What the console's Memories view asks of the server."""

import pytest

from memory_interop.server.access import Grant
from memory_interop.server.console import absent


def ask_absent(http, **body):
    return http.post("/v1/absent", params={"space": "default"}, json=body).raise_for_status().json()


def keys(page):
    return [memory["key"] for memory in page["memories"]]


@pytest.mark.parametrize("context", [{"role": "user", "session_id": "s"}, {"session_id": "s"}, None])
def test_an_episode_keeps_its_date_when_corrected_however_it_was_stored(store, context):
    said = store.put("a", "k", "I moved to Lisbno", context, kind="episodic", valid_from="2023-05-08")
    assert store.correct(said, "I moved to Lisbon", expected_version=1).valid_from == said.valid_from
    block = store.prompt_block("moved to Lisbon")
    assert "Lisbon" in block
    assert "2023" in block


def test_absent_memories_are_those_that_can_be_restored(server, store, clock):
    for key in ("live", "deleted", "back", "erased", "redacted"):
        store.put("a", key, f"old {key}")
    store.put("a", "checkpoint", 1, kind="state")
    store.put("a", "deleted", "Its Last words")
    store.put("a", "swept", "x", ttl=5)
    store.put("a", "due", "x", ttl=20)
    for key in ("deleted", "back", "erased", "redacted", "checkpoint"):
        store.delete("a", key, actor="ann")
    then = store.head()
    store.put("a", "back", "again")
    store.erase("a", "erased")
    store.redact("old")
    store.delete("a", "never there", idempotency_key="leaves a receipt")
    clock.advance(10)
    store.sweep()
    clock.advance(20)
    http = server.http()
    found = ask_absent(http)
    assert keys(found) == ["due", "swept", "redacted", "deleted"]
    assert [memory["deleted_by"] for memory in found["memories"]] == [None, None, "ann", "ann"]
    assert found["memories"][1]["ended_at"] == found["memories"][1]["expires_at"]
    assert keys(ask_absent(http, query="WORDS last")) == ["deleted"]
    assert keys(ask_absent(http, kind="state")) == ["checkpoint"]
    assert keys(ask_absent(http, actor="nobody")) == []
    assert keys(ask_absent(http, as_of=then)) == ["redacted", "back", "deleted"]


@pytest.mark.parametrize("query", ["", "even"])
def test_absent_memories_come_in_bounded_pages(server, store, monkeypatch, query):
    monkeypatch.setattr(absent, "LOOKED_AT_A_REQUEST", 5)
    for n in range(11):
        store.delete(id=store.put("a", str(n), "odd" if n % 2 else "even").id)
    page, found = {"offset": 0, "total": 11}, []
    while (offset := page["offset"]) < page["total"]:
        page = ask_absent(server.http(), query=query, offset=offset, limit=2)
        assert len(page["memories"]) <= 2
        assert offset < page["offset"] <= offset + 5
        found += keys(page)
    assert found == [str(n) for n in range(10, -1, -2 if query else -1)]


def test_a_narrowed_token_learns_nothing_of_other_absent_memories(server, store):
    for key, session in {"own": "s", "other": "t", "too long for the catalog": "s" * 300}.items():
        store.delete(id=store.put("a", key, "x", {"session_id": session}).id)
    http = server.http(server.token(Grant("default", ["read"], session_ids=["s"])))
    found = ask_absent(http)
    assert (keys(found), found["total"]) == (["own"], 1)
    assert http.get("/v1/own-text", params={"space": "default", "position": 3}).status_code == 404
