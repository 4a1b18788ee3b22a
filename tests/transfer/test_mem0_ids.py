"""What someone who comes from mem0 still has: its ids, and its runs."""

import json

import pytest

from memory_interop import NotFound
from memory_interop.engine import writer
from memory_interop.transfer import import_file
from tests.transfer.files import save, values

ID = "3f2c1a9e-0b7d-4c55-9a31-6e8f0d2b4a17"
ROWS = {"id": ID, "memory": "Rows on Sundays", "agent_id": "coach", "created_at": "2024-03-09T16:00:00Z"}
RUNS = [ROWS | {"run_id": "a"}, {"id": "2", "memory": "Sails on Sundays", "run_id": "b"}]


@pytest.fixture
def load(store, tmp_path):
    return lambda listed, **options: import_file(store, save(tmp_path / "mem0.json", json.dumps(listed)), **options)


def test_a_memory_with_a_role_is_no_message(store, load):
    load([ROWS | {"role": "user", "user_id": "ana"}])
    assert [(m.kind, m.value, m.source_framework) for m in store.space("ana").query()] == [
        ("semantic", "Rows on Sundays", "mem0")
    ]


def test_mem0s_id_names_the_memory_through_its_life(store, load):
    store.put("aaa", ID, "Only has that key")
    assert store.get(id=ID) is None
    load([ROWS])
    first, head = store.get(id=ID), store.head()
    assert (first.value, store.space("other").get(id=ID)) == ("Rows on Sundays", None)
    assert store.correct(ID, "Rows daily").id == first.id
    assert store.get(id=ID, as_of=head).value == "Rows on Sundays"
    with pytest.raises(NotFound, match="derived_from"):
        store.remember("Is fit", derived_from=[ID])
    store.delete(id=ID)
    assert [event.operation for event in store.history(id=ID)] == ["put", "put", "delete"]
    assert store.erase(id=ID).ids == (first.id,)
    assert (load([ROWS]).added, values(store)) == (0, ["Only has that key"])


def test_the_command_takes_mem0s_id(load, cli):
    load([ROWS | {"user_id": "ana"}])
    assert "Rows on Sundays" in cli("get", ID, "--space", "ana")[1]


def test_a_memory_that_was_imported_without_the_ids_mark_is_found_and_not_doubled(store, load, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(writer, "MEM0", "unmarked")
        load([ROWS])
    assert (store.correct(ID, "Rows daily").version, store.get(id=ID).value, load([ROWS]).added) == (2, "Rows daily", 0)
    store.delete(id=ID)
    assert (len(store.history(id=ID)), store.erase(id=ID).count) == (3, 1)


def test_each_run_with_no_user_has_a_space(store, load):
    listed = [*RUNS, {"id": "3", "memory": "Swims on Sundays", "run_id": "a", "user_id": "a"}]
    assert [load(listed).added, load(listed).added] == [3, 0]
    assert {space: [hit.value for hit in store.space(space).search("Sundays")] for space in store.spaces()} == {
        "a": ["Swims on Sundays"],
        "mem0-run-a": ["Rows on Sundays"],
        "mem0-run-b": ["Sails on Sundays"],
    }


@pytest.mark.parametrize("has_ids", [True, False])
def test_runs_that_the_default_space_has_had_are_not_stored_again(store, load, has_ids):
    listed = RUNS if has_ids else [each | {"id": None} for each in RUNS]
    assert "several runs" in load(listed, space="default").notes[0]
    assert load(listed).added == 0
    store.erase_where({"text": "Rows on Sundays"})
    assert (load(listed).added, store.spaces(), values(store)) == (0, ["default"], ["Sails on Sundays"])
