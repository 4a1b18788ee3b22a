"""Runs the Python blocks of each page in docs/frameworks/.

A page's blocks share one namespace, in an empty folder, and may use `await`. They use a `model` that they do not
define: the page's driver gives a scripted one, in the dict that its `docs_names()` returns.
"""

import ast
import asyncio
import inspect
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"^<!-- run by: tests/adapters/test_docs.py -->\n```python\n(.*?)^```", re.M | re.S)
PAGES = [page for page in sorted(DOCS.glob("frameworks/*.md")) if BLOCK.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMORY_INTEROP_EMBEDDER", "none")
    driver = f"tests.adapters.drivers.{page.stem.replace('-', '_')}"
    names = getattr(find_spec(driver) and import_module(driver), "docs_names", dict)()
    with asyncio.Runner() as runner:
        for block in BLOCK.findall(page.read_text()):
            code = compile(block, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(result := eval(code, names)):
                runner.run(result)
