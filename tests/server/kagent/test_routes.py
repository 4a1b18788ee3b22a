"""kagent's routes over plain HTTP. test_client.py has its real client."""

from datetime import timedelta

import pytest

from memory_interop.server.access import Grant
from memory_interop.testing import FakeEmbedder
from tests.server.live import serving

MODEL = FakeEmbedder(768)
DAY = 86_400


def item(text, agent="helper", user="alice", **more):
    return {"agent_name": agent, "user_id": user, "content": text, "vector": MODEL.embed([text])[0].tolist(), **more}


class Kagent:
    def __init__(self, server, token=None):
        self.http = server.http(token)

    def _answer(self, method, path, **request):
        return self.http.request(method, f"/api/memories{path}", **request).raise_for_status().json()

    def add(self, text, **more):
        return self._answer("POST", "/sessions", json=item(text, **more))["id"]

    def search(self, text, **more):
        return self._answer("POST", "/search", json=item(text, **{"min_score": 0.3} | more))

    def texts(self, text, **more):
        return [hit["content"] for hit in self.search(text, **more)]

    def listed(self, agent="helper", method="GET"):
        return self._answer(method, "", params={"agent_name": agent, "user_id": "alice"})


@pytest.fixture
def kagent(server):
    return Kagent(server)


def test_its_own_memories_are_found_by_its_own_vectors(kagent, server):
    id = kagent.add("the cluster runs in Frankfurt", metadata={"source": "chat"})
    kagent.add("the cluster runs in Dublin", user="bob")
    kagent.add("the cluster runs in Oslo", agent="other")
    kagent.add("lunch is at noon")
    [hit] = kagent.search("cluster Frankfurt")
    cosine = float(MODEL.embed(["the cluster runs in Frankfurt"])[0] @ MODEL.embed(["cluster Frankfurt"])[0])
    assert hit == {
        "id": id,
        "content": "the cluster runs in Frankfurt",
        "score": pytest.approx(cosine, abs=1e-5),
        "metadata": {"source": "chat"},
        "created_at": "2025-01-01T00:00:00Z",
    }
    assert len(kagent.search("cluster", min_score=0)) == 2
    assert len(kagent.search("cluster", min_score=0, limit=1)) == 1
    found = server.store.space("alice").search("Frankfurt")[0]
    assert (found.id, found.source_framework) == (id, "kagent")


@pytest.mark.parametrize(
    ("embedder", "shares"),
    [(MODEL, True), (FakeEmbedder(768, "another"), False), (FakeEmbedder(64), False), ("none", False)],
    ids=["same", "another", "narrower", "none"],
)
def test_other_agents_memories_are_found_only_with_the_same_embedder(open_store, embedder, shares):
    with serving(open_store(embedder=embedder)) as server:
        kagent, alice = Kagent(server), server.store.space("alice")
        alice.remember("deploys are frozen on Fridays", agent_id="crew")
        alice.add_messages([{"role": "system", "content": "deploys are yours"}], session_id="s")
        assert kagent.texts("deploys frozen") == ["deploys are frozen on Fridays"] * shares
        kagent.add("deploys need approval")
        expected = ["deploys are frozen on Fridays"] * shares + ["deploys need approval"]
        assert kagent.texts("deploys frozen Fridays", min_score=0) == expected


def test_a_resent_text_is_kept_once_and_lasts_as_a_new_one_would(kagent, server, clock):
    id = kagent.add("likes tea")
    batch = {"items": [item("likes tea"), item("likes jazz", ttl_days=2), item("likes tea", user="bob")]}
    answer = kagent.http.post("/api/memories/sessions/batch", json=batch)
    assert (answer.status_code, answer.json(), server.store.space("alice").head()) == (201, {"count": 3}, 2)
    assert [listed["expires_at"] for listed in kagent.listed()] == ["2025-01-16T00:00:00Z", "2025-01-03T00:00:00Z"]
    clock.advance(14 * DAY)
    assert kagent.add("likes tea") == id
    assert [listed["expires_at"] for listed in kagent.listed()] == ["2025-01-30T00:00:00Z"]


def test_a_resent_text_takes_its_new_metadata(kagent):
    id = kagent.add("likes tea", metadata={"source": "chat", "sure": False})
    assert kagent.add("likes tea", metadata={"sure": True}) == id
    assert [hit["metadata"] for hit in kagent.search("tea")] == [{"source": "chat", "sure": True}]


def test_another_models_chance_likeness_is_not_shared_before_the_agent_has_written(open_store):
    with serving(open_store(embedder=FakeEmbedder(768, "another"))) as server:
        for number in range(20):
            server.store.space("alice").remember(f"deploys are frozen on day {number}")
        assert Kagent(server).texts("deploys frozen", min_score=-1) == []


def test_no_secret_tools_output_or_corrected_message_is_returned(open_store):
    key = "ghp_" + "Zx81Qm4Tk7Lp" * 3
    with serving(open_store(embedder=MODEL)) as server:
        kagent, alice = Kagent(server), server.store.space("alice")
        kagent.add(f"deploys use {key}", metadata={"note": key})
        kagent.add('user: deploys?\nhelper: {"deploys": "scraped"}\nhelper: {on} Fridays}\nuser: {"mine": 1}')
        result = {"type": "tool_result", "tool_use_id": "1", "content": "deploys scraped"}
        messages = [
            {"role": "tool", "content": "deploys scraped"},
            {"role": "user", "content": [result]},
            {"role": "user", "content": [result, {"type": "text", "text": "deploys are fine"}], "native": [result]},
        ]
        alice.add_messages(messages, session_id="s")
        [outdated] = alice.add_messages([{"role": "user", "content": "deploys scraped by me"}], session_id="t")
        alice.remember("Nobody does that", context={"supersedes": outdated.id})
        hits, listed = kagent.search("deploys", min_score=0.1, limit=9), kagent.listed()
    assert (len(hits), len(listed)) == (3, 2)
    assert [word for word in (key, "scraped") if word in f"{hits}{listed}"] == []
    assert {"deploys are fine", 'user: deploys?\nhelper: {on} Fridays}\nuser: {"mine": 1}'} < {
        hit["content"] for hit in hits
    }


def test_ten_recalls_give_fifteen_more_days(kagent, server, clock):
    kagent.add("rarely needed")
    id = kagent.add("likes tea")
    first = server.store.space("alice").get(id=id).expires_at
    for _ in range(9):
        kagent.search("tea")
    assert server.store.space("alice").get(id=id).expires_at == first
    for _ in range(12):
        kagent.search("tea")
    assert server.store.space("alice").get(id=id).expires_at == first + timedelta(days=15)
    assert [(m["content"], m["access_count"]) for m in kagent.listed()] == [("likes tea", 21), ("rarely needed", 0)]
    clock.advance(16 * DAY)
    assert [m["content"] for m in kagent.listed()] == ["likes tea"]


def test_delete_erases_that_agent_for_that_user_under_either_spelling(kagent, server):
    id = kagent.add("likes tea", agent="ops__NS__my_agent")
    kagent.add("likes tea", agent="ops__NS__my_agent", user="bob")
    kagent.add("likes jazz")
    assert len(kagent.listed("ops__NS__my-agent")) == 1
    assert kagent.listed("ops__NS__my-agent", "DELETE") == {"status": "deleted", "pending": []}
    assert server.store.space("alice").get(id=id, as_of=1) is None
    assert (len(kagent.listed()), server.store.space("bob").count()) == (1, 1)


def test_a_token_narrowed_to_the_agent_is_enough(server):
    kagent = Kagent(server, server.token(Grant("alice", ["read", "write"], agent_ids=["helper"])))
    kagent.add("likes tea")
    assert kagent.texts("tea") == ["likes tea"]
    assert kagent.listed()[0]["access_count"] == 1
    for other in (item("x", agent="other"), item("x", user="bob")):
        assert kagent.http.post("/api/memories/sessions", json=other).status_code == 403
    assert kagent.http.delete("/api/memories?agent_name=helper&user_id=alice").status_code == 403
    assert kagent.http.get("/api/memories?agent_name=helper&user_id=bob").status_code == 403


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("sessions", item("x") | {"vector": [1.0] * 384}),
        ("sessions", item("x") | {"vector": [0.0] * 768}),
        ("sessions", item("x", user="")),
        ("sessions", item("x", user="$system")),
        ("sessions/batch", {"items": []}),
        ("sessions/batch", {"items": [item("x")] * 51}),
        ("sessions/batch", {"items": [item("x"), item("y") | {"vector": [0.0] * 768}]}),
        ("search", {"agent_name": "helper", "user_id": "alice"}),
    ],
)
def test_bad_input_gets_400_and_stores_nothing(kagent, server, path, body):
    assert kagent.http.post(f"/api/memories/{path}", json=body).status_code == 400
    assert server.store.spaces() == []


def test_a_template_chooses_the_space(store, monkeypatch):
    monkeypatch.setenv("MEMORY_INTEROP_KAGENT_SPACE", "acme/{user_id}")
    with serving(store) as server:
        Kagent(server).add("likes tea", ttl_days=10**30)
    assert store.spaces() == ["acme/alice"]
