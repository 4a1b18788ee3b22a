"""The command on a pipe whose encoding lacks characters, as on Windows."""

import os
import subprocess
import sys

import pytest

TEXT = "Ship caf\xe9 \u2192 \U0001f680"


@pytest.mark.parametrize(
    ("variables", "printed"),
    [
        ({"PYTHONIOENCODING": "cp1252"}, TEXT.encode("cp1252", "backslashreplace")),
        ({"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONIOENCODING": ""}, TEXT.encode()),
    ],
    ids=["chosen", "the system's"],
)
def test_every_character_is_printed(store, location, variables, printed):
    id = store.remember(TEXT).id
    for command in (["list"], ["get", id]):
        arguments = [sys.executable, "-m", "memory_interop", "--location", location, "--embedder", "none", *command]
        done = subprocess.run(arguments, capture_output=True, env=os.environ | variables)
        assert (done.returncode, printed in done.stdout) == (0, True), done.stderr
