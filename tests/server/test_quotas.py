"""The bytes of a space, the budget for the model, and rates by subject. It runs on each SQL log."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest

from memory_interop import LimitExceeded, MemoryStore, learning
from memory_interop.log import weights
from memory_interop.projections import sizes
from memory_interop.requests.events import ExportEvents, ImportEvents, ListReads
from memory_interop.requests.upkeep import DropBodies
from memory_interop.server.access import Access, Grant
from memory_interop.server.service import Service
from tests.server.live import serving, wait_until
from tests.server.mcp.test_http import RemoteTools

QUOTA = 20_000
NAMED = "--max-space-bytes"


@pytest.fixture
def server(store):
    with serving(store, max_space_bytes=QUOTA) as server:
        yield server


@pytest.fixture
def model(monkeypatch):
    """The calls to the server's model."""
    calls = []

    def answer(messages):
        calls.append(messages)
        return {"success": True, "lessons": [], "facts": []}

    monkeypatch.setattr("memory_interop.learning.models.setting", lambda name, given: answer)
    return calls


def fill(space, name="filler"):
    for size in (4000, 500, 1):
        with suppress(LimitExceeded):
            for number in range(QUOTA):
                space.put(name, f"{size}-{number}", "x" * size)


def by_replay(store, space):
    log, head = store.engine.log, store.space(space).head()
    return sum(map(weights.weight_of, log.fetch(space, range(1, head + 1))))


def test_no_way_of_writing_passes_the_quota(server, store, model):
    alice, http = server.connect(space="alice"), server.http()
    first = alice.add_messages([{"role": "user", "content": "I drink tea"}], session_id="s")[0]
    fill(alice)
    narrowed = server.connect(server.token(Grant.conversation("alice", "s")), space="alice")
    with MemoryStore(":memory:", embedder="none") as other:
        other.put("a", "k", "x" * QUOTA)
        export = other.run(ExportEvents(after=0))
    head = alice.head()
    for write in (
        lambda: alice.put("a", "k", "v"),
        lambda: alice.remember("Likes tea"),
        lambda: alice.correct(first.id, "I drink coffee"),
        lambda: narrowed.add_messages([{"role": "user", "content": "Hello"}], session_id="s"),
        lambda: server.connect(server.token("alice:write"), space="alice").register_schema("s", {"type": "object"}),
        lambda: learning.add_document(alice, source="a", text="Some words."),
        lambda: server.connect(space="bob").run(ImportEvents(events=export)),
    ):
        with pytest.raises(LimitExceeded, match=f"quota of 20,000 bytes .{NAMED}"):
            write()
    put = {"agent_id": "a", "key": "k", "value": "v"}
    for path, body in {
        "/v1/memories": put,
        "/v1/batch": {"writes": [{"operation": "delete", "id": first.id}, {"operation": "put", **put}]},
        "/v1/distill": {"session_id": "s"},
        "/v1/learn": {"task": "Test", "trajectory": "Ran tests."},
        "/api/memories/sessions": {"agent_name": "a", "user_id": "alice", "content": "Hi", "vector": [1.0] * 768},
    }.items():
        answer = http.post(path, params={"space": "alice"}, json=body)
        assert (answer.status_code, NAMED in answer.text) == (413, True), path
    assert NAMED in RemoteTools(server, server.admin, "?space=alice").error("remember", text="Likes tea")
    assert (alice.head(), store.spaces(), model) == (head, ["alice"], [])
    assert QUOTA - 300 < server.service.quotas.bytes_of("alice") == by_replay(store, "alice") <= QUOTA
    assert server.connect(space="bob").put("a", "k", "v").version == 1


def test_a_full_space_can_be_read_and_erased_and_erasing_makes_room(server, store):
    alice = server.connect(space="alice")
    tea = alice.put("a", "drink", "Green tea", ttl=1000)
    fill(alice)
    assert alice.acting_as("reader").search("green tea")[0].id == tea.id
    assert len(alice.run(ListReads(memory_id=tea.id))) == 1
    assert alice.touch(id=tea.id, ttl=2000).id == tea.id
    with pytest.raises(LimitExceeded):  # renewals have only a reserve
        [alice.touch(id=tea.id, ttl=2000) for _ in range(20)]
    alice.delete("filler", "4000-0")
    alice.redact("Green")
    assert learning.apply_retention(alice, [learning.Retention(kind="semantic", max_count=1)])[0].expired
    with pytest.raises(LimitExceeded):
        alice.put("a", "k", "v")
    alice.erase_where({"agent_id": "filler"})
    assert alice.put("a", "k", "x" * 10_000).version == 1
    alice.erase_space()
    assert server.service.quotas.bytes_of("alice") == 0


@pytest.mark.parametrize(("erase", "is_far_over"), [(False, False), (True, False), (True, True)])
def test_mcp_forgets_in_a_full_space(server, store, erase, is_far_over):
    alice, tools = server.connect(space="alice"), RemoteTools(server, server.admin, "?space=alice")
    said = "I live in Lisbon. I am allergic to peanuts."
    [message] = alice.add_messages([{"role": "user", "content": said}], session_id="s")
    fact = alice.put("a", "home", "I live in Lisbon", derived_from=[message])
    alice.put("a", "last", "x" * (QUOTA - server.service.quotas.bytes_of("alice") - 400))
    if is_far_over:  # as after the quota is lowered
        store.space("alice").put("a", "more", "x" * QUOTA)
    done = tools("forget", id=fact.id, erase=erase)["done"]
    left = " ".join(memory.text for memory in alice.query())
    assert "Lisbon" not in left
    assert ("peanuts" in left, "could not be kept" in done) == (not is_far_over, is_far_over)


def test_servers_share_the_quota_and_a_new_one_knows_it(server, store, open_store):
    with serving(open_store(), max_space_bytes=QUOTA) as other, ThreadPoolExecutor(4) as pool:
        clients = [each.connect(space="alice") for each in (server, other) * 2]
        list(pool.map(fill, clients, "abcd"))
        assert QUOTA - 300 < by_replay(store, "alice") <= QUOTA
        with serving(open_store(), max_space_bytes=QUOTA) as later, pytest.raises(LimitExceeded):
            later.connect(space="alice").put("a", "k", "x" * 100)
        clients[1].erase_space()
        assert clients[0].put("a", "k", "x" * 10_000)


def test_only_new_or_erased_parts_are_weighed(store, clock, monkeypatch):
    monkeypatch.setattr(sizes, "PART_EVENTS", 4)
    weighed, alice = [], store.space("alice")
    monkeypatch.setattr(sizes, "weigh", lambda *given: weighed.append(given[2:]) or weights.weigh(*given))

    def ranges(quotas):
        weighed.clear()
        assert quotas.bytes_of("alice") == by_replay(store, "alice")
        return list(weighed)

    for number in range(13):
        alice.put("é", f"ключ {number}", f"Value {number}")
    quotas = Service(store).quotas
    assert ranges(quotas) == [(0, 4), (4, 8), (8, 12), (12, 13)]
    assert ranges(quotas) == []
    alice.put("a", "k", "v")
    assert ranges(quotas) == [(13, 14)]
    assert ranges(Service(store).quotas) == [(12, 14)]
    alice.erase("é", "ключ 5")
    assert ranges(quotas) == [(4, 8), (12, 15)]
    alice.redact("Value 9")
    assert ranges(quotas) == [(8, 12), (12, 16), (16, 16)]


def test_dropping_old_versions_makes_room(server, store, clock):
    alice = server.connect(space="alice")
    for letter in "abcd":
        alice.put("a", "k", letter * 4000)
    with pytest.raises(LimitExceeded):
        alice.put("a", "k", "e" * 4000)
    clock.advance(100)
    store.space("alice").run(DropBodies(older_than=1))
    assert alice.put("a", "k", "e" * 4000).value[0] == "e"


def test_a_log_without_sql_is_weighed_alike(store):
    for key in "abc":
        store.put("é", key, f"Value {key}")
    store.erase("é", "b")
    log = store.engine.log
    plain = SimpleNamespace(fetch=log.fetch, read=log.read)
    for after, upto in ((0, 4), (1, 3), (4, 4)):
        assert weights.weigh(plain, "default", after, upto) == weights.weigh(log, "default", after, upto)


def test_a_log_that_went_back_is_weighed_afresh(clock):
    with MemoryStore(":memory:", embedder="none", clock=clock) as lost, MemoryStore(":memory:", embedder="none") as now:
        lost.put("a", "k", "x" * 1000)
        known = sizes.Sizes(lost.engine.log).of("default")
        for _ in range(2):
            now.put("a", "k", "v")
            assert known.at(now.engine.log, "default", now.engine.log.head("default")) is None


def test_the_budget_for_the_model_is_the_subjects_on_every_server(store, open_store, clock, model):
    def learn(server, token):
        return server.http(token).post("/v1/learn?space=alice", json={"task": "Test", "trajectory": "Ran tests."})

    with serving(store, max_model_calls=3) as server, serving(open_store(), max_model_calls=3) as other:
        owner = server.token("alice:admin", subject="alice")
        minted = Access(server.connect(owner)).create_token("alice:read,write").secret
        assert learn(server, server.token("alice:read", subject="alice")).status_code == 403
        assert (learn(server, owner).status_code, len(model)) == (200, 2)
        for each, token in ((other, minted), (server, owner)):
            refused = learn(each, token)
            assert (refused.status_code, "--max-model-calls" in refused.text, len(model)) == (413, True, 3)
        assert learn(server, server.token("alice:read,write", subject="bob")).status_code == 200
        clock.advance(86_400)
        assert learn(other, minted).status_code == 200
        assert "memory_interop_model_calls_total 3.0" in other.http().get("/metrics").text


def test_minting_tokens_gains_no_rate_and_a_runaway_one_can_be_revoked(store):
    with serving(store, rate_limit=0.001) as server:
        owner = server.token("alice:admin", subject="alice")
        minted = Access(server.connect(owner)).create_token("alice:read")
        tokens = minted.secret, server.token("alice:read", subject="alice"), server.token("alice:read", subject="bob")
        answers = [server.http(token).get("/v1/me") for token in tokens]
        assert [answer.status_code for answer in answers] == [429, 429, 200]
        assert "--rate-limit" in answers[0].text
        assert server.http(owner).delete(f"/v1/tokens/{minted.id}").status_code == 200


def test_the_metrics_show_usage_and_name_no_space(store):
    store.space("written-earlier").put("a", "k", "v")
    with serving(store, max_space_bytes=QUOTA, sweep_every=600) as server:
        fill(server.connect(server.token("alice:write", subject="alice"), space="alice"))
        http, total = server.http(), by_replay(store, "alice") + by_replay(store, "written-earlier")
        wait_until(lambda: f"memory_interop_stored_bytes {total}.0" in http.get("/metrics").text)
        metrics = http.get("/metrics").text
    assert 'memory_interop_full_spaces{share="0.95"} 1.0' in metrics
    assert 'memory_interop_quota_refusals_total{quota="max-space-bytes"} 3.0' in metrics
    assert "alice" not in metrics
    assert "written-earlier" not in metrics
