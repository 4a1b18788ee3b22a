"""A SQLite store that is replaced, copied, cut off or opened by another program says so, or is right."""

import gc
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest
from typer.testing import CliRunner

from memory_interop import MemoryStore, StoreUnavailable
from memory_interop.cli import app
from memory_interop.log.sqlite import file as sqlite_file
from memory_interop.log.sqlite import setup
from memory_interop.transfer import backup_store, restore_store, verify_store
from memory_interop.transfer.recovery import recover_store
from tests.release.freeze import thaw

PAGE = 4096


def opened(path):
    return MemoryStore(path, embedder="none")


def fill(store, count, prefix="k"):
    for number in range(count):
        store.put("a", f"{prefix}{number}", f"value {number}")


def copy_all(source, target, suffixes=("", "-wal", "-ack")):
    """In another process: closing a file here would drop this one's locks on it."""
    for suffix in suffixes:
        subprocess.run(["cp", f"{source}{suffix}", f"{target}{suffix}"], check=True)
    return target


def flip(path, place):
    data = bytearray(Path(path).read_bytes())
    data[place] ^= 1
    Path(path).write_bytes(data)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "memory.db"


@pytest.fixture
def crashed(file, tmp_path):
    """The files that a killed process leaves: 5 events in the store's own, and 20 more in the -wal file."""
    with opened(live := tmp_path / "live.db") as store:
        fill(store, 5, "old")
    with opened(live) as store:
        fill(store, 20)
        return copy_all(live, file)


def test_a_crashed_store_with_all_its_files_opens_whole(crashed):
    with opened(crashed) as store:
        assert store.count() == 25
    assert [path.name for path in crashed.parent.glob("memory.db*")] == ["memory.db"]


@pytest.mark.parametrize(
    ("harm", "lost"),
    [
        (lambda wal: flip(wal, 2000), 20),
        (lambda wal: flip(wal, -1), 1),
        (lambda wal: os.truncate(wal, wal.stat().st_size - 1), 1),
        (lambda wal: os.truncate(wal, 0), 20),
        (os.unlink, 20),
    ],
)
def test_a_damaged_or_lost_wal_is_refused_until_the_loss_is_accepted(crashed, harm, lost):
    harm(Path(f"{crashed}-wal"))
    for _ in range(2):
        with pytest.raises(StoreUnavailable, match=f"lacks its last {lost} events.*memory-interop recover"):
            opened(crashed)
    result = CliRunner().invoke(app, ["recover", "--location", str(crashed)])
    assert (result.exit_code, f"sound. {lost} event" in result.stdout) == (0, True)
    with opened(crashed) as store:
        assert store.put("a", "next", 1).position == 26 - lost


def test_a_refusal_keeps_the_wal_so_that_a_missing_file_can_be_put_back(crashed):
    os.rename(f"{crashed}-ack", aside := crashed.with_name("aside"))
    with pytest.raises(StoreUnavailable, match="-ack"):
        opened(crashed)
    os.rename(aside, f"{crashed}-ack")
    with opened(crashed) as store:
        assert store.count() == 25


def test_the_one_file_of_a_store_in_use_is_not_taken_for_the_whole(crashed, tmp_path):
    copy = copy_all(crashed, tmp_path / "copy.db", [""])
    with pytest.raises(StoreUnavailable, match="copied or moved while in use"):
        opened(copy)
    assert recover_store(copy).lost_events is None
    with opened(copy) as store:
        assert store.count() == 5


def test_a_lost_read_record_is_noticed(file, tmp_path):
    with opened(live := tmp_path / "live.db") as store:
        fill(store, 1)
        store.acting_as("reader").get("a", "k0")
        copy_all(live, file)
    flip(f"{file}-wal", -1)
    with pytest.raises(StoreUnavailable, match="read records"):
        opened(file)


@pytest.mark.parametrize("ending", ["close", "two handles", "collected", "exit"])
def test_the_one_file_of_a_closed_store_can_be_copied(file, tmp_path, ending):
    if ending == "exit":
        code = f"from memory_interop import *; s = MemoryStore({str(file)!r}, embedder='none'); s.put('a', 'k0', 1)"
        subprocess.run([sys.executable, "-c", code], check=True)
    else:
        handles = [opened(file) for _ in range(2 if ending == "two handles" else 1)]
        fill(handles[0], 1)
        while handles and ending != "collected":
            handles.pop(0).close()
        del handles
        gc.collect()
    assert list(tmp_path.glob("memory.db*")) == [file]
    with opened(shutil.copyfile(file, tmp_path / "copy.db")) as store:
        assert store.put("a", "k1", 1).position == 2


def test_only_a_file_from_elsewhere_is_read_whole_on_opening(file, tmp_path, monkeypatch):
    checks, check = [], setup._damaged_tables
    monkeypatch.setattr(setup, "_damaged_tables", lambda connection: checks.append(1) or check(connection))
    with opened(file) as store:
        fill(store, 1)
        opened(file).close()
    before = file.read_bytes()
    opened(file).close()
    assert (checks, file.read_bytes()) == ([], before)
    with opened(copy := shutil.copyfile(file, tmp_path / "copy.db")) as store:
        fill(store, 1)
    opened(copy).close()
    assert checks == [1]


def test_reading_a_crashed_store_with_another_sqlite_does_no_harm(crashed):
    with closing(sqlite3.connect(crashed)) as other:
        assert other.execute("SELECT count(*) FROM events").fetchall() == [(25,)]
    with opened(crashed) as store:
        assert (store.count(), verify_store(store).ok) == (25, True)


def test_a_store_that_another_sqlite_rewrote_is_recovered(file):
    with opened(file) as store:
        fill(store, 5)
    with closing(sqlite3.connect(file)) as other:
        other.execute("VACUUM")
    with pytest.raises(StoreUnavailable, match="memory-interop recover"):
        opened(file)
    assert recover_store(file).problems == ()


def test_a_store_in_use_is_not_recovered(file):
    with opened(file), pytest.raises(StoreUnavailable, match="Stop it"):
        recover_store(file)


def move_aside(file, backup):
    for suffix in ("", "-wal", "-shm"):
        os.rename(f"{file}{suffix}", f"{file}.old{suffix}")
    with opened(file) as new:
        restore_store(backup, new)


def remove_and_restore(file, backup):
    file.unlink()
    with opened(file) as new:
        restore_store(backup, new)


def copy_over(file, backup):
    copy_all(backup, file, [""])


@pytest.mark.parametrize("replace", [move_aside, remove_and_restore, lambda f, b: os.replace(b, f), copy_over])
def test_a_store_that_is_replaced_while_open_stops_and_leaves_the_new_one_alone(file, tmp_path, replace):
    with opened(file) as store:
        fill(store, 3)
        backup_store(store, backup := tmp_path / "backup.db")
        fill(store, 50, "later")
        replace(file, backup)
        for call in (lambda: store.put("a", "k", 1), store.count):
            with pytest.raises(StoreUnavailable, match="while it was open"):
                call()
    if replace not in (move_aside, remove_and_restore):
        with pytest.raises(StoreUnavailable, match=r"belong to another file|damaged"):
            opened(file)
        for suffix in ("-wal", "-shm", "-ack"):
            os.unlink(f"{file}{suffix}")
    with opened(file) as store:
        assert (store.count(), verify_store(store).ok) == (3, True)


def test_a_reader_notices_too(file, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_LOOK_SECONDS", 0)
    with opened(file) as store:
        file.unlink()
        with pytest.raises(StoreUnavailable, match="while it was open"):
            store.get("a", "k")


@pytest.mark.parametrize("suffix", ["-wal", "-shm"])
def test_a_side_file_that_is_removed_while_open_stops_writes_and_closing_saves_the_rest(file, suffix, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_LOOK_SECONDS", {"-wal": 60, "-shm": 0}[suffix])
    with opened(file) as store:
        fill(store, 3)
        os.unlink(f"{file}{suffix}")
        with pytest.raises(StoreUnavailable, match="while it was open"):
            store.put("a", "k", 1)
    with opened(file) as store:
        assert store.count() == 3


def test_checkpoints_and_a_touch_are_not_taken_for_a_replacement(file):
    with opened(file) as store, opened(file) as other:
        for number in range(5):
            other.put("a", "big", "x " * 500_000)
            other.erase("a", "big")
            os.utime(file)
            store.put("a", "k", number)
        assert store.get("a", "k").value == 4


@pytest.mark.parametrize("made_by", ["this release", "format 1", "backup"])
def test_a_changed_bit_in_any_page_is_an_error(file, tmp_path, made_by):
    if made_by == "format 1":
        file.write_bytes(thaw("1", "sqlite.db"))
    with opened(tmp_path / "live.db" if made_by == "backup" else file) as store:
        store.put("a", "allergy", "peanuts")
        store.put("a", "allergy", "walnuts")
        if made_by == "backup":
            backup_store(store, file)
    data, times = file.read_bytes(), file.stat()
    answers = []
    for place in (place for place in range(len(data)) if data.startswith(b"allergy", place)):
        flip(file, place)
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))  # as when the disk does it
        try:
            with opened(file) as store:
                answers.append(store.get("a", "allergy").value)
        except StoreUnavailable:
            answers.append("error")
        file.write_bytes(data)
    assert "error" in answers
    assert set(answers) <= {"error", "walnuts"}


def test_a_file_of_format_1_is_upgraded_only_when_no_other_program_has_it(file, monkeypatch):
    monkeypatch.setattr(setup, "_ALONE_WAIT_SECONDS", 0)
    file.write_bytes(thaw("1", "sqlite.db"))
    with closing(apsw.Connection(str(file))) as older:
        assert older.pragma("user_version") == 1
        with pytest.raises(StoreUnavailable, match="Stop that program"):
            opened(file)
        assert older.pragma("user_version") == 1
    with opened(file) as store:
        assert store.engine.log.rows("PRAGMA checksum_verification", ()) == [("1",)]
        assert store.put("a", "KEYMARK", "VALUEMARK " * 2000)
        assert store.erase("a", "KEYMARK").complete
    assert b"MARK" not in file.read_bytes()


def test_a_read_only_file_of_format_1_is_read_as_it_is(file, monkeypatch):
    file.write_bytes(before := thaw("1", "sqlite.db"))
    monkeypatch.setattr(apsw, "SQLITE_OPEN_READWRITE", apsw.SQLITE_OPEN_READONLY)  # root may write to any file
    with opened(file) as store:
        assert store.space(store.spaces()[0]).count()
        with pytest.raises(StoreUnavailable, match="writable"):
            store.put("a", "k", 1)
    assert file.read_bytes() == before


def test_a_damaged_file_of_format_1_gets_no_checksums_and_takes_no_writes(file):
    file.write_bytes(data := thaw("1", "sqlite.db"))
    with closing(apsw.Connection(str(file))) as older:
        root = older.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'events_by_key'").get
    file.write_bytes(data[: (root - 1) * PAGE] + bytes(PAGE) + data[root * PAGE :])
    with opened(file) as store:
        assert not verify_store(store).ok
        with pytest.raises(StoreUnavailable, match="damaged"):
            store.put("a", "k", 1)


@pytest.mark.parametrize("is_there", [False, True], ids=["new", "an empty file"])
@pytest.mark.posix
def test_a_new_store_is_its_owners_alone(tmp_path, is_there):
    before, folder = os.umask(0), tmp_path / "place"
    try:
        folder.mkdir(0o700)
        file = folder / "memory.db" if is_there else folder / "new" / "folders" / "memory.db"
        if is_there:
            file.touch(0o666)
        with opened(file) as store:
            fill(store, 1)
            backup_store(store, folder / "backup.db")
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")}
    finally:
        os.umask(before)
    files = dict.fromkeys(["backup.db", "memory.db", "memory.db-wal", "memory.db-shm", "memory.db-ack"], 0o600)
    assert modes == files | ({} if is_there else {"new": 0o700, "folders": 0o700})


@pytest.mark.posix
def test_a_store_that_its_owner_shared_stays_shared(file):
    opened(file).close()
    file.chmod(0o660)
    with opened(file) as store:
        fill(store, 1)
        assert {stat.S_IMODE(path.stat().st_mode) for path in file.parent.glob("memory.db*")} == {0o660}


@pytest.mark.skipif(sys.platform != "linux", reason="Only there do extensions share a variable.")
@pytest.mark.parametrize("first", ["pass", "import memory_interop.log.sqlite.log"])
def test_an_extension_of_another_sqlite_in_the_process_is_left_alone_and_harmless(tmp_path, first):
    script = f"""
import ctypes
from apsw import sqlite_extra
{first}
ctypes.CDLL(str(sqlite_extra.path("rot13")), ctypes.RTLD_GLOBAL)
theirs = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "sqlite3_api")
theirs.value = 8  # as when the extension starts under another SQLite
from memory_interop import MemoryStore
with MemoryStore("memory.db", embedder="none") as store:
    print(store.put("a", "k", 1).value, theirs.value)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "1 8\n")
