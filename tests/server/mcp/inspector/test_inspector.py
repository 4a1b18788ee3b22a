"""The MCP inspector, a second implementation of the protocol, as the client. Run `npm ci` in this folder first."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.served import served

INSPECTOR = Path(__file__).parent / "node_modules" / ".bin" / "mcp-inspector"


@pytest.fixture(params=["stdio", "http"])
def server(request, location):
    if request.param == "stdio":
        arguments = ["-m", "memory_interop", "mcp", "--location", location, "--embedder", "none"]
        yield {"command": sys.executable, "args": arguments}
    else:
        with served(location) as (url, token):
            yield {"type": "http", "url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {token}"}}


@pytest.fixture
def inspect(server, tmp_path):
    config = tmp_path / "servers.json"
    config.write_text(json.dumps({"mcpServers": {"memory": server}}))
    environment = os.environ | {"MCP_INSPECTOR_SECRET_STORE": "memory", "MCP_STORAGE_DIR": str(tmp_path)}

    def inspect(*arguments):
        command = [INSPECTOR, "--cli", "--config", config, "--server", "memory", "--method", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Warning: tool" not in done.stderr
        return json.loads(done.stdout)

    return inspect


def test_the_schemas_are_portable(inspect):
    names = [tool["name"] for tool in inspect("tools/list", "--strict")["tools"]]
    assert names[:6] == ["remember", "search", "get", "correct", "forget", "history"]


def test_a_memory_from_start_to_end(inspect):
    def call(name, **arguments):
        pairs = [f"{key}={value}" for key, value in arguments.items()]
        return inspect("tools/call", "--tool-name", name, "--tool-arg", *pairs)["structuredContent"]

    id = call("remember", text="The launch is on 3 March")["id"]
    call("correct", id=id, text="The launch is on 9 April")
    assert call("get", id=id)["text"] == "The launch is on 9 April"
    assert call("search", query="launch", as_of=1)["memories"][0]["text"] == "The launch is on 3 March"
    assert call("forget", id=id)["count"] == 1
    assert [event["operation"] for event in call("history", id=id)["events"]] == ["put", "put", "delete"]
