"""A guard against regressions in recall, on part of the benchmark data. `make bench` measures all of it."""

import json
import os
from pathlib import Path
from statistics import mean

import pytest
from typer.testing import CliRunner

from benchmarks import datasets, scenarios, sent
from benchmarks.peers import RememberingEmbedder
from memory_interop.cli import app
from memory_interop.recall.embedders.onnx import OnnxEmbedder

DATA = os.environ.get("MEMORY_INTEROP_TEST_DATA")
pytestmark = pytest.mark.skipif(not DATA, reason="MEMORY_INTEROP_TEST_DATA does not name the benchmark data")


# Each floor is 0.02 under what was measured, as processors differ in the model's last bits.
@pytest.mark.parametrize(("load", "floor"), [(datasets.locomo, 0.805), (datasets.beam, 0.70)])
def test_recall_holds(open_store, load, floor):
    store, scores = open_store(embedder="default"), []
    for conversation in load(Path(DATA))[:2]:
        conversation.store_in(store.space(conversation.name))
        scores += conversation.recall_in(store.space(conversation.name))
    assert mean(scores) >= floor


def test_what_is_sent_holds(open_store):
    system, data = sent.ours(open_store(embedder=RememberingEmbedder(OnnxEmbedder.default()))), Path(DATA)
    changes = sent.measure(system, scenarios.changes(data))
    assert (changes.all_sent >= 0.88, changes.only_outdated <= 4) == (True, True), changes
    assert sent.measure(system, scenarios.changes(data, crowded=True)).all_sent >= 0.83
    assert sent.measure(system, scenarios.preferences(data)[:2]).all_sent >= 0.96
    assert sent.measure(system, scenarios.idle(data)).tokens <= 190
    locomo = sent.measure(system, scenarios.locomo(data)[:1])
    assert (locomo.share_sent >= 0.84, locomo.most_tokens <= sent.BUDGET) == (True, True), locomo


def test_a_conversation_is_imported_and_searched_from_the_command(location):
    def run(*arguments):
        return json.loads(CliRunner().invoke(app, ["--location", location, *arguments, "--json"]).stdout)

    assert [run("import", f"{DATA}/conversation.jsonl")["added"] for _ in range(2)] == [419, 0]
    question, evidence = datasets.locomo(Path(DATA))[0].questions[0]
    assert evidence <= {hit["context"]["message_id"] for hit in run("search", question)[:3]}
    assert evidence.isdisjoint(hit["context"]["message_id"] for hit in run("search", question, "--as-of", "2"))
