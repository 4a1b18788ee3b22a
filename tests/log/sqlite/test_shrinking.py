"""A compaction of a file that others have open."""

import json
import os
import shutil
import time

import apsw
import pytest

from memory_interop import InvalidInput, MemoryStore, StoreUnavailable
from memory_interop.log.sqlite import log
from memory_interop.transfer import compact_store, verify_store


@pytest.fixture
def emptied(store):
    store.space("gone").put_many({"agent_id": "a", "key": str(n), "value": "x" * 100_000} for n in range(20))
    store.space("gone").erase_space()
    store.put("a", "kept", 1)
    return store


@pytest.mark.posix
def test_the_file_shrinks_under_others_and_keeps_its_mode_and_checksums(emptied, open_store, location):
    os.chmod(location, 0o640)
    reader, before = open_store(), os.stat(location)
    with MemoryStore(location, embedder="none") as compacting:
        report = compact_store(compacting)
    after = os.stat(location)
    assert (after.st_ino, after.st_mode, report.pending) == (before.st_ino, before.st_mode, ())
    assert report.bytes_after == after.st_size < before.st_size / 5 < report.bytes_before
    for number, store in enumerate((emptied, reader), 2):
        assert store.put("a", "kept", number).version == number
        assert store.erase("a", "missing").complete
    assert verify_store(reader).ok
    emptied.close(), reader.close()
    assert os.listdir(os.path.dirname(location)) == ["memory.db"]
    with open(location, "r+b") as file:
        file.seek(file.read().rindex(b'{"value":3') + 9)
        file.write(b"4")
    with pytest.raises(StoreUnavailable, match="damaged"):
        open_store().get("a", "kept")


def test_a_lost_wal_and_a_replaced_file_are_still_noticed(emptied, location, tmp_path_factory):
    compact_store(emptied)
    emptied.put("a", "kept", 2)
    for suffix in ("", "-ack"):
        shutil.copy(location + suffix, f"{(copy := tmp_path_factory.getbasetemp() / 'no-wal.db')}{suffix}")
    with pytest.raises(StoreUnavailable, match="lacks its last 1 events"):
        MemoryStore(copy, embedder="none")
    MemoryStore(other := copy.with_name("other.db"), embedder="none").close()
    shutil.copyfile(other, location)
    with pytest.raises(StoreUnavailable, match="replaced"):
        emptied.put("a", "kept", 3)


def test_a_reader_that_holds_the_old_pages_is_reported(emptied, location, monkeypatch, cli):
    monkeypatch.setattr(log, "_SCRUB_WAIT_SECONDS", 0.02)
    reader = apsw.Connection(location)
    reader.execute("BEGIN; SELECT count(*) FROM events").fetchall()
    code, _, notes = cli("compact")
    assert (code, "another program is reading" in notes) == (1, True)
    assert emptied.put("a", "kept", 2).version == 2
    reader.close()
    assert cli("compact")[0] == 0
    assert os.path.getsize(location) < 400_000
    assert emptied.put("a", "kept", 3).version == 3


def test_the_command_asks_before_it_drops(cli, location, monkeypatch):
    for value in ("OLD", "new"):
        cli("put", "a", "k", value)
    time.sleep(0.01)
    monkeypatch.setattr("memory_interop.cli.commands.writes.ask", lambda _: "n")
    assert cli("compact", "--drop-older-than", "0.001")[0] == 1
    assert json.loads(cli("compact", "--drop-older-than", "0.001", "--dry-run", "--json")[1])["versions"] == 1
    assert cli("compact", "--space", "default")[0] == cli("compact", "--drop-older-than", "soon")[0] == 2
    assert "OLD" in cli("history", "a", "k")[1]
    assert "from position 2 on" in cli("compact", "--drop-older-than", "0.001", "--yes")[1]
    assert "dropped by a compaction" in cli("history", "a", "k")[1]
    code, _, notes = cli("erase", "--filter", '{"text": "OLD"}')
    assert (code, "Erase them by their ids" in notes) == (1, True)
    with open(location, "rb") as file:
        assert b"OLD" not in file.read()


@pytest.mark.parametrize("store_kind", ["http"], indirect=True)
def test_a_server_is_refused(store):
    with pytest.raises(InvalidInput, match="not through a server"):
        compact_store(store)
