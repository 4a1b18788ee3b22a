import json
import os
import tomllib
from pathlib import Path

import pytest

from memory_interop import __version__
from memory_interop.coding import setup
from memory_interop.coding.clients import CLIENTS
from memory_interop.coding.environment import restore_environment, settings_file
from memory_interop.coding.settings_files import open_settings
from memory_interop.coding.setup import Setup

ROOT = Path(__file__).parents[2]
THEIRS = {"hooks": [{"type": "command", "command": "say done"}], "matcher": ""}
LAYOUTS = {
    "indented": lambda value: json.dumps(value, indent=4) + "\n",
    "one line": json.dumps,
    "windows": lambda value: "\ufeff" + json.dumps(value, indent="\t").replace("\n", "\r\n"),
    "comments": lambda value: "// mine\n" + json.dumps(value, indent=2)[:-2] + ", // the last\n  /* {} */\n}\n",
}
TOML = '# mine\nmodel = "x"  # this one\n\n[hooks]\nenabled = true\n\n[[hooks.hooks]]\nevent = "turn_end"\n\n[mcp_servers.memory]\ncommand = "npx"\n\n# The screen\n[tui]\ndark = true\n'  # noqa: E501


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))


def files():
    found = (path for folder in (Path.home(), Path.cwd()) for path in folder.rglob("*"))
    return {path: path.read_bytes() for path in found if path.suffix in (".json", ".toml")}


def add(client, project=None, **options):
    (plan := Setup(CLIENTS[client], project)).add(options)
    plan.save()
    return plan


def remove(client, project=None):
    (plan := Setup(CLIENTS[client], project)).remove()
    plan.save()


@pytest.mark.parametrize("layout", [None, "empty", *LAYOUTS])
@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("client", CLIENTS)
def test_it_keeps_the_rest_is_repeatable_and_can_be_undone(shop, client, is_shared, layout):
    project = shop if is_shared else None
    for path in Setup(CLIENTS[client], project)._paths() if layout else ():
        path.parent.mkdir(exist_ok=True)
        theirs = {"version": 1, "hooks": {"Stop": [THEIRS]}, "mcpServers": {"memory": {"url": "http://é//"}}}
        if path.suffix == ".json":
            path.write_bytes(LAYOUTS.get(layout, json.dumps)({"hooks": {}} if layout == "empty" else theirs).encode())
        else:
            text = '[[hooks]]\nevent = "turn_end"\n' if path.name == "hooks.toml" else TOML
            path.write_bytes(text.replace("\n", "\r\n" if layout == "windows" else "\n").encode())
    before = files()
    changed = add(client, project).changed
    texts = "".join(file.text for file in changed)
    assert f"hook {client}" in texts
    assert '"--workspace"' in texts
    for file in changed:
        if layout != "comments":
            (tomllib if file.path.suffix == ".toml" else json).loads(file.text.lstrip("\ufeff"))
    assert add(client, project).changed == []
    remove(client, project)
    assert files() == before


def test_a_moved_program_replaces_its_old_entries(shop, monkeypatch):
    add("codex")
    monkeypatch.setattr(setup, "_program", lambda is_shared: ["/new place/memory-interop"])
    assert add("codex").commands == ["'/new place/memory-interop' hook codex || exit 0"] * 3
    assert (
        open_settings(Path.home() / ".codex/config.toml").get(("mcp_servers", "memory-interop", "command"))
        == "/new place/memory-interop"
    )


def test_what_codex_and_the_user_added_since_survives_a_removal(shop):
    add("codex")
    file = Path.home() / ".codex/config.toml"
    later = "\n# The screen\n[tui]\ndark = true\n"
    file.write_text(
        file.read_text() + '\n[mcp_servers."memory-interop".tools.search]\napproval_mode = "approve"\n' + later
    )
    remove("codex")
    assert file.read_text() == later


def test_an_empty_list_of_codewhales_takes_a_hook(shop):
    (Path.home() / ".codewhale").mkdir()
    (Path.home() / ".codewhale/config.toml").write_text("[hooks]\nenabled = false\nhooks = []")
    plan = add("codewhale")
    assert len(plan.commands) == 1
    assert "turned off" in plan.notes[0]


def test_a_server_that_the_user_wrote_stays_alone(shop):
    own = json.dumps({"mcpServers": {"memory": {"command": "memory-interop", "args": ["mcp", "--learning"]}}})
    (Path.home() / ".claude.json").write_text(own)
    assert "Your own MCP server 'memory'" in add("claude-code").notes[0]
    remove("claude-code")
    assert (Path.home() / ".claude.json").read_text() == own


@pytest.mark.posix
def test_a_linked_file_stays_linked_with_its_mode(shop, tmp_path):
    (real := tmp_path / "dotfiles.json").write_text("{}")
    real.chmod(0o640)
    (Path.home() / ".gemini").mkdir()
    (Path.home() / ".gemini/settings.json").symlink_to(real)
    add("gemini")
    assert "hook gemini" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("text", ['{"a": 1', '{"a": 1}}', "{'a': 1}", "[]", '{"hooks": []}', '{"a": 1 "b": 2}'])
def test_a_broken_file_is_named_and_nothing_is_changed(shop, cli, text):
    (Path.home() / ".cursor").mkdir()
    (Path.home() / ".cursor/hooks.json").write_text(text)
    before = files()
    code, _, notes = cli("setup", "cursor")
    assert (code, files()) == (2, before)
    assert "hooks.json" in notes


@pytest.mark.posix
def test_a_client_gets_the_shells_store_and_a_project_file_no_token(shop):
    os.environ.update(MEMORY_INTEROP_LOCATION="https://one.example", MEMORY_INTEROP_TOKEN="secret-one")
    add("codex")
    os.environ["MEMORY_INTEROP_TOKEN"] = "secret-two"
    add("codex", shop, location="https://two.example", space="team")
    assert not any(
        b"secret" in text or b".example" in text for path, text in files().items() if path != settings_file()
    )
    assert settings_file().stat().st_mode & 0o777 == 0o600

    def restored(folder, **given):
        os.environ.pop("MEMORY_INTEROP_TOKEN", None)
        os.environ.pop("MEMORY_INTEROP_LOCATION", None)
        os.environ.update({f"MEMORY_INTEROP_{name}": value for name, value in given.items()})
        restore_environment("codex", folder)
        return os.environ["MEMORY_INTEROP_LOCATION"], os.environ.get("MEMORY_INTEROP_TOKEN")

    assert restored(shop.parent) == ("https://one.example", "secret-one")
    assert restored(shop.parent, LOCATION="https://three.example") == ("https://three.example", None)
    assert restored(shop, LOCATION="https://one.example", TOKEN="secret-one") == ("https://two.example", "secret-two")


def test_the_command_shows_the_change_checks_the_store_and_lists_the_state(shop, cli, location):
    (Path.home() / ".cursor").mkdir()
    (Path.home() / ".cursor/mcp.json").write_text('{"mcpServers": {"a": {"key": "sk-abcdefgh1234567890abcd"}}}')
    assert "found: run `memory-interop setup cursor`" in cli("setup")[1]
    before = files()
    code, shown, _ = cli("setup", "cursor", "--dry-run")
    assert (code, files()) == (0, before)
    assert "hook cursor" in shown
    assert "sk-abc" not in shown
    code, _, notes = cli("setup", "cursor")
    assert (code, location in notes) == (0, True)
    assert "set up for the user" in cli("doctor")[1]
    assert (cli("setup", "cursor", "--remove")[0], files()) == (0, before)


def test_a_store_that_only_the_shell_can_find_is_an_error(shop, tmp_path, capsys, monkeypatch):
    from memory_interop.cli import main

    del os.environ["MEMORY_INTEROP_LOCATION"]
    os.environ["STORES"] = str(tmp_path)
    Path(os.environ["MEMORY_INTEROP_CONFIG"]).write_text('location = "${STORES}/a.db"\nembedder = "none"')
    monkeypatch.setattr("sys.argv", ["memory-interop", "setup", "cursor"])
    with pytest.raises(SystemExit, match="1"):
        main()
    assert "uses the variable STORES" in capsys.readouterr().err


def test_options_hold_until_others_are_given_and_history_goes_below_the_space(shop, cli, store):
    (Path.home() / ".claude/projects/x").mkdir(parents=True)
    line = {"uuid": "a", "parentUuid": None, "sessionId": "s", "type": "user", "cwd": str(shop)}
    (Path.home() / ".claude/projects/x/s.jsonl").write_text(json.dumps(line | {"message": {"content": "Add a cart"}}))
    add("claude-code", space="ana")
    assert cli("setup", "claude-code", "--project", "--import")[0] == 0
    assert store.spaces() == ["ana/example.org/acme/shop"]


def test_a_dot_names_the_projects_space(shop, cli, store):
    cli("remember", "Prices are in cents", "--space", ".")
    assert store.spaces() == ["default/example.org/acme/shop"]


def test_the_plugin_is_what_setup_writes():
    client, plugin = CLIENTS["claude-code"], ROOT / "plugins/claude-code"
    entries = setup.hook_entries(client, "memory-interop hook claude-code || exit 0")
    assert json.loads((plugin / "hooks/hooks.json").read_text()) == {"hooks": {k: [v] for k, v in entries.items()}}
    servers = json.loads((plugin / ".mcp.json").read_text())["mcpServers"]
    assert list(servers.values()) == [setup.server_entry(client, ["memory-interop"])]
    assert json.loads((plugin / ".claude-plugin/plugin.json").read_text())["version"] == __version__
