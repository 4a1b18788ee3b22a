"""The same functions on a remote store, as HTTP routes and as MCP tools."""

import pytest
from pydantic import TypeAdapter

from memory_interop import PermissionDenied
from memory_interop.audit import knew, revert, trace
from memory_interop.learning import lessons, record_outcome
from memory_interop.server.access import Grant
from memory_interop.server.mcp.scopes import Scopes
from memory_interop.server.routes import functions
from memory_interop.store.views import reads_by
from tests.audit import test_revert, test_trace
from tests.learning import test_distill, test_documents, test_forgetting, test_lessons
from tests.learning.scripted import completion, say
from tests.server.mcp.test_tools import Tools

MODELS = {route.path: route.response_model for route in functions.router.routes}


@pytest.fixture
def post(server):
    client = server.http()

    def post(path, **body):
        response = client.post(f"/v1/{path}", params={"space": "default"}, json=body)
        assert response.status_code == 200, response.text
        described = TypeAdapter(MODELS[f"/v1/{path}"]).validate_python(response.json())
        assert described == response.json()
        return described

    return post


@pytest.mark.parametrize(
    "test",
    [
        test_trace.test_knew_has_the_versions_shown_by_then,
        test_trace.test_trace_tells_derivation_from_exposure_in_both_directions,
        test_trace.test_a_shared_fact_is_traced_into_a_space_that_read_it,
        test_revert.test_everything_about_a_version_is_restored,
        test_revert.test_puts_deletes_and_touches_are_undone_and_redone,
        test_distill.test_facts_are_added_superseded_and_skipped,
        test_distill.test_a_fact_changed_while_the_model_works_is_judged_again,
        test_distill.test_the_worker_acts_every_ten_turns_and_when_idle_across_restarts,
        test_lessons.test_lessons_are_recalled_by_their_task_and_by_how_they_fared,
        test_forgetting.test_age_expires_one_kind_and_can_be_reverted,
        test_documents.test_markdown_is_chunked_along_headings_cited_and_searched_on_request,
    ],
)
def test_on_a_remote_store(server, clock, test):
    test(*(server.connect(), clock)[: test.__code__.co_argcount])


def test_a_tokens_subject_does_not_break_the_trace(server):
    wrong = server.store.put("a", "k", "wrong")
    agent = server.connect(server.token("default:read,write", subject="ana")).acting_as("planner", "run")
    agent.get("a", "k")
    plan = agent.put("planner", "plan", "built on it")
    assert [step.event.id for step in trace(agent, wrong).affected] == [plan.id]
    assert [memory.id for memory in knew(agent, plan.actor)] == [wrong.id]
    assert len(revert(agent, actor=plan.actor).undone) == 1


def test_a_tokens_subject_does_not_hide_the_lessons_that_a_run_was_shown(server):
    remote = server.connect(server.token("*:read,write", subject="ana"))
    test_lessons.test_a_run_credits_the_lessons_that_it_was_shown_also_from_a_shared_space(remote)


def test_a_token_reverts_only_what_it_could_write(server):
    server.store.put("a", "k", "bad", actor="bad")
    server.store.put("b", "k", "bad", actor="bad")
    with pytest.raises(PermissionDenied):
        revert(server.connect(server.token("default:read")), actor="bad")
    narrow = server.connect(server.token(Grant("default", ["read", "write"], agent_ids=["a"])))
    assert [event.agent_id for event in revert(narrow, actor="bad").undone] == ["a"]
    assert [memory.agent_id for memory in server.store.query()] == ["b"]


def test_the_audit_routes(store, post):
    wrong = store.put("a", "k", "wrong")
    agent = store.acting_as("b", "run")
    agent.search("wrong"), agent.put("b", "plan", 1), agent.put("b", "kept", 1), store.put("b", "kept", 2, actor="c")
    assert post("knew", agent_id="b")["memories"][0]["sightings"][0]["query"] == "wrong"
    assert post("trace", id=wrong.id)["agents"] == ["a", "b"]
    reversal = post("revert", trace={"id": wrong.id})
    assert (len(reversal["changes"]), len(reversal["conflicts"]), store.count()) == (2, 1, 1)
    post("revert", run_id=reversal["run_id"])
    assert post("stats")["total"]["retained"] == 3


def test_the_learning_routes(store, server, post, service, monkeypatch):
    monkeypatch.setenv("MEMORY_INTEROP_LLM", service.url)
    say(store, "one")
    reader = server.http(server.token("default:read"))
    refused = reader.post("/v1/learn?space=default", json={"task": "migrate", "trajectory": "tried"})
    named = server.http().post("/v1/distill?space=default", json={"session_id": "s", "llm": service.url})
    assert (refused.status_code, named.status_code, service.requests) == (403, 400, [])
    assert post("distill", session_id="s")["added"][0]["text"] == "one"
    service.answer = lambda _: completion(test_lessons.drawn("back up"))
    (lesson,) = post("learn", task="migrate", trajectory=["tried"], success=False)["lessons"]
    post("lesson-uses", used=[lesson["id"]], success=True, acting_as="a")
    assert knew(store, "a") == []
    assert post("lessons", task="migrate", acting_as="a")["lessons"][0]["successes"] == 1
    assert [memory.id for memory in knew(store, "a")] == [lesson["id"]]
    post("outcomes", decision="add a replica", outcome="outage", relation="prevented")
    assert len(post("why", outcome="outage")["prevented"]) == len(post("what-if", action="replica")["prevented"]) == 1
    assert post("documents", source="guide", text="# A\none\n# B\ntwo")["added"] == 2
    assert len(post("retention", rules=[{"kind": "document", "max_count": 1}])["expired"]) == 1
    assert post("documents", source="guide", text="")["removed"] == 1


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("documents", {"source": "guide", "text": "one", "path": "guide.md"}),
        ("learn", {"task": "migrate", "trajectory": "tried", "llm": "litellm:other"}),
        ("distill", {"session_id": "s", "attempts": 100}),
        ("retention", {"all_spaces": True}),
        ("retention", {"rules": [{"kind": "working", "max_count": 1, "space": "*"}]}),
    ],
)
def test_a_route_refuses_the_arguments_that_the_server_decides(server, path, body):
    response = server.http().post(f"/v1/{path}?space=default", json=body)
    assert response.status_code == 400
    assert "Extra inputs" in response.json()["detail"]


def test_the_mcp_tools(store):
    record_outcome(store, "add a replica", "outage", "prevented")
    tools = Tools(Scopes(store.acting_as("editor", "run"), "shop", "editor"), learning=True)
    assert len(tools.listed()) == 13
    assert "memory's id" in tools.listed()["trace"].input_schema["properties"]["id"]["description"]
    assert "record_outcome" not in Tools(Scopes(store), learning=True, read_only=True).listed()
    cause = tools("record_outcome", decision="skip the tests", outcome="outage")
    found = tools("why", outcome="outage")
    assert found.pop("degraded") is False
    assert [[memory["scope"] for memory in found[name]] for name in found] == [["workspace"], [], ["global"]]
    assert tools("what_if", action="skip tests")["caused"][0]["id"] == cause["id"]
    lesson = tools("record_lesson", task="release", success=False, title="Test", description="Always", content="Run it")
    assert tools("rate_lessons", ids=[lesson["id"]], success=True) == {"count": 1}
    assert "takes lessons" in tools.error("rate_lessons", ids=[cause["id"]], success=True)
    assert (
        tools("lessons", task="release")["lessons"][0]["successes"]
        == lessons(store.space("shop"), "release")[0].successes
        == 1
    )
    traced = tools("trace", id=cause["id"])
    assert (traced["shown_to"], [(s["id"], s["link"]) for s in traced["affected"]]) == (
        ["editor"],
        [(lesson["id"], "exposed")],
    )


def test_a_name_cannot_pose_as_another_agents_behind_a_subject(server):
    server.store.put("a", "k", 1)
    remote = server.connect(server.token("default:read,write", subject="ana"))
    for reader in (server.store.acting_as("planner"), remote.acting_as("planner"), remote.acting_as("x as planner")):
        reader.get("a", "k")
    assert [r.agent_id for r in reads_by(server.store.space("default"), ["planner"])] == ["planner", "ana as planner"]
