import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from memory_interop import MemoryStore


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
@pytest.mark.parametrize(("extras", "built_with"), [("", "kurrentdb"), ("qdrant", "kurrentdb,qdrant")])
def test_the_overlay_replaces_postgresql_and_its_location_opens(stand_in, tmp_path, extras, built_with):
    rendered = subprocess.check_output(
        ["docker-compose", "-f", "compose.yaml", "-f", "compose.kurrentdb.yaml", "config", "--format", "json"],
        cwd=Path(__file__).parents[3] / "deploy",
        env=os.environ | {"POSTGRES_PASSWORD": "unused", "EXTRAS": extras},
    )
    services = json.loads(rendered)["services"]
    memory = services["memory"]
    assert (sorted(services), list(memory["depends_on"])) == (["kurrentdb", "memory"], ["kurrentdb"])
    assert (memory["build"]["args"]["EXTRAS"], "ports" in services["kurrentdb"]) == (built_with, False)
    location = memory["environment"]["MEMORY_INTEROP_LOCATION"].replace("=/data", f"={tmp_path}")
    with MemoryStore(location.replace("kurrentdb:2113", f"127.0.0.1:{stand_in.port}"), embedder="none") as store:
        assert store.put("a", "k", 1).position == 1
