import json
import signal
import subprocess
import sys
from datetime import datetime

import pytest
from typer.testing import CliRunner

from memory_interop import audit
from memory_interop.cli import app


@pytest.fixture
def cli(location, store):
    def run(*arguments, code=0, input=None):
        result = CliRunner().invoke(
            app,
            ["--location", location, "--embedder", "none", *map(str, arguments)],
            input=input,
            catch_exceptions=False,
        )
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run


def test_the_life_of_a_memory(cli):
    first = cli("put", "a", "k", '{"city": "Rome"}', "--context", '{"sure": true}', "--json")
    assert cli("--json", "get", "a", "k") == cli("get", first["id"], "--json") == first
    assert cli("correct", first["id"], "Paris", "--actor", "b", "--json")["version"] == 2
    assert [hit["value"] for hit in cli("search", "Rome Paris", "--json")] == ["Paris"]
    assert [hit["value"] for hit in cli("search", "Rome", "--as-of", 1, "--top-k", 1, "--json")] == [{"city": "Rome"}]
    assert [change["type"] for change in cli("diff", 1, "--json")] == ["changed"]
    for command in (
        ["get", "a", "k"],
        ["list"],
        ["log"],
        ["history", "a", "k"],
        ["diff", 0],
        ["search", "paris", "--explain"],
    ):
        assert "Paris" in cli(*command)
    cli("delete", "a", "k")
    assert [event["operation"] for event in cli("history", "a", "k", "--json")] == ["put", "put", "delete"]
    assert cli("list", "--json") == []


def test_spaces_and_upkeep(cli):
    cli("remember", "a walrus", "--space", "alice")
    assert (cli("spaces", "--json"), cli("list", "--json")) == (["alice"], [])
    assert cli("reindex", "--rebuild", "--json") == {"indexed": {"alice": 1}}
    assert cli("doctor", "--json")["ok"]
    assert "keywords only" in cli("doctor")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["get", "a", "missing"], 1, "No such memory"),
        (["delete", "a", "missing"], 1, "No such memory"),
        (["erase", "a", "missing", "--yes"], 1, "No memory matches"),
        (["put", "a", "k", "{oops"], 2, "not JSON"),
        (["search", "x", "--as-of", "yesterday"], 2, "ISO 8601"),
        (["list", "--filter", '{"colour": 1}'], 2, "Unknown filter field"),
        (["import", "missing.jsonl"], 2, "Cannot read"),
        (["remember", "x", "--ttl", "soon"], 2, "not a duration"),
        (["token", "create", "--grant", "*:read", "--space", "alice"], 2, "takes no --space"),
        (["list", "--location", "localhost:8765"], 2, "mistyped URL"),
        (["erase"], 2, "Say what to erase"),
        (["put", "a", "k", "1", "--expected-version", 4], 3, "expected to be at version 4"),
        (["list", "--location", __file__], 4, "not a memory-interop store"),
    ],
)
def test_a_users_error_is_a_message_and_an_exit_code(cli, arguments, code, message):
    assert message in cli(*arguments, code=code)


@pytest.mark.parametrize("what", [["a", "k"], ["--session", "s"], ["--filter", '{"key": "k"}'], ["--all"]])
def test_erase_shows_what_will_go_and_asks_first(cli, what):
    cli("put", "a", "k", "a secret", "--context", '{"session_id": "s"}')
    for answer in ("n\n", ""):
        assert "a secret" in cli("erase", *what, input=answer, code=1)
    assert cli("erase", *what, "--dry-run", "--json")["count"] == len(cli("list", "--json")) == 1
    assert cli("erase", *what, "--json", input="y\n")["complete"]
    assert "secret" not in cli("log")


def test_stored_text_cannot_drive_the_terminal(cli):
    cli("remember", "[bold]x[/oops] \x1b[2J")
    assert "[bold]x[/oops] \ufffd[2J" in cli("list")


def test_export_and_import(cli, location, tmp_path):
    cli("import", "-", input='{"role": "user", "content": "I keep bees"}\n')
    assert cli("export", tmp_path / "all.jsonl", "--json")["events"] == 1
    assert cli("export") == (tmp_path / "all.jsonl").read_text()
    assert cli("import", tmp_path / "all.jsonl", "--location", tmp_path / "copy.db", "--json")["added"] == 1
    assert cli("log", "--location", tmp_path / "copy.db", "--json") == cli("log", "--json")
    assert "would destroy" in cli("export", location, code=2)


@pytest.mark.posix
def test_log_follows_until_interrupted(store, location):
    store.remember("first")
    command = [sys.executable, "-m", "memory_interop", "log", "--follow", "--json", "--location", location]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    ) as follower:
        assert json.loads(follower.stdout.readline())["value"] == "first"
        store.remember("second")
        assert json.loads(follower.stdout.readline())["value"] == "second"
        follower.send_signal(signal.SIGINT)
        assert "Traceback" not in follower.stderr.read()


def test_the_demo_shows_what_is_sent_after_and_before_a_change():
    shown = json.loads(CliRunner().invoke(app, ["demo", "--json"], catch_exceptions=False).stdout)
    words = ("Berlin", "peanuts", "Lisbon", "sky")
    assert [word in shown["now"] for word in words] == [True, True, True, False]
    assert [word in shown["then"] for word in words] == [True, True, False, False]
    assert shown["receipt"]["complete"]


def test_an_erasure_that_leaves_a_copy_says_so_and_fails(cli, monkeypatch):
    monkeypatch.setattr("memory_interop.log.sqlite.log.SqliteLog.scrub", lambda *_: ["A replica."])
    for command in (["erase", "a", "k", "--yes"], ["sweep", "--kind", "semantic", "--max-age", "0.000001", "--erase"]):
        cli("put", "a", "k", "a secret")
        assert "A copy may remain. A replica." in cli(*command, code=1)


def test_an_erasure_that_is_repeated_until_no_copy_remains_succeeds(cli, monkeypatch):
    cli("put", "a", "k", "a secret")
    with monkeypatch.context() as blocked:
        blocked.setattr("memory_interop.log.sqlite.log.SqliteLog.scrub", lambda *_: ["A reader."])
        assert all("A copy may remain" in cli("erase", "a", "k", "--yes", code=1) for _ in range(2))
    assert cli("erase", "a", "k", "--yes", "--json")["complete"]


@pytest.mark.parametrize("what", [["--all", "--space", "alcie"], ["--session", "typo"], ["--filter", '{"key": "x"}']])
def test_an_erasure_that_finds_nothing_is_no_success(cli, what):
    cli("put", "a", "k", "a secret")
    assert "Nothing was found to erase" in cli("erase", *what, "--yes", code=1)
    assert [cli("erase", "--all", "--yes", "--json")["count"] for _ in range(2)] == [1, 0]


def test_erasing_a_space_after_the_question_takes_its_read_records_too(cli, store):
    store.space("team").remember("The clinic opens at nine")
    store.remember("a walrus")
    store.space("default", also_read=["team"]).acting_as("helper").search("clinic", top_k=1)
    assert audit.knew(store, "helper")
    cli("erase", "--all", input="y\n")
    assert not audit.knew(store, "helper")


@pytest.mark.parametrize("command", ["list", "search x", "export", "erase --all --yes", "token list", "reindex"])
def test_only_a_command_that_stores_makes_a_store(cli, tmp_path, command):
    typo = tmp_path / "no" / "memroy.db"
    assert "There is no store at" in cli(*command.split(), "--location", typo, code=2)
    assert not typo.parent.exists()
    assert "a new one was made" in cli("remember", "x", "--location", typo)


def test_a_dry_run_makes_no_store_and_a_setting_that_does_is_mentioned(cli, tmp_path, monkeypatch):
    (file := tmp_path / "rows.csv").write_text("text\nA walrus\n")
    assert "Would add 1" in cli("import", file, "--dry-run", "--location", tmp_path / "new.db")
    assert not (tmp_path / "new.db").exists()
    monkeypatch.setenv("MEMORY_INTEROP_LOCATION", str(tmp_path / "new.db"))
    assert "a new one was made" in CliRunner().invoke(app, ["list"]).stderr


def test_a_duration_may_have_a_unit(cli):
    for ttl in ("7200", "120m", "2h"):
        memory = cli("put", "a", "k", "1", "--ttl", ttl, "--json")
        lasts = datetime.fromisoformat(memory["expires_at"]) - datetime.fromisoformat(memory["updated_at"])
        assert lasts.total_seconds() == 7200


def test_a_table_leaves_out_checkpoints_and_says_so(cli):
    cli("put", "graph", "checkpoint", "c2VyaWFs", "--kind", "state")
    cli("remember", "a walrus")
    for shown in (cli("list"), cli("erase", "--all", "--dry-run")):
        assert ("walrus" in shown, "c2VyaWFs" in shown) == (True, False)
    assert "Not shown: 1 item" in cli("list")
    assert "c2VyaWFs" in cli("list", "--kind", "state")
    assert len(cli("list", "--json")) == 2


def test_the_log_of_some_agents(cli):
    for agent in "abc":
        cli("put", agent, "k", "1")
    assert [event["agent_id"] for event in cli("log", "--agent", "a", "--agent", "c", "--json")] == ["a", "c"]


def test_a_name_that_finds_nothing_is_said_to(cli, tmp_path):
    cli("remember", "Never edit vendor", "--space", "default/shop")
    assert "--space ." in cli("search", "vendor")
    for scope in (["--user"], []):
        assert "Nothing was found" in cli("export", str(tmp_path / "out.jsonl"), "--space", "dnaa", *scope, code=1)
