"""Runs the examples in the README and the docs. Those that need more than this environment name their own test."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- run by: (\S+) -->\n+)?```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return [code for runner, kind, code in BLOCK.findall(page.read_text()) if kind == language and not runner]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run_and_print_what_they_say(page, tmp_path):
    code = "\n".join(blocks(page, "python"))
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for expected in re.findall(r"^\s*print\(.*\)  # => (.*)$", code, re.MULTILINE):
        assert expected in result.stdout.splitlines()


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "docs" / "cli.md"], ids=lambda page: page.name)
def test_command_examples_run(page, tmp_path):
    commands = [line[2:] for block in blocks(page, "console") for line in block.splitlines() if line.startswith("$ ")]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(
        ["bash", "-ec", "\n".join(commands)], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
    )
    assert commands
    assert result.returncode == 0, result.stderr


@each_page
def test_links_and_named_tests_exist(page):
    text = page.read_text()
    targets = [page.parent / link for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text)]
    targets += [ROOT / runner for runner, _, _ in BLOCK.findall(text) if runner]
    assert [str(target) for target in targets if not target.exists()] == []
    tests = "".join(file.read_text() for glob in ("tests/**/*.py", "src/*/testing/*.py") for file in ROOT.glob(glob))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []
