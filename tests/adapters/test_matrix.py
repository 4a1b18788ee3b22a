"""Every framework's agent finds what every framework's agent stored, through one SQLite file and with no tool call."""

import json
import subprocess
from itertools import product
from pathlib import Path

import pytest

from memory_interop import MemoryStore
from memory_interop.adapters.common.discovery import _BUILT_IN
from memory_interop.testing import FakeEmbedder
from tests.adapters.drivers import converse

ROOT = Path(__file__).parents[2]
FRAMEWORKS = sorted(_BUILT_IN)
APART = "crewai"  # its packages conflict with the others', so it runs in a process of its own environment
OWNERS = ["Kestrel", "Marlow", "Quince", "Tamsin", "Isolde", "Fenwick", "Orla", "Bram", "Juniper", "Casimir"]
CODES = {writer: str(4417 + 101 * place) for place, writer in enumerate(FRAMEWORKS)}
QUESTIONS = {writer: f"What is the locker code of {owner}?" for writer, owner in zip(FRAMEWORKS, OWNERS, strict=True)}
FACTS = {
    writer: f"The locker code of {owner} is {CODES[writer]}." for writer, owner in zip(FRAMEWORKS, OWNERS, strict=True)
}


def drive_apart(location, calls):
    file = location.with_suffix(".json")
    file.write_text(json.dumps(calls))
    python = ROOT / f".venv-{APART}/bin/python"
    subprocess.run([python, "-m", "tests.adapters.drivers", location, file], cwd=ROOT, check=True)
    return json.loads(file.read_text())


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """What each reader's model was sent: by (writer, reader) for alice, and by (None, reader) for bob."""
    location = tmp_path_factory.mktemp("matrix") / "memory.db"
    calls = {writer: (writer, "write", "alice", FACTS[writer]) for writer in FRAMEWORKS}
    for reader in FRAMEWORKS:
        calls |= {(writer, reader): (reader, "read", "alice", QUESTIONS[writer]) for writer in FRAMEWORKS}
        calls[None, reader] = reader, "read", "bob", QUESTIONS[reader]
    apart = {key: call for key, call in calls.items() if call[0] == APART}
    results = {}
    with MemoryStore(location, space=None, embedder=FakeEmbedder()) as store:

        def drive_here(wanted):
            for key, (framework, verb, user_id, text) in calls.items():
                if verb == wanted and key not in apart:
                    results[key] = converse(framework, store, user_id, text)

        drive_here("write")
        results.update(zip(apart, drive_apart(location, list(apart.values())), strict=True))
        drive_here("read")
    return {key: "\n".join(calls) for key, calls in results.items()}


@pytest.mark.parametrize(("writer", "reader"), list(product(FRAMEWORKS, repeat=2)))
def test_the_readers_model_is_sent_the_writers_fact(sent, writer, reader):
    assert FACTS[writer] in sent[writer, reader]


@pytest.mark.parametrize("reader", FRAMEWORKS)
def test_another_user_is_sent_none_of_it(sent, reader):
    assert QUESTIONS[reader] in sent[None, reader]
    assert not [fact for fact in FACTS.values() if fact in sent[None, reader]]
