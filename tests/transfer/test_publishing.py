"""Canonical agent events. They are published to a file, and in the group `kurrentdb` to KurrentDB."""

import json
import os
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from memory_interop import InvalidInput, MemoryStore, NotFound
from memory_interop.cli import app as cli
from memory_interop.transfer import canonical, import_events, publish_events
from memory_interop.transfer.agent_streams import open_streams
from memory_interop.transfer.canonical import AgentEvent
from memory_interop.transfer.publication import PublishReport
from tests.transfer.agent_events import CHAT, published

USER = "8D77FD28-FDA0-485F-9AE1-8EE9C7FC3751"
THEN = "2024-05-01T10:00:00.123456789Z"


@pytest.fixture
def target(store_kind, request, tmp_path):
    return request.getfixturevalue("url") if store_kind == "kurrentdb" else str(tmp_path / "events.jsonl")


@pytest.fixture
def location(tmp_path):
    """Only the target varies with `store_kind`."""
    return str(tmp_path / "memory.db")


@pytest.fixture
def other():
    with MemoryStore(":memory:", embedder="none") as store:
        yield store


def add_foreign(target, stream, *events):
    with open_streams(target, must_exist=False) as streams:
        streams.read(stream)
        streams.write(stream, [AgentEvent(os.urandom(16).hex(), type, data, {}) for type, data in events], False)


def said(store, space):
    memories = store.space(space).query()
    return [
        (m.agent_id, m.kind, m.value, m.text, m.valid_from, {**m.context, "message_id": None})
        for m in sorted(memories, key=lambda m: m.kind)
        if m.context.get("role") != "system"
    ]


def test_facts_and_messages_arrive_as_they_were(store, other, target, app):
    spaces = ["alice", "acme/b\xf6b@x.org", "-", USER, "x" * 200]
    for space in spaces:
        view = store.space(space)
        view.put("a", "city", f"{space} lives in Porto", {"confidence": 1})
        view.put("b", "rule", {"retries": 2**60 + 1}, kind="procedural", text="retry")
        view.add_messages(CHAT, session_id="chat 1", agent_id="helper")
    assert publish_events(store, target, app_name=app) == PublishReport(7 * len(spaces), 0, ())
    assert publish_events(store, target, app_name=app) == PublishReport(0, 0, ())
    assert import_events(other, target, app_name=app).added == 6 * len(spaces)
    assert [said(other, space) for space in spaces] == [said(store, space) for space in spaces]
    assert import_events(other, target, app_name=app).added == import_events(store, target, app_name=app).added == 0


def test_only_what_is_current_stays_published_and_others_events_are_kept(store, target, app, clock):
    facts = f"AgentMemory-{app}-default"
    add_foreign(target, facts, ("FactRetained", {"fact": "theirs"}))
    for key in ("kept", "corrected", "deleted", "erased"):
        store.put("a", key, key)
    store.put("a", "expired", "expired", ttl=5)
    store.put("a", "scratch", "scratch", kind="working")
    store.add_messages(CHAT, session_id="s")
    publish_events(store, target, app_name=app)
    store.put("a", "corrected", "new")
    store.delete("a", "deleted")
    store.erase("a", "erased")
    store.erase_where(session_id="s")
    clock.advance(10)
    assert publish_events(store, target, app_name=app) == PublishReport(1, 9, ())
    streams = published(target, app)
    assert [event.data["fact"] for event in streams.pop(facts)] == ["theirs", "kept", "new"]
    assert [event.type for events in streams.values() for event in events] == ["StreamEmptied"]
    assert publish_events(store, target, app_name=app) == PublishReport(0, 0, ())


def test_another_frameworks_events_are_imported_once_and_stay_erased(store, target, app):
    user = canonical.component(USER)
    add_foreign(target, f"AgentMemory-{app}-{user}", ("FactRetained", {"fact": "likes tea", "retained_at": THEN}))
    add_foreign(target, f"AgentMemory-other{app}-{user}", ("FactRetained", {"fact": "another app's"}))
    add_foreign(
        target,
        f"AgentSession-{app}",
        ("SessionStarted", {"app_name": app, "user_id": USER, "agent_name": "root"}),
        ("UserMessageReceived", {"content": "weather?", "timestamp": THEN}),
        ("AssistantThinkingGenerated", {"content": "hmm", "message_id": "r"}),
        ("AssistantTextGenerated", {"content": "Looking.", "message_id": "r"}),
        ("AssistantToolCallsGenerated", {"message_id": "r", "tool_calls": [{"call_id": "c", "tool_name": "w"}]}),
        ("ToolResultReceived", {"call_id": "c", "tool_name": "w", "result": "dry"}),
        ("SessionEnded", {}),
    )
    assert import_events(store, target, app_name=app).spaces == (USER,)
    view = store.space(USER)
    assert [(m.agent_id, m.context.get("role"), m.text) for m in view.query()] == [
        ("root", "user", "weather?"),
        ("root", "assistant", "Looking."),
        ("root", "assistant", ""),
        ("root", "tool", "dry"),
        ("default", None, "likes tea"),
    ]
    assert view.search("tea")[0].valid_from.year == 2024
    view.erase_space()
    assert (import_events(store, target, app_name=app).added, view.count()) == (0, 0)


def test_one_bad_event_imports_nothing(store, target, app):
    add_foreign(target, f"AgentMemory-{app}-a", ("FactRetained", {"fact": "fine"}))
    add_foreign(target, f"AgentMemory-{app}-b", ("FactRetained", {"fact": "x", "retained_at": "soon"}))
    with pytest.raises(InvalidInput, match=f"AgentMemory-{app}-b, event"):
        import_events(store, target, app_name=app)
    assert store.spaces() == []
    assert import_events(store, target, app_name=app, space="a").added == 1
    with pytest.raises(NotFound, match="--app"):
        import_events(store, target, app_name=f"no{app}")


def test_the_commands(store, location, target, app, tmp_path):
    store.put("a", "k", "a fact")
    arguments = [target, "--app", app, "--embedder", "none", "--location"]
    assert CliRunner().invoke(cli, ["publish", *arguments, location]).stdout == "Published 1 event; withdrew 0.\n"
    result = CliRunner().invoke(cli, ["import-events", *arguments, str(tmp_path / "new.db"), "--json"])
    assert json.loads(result.stdout)["added"] == 1


def test_a_file_that_holds_something_else_is_left_alone(store, location, tmp_path):
    store.put("a", "k", "a fact")
    (notes := tmp_path / "notes.jsonl").write_text('{"text": "mine"}\n')
    for path in (notes, location, tmp_path, tmp_path / "no/folder", "postgresql://u@h/d"):
        with pytest.raises(InvalidInput):
            publish_events(store, path)
    assert notes.read_text() == '{"text": "mine"}\n'


def test_names_keep_to_the_schemas_rules_and_never_collide():
    assert canonical.memory_stream("app", USER) == "AgentMemory-app-8d77fd28fda0485f9ae18ee9c7fc3751"
    assert canonical.memory_stream("app", "-a/b-c-") == "AgentMemory-app-%2Da%2Fb-c%2D"
    assert canonical.session_stream("app", "alice", USER) == "AgentSession-8d77fd28fda0485f9ae18ee9c7fc3751"
    pairs = [("a.b", "c"), ("a", "b.c"), ("a", "x" * 200), ("b", "x" * 200)]
    names = {canonical.session_stream("app", space, session) for space, session in pairs}
    assert len(names) == len(pairs)
    assert max(map(len, names)) <= len("AgentSession-") + 128


def test_repeated_publishing_outlasts_a_failure(store, location, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    def between_rounds(seconds):
        if file.exists():
            raise KeyboardInterrupt
        monkeypatch.setattr(os, "replace", replace)

    store.put("a", "k", "a fact")
    file, replace = tmp_path / "events.jsonl", os.replace
    monkeypatch.setattr(os, "replace", full_disk)
    monkeypatch.setattr("memory_interop.cli.commands.files.time", SimpleNamespace(sleep=between_rounds))
    result = CliRunner().invoke(cli, ["publish", str(file), "--every", "5", "--location", location])
    assert ("No space left" in result.stderr, result.stdout) == (True, "Published 1 event; withdrew 0.\n")


def test_a_receipt_names_where_its_space_was_published(store, target, app):
    for space in ("default", "other"):
        store.space(space).put("a", "k", "a fact")
    publish_events(store, target, app_name=app, spaces=["default"])
    (place,) = store.erase("a", "k").pending
    assert f"(app {app}): this space was published there" in place
    assert store.space("other").erase("a", "k").complete
