"""A project's memories, across its clones and its names."""

import os
import subprocess

import anyio
import pytest
from mcp import Client, StdioServerParameters

from memory_interop import InvalidInput, learning
from memory_interop.server.mcp.scopes import Scopes
from memory_interop.server.mcp.workspace import workspace_spaces
from tests.cli.test_server_commands import cli
from tests.server.mcp.test_http import RemoteTools
from tests.server.mcp.test_tools import COMMAND, Tools

NEW, OLD = "alice/example.org/acme/shop", "alice/home/ana/shop"
LESSON = {"task": "deploy the shop", "success": True, "title": "Migrate", "description": "d", "content": "Do it first"}


def clone(folder, remote):
    for arguments in (["init", folder], ["-C", folder, "remote", "add", "origin", remote]):
        subprocess.run(["git", *arguments], check=True, capture_output=True)
    return folder.resolve()


@pytest.fixture
def tools(store):
    return Tools(Scopes(store.space("alice"), NEW, older=[OLD]), learning=True)


@pytest.fixture
def before(store):
    """The tools as they were while the project had its path for a name."""
    return Tools(Scopes(store.space("alice"), OLD), learning=True)


def test_a_folder_means_its_remote_and_its_path(tmp_path):
    folder = clone(tmp_path / "shop", "git@example.org:acme/shop.git")
    assert workspace_spaces(str(folder), "alice") == [NEW, f"alice{folder.as_posix()}"]
    assert workspace_spaces("team/shop", "alice") == ["team/shop"]


@pytest.mark.parametrize(
    ("choice", "says"), [("./missing", "not a folder"), ("${workspaceFolder}", "did not fill in"), ("", "non-empty")]
)
def test_a_wrong_workspace_is_refused(choice, says):
    with pytest.raises(InvalidInput, match=says):
        workspace_spaces(choice, "alice")


def test_every_tool_finds_what_an_older_name_holds(tools, before, store):
    tools("remember", text="Lint runs with ruff")
    assert tools.texts(scope="workspace", as_of=1) == [memory.text for memory in store.space(NEW).query()] != []
    id = before("remember", text="Tests run with nose")["id"]
    for arguments in ({"query": "tests"}, {"query": "tests", "scope": "workspace"}, {}):
        assert (id, "workspace") in [(m["id"], m["scope"]) for m in tools("search", **arguments)["memories"]]
    assert tools.texts(scope="global") == []
    assert "several" in tools.error("search", scope="workspace", as_of=1)
    results = [tools("correct", id=id, text="Tests run with pytest"), tools("get", id=id), tools("history", id=id)]
    assert {result["scope"] for result in results} == {"workspace"}
    assert (tools("trace", id=id)["omitted"], tools("forget", id=id)["count"]) == (0, 1)


def test_outcomes_and_lessons_are_found_and_not_doubled(tools, before, store):
    outcome = {"decision": "add a cache", "outcome": "pages got fast "}
    ids = [before("record_outcome", **outcome)["id"], before("record_lesson", **LESSON)["id"]]
    tools("rate_lessons", ids=ids[1:], success=True)
    assert [tools("record_outcome", **outcome)["id"], tools("record_lesson", **LESSON)["id"]] == ids
    found = tools("why", outcome="pages got fast")["caused"] + tools("what_if", action="add a cache")["caused"]
    assert [(memory["id"], memory["scope"]) for memory in found] == [(ids[0], "workspace")] * 2
    assert [(m["id"], m["successes"]) for m in tools("lessons", task=LESSON["task"])["lessons"]] == [(ids[1], 1)]
    assert not learning.lessons(store.space(NEW), LESSON["task"])


def test_the_same_text_stays_one_memory(tools, before, store):
    id = before("remember", text="Tests run with pytest")["id"]
    assert tools("remember", text="Tests run with pytest")["id"] == id
    shared = store.space(NEW).remember("Tests run with pytest")
    assert tools("remember", text="Tests run with pytest")["id"] == shared.id
    assert tools.texts() == ["Tests run with pytest"]


def test_a_keys_new_value_goes_to_the_project_and_is_erased_with_the_old(tools, before, store):
    before("remember", text="Runs on nose", key="runner", kind="procedural", context={"topic": "ci"})
    tools("remember", text="Runs on doctest", key="runner", valid_from="2001-02-03T04:00:00Z")
    tools("remember", text="Runs everywhere", key="runner", scope="global")
    assert tools.texts(scope="workspace") == ["Runs on nose"]
    new = tools("remember", text="Runs on pytest", key="runner")
    assert (new["kind"], new["context"]) == ("procedural", {"topic": "ci"})
    assert (store.space(OLD).count(), store.space(NEW).get("default", "runner").id) == (0, new["id"])
    assert tools("forget", id=new["id"], erase=True)["count"] == 2
    assert not any(event.text for space in (OLD, NEW) for event in store.space(space).replay())
    assert tools.texts() == ["Runs everywhere"]


def test_another_clones_value_for_a_key_replaces_the_older_one(tools, before, store):
    before("remember", text="Runs on nose", key="runner")
    id = store.space(NEW).put("default", "runner", "Runs on pytest").id
    assert tools.texts() == tools.texts(query="runs") == ["Runs on pytest"]
    tools("forget", id=id)
    assert tools.texts() == []


def test_a_token_for_the_project_alone_works(server):
    server.store.space(OLD).remember("Hidden")
    store = server.connect(server.token("alice:read", f"{NEW}:read,write"), space="alice")
    tools = Tools(Scopes(store, NEW, older=[OLD]))
    tools("remember", text="Shown", key="k")
    assert tools.texts() == ["Shown"]


def test_two_clones_share_memories_with_the_documented_token(server, tmp_path):
    token = cli(server.url, "token", "create", "--grant", "alice:read,write", token=server.admin)
    first = clone(tmp_path / "first", "git@example.org:acme/shop.git")
    second = clone(tmp_path / "second", "https://example.org/acme/shop")
    server.store.space(f"alice{second.as_posix()}").remember("Kept under the path")

    async def call(folder, name, **arguments):
        options = [*COMMAND[1:4], "--location", server.url, "--space", "alice", "--workspace", "."]
        env = os.environ | {"MEMORY_INTEROP_TOKEN": token}
        async with Client(StdioServerParameters(command=COMMAND[0], args=options, cwd=folder, env=env)) as client:
            return (await client.call_tool(name, arguments)).structured_content

    anyio.run(lambda: call(first, "remember", text="Tests run with pytest"))
    found = anyio.run(call, second, "search")["memories"]
    assert {m["text"]: m["scope"] for m in found} == dict.fromkeys(
        ["Tests run with pytest", "Kept under the path"], "workspace"
    )

    over_http = RemoteTools(server, token, f"?workspace={NEW}")
    assert over_http.texts() == ["Tests run with pytest"]
    RemoteTools(server, token)("remember", text="Likes tea")
    assert server.store.space("alice").count() == 1
    assert server.store.space("alice").erase_user().count == 3
