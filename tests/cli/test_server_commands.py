import json
import re

import httpx
import pytest
from typer.testing import CliRunner

from memory_interop import MemoryStore, PermissionDenied
from memory_interop.access.tokens import Tokens
from memory_interop.cli import app
from memory_interop.server.access import Grant
from tests.server.process import ServerProcess


def cli(location, *arguments, code=0, token=None):
    env = {"MEMORY_INTEROP_LOCATION": location, "MEMORY_INTEROP_EMBEDDER": "none", "MEMORY_INTEROP_TOKEN": token}
    result = CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout.removesuffix("\n")


def test_only_the_first_start_prints_an_admin_token_and_a_signal_ends_open_feeds(location):
    with ServerProcess(location) as server:
        (admin,) = server.stdout.splitlines()
        assert server.url.startswith("http://127.0.0.1:")
        assert "Cannot listen" in cli(location, "serve", "--port", str(server.port), code=4)
        with MemoryStore(server.url, token=admin) as store:
            store.put("a", "k", 1)
            headers = {"Authorization": f"Bearer {admin}"}
            with httpx.stream("GET", f"{server.url}/v1/feed?space=a", headers=headers, timeout=60) as feed:
                server.process.terminate()
                assert feed.read().startswith(b"id: 0")
            assert server.process.wait(60) == 0
            server.start()
            assert (server.stdout, store.get("a", "k").value) == ("", 1)


def test_an_admin_token_from_the_environment_is_not_printed(location):
    with ServerProcess(location, env={"MEMORY_INTEROP_ADMIN_TOKEN": "s" * 32}) as server:
        assert "*:admin" in cli(server.url, "token", "list", token="s" * 32)
        assert server.stdout == ""


def test_a_changed_admin_token_names_the_earlier_one_until_that_is_revoked(location):
    with MemoryStore(location, embedder="none") as store:
        earlier = Tokens(store).first_admin("e" * 32)
    with ServerProcess(location, env={"MEMORY_INTEROP_ADMIN_TOKEN": "s" * 32}) as server:
        assert re.findall(r"token revoke (\w+)", server.stderr) == [earlier.id]
        cli(location, "token", "revoke", earlier.id)
        server.kill()
        server.start()
        assert "token revoke" not in server.stderr


def test_the_openapi_file_needs_no_server(server, location):
    assert json.loads(cli(location, "serve", "--print-openapi")) == server.http().get("/openapi.json").json()


def test_a_server_cannot_serve_another(server):
    assert "the log itself" in cli(server.url, "serve", "--port", "0", code=2)


@pytest.mark.parametrize("remotely", [False, True])
def test_tokens(server, location, remotely):
    def run(*arguments, **options):
        return cli(server.url if remotely else location, "token", *arguments, token=server.admin, **options)

    token = run("create", "--grant", "alice:read,write", "--grant", "team/*:read", "--kind", "semantic", "--ttl", "30d")
    store = server.connect(token, space="alice")
    assert store.remember("tea").version == 1
    assert "alice:read,write (kinds semantic)  team/*:read (kinds semantic)" in run("list")
    assert token not in run("list", "--json")
    assert "duration" in run("create", "--grant", "a:read", "--ttl", "soon", code=2)
    assert token not in run("revoke", token)
    with pytest.raises(PermissionDenied):
        store.count()


def test_consent(server):
    agent = cli(server.url, "token", "create", "--grant", "alice:read,write", "--session", "s", token=server.admin)
    owner = server.token("alice:admin")

    def run(token, *arguments, **options):
        return cli(server.url, "consent", *arguments, "--space", "alice", token=token, **options)

    asking = ["demand", "--agent", "planner", "--duration", "2d", "--rights", "read,write", "--purpose"]
    id, other = run(agent, *asking, "Plan a trip"), run(agent, *asking, "Sell things")
    assert "read,write of every kind for 2 days: Plan a trip" in run(owner, "list", "--status", "pending")
    run(agent, "grant", id, code=5)
    assert "read of semantic" in run(owner, "grant", id, "--rights", "read", "--kind", "semantic")
    run(owner, "deny", other)
    assert server.connect(run(agent, "collect", id), space="alice").count() == 0
    run(owner, "revoke", id)
    assert [state["status"] for state in json.loads(run(owner, "history", id, "--json"))][1:] == ["granted", "revoked"]


@pytest.mark.parametrize(
    ("arguments", "grants"),
    [
        (["alice:read,write"], ["alice:read,write", "alice/*:read,write"]),
        ([r"a\*:read"], [r"a\*:read", r"a\*/*:read"]),
        (["alice:read", "--alone"], ["alice:read"]),
        (["alice:read,write", "--grant", "alice/*:read"], ["alice:read,write", "alice/*:read"]),
        (["alice:read", "--session", "s"], ["alice:read (sessions s)"]),
        (["team-*:read"], ["team-*:read"]),
    ],
)
def test_a_token_for_a_plain_name_reaches_its_workspaces(location, arguments, grants):
    result = CliRunner().invoke(app, ["token", "create", "--location", location, "--json", "--grant", *arguments])
    assert [str(Grant.from_dict(grant)) for grant in json.loads(result.stdout)["grants"]] == grants
    assert ("--alone" in result.stderr) == (len(arguments) < len(grants))


def test_the_admin_of_one_space_is_told_of_alone(server):
    def create(*arguments, **options):
        return cli(server.url, "token", "create", "--grant", *arguments, token=owner, **options)

    owner = server.token("alice:admin")
    assert "--alone" in create("alice:read", code=5)
    assert "--alone" not in create("bob:read", code=5)
    for token in (owner, create("alice:read", "--alone")):
        with pytest.raises(PermissionDenied):
            server.connect(token, space="alice/shop").count()


def test_a_users_token_has_their_schemas_and_is_exported_and_erased_with_them(server, location, tmp_path):
    token = cli(location, "token", "create", "--grant", "alice:read,write")
    store = server.connect(token)
    store.register_schema("note", {"type": "string"})
    store.space("alice/shop").register_schema("build", {"type": "string"})
    store.space("alice").put("a", "k", "tea", schema="note")
    store.space("alice/shop").put("a", "k", "green", schema="build")
    cli(location, "export", str(file := tmp_path / "alice.jsonl"), "--space", "alice", "--user")
    assert all(part in file.read_text() for part in ('"alice/*"', "green"))
    cli(location, "erase", "--space", "alice", "--user", "--yes")
    assert "alice" not in cli(location, "token", "list")
    with pytest.raises(PermissionDenied):
        store.space("alice/shop").count()
