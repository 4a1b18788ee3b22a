"""A program written against a release keeps working."""

import re

import pytest

from tests.release import surface


@pytest.fixture(scope="module")
def now():
    return surface.current()


def test_nothing_released_is_removed_or_newly_required(now):
    assert surface.breaks(surface.load(), now) == []


def test_it_holds_what_the_docs_show(now):
    recorded = surface.load()
    missing = [name for name, facts in surface.promised(now).items() if name not in recorded or facts - recorded[name]]
    assert missing == [], "If the docs are as you mean them, record that: python -m tests.release.surface"


def test_only_what_the_docs_name_is_held():
    put = {"key", "needs key", "ttl", "ttl=5", "secret", "secret=1"}
    now = {"store.put": put, "store.hidden": set(), "extras": {"sqlite-vec", "hidden"}}
    assert surface.shown(now, "store.put(key, ttl=9)\npip install x[sqlite-vec]") == {
        "store.put": {"key", "needs key", "ttl", "ttl=5"},
        "extras": {"sqlite-vec"},
    }


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        (lambda key, value, *, ttl=5, more=None: None, []),
        (lambda key, value=None, *, ttl=5: None, []),
        (lambda key, value: None, ["put lost ttl", "put lost ttl=5"]),
        (lambda key, value, *, ttl=6: None, ["put lost ttl=5"]),
        (lambda value, key, *, ttl=5: None, ["put lost key at 0", "put lost value at 1"]),
        (lambda key, value, *, ttl=5, more: None, ["put now needs more"]),
    ],
)
def test_a_break_is_told_from_an_addition(changed, said):
    before = {"put": surface._parameters(lambda key, value, *, ttl=5: None)}
    assert surface.breaks(before, {"put": surface._parameters(changed)}) == said
    assert surface.breaks(before, {}) == ["put is gone"]


def test_the_manual_and_examples_use_only_public_names(now):
    text = surface.user_docs()
    imports = re.findall(r"from (memory_interop[\w.]*) import ([\w, ]+)", text)
    used = {f"{module}.{name.strip()}" for module, names in imports for name in names.split(",")}
    used |= {name.replace(":", ".") for name in re.findall(r"\bmemory_interop(?:[.:]\w+){2,}", text)}
    assert len(used) > 30
    assert sorted(name for name in used if not any(f"{public}.".startswith(f"{name}.") for public in now)) == []
