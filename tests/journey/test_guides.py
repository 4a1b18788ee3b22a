"""Follows each guide from top to bottom, in an empty folder with an empty home.

The Python blocks share a namespace, and the commands share their variables with them. A command must succeed and print
the lines below it, and a Python block the text block after it. In both, `...` stands for any text.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

from memory_interop import InvalidInput, MemoryStore
from tests.docs.manuals import blocks, examples, versions
from tests.log.postgresql.server import free_port

DATABASE = "postgresql://memory:PASSWORD@db.example.org/memory"


class Model(GenericFakeChatModel):
    sent: list = []  # noqa: RUF012  (pydantic copies it)

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        self.sent.append("\n".join(message.text for message in messages))
        return super()._generate(messages, *args, **options)


def check_printed(expected, printed):
    parts = (r"\s+".join(map(re.escape, part.split())) for part in expected.split("..."))
    assert re.search(".*".join(parts), printed, re.DOTALL), printed


class Reader:
    def __init__(self, monkeypatch, capsys):
        self.names = {"model": Model(messages=iter(["Noted."] * 9))}
        self._monkeypatch, self._capsys, self._shells = monkeypatch, capsys, []

    def follow(self, page):
        assert "example.org" not in page
        printed = ""
        for _, language, code in examples(page):
            if language == "python":
                exec(code, self.names)
                printed = self._capsys.readouterr().out
                for expected in re.findall(r"print\(.*\)  # => (.*)", code):
                    assert expected in printed.splitlines()
            elif language == "text":
                check_printed(code, printed)
            elif language == "console":
                for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", code, re.MULTILINE):
                    check_printed(expected, self.run(command))

    def run(self, command):
        # To a file, since a server that is left running would keep a pipe open.
        with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("w+") as variables:
            script = ["bash", "-eo", "pipefail", "-c", f"{command}\nenv -0 >{variables.name}"]
            shell = subprocess.Popen(
                script, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
            self._shells.append(shell)
            shell.wait()
            output.seek(0)
            printed = output.read()
            assert shell.returncode == 0, f"{command}\n{printed}"
            for name, value in re.findall(r"\b(MEMORY_INTEROP_\w+)=([^\0]*)", variables.read()):
                self._monkeypatch.setenv(name, value)
        return printed

    def close(self):
        for store in self.names.values():
            if isinstance(store, MemoryStore):
                store.engine.close()
        for shell in self._shells:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


@pytest.fixture
def reader(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name in [name for name in os.environ if name.startswith("XDG_")]:
        monkeypatch.delenv(name)
    for name in ("MEMORY_INTEROP_LOCATION", "MEMORY_INTEROP_CONFIG"):
        monkeypatch.delenv(name)
    yield (reader := Reader(monkeypatch, capsys))
    reader.close()


def guide(path):
    pages = {name: text for name, text in versions(path).items() if "guides/" in name or "test_guides" in text}
    return pytest.mark.parametrize("page", pages.values(), ids=list(pages))


@guide("README.md")
def test_the_readmes_agent_remembers(reader, page):
    reader.follow(page)
    for text in ("I'm allergic to peanuts.", "Book me a restaurant."):
        reader.names["agent"].invoke({"messages": [("user", text)]})
    assert "peanuts" in reader.names["model"].sent[-1]
    assert "hook claude-code" in json.dumps(json.loads((Path.home() / ".claude/settings.json").read_text())["hooks"])


@guide("guides/assistant.md")
def test_an_assistant_for_many_users(reader, page):
    reader.follow(page)
    reader.names["chat"]("bob", "friday", "When do I get my refund?")
    with pytest.raises(InvalidInput, match="user_id"):
        reader.names["chat"](None, "friday", "I am nobody.")
    *_, anns, bobs = reader.names["model"].sent
    assert [word in anns for word in ("vegetarian", "Lisbon", "peanuts")] == [True, True, False]
    assert [word in bobs for word in ("14 days", "peanuts", "Lisbon")] == [True, True, False]


@guide("guides/coding-agents.md")
def test_memory_for_coding_agents(reader, page):
    reader.follow(page)
    assert "vendor" not in reader.run("memory-interop list --space .")


@guide("guides/undo.md")
def test_undoing_a_mistake(reader, page):
    reader.follow(page)
    assert reader.names["store"].get("writer", "email") is None


@guide("guides/forgetting.md")
def test_forgetting(reader, page):
    reader.follow(page)
    stored = b"".join(file.read_bytes() for file in Path().glob("shop.db*"))
    assert [word in stored for word in (b"diabetes", b"Mill Lane", b"parcel")] == [False] * 3
    assert "[redacted] by Friday" in Path("dana.jsonl").read_text()


@guide("guides/team.md")
def test_running_it_for_a_team(reader, page, postgres):
    reader.follow(page.replace(DATABASE, postgres.new_database()).replace("8765", str(free_port())))
    assert "on call" in reader.run("memory-interop list --location monday.db --space alice")


@guide("guides/mem0.md")
def test_coming_from_mem0(reader, page, tmp_path, monkeypatch):
    monkeypatch.setenv("MEM0_DIR", str(tmp_path / "mem0"))
    from mem0 import Memory

    Path("mem0.yaml").write_text(saved := blocks(page, "yaml")[0])
    config = yaml.safe_load(saved) | {"history_db_path": "history.db"}
    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    theirs = Memory.from_config(config | {"llm": unused, "embedder": unused})
    theirs.embedding_model.embed = lambda *_, **__: [1.0] * 1536
    theirs.llm = theirs.embedding_model.client = None
    theirs.add("Keeps bees", user_id="ana", infer=False)
    theirs.vector_store.client.close()

    reader.follow(page)
    assert "Porto" in reader.names["notes"]
