"""The hook as a process, on each client's payloads."""

import json
import os
import subprocess
import sys

import pytest

from memory_interop import MemoryStore
from memory_interop.access.grants import Grant
from memory_interop.coding.state import own_folder, status_of
from memory_interop.projects import OPT_OUT

SPACE = "default/example.org/acme/shop"
PROMPT = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Which port does staging use?"}


@pytest.fixture
def hook(shop, location):
    def run(client, event, *arguments, program=("-m", "memory_interop"), **env):
        data = event if isinstance(event, bytes) else json.dumps(event).encode()
        env = os.environ | {"MEMORY_INTEROP_LOCATION": location, "MEMORY_INTEROP_EMBEDDER": "none"} | env
        done = subprocess.run(
            [sys.executable, *program, "hook", client, *arguments], input=data, env=env, capture_output=True
        )
        assert done.returncode == 0
        return json.loads(done.stdout or "{}")

    return run


@pytest.fixture
def project(location):
    with MemoryStore(location, space=SPACE, embedder="none") as store:
        store.remember("The staging port is 6543")
        yield store


def test_cursor_is_answered_in_its_shape_and_once_with_claude_codes_hooks(hook, project, shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    event = {"conversation_id": "c", "generation_id": "g", "workspace_roots": [str(shop)], "cursor_version": "3"}
    prompt = event | {"hook_event_name": "beforeSubmitPrompt", "prompt": PROMPT["prompt"]}
    answer = hook("cursor", prompt)
    assert answer["continue"] is True
    assert "6543" in answer["additional_context"]
    assert hook("claude-code", prompt) == {"continue": True}
    assert hook("cursor", event | {"hook_event_name": "afterAgentResponse", "text": "Port 6543."}) == {}
    assert [each.agent_id for each in project.query(kinds=["episodic"])] == ["cursor", "cursor"]
    start = hook("cursor", event | {"hook_event_name": "sessionStart", "conversation_id": "d"})
    assert "The last session, in cursor" in start["additional_context"]


def test_codewhale_gets_its_prompt_back_whole_with_a_briefing(hook, project, shop):
    event = {"event": "message_submit", "session_id": "s", "workspace": str(shop), "text": "Go <private>on</private>"}
    assert hook("codewhale", event | {"text_truncated": True}) == {}
    text = hook("codewhale", event)["text"]
    assert text.startswith("Go <private>on</private>\n\n<recalled_memories>")
    assert "6543" in text
    assert [each.text for each in project.query(kinds=["episodic"])] == ["Go"]


@pytest.mark.parametrize(
    ("client", "event", "arguments", "cause"),
    [
        ("claude", PROMPT, [], "no known client"),
        ("codex", b"\xff{", ["--new-option"], "has no event"),
        ("codex", {"hook_event_name": "UserPromptSubmit", "session_id": "s", "text": "Hi"}, [], "lacks its"),
        ("codex", PROMPT, ["--location", "sqlite:///a.db"], "path of its file"),
    ],
)
def test_a_failure_blocks_nothing_and_is_kept_for_doctor(hook, client, event, arguments, cause):
    assert hook(client, event, *arguments) == {}
    assert cause in status_of(client).failure


def test_a_failure_at_the_start_is_shown_to_the_user(hook, cli, tmp_path):
    (tmp_path / "other.db").write_text("No database. " * 100)
    answer = hook("codex", {"hook_event_name": "SessionStart", "session_id": "s"}, "--location", tmp_path / "other.db")
    assert answer["systemMessage"].removeprefix("memory-interop: ") in cli("doctor")[1]


def test_a_stuck_store_is_given_up(hook, project):
    code = (
        "import threading; from memory_interop import __main__; from memory_interop.coding import hooks;"
        "from memory_interop.engine import local; hooks.SECONDS = 2;"
        "local.LocalEngine.prompt_block = lambda *_: threading.Event().wait(); __main__.main()"
    )
    assert hook("codex", PROMPT, program=("-c", code)) == {}
    assert "was stopped" in status_of("codex").failure


def test_a_missing_model_is_not_downloaded_and_recall_goes_by_keywords(hook, project, tmp_path):
    cache = {"HF_HUB_CACHE": str(tmp_path / "models"), "MEMORY_INTEROP_EMBEDDER": "default"}
    own_folder().mkdir()
    (own_folder() / "hooks.db").write_text("Damaged. " * 100)
    assert "6543" in hook("claude-code", PROMPT, **cache)["hookSpecificOutput"]["additionalContext"]
    assert "memory-interop doctor" in status_of("claude-code").failure
    assert not list(tmp_path.glob("models/**/*.onnx"))


def test_a_project_or_a_run_can_opt_out(hook, project, shop):
    assert hook("codex", PROMPT, MEMORY_INTEROP_HOOKS="off") == {}
    (shop / OPT_OUT).touch()
    (shop / "src").mkdir()
    assert hook("codex", PROMPT | {"cwd": str(shop / "src")}) == {}
    roots = {"workspace_roots": [str(shop.parent), str(shop)], "hook_event_name": "beforeSubmitPrompt"}
    assert hook("cursor", PROMPT | roots) == {"continue": True}
    assert (project.head(), project.spaces()) == (1, [SPACE])


def test_a_users_token_serves_hooks_through_a_server(hook, server, store):
    from memory_interop.server.access import Access

    store.space("ana").remember("Ana prefers short answers")
    token = Access(store).create_token(Grant.for_user("ana", ["read", "write"]), subject="ana").secret
    env = {"MEMORY_INTEROP_LOCATION": server.url, "MEMORY_INTEROP_TOKEN": token, "MEMORY_INTEROP_SPACE": "ana"}
    hook("codex", PROMPT | {"prompt": "Never deploy on Fridays"}, **env)
    answer = hook("claude-code", {"hook_event_name": "SessionStart", "session_id": "t"}, **env)
    assert all(words in answer["hookSpecificOutput"]["additionalContext"] for words in ("short answers", "Fridays"))
