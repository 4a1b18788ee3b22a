"""The real clients, each from an empty environment with a temporary home, and a model on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from huggingface_hub import constants

from memory_interop import MemoryStore
from memory_interop.audit import trace
from tests.coding.clients.model import Model

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
SPACE = "default/example.org/acme/shop"
COMMANDS = {
    "claude-code": ["claude", "-p"],
    "codex": ["codex", "exec", "--dangerously-bypass-hook-trust"],
    "gemini": ["gemini", "-m", "gemini-2.5-flash", "-p"],
}
RESUMING = {
    "claude-code": ["claude", "-p", "--continue"],
    "codex": [*COMMANDS["codex"], "resume", "--last"],
    "gemini": ["gemini", "-m", "gemini-2.5-flash", "--resume", "latest", "-p"],
}
CODEX = """# mine
model = "stub"
model_provider = "stub"
check_for_update_on_startup = false

[analytics]
enabled = false

[model_providers.stub]
name = "stub"
base_url = "{url}/v1"
env_key = "STUB_KEY"
wire_api = "responses"
"""
GEMINI = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
}


class Machine:
    """The store is chosen by variables that only the shell has."""

    def __init__(self, folder, model):
        self.home, self.model, self.location = folder / "home", model, str(folder / "shared.db")
        self.shop, self.clone = folder / "shop", folder / "clone"
        path = [HERE / "node_modules/.bin", Path(shutil.which("node")).parent, Path(sys.executable).parent, os.defpath]
        self.env = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(map(str, path)),
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            "STUB_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": model.url,
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        for name, text in {
            ".codex/config.toml": CODEX.format(url=model.url),
            ".gemini/settings.json": json.dumps(GEMINI),
        }.items():
            (self.home / name).parent.mkdir(parents=True)
            (self.home / name).write_text(text)
        for project, remote in (
            (self.shop, "git@example.org:acme/shop.git"),
            (self.clone, "https://example.org/acme/shop"),
        ):
            project.mkdir()
            self.run("git", "init", "-q", cwd=project)
            self.run("git", "remote", "add", "origin", remote, cwd=project)

    def run(self, *command, cwd=None, **env):
        done = subprocess.run(
            command, cwd=cwd or self.shop, env=self.env | env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def shell(self, *arguments):
        return self.run(
            "memory-interop", *arguments, MEMORY_INTEROP_LOCATION=self.location, HF_HUB_CACHE=constants.HF_HUB_CACHE
        )

    def say(self, command, prompt, reply="Noted.", cwd=None):
        """Returns all that the model was sent."""
        self.model.reply, self.model.requests = reply, []
        self.run(*command, prompt, cwd=cwd)
        return json.dumps(self.model.requests)

    def said(self):
        with MemoryStore(self.location, space=SPACE, embedder="none") as store:
            return [(each.agent_id, each.context["name"] or each.context["role"], each.text) for each in store.query()]

    def processes(self):
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                is_ours = f"HOME={self.home}\0".encode() in (process / "environ").read_bytes()
                found += [(process / "cmdline").read_text()] * is_ours
            except OSError:
                continue
        return [command for command in found if "memory-interop" in command]


@pytest.fixture
def machine(tmp_path):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "See the step `coding`."
    with Model() as model:
        yield (machine := Machine(tmp_path, model))
    deadline = time.monotonic() + 20
    while machine.processes() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert machine.processes() == []


def test_what_one_is_told_the_others_are_sent(machine):
    for client in COMMANDS:
        machine.shell("setup", client)
    facts = {
        "claude-code": "We deploy to the cluster named walrus-7. <private>My salary is 91234.</private>",
        "codex": "Never edit the folder legacy_billing by hand.",
        "gemini": "Our staging database runs on port 6543.",
    }
    machine.say(
        COMMANDS["claude-code"], facts["claude-code"], "The key ghp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8 works."
    )
    sent = machine.say(COMMANDS["codex"], facts["codex"], "I will leave it alone.", cwd=machine.clone)
    assert sent.count("walrus-7") == 1
    assert "91234" not in sent
    assert "ghp_a1B2" not in sent
    sent = machine.say(COMMANDS["gemini"], facts["gemini"], "Staging it is.")
    assert "walrus-7" in sent
    assert "legacy_billing" in sent
    sent = machine.say(
        COMMANDS["claude-code"], "Which port does staging use?", "It uses the port that you gave Gemini."
    )
    assert "6543" in sent
    assert [agent for agent, _, _ in machine.said()] == [each for each in (*facts, "claude-code") for _ in range(2)]
    with MemoryStore(machine.location, space=SPACE, embedder="none") as store:
        found = trace(store, store.query()[0])
        assert {exposure.agent_id for exposure in found.shown_to} == set(COMMANDS)
        assert "I will leave it alone." in [step.event.text for step in found.affected]
    assert all(each["captured_at"] and not each["failure"] for each in json.loads(machine.shell("setup", "--json"))[:3])


@pytest.mark.parametrize("client", COMMANDS)
def test_a_transcript_imports_as_hooks_capture_it_and_only_once(machine, client):
    machine.say(COMMANDS[client], "We use pnpm, never npm.", "Then pnpm it is.")
    assert "2 messages in 1 conversation" in machine.shell("setup", client, "--import")
    machine.say(COMMANDS[client], "Our mascot is a heron.", "A fine bird.")
    sent = machine.say(RESUMING[client], "Name the release after it.", "Heron 1.0.")
    assert sent.count("Our mascot is a heron.") == 1
    assert sent.count("We use pnpm") == 1
    texts = ["We use pnpm, never npm.", "Then pnpm it is.", "Our mascot is a heron.", "A fine bird."]
    assert [text for _, _, text in machine.said()] == [*texts, "Name the release after it.", "Heron 1.0."]

    with MemoryStore(machine.location, space=SPACE, embedder="none") as store:
        store.erase_where(ids=[each.id for each in store.query()[2:5]])
    assert "Added 0" in machine.shell("setup", client, "--import")
    assert len(machine.said()) == 3


def test_each_client_starts_the_mcp_server_on_the_same_store(machine):
    for client in COMMANDS:
        machine.shell("setup", client)
    # Codex sends its first request without waiting for a server that is not required.
    waiting = {"codex": ["-c", "mcp_servers.memory-interop.required=true"]}
    for client, command in COMMANDS.items():
        assert machine.location in machine.say([*command, *waiting.get(client, ())], "Hello")


def test_the_plugin_installs_from_the_marketplace_and_keeps_a_compaction_summary(machine):
    machine.run("claude", "plugin", "validate", ROOT, "--strict")
    machine.run("claude", "plugin", "validate", ROOT / "plugins/claude-code", "--strict")
    machine.run("claude", "plugin", "marketplace", "add", ROOT)
    machine.run("claude", "plugin", "install", "memory-interop@memory-interop")
    assert "only the store's settings" in machine.shell("setup", "claude-code")
    machine.say(COMMANDS["claude-code"], "The vendor's API allows 40 calls a minute.", "I will throttle.")
    machine.say(RESUMING["claude-code"], "Start on the client.", "Started.")
    machine.say(RESUMING["claude-code"], "/compact", "<analysis>Hm.</analysis><summary>A client is begun.</summary>")
    assert machine.said()[4:] == [("claude-code", "summary", "A client is begun.")]
    assert "40 calls" in machine.say(RESUMING["claude-code"], "How many calls a minute does the vendor's API allow?")
    machine.say([*RESUMING["claude-code"], "--fork-session"], "Try it another way.", "Tried.")
    assert "Added 0" in machine.shell("import", machine.home / ".claude")
