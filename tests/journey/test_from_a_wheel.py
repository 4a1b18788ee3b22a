"""From MCP to a move to PostgreSQL and an erasure, with the command that the wheel installs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.log.postgresql.server import PASSWORD, PostgresServer
from tests.server.process import ServerProcess

ALICES, BOBS = "Alice plays the xylophone", "Bob keeps bees"


class User:
    """Has a home folder, and no settings."""

    def __init__(self, program, home):
        self.program, self.home = program, home
        others = ("MEMORY_INTEROP_", "XDG_", "PYTHON")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(others)}
        self.env |= {"HOME": str(home), "MEMORY_INTEROP_EMBEDDER": "none"}

    def __call__(self, *arguments, code=0, **env):
        command = [self.program, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.home, env=self.env | env, capture_output=True, text=True, input="")
        assert done.returncode == code, done.stderr
        assert PASSWORD not in done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr

    def texts(self, location, space):
        return [memory["text"] for memory in self("list", "--location", location, "--space", space, "--json")]


@pytest.fixture
def user(tmp_path):
    return User(str(Path(sys.executable).with_name("memory-interop")), tmp_path)


async def call_tool(server, name, arguments):
    async with Client(server) as client:
        result = await client.call_tool(name, arguments)
    assert not result.is_error, result.content[0].text
    return result.structured_content


async def search_over_http(url, token, query):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60) as http:
        found = await call_tool(streamable_http_client(f"{url}/mcp", http_client=http), "search", {"query": query})
    return [memory["text"] for memory in found["memories"]]


def has_alices_text(file):
    return any(b"xylophone" in part.read_bytes() for part in file.parent.glob(f"{file.name}*"))


def test_from_an_mcp_client_to_a_server_on_postgresql_and_an_erased_user(user):
    stdio = StdioServerParameters(command=user.program, args=["mcp", "--space", "alice"], env=user.env, cwd=user.home)
    anyio.run(call_tool, stdio, "remember", {"text": ALICES})
    user("remember", BOBS, "--space", "bob")
    first = Path(user("doctor", "--json")["log"]["name"])
    assert first.is_relative_to(user.home)
    token = user("token", "create", "--grant", "alice:read,write,erase", "--json")["secret"]
    before, after = user.home / "before.db", user.home / "after.db"
    user("backup", before)

    with PostgresServer(fsync="off") as database:
        location = database.new_database()
        assert "remove the old one" in user("copy", first, location)
        assert user("verify", "--location", location, "--json")["ok"]

        with ServerProcess(location, program=[user.program]) as server:
            assert anyio.run(search_over_http, server.url, token, "xylophone") == [ALICES]
            served = "--location", server.url
            assert "MEMORY_INTEROP_TOKEN" in user("list", *served, code=5, MEMORY_INTEROP_TOKEN="wrong")
            assert "no read right" in user("list", *served, "--space", "bob", code=5, MEMORY_INTEROP_TOKEN=token)
            assert "another --port" in user("serve", "--port", server.port, code=4)

            told = user("erase", "--all", "--yes", "--space", "alice", *served, MEMORY_INTEROP_TOKEN=token)
            assert all(words in told for words in ("Erased 1 memory", "Backups", "write-ahead log"))
            assert anyio.run(search_over_http, server.url, token, "xylophone") == []

        erase = "erase", "--all", "--yes", "--location", location, "--space"
        assert "A copy may remain" in user(*erase, "alice", "--strict", code=1)
        assert "Nothing was found" in user(*erase, "alcie", code=1)
        dump = subprocess.run([database.bin / "pg_dump", location], capture_output=True, text=True, check=True).stdout
        assert [text in dump or text.encode().hex() in dump for text in (BOBS, "xylophone")] == [True, False]

        user("backup", after, "--location", location)
        assert [has_alices_text(file) for file in (first, before, after)] == [True, True, False]
        user("copy", location, before)
        assert not has_alices_text(before)
        restored = database.new_database()
        user("restore", before, "--location", restored)
        assert (user.texts(restored, "alice"), user.texts(restored, "bob")) == ([], [BOBS])


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["search", "x", "--backend", "chroma"], "chroma"),
        (["list", "--location", "kurrentdb://127.0.0.1:1"], "kurrentdb"),
    ],
)
def test_a_missing_extra_is_named(user, arguments, extra):
    assert f"pip install 'memory-interop[{extra}]'" in user(*arguments, code=4)
