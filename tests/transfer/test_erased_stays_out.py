"""Texts with no id, in every format that has them: an erased one does not return, and no new one goes unmentioned."""

import json
import random
import re
from itertools import combinations

import pytest

from memory_interop import MemoryStore, VersionConflict
from memory_interop.transfer import import_events, import_file
from tests.server.live import remote_opener
from tests.transfer.files import save, values


def _lines(objects):
    return "".join(f"{json.dumps(each)}\n" for each in objects)


WRITERS = {
    "MEMORY.md": lambda texts: "".join(f"- {text}\n" for text in texts),
    "rows.csv": lambda texts: "".join(f"{text}\n" for text in ["text", *texts]),
    "rows.jsonl": lambda texts: _lines({"text": text} for text in texts),
    "mem0.json": lambda texts: _lines([{"results": [{"memory": text} for text in texts]}]),
    "deerflow.json": lambda texts: _lines([{"facts": [{"content": text} for text in texts]}]),
    "entity.jsonl": lambda texts: _lines([{"type": "entity", "name": "A", "entityType": "t", "observations": texts}]),
    "relations.jsonl": lambda texts: _lines(
        {"type": "relation", "from": "A", "relationType": "to", "to": text} for text in texts
    ),
}


class Kept:
    """A file of one-word texts, and the store that it is imported into."""

    def __init__(self, store, file):
        self.store, self.file = store, file

    def imported(self, texts, **options):
        return import_file(self.store, save(self.file, WRITERS[self.file.name](list(texts))), **options)

    def memories(self):
        return {memory.value.split()[-1]: memory for memory in self.store.query()}

    def erase(self, texts):
        self.store.erase_where(ids=[self.memories()[text].id for text in texts])


@pytest.fixture(params=WRITERS)
def kept(request, store, tmp_path):
    return Kept(store, tmp_path / request.param)


@pytest.mark.parametrize(
    ("earlier", "now", "left_out"),
    [
        (["aSc"], "aSc", "S"),
        (["aSc"], "aScn", "Sn"),
        (["aSc"], "ancS", "nS"),
        (["aSc"], "naSc", "nS"),
        (["aSc"], "Sac", "S"),
        (["aSc"], "acn", "n"),
        (["abcS"], "S", "S"),
        (["aSSc"], "aSSc", "SS"),
        (["ab", "aSb"], "aSbn", "Sn"),
        (["S", "aS"], "naS", "nS"),
    ],
)
def test_what_may_be_erased_is_left_out_and_named(kept, earlier, now, left_out):
    for texts in earlier:
        kept.imported(texts)
    kept.erase("S")
    before, dry = set(kept.memories()), kept.imported(now, dry_run=True)
    report = kept.imported(now)
    assert (set(kept.memories()), report.added, report) == (before, 0, dry)
    places = [int(re.findall(r"(?:line|result|fact|observation) (\d+)", each)[-1]) for each in report.withheld]
    assert "".join(now[place - 1 - (kept.file.suffix == ".csv")] for place in places) == left_out
    assert (kept.imported(now).added, kept.imported(now).withheld) == (0, report.withheld)
    assert report.withheld_new == (len(now) != len(earlier[-1]))


def test_new_texts_get_in_once_the_erased_one_is_out_of_the_file(kept, cli):
    kept.imported("aS")
    kept.erase("S")
    kept.imported("anm")
    code, shown, notes = cli("import", kept.file)
    assert ("skipped 1 that" in shown, "Left out 2" in shown, notes.count("may be a memory")) == (True, True, 2)
    assert (code, "may be new were left out" in notes, "--source" in notes) == (1, True, True)
    assert "Added 2" in cli("import", kept.file, "--include-withheld")[1]
    assert (kept.imported("anm").withheld, kept.imported("aS").added, list(kept.memories())) == ((), 0, list("anm"))


def test_a_deleted_or_corrected_text_does_not_return_when_it_moves(kept):
    kept.imported("abc")
    kept.store.delete(id=kept.memories()["a"].id)
    kept.store.correct(kept.memories()["b"], "x")
    assert (kept.imported("ncba").added, list(kept.memories())) == (1, list("xcn"))


def test_no_history_of_changes_brings_an_erased_text_back(kept):
    for seed in range(12):
        chance, kept.store = random.Random(seed), MemoryStore(":memory:", embedder="none")
        fresh = (f"{chance.getrandbits(64):x}" for _ in range(100))
        texts, erased = [next(fresh) for _ in range(4)], set()
        for _ in range(8):
            report, live = kept.imported(texts), kept.memories()
            assert (erased & set(live), len(report.withheld)) == (set(), len(set(texts) - set(live)))
            if live and chance.random() < 0.3:
                kept.erase([text := chance.choice(list(live))])
                erased.add(text)
            if len(texts) > 1 and chance.random() < 0.2:
                texts.remove(chance.choice(texts))
            texts.append(next(fresh))
            chance.shuffle(texts)


def test_two_imports_that_take_one_number_overwrite_nothing(store, tmp_path):
    ours, theirs = (Kept(store, tmp_path / folder / "rows.csv") for folder in "ab")
    with pytest.raises(VersionConflict, match=r"line 2\. Run it again"):
        ours.imported("a", progress=lambda *_: theirs.imported("b"))
    assert (ours.imported("a").added, values(store)) == (1, ["b", "a"])


def test_erasures_are_recognised_through_a_server(tmp_path, clock):
    with remote_opener(str(tmp_path / "served.db"), clock) as open_store:
        kept = Kept(open_store(), tmp_path / "rows.csv")
        kept.imported("aS")
        kept.erase("S")
        assert (len(kept.imported("anS").withheld), list(kept.memories())) == (2, ["a"])


def test_an_erased_note_is_not_taken_for_an_edit_of_its_twin(store, tmp_path):
    kept = Kept(store, tmp_path / "MEMORY.md")
    kept.imported(["The door code is 1234", "The door code is 9876", "last"])
    kept.erase(["9876"])
    assert (kept.imported(["The door code is 9876", "last"]).added, list(kept.memories())) == (0, ["1234", "last"])


def test_a_text_that_two_sources_gave_returns_from_neither(store, tmp_path):
    files = [save(tmp_path / name, WRITERS[name](["twin"])) for name in ("rows.csv", "rows.jsonl")]
    fact = {"stream": "AgentMemory-memory_interop-default", "type": "FactRetained", "data": {"fact": "twin"}}
    events = save(tmp_path / "events.jsonl", _lines([fact, fact]))
    for stored in (3, 0):
        assert sum(import_file(store, file).added for file in files) + import_events(store, events).added == stored
        store.erase_where({"value": "twin"})


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
@pytest.mark.parametrize("through_a_server", [False, True])
def test_a_remembered_fact_is_not_imported_again_nor_after_its_erasure(store, tmp_path, clock, name, through_a_server):
    with remote_opener(str(tmp_path / "served.db"), clock) as open_remote:
        kept = Kept(open_remote() if through_a_server else store, tmp_path / name)
        fact = kept.store.remember("S")
        dry, report = kept.imported("aSc", dry_run=True), kept.imported("aSc")
        assert (report.added, report.skipped, report, values(kept.store)) == (2, 1, dry, list("Sac"))
        head = kept.store.head()
        assert (kept.imported("aSc").added, kept.store.head(), kept.store.remember("a").key) == (0, head, f"{name}/1")
        kept.store.erase(id=fact.id)
        assert (len(kept.imported("aSc").withheld), values(kept.store)) == (1, list("ac"))


@pytest.mark.parametrize("name", ["key", "id"])
def test_a_line_with_an_erased_key_is_named(store, tmp_path, name):
    file = save(tmp_path / "a.jsonl", _lines([{name: 1, "text": "old"}, {name: 2, "text": "kept"}]))
    import_file(store, file)
    store.erase_where({"value": "old"})
    report = import_file(store, save(file, _lines([{name: 2, "text": "kept"}, {name: 1, "text": "new"}])))
    assert (values(store), [each.partition(" has the key")[0] for each in report.withheld]) == (
        ["kept"],
        ["a.jsonl, line 2"],
    )


def test_a_message_that_stands_for_an_erased_one_is_named(store, tmp_path):
    def imported(*texts):
        return import_file(store, save(tmp_path / "a.jsonl", _lines({"role": "user", "content": t} for t in texts)))

    imported("first", "secret", "third")
    store.erase_where({"value": "secret"})
    report = imported("first", "other", "third", "secret")
    assert [each[:15] for each in report.withheld] == ["a.jsonl, line 2", "a.jsonl, line 4"]
    assert (report.withheld_new, values(store)) == (True, ["first", "third"])


@pytest.mark.parametrize("agents", ["a", "ab"])
def test_no_erased_message_returns_from_a_session_that_grows(tmp_path, agents):
    roles = ["system", *["user", "assistant"] * 3]
    lines = [{"role": role, "content": f"m{n}", "agent_id": agents[n % len(agents)]} for n, role in enumerate(roles)]
    for erased in (chosen for count in range(1, 6) for chosen in combinations(range(5), count)):
        with MemoryStore(":memory:", embedder="none") as store:
            import_file(store, save(tmp_path / "a.jsonl", _lines(lines[:5])))
            store.erase_where({"value": {"$in": [f"m{n}" for n in erased]}})
            for count in (5, 7, 7):
                file = save(tmp_path / "a.jsonl", _lines(lines[:count]))
                report = import_file(store, file, include_withheld=lambda _, text: text in ("m5", "m6"))
                kept = [(line["agent_id"], line["content"]) for n, line in enumerate(lines[:count]) if n not in erased]
                assert ([(m.agent_id, m.value) for m in store.query()], len(report.withheld)) == (kept, len(erased))
