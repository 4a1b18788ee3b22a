import json

import pytest

from memory_interop.coding.clients import CLIENTS
from memory_interop.coding.events import read_event
from memory_interop.coding.turns import Turn


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A repository with a remote, as the working folder."""
    (tmp_path / "shop/.git").mkdir(parents=True)
    (tmp_path / "shop/.git/config").write_text('[remote "origin"]\n\turl = git@example.org:acme/shop.git\n')
    monkeypatch.chdir(tmp_path / "shop")
    return tmp_path / "shop"


class Agent:
    """One session of a client that has Claude Code's events. Each method returns what the model is given."""

    def __init__(self, store, folder, session_id, client="claude-code"):
        self.store, self.folder, self.session_id, self.client, self.turns = store, folder, session_id, client, 0

    def send(self, name, **fields):
        fields = {"hook_event_name": name, "session_id": self.session_id, "cwd": str(self.folder)} | fields
        texts = []
        if event := read_event(CLIENTS[self.client], json.dumps(fields).encode()):
            Turn(self.store, event, "here").run(texts.append)
        return "\n".join(filter(None, texts))

    def start(self, source="startup"):
        return self.send("SessionStart", source=source)

    def ask(self, prompt, reply=None, **fields):
        self.turns += 1
        given = self.send("UserPromptSubmit", prompt=prompt, prompt_id=f"t{self.turns}", **fields)
        if reply:
            self.send("Stop", last_assistant_message=reply, prompt_id=f"t{self.turns}", **fields)
        return given


@pytest.fixture
def agent(store, shop):
    return lambda session_id, client="claude-code", folder=shop: Agent(store, folder, session_id, client)
