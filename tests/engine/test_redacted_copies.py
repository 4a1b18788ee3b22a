"""A redaction reaches the file's bytes, backends, read records, copies and restored backups."""

import json
import pickle
from base64 import b64decode, b64encode
from pathlib import Path

import pytest
from typer.testing import CliRunner

from memory_interop import InvalidInput, MemoryStore
from memory_interop.cli import app
from memory_interop.learning import Retention, apply_retention
from memory_interop.model.phrases import Phrase
from memory_interop.model.redaction import could_be
from memory_interop.server.access import Access
from memory_interop.store.pages import all_reads
from memory_interop.testing import FakeBackend
from memory_interop.transfer import backup_store, copy_store, export_log, import_file, restore_store, verify_store
from tests.store.test_redaction import ADDRESS, everything, moved, texts


def run(*arguments, input=None):
    return CliRunner().invoke(app, [*map(str, arguments)], input=input)


def raw(path):
    return b"".join(file.read_bytes() for file in Path(path).parent.glob(f"{Path(path).name}*")).lower()


@pytest.fixture
def other(tmp_path):
    with MemoryStore(tmp_path / "other.db", embedder="none") as store:
        yield store


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("harbour row", "HARBOUR\n  Row, x_harbour row2", "#, x_#2"),
        ("Hauptstraße", "HAUPTSTRASSE 5", "# 5"),
        ("Café Zoë", "at cafe\u0301 zoe\u0308!", "at #!"),
        ("İstanbul Işık", "istanbul ışık, ISTANBUL IŞIK", "#, #"),
        ("Львів", "ЛЬВІВ!", "#!"),
        ("東京", "私は東京に住む", "私は#に住む"),
        ("Café 🐘 Row", json.dumps({"a": json.dumps("\ncafé 🐘\nrow")}), json.dumps({"a": json.dumps("\n#")})),
        ("12 Café Row", "https://x/?q=12%20Caf%C3%A9%20Row&z", "https://x/?q=#&z"),
        ("14 Mill Lane", "?q=14+Mill+Lane, 14_mill-lane.pdf, **14** Mill Lane", "?q=#, #.pdf, **#"),
        ("C:\\new\\dana", "in c:\\new\\DANA", "in #"),
        ("Ann", "Ann's planning, ann_x, Anna, \\nAnn", "#'s planning, #_x, Anna, \\n#"),
        ("4821", "PIN4821, 148219", "PIN#, 148219"),
    ],
)
def test_the_spellings_of_a_phrase(phrase, text, expected):
    blanked = Phrase(phrase).blank(text)
    assert blanked == expected.replace("#", "[redacted]")
    assert could_be(blanked, text)
    assert not could_be(blanked + "x", text)


def test_no_byte_of_the_file_holds_the_phrase(store, location):
    agent = store.acting_as("agent", run_id=f"about {ADDRESS}")
    attachment = f"data:text/plain;base64,{b64encode(f'To {ADDRESS}'.encode()).decode()}"
    letter = agent.put("a", ADDRESS, {"file": attachment}, idempotency_key="k")
    agent.remember(f"Dana lives at {ADDRESS} " + "and more " * 2000)
    agent.search(f"Who lives at {ADDRESS}?")
    assert b"harbour" in raw(location)
    assert store.redact(ADDRESS).complete
    assert b"harbour" not in raw(location)
    assert b64decode(store.get(id=letter.id).value["file"].split(",")[1]) == b"To [redacted]"
    assert [reading.query for reading in all_reads(store)] == ["Who lives at [redacted]?"]
    assert verify_store(store).ok


def test_a_message_that_is_one_hexadecimal_key_is_no_identifier(store):
    key = "0123456789abcdef" * 2
    store.add_messages([{"role": "user", "content": key, "id": "f" * 20 + "-4821-" + "f" * 6}], session_id="s")
    assert (store.redact("4821").count, store.redact(key).count) == (0, 1)
    assert [change.after.text for change in store.diff(0)] == ["[redacted]"]


def test_a_checkpoint_that_cannot_be_opened_is_in_the_receipt(store):
    state = store.put("a", "k", ["pickle", b64encode(pickle.dumps(ADDRESS)).decode()], kind="state")
    [place] = store.redact(ADDRESS).pending
    assert state.id in place


@pytest.mark.parametrize("vectors", [True, False])
def test_a_backend_loses_the_phrase_at_once_and_gets_the_rest_back(open_store, vectors):
    backend = FakeBackend(vectors=vectors)
    store = open_store(backend=backend)
    home = store.remember(f"Dana lives at {ADDRESS}")
    store.search("Dana")
    assert store.redact(ADDRESS).complete
    assert "Harbour" not in repr(backend.held())
    assert store.search("Dana lives")[0].id == home.id
    assert texts(entry.memory for entry in backend.held()) == ["Dana lives at [redacted]"]


def test_a_backend_that_is_down_or_not_in_use_is_in_the_receipt_and_catches_up(open_store):
    backend = FakeBackend()
    store = open_store(backend=backend)
    store.remember(f"Dana lives at {ADDRESS}")
    store.search("Dana")
    assert [place.kind for place in open_store().redact(ADDRESS).pending] == ["backend"]
    assert [place.kind for place in open_store().redact(ADDRESS).pending] == ["backend"]
    store.search("Dana")
    assert texts(entry.memory for entry in backend.held()) == ["Dana lives at [redacted]"]
    assert open_store().redact(ADDRESS).complete


def before_and_after(store, snapshot):
    """Takes a snapshot, and then redacts, erases and trims what is in it."""
    berlin, *_ = moved(store)
    home = store.put("a", f"at {ADDRESS}", f"Dana lives at {ADDRESS}")
    store.acting_as("agent").search(f"Dana at {ADDRESS}?", top_k=1)
    snapshot()
    store.correct(home, f"Dana left {ADDRESS}")
    store.redact(ADDRESS)
    store.erase(id=berlin.id)


def assert_forgotten(store, path):
    assert b"harbour" not in raw(path)
    assert b"berlin" not in raw(path)
    assert store.get("a", "home").text == "The user lives in Lisbon"
    assert [reading.query for reading in all_reads(store)] == ["Dana at [redacted]?"]
    assert verify_store(store).problems == ()


def test_an_earlier_copy_is_brought_up_to_date(store, other, tmp_path):
    before_and_after(store, lambda: copy_store(store, other))
    copy_store(store, other)
    assert everything(other) == everything(store)
    assert_forgotten(other, tmp_path / "other.db")


@pytest.mark.parametrize("has_earlier", [True, False])
def test_an_export_carries_it_and_an_older_one_does_not_undo_it(store, other, tmp_path, has_earlier):
    def export(name):
        with (tmp_path / name).open("w") as out:
            export_log(store, out)

    before_and_after(store, lambda: export("old.jsonl"))
    export("new.jsonl")
    for name in ["old.jsonl"] * has_earlier + ["new.jsonl", "old.jsonl"]:
        import_file(other, tmp_path / name)
    assert everything(other) == everything(store)
    assert_forgotten(other, tmp_path / "other.db")


def test_a_restore_repeats_what_the_replaced_store_erased_redacted_and_revoked(store, other, tmp_path):
    revoked, kept = (Access(store).create_token("default:read") for _ in range(2))
    before_and_after(store, lambda: backup_store(store, tmp_path / "monday.db"))
    Access(store).revoke_token(revoked.id)
    report = restore_store(tmp_path / "monday.db", other, replaces=store)
    assert (report.erased, report.redacted, report.pending) == (1, 2, ())
    assert_forgotten(other, tmp_path / "other.db")
    assert other.get("a", "at [redacted]").text == "Dana lives at [redacted]"
    assert [token.id for token in Access(other).tokens()] == [kept.id]
    head = other.head()
    assert restore_store(tmp_path / "monday.db", other, replaces=store).erased == 0
    assert other.head() == head


def test_a_restore_refuses_a_replaced_store_that_is_a_stranger(store, other, tmp_path):
    store.remember("one")
    other.remember("another")
    backup_store(store, tmp_path / "monday.db")
    with MemoryStore(tmp_path / "new.db", embedder="none") as new:
        with pytest.raises(InvalidInput, match="not taken from"):
            restore_store(tmp_path / "monday.db", new, replaces=other)
        assert new.head() == 0


@pytest.mark.parametrize("with_derived", [False, True])
def test_an_age_rule_on_messages_takes_their_facts_only_if_told_to(store, clock, with_derived):
    moved(store)
    clock.advance(100)
    apply_retention(store, Retention("episodic", max_age=50, action="erase", with_derived=with_derived))
    assert texts(store.query()) == ([] if with_derived else ["The user lives in Lisbon"])


def test_the_commands(store, location, tmp_path):
    at = "--location", location, "--embedder", "none"
    moved(store)
    store.remember(f"Dana lives at {ADDRESS}")
    assert run(*at, "backup", tmp_path / "monday.db").exit_code == 0
    assert run(*at, "redact", "no such words", "--yes").exit_code == 1
    assert run(*at, "redact", ADDRESS, "--dry-run").exit_code == 0
    assert run(*at, "redact", ADDRESS, input="n\n").exit_code == 1
    assert "harbour" in everything(store)
    assert "Redacted 1 memory." in run(*at, "redact", input=f"{ADDRESS}\ny\n").output
    erased = run(*at, "erase", "--filter", '{"text": {"$contains": "Berlin"}}', input="y\n")
    assert "Erased 1 memory, and the earlier versions of 1." in erased.output
    restored = run("--location", tmp_path / "new.db", "restore", tmp_path / "monday.db", "--replaces", location)
    assert restored.exit_code == 0
    for path in (location, tmp_path / "new.db"):
        assert [word in raw(path) for word in (b"harbour", b"berlin", b"lives in lisbon")] == [False, False, True]


def test_a_user_is_exported_and_erased_whole_or_the_command_fails(store, location):
    at = "--location", location, "--embedder", "none", "--space", "alice"
    access = Access(store)
    store.space("alice").remember("Likes tea")
    store.space("alice/shop").remember("On parental leave")
    store.space("alice/shop").acting_as("coder").search("maternity leave")
    store.space("alice/empty", also_read=["alice"]).acting_as("coder").search("herbal tea")
    access.grant(access.demand("alice", agent_id="a", purpose="Oncology visit", rights=["read"], duration=60).id)
    access.create_token("alice/*:read")
    shared, bobs = access.create_token(["alice:read", "team:read"]), access.create_token("bob:read")

    partial = run(*at, "export")
    assert (partial.exit_code, "'alice/shop'" in partial.output) == (1, True)
    assert run(*at, "export", "--alone").exit_code == 0
    whole = run(*at, "export", "--user")
    assert whole.exit_code == 0
    assert all(word in whole.output for word in ("parental", "maternity", "herbal", "Oncology", "alice/*"))
    assert not any(word in whole.output for word in ("sha256", "team", "bob"))

    partial = run(*at, "--json", "erase", "--all", "--yes")
    assert (partial.exit_code, json.loads(partial.stdout)["pending_kinds"]) == (1, ["workspaces", "consents", "tokens"])
    assert run(*at, "erase", "--all", "--alone", "--yes").exit_code == 0
    assert run(*at, "erase", "--user", "--yes").exit_code == 0
    assert not any(word in raw(location) for word in (b"parental", b"maternity", b"herbal", b"oncology", b"alice/*"))
    assert {t.id: list(map(str, t.grants)) for t in access.tokens()} == {
        shared.id: ["team:read"],
        bobs.id: ["bob:read"],
    }
    assert run(*at, "erase", "--all", "--yes").exit_code == 0
    assert verify_store(store).ok
