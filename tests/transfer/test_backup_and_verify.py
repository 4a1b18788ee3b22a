import json
import os

import apsw
import pytest
from typer.testing import CliRunner

from memory_interop import IncompatibleStore, InvalidInput, MemoryStore, StoreUnavailable
from memory_interop.cli import app
from memory_interop.log import checksums
from memory_interop.log.sql import EVENT_COLUMNS
from memory_interop.testing import FakeBackend
from memory_interop.transfer import backup_store, copy_store, restore_store, verify_store
from tests.release.freeze import thaw
from tests.transfer.sample import SECRET, contents, fill

DEFAULT = "space = 'default'"
DAMAGE = {
    f"DELETE FROM events WHERE {DEFAULT} AND position = 20": "lacks events",
    f"UPDATE events SET current = 1 WHERE {DEFAULT} AND position = 2": "state kept with it",
    f"UPDATE events SET version = 5 WHERE {DEFAULT} AND position = 2": "version does not follow",
    f"UPDATE events SET recorded_at = 1 WHERE {DEFAULT} AND position = 2": "recorded before",
    f"UPDATE events SET key = 'town' WHERE {DEFAULT} AND position = 2": "not its memory's",
    f"UPDATE events SET body = x'7b' WHERE {DEFAULT} AND position = 2": "cannot be read",
    f"UPDATE events SET body = 7 WHERE {DEFAULT} AND position = 2": "cannot be read",
    f"UPDATE events SET recorded_at = 'x' WHERE {DEFAULT} AND position = 2": "malformed",
    "UPDATE events SET body = CAST(replace(body, 'Porto', 'Pluto') AS BLOB) WHERE key = 'city'": "not what was written",
    f"UPDATE events SET body = x'7b7d' WHERE {DEFAULT} AND position = 4": "erased, but not blank",
    f"UPDATE spaces SET position = position - 3 WHERE {DEFAULT}": "past the space's head",
    f"UPDATE spaces SET position = position + 1 WHERE {DEFAULT}": "lacks events",
    f"UPDATE spaces SET last_erasure = 0 WHERE {DEFAULT}": "head differs",
    "DELETE FROM spaces WHERE space = 'team'": "no head",
    "DELETE FROM marks": "retry",
    f"UPDATE reads SET memories = '4' WHERE {DEFAULT}": "read record still names it",
    "UPDATE reads SET body = x'00'": "malformed",
}


def sql(file, statement):
    connection = apsw.Connection(str(file))
    connection.execute(statement)
    assert connection.changes()
    connection.close()


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def full(store, clock):
    fill(store, clock)
    return store


def test_a_sound_store_verifies_and_is_not_changed(full):
    before, seen = contents(full), []
    report = verify_store(full, progress=lambda *counts: seen.append(counts))
    assert (report.ok, report.spaces, report.events) == (True, 3, full.head() + 3)
    assert seen[-1] == (report.events, report.events)
    assert contents(full) == before


@pytest.mark.parametrize(("statement", "said"), DAMAGE.items())
def test_a_replay_finds_what_was_wrongly_written(open_store, clock, location, monkeypatch, statement, said):
    for checksum in ("of_event", "of_row"):
        monkeypatch.setattr(checksums, checksum, lambda *_: 0)
    store = open_store()
    fill(store, clock, notes=20)
    sql(location, statement)
    problems = verify_store(store).problems
    assert [problem for problem in problems if said in problem.text and not problem.rebuildable], problems


@pytest.mark.parametrize("column", [name for name in EVENT_COLUMNS if name != "position"])
def test_a_change_to_any_column_of_an_event_is_named_by_verify_and_fails_a_read(store, location, column):
    for number in range(5):
        store.put("a", str(number), "a walrus")
    changed = f"iif(typeof({column}) IN ('text', 'blob'), {column} || 'x', coalesce({column} + 1, 0))"
    changed = f"CAST({changed} AS BLOB)" if column in ("body", "marks") else changed
    sql(location, f"UPDATE events SET {column} = {changed} WHERE position IN (2, 4)")
    assert [(problem.position, problem.text) for problem in verify_store(store).problems] == [
        (position, "It does not match its checksum.") for position in (2, 4)
    ]
    with pytest.raises(StoreUnavailable, match="position 2 of the space 'default' is damaged"):
        list(store.replay())
    assert store.get("a", "0").value == "a walrus"


def test_no_read_returns_a_changed_value(store, location):
    store.put("a", "k", {"dose": 10}, text="the dose")
    sql(location, "UPDATE events SET body = CAST(replace(body, '10', '90') AS BLOB)")
    for read in (
        lambda: store.get("a", "k"),
        lambda: store.history("a", "k"),
        store.query,
        lambda: store.search("dose"),
    ):
        with pytest.raises(StoreUnavailable, match=r"position 1 .* damaged"):
            read()


@pytest.mark.parametrize("change", ["spaces SET secret = randomblob(16)", "reads SET recorded_at = 1"])
def test_a_changed_head_or_read_record_is_found(full, location, change):
    sql(location, f"UPDATE {change} WHERE {DEFAULT}")
    assert [(p.space, "is damaged" in p.text) for p in verify_store(full).problems] == [("default", True)]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE derived SET data = x'00' WHERE name LIKE 'words%'",
        f"UPDATE derived SET first = 4, last = 4 WHERE {DEFAULT} AND name LIKE 'vectors%' AND first = 2",
    ],
)
def test_a_damaged_index_is_found_and_mended_by_a_rebuild(full, location, statement):
    sql(location, statement)
    assert [problem.rebuildable for problem in verify_store(full).problems] == [True]
    result = cli("verify", "--location", location)
    assert (result.exit_code, "reindex --rebuild" in result.stdout) == (1, True)
    full.reindex(rebuild=True)
    assert verify_store(full).ok


def test_an_erasure_during_a_check_is_not_taken_for_damage(full):
    full.put("n", "k0", "a second version, far from the first")

    def erase(done, total):
        if done > 100:
            full.erase("n", "k0")

    assert verify_store(full, progress=erase).problems == ()
    assert full.get("n", "k0") is None


@pytest.mark.posix
def test_a_backup_is_one_private_file_without_what_was_erased(full, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    backup_store(full, folder / "monday.db")
    (file,) = folder.iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    assert b"Porto" in file.read_bytes()
    assert SECRET.encode() not in file.read_bytes()


def test_a_copy_into_an_old_backup_carries_an_erasure_to_its_bytes(full, tmp_path):
    backup_store(full, file := tmp_path / "monday.db")
    full.erase("a", "city")
    with MemoryStore(file, embedder="none") as backup:
        copy_store(full, backup)
    assert b"Porto" not in file.read_bytes()


def test_a_failed_backup_leaves_no_file_and_replaces_none(full, tmp_path, location):
    (folder := tmp_path / "backups").mkdir()
    with pytest.raises(ZeroDivisionError):
        backup_store(full, folder / "monday.db", progress=lambda *_: 1 / 0)
    assert list(folder.iterdir()) == []
    for path, said in ((location, "exists"), (folder / "a/b.db", "folder"), ("postgresql://u:pw@h/d", "not a URL")):
        with pytest.raises(InvalidInput, match=said):
            backup_store(full, path)


@pytest.mark.parametrize("harm", ["cut short", "a page zeroed", "a value changed", "not a store"])
def test_a_damaged_backup_restores_nothing(full, tmp_path, harm):
    backup_store(full, file := tmp_path / "monday.db")
    data = file.read_bytes()
    page = data.index(b"Porto") // 4096 * 4096
    file.write_bytes(
        {
            "cut short": data[: len(data) // 2],
            "a page zeroed": data[:page] + bytes(4096) + data[page + 4096 :],
            "a value changed": data.replace(b"Porto", b"Pluto"),
            "not a store": b"some text" * 100,
        }[harm]
    )
    with MemoryStore(":memory:", embedder="none") as target:
        with pytest.raises((StoreUnavailable, IncompatibleStore)):
            restore_store(file, target)
        assert target.spaces() == []


@pytest.mark.parametrize("writable", [True, False])
def test_restoring_leaves_the_backup_as_it_was(full, tmp_path, monkeypatch, writable):
    backup_store(full, file := tmp_path / "monday.db")
    before = file.read_bytes()
    monkeypatch.setattr(os, "access", lambda *_: writable)
    with MemoryStore(":memory:", embedder="none") as target:
        restore_store(file, target)
        assert contents(target) == contents(full)
    assert file.read_bytes() == before


def test_the_commands(full, location, tmp_path):
    events, file, new = full.head() + 3, tmp_path / "monday.db", tmp_path / "new.db"
    assert cli("backup", file, "--location", location).stdout.startswith(f"Backed up {events} events and 3 read")
    assert json.loads(cli("restore", file, "--location", new, "--json").stdout)["added"] == events
    full.put("a", "late", 1)
    copied = cli("copy", location, new).stdout
    assert copied == f"Copied 1 event and 0 read records in 3 spaces. {events} events were there already.\n"
    assert cli("verify", "--location", new, "--space", "team").stdout == "Checked 1 event in 1 space. All is sound.\n"
    assert cli("restore", file, "--location", new).exit_code == 2
    assert cli("copy", location, new, "--space", "team").exit_code == 2


def test_a_mistyped_source_is_an_error_and_not_an_empty_store(tmp_path):
    missing, new = tmp_path / "missing.db", tmp_path / "new.db"
    for arguments in (
        ("copy", missing, new),
        ("backup", new, "--location", missing),
        ("verify", "--location", missing),
    ):
        result = cli(*arguments)
        assert (result.exit_code, "no store at" in result.stderr) == (2, True)
    assert cli("restore", missing, "--location", new).exit_code == 2
    assert list(tmp_path.iterdir()) == []


def test_receipts_stop_naming_a_backend_once_it_is_retired(store, open_store, location):
    destroyed, kept = FakeBackend(), FakeBackend()
    for space in ("alice", "bob"):
        store.space(space).put("a", "k", "a walrus")
        for backend in (destroyed, kept):
            open_store(backend=backend).space(space).reindex()
    assert len(store.space("alice").erase_space().pending) == 2
    mistyped = cli("retire-backend", "fake", "--location", location)
    assert (mistyped.exit_code, destroyed.name in mistyped.stderr) == (1, True)
    assert "in 2 spaces" in cli("retire-backend", destroyed.name, "--location", location).stdout
    for space in ("alice", "bob"):
        assert [kept.name in sentence for sentence in store.space(space).erase_space().pending] == [True]


def test_restoring_leaves_a_backup_in_the_format_of_its_release(store, tmp_path):
    (backup := tmp_path / "old #1.db").write_bytes(before := thaw("1", "sqlite.db"))
    assert restore_store(backup, store).added > 0
    assert backup.read_bytes() == before
