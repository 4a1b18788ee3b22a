"""What was stored with a release opens whole. The other logs' frozen stores are tested beside those logs."""

import json

import apsw
import pytest

from memory_interop import MemoryStore
from memory_interop.transfer import import_file, restore_store
from tests.release import history
from tests.release.freeze import thaw
from tests.release.frozen import FrozenStore, as_far_as, each_format


@pytest.fixture
def location(format, tmp_path):
    (file := tmp_path / "memory.db").write_bytes(thaw(format, "sqlite.db"))
    return file


class TestFrozenFile(FrozenStore):
    log = "sqlite"


@each_format
def test_a_migrated_file_has_the_tables_of_a_new_one(location, tmp_path):
    def tables(file):
        MemoryStore(file, embedder="none").close()
        rows = apsw.Connection(str(file)).execute("SELECT sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY name")
        return [sql.split() for (sql,) in rows]

    assert tables(location) == tables(tmp_path / "new.db")


@each_format
def test_an_old_backup_is_restored(format, location, tmp_path):
    known = json.loads(thaw(format, "sqlite.answers.json"))["answers"]
    with history.opened(tmp_path / "new.db", later=1000) as (store, _):
        restore_store(location, store)
        assert as_far_as(known, history.answers(store)) == known


@each_format
def test_an_old_export_is_imported(format, tmp_path):
    known = json.loads(thaw(format, "sqlite.answers.json"))["answers"]
    # An export has the events, and neither read records nor tokens.
    parts = ("events", "memories", "past")
    known = {name: {part: known[name][part] for part in parts} for name in history.SPACES if name in known}
    (file := tmp_path / "export.jsonl").write_bytes(thaw(format, "sqlite.export.jsonl"))
    with history.opened(tmp_path / "new.db", later=1000) as (store, _):
        import_file(store, file)
        assert as_far_as(known, history.answers(store)) == known
