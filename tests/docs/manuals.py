"""The manual's pages, and the examples that earlier releases' manuals had."""

import gzip
import json
import re
from pathlib import Path, PurePosixPath

import pytest

ROOT = Path(__file__).parents[2]
_EXAMPLE = re.compile(r"^(?:<!-- run by: (\S+) -->\n+)?```(\w+)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)


def present(root=ROOT):
    """Each page's examples, by its path."""
    pages = [root / "README.md", *sorted(root.glob("docs/**/*.md"))]
    return {
        page.relative_to(root).as_posix(): "".join(found[0] for found in _EXAMPLE.finditer(page.read_text("utf-8")))
        for page in pages
    }


def examples(text):
    """Each as the test that it names, if any, its language and its code."""
    return _EXAMPLE.findall(text)


def blocks(text, language):
    return [code for _, kind, code in examples(text) if kind == language]


def versions(*patterns):
    """The examples of the pages that match, by a name: today's, and each release's that differ from them."""
    now = present()
    found = dict(now)
    for file in sorted(ROOT.glob("tests/release/formats/*/manual.json.gz")):
        released = json.loads(gzip.decompress(file.read_bytes()))
        found |= {f"format-{file.parent.name}/{path}": text for path, text in released.items() if text != now.get(path)}
    return {name: text for name, text in found.items() if any(map(PurePosixPath(name).match, patterns))}


def each_version(*patterns, having=bool):
    """Runs a test with each of `versions` as its `page`."""
    pages = {name: text for name, text in versions(*patterns).items() if having(text)}
    assert pages, patterns
    return pytest.mark.parametrize("page", pages.values(), ids=list(pages))
