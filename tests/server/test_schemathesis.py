"""Requests generated from the OpenAPI file: none may get a 500, and every answer must fit the file."""

import os
import subprocess

import pytest

from memory_interop import MemoryStore
from memory_interop.server.access import Access
from tests.server.process import ServerProcess

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# No valid request may wait or revoke the fuzzer's own token, and an id has to name something.
CONFIG = """
[[operations]]
include-operation-id = "subscribe"
parameters = { "query.timeout" = 0 }

[[operations]]
include-operation-id = "list_events"
parameters = { "query.wait" = 0 }

[[operations]]
include-operation-id = "revoke_token"
parameters = { "path.id" = "%s" }

[[operations]]
include-path-regex = "^/v1/demands/"
parameters = { "path.id" = "%s" }

[[operations]]
include-operation-id = "correct"
parameters = { "path.id" = "%s", "query.space" = "kept" }
"""


@pytest.mark.timeout(1200)
def test_schemathesis_finds_no_failure(location, tmp_path):
    program = os.environ.get("MEMORY_INTEROP_TEST_SCHEMATHESIS")
    if not program:
        pytest.skip("Set MEMORY_INTEROP_TEST_SCHEMATHESIS to the schemathesis program.")
    with MemoryStore(location, space="alice", embedder="none") as store:
        store.put("0", "0", {"text": "green tea"}, {"session_id": "0"})
        store.acting_as("0").search("tea")
        token, spare = (Access(store).create_token("*:admin") for _ in range(2))
        demand = Access(store).demand("alice", agent_id="0", purpose="0", rights=["read"], duration=1e6)
        kept = store.space("kept").remember("tea")
    (tmp_path / "schemathesis.toml").write_text(CONFIG % (spare.id, demand.id, kept.id))
    with ServerProcess(location, "--rate-limit", "0") as server:
        command = [program, "run", f"{server.url}/openapi.json"]
        command += ["--header", f"Authorization: Bearer {token.secret}", "--checks", CHECKS, "--no-color"]
        command += ["--max-examples", os.environ.get("MEMORY_INTEROP_TEST_EXAMPLES", "20")]
        command += ["--seed", os.environ.get("MEMORY_INTEROP_TEST_SEED", "1"), "--phases", "examples,coverage,fuzzing"]
        command += ["--request-timeout", "60", "--suppress-health-check", "all", "--no-shrink"]
        assert subprocess.run(command, cwd=tmp_path).returncode == 0, server.stderr
        assert "Unexpected" not in server.stderr
        with MemoryStore(server.url, token=token.secret) as remote:
            assert len(remote.spaces()) > 2  # its requests got past the gate and the checks
