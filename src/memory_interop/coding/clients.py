"""The coding agents, and how each names its events and its files."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from ..model.checks import brief
from ..model.errors import InvalidInput

Kind = Literal["start", "prompt", "reply", "summary"]

_START: dict[str, tuple[Kind, str]] = {"SessionStart": ("start", "")}
_TURN: dict[str, tuple[Kind, str]] = {
    "UserPromptSubmit": ("prompt", "prompt"),
    "Stop": ("reply", "last_assistant_message"),
}


class Client(NamedTuple):
    """`events` gives each event's kind, and the field with its text. Files are below `home` or a project's `folder`."""

    name: str
    title: str
    program: str
    folder: str
    events: Mapping[str, tuple[Kind, str]]
    hooks_file: str
    servers_file: str
    history: str | None = None
    home_variable: str | None = None
    briefs_with_prompt: bool = False
    next_step: str = ""

    @property
    def home(self) -> Path:
        if not (moved := os.environ.get(self.home_variable or "")):
            return Path.home() / self.folder
        return Path(moved, self.folder) if self.name == "gemini" else Path(moved)

    @property
    def is_found(self) -> bool:
        return self.home.is_dir() or shutil.which(self.program) is not None


_ALL = (
    Client(
        "claude-code", "Claude Code", "claude", ".claude",
        _START | _TURN | {"PostCompact": ("summary", "compact_summary")},
        "settings.json", ".claude.json", "projects", "CLAUDE_CONFIG_DIR",
    ),
    Client(
        "codex", "Codex", "codex", ".codex", _START | _TURN, "hooks.json", "config.toml", "sessions", "CODEX_HOME",
        next_step="Codex runs new hooks only once you trust them: start it, and enter /hooks.",
    ),
    # Without a terminal it puts a start hook's text in front of the prompt, and then drops that prompt on resuming.
    Client(
        "gemini", "Gemini CLI", "gemini", ".gemini",
        _START | {"BeforeAgent": ("prompt", "prompt"), "AfterAgent": ("reply", "prompt_response")},
        "settings.json", "settings.json", "tmp", "GEMINI_CLI_HOME", briefs_with_prompt=True,
    ),
    Client(
        "cursor", "Cursor", "cursor", ".cursor",
        {"sessionStart": ("start", ""), "beforeSubmitPrompt": ("prompt", "prompt"),
         "afterAgentResponse": ("reply", "text")},
        "hooks.json", "mcp.json",
    ),
    Client(
        "codewhale", "Codewhale", "codewhale", ".codewhale", {"message_submit": ("prompt", "text")},
        "config.toml", "mcp.json", None, "CODEWHALE_HOME", briefs_with_prompt=True,
        next_step="Codewhale runs a project's hooks only once you approve them: enter /hooks review there.",
    ),
)  # fmt: skip
CLIENTS = {client.name: client for client in _ALL}


def client_named(name: str) -> Client:
    if name not in CLIENTS:
        raise InvalidInput(f"{brief(name)} is no known client. The clients are: {', '.join(CLIENTS)}.")
    return CLIENTS[name]
