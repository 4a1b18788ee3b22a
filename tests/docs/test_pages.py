"""Runs the manual's examples, and those of earlier releases. Those that need more than this name their own test."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.manuals import ROOT, each_version, examples

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def plain(page, language):
    return [code for runner, kind, code in examples(page) if kind == language and not runner]


@each_version("README.md", "docs/*.md", having=lambda page: plain(page, "python"))
def test_python_examples_run_and_print_what_they_say(page, tmp_path):
    code = "\n".join(plain(page, "python"))
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for expected in re.findall(r"^\s*print\(.*\)  # => (.*)$", code, re.MULTILINE):
        assert expected in result.stdout.splitlines()
    if "print(store.prompt_block" in code:
        assert plain(page, "text")[0] in result.stdout


@pytest.mark.posix
@each_version("README.md", "docs/cli.md", having=lambda page: plain(page, "console"))
def test_command_examples_run(page, tmp_path):
    commands = [line[2:] for block in plain(page, "console") for line in block.splitlines() if line.startswith("$ ")]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(
        ["bash", "-ec", "\n".join(commands)], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
    )
    assert commands
    assert result.returncode == 0, result.stderr


def test_links_and_named_tests_exist():
    tests = "".join(file.read_text() for glob in ("tests/**/*.py", "src/*/testing/*.py") for file in ROOT.glob(glob))
    for page in PAGES:
        text = page.read_text()
        targets = [page.parent / link for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text)]
        targets += [ROOT / runner for runner, _, _ in examples(text) if runner]
        assert [str(target) for target in targets if not target.exists()] == []
        assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []


def test_the_manual_is_short_and_the_site_has_all_of_it():
    pages = {page.relative_to(ROOT / "docs").as_posix(): page.read_text() for page in ROOT.glob("docs/**/*.md")}
    assert sum(len(text.split()) for text in pages.values()) < 30_000
    assert set(re.findall(r'"([\w/-]+\.md)"', (ROOT / "zensical.toml").read_text())) == set(pages)
