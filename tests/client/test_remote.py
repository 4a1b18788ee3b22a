"""What only a remote store meets: lost answers, pages, and addresses where something else lives."""

import asyncio
import io
import socket

import httpx
import pytest

from memory_interop import (
    BackendUnavailable,
    DegradedWarning,
    IncompatibleStore,
    InvalidInput,
    MemoryStore,
    PermissionDenied,
    StoreUnavailable,
)
from memory_interop.audit import revert
from memory_interop.requests.events import DropReads, GetMoment, ImportEvents, ListReads
from memory_interop.requests.reads import GetSimilarities, GetVersions
from memory_interop.requests.writes import Reinstate
from memory_interop.server.access import Access
from memory_interop.store import follower
from memory_interop.testing import FakeBackend
from memory_interop.transfer import export_log, import_file
from tests.server.live import serving


@pytest.fixture
def lossy(server, monkeypatch):
    """A store whose every request is carried out, and then loses its answer, before a retry gets through."""
    store = server.connect()
    client, sent = store.engine.connection._client, []
    send = client.send

    def send_and_lose(request, **options):
        answer = send(request, **options)
        sent.append(request)
        if len(sent) % 2:
            raise httpx.ReadError("lost")
        return answer

    monkeypatch.setattr(client, "send", send_and_lose)
    return store


def test_a_lost_answer_doubles_no_write(lossy, store):
    assert lossy.put("a", "k", [1], expected_version=0).version == 1
    assert lossy.put("a", "k", [2], on_conflict="append").value == [1, 2]
    assert lossy.put("a", "k", [3], on_conflict=lambda old, new: old.value + new).value == [1, 2, 3]
    assert len(lossy.add_messages([{"role": "user", "content": "hi"}], session_id="s", mode="append")) == 1
    items = [
        {"agent_id": "a", "key": "x", "value": 1, "idempotency_key": "own"},
        {"agent_id": "a", "key": "y", "value": 1},
    ]
    assert lossy.put_many(items) == 2
    assert lossy.touch("a", "k", 5).expires_at
    assert lossy.delete("a", "k") is True
    assert store.head() == 8


def test_what_cannot_be_repeated_is_reported_as_uncertain(lossy, store):
    store.put("a", "k", 1)
    with pytest.raises(StoreUnavailable, match="may or may not"):
        lossy.erase("a", "k")


def test_a_revert_whose_answer_is_lost_is_made_once(lossy, store):
    store.put("a", "k", 1)
    store.put("a", "k", 2, actor="scout")
    store.put("a", "new", 1, actor="scout")
    store.put("a", "same", 1)
    store.put("a", "same", 1, ttl=60, actor="scout")
    assert len(revert(lossy, actor="scout").undone) == 3
    assert [(memory.key, memory.value, memory.expires_at) for memory in store.query()] == [
        ("k", 1, None),
        ("same", 1, None),
    ]
    assert store.head() == 8


def test_an_open_iterator_soon_hands_out_nothing_that_was_erased_behind_the_servers_back(server, store, monkeypatch):
    monkeypatch.setattr(follower, "_TRUSTED_SECONDS", 0)
    store.put_many({"agent_id": "a", "key": key, "value": key} for key in "abc")
    events = server.connect().replay()
    assert next(events).value == "a"
    store.erase("a", "b")
    assert [event.value for event in events] == [None, "c"]


def test_a_replay_is_one_request_a_page(server, store, monkeypatch):
    monkeypatch.setattr(follower, "_TRUSTED_SECONDS", 3600)
    store.put_many({"agent_id": "a", "key": str(number), "value": number} for number in range(600))
    store.erase("a", "0")
    remote, paths = server.connect(), []
    remote.engine.connection._client.event_hooks["request"].append(lambda request: paths.append(request.url.path))
    assert list(remote.replay()) == list(store.replay())
    assert paths == ["/v1/cursor", "/v1/head", *["/v1/events"] * 3]


def test_a_revocation_whose_answer_is_lost_is_not_reported_as_failed(lossy, store):
    with pytest.raises(StoreUnavailable, match="may or may not"):
        Access(lossy).revoke_token(Access(store).create_token("a:read").id)


def test_a_write_whose_retry_is_refused_is_reported_as_uncertain(server, store, clock, monkeypatch):
    remote = server.connect(server.token("default:write", ttl=10))
    client = remote.engine.connection._client
    send = client.send

    def lose_the_answer_and_the_token(request, **options):
        send(request, **options)
        monkeypatch.setattr(client, "send", send)
        clock.advance(10)
        raise httpx.ReadError("lost")

    monkeypatch.setattr(client, "send", lose_the_answer_and_the_token)
    with pytest.raises(PermissionDenied, match=r"expired.*may or may not"):
        remote.put("a", "k", 1)
    assert store.head() == 1


def test_names_hold_any_text(server, store):
    for name in ("a/b", "..", "a b+c&d=e#f?%2F", "日本語\n\u2028😀", " ", "x" * 1024, "é" * 512):
        remote = server.connect(space=name)
        memory = remote.put(name, name, name, idempotency_key=name, actor=name)
        assert memory == remote.get(name, name) == store.space(name).get(name, name)
        assert name in remote.spaces(name)
        assert remote.get(id=name) is None


def test_a_listing_has_no_hidden_cap(server, store):
    store.put_many({"agent_id": "a", "key": str(number), "value": number} for number in range(1005))
    remote = server.connect()
    assert remote.query() == store.query()
    page, local = (each.query(limit=1001, offset=2, order_by="-key") for each in (remote, store))
    assert (page, page.cursor) == (local, local.cursor)


def test_a_log_moves_through_a_server_unchanged(server, store, tmp_path):
    store.put("a", "k", 1, idempotency_key="once", vector=[0.1, 0.2])
    store.add_messages([{"role": "user", "content": "hi"}], session_id="s")
    store.erase_where(session_id="s")
    local, remote = io.StringIO(), io.StringIO()
    export_log(store, local), export_log(server.connect(), remote)
    assert remote.getvalue() == local.getvalue()
    (tmp_path / "export.jsonl").write_text(remote.getvalue())
    assert import_file(server.connect(), tmp_path / "export.jsonl", space="copy").added == 3
    assert store.space("copy").put("a", "k", 1, idempotency_key="once", vector=[0.1, 0.2]).position == 1


def test_read_records_and_old_versions(server, store):
    remote, local = server.connect(), store
    first = store.put("a", "k", "green tea")
    store.put("a", "k", "black tea")
    server.connect().acting_as("bot", "run").search("tea")
    (reading,) = remote.run(ListReads(agent_id="bot", memory_id=first.id))
    assert [reading] == local.run(ListReads())
    for request in (GetSimilarities(query="tea", texts=["tea", "x"]), GetMoment()):
        assert remote.run(request) == local.run(request)
    assert remote.run(GetVersions(positions=[1, 9])) == [first]
    assert (remote.run(DropReads()), remote.run(ImportEvents(reads=[reading]))) == (1, 1)
    assert remote.commit([Reinstate(id=first.id, source=1, seen=2)])[0][0].value == "green tea"


def test_an_async_subscriber_follows(server, store):
    async def follow():
        remote = server.connect().aio
        events = remote.subscribe()
        await remote.put("a", "k", 1)
        return await anext(events)

    assert asyncio.run(follow()) == store.history("a", "k")[0]


def test_a_failed_backend_is_reported_as_it_is_locally(open_store):
    backend = FakeBackend()
    backend.down = True
    open_store().remember("tea")
    with serving(open_store(backend=backend)) as server, pytest.warns(DegradedWarning) as caught:
        assert server.connect().search("tea").degraded
    assert any("on the server" in str(warning.message) for warning in caught)
    with serving(open_store(backend=backend, fallback="error")) as server, pytest.raises(BackendUnavailable):
        server.connect().search("tea")


def test_a_failed_read_never_looks_empty(server):
    with MemoryStore(server.url) as anonymous, pytest.raises(PermissionDenied, match="token create"):
        anonymous.get("a", "k")
    with MemoryStore(f"{server.url}/elsewhere", token=server.admin) as astray, pytest.raises(IncompatibleStore):
        astray.get("a", "k")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with MemoryStore(f"http://127.0.0.1:{unused.getsockname()[1]}", retry_for=0.1) as nowhere:
            assert not nowhere.health()["ok"]
            with pytest.raises(StoreUnavailable, match="Check the address"):
                nowhere.get("a", "k")
    with pytest.raises(StoreUnavailable, match="closed"):
        nowhere.head()


@pytest.mark.parametrize("settings", [{"colection": "x"}, {"timeout": 0}, {"token": "a\nb"}, {"clock": lambda: 0}])
def test_a_wrong_setting_is_refused(server, settings):
    with pytest.raises(InvalidInput):
        MemoryStore(server.url, **settings)


@pytest.mark.parametrize("url", ["http://", "http://ann:hunter2@127.0.0.1", "http://127.0.0.1:99999", "http://[x]"])
def test_a_wrong_address_is_refused(url):
    with pytest.raises(InvalidInput) as error:
        MemoryStore(url)
    assert "hunter2" not in str(error.value)


def test_a_search_reads_more_spaces_than_a_server_takes_at_once(server, store):
    others = [f"team-{number}" for number in range(230)]
    for space in (others[0], others[100], others[-1]):
        store.space(space).remember(f"green tea of {space}")
    remote, local = (each.space("default", others).search("green tea") for each in (server.connect(), store))
    assert (len(remote), list(remote), remote.positions) == (3, list(local), local.positions)
