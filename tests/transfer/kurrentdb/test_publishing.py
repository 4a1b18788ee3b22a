"""Canonical events in KurrentDB, and their validity by Kurrent's own package."""

import json

import kurrent_agent_schema as schema
import pytest
from kurrentdbclient import KurrentDBClient, NewEvent, StreamState

from memory_interop import StoreUnavailable
from memory_interop.transfer import import_events, publish_events
from tests.docs.manuals import blocks, each_version
from tests.log.kurrentdb.stand_in import Lost
from tests.transfer.agent_events import CHAT, published


def without_defaults(data):
    return {name: item for name, item in data.items() if item != 0 and not name.endswith(("_at", "timestamp"))}


@pytest.mark.parametrize("to_file", [False, True])
def test_every_event_is_valid_and_loses_no_field_in_the_schemas_types(store, url, app, tmp_path, to_file):
    target = str(tmp_path / "events.jsonl") if to_file else url
    store.put("a", "k", {"likes": "tea"}, {"confidence": 0.5})
    store.add_messages(CHAT, session_id="s")
    publish_events(store, target, app_name=app)
    streams = published(target, app)
    assert list(streams) == [
        schema.agent_memory_stream(app, "default"),
        schema.agent_session_stream(f"{app}.default.s"),
    ]
    messages = []
    for event in (event for events in streams.values() for event in events):
        messages.append(schema.from_json(schema.EVENT_TYPE_BY_NAME[event.type], json.dumps(event.data)))
        assert without_defaults(json.loads(schema.to_json(messages[-1]))) == without_defaults(event.data)
        assert event.metadata == {"$schema_version": schema.SCHEMA_VERSION}
    fact, started, asked, calls, result, reply = messages
    assert fact.retained_at.ToSeconds() == asked.timestamp.ToSeconds() == store.get("a", "k").valid_from.timestamp()
    assert (started.user_id, asked.content, reply.content) == ("default", "Is it raining?", "No.")
    assert (calls.tool_calls[0].arguments["city"], result.call_id, result.result) == ("Porto", "c1", "dry")


def test_an_event_written_with_kurrents_packages_is_imported(store, stand_in):
    event = NewEvent("FactRetained", schema.to_json(schema.FactRetained(fact="likes tea")).encode())
    with KurrentDBClient(stand_in.url) as client:
        client.append_to_stream(
            schema.agent_memory_stream("shop", "ana"), events=event, current_version=StreamState.ANY
        )
    import_events(store, stand_in.url, app_name="shop")
    assert store.space("ana").search("tea")[0].text == "likes tea"


def test_a_target_that_is_down_fails_no_write_and_is_caught_up_later(store, stand_in, app):
    store.put("a", "first", "one")
    publish_events(store, stand_in.url, app_name=app)
    stand_in.stop()
    store.put("a", "second", "two")
    with pytest.raises(StoreUnavailable):
        publish_events(store, stand_in.url, app_name=app)
    store.put("a", "third", "three")
    stand_in.start()
    assert publish_events(store, stand_in.url, app_name=app).added == 2


def test_an_interrupted_withdrawal_is_finished_and_the_scavenge_then_leaves_nothing(store, stand_in, app):
    def refuse_to_cut(stream, events):
        if stream.startswith("$$"):
            raise Lost

    target = f"{stand_in.url}&reconnect_timeout=0"
    store.put("a", "kept", "kept")
    store.put("a", "secret", "tangerine")
    store.add_messages([{"role": "user", "content": "tangerine"}], session_id="s")
    publish_events(store, target, app_name=app)
    store.erase_where({"text": "tangerine"})
    stand_in.before_append = refuse_to_cut
    with pytest.raises(StoreUnavailable):
        publish_events(store, target, app_name=app)
    stand_in.before_append = lambda *_: None
    publish_events(store, target, app_name=app)
    stand_in.scavenge()
    assert not stand_in.holds("tangerine")
    assert [event.data["fact"] for event in published(target, app)[f"AgentMemory-{app}-default"]] == ["kept"]


def test_a_memory_too_large_for_an_event_is_reported_and_stops_no_other(store, url, app):
    large = store.put("a", "large", "x" * 1_000_000)
    store.put("a", "small", "small")
    report = publish_events(store, url, app_name=app)
    assert (report.added, report.too_large) == (1, (large.id,))


@each_version("docs/kurrentdb.md", having=lambda page: blocks(page, "python"))
def test_the_docs(url, app, monkeypatch, tmp_path, page):
    monkeypatch.setenv("MEMORY_INTEROP_LOCATION", f"{url}store={app}&replica={tmp_path}")
    monkeypatch.setenv("MEMORY_INTEROP_EMBEDDER", "none")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
