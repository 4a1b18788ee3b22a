"""Runs the Python blocks of each page in docs/frameworks/, and of its released versions.

A page's blocks share one namespace, in an empty folder, and may use `await`. They use a `model` that they do not
define: the page's driver gives a scripted one, in the dict that its `docs_names()` returns.
"""

import ast
import asyncio
import inspect
from importlib import import_module
from importlib.util import find_spec
from pathlib import PurePosixPath

import pytest

from tests.docs.manuals import examples, versions

PAGES = [
    pytest.param(page.stem, blocks, id=f"{page.stem}][{page.parts[0]}")  # groups.py picks CrewAI's by this id's start
    for name, text in versions("frameworks/*.md").items()
    if (blocks := [code for runner, _, code in examples(text) if runner.endswith("/test_docs.py")])
    and (page := PurePosixPath(name))
]


@pytest.mark.parametrize(("name", "blocks"), PAGES)
def test_page(name, blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMORY_INTEROP_EMBEDDER", "none")
    driver = f"tests.adapters.drivers.{name.replace('-', '_')}"
    names = getattr(find_spec(driver) and import_module(driver), "docs_names", dict)()
    with asyncio.Runner() as runner:
        for block in blocks:
            code = compile(block, name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(result := eval(code, names)):
                runner.run(result)
